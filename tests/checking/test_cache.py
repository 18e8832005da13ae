"""When `check` uses an earlier check's trials, and what it says when it may not."""

import sys

import pytest

from skillratchet.checking import cache
from skillratchet.workspace.journal import only_caller
from tests.checking.shop import AGENT, cases
from tests.support import codes, write

FIRST, SECOND = [1] * 6, [0, 0, 1, 1, 0, 0]


def old_side(calls):
    return [call for call in calls if "topic0 1\n" in call["skill"] and "topic5 0" in call["skill"]]


@pytest.fixture
def checked(shop):
    shop.set(reply={"model": "m1"})
    shop.edit(FIRST)
    assert shop.one("--trials", 3)["cache"] == "Both sides were run afresh."
    shop.calls()
    shop.edit(SECOND)
    return shop


def test_a_second_edit_does_not_pay_for_the_base_again(checked):
    result = checked.check("--trials", 3, status=3)
    assert (result["calls"], old_side(checked.calls())) == (18, [])
    assert "Reused 18 trials of the old side" in result["skills"][0]["cache"]
    assert codes(result) == ["parent_reused"]
    again = checked.check("--trials", 3, status=3)
    assert (again["calls"], again["summary"], codes(again)) == (0, result["summary"], codes(result))
    fresh = checked.check("--trials", 3, "--fresh", status=3)
    assert (fresh["calls"], codes(fresh)) == (36, [])


def test_an_edit_that_was_kept_is_run_again_as_the_base(checked):
    checked.edit(FIRST)
    checked.commit()
    checked.edit(SECOND)
    assert checked.one("--trials", 3, status=3)["reused_trials"] == 0


CHANGES = {
    "the cases changed": lambda shop, _: shop.write_cases(cases(tags="new")),
    "the agent changed": lambda shop, _: write(shop.root / "agent/agent.py", AGENT + "\n"),
    "now reports the model 'm2'": lambda shop, _: shop.set(reply={"model": "m2"}),
    "the provider's settings": lambda _, patch: patch.setenv("ANTHROPIC_MODEL", "other"),
    "over a day old": lambda _, patch: patch.setattr(cache, "KEPT_S", 0),
    "damaged": lambda *_: write(next(cache.default_root().rglob("calls.jsonl")), "nonsense\n"),
}


@pytest.mark.parametrize("why", CHANGES)
def test_the_base_is_run_again_when_reuse_is_not_sound(checked, monkeypatch, why):
    CHANGES[why](checked, monkeypatch)
    result = checked.check("--trials", 3, status=3)
    assert len(old_side(checked.calls())) == 18
    assert why in result["skills"][0]["cache"]
    assert ("cache_not_reused" in codes(result), "parent_reused" in codes(result)) == (True, False)


def test_a_base_that_ran_out_of_time_is_not_set_against_another_edit(shop):
    nap = "    __import__('time').sleep(9 * ('topic5 0' in text))\n"
    write(shop.root / "agent/agent.py", AGENT.replace("    topic =", nap + "    topic ="))
    shop.write_cases(cases(1))
    shop.edit(FIRST)
    flags = "--trials", 1, "--timeout", 0.5
    assert "trials_timed_out" in codes(shop.check(*flags))
    shop.edit(FIRST, more="More.\n")
    assert "ran out of time" in shop.one(*flags)["cache"]


def test_a_named_folder_holds_the_cache_and_stays_out_of_git(shop):
    shop.edit(FIRST)
    assert [shop.check("--workspace", "kept")["calls"] for _ in range(2)] == [36, 0]
    assert not cache.default_root().exists()
    assert shop.git("status", "--porcelain") == " M skills/shop/SKILL.md\n"


@pytest.mark.parametrize("name", ["helper.py", "deeper.py", "settings.json"])
@pytest.mark.parametrize("flag", ["--agent", "--against-agent"])
def test_a_file_that_an_agent_relies_on_is_noticed(shop, name, flag):
    files = {"a.py": "import helper", "helper.py": "import deeper", "settings.json": "{}"}
    for each, text in (files | {"deeper.py": "print('about topic0.')"}).items():
        write(shop.root / "own" / each, text)
    command = [sys.executable, "a.py", "settings.json"]
    own = write(shop.root / "own/agent.json", {"kind": "command", "command": command})
    shop.write_cases(cases(1))
    shop.edit(FIRST)
    assert [shop.check(flag, own, "--trials", 1)["calls"] for _ in range(2)] == [2, 0]
    write(shop.root / "own" / name, (shop.root / "own" / name).read_text() + "\n")
    assert "the agent changed" in shop.one(flag, own, "--trials", 1)["cache"]


def test_a_check_goes_ahead_where_no_cache_can_be_kept(shop, monkeypatch):
    file = write(shop.root / "file", "text")
    monkeypatch.setenv("XDG_CACHE_HOME", str(file))
    shop.edit(FIRST)
    assert codes(shop.check("--trials", 1)) == ["cache_not_kept"]
    assert "--workspace" in shop.refused("io_error", "--workspace", file)


def test_a_named_folder_keeps_its_own_files_and_serves_one_check_at_a_time(shop):
    theirs = write(shop.root / "kept/checks/.gitignore", "theirs\n")
    flags = "--trials", 1, "--workspace", shop.root / "kept"
    shop.edit(FIRST)
    shop.check(*flags)
    assert theirs.read_text() == "theirs\n"
    with only_caller(next(path for path in theirs.parent.iterdir() if path.is_dir())):
        assert "Another check of shop" in shop.refused("workspace_busy", *flags)
