"""Grading the files that an agent left and the tools that it called."""

import json
import sys

import pytest

from tests.graders.test_graders import judge
from tests.nights import cases, results
from tests.support import refused, tree, write

SEEING_JUDGE = """
import json, os
from pathlib import Path

def rubric(request):
    seen = json.loads(request["input"].split("\\n\\n", 1)[1])
    files = sorted(str(path) for path in Path().rglob("*") if path.is_file())
    Path(os.environ["WORLD"], "judged.json").write_text(json.dumps({**seen, "folder": files}))
    answers = [
        {"id": name, "met": "not" not in text, "evidence": f"I read: {text}"}
        for name, text in seen["criteria"].items()
    ]
    return {"criteria": answers}
"""
JUDGE = {"kind": "judge", "judge": judge("rubric")}
CALLS = [{"name": "Bash", "input": {"command": 'sort "a b"'}}, {"function": {"name": "Read"}}]


def shell(script, **reply):
    printed = json.dumps({"output": "Saved.", **reply})
    return {"kind": "command", "command": ["sh", "-c", f"{script}\nprintf %s '{printed}'"]}


@pytest.fixture
def one_case(make_world):
    """A world whose agent runs `script` on a train case, which `seen` then gives as diagnosed."""

    def make(script, grader=None, reply=None, **case):
        rows = [
            {"id": split, "input": f"Do the {split} task", "split": split, **case}
            for split in ("train", "validation")
        ]
        world = make_world(rows=rows, agent=shell(script, **(reply or {})), grader=grader)
        write(world.root / "judge.py", SEEING_JUDGE)
        return world

    return make


def seen(world):
    diagnosis = world.begin().do("diagnose")["diagnosis"]
    [example] = diagnosis["successes"] + diagnosis["failures"]
    assert world.do("audit")["intact"]
    return {**example, "passed": bool(diagnosis["successes"])}


def verdicts(example):
    return [criterion["met"] for criterion in example["criteria"]]


def status_check(script):
    return {"kind": "command", "command": ["sh", "-c", script], "verdict": "exit_status"}


def test_each_check_is_one_criterion_with_its_reason(one_case):
    checks = [
        {"kind": "file_exists", "path": "out/notes.md"},
        {"kind": "file_exists", "path": "out\\notes.md", "negate": True},
        {"kind": "file_contains", "path": "out/notes.md", "expected": ["Sorted", "Done"]},
        {"kind": "file_contains", "path": "out/notes.md", "expected": "SORT", "ignore_case": True},
        {"kind": "contains", "expected": "Sorry", "negate": True, "label": "No apology"},
        {"kind": "tool_used", "name": "Bash", "input": 'sort "a'},
        {"kind": "tool_used", "name": "Read", "input": "sort"},
        {"kind": "skill_used", "name": "helper"},
    ]
    reply = {"tool_calls": CALLS, "skills_used": ["house-rules", "helper"]}
    world = one_case("mkdir out; echo Sorted >out/notes.md", reply=reply, checks=checks)
    example = seen(world)
    assert verdicts(example) == [True, False, False, True, True, True, False, True]
    assert example["criteria"][2] == {
        "text": 'file_contains out/notes.md: ["Sorted","Done"]',
        "met": False,
        "reason": "out/notes.md lacks 'Done'.",
    }
    assert example["criteria"][4]["text"] == "No apology"
    metrics = world.do("evaluate")["metrics"]
    assert (metrics["task_success_rate"], metrics["score"]) == (0, 5 / 8)


@pytest.mark.parametrize(
    "script",
    [
        "true",
        "mkdir a.txt",
        "mkfifo a.txt",
        'ln -s "$WORLD/cases.jsonl" a.txt',
        "printf '\\0' >a.txt",
    ],
)
def test_a_file_that_cannot_be_read_neither_holds_nor_lacks_anything(one_case, script):
    check = {"kind": "file_contains", "path": "a.txt", "expected": "task"}
    example = seen(one_case(script, checks=[check, {**check, "negate": True}]))
    assert verdicts(example) == [False, False]


def test_a_file_as_windows_saves_it(one_case):
    check = {"kind": "file_contains", "path": "a.txt", "expected": "caf\u00e9\nau lait"}
    world = one_case('cp "$WORLD/saved" a.txt', checks=[check])
    write(world.root / "saved", "caf\u00e9\r\nau lait".encode("utf-16"))
    assert seen(world)["passed"]


def test_the_objectives_grader_and_a_cases_checks_both_count(one_case):
    checks = [{"kind": "file_exists", "path": "a"}]
    assert verdicts(seen(one_case("touch a", {"kind": "exact"}, expected="No", checks=checks))) == [
        False,
        True,
    ]


def test_folders_are_given_and_hidden_files_come_only_for_grading(one_case):
    test = {"kind": "command", "command": ["sh", "repo/tests/t.sh"], "verdict": "exit_status"}
    script = 'find repo -type f | sort >listing; rm -r repo/old; ln -s "$WORLD/bait" repo/tests'
    world = one_case(script, files=["repo"], hidden_files=["repo/tests"], checks=[test])
    write(world.root / "repo/src/a.py", "a")
    write(world.root / "repo/old/b.py", "b")
    write(world.root / "repo/tests/t.sh", 'cat listing; test -f "$(dirname "$0")/../../listing"')
    (world.root / "bait").mkdir()
    example = seen(world)
    assert example["criteria"] == [
        {
            "text": "command sh repo/tests/t.sh",
            "met": True,
            "reason": "repo/old/b.py\nrepo/src/a.py",
        }
    ]
    assert {file["path"]: file["change"] for file in example["files"]} == {
        "listing": "added",
        "repo/tests": "added",
        "repo/old/b.py": "deleted",
    }
    assert tree(world.root / "bait") == {}
    write(world.root / "repo/tests/t.sh", "true")
    world.refused("evaluation_identity_mismatch", "evaluate")


def test_a_grader_program_works_in_a_copy_and_is_told_the_actions(one_case):
    code = (
        "import json, os, sys; r = json.load(sys.stdin); os.remove('made'); "
        "said = [os.path.samefile(r['workdir'], '.'), len(r['tool_calls']), r['skills_used']]; "
        "print(json.dumps({'passed': True, 'feedback': str(said)}))"
    )
    program = {"kind": "command", "command": [sys.executable, "-Sc", code]}
    reply = {"tool_calls": CALLS, "skills_used": ["helper"]}
    example = seen(one_case("touch made", program, reply, checks=[program]))
    assert [c["reason"] for c in example["criteria"]] == ["[True, 2, ['helper']]"] * 2


@pytest.mark.parametrize(("status", "rate"), [(0, 1), (1, 0), (2, None)])
def test_a_verdict_by_exit_status(one_case, status, rate):
    world = one_case("true", status_check(f"echo Why >&2; exit {status}")).begin()
    result = world.do("evaluate", status=4 if rate is None else 0)
    if rate is None:
        assert "exit status 2: Why" in result["error"]["message"]
    else:
        assert result["metrics"]["task_success_rate"] == rate


def test_a_judge_sees_the_files_and_the_tool_calls(one_case):
    script = "echo Total: 3 >report.md; printf '\\0\\1' >chart.png; yes | head -c 300000 >long"
    rubric = ["It has a total", "It does not round"]
    world = one_case(script, JUDGE, {"tool_calls": CALLS}, files=["in.csv"], rubric=rubric)
    write(world.root / "in.csv", "1\n2\n")
    example = seen(world)
    assert example["criteria"] == [
        {"text": text, "met": met, "reason": f"I read: {text}"}
        for text, met in zip(rubric, (True, False), strict=True)
    ]
    judged = json.loads((world.root / "judged.json").read_text())
    long = judged["files_left"].pop("long")
    assert ("left out" in long, len(long) < 101_000) == (True, True)
    assert judged["files_left"] == {"chart.png": "[2 bytes, not shown]", "report.md": "Total: 3\n"}
    assert (judged["task_files"], judged["tool_calls"]) == ({"in.csv": "1\n2\n"}, CALLS)
    assert {"chart.png", "in.csv", "long"} <= set(judged["folder"])


def test_pairwise_judges_compare_files_when_the_replies_are_alike(make_world):
    code = """
import json
def prefer(request):
    seen = json.loads(request["input"].split("\\n\\n", 1)[1])
    return {"winner": "a" if "Neatly" in seen["a"] else "b"}
"""
    grader = {"kind": "pairwise", "judges": [judge("prefer")], "question": "Which is neater?"}
    agent = shell("cp skills/helper/SKILL.md out.md")
    world = make_world(rows=cases()[10:20], agent=agent, grader=grader)
    write(world.root / "judge.py", code)
    world.offer("a", "Neatly.")
    assert results(world.run()) == [("accepted", "validation")]
    assert world.do("audit")["intact"]


def test_what_is_kept_of_a_folder_is_bounded(one_case):
    script = "for n in $(seq 300); do yes | head -c 3000 >f$n; done"
    files = seen(one_case(script, checks=[{"kind": "file_exists", "path": "f300"}]))["files"]
    assert (len(files), files[-1]["whole"]) == (200, False)
    assert sum(len(file.get("text", "")) for file in files) == 400_000


@pytest.mark.parametrize(("content", "repeated"), [("text", 0), ("\\0", 1)])
def test_a_kill_before_the_grade_repeats_a_call_only_if_its_files_were_not_kept(
    one_case, content, repeated
):
    script = f'echo >>"$WORLD/calls.log"; rm in.csv; mkdir -p a/b; printf "{content}" >a/out'
    checks = [
        status_check("test -s a/out -a -d a/b -a ! -e in.csv -a -f skills/helper/SKILL.md"),
        {"kind": "file_exists", "path": "a/out"},
    ]
    world = one_case(script, JUDGE, files=["in.csv"], rubric=["Fine"], checks=checks)
    write(world.root / "in.csv", "1")
    world.begin().do("evaluate")
    # As a kill would leave it: the judge has answered, the program has not, and nothing is charged.
    for path, lost in ((world.ledger, 1), (world.workspace / "calls.jsonl", 2)):
        write(path, b"".join(path.read_bytes().splitlines(keepends=True)[:-lost]))
    assert [call["role"] for call in world.journal()] == ["agent", "judge"]
    result = world.do("evaluate")
    assert (result["metrics"]["score"], result["calls"]) == (1, 2 * repeated)
    assert (world.do("evaluate")["calls"], len(world.calls())) == (0, 1 + repeated)
    assert world.do("audit")["intact"]


def test_a_night_is_decided_on_files_and_audits(make_world):
    checks = [
        status_check("grep -q Neatly out.md"),
        {"kind": "file_contains", "path": "out.md", "expected": "Sloppily", "negate": True},
    ]
    rows = [{**row, "checks": checks} for row in (*cases()[10:20], *cases()[60:70])]
    world = make_world(rows=rows, agent=shell("cp skills/helper/SKILL.md out.md"), grader=None)
    world.offer("a", "Neatly.")
    world.offer("b", "Sloppily.")
    assert [status for status, _ in results(world.run())] == ["accepted", "rejected"]
    assert world.do("finalize", "--output", world.path())["passed"]
    assert world.do("audit")["intact"]


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ({}, "no `checks` or `should_trigger`"),
        ({"checks": [{"kind": "file_exist", "path": "a"}]}, "Did you mean `file_exists`"),
        ({"checks": [{"kind": "file_exists", "file": "a"}]}, "unknown key `file`"),
        ({"checks": [{"kind": "file_exists", "path": "../a"}]}, "without `..`"),
        ({"checks": [{"kind": "contains"}]}, "check 1: it has no `expected`"),
        ({"checks": [{"kind": "regex", "expected": "("}]}, "regular expression"),
        ({"checks": [{"kind": "exact", "expected": "a", "negate": "no"}]}, "`negate`"),
        ({"checks": [{"path": "a"}]}, "kind"),
        ({"checks": [{"kind": "exact", "expected": "a"}], "rubric": ["Is kind"]}, "'Is kind'"),
        ({"checks": [{"kind": "file_exists", "path": "../*.md"}]}, "without `..`"),
        ({"should_trigger": True, "check": {"kind": "exact"}}, "did you mean `checks`"),
        ({"expectations": ["Is kind"], "forbidden_patterns": ["a"]}, "`forbidden_patterns`"),
        ({"should_trigger": True, "files": ["."]}, "would see the answers"),
    ],
)
def test_a_case_that_could_not_be_graded_in_full_is_refused(one_case, case, cause):
    world = one_case("true", **case)
    assert cause in refused("invalid_cases", *world.args("init", *world.start))


def test_an_agent_with_no_tools_cannot_be_graded_on_files(make_world):
    rows = [{"id": "a", "input": "q", "checks": [{"kind": "file_exists", "path": "a"}]}]
    world = make_world(rows=rows, agent={"kind": "openai", "model": "m"})
    assert "agent with tools" in refused("invalid_cases", *world.args("init", *world.start))


def test_skill_creators_evals_run_as_written(make_world):
    evals = [
        {
            "id": 1,
            "prompt": "Add up the sheet",
            "expected_output": "A total",
            "files": ["evals/files/in.csv"],
            "expectations": ["It has a total", "It does not round"],
        },
        {"id": 2, "prompt": "Add them up again", "expected_output": "A total", "files": []},
    ]
    agent = shell("cp evals/files/in.csv out.csv; test ! -e skills/helper/evals || exit 1")
    world = make_world(agent=agent, grader=JUDGE)
    objective = json.loads(world.objective.read_text())
    objective["evaluation"]["cases"] = f"{world.skill.relative_to(world.root)}/evals/evals.json"
    write(world.objective, objective)
    write(world.root / "judge.py", SEEING_JUDGE)
    write(world.skill / "evals/evals.json", {"skill_name": "helper", "evals": evals})
    write(world.skill / "evals/files/in.csv", "1\n2\n")
    metrics = world.begin().do("evaluate")["metrics"]
    assert (metrics["task_success_rate"], metrics["score"]) == (0.5, 0.75)
    assert [
        file["text"] for call in world.journal() for file in call["reply"].get("files", [])
    ] == ["1\n2\n"]
    objective["evaluation"]["grader"] = {"kind": "exact"}
    write(world.objective, objective)
    arguments = "init", "--workspace", world.path(), *world.start
    assert "nothing would judge 'It has a total'" in refused("invalid_cases", *arguments)


def test_held_out_text_that_an_agent_came_across_stays_out_of_the_diagnosis(one_case):
    script = "printf 'Do the %s task\\n' train validation >found.txt"
    reply = {"trajectory": [{"read": "Do the validation task"}], "observations": ["Sorted"]}
    example = seen(one_case(script, reply=reply, checks=[{"kind": "file_exists", "path": "a"}]))
    assert "validation task" not in json.dumps(example)
    assert example["trajectory"] == [{"read": "[held-out text]"}]
    assert ("train task" in example["files"][0]["text"], example["observations"]) == (
        True,
        ["Sorted"],
    )


def test_a_checks_words_mean_the_agents_files_unless_they_name_frozen_ones(one_case):
    def by_status(*command):
        return {"kind": "command", "command": command, "verdict": "exit_status"}

    checks = [
        by_status("grep", "-q", "Total", "README.md"),
        by_status("test", "-f", "notes.md"),
        by_status("sh", "solution.sh"),
        by_status("sh", "ours.sh"),
    ]
    script = "echo Total >README.md; echo true >solution.sh; echo false >ours.sh"
    world = one_case(script, checks=checks)
    for name in ("README.md", "notes.md", "ours.sh"):
        write(world.root / name, "true")
    assert verdicts(seen(world)) == [True, False, True, True]


def test_a_reason_that_quotes_a_held_out_case_is_masked(make_world):
    checks = [status_check("cat answers.txt; exit 1")]
    rows = [
        {"id": name, "input": name, "split": split, "expected": expected, "checks": checks}
        | {"hidden_files": ["answers.txt"]}
        for name, split, expected in (
            ("t-1", "train", "North made 100"),
            ("v-1", "validation", "7"),
            ("s-1", "test", "South made 300"),
        )
    ]
    world = make_world(rows=rows, agent=shell("true"), grader=None)
    write(world.root / "answers.txt", "t-1: North made 100\nv-1: 7\nSouth made 300")
    [criterion] = seen(world)["criteria"]
    assert criterion["reason"].split("\n") == ["t-1: North made 100", *["[held-out text]"] * 2]


@pytest.mark.parametrize("cap", [(), ("--max-calls", 9)])
def test_pairwise_judges_open_binary_files_and_are_told_the_tool_calls(make_world, cap):
    code = """
from pathlib import Path
def prefer(request):
    assert "Bash" in request["input"]
    return {"winner": "a" if Path("a/out.bin").read_bytes() == b"\\0" + b"1" else "b"}
"""
    grader = {"kind": "pairwise", "judges": [judge("prefer")], "question": "Which is neater?"}
    script = "{ printf '\\0'; grep -c Neatly skills/helper/SKILL.md | tr -d '\\n'; } >out.bin"
    world = make_world(rows=cases()[10:20], agent=shell(script, tool_calls=CALLS), grader=grader)
    write(world.root / "judge.py", code)
    world.offer("a", "Neatly.")
    world.offer("b", "Be calm.")
    before = world.run(*cap)["calls"] if cap else 0
    night = world.run()
    assert [status for status, _ in results(night)] == ["accepted", "rejected"]
    assert before + night["calls"] == 10 * 4 + 10 * 2  # identical files need no judge
    assert world.do("audit")["intact"]


def test_an_assertion_with_a_sentence_is_one_criterion_and_needs_no_judge(one_case):
    assertions = [{"text": "It does not say saved", "type": "not_contains", "value": "Saved"}]
    example = seen(one_case("true", assertions=assertions))
    assert [(c["text"], c["met"]) for c in example["criteria"]] == [(assertions[0]["text"], False)]


def test_a_pool_learns_from_pairwise_judges(make_world):
    code = """
import json
def prefer(request):
    seen = json.loads(request["input"].split("\\n\\n", 1)[1])
    a, b = ("Neatly" in seen[side] for side in "ab")
    return {"winner": "tie" if a == b else "a" if a else "b"}
"""
    grader = {"kind": "pairwise", "judges": [judge("prefer")], "question": "Which is neater?"}
    agent, pool = shell("cp skills/helper/SKILL.md out.md"), {"search": {"strategy": "pool"}}
    world = make_world(rows=cases()[4:20], objective=pool, agent=agent, grader=grader)
    write(world.root / "judge.py", code)
    world.offer("a", "Neatly.")
    world.offer("b", "Be calm.")
    assert [edit["state"] == "promoted" for edit in world.run()["edits"]] == [True, False]
    assert world.do("audit")["intact"]
