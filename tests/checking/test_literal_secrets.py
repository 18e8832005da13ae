"""A key that is written in an agent's file or an objective reaches no workspace."""

import json

import pytest

from skillratchet import Refusal, start
from skillratchet.skill.folder import read_skill
from skillratchet.skill.redaction import literal_secrets, scrubbed
from tests.support import OBJECTIVE, cli_text, write

KEY = "w8Hn35Rc1zQv60Tk"


@pytest.mark.parametrize(
    ("settings", "secret"),
    [
        (["run", "--api-key", KEY], KEY),
        (["run", f"--token={KEY}"], KEY),
        (["env", "DB_PASS=walrus-tusk", "run"], "walrus-tusk"),
        (["sh", "-c", f"run --quiet --key '{KEY}'"], KEY),
        (["curl", "-H", f"X-Api-Key: {KEY}"], KEY),
        ({"base_url": f"https://llm.test/v1?key={KEY}"}, KEY),
        ({"settings": {"password": "Winter2031!"}}, "Winter2031!"),
        (["run", "postgres://ada:heron4412@db/shop"], "heron4412"),
    ],
)
def test_a_key_is_found_however_it_is_passed(settings, secret):
    assert {value for _, value in literal_secrets(settings)} == {secret}


@pytest.mark.parametrize(
    "settings",
    [
        ["run", "--max-tokens", "4096", "--sort-key", "created_at_time", "--api-key", "$LLM_KEY"],
        ["run", "--answer-key", "answers.json", "--password-stdin", "--verbose"],
        ["run", "--api-key", "not-needed-here", "--client-secret", "client_secret.json"],
        ["-c", 'model_providers.own.env_key="OWN_API_KEY"'],
        {"api_key_env": "OPENAI_API_KEY", "pass_column": "is_correct", "model": "gpt-4o-mini"},
    ],
)
def test_ordinary_settings_are_no_keys(settings):
    assert list(literal_secrets(settings)) == []


def test_start_and_init_refuse_a_key_and_write_nothing(shop):
    agent = {"kind": "command", "command": ["echo", "--api-key", KEY]}
    with pytest.raises(Refusal, match=r"in `command`.*environment variable") as refused:
        start(shop.skill, write(shop.root / "keyed.json", agent), yes=True)
    evaluation = {"cases": str(shop.skill / "evals/cases.json"), "agent": agent}
    objective = write(shop.root / "o.json", OBJECTIVE | {"evaluation": evaluation})
    flags = "--workspace", "ws", "--skill-root", shop.skill, "--objective", objective
    _, out, _ = cli_text("init", *flags)
    assert json.loads(out)["error"]["details"] == {"key": "evaluation.agent.command"}
    assert KEY not in out + refused.value.message
    assert shop.git("status", "--porcelain", "--ignored") == ""


def test_check_takes_such_an_agent_and_blanks_its_key(shop):
    write(shop.agent, {"kind": "command", "command": ["echo", "--password", "pelican-bay"]})
    shop.edit([1] * 6)
    shown = shop.text("--trials", 1, "--show-failures", status=3)
    assert "--password [secret]" in shown
    assert "pelican-bay" not in shown


@pytest.mark.parametrize(
    ("name", "form", "secret"),
    [
        (".env.staging", "DB_PASS={}", "lynx5521"),
        ("secrets.env", "DB_PASS={}", "ibex7730"),
        (".dev.vars", "DB_PASS={}", "newt6194"),
        ("secrets.yaml", "password: {}", "vole8842"),
    ],
)
def test_any_credential_file_above_the_skill_is_known(shop, name, form, secret):
    write(shop.repository / name, form.format(secret))
    write(shop.repository / ".env.example", "DB_PASS=sample4410")
    read_skill(shop.skill)
    assert scrubbed(f"{secret} sample4410") == "[secret] sample4410"
