"""The ablation's design and its error control, on parts whose worth is known."""

import numpy as np
import pytest
from scipy.special import expit

from skillratchet.contracts.objective import Objective
from skillratchet.gate.ablation_fit import AblationDesign, is_safe_cut, worth_of
from skillratchet.gate.thresholds import validation_thresholds
from skillratchet.gate.versions import RULES_2, current_rules
from skillratchet.report.sentences.changes import worth_in_words

THRESHOLDS = validation_thresholds(current_rules(), Objective())


def design_for(cases, parts, at_once=None, seed=0):
    return AblationDesign(
        seed=seed, cases=[*map(str, range(cases))], parts=parts, at_once=at_once or parts
    )


def worths(rows, result, thresholds=THRESHOLDS):
    values = [[result(int(row.case_id), row.lacking(side)) for side in (0, 1)] for row in rows]
    return worth_of(thresholds, rows, np.array(values, float), is_rate=True, looks=1)


def test_whole_blocks_give_a_steady_agents_effects_exactly():
    def passes(case, lacking):
        return {0: 0 not in lacking, 1: 0 not in lacking, 2: 1 in lacking}.get(case % 10, True)

    found = worths(design_for(40, 5).rows(320), passes)
    assert [(w.effect, w.verdict) for w in found] == [
        (0.2, "helps"),
        (-0.1, "harms"),
        *[(0, "no_effect")] * 3,
    ]


def test_a_part_that_one_case_in_sixty_needs_helps():
    rows = design_for(60, 10).rows(960)
    found = worths(rows, lambda case, lacking: case not in lacking)
    assert {(w.effect, w.verdict) for w in found} == {(0.016667, "helps")}
    released = validation_thresholds(RULES_2, Objective())
    recorded = worths(rows, lambda case, lacking: case not in lacking, released)
    assert {(w.verdict, worth_in_words(w)) for w in recorded} == {("no_effect", "a small effect")}


def test_a_longer_run_carries_on_from_a_shorter():
    design = design_for(7, 5)
    assert design.rows(200)[:30] == design.rows(30)
    assert [design.whole(n) for n in (5, 30, 200)] == [5, 28, 168]


def test_too_few_pairs_give_no_interval():
    found = worths(design_for(30, 20).rows(15), lambda case, lacking: 0 not in lacking)
    assert {(w.interval, w.verdict) for w in found} == {(None, "unclear")}


@pytest.mark.parametrize(
    ("cases", "parts", "at_once", "pairs"), [(6, 7, 7, 96), (60, 12, 12, 180), (20, 8, 2, 240)]
)
def test_all_the_intervals_hold_together(cases, parts, at_once, pairs):
    """The first part helps every other case. The others do nothing, and none may seem to."""
    misses = 0
    for seed in range(100):
        source = np.random.default_rng(seed)
        logits, lift = source.normal(0, 3, cases), 3 * (np.arange(cases) % 2)

        def passes(case, lacking, source=source, logits=logits, lift=lift):
            return source.random() < expit(logits[case] + lift[case] * (0 not in lacking))

        truth = [np.mean(expit(logits + lift) - expit(logits))] + [0] * (parts - 1)
        found = worths(design_for(cases, parts, at_once, seed).rows(pairs), passes)
        misses += any(
            not w.interval[0] <= true <= w.interval[1] for w, true in zip(found, truth, strict=True)
        )
    assert misses <= 8


@pytest.mark.parametrize(("loss", "fewest", "most"), [(0, 55, 100), (0.035, 0, 5)])
def test_a_noisy_cut_seldom_passes_if_it_loses_more_than_min_delta(loss, fewest, most):
    rows, passed = design_for(50, 1).rows(1000), 0
    for seed in range(100):
        source = np.random.default_rng(seed)

        def passes(case, lacking, source=source):
            return source.random() < 0.92 - loss * len(lacking)

        passed += is_safe_cut(Objective(), *worths(rows, passes))
    assert fewest <= passed <= most
