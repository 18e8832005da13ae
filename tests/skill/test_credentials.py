"""Which of a skill's files are credential files, and which of their values are secrets."""

import json
import subprocess

import pytest

from skillratchet import fingerprint
from skillratchet.skill.folder import read_credentials, read_edit, read_installed, read_skill
from skillratchet.skill.redaction import scrubbed
from skillratchet.skill.tree import changed_paths
from tests.support import SKILL, require, write

KEY = "r4Tq81Lm0vXw72Hb"


@pytest.fixture
def skill(tmp_path):
    return write(tmp_path / "helper/SKILL.md", SKILL).parent


@pytest.mark.parametrize(
    ("name", "form", "secret"),
    [
        (".env", "export CARRIER={} # the live one\r\n", "slow-green-tortoise"),
        (".env", 'CARRIER="{}"\n', "fastbrownbeetle"),
        (".env.local", "DB_PASS={}\n", "two words; and more"),
        ("scripts/live.env", "DB_PASS='{}'\n", "otter#88"),
        ("evals/.env", "JUDGE_KEY={}\n", "quiet-amber-lantern"),
        (".netrc", "machine shop.test login ada password {}\n", "badger31"),
        (".pgpass", "db.test:5432:shop:ada:{}\n", "walrus52"),
        (".npmrc", "//packages.test/:_authToken={}\n", "tall-paper-window"),
        (".aws/credentials", "[default]\naws_secret_access_key = {}\n", "cold/iron/bridge"),
        ("client_secret_1.json", '{{"web": {{"client_secret": "{}"}}}}', "warm-stone-garden"),
        ("secrets.yaml", "mail:\n  password: {}\n", "falcon64"),
        ("token.txt", "{}\n", "h7Wd20Kp9sYe41Zc"),
    ],
)
def test_a_credential_file_is_no_part_of_a_version(skill, name, form, secret):
    before = read_skill(skill).version()
    write(skill / name, form.format(secret))
    assert read_skill(skill).version() == before
    assert scrubbed(f"It was {secret} today.") == "It was [secret] today."
    assert list(read_credentials(skill)) == [name]
    named = fingerprint(skill)
    assert named.fingerprint == before.fingerprint
    assert read_installed(skill).fingerprint() in named.warnings[0].message


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".env.example", "CARRIER_KEY=\n"),
        (".npmrc", "save-exact=true\n"),
        ("secrets.md", "Never print a secret.\n"),
        ("scripts/secrets.py", "api_key = load_from_keychain()\n"),
        ("auth.json", json.dumps({"key": "first_column_name", "token_url": "https://a.test/t"})),
        ("ca.pem", "-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----\n"),
    ],
)
def test_a_file_that_only_sounds_like_one_stays(skill, name, text):
    write(skill / name, text)
    assert name in read_skill(skill).entries


def test_ordinary_settings_beside_a_secret_are_not_blanked(skill):
    values = {"LLM": "claude-sonnet-4-5", "STAGE": "production", "OUT": "build/reports/daily"}
    write(skill / ".env", "".join(f"{name}={value}\n" for name, value in values.items()))
    read_skill(skill)
    assert scrubbed(said := " ".join(values.values())) == said


def test_a_projects_own_secrets_are_known_too(skill):
    write(skill.parent / ".env", "DB_PASS=marmot93\n")
    read_skill(skill)
    assert scrubbed("marmot93") == "[secret]"


def test_any_ignored_file_with_a_secret_is_one(skill):
    require("git")
    subprocess.run(["git", "init", "-q", skill.parent], check=True)
    write(skill / "config.json", {"api_key": KEY})
    write(skill / "built.json", {"colour": "green"})
    write(skill.parent / ".gitignore", "*.json\n")
    assert list(read_skill(skill).entries) == ["SKILL.md", "built.json"]


def test_a_link_and_its_target_go_together(skill):
    write(skill / "settings/live", f"CARRIER={KEY}\n")
    (skill / ".env").symlink_to("settings/live")
    (skill / "also").symlink_to(".env")
    assert list(read_skill(skill).stored()) == ["SKILL.md"]
    assert sorted(read_credentials(skill)) == [".env", "also", "settings/live"]


def test_a_version_that_was_stored_with_one_keeps_it_through_any_edit(skill):
    write(skill / ".env", f"CARRIER={KEY}\n")
    stored = read_installed(skill)
    assert read_skill(skill, [stored.fingerprint()]).version() == stored.version()
    write(skill / "SKILL.md", SKILL + "More.\n")
    write(skill / ".env", "CARRIER=another\n")
    assert changed_paths(stored, read_edit(skill, stored, ())) == ["SKILL.md"]
    (skill / ".env").rename(skill / ".env.local")
    assert changed_paths(stored, read_edit(skill, stored, ())) == ["SKILL.md"]
