import json
import sys

import pytest
from pydantic import TypeAdapter

from skillratchet.agents.interface import AgentOutput
from skillratchet.base.json_text import text_of
from skillratchet.contracts.cases import Case
from skillratchet.contracts.evaluation import Grader
from skillratchet.trials.graders.grader import Work
from skillratchet.trials.graders.kinds_of_grader import GRADERS
from skillratchet.trials.graders.rubric_judge import rubric_verdict
from tests.nights import cases, results
from tests.support import refused, write

OBJECT = {"type": "object", "required": ["a"]}
JUDGE = """
import json

def material(request):
    return json.loads(request["input"].split("\\n\\n", 1)[1])

def rubric(request):
    seen = material(request)
    met = {"c1": seen["response"] == seen["reference_answer"], "c2": True}
    answers = [{"id": k, "met": v, "evidence": "so"} for k, v in met.items()]
    return {"passed": True, "criteria": answers}

def fair(request):
    return {"winner": "a" if material(request)["a"].startswith("about") else "b"}

def first(request):
    return {"winner": "a"}
"""


def judge(name):
    return {"kind": "python", "callable": f"judge.py:{name}"}


@pytest.mark.parametrize(
    ("grader", "expected", "right", "wrong"),
    [
        ({"kind": "exact"}, "Yes", " Yes\n", "yes"),
        ({"kind": "exact", "ignore_case": True}, "Yes", "YES", "yes."),
        ({"kind": "exact"}, {"a": 1, "b": 2}, '{"b": 2.0, "a": 1}', '{"a": 1}'),
        ({"kind": "exact"}, 1, "1.0", "true"),
        ({"kind": "contains"}, "30 days", "In 30 days.", "30"),
        ({"kind": "contains"}, ["a", "b"], "b a", "a"),
        ({"kind": "regex"}, r"^\d+$", "12\n", "12 days"),
        ({"kind": "numeric"}, 1234.5, "2 items cost $1,234.50.", "1234.5 or 2"),
        ({"kind": "numeric"}, -3, "It is -3", "2-3"),
        ({"kind": "numeric", "tolerance": 0.1}, "0.3", ".4", "0.41"),
        ({"kind": "numeric", "relative_tolerance": 0.1}, 100, "110", "none"),
        ({"kind": "json_schema"}, OBJECT, '```json\n{"a": 1}\n```', '{"b": 1}'),
        ({"kind": "json_schema", "schema": OBJECT}, None, '{"a": 1}', "{a: 1}"),
    ],
)
def test_computed_graders(tmp_path, grader, expected, right, wrong):
    case = Case("a", "q", text_of(expected), written=("q", expected))
    grade = GRADERS.create(TypeAdapter(Grader).validate_python(grader)).grade
    works = (
        Work(case=case, trial=1, output=AgentOutput(text=text), folder=tmp_path)
        for text in (right, wrong)
    )
    assert [grade(work).passed for work in works] == [True, False]


@pytest.mark.parametrize(
    ("kind", "expected", "cause"),
    [
        ("exact", None, "no `expected`"),
        ("regex", "(", "regular expression"),
        ("numeric", "many", "not a number"),
        ("json_schema", {"type": 3}, "not valid"),
        ("json_schema", {"$ref": "other.json"}, "outside itself"),
    ],
)
def test_a_case_that_cannot_be_graded_is_refused_at_init(make_world, kind, expected, cause):
    world = make_world(
        rows=[{"id": "odd", "input": "q", "expected": expected}], grader={"kind": kind}
    )
    assert cause in refused("invalid_cases", *world.args("init", *world.start))


def test_a_misspelt_agent_key(make_world):
    world = make_world(agent={"kind": "openai", "model": "m", "temprature": 0})
    assert "did you mean `temperature`" in refused(
        "invalid_objective", *world.args("init", *world.start)
    )


def test_a_grader_command_is_not_counted_as_a_call(make_world):
    world = make_world(
        rows=cases()[15:25],
        grader={"kind": "command", "command": [sys.executable, "-S", "grade.py"]},
    )
    script = 'import json, sys; r = json.load(sys.stdin); print(json.dumps({"passed": r["output"] == r["expected"], "score": 0.25}))'  # noqa: E501
    write(world.root / "grade.py", script)
    result = world.begin().do("evaluate")
    assert (
        result["calls"],
        result["metrics"]["task_success_rate"],
        result["metrics"]["score"],
    ) == (10, 0.5, 0.25)


def test_a_judges_verdict_is_computed_from_its_answers(make_world):
    world = make_world(
        grader={"kind": "judge", "judge": judge("rubric"), "rubric": ["Right", "Short"]}
    )
    write(world.root / "judge.py", JUDGE)
    result = world.begin().do("evaluate")
    assert (
        result["calls"],
        result["metrics"]["task_success_rate"],
        result["metrics"]["score"],
    ) == (100, 0.2, 0.6)


@pytest.mark.parametrize(
    "answers",
    [
        [],
        [("c1", True, "x")] * 2,
        [("c1", True, "x"), ("c3", True, "x")],
        [("c1", "partly", "x"), ("c2", True, "x")],
    ],
)
def test_a_judge_that_strays_from_the_rubric_gives_no_verdict(answers):
    output = json.dumps(
        {"criteria": [dict(zip(("id", "met", "evidence"), a, strict=True)) for a in answers]}
    )
    with pytest.raises(ValueError, match="the judge"):
        rubric_verdict({"c1": "Right", "c2": "Short"}, output)


@pytest.mark.parametrize(
    ("selected", "passed", "collisions"),
    [("helper", 1, 0), (None, 0.5, None), ("other", 0.5, 0.5), ("rival", 0, 1)],
)
def test_selection_and_collisions_are_computed(make_world, selected, passed, collisions):
    rows = [
        {"id": 1, "input": "a", "expected_skill": "helper"},
        {"id": 2, "input": "b", "forbidden_skills": ["rival"]},
    ]
    world = make_world(rows=rows).begin()
    world.set(reply={"selected_skill": selected})
    metrics = world.do("evaluate")["metrics"]
    assert (metrics["task_success_rate"], metrics.get("collision_rate")) == (passed, collisions)


def pairwise(make_world, *names):
    world = make_world(
        grader={"kind": "pairwise", "judges": list(map(judge, names)), "question": "Which helps?"}
    )
    write(world.root / "judge.py", JUDGE)
    world.offer("a", "Know topic2.")
    return world


def test_judges_that_agree_in_both_orders_decide(make_world):
    world = pairwise(make_world, "fair", "fair")
    night = world.run()
    assert (results(night), night["calls"]) == ([("accepted", "validation")], 100 + 5 * 4)
    assert world.do("disputes")["disputes"] == []


def test_disagreements_wait_for_a_person_when_they_matter(make_world):
    world = pairwise(make_world, "fair", "first")
    assert world.run()["stop_reason"] == "rulings_needed"
    disputes = world.do("disputes")["disputes"]
    assert len(disputes) == 5
    assert {dispute["a"] for dispute in disputes} == {"no idea", "about topic2"}
    for dispute in disputes:
        world.do("disputes", dispute["id"], "--winner", "b" if dispute["a"] == "no idea" else "a")
    world.refused("usage_error", "disputes", disputes[0]["id"], "--winner", "tie")
    night = world.run()
    assert (results(night), night["calls"]) == ([("accepted", "validation")], 0)
    assert len(world.do("ledger", "--event", "ruled")["entries"]) == 5
    assert world.do("audit")["intact"]


def test_a_judge_sees_the_output_before_secrets_are_removed(make_world, monkeypatch):
    monkeypatch.setenv("SORT_KEY", "about topic0")
    grader = {"kind": "judge", "judge": judge("rubric"), "rubric": ["Right", "Short"]}
    world = make_world(rows=cases()[10:11], grader=grader)
    write(world.root / "judge.py", JUDGE)
    assert world.begin().do("evaluate")["metrics"]["task_success_rate"] == 1
    assert world.journal()[0]["reply"]["output"] == "[secret]"
