"""`evaluation.suite`: a night that drives someone's own evaluator."""

import os
import re
import shutil
import sys

import pytest
import yaml

from tests.nights import cases, results
from tests.support import CHECKOUT, codes, refused, write

GOOD = "Know topic2 and topic3."
EVALUATOR = """
import json, os, sys
from pathlib import Path

skill, output, *ids = sys.argv[1:]
rows = [json.loads(line) for line in Path("cases.jsonl").read_text().splitlines()]
rows = [row for row in rows if not ids or row["id"] in Path(ids[0]).read_text().split()]
known, fault = Path(skill, "SKILL.md").read_text() + " topic0", os.environ.get("FAULT")
with open("calls.log", "a") as log:
    print(len(rows), file=log)
if fault == "crash":
    sys.exit("No key")
lines = [
    f"{'x' * (fault == 'ids')}{row['id']},{row['input'].split()[0] in known},0.5,{len(known)}"
    for row in rows
]
table = "\\n".join(["case_id,passed,cost,words", *lines])
Path(output).write_text("Done" if fault == "junk" else table)
sys.exit(1)
"""
PYTEST = """
import json, os
from pathlib import Path

import pytest

if "BROKEN" in os.environ:
    import absent
WANTED = Path(os.environ["IDS"]).read_text().splitlines()
CASES = [json.loads(line) for line in Path("cases.jsonl").read_text().splitlines()]

@pytest.mark.parametrize("case", [c for c in CASES if c["id"] in WANTED], ids=lambda c: c["id"])
def test_case(case):
    assert case["input"].split()[0] in Path(os.environ["SKILL"], "SKILL.md").read_text() + "topic0"
"""
COMMAND = [sys.executable, "-S", "evaluator.py", "{skill_dir}", "{output}", "{cases}"]


@pytest.fixture
def driven(make_world):
    def make(command=COMMAND, **more):
        world = make_world(agent=None, grader=None, suite={"command": command}, **more)
        write(world.root / "evaluator.py", EVALUATOR)
        world.offer("a", GOOD)
        return world

    return make


def suite_in(page):
    """The `suite` of the manual's example."""
    blocks = re.findall(
        r"```yaml\n(.*?)```", (CHECKOUT / "docs/reference" / page).read_text(), re.DOTALL
    )
    [block] = [block for block in blocks if "suite:" in block]
    return yaml.safe_load(block)["evaluation"]["suite"]


def test_a_night_in_batches_that_pauses_resumes_and_audits(driven):
    limit = {"metric": "words", "direction": "minimize", "max_relative_regression": 1}
    world = driven(objective={"secondary_metrics": [limit]})
    world.offer("b", "Be nice to everyone.")
    first = world.run("--max-calls", 31)
    assert (first["stop_reason"], first["calls"], first["cost"]) == ("max_calls", 30, 15)
    assert results(world.run()) == [("accepted", "validation"), ("rejected", "futility")]
    assert world.calls() == ["15", "15", "35", "35", "40", "40"]
    assert world.do("finalize", "--output", world.path())["passed"]
    assert world.do("audit")["intact"]
    write(world.root / "evaluator.py", EVALUATOR + "\n")
    assert "evaluator.py" in world.do("evaluate", status=2)["error"]["message"]


def test_an_evaluator_that_cannot_choose_its_cases_runs_once_for_each_side(driven):
    world = driven(COMMAND[:-1])
    night = world.run()
    assert (results(night), codes(night)) == (
        [("accepted", "validation")],
        ["answers_in_sight", "suite_runs_every_case"],
    )
    assert world.calls() == ["110", "110"]
    assert not any("final" in call["case_id"] for call in world.journal())


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("crash", "wrote no results.*No key"),
        ("junk", "evaluator's results"),
        ("ids", "no case with"),
    ],
)
def test_a_broken_evaluator_is_no_evidence(driven, monkeypatch, fault, cause):
    world = driven(retries=0)
    monkeypatch.setenv("FAULT", fault)
    assert re.search(cause, world.run(status=4)["error"]["message"])
    monkeypatch.delenv("FAULT")
    assert results(world.run()) == [("accepted", "validation")]
    assert world.do("audit")["intact"]


@pytest.mark.parametrize(
    ("more", "cause"),
    [({"command": ["x", "{output}"]}, "{skill_dir}"), ({"sandbox": "bubblewrap"}, "no `sandbox`")],
)
def test_a_suite_that_could_not_work_is_refused(driven, more, cause):
    world = driven(**more)
    assert cause in refused("invalid_objective", *world.args("init", *world.start))


def test_with_real_pytest(driven, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    world = driven(suite_in("evaluation.md")["command"], rows=cases()[2:30])
    write(world.root / "test_skill.py", PYTEST)
    monkeypatch.setenv("BROKEN", "1")
    assert "No module named 'absent'" in world.run(status=4)["error"]["message"]
    monkeypatch.delenv("BROKEN")
    assert results(world.run()) == [("accepted", "validation")]
    assert "assert 'topic4' in" in world.do("diagnose")["diagnosis"]["failures"][0]["feedback"]
    assert world.do("audit")["intact"]


def test_with_real_promptfoo(make_world, monkeypatch):
    """Its `echo` provider answers with the prompt, which holds the skill."""
    if not shutil.which("promptfoo"):
        pytest.skip("promptfoo is not on PATH")  # too large to install for every run
    world = make_world(
        agent=None, grader=None, cases="promptfooconfig.yaml", suite=suite_in("recipes.md")
    )
    for name in ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION"):
        monkeypatch.setenv(f"PROMPTFOO_DISABLE_{name}", "1")
    monkeypatch.setenv("PROMPTFOO_CONFIG_DIR", str(world.root / "promptfoo"))
    tests = [
        {
            "description": f"case-{n}",
            "vars": {"question": f"Question {n}"},
            "assert": [{"type": "contains", "value": "topic2" if n % 4 else "Helper"}],
            "metadata": {"split": "validation" if n < 10 else "train"},
        }
        for n in range(12)
    ]
    config = {"prompts": ["{{skill}}\n\n{{question}}"], "providers": ["echo"], "tests": tests}
    write(world.root / "promptfooconfig.yaml", yaml.safe_dump(config))
    world.offer("a", GOOD)
    night = world.run()
    assert (results(night), night["calls"], codes(night)) == ([("accepted", "validation")], 20, [])
    failures = world.do("diagnose", "baseline")["diagnosis"]["failures"]
    assert "topic2" in failures[0]["feedback"]
    assert world.do("audit")["intact"]


@pytest.mark.parametrize(("command", "edits"), [(COMMAND, 1), (COMMAND[:-1], 0)])
def test_a_pool_needs_a_command_that_can_run_single_cases(driven, command, edits):
    world = driven(command, objective={"search": {"strategy": "pool"}})
    night = world.run()
    assert (night["accepted_candidates"], len(night["edits"])) == (1, edits)
    assert world.do("audit")["intact"]
