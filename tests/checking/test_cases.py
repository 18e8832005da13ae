"""Which cases `check` runs, how it grades them, and what it keeps from the agent."""

import shutil
import sys
from pathlib import Path

import pytest

from skillratchet.contracts.cases import Case
from skillratchet.contracts.evaluation import TextGrader
from skillratchet.trials.graders.kinds_of_grader import GRADERS
from tests.checking.shop import AGENT, cases
from tests.nights import completion, endpoint
from tests.support import cli, codes, missing, write

BETTER = [1] * 6
ONCE = "--trials", 1
JUDGE = """
import json, sys
asked = json.loads(json.load(sys.stdin)["input"].partition("\\n\\n")[2])
met = "about" in asked["response"]
criteria = [{"id": name, "met": met, "evidence": "It says so."} for name in asked["criteria"]]
print(json.dumps({"output": json.dumps({"criteria": criteria})}))
"""


def passes(shop, *flags, status=0):
    skill = shop.one("--against", "none", *ONCE, *flags, status=status)
    return {case["id"]: case["candidate_passes"] for case in skill["cases"]}


def test_the_agent_gets_no_linked_or_hidden_answers(shop):
    (shop.skill / "evals/cases.json").unlink()
    checks = [{"type": "contains", "value": f"file://{name}"} for name in ("gold.txt", "a/b.txt")]
    config = {"tests": ["file://tests/*.yaml"], "defaultTest": {"assert": checks}}
    write(shop.skill / "promptfooconfig.yaml", config)
    for name in ("gold.txt", "a/b.txt"):
        write(shop.skill / name, "about")
    for name in ("kept", "dropped"):
        write(shop.skill / f"tests/{name}.yaml", [{"vars": {"prompt": f"topic0 {name}"}}])
    shop.edit(BETTER, more="Read a/b.txt first.\n")
    shop.commit()
    (shop.skill / "tests/dropped.yaml").unlink()
    assert shop.check()["skipped"][0]["reason"] == "only_cases_changed"
    shop.edit(BETTER, more="Read a/b.txt.\n")
    shop.one(*ONCE)
    assert {tuple(call["files"]) for call in shop.calls()} == {("SKILL.md", "a/b.txt")}

    shop.write_cases(cases(1, hidden_files=["tests", "gold.txt"]))
    shop.edit(BETTER, more="Write gold.txt.\n")
    shop.one(*ONCE)
    assert {tuple(call["files"]) for call in shop.calls()} == {("SKILL.md", "a/b.txt")}


def test_the_cases_that_start_sealed_are_not_run(shop):
    first, *others = cases(30)
    shop.write_cases([{**first, "split": "validation"}, *others])
    started = cli("start", shop.skill, "--agent", shop.agent, "--yes")
    shop.calls()
    shop.edit(BETTER)
    result = shop.check(*ONCE)
    assert len({call["case"] for call in shop.calls()}) == 30 - started["splits"]["test"] < 30
    assert codes(result)[0] == "test_cases_left_out"
    disclosures = cli("audit", "--workspace", started["workspace"])["disclosures"]
    assert any("validation cases" in each["message"] for each in disclosures)

    shop.edit(BETTER, "other")
    shop.write_cases(cases(30), "other")
    assert len(passes(shop, "skills/other", "--max-calls", 60)) == 30


def test_a_case_that_cannot_be_run_is_left_out_and_named(shop, monkeypatch):
    odd = [
        {"id": "bare", "input": "topic0 a"},
        {"id": "staged", "input": "topic0 b", "expectations": ["Is good"], "setup": {"a": 1}},
        {"id": "tools", "input": "topic0 c", "checks": [{"kind": "file_exists", "path": "a"}]},
    ]
    shop.write_cases([*cases(1), *odd])
    flags = "--against", "none", "--agent", "openai:small", *ONCE
    with endpoint(lambda _: completion("about topic0.")) as (url, requests):
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        [warning] = shop.check(*flags)["warnings"]
        assert "Left out 3 cases (bare, staged, tools). Case bare has nothing" in warning["message"]
        shop.write_cases(odd[2:])
        assert "needs tools" in shop.refused("invalid_cases", *flags)
    assert len(requests) == 2


@pytest.mark.parametrize("key", ["files", "hidden_files"])
def test_a_case_with_a_missing_file_is_left_out_and_the_rest_run(shop, key):
    first, second = cases(2)
    shop.write_cases([first, {**second, key: ["data/gone.csv"]}])
    result = shop.check("--against", "none", *ONCE)
    [skill], [warning] = result["skills"], result["warnings"]
    assert [case["id"] for case in skill["cases"]] == ["case0"]
    assert [case["id"] for case in skill["left_out"]] == ["case1"]
    assert "Case case1 names data/gone.csv, which does not exist" in warning["message"]


def test_a_trigger_set_is_not_set_against_no_skill(shop):
    shop.write_cases([{"query": f"topic{n} x", "should_trigger": n < 2} for n in range(4)])
    assert "another version" in shop.refused("invalid_cases", "--against", "none")


@pytest.mark.parametrize(
    ("expected", "right", "wrong"),
    [
        ("no", ["no.", "**no**", "_no_", "\x1b[32mno", r"a\nno"], ["I know", "not"]),
        ("5", ["5.", "$5.00", "3-5", "1, 5"], ["15", "5.2", "-5", "0.5", ".5", "5,000", "5.01"]),
        ("4.5", ["4.50"], ["4.55", "14.5"]),
        ("30 days", ["in 30 days,"], ["130 days"]),
        ("C++", ["C++17"], ["ObjC++"]),
        ("東京", ["首都は東京です"], ["京都"]),
    ],
)
def test_whole_words_are_not_found_inside_others(expected, right, wrong):
    grader = GRADERS.create(TextGrader(kind="contains", whole_words=True))
    case = Case(id="a", expected=expected)
    assert [text for text in (*right, *wrong) if grader.matches(case, text)] == right


def test_each_answer_in_a_mixed_file_is_graded_as_its_kind(shop):
    wrote = [{"kind": "file_exists", "path": "note.md"}]
    shop.write_cases(
        [
            {"id": "text", "input": "topic0 a", "expected": "about topic0"},
            {"id": "part", "input": "topic0 b", "expected": "out"},
            {"id": "json", "input": "topic0 c", "expected": {"a": 1}},
            {"id": "checked", "input": "topic0 d", "expected": "other", "checks": wrote},
        ]
    )
    assert passes(shop) == {"text": 1, "part": 0, "json": 0, "checked": 0}


def test_a_judge_from_another_folder_is_asked_only_where_it_is_needed(shop):
    write(shop.root / "judge/judge.py", JUDGE)
    settings = {"kind": "command", "command": [sys.executable, "judge.py"]}
    judge = write(shop.root / "judge/judge.json", settings)
    shop.write_cases(
        [
            {"id": "answer", "input": "topic0 a", "expected": "Something else"},
            {"id": "behaves", "query": "topic5 b", "expected_behavior": ["Knows it"]},
            {"id": "wrote", "input": "topic5 c", "checks": {"kind": "contains", "expected": "no"}},
        ]
    )
    assert passes(shop, "--judge", judge) == {"answer": 1, "behaves": 0, "wrote": 1}
    assert shop.one("--against", "none", *ONCE, "--judge", judge, "--fresh")["calls"] == 6 + 4


def test_an_expected_output_is_an_answer_if_it_is_short_or_a_grader_is_named(shop):
    def evals(text):
        shop.write_cases({"evals": [{"id": 1, "prompt": "topic0 x", "expected_output": text}]})

    evals("about topic0")
    assert passes(shop) == {"1": 1}
    evals("It explains the topic, with an example.")
    assert "--judge" in shop.refused("usage_error", "--against", "none")
    assert passes(shop, "--grader", "contains", status=3) == {"1": 0}


def test_a_crash_on_the_new_side_only_is_worse(shop):
    crash = "    assert 'Crash' not in text\n    topic ="
    write(shop.root / "agent/agent.py", AGENT.replace("    topic =", crash))
    shop.edit(BETTER, more="Crash.\n")
    assert shop.one(status=3)["verdict"] == "worse"


@pytest.mark.parametrize(
    ("flag", "status", "said"),
    [
        ("--against-agent", 401, "openai:old turned the key down"),
        ("--against-agent", 404, "Check its name"),
        ("--judge", 401, "another --judge"),
    ],
)
def test_the_agent_that_was_turned_away_is_named(shop, monkeypatch, flag, status, said):
    shop.edit(BETTER)
    with endpoint(lambda _: (status, {}, "{}")) as (url, _):
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        assert said in shop.refused("agent_unavailable", flag, "openai:old", status=4)


def test_a_long_id_is_shown_whole_above_its_criteria(shop):
    name, checks = "a-long-name-" * 3, [{"kind": "contains", "expected": "about"}]
    shop.write_cases([{"id": name, "input": "topic0 x", "checks": checks}])
    text = shop.text(Path("skills"), "--against", "none", *ONCE, "--format", "text")
    assert f"Criteria that moved\n{name}\n   contains: about: met 0/1, now 1/1" in text
    assert "topic0 x" not in text


def test_a_sandboxed_agent_can_import_the_module_beside_it(shop):
    if not shutil.which("bwrap"):
        missing("bwrap is not on PATH")
    write(shop.root / "own/a.py", "import helper")
    write(shop.root / "own/helper.py", "print('about topic0.')")
    own = write(shop.root / "own/a.json", {"kind": "command", "command": [sys.executable, "a.py"]})
    shop.write_cases(cases(1))
    skill = shop.one("--agent", own, "--against-agent", own, "--sandbox", *ONCE)
    assert (skill["parent_score"], skill["candidate_score"]) == (1, 1)
