"""`start`, as a newcomer meets it: the question, the trial, the files and what it says."""

import json
import os
import pty
import subprocess
import sys

import jsonschema
import pytest

import skillratchet
from tests.starting.project import rows
from tests.support import SKILL, cli, cli_text, codes, refused, tree, write


def test_a_suite_goes_from_start_to_a_shipped_skill_even_if_it_moves(project, monkeypatch):
    before = tree(project.with_cases(rows(20, tags=["model-labelled"])).skill)
    started = project.start("--yes")
    jsonschema.validate(started, cli("schema", "start-output")["schema"])
    assert started["splits"] == {"train": 7, "validation": 0, "test": 13}
    assert (project.calls, started["probe"]["split"]) == ([started["probe"]["case_id"]], "train")
    assert "'known' was expected" in started["probe"]["reason"]
    assert "20 of 20 cases (100%) are model-labelled" in started["can_prove"]
    night = started["night"]
    assert (night["calls"], night["final_test_calls"]) == (400 + 8, 2 * 13 * 5)
    assert night["cost"] == pytest.approx(0.02 * 400)
    assert tree(project.skill) == before
    monkeypatch.chdir(moved := project.root.rename(project.root.with_name("moved")))
    project.root, project.skill = moved, moved / "skills/helper"
    assert project.paste(started["next_step"])["metrics"]["task_success_rate"] == 0
    assert project.attempt("# Helper", "# On topica and topicb", "workspaces/helper")["accepted"]
    assert project.do("finalize", "--workspace", "workspaces/helper", "--output", "out")["passed"]
    assert project.do("audit", "--workspace", "workspaces/helper")["intact"]


def test_nothing_is_spent_or_written_without_a_yes(project):
    project.with_cases(rows(30))
    assert "--yes" in project.refused("usage_error")
    asked = []
    for keywords in ({}, {"confirm": asked.append}):
        with pytest.raises(skillratchet.Refusal):
            skillratchet.start(project.skill, "agent.json", **keywords)
    assert ("1 call" in asked[0], project.calls, os.path.exists("workspaces")) == (True, [], False)
    assert skillratchet.start(project.skill, "agent.json", confirm=bool).cases == 30


@pytest.mark.parametrize(("answer", "status"), [(b"n\n", 2), (b"y\n", 0)])
def test_a_terminal_is_asked(project, answer, status):
    project.with_cases(rows(6))
    ours, theirs = pty.openpty()
    os.write(ours, answer)
    program = "from skillratchet.cli.app import main; main()"
    command = [sys.executable, "-c", program, "start", "skills/helper", "--agent", "agent.json"]
    done = subprocess.run(command, stdin=theirs, capture_output=True, text=True)
    assert (done.returncode, json.loads(done.stdout)["ok"]) == (status, not status)
    assert ("Go ahead?" in done.stderr, len(project.calls)) == (True, int(not status))


def test_an_error_leaves_nothing_behind_and_a_second_start_is_told_so(project, monkeypatch):
    project.with_cases(rows(30))
    assert "--max-calls" in project.refused("budget_exhausted", "-y", "--max-calls", 0, status=4)
    monkeypatch.setenv("BROKEN", "1")
    assert "no licence" in project.refused("agent_unavailable", "--yes", status=4)
    monkeypatch.delenv("BROKEN")
    project.start("--yes")
    calls = project.calls
    assert "--from workspaces/helper" in project.refused("workspace_exists", "--yes")
    assert project.calls == calls


def test_its_own_leftovers_are_reused_and_no_other_file_is_replaced(project):
    started = project.with_cases(rows(6)).start("--yes")
    project.workspace.rename("old")
    assert project.start("--yes")["objective"] == started["objective"]
    write(project.root / "mine.objective.yaml", "min_delta: 0.5\n")
    assert "writes over nothing" in project.refused("output_exists", "-y", "--workspace", "mine")


def test_a_skill_that_was_never_loaded_is_said(project, monkeypatch):
    monkeypatch.setenv("UNLOADED", "1")
    started = project.with_cases(rows(12)).start("--yes")
    assert (codes(started), started["probe"]["loaded_skill"]) == (["skill_not_loaded"], False)


def test_what_is_missing_is_named_with_its_fix(project, monkeypatch):
    assert "--cases" in project.refused("invalid_cases", "--yes")
    project.with_cases(rows(6))
    assert "--agent" in refused("usage_error", "start", project.skill)
    monkeypatch.setenv("PATH", str(project.root))
    error = cli("start", project.skill, "--agent", "claude", "--yes", status=4)["error"]
    assert "npm install" in error["message"]
    project.with_cases(rows(6, split="test"))
    assert "has only test cases" in project.refused("invalid_cases", "--yes")


@pytest.mark.parametrize(
    ("home", "folder", "skill"),
    [
        ("skills", "skills/helper", "."),
        ("skills", "skills/helper/references", "../SKILL.md"),
        ("skills", "skills", "helper/"),
        (".claude/skills", ".claude/skills/helper", "SKILL.md"),
        (".agents/skills", ".agents", "skills/helper"),
    ],
)
def test_copies_are_kept_away_from_live_skills(project, monkeypatch, home, folder, skill):
    project.with_cases(rows(6))
    (project.root / home).parent.mkdir(exist_ok=True)
    project.skill.parent.rename(project.root / home)
    monkeypatch.chdir(project.root / folder)
    started = project.start("--yes", skill=skill)
    assert os.path.samefile(started["workspace"], project.workspace)
    assert project.do("status", "--workspace", started["workspace"])["ok"]


def test_a_workspace_among_live_skills_is_refused(project):
    project.with_cases(rows(6))
    project.refused("unsafe_output", "--yes", "--workspace", ".claude/skills/ws")
    project.refused("overlapping_roots", "--yes", "--workspace", "skills/helper/ws")


@pytest.mark.parametrize("name", ["it's: $(a) #b", '-x "y"\nz: [1]', "é \x1b[2J \u2028 \x85 no"])
def test_awkward_names_stay_text(project, name):
    cases = write(project.root / "in" / name / "c.json", [{**rows(1)[0], "id": name}])
    flags = ["--agent", "agent.json", "--cases", cases, "--workspace", f"./{name}", "--yes"]
    status, out, _ = cli_text("start", project.skill, *flags, "--format", "text")
    assert (status, "\x1b" in out, "even an edit that mends all" in out) == (0, False, True)
    started = project.start("--yes", "--cases", cases, "--workspace", f"./{name} 2")
    shell = ["sh", "-c", 'alias optimize-skill="printf %s\\\\\\\\0"\n' + started["next_step"]]
    assert project.do(*subprocess.check_output(shell).decode().split("\0")[:-1])["cases"] == 1


def test_cases_outside_evals_reach_no_agent_and_no_proposer(project):
    tests = [
        {"vars": {"prompt": row["input"]}, "assert": [{"type": "contains", "value": "done"}]}
        for row in rows(12)
    ]
    write(project.skill / "tests/all.json", tests)
    write(project.skill / "promptfooconfig.yaml", "tests: file://tests/all.json\n")
    seen = project.root / "seen"
    lister = f"find . -path '*helper/*' -type f >>'{seen}'; echo '{{\"done\": true}}'"
    write(project.root / "agent.json", {"kind": "command", "command": ["sh", "-c", lister]})
    project.start("--yes")
    proposer = write(project.root / "propose.sh", lister.replace(str(seen), f"{seen} too"))
    project.do("run", "--workspace", project.workspace, "--proposer-command", f"sh '{proposer}'")
    for listing in (seen.read_text(), (project.root / "seen too").read_text()):
        assert ("SKILL.md" in listing, "promptfoo" in listing, "all.json" in listing) == (
            True,
            False,
            False,
        )
    objective = project.do("status", "--workspace", project.workspace)["objective"]
    assert objective["forbidden_paths"] == ["promptfooconfig.*", "tests/all.json"]
    assert (project.skill / "SKILL.md").read_text() == SKILL
