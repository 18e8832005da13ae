"""The contract of `Grader`, for every built-in kind and the example plug-in's.

The runner is used alone here, with no experiment. The agent says and writes what its skill holds,
and names a file, a tool and a skill after whether that is right.
"""

import json
from pathlib import Path

import pytest

from skillratchet.cases.suite_builder import load_suite
from skillratchet.contracts.calls import Options
from skillratchet.contracts.objective import Objective
from skillratchet.skill.target import Target
from skillratchet.skill.tree import File, Package
from skillratchet.trials.arms import Arm
from skillratchet.trials.budget import OutOfBudgetError
from skillratchet.trials.call_cache import CallCache
from skillratchet.trials.graders.kinds_of_grader import GRADERS
from skillratchet.trials.retries import RetryPolicy
from skillratchet.trials.runner import open_runner
from skillratchet.workspace.journal import Journal
from tests.support import OBJECTIVE, validation_pairs, write

RIGHT, WRONG = "1234567890123", "9876543210987"
AGENT = {"kind": "command", "command": ["sh", "agent.sh"]}
SCRIPT = r"""
said=$(tee answer.txt <skills/helper/SKILL.md); pwd >&2
case $said in 1*) name=right;; *) name=wrong tokens=2;; esac; touch $name.txt
printf '{"output": "%s", "tool_calls": ["%s"], "skills_used": ["%s"], "tokens": %s}' \
  $said $name $name ${tokens:-1}
"""
PROMPTFOO = f"""#!/bin/sh
grep -q {RIGHT} reply.txt && pass=true || pass=false
echo '{{"results": {{"results": [{{"testIdx": 0, "gradingResult": {{"pass": '$pass'}}}}]}}}}' >"$5"
"""


def program(script):
    return {"kind": "command", "command": ["sh", "-c", script]}


MET = json.dumps({"criteria": [{"id": "c1", "met": True, "evidence": "so"}]})
UNMET = MET.replace("true", "false")
A_WINS, B_WINS = (json.dumps({"winner": side}) for side in "ab")
GRADING = {
    "exact": {},
    "contains": {},
    "regex": {},
    "numeric": {},
    "json_schema": {"schema": {"const": int(RIGHT)}},
    "command": program(f"grep -q 'output.: .{RIGHT}' && echo pass || echo fail"),
    "judge": {
        "judge": program(f"grep -q 'response..: ..{RIGHT}' && echo '{MET}' || echo '{UNMET}'"),
        "rubric": ["Is right"],
    },
    "pairwise": {
        "judges": [program(f"grep -q '.a..: ..{RIGHT}' && echo '{A_WINS}' || echo '{B_WINS}'")],
        "question": "Which is right?",
    },
    "file_exists": {"path": "right.txt"},
    "file_contains": {"path": "answer.txt"},
    "tool_used": {"name": "right"},
    "tool_calls": {"calls": [{"name": "right"}]},
    "trace": {},
    "usage": {"tokens": 1},
    "expression": {},
    "promptfoo": {"command": ["./promptfoo"], "assertion": {"type": "contains", "value": RIGHT}},
    "skill_used": {"name": "right"},
    "file_equals": {"path": "answer.txt"},
}


CHECKS = [
    {**program(f"grep -q {RIGHT} answer.txt"), "verdict": "exit_status"},
    {"kind": "file_contains", "path": "answer.txt", "expected": WRONG, "negate": True},
    {"kind": "judge", **GRADING["judge"]},
]


def arm(text, label):
    package = Package.of({"SKILL.md": File(text.encode())})
    return Arm(target=Target.of("helper", package.files()), label=label)


@pytest.fixture(params=[*GRADERS.built_in, "file_equals", "checks"])
def grade(request, tmp_path, example_plugin):
    """Gives the verdicts on two cases, and the calls that it took. All calls share one journal."""
    kind, case = request.param, {"input": "q", "expected": RIGHT}
    grader = None if kind == "checks" else {**GRADING[kind], "kind": kind}
    case["expected"] = f"output == '{RIGHT}'" if kind == "expression" else RIGHT
    case["checks"] = [] if grader else CHECKS
    write(tmp_path / "cases.json", [{"id": name, **case} for name in "ab"])
    write(tmp_path / "agent.sh", SCRIPT)
    write(tmp_path / "promptfoo", PROMPTFOO).chmod(0o755)
    evaluation = {"cases": "cases.json", "agent": AGENT, "grader": grader}
    objective = Objective.model_validate({**OBJECTIVE, "evaluation": evaluation})
    suite = load_suite(objective, tmp_path / "objective.json")

    def run(parent, candidate, **options):
        cache = CallCache(Journal(tmp_path, None))
        arms, policy = (
            [arm(parent, "parent"), arm(candidate, "candidate")],
            RetryPolicy(retries=0, backoff_s=0),
        )
        with open_runner(Options(**options), policy, cache) as runner:
            pairs = validation_pairs(runner, suite, arms)
            assert list(runner.scratch.iterdir()) == []
        assert runner.budget.calls <= suite.calls_for(2)
        return [[trial.passed for trial in pair.trials] for pair in pairs], runner.budget.calls

    return run


def test_the_right_answer_passes_and_the_wrong_one_fails_on_either_arm(grade):
    assert grade(WRONG, RIGHT)[0] == [[False, True]] * 2
    assert grade(RIGHT, WRONG, jobs=4)[0] == [[True, False]] * 2


def test_a_grade_is_kept_and_a_folder_is_not(grade, tmp_path):
    verdicts, _ = grade(WRONG, RIGHT)
    journal = (tmp_path / "calls.jsonl").read_text()
    assert grade(WRONG, RIGHT) == (verdicts, 0)
    assert (tmp_path / "calls.jsonl").read_text() == journal
    calls = [call for call in map(json.loads, journal.splitlines()) if call["role"] == "agent"]
    folders = {Path(call["reply"]["log"].strip()) for call in calls}
    assert (len(folders), any(folder.exists() for folder in folders)) == (4, False)


@pytest.mark.parametrize("cap", [None, 1, 2, 3])
def test_it_grades_what_was_said_though_that_is_a_secret_and_the_night_pauses(
    grade, tmp_path, monkeypatch, cap
):
    """Both answers are stored as `[secret]`, so nothing can be graded from the journal."""
    monkeypatch.setenv("RIGHT_TOKEN", RIGHT)
    monkeypatch.setenv("WRONG_TOKEN", WRONG)
    if cap:
        with pytest.raises(OutOfBudgetError):
            grade(WRONG, RIGHT, max_calls=cap)
    assert grade(WRONG, RIGHT)[0] == [[False, True]] * 2
    assert grade(WRONG, RIGHT) == ([[False, True]] * 2, 0)
    assert RIGHT not in (tmp_path / "calls.jsonl").read_text()


def test_equal_secret_answers_are_not_paid_for_twice(grade, monkeypatch):
    monkeypatch.setenv("RIGHT_TOKEN", RIGHT)
    assert grade(RIGHT, RIGHT)[0] == [[True, True]] * 2
    assert grade(RIGHT, RIGHT) == ([[True, True]] * 2, 0)
