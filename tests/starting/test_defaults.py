"""An objective in which any key may be left out."""

import pytest

from skillratchet.cases.planner import Question, starter_objective
from skillratchet.contracts.objective import Objective
from skillratchet.gate.noise import stated_noise
from tests.starting.project import rows
from tests.support import write


def test_init_freezes_the_filled_in_values(project):
    agent = {"kind": "command", "command": ["python", "agent.py"]}
    evaluation = {"cases": "cases.json", "agent": agent, "grader": {"kind": "exact"}}
    write(project.root / "cases.json", rows(6))

    def fingerprint(name, keys):
        objective = write(project.root / "objective.json", {**keys, "evaluation": evaluation})
        flags = ["--workspace", name, "--skill-root", project.skill, "--objective", objective]
        return project.do("init", *flags)["objective_fingerprint"]

    short = fingerprint("short", {"edit_budget": {"max_changed_files": 1}})
    frozen = project.do("status", "--workspace", "short")["objective"]
    budget = frozen["edit_budget"]
    assert (budget["max_changed_files"], budget["max_total_line_changes"]) == (1, 150)
    assert (frozen["min_delta"], frozen["plateau_limit"]) == (0.03, 3)
    assert fingerprint("long", frozen) == short


def test_the_defaults_are_those_of_the_starter_objective():
    starter = starter_objective(stated_noise(0, 200, 1, 200), Question(), estimated=False)
    shared = {"primary_metric", "direction", "min_delta", "edit_budget", "allowed_paths"}
    assert Objective(**starter).model_dump(include=shared) == Objective().model_dump(include=shared)


@pytest.mark.parametrize(
    ("keys", "direction"),
    [
        ({"primary_metric": "score"}, "maximize"),
        ({"primary_metric": "median_tokens"}, "minimize"),
        ({"primary_metric": "median_tokens", "direction": "maximize"}, "maximize"),
    ],
)
def test_a_cost_should_fall_unless_it_is_said_otherwise(keys, direction):
    assert Objective.model_validate(keys).direction == direction
