"""The fit behind a race, and the sizes behind a single holdout."""

import numpy as np
import pytest

from skillratchet.contracts.cases import CaseEntry
from skillratchet.contracts.objective import Objective
from skillratchet.gate import holdout
from skillratchet.gate.race_fit import Descent, Result, standings
from skillratchet.gate.versions import RACE_1, current_rules

EVALUATION = {"cases": "cases.json", "agent": {"kind": "command", "command": ["agent"]}}


def fitted(results, parents, *, is_rate=True):
    descents = {version: Descent(parent, 0) for version, parent in parents.items()}
    return standings(RACE_1, "best", descents, results, is_rate=is_rate)


def ran(version, passes, cases):
    return [Result(version, f"case {n}", float(passes(n))) for n in cases]


def test_a_lucky_start_is_shrunk_and_a_long_lead_is_believed():
    def gain(cases):
        results = ran("best", lambda n: n % 4 == 0, cases) + ran("a", lambda n: n % 4 < 3, cases)
        return fitted(results, {"a": "best"}).gain("a", "best").mean

    assert 0 < gain(range(4)) < 0.1
    assert gain(range(400)) == pytest.approx(0.5, abs=0.03)


def test_a_version_gets_no_credit_for_meeting_easy_cases():
    easy, hard = range(40), range(40, 80)
    others = {f"other {n}": "best" for n in range(5)}
    results = [r for v in ("best", *others) for r in ran(v, lambda n: n in easy, range(80))]
    results += ran("a", lambda n: True, easy) + ran("b", lambda n: n % 2, hard)
    found = fitted(results, {"a": "best", "b": "best", **others})
    assert found.gain("b", "a").chance > 0.95


def test_a_version_that_has_not_run_is_as_good_as_its_parent():
    results = ran("best", lambda n: False, range(50)) + ran("a", lambda n: True, range(50))
    found = fitted(results, {"a": "best", "child": "a"})
    assert found.gain("child", "a").mean == pytest.approx(0, abs=1e-9)
    assert found.gain("child", "best").mean > 0.5


def test_a_metric_is_judged_in_its_own_units():
    luck = np.random.default_rng(0)
    results = [
        Result(version, str(n), luck.normal(level, 100))
        for version, level in (("best", -5000), ("a", -4900))
        for n in range(200)
    ]
    found = fitted(results, {"a": "best"}, is_rate=False)
    assert found.gain("a", "best").mean == pytest.approx(100, rel=0.25)


def test_the_winner_among_equal_rewrites_is_put_near_zero():
    luck, winners = np.random.default_rng(0), []
    parents = {f"rewrite {n}": "best" for n in range(12)}
    for _ in range(30):
        results = [
            r for v in ("best", *parents) for r in ran(v, lambda n: luck.random() < 0.5, range(32))
        ]
        found = fitted(results, parents)
        winners.append(max(found.gain(version, "best").mean for version in parents))
    assert np.mean(winners) < 0.05  # the best raw lead averages 0.14


@pytest.mark.parametrize(("units", "sealed"), [(20, 13), (40, 26), (100, 40), (500, 200)])
def test_a_small_suite_seals_most_of_its_cases(units, sealed):
    assert holdout.sealed_units(units) == sealed


def test_unseen_cases_are_whole_families_and_a_few_cases_spare_none():
    train = [CaseEntry(f"{n}", family=f"f{n // 2}") for n in range(120)]
    unseen = holdout.unseen_cases(current_rules(), train, None)
    assert (len(unseen), len({int(name) // 2 for name in unseen})) == (24, 12)
    assert holdout.unseen_cases(current_rules(), train[::-1], None) == unseen
    assert holdout.unseen_cases(current_rules(), train[:58], None) == []


@pytest.mark.parametrize(
    ("terms", "cases", "calls", "trials"),
    [
        ({}, 26, 1000, 4),
        ({}, 10, 1000, 5),
        ({}, 200, 1000, 1),
        ({}, 26, 120, 2),
        ({}, 26, 0, 1),
        ({"max_calls": 500}, 26, 1000, 2),
        ({"evaluation": {**EVALUATION, "trials": 3}}, 200, 0, 3),
        ({"holdout": "double"}, 26, 1000, 1),
    ],
)
def test_a_proof_repeats_few_cases_as_far_as_the_budget_goes(terms, cases, calls, trials):
    objective = Objective.model_validate({"holdout": "single", "evaluation": EVALUATION, **terms})
    assert holdout.trials_for_a_proof(objective, cases, calls) == trials
