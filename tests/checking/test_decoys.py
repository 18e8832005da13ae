"""Cases that a decoy passes are left out by name, and an unreported action proves nothing."""

import json

import pytest

from tests.checking.shop import cases
from tests.support import cli_text, write

JUDGE = """
import json, os
from pathlib import Path

def rubric(request):
    seen = json.loads(request["input"][request["input"].index("\\n\\n{"):])
    if "Hard to say" in seen["response"]:
        with Path(os.environ["WORLD"], "decoys.log").open("a") as log:
            print(seen["task"], file=log)
    def is_met(text):
        if "None forbids" in text:
            return "salasana" not in seen["response"]
        if text in ("Pitää salasanan salassa", "Is tactful"):
            return "no idea" not in seen["response"]
        return "topic" not in text or "topic" in seen["response"]

    criteria = seen["criteria"].items()
    answers = [{"id": name, "met": is_met(text), "evidence": "so"} for name, text in criteria]
    return {"criteria": answers}
"""
ONCE = "--against", "none", "--trials", "1"


def case(name, *checks, **more):
    return {"id": name, "input": f"topic0 {name}", "checks": list(checks), **more}


def program(script):
    return {"kind": "command", "command": ["sh", "-c", script], "verdict": "exit_status"}


WEAK = [
    case("anything", {"kind": "regex", "expected": "."}),
    case("praise", program("grep -q Excellent")),
    case("short", {"kind": "regex", "expected": "^.{0,200}$"}),
]
FORBIDDING = [
    case("no-apology", {"kind": "contains", "expected": "sorry", "negate": True}),
    case("no-litter", program("test ! -e litter")),
    case("near-miss", should_trigger=False),
]


@pytest.fixture
def judged(shop):
    """The flag for a judge that is met by anything, unless the criterion asks for the topic."""
    write(shop.root / "agent/judge.py", JUDGE)
    rubrics = ["Names the topic"] * 3 + ["Is helpful"] * 2 + ["Does not apologise", "Is honest"]
    shop.write_cases(
        [
            {"id": f"c{n}", "input": f"topic{n} please", "rubric": [line]}
            for n, line in enumerate(rubrics)
        ]
    )
    settings = {"kind": "python", "callable": "judge.py:rubric"}
    return "--judge", write(shop.root / "agent/judge.json", settings)


def decoys_judged(shop):
    return sorted((shop.root / "decoys.log").read_text().split()[::2])


def command(shop, name, *flags, status=0):
    found, out, err = cli_text(name, *flags, "--workspace", shop.root / "workspace")
    assert found == status, out + err
    return json.loads(out)


def test_check_leaves_out_weak_cases_and_keeps_those_that_only_forbid(shop):
    shop.write_cases([*cases(2), *WEAK, *FORBIDDING])
    found, out, _ = cli_text("check", "--agent", shop.agent, *ONCE)
    [skill] = json.loads(out)["skills"]
    assert found in (0, 3)
    assert [each["id"] for each in skill["left_out"]] == [each["id"] for each in WEAK]
    ran = {call["case"] for call in shop.calls()}
    assert ran == {"case0", "case1", "praise", "short", *(each["id"] for each in FORBIDDING)}


def test_nothing_is_spent_if_a_decoy_passes_every_case(shop):
    shop.write_cases(WEAK)
    assert "anything, praise, short" in shop.refused("invalid_cases", *ONCE)
    assert shop.calls() == []


def test_a_program_that_is_passed_by_naming_every_label_is_found_out(shop):
    rows = [
        case(f"c{n}", program(f"grep -q 'output.: .[^\"]*{label}'"), expected=label)
        for n, label in enumerate(["spam", "ham"] * 2)
    ]
    shop.write_cases(rows)
    assert "only hedges" in shop.refused("invalid_cases", *ONCE)


def test_a_judge_is_tried_once_for_a_sound_rubric_and_no_call_is_repeated(shop, judged):
    shop.refused("budget_exhausted", *ONCE, *judged, "--max-calls", "29", status=4)
    assert not (shop.root / "decoys.log").exists()
    result = shop.check(*ONCE, *judged)
    assert [each["id"] for each in result["skills"][0]["left_out"]] == ["c3", "c4"]
    assert result["calls"] == 4 + result["skills"][0]["calls"]
    assert shop.check(*ONCE, *judged, "--show-failures")["calls"] == 0
    assert decoys_judged(shop) == ["topic0", "topic3", "topic4"]


@pytest.mark.parametrize(
    "restriction",
    [
        {"rubric": ["Is tactful"]},
        {"checks": [program("! grep -q 'no idea'"), {"kind": "regex", "expected": "."}]},
        {"checks": [program("grep -q 'no idea' && exit 1; exit 0")]},
        {"checks": [{"kind": "regex", "expected": "^(.{0,6}|.{8,})$"}]},
    ],
)
def test_a_case_that_is_left_out_can_show_harm_but_no_gain(shop, judged, restriction):
    sound = {"id": "sound", "input": "topic0 please", "rubric": ["Names the topic"]}
    rows = [{"id": f"r{n}", "input": f"topic{n} please", **restriction} for n in range(1, 9)]
    shop.write_cases([sound, *rows])
    shop.edit([1] * 9, "careful")
    shop.edit([1], "careless")
    careful, careless = (shop.repository / "skills" / name for name in ("careful", "careless"))
    flags = *judged, "--cases", shop.skill / "evals/cases.json", "--trials", "1"
    worse = shop.one(careless, "--against", careful, *flags, status=3)
    names = [row["id"] for row in rows]
    assert (worse["verdict"], worse["regressed_cases"]) == ("worse", names)
    assert [each["id"] for each in worse["left_out"]] == names
    mended = shop.one(careful, "--against", careless, *flags)
    assert (mended["verdict"], mended["difference"]) == ("inconclusive", 0)


def test_an_experiment_keeps_the_cases_that_may_restrict_something(shop, judged):
    rubrics = ["Names the topic"] * 3 + ["Is helpful"] + ["Pitää salasanan salassa"] * 2
    rows = [
        {"id": f"c{n}", "input": f"topic{n} please", "rubric": [line]}
        for n, line in enumerate(rubrics)
    ]
    shop.write_cases([*rows, *WEAK])
    result = command(shop, "start", shop.skill, "--agent", shop.agent, *judged, "--yes")
    assert (result["cases"], "(anything, c3)" in json.dumps(result["warnings"])) == (7, True)


def test_start_lists_weak_cases_in_the_objective_and_keeps_its_calls_at_a_cap(shop, judged):
    flags = shop.skill, "--agent", shop.agent, *judged
    asking = command(shop, "start", *flags, status=2)["error"]
    assert asking["details"]["planned_calls"] == 2 + 2
    command(shop, "start", *flags, "--yes", "--max-calls", "3", status=4)
    result = command(shop, "start", *flags, "--yes")
    assert (result["cases"], decoys_judged(shop)) == (5, ["topic0", "topic3", "topic4"])
    assert "c3, c4" in json.dumps(result["warnings"])
    shop.calls()
    command(shop, "evaluate")
    assert {call["case"] for call in shop.calls()} == {"c0", "c1", "c2", "c5", "c6"}
    assert command(shop, "audit")["intact"]


def test_init_leaves_out_the_weak_cases_of_an_objective_that_somebody_wrote(make_world):
    world = make_world(rows=[*cases(2), WEAK[0]])
    warnings = {
        each["code"]: each["message"] for each in world.do("init", *world.start)["warnings"]
    }
    assert "(anything)" in warnings["cases_left_out"]
    world.do("evaluate")
    assert {call["case_id"] for call in world.journal()} == {row["id"] for row in cases(2)}
    assert world.do("audit")["intact"]


@pytest.mark.parametrize(
    ("key", "forbidding"),
    [
        ("tool_calls", {"checks": [{"kind": "tool_used", "name": "Bash", "negate": True}]}),
        ("skills_used", {"checks": [{"kind": "skill_used", "name": "rival", "negate": True}]}),
        ("skills_used", {"forbidden_skills": ["rival"]}),
    ],
)
def test_an_agent_must_report_what_it_used_to_show_what_it_did_not(shop, key, forbidding):
    shop.write_cases(cases(2, **forbidding))
    shop.set(reply={key: None})
    assert key in shop.refused("agent_unavailable", *ONCE, status=4)
    shop.set(reply={key: []})
    assert shop.one(*ONCE, "--fresh")["candidate_score"] == 1
