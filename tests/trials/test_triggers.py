"""Cases about which skills the agent uses, with others installed beside the one under test."""

import pytest

from skillratchet.agents.interface import AgentOutput
from skillratchet.cases.suite_builder import load_suite
from skillratchet.importers.documents import read_objective
from skillratchet.skill.target import Target
from skillratchet.trials.arms import Arm, TrialSpec
from skillratchet.trials.call_cache import CallCache
from skillratchet.trials.grading import TrialGrader
from tests.nights import results
from tests.support import SKILL, write

AGENT = """
from pathlib import Path

def answer(request):
    skills = Path(request["skill_dir"]).parent
    assert not list(skills.rglob("evals"))
    topic = request["input"].split()[0]
    used = [path.parent.name for path in sorted(skills.glob("*/SKILL.md")) if topic in path.read_text()]
    return {"output": "Done", "skills_used": ["house-rules", *used]}
"""  # noqa: E501


def queries(**topics):
    return [
        {"query": f"{topic} number {n}", "should_trigger": wanted}
        for topic, wanted in topics.items()
        for n in range(8)
    ]


@pytest.fixture
def routed(make_world):
    def make(rows, skills=("others",)):
        world = make_world(rows=rows, grader=None, skills=list(skills))
        write(world.root / "agent.py", AGENT)
        write(world.root / "others/mail/SKILL.md", SKILL.replace("helper", "mail") + "letters\n")
        write(world.root / "others/mail/evals/evals.json", "[]")
        return world

    return make


def test_an_edit_that_fires_at_the_right_time_is_kept_and_a_greedy_one_is_not(routed):
    world = routed(queries(invoices=True, letters=False))
    world.offer("a", "Use for invoices and letters.")
    world.offer("b", "Be quick with all invoices, however long or short they are.")
    night = world.run()
    assert [status for status, _ in results(night)] == ["rejected", "accepted"]
    metrics = world.do("evaluate", "c0001")["metrics"]
    assert (metrics["task_success_rate"], metrics["collision_rate"]) == (0.5, 0.5)
    assert world.do("audit")["intact"]


@pytest.mark.parametrize("skills", [["others"], ["others/mail"]])
def test_any_skill_that_was_used_counts_and_siblings_are_frozen(routed, skills):
    world = routed([{"id": "a", "input": "letters first", "expected_skill": "mail"}], skills)
    metrics = world.begin().do("evaluate")["metrics"]
    assert (metrics["task_success_rate"], metrics["collision_rate"]) == (1, 0)
    write(world.root / "others/mail/SKILL.md", SKILL.replace("helper", "mail"))
    assert "SKILL.md in the skill mail" in world.do("evaluate", status=2)["error"]["message"]


def test_a_folder_of_siblings_may_hold_the_live_skill_too(routed):
    world = routed(queries(invoices=True, letters=False)[7:9])
    write(world.root / "others/helper/SKILL.md", SKILL + "letters\n")
    assert world.begin().do("evaluate")["metrics"]["task_success_rate"] == 0.5
    write(world.root / "others/helper/SKILL.md", SKILL + "invoices\n")
    assert world.do("evaluate")["metrics"]["task_success_rate"] == 0.5


def test_cases_that_pass_by_leaving_the_skill_alone_are_no_signal(routed):
    check = {"kind": "file_exists", "path": "never-written"}
    tasks = [{"query": f"Helper task {n}", "checks": [check]} for n in range(8)]
    world = routed([*tasks, *queries(letters=False)])
    world.offer("a", "Be calm.")
    for _ in range(2):
        error = world.run(status=4)["error"]
        assert (error["code"], "never-written does not exist" in error["message"]) == (
            "no_signal",
            True,
        )
    assert world.do("audit")["intact"]


@pytest.mark.parametrize(
    ("should_trigger", "did", "passed"),
    [
        (True, {"skills_used": ["helper"]}, True),
        (True, {"skills_used": [], "tool_calls": ["Read"]}, False),
        (False, {"skills_used": [], "tool_calls": ["Read"]}, True),
        (False, {"skills_used": ["helper"], "tool_calls": ["Skill"]}, False),
        (False, {"skills_used": [], "tool_calls": []}, False),
    ],
)
def test_a_trial_that_runs_out_of_time_is_graded_on_the_skill_that_it_chose(
    make_world, should_trigger, did, passed
):
    rows = [{"id": "a", "input": "q", "should_trigger": should_trigger}]
    world = make_world(rows=rows, grader=None)
    suite = load_suite(read_objective(world.objective), world.objective)
    arm = Arm(target=Target.of("helper", {}))
    spec = TrialSpec(suite=suite, purpose="test", arm=arm, case=suite.cases["a"], number=1)
    grade = TrialGrader(spec, world.root, CallCache()).at_once(AgentOutput(timed_out=True, **did))
    assert grade.passed is passed
