"""What `check` keeps: enough to resume an unfinished check and to show the last one."""

import sys
from collections import Counter
from unittest import mock

import pytest

from skillratchet.checking import skill_trials, storage
from skillratchet.workspace.disk import cache_root
from skillratchet.workspace.journal import only_caller
from tests.checking.shop import AGENT, cases
from tests.support import codes, write

BETTER = [1] * 6
TWICE = "--trials", 2
GRADER = """
import json, os, sys
wanted = open(os.environ["WORLD"] + "/key.txt").read()
print(json.dumps({"passed": wanted in json.load(sys.stdin)["output"]}))
"""


def break_off(shop, calls, *flags):
    with mock.patch.object(skill_trials, "_SURELY", 0):
        shop.refused("budget_exhausted", "--max-cost", calls, *flags, status=4)
    assert len(shop.calls()) == calls


@pytest.fixture
def edited(shop):
    shop.set(reply={"model": "m1", "cost": 1})
    shop.edit(BETTER)
    return shop


def test_a_finished_check_lends_no_trial_to_the_next(edited):
    assert edited.one(*TWICE)["candidate_score"] == 1
    edited.set(reply={"output": "about topic0."})
    again = edited.one(*TWICE)
    assert (again["calls"], again["reused_trials"], again["difference"]) == (24, 0, 0)
    edited.edit(BETTER, more="Another edit.\n")
    assert edited.one(*TWICE)["calls"] == 24


def test_the_last_check_is_shown_once_and_says_so(shop):
    shop.edit([1, 1, 1, 1, 1, 0])
    first, shown = shop.one(*TWICE), shop.one(*TWICE, "--show-failures")
    assert (shown["calls"], [case["id"] for case in shown["failures"]]) == (0, ["case5"])
    assert shown["summary"].endswith(f"is no new verdict. {first['summary']}")
    assert shop.one(*TWICE, "--show-failures")["calls"] == 24


def test_other_trials_are_another_check_and_not_the_last_one(edited):
    edited.one("--trials", 1)
    assert edited.one(*TWICE, "--show-failures")["calls"] == 24


def test_an_unfinished_check_keeps_its_whole_pairs_only(edited):
    break_off(edited, 7, *TWICE)
    skill = edited.one(*TWICE)
    assert (skill["reused_trials"], skill["calls"]) == (6, 18)
    assert "Resumed a check" in skill["cache"]
    old, new = Counter(call["skill"] for call in edited.calls()).values()
    assert old == new


def test_a_skill_that_was_finished_is_not_paid_for_again(edited):
    edited.edit(BETTER, "tail")
    edited.write_cases(cases(), "tail")
    break_off(edited, 14, "--trials", 1)
    assert edited.check("--trials", 1)["skills"][0]["calls"] == 0
    shown = edited.check("--trials", 1, "--show-failures")
    assert (shown["calls"], "is no new verdict" in shown["summary"]) == (0, True)


def test_a_resumed_check_is_graded_by_todays_key(edited):
    write(edited.skill / "evals/grade.py", GRADER)
    check = {"kind": "command", "command": [sys.executable, "-S", "grade.py"]}
    edited.write_cases([{"id": n, "input": f"topic{n} x", "checks": [check]} for n in (4, 5)])
    write(edited.root / "key.txt", "about")
    break_off(edited, 6, *TWICE)
    write(edited.root / "key.txt", "no idea")
    skill = edited.one(*TWICE)
    assert (skill["reused_trials"], skill["parent_score"], skill["candidate_score"]) == (6, 1, 0)


CHANGES = {
    "cases": lambda shop, _: shop.write_cases(cases(tags="new")),
    "answer key": lambda shop, _: write(shop.skill / "evals/key.json", {}),
    "skill": lambda shop, _: shop.edit(BETTER, more="More.\n"),
    "agent": lambda shop, _: write(shop.root / "agent/agent.py", AGENT + "\n"),
    "model": lambda shop, _: shop.set(reply={"model": "m2"}),
    "variable": lambda _, patch: patch.setenv("LLM", "another"),
    "limit": lambda _, patch: patch.setenv("MAX_TOKENS", "100"),
    "dotenv": lambda shop, _: write(shop.root / "agent/.env", "MODEL=another\n"),
    "prompt": lambda _, patch: patch.setenv("SYSTEM_PROMPT", "Be brief."),
    "module": lambda shop, _: write(shop.root / "agent/settings.py", "MODEL = 'another'\n"),
    "day": lambda _, patch: patch.setattr(storage, "KEPT_S", 0),
    "damage": lambda *_: write(next(cache_root().rglob("calls.jsonl")), "nonsense\n"),
}


@pytest.mark.parametrize("what", CHANGES)
def test_a_check_starts_again_after_a_change(edited, monkeypatch, what):
    break_off(edited, 4, "--trials", 1)
    CHANGES[what](edited, monkeypatch)
    result = edited.check("--trials", 1)
    assert result["skills"][0]["reused_trials"] == 0
    assert ("cache_not_reused" in codes(result)) == (what in ("model", "damage"))


def test_another_terminal_and_a_renewed_key_resume_and_say_so(edited, monkeypatch):
    names = "TMUX_PANE", "SSH_TTY", "GITHUB_RUN_ID", "CI_JOB_ID", "LLM_API_KEY", "HTTPS_PROXY"
    for name in names:
        monkeypatch.setenv(name, "")
    write(edited.root / "agent/.env", "MODEL=same\nDB_PASS=stoat2291\n")
    write(edited.skill / ".env", "SHOP_TOKEN=expired-4471\n")
    break_off(edited, 4, "--trials", 1)
    for name in names:
        monkeypatch.setenv(name, "second-7Kd93mWq2x")
    write(edited.root / "agent/.env", "MODEL=same\nDB_PASS=shrew8014\n")
    write(edited.skill / ".env", "SHOP_TOKEN=renewed-9026\n")
    result = edited.check("--trials", 1)
    assert result["calls"] == 8
    assert result["summary"].endswith("This check was resumed, with 4 earlier trials.")


def test_fresh_starts_again(edited):
    break_off(edited, 4, "--trials", 1)
    assert edited.one("--trials", 1, "--fresh")["calls"] == 12


def test_old_checks_are_removed(edited, monkeypatch):
    edited.check("--trials", 1)
    monkeypatch.setattr(storage, "KEPT_S", 0)
    edited.edit(BETTER, more="More.\n")
    edited.check("--trials", 1)
    assert len(list((cache_root() / storage.FOLDER).iterdir())) == 1


def test_a_named_folder_holds_the_cache_and_stays_out_of_git(edited):
    break_off(edited, 4, "--trials", 1, "--workspace", "kept")
    assert edited.check("--trials", 1, "--workspace", "kept")["calls"] == 8
    assert list(cache_root().rglob("calls.jsonl")) == []
    assert edited.git("status", "--porcelain") == " M skills/shop/SKILL.md\n"


def test_a_check_goes_ahead_where_no_cache_can_be_kept(edited, monkeypatch):
    file = write(edited.root / "file", "text")
    monkeypatch.setenv("XDG_CACHE_HOME", str(file))
    assert codes(edited.check("--trials", 1)) == ["cache_not_kept"]
    assert "--workspace" in edited.refused("io_error", "--workspace", file)


def test_a_named_folder_keeps_its_own_files_and_serves_a_check_once_at_a_time(edited):
    theirs = write(edited.root / "kept/checks/.gitignore", "theirs\n")
    flags = "--trials", 1, "--workspace", edited.root / "kept"
    edited.check(*flags)
    assert theirs.read_text() == "theirs\n"
    with only_caller(next(path for path in theirs.parent.iterdir() if path.is_dir())):
        assert "already running" in edited.refused("workspace_busy", *flags)
