"""Whole journeys in which each command is pasted from the result before it."""

import json
import shlex

import pytest

from tests.starting.project import noise, rows
from tests.support import cli_text, codes, write

pytestmark = pytest.mark.slow

KNOWING = "# On topica and topicb"


def mend(folder):
    write(folder / "SKILL.md", (folder / "SKILL.md").read_text().replace("# Helper", KNOWING))


@pytest.mark.parametrize(("size", "looks"), [(6, ["validation_cases_shown"]), (12, [])])
def test_each_result_names_the_next_command_up_to_a_promoted_edit(project, size, looks):
    started = project.with_cases(rows(size)).start("--yes", "--workspace", "it's é/w s")
    shown = project.paste(project.paste(started["next_step"])["next_step"])
    copy, attempt = shown["edit_steps"]
    mend(project.root / project.paste(copy)["output"])
    night = project.paste(attempt)
    assert (night["best_candidate_id"], codes(night)) == ("c0001", looks)
    assert project.do("show", "baseline", "--workspace", started["workspace"])["edit_steps"] == []


def test_start_itself_takes_no_look_at_a_validation_case(project):
    started = project.with_cases(rows(6)).start("--yes")
    probe = started["probe"]
    assert (probe["passed"], probe["reason"], codes(started)) == (False, None, [])
    assert len(project.do("ledger", "--workspace", project.workspace)["entries"]) == 1


def test_the_check_and_the_growing_that_it_prints_leave_sealed_cases_alone(project):
    started = project.with_cases(rows(20)).start("--yes")
    placed = json.loads((project.root / "workspaces/helper.split.json").read_text())["cases"]
    sealed = {case["id"] for case in placed if case["split"] == "test"}
    mend(project.skill)
    assert project.paste(started["check_step"])["skills"][0]["verdict"] == "better"
    assert (len(sealed), sealed & set(project.calls)) == (13, set())
    assert "--workspace workspaces/helper" in started["grow_steps"][0]


def test_a_terminal_gets_each_command_on_its_own_line_and_the_share_once(project):
    project.with_cases(rows(6, tags=["model-labelled"]))
    words = ["start", "skills/helper", "--agent", "agent.json", "--yes", "--format", "text"]
    out = cli_text(*words)[1]
    offered = [shlex.split(line)[:2] for line in out.splitlines() if "optimize-skill" in line]
    assert offered == [["optimize-skill", name] for name in ("check", "cases", "start", "evaluate")]
    assert out.count("are model-labelled") == 1


def test_a_baseline_that_leaves_too_little_to_mend_is_said(project):
    cases = [{**row, "expected": "known" if n < 3 else "no idea"} for n, row in enumerate(rows(6))]
    evaluated = project.paste(project.with_cases(cases).start("--yes")["next_step"])
    assert codes(evaluated) == ["objective_unreachable"]
    assert "`check`" in evaluated["warnings"][0]["message"]
    shown = project.paste(evaluated["next_step"])
    assert (shown["edit_steps"], "`check`" in shown["next_step"]) == ([], True)


@pytest.mark.parametrize(
    ("wanted", "said"),
    [(14, "too often passes only if all 4 fail now"), (15, "too often cannot pass by itself")],
)
def test_twenty_queries_are_told_how_little_they_can_prove(project, wanted, said):
    queries = [{"query": f"{noise(n)} topica", "should_trigger": n < wanted} for n in range(20)]
    started = project.start("--yes", "--triggers", write(project.root / "q.json", queries))
    assert started["can_prove"].startswith("Proven: An edit must mend at least 4 of the 13 sealed")
    assert said in started["can_prove"]
    assert "--triggers workspaces/helper-triggers.grown.json" in started["grow_steps"][1]


def test_a_candidate_that_is_evaluated_by_its_fingerprint_counts_as_measured(project):
    project.with_cases(rows(6)).start("--yes")
    where = ["--workspace", project.workspace]
    project.stage("# Helper", KNOWING)
    project.do("evaluate", project.do("show", "c0001", *where)["fingerprint"][:8], *where)
    project.do("withdraw", "--candidate-id", "c0001", *where)
    assert project.do("status", *where)["state"]["consecutive_rejections"] == 1
    assert project.do("audit", *where)["intact"]


def test_noise_can_be_measured_without_stopping_the_experiment(project):
    script = project.root / "agent.py"
    flip = 'reply = ["known", "no"][len(open(os.environ["CALLS"]).readlines()) % 3 > 0]\n    loaded'
    write(script, script.read_text().replace("loaded", flip, 1))
    project.with_cases(rows(6)).start("--yes")
    words = ["evaluate", "--workspace", project.workspace]
    assert project.do(*words, "--no-record", status=2)["error"]["code"] == "usage_error"
    tried = project.do(*words, "--aa", "--no-record")["plan"]
    assert (tried["too_noisy"], tried["experiment_status"]) == (True, "optimizing")
    recorded = project.do(*words, "--aa")
    assert (recorded["calls"], recorded["plan"]["experiment_status"]) == (0, "optimizing")
