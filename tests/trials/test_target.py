"""A target of several components is installed whole, and a lone skill keeps its version."""

import json
import sys

from skillratchet.cases.suite_builder import load_suite
from skillratchet.contracts.calls import Options
from skillratchet.importers.documents import read_objective
from skillratchet.skill.target import Component, Target
from skillratchet.skill.tree import File, Package
from skillratchet.trials.arms import Arm
from skillratchet.trials.retries import RetryPolicy
from skillratchet.trials.runner import open_runner
from tests.support import validation_pairs, write

AGENT = """
import json, pathlib, sys
skill = pathlib.Path(json.load(sys.stdin)["skill_dir"])
places = [skill / "SKILL.md", skill / "../tax/SKILL.md", skill / "../common/rates.md", "AGENTS.md"]
print(" ".join(pathlib.Path(place).read_text() for place in places))
"""
ORDERS = Component("skill", "orders", {"SKILL.md": File(b"orders")})


def plugin(rates):
    return Target.of(
        ORDERS,
        Component("skill", "tax", {"SKILL.md": File(b"tax")}),
        Component("shared", "common", {"rates.md": File(rates)}),
        Component("instructions", "project", {"AGENTS.md": File(b"briefly")}),
    )


def test_a_lone_skill_has_the_version_of_its_files():
    assert Target.of(ORDERS).version == Package.of(ORDERS.files).version()


def test_any_component_tells_two_targets_apart():
    assert plugin(b"19").version == plugin(b"19").version
    assert len({t.version.manifest for t in (plugin(b"19"), plugin(b"21"), Target.of(ORDERS))}) == 3


def test_a_change_to_a_shared_file_is_measured(tmp_path):
    write(tmp_path / "agent.py", AGENT)
    case = {"id": "a", "input": "Go.", "expected": "orders tax 21 briefly"}
    write(tmp_path / "cases.json", json.dumps([case]))
    evaluation = {
        "cases": "cases.json",
        "agent": {"kind": "command", "command": [sys.executable, "agent.py"]},
        "grader": {"kind": "exact"},
        "sandbox": "none",
    }
    path = write(tmp_path / "objective.json", json.dumps({"evaluation": evaluation}))
    suite = load_suite(read_objective(path), path, "orders")
    with open_runner(Options(), RetryPolicy(retries=0, backoff_s=0)) as runner:
        [pair] = validation_pairs(runner, suite, [Arm(target=plugin(r)) for r in (b"19", b"21")])
    assert [trial.passed for trial in pair.trials] == [False, True]
