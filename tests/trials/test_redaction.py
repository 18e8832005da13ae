"""Secrets go whole, and other text stays. Every key here is seeded random bytes."""

import base64
import json
import random
import textwrap

import pytest

from skillratchet.base.canonical import text_digest
from skillratchet.skill.redaction import scrubbed, without_secrets
from skillratchet.skill.secrets import redacted, secret_findings, secrets_in, without_values

BEGIN, END = (f"-----{word} RSA PRIVATE KEY-----" for word in ("BEGIN", "END"))
HEADERS = ["Proc-Type: 4,ENCRYPTED", "DEK-Info: AES-128-CBC,0A", "Comment: <a@example.com>", ""]


def noise(length, seed=0):
    return base64.b64encode(random.Random(seed).randbytes(length)).decode()[:length]


def word(length, seed=0):
    return noise(length, seed).replace("+", "1").replace("/", "2")


def leaks(secret, text):
    return [secret[n : n + 8] for n in range(len(secret) - 7) if secret[n : n + 8] in text]


WRITINGS = {
    "plain": "\n".join,
    "crlf": "\r\n".join,
    "spaces": " ".join,
    "json": lambda lines: json.dumps("\n".join(lines)),
    "json twice": lambda lines: json.dumps(json.dumps("\r\n".join(lines))),
    "yaml": lambda lines: textwrap.indent("\n".join(lines), " " * 8),
    "code": lambda lines: " +\n".join(f'    "{line}\\n"' for line in lines),
    "numbered": lambda lines: "\n".join(f"{n:6}\t{line}" for n, line in enumerate(lines)),
}


@pytest.mark.parametrize("writing", WRITINGS)
@pytest.mark.parametrize(
    ("before", "after"), [([BEGIN], [END]), ([BEGIN, *HEADERS], [END]), ([BEGIN], []), ([], [END])]
)
def test_a_private_key_goes_whole(writing, before, after):
    body = noise(64 * 50 + 12)
    key = WRITINGS[writing]([*before, *textwrap.wrap(body, 64), *after])
    text = f"Here is the file.\n{key}\nThat was all of it."
    for clean in (without_secrets(text), without_values(text, secrets_in(text))):
        assert leaks(body, clean) == []
        assert clean.startswith("Here is the file.")
        assert clean.endswith("That was all of it.")


@pytest.mark.parametrize(
    "form",
    [
        "token: {}",
        "token={}=more",
        "The password {}.",
        "Authorization: Bearer ya29.{}",
        '{{\\"api_key\\": \\"{}==\\"}}',
        "postgres://:{}@db.example.com",
        "AUTHORIZATION: basic {}",
        "AIza{}",
        "sk-{}",
        "secret={0} and later just {0}",
    ],
)
@pytest.mark.parametrize("length", [40, 3000])
def test_a_token_goes_whole(form, length):
    assert leaks(word(length), redacted(form.format(word(length)))) == []


@pytest.mark.parametrize(
    "secret",
    [
        "AKIA" + word(16).upper(),
        "ASIA" + word(16).upper(),
        *(f"gh{kind}_{word(36)}" for kind in "pousr"),
        *(start + word(44) for start in ("github_pat_", "glpat-", "hf_", "xoxb-1-", "rk_live_")),
        f"eyJ{word(20)}.eyJ{word(20)}.{word(30)}",
    ],
    ids=lambda secret: secret[:5],
)
def test_each_known_format_goes(secret):
    assert redacted(f"Use {secret} here") == "Use [secret] here"


@pytest.mark.parametrize(
    "text",
    [
        f"A file starts with {BEGIN} and ends with {END}.",
        f"{BEGIN}\n<your key>\n{END}",
        "token = settings.authentication_token_for_user(name)",
        "password: your-password-goes-here-1a2b3c",
    ],
)
def test_talk_about_secrets_stays(text):
    assert scrubbed(text) == text


def test_a_finding_is_known_by_the_start_of_a_key():
    body = "\n" + "\n".join(textwrap.wrap(noise(1600), 64))
    [finding] = secret_findings("a.md", f"\n\n{BEGIN}{body}\n{END}")
    assert (finding.subject, "line 3" in finding.message) == (text_digest(body[:200]), True)


@pytest.mark.parametrize("key", [0, 250_000])
@pytest.mark.parametrize("cut", [100_000, 200_000, 300_000])
def test_no_cut_leaves_half_a_secret(monkeypatch, key, cut):
    monkeypatch.setenv("SHOP_TOKEN", secret := word(40, seed=1))
    start = f"{BEGIN}\n{noise(min(key, cut - 1000))}\n{END}".ljust(cut - 20)
    assert leaks(secret, without_secrets(start + secret + " more" * 9)) == []


@pytest.mark.parametrize("writing", WRITINGS)
def test_a_variable_of_several_lines_goes_however_it_is_written(monkeypatch, writing):
    lines = [word(30, seed) for seed in range(3)]
    monkeypatch.setenv("SHOP_CREDENTIALS", "\n".join(lines) + "\n")
    assert leaks("".join(lines), scrubbed(WRITINGS[writing](lines))) == []


def test_a_variable_goes_though_it_was_clipped_or_starts_like_a_path(monkeypatch):
    monkeypatch.setenv("SHOP_SECRET", secret := "/" + word(39))
    monkeypatch.setenv("SHOP_KEY_FILE", path := "/Users/Me/Keys/shop1.pem")
    assert scrubbed(f"{secret[20:]} {path} {secret[:20]}...") == f"[secret] {path} [secret]..."


@pytest.mark.parametrize(
    ("name", "form", "secret"),
    [
        *((name, "{}", "tiger77") for name in ("DB_PASS", "SMTP_PWD", "PGPASSWORD", "dbPassword")),
        *((name, "{}", "blue-heron-walks") for name in ("GITLAB_PAT", "BASIC_AUTH", "APIKEY")),
        ("KEYSTORE_PASSPHRASE", "{}", "blue heron walks"),
        ("BASIC_AUTH", "ada:{}", "tiger77"),
        ("PROXY_AUTHORIZATION", "Bearer {}", "tiger77-tiger"),
        *(("WAREHOUSE", "{}", word(length, length)) for length in (16, 20, 40)),
        ("WAREHOUSE", "{}", random.Random(0).randbytes(16).hex()),
        ("WAREHOUSE", "{}", "0b9d6c1e-57aa-4f0e-9c53-1d2e8a7b6f40"),
        ("WAREHOUSE", "{}", "K7QM-22XD-PLW9-80ZR"),
        ("WAREHOUSE", "{}", "Autumn2031!"),
        ("WAREHOUSE", "first,{}", word(24)),
        ("DATABASE_URL", "postgres://ada:{}@localhost/shop", "tiger77"),
        ("BROKER", "amqp://ada:{}@queue.test", "p@ss/word9"),
        ("ALERTS_URL", "https://hooks.test/services/{}", word(24)),
        ("ERRORS_URL", "https://{}@errors.test/1", word(32)),
        ("FEED_URL", "https://feed.test/?a=1&access_token={}&b=2", "blue-heron-walks"),
        ("STORAGE", "Server=db;Password={};Pooling=true", "tiger77"),
        ("SERVICES", '{{"db": {{"password": "{}"}}}}', "tiger 77"),
        ("JAVA_OPTS", "-Xmx1g -Dstore.password={}", "tiger77"),
    ],
)
def test_a_variables_secret_goes_alone_too(monkeypatch, name, form, secret):
    monkeypatch.setenv(name, value := form.format(secret))
    assert scrubbed(f"It was {secret} today.") == "It was [secret] today."
    assert secret not in scrubbed(value)


def test_a_variables_secret_goes_when_it_is_encoded(monkeypatch):
    monkeypatch.setenv("BASIC_AUTH", "ada:tiger 77?")
    monkeypatch.setenv("CACHE_URL", "redis://ada:cat@localhost")
    said = (
        f"{base64.b64encode(b'ada:tiger 77?').decode()} tiger%2077%3F cat redis://ada:cat@localhost"
    )
    assert scrubbed(said) == "[secret]== [secret] cat redis://[secret]localhost"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("PWD", path) for path in ("/srv/shop2", "/var/folders/zq/8k2h1x9d0f7g3b5n/T")),
        *(("DB_PASS", text) for text in ("test", "postgres", "true", "1234")),
        *(
            (name, model)
            for name in ("TOKENIZER", "WAREHOUSE")
            for model in (
                "claude-sonnet-4-5-20250929",
                "Qwen/Qwen3-235B-A22B-Instruct-2507-FP8",
                "us.anthropic.claude-3-7-sonnet-20250219-v1:0",
                "mixtral:8x7b-instruct-v0.1-q4_K_M",
            )
        ),
        ("JUDGE_MODEL", f"ft:gpt-4o:shop::{word(12)}"),
        ("GITHUB_SHA", random.Random(0).randbytes(20).hex()),
        ("REQUEST_ID", "0b9d6c1e-57aa-4f0e-9c53-1d2e8a7b6f40"),
        ("GIT_AUTHOR_NAME", "Augusta Ada King"),
        ("AUTH_METHOD", "client_credentials"),
        ("AUTH_URL", "https://login.test/oauth2/authorize"),
        ("KEY_FILE", "keys/shop1.pem"),
        ("MAX_TOKENS", "10000000"),
        ("BYPASS_CACHE", "sometimes"),
        ("WAREHOUSE", "ada1815@shop.test"),
        ("WAREHOUSE", "ReturnsAndRefundsDesk2"),
        ("WAREHOUSE", "2031-03-09T10:00:00Z"),
        ("WAREHOUSE", "x86_64-pc-linux-gnu"),
    ],
)
def test_an_ordinary_value_stays(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert scrubbed(f"It was {value} today.") == f"It was {value} today."


@pytest.mark.parametrize(
    ("start", "piece"),
    [("token", " "), ("", f"{BEGIN}a"), ("", f"{END}\n"), ("-----BEGIN ", "A "), ("", "://a:")],
)
def test_hostile_text_is_passed_once(start, piece):
    """Each would take minutes if the time grew with the square of the length."""
    text = start + piece * (200_000 // len(piece)) + "PRIVATE KEY"
    assert redacted(text) == text
