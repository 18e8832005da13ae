"""Which mixes a round runs, and what a fit means for each edit."""

from collections import defaultdict

import numpy as np
import pytest

from skillratchet.contracts.objective import Objective
from skillratchet.contracts.pool import Estimate, Fit, Plan, PlannedPair, RoundResults
from skillratchet.contracts.runs import Trial
from skillratchet.gate import pool_design, pool_fit
from skillratchet.gate.outlook import Outlook
from skillratchet.gate.pool_design import Round
from skillratchet.gate.thresholds import validation_thresholds
from skillratchet.gate.versions import POOL_1 as RULES
from skillratchet.gate.versions import current_rules
from skillratchet.stats.mcnemar import mcnemar
from skillratchet.stats.sampling import Stream

HASHES = ("0" * 64,) * 2


def contest(edits, rivals=(), needs=None, sits_out=None):
    against = defaultdict(frozenset, {e: frozenset(g) - {e} for g in rivals for e in g})
    return pool_design.Contest(
        edits=list(edits),
        rivals=against,
        needs=defaultdict(frozenset, {e: frozenset(n) for e, n in (needs or {}).items()}),
        sits_out=defaultdict(tuple, sits_out or {}),
    )


def many_mixes(field, settled=""):
    stream, coins = (
        Stream("test"),
        (pool_design.coins_for(0, field.edits, "x", n) for n in range(800)),
    )
    return [
        pool_design.mixes(RULES, field, stream, coins=each, settled=settled, case="x", share=1)
        for each in coins
    ]


def round_of(edits, pairs):
    """Each pair is its case, its sides, its weight, and whether each call passed."""
    planned = [
        PlannedPair(case_id=c, trial=1, weight=w, sides=s, fingerprints=HASHES, manifests=HASHES)
        for c, s, w, _ in pairs
    ]
    results = RoundResults(pairs=[(Trial(a), Trial(b)) for *_, (a, b) in pairs])
    return Round.of(Objective(), Plan(edits=edits, pairs=planned), results, 1)


def test_each_edit_is_on_one_side_and_any_two_share_it_in_half_of_a_cases_trials():
    mixes = many_mixes(contest("abcde"))
    assert all((one | other, one & other) == ({*"abcde"}, set()) for one, other in mixes)
    signs = np.array([[1 if name in one else -1 for name in "abcde"] for one, _ in mixes])
    assert (signs[:8].T @ signs[:8] == 8 * np.eye(5)).all()
    assert len({frozenset(one) for one, _ in mixes}) == 32


def test_an_edit_is_never_tested_on_a_case_that_it_was_written_from():
    field = contest("abc", rivals=["ac"], sits_out={"a": ["x"], "b": ["x"]})
    assert all(one ^ other <= {"c"} for one, other in many_mixes(field, settled="a"))


def test_rivals_take_turns_against_each_other_and_against_neither():
    mixes = many_mixes(contest("abc", rivals=["abc"]))
    assert max(len(side) for sides in mixes for side in sides) == 1
    assert len({frozenset(one | other) for one, other in mixes}) == 6


def test_a_settled_edit_is_mostly_on_both_sides_and_still_tested():
    mixes = many_mixes(contest("ab"), settled="a")
    assert np.mean(["a" in one ^ other for one, other in mixes]) == pytest.approx(0.125, abs=0.04)


def test_no_side_has_an_edit_without_what_it_needs():
    sides = [side for pair in many_mixes(contest("ab", needs={"b": "a"})) for side in pair]
    assert {"".join(sorted(side)) for side in sides} == {"", "a", "ab"}


def test_mixes_are_thinned_only_after_a_round_in_which_the_full_ones_failed():
    def shares(passes):
        last = round_of([f"e000{n}" for n in range(6)], [("x", "121212", 1, (passes, False))] * 8)
        return len(pool_design.shares_in_play(RULES, [last]))

    assert (shares(True), shares(False)) == (1, 4)


def test_cases_that_never_vary_are_drawn_less_often_and_weighted_back():
    """The edit mends 10 cases in 100. Most pairs go to those, and its effect is still a tenth."""
    cases, rounds = [str(n) for n in range(100)], []
    for number in range(1, 41):
        drawn = pool_design.drawn_cases(0, number, 32, pool_design.draw_rates(RULES, cases, rounds))
        pairs = [(cases[n], "1", weight, (n < 50, 10 <= n < 50)) for n, weight in drawn]
        rounds.append(round_of(["e0001"], pairs))
    assert np.mean(np.concatenate([each.differences for each in rounds[10:]])) > 0.4
    found = pool_fit.fit(RULES, rounds, ["e0001"], {}, 100).estimates["e0001"]
    assert (found.measured, found.chance) == pytest.approx((0.1, 1), abs=0.015)


def fit_of(**edits):
    estimates = {
        name: Estimate(pairs=9, measured=e, error=0.01, effect=e, spread=0.01, chance=c, promise=e)
        for name, (e, c) in edits.items()
    }
    return Fit.model_construct(estimates=estimates, scale=1)


def test_a_doubtful_edit_joins_the_draft_only_while_its_gain_is_needed():
    fit = fit_of(a=(0.02, 0.5), b=(0.05, 0.99), c=(0.01, 0.85), d=(0.001, 0.9), e=(0.01, 0.1))

    def draft(chance):
        return pool_fit.for_the_draft(RULES, contest("abcde"), fit, lambda edits: chance)

    assert (draft(0.9), draft(0.6)) == (["b", "c"], ["b", "c", "a"])


def test_at_most_one_rival_is_kept_and_it_is_the_strongest():
    field, fit = contest("ab", rivals=["ab"]), fit_of(a=(0.05, 1), b=(0.09, 0.98))
    assert pool_fit.settled(RULES, field, fit) == ["b"]
    assert pool_fit.for_the_draft(RULES, field, fit, lambda edits: 0) == ["b"]


@pytest.mark.parametrize("gain", [0.04, 0.1])
def test_the_cases_needed_would_prove_the_gain_four_times_in_five(gain):
    thresholds = validation_thresholds(current_rules(), Objective())
    fit = fit_of(a=(gain, 1), b=(0.02, 1)).model_copy(update={"variance": 0.2})
    outlook = Outlook(thresholds=thresholds, fit=fit, cases=20, units=20, trials=1)
    needed, source = outlook.cases_needed(outlook.gain("a").mean), np.random.default_rng(0)
    repairs, regressions, _ = source.multinomial(
        needed, [0.1 + gain / 2, 0.1 - gain / 2, 0.8], 1000
    ).T
    passes = [
        up - down > 0.03 * needed and mcnemar(int(up), int(down)).p_value("mid_p") <= 0.05
        for up, down in zip(repairs, regressions, strict=True)
    ]
    assert (np.mean(passes), outlook.cases_needed(0.03)) == (pytest.approx(0.8, abs=0.05), None)
