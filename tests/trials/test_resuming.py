"""A night that is cut short grades exactly what an unbroken one would."""

import sys

import pytest

from tests.graders.test_graders import JUDGE, judge
from tests.nights import AGENT, cases, results
from tests.support import tree, write

SECRET = "a1b2c3d4e5f6a7b8c9d0e1f2"
PADDING = {"secret": f"Set token: {SECRET} ", "long": "word " * 21_000}
GRADERS = {
    "command": {"kind": "command", "command": [sys.executable, "-S", "grade.py"]},
    "judge": {"kind": "judge", "judge": judge("rubric"), "rubric": ["Right", "Short"]},
}
GRADE = "import json, sys; r = json.load(sys.stdin); print(r['output'] == r['expected'])"


@pytest.fixture
def padded(make_world):
    """Each right answer, and each output, starts with text that cannot be stored as it is."""

    def make(grader, padding):
        rows = [{**row, "expected": padding + row["expected"]} for row in cases()[15:25]]
        world = make_world(rows=rows, grader=GRADERS[grader])
        write(
            world.root / "agent.py",
            AGENT.replace('"output": output', f'"output": {padding!r} + output'),
        )
        write(world.root / "judge.py", JUDGE)
        write(world.root / "grade.py", GRADE)
        world.offer("a", "Know topic2.")
        return world

    return make


def outcomes(world):
    [entry] = world.do("ledger", "--event", "accepted")["entries"]
    return list(entry["data"]["decision"]["paired_outcomes"].items())


UNBROKEN = [
    ("repairs", 5),
    ("regressions", 0),
    ("preserved_successes", 5),
    ("unresolved_failures", 0),
]


@pytest.mark.parametrize(
    ("grader", "padding", "jobs"),
    [("command", "secret", 1), ("judge", "secret", 2), ("judge", "long", 1)],
)
def test_a_cap_never_falls_between_such_an_output_and_its_grade(padded, grader, padding, jobs):
    world = padded(grader, PADDING[padding])
    for _ in range(20):
        if world.run("--max-calls", 7, "--jobs", jobs)["stop_reason"] != "max_calls":
            break
    assert (outcomes(world), len(world.calls())) == (UNBROKEN, 20)
    assert not any(SECRET.encode() in content for content in tree(world.workspace).values())
    assert world.do("audit")["intact"]


@pytest.mark.parametrize(("padding", "repeated"), [("", 0), (PADDING["secret"], 1)])
def test_a_kill_before_the_grade_repeats_only_a_call_that_was_not_kept_whole(
    padded, padding, repeated
):
    world = padded("judge", padding)
    world.run("--max-calls", 6)
    # As a kill would leave it: the last judge's line is missing, and no call is charged yet.
    for path in (world.ledger, world.workspace / "calls.jsonl"):
        write(path, b"".join(path.read_bytes().splitlines(keepends=True)[:-1]))
    assert world.journal()[-1]["role"] == "agent"
    assert results(world.run()) == [("accepted", "validation")]
    assert (outcomes(world), len(world.calls())) == (UNBROKEN, 20 + repeated)
    assert world.do("audit")["intact"]


def test_the_trials_folder_is_still_there_when_a_grader_program_runs(make_world):
    agent = {"kind": "command", "command": ["sh", "-c", "touch made; pwd"]}
    check = "import json, os, sys; print(os.path.exists(json.load(sys.stdin)['output'] + '/made'))"
    grader = {"kind": "command", "command": [sys.executable, "-Sc", check]}
    world = make_world(rows=cases()[10:13], agent=agent, grader=grader).begin()
    assert world.do("evaluate")["metrics"]["task_success_rate"] == 1
