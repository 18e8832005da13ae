import hashlib
import itertools
import json
import random
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillratchet.gate.versions import RULES_1
from skillratchet.stats.intervals import unit_interval
from skillratchet.stats.mcnemar import mcnemar, tango_interval
from skillratchet.stats.permutation import sign_flip, within_case


def tails(totals, observed):
    return [sum(op(t) for t in totals) / len(totals) for op in (observed.__lt__, observed.__le__)]


@given(st.lists(st.integers(-5, 5) | st.integers(-(10**12), 10**12), max_size=9))
def test_sign_flip_counts_every_arrangement(values):
    totals = [sum(signed) for signed in itertools.product(*((v, -v) for v in values))]
    tail = sign_flip(values, RULES_1.resampling)
    assert [tail.above, tail.at_or_above] == pytest.approx(tails(totals, sum(values)))
    assert tail.draws is None


@given(st.integers(0, 40), st.integers(0, 40), st.integers(1, 9))
def test_sign_flip_is_mcnemar_on_equal_sizes(wins, losses, size):
    assert sign_flip([size] * wins + [-size] * losses + [0] * 3, RULES_1.resampling) == mcnemar(
        wins, losses
    )


def test_sampled_sign_flip_depends_on_the_evidence_alone():
    values = [random.Random(n).randrange(-(10**9), 14 * 10**8) for n in range(80)]
    tail = sign_flip(values, RULES_1.resampling)
    assert tail.draws == 99_999
    assert sign_flip(values[::-1], RULES_1.resampling) == tail
    assert tail.p_value("mid_p") == pytest.approx(tail.p_value("asymptotic"), abs=0.005)


def test_sampled_sign_flip_follows_the_documented_recipe():
    """Stored p-values are recomputed by it, so it can never change."""
    values = sorted(random.Random(n).randrange(-(10**8), 14 * 10**7) for n in range(80))
    seed = hashlib.sha256(json.dumps(values, separators=(",", ":")).encode()).digest()
    blocks = (hashlib.shake_256(seed + k.to_bytes(8, "big")).digest(250_000) for k in (1, 2, 3, 4))
    bits = np.unpackbits(np.frombuffer(b"".join(blocks), np.uint8)).reshape(-1, 80)[:99_999]
    totals = (2 * bits.astype(int) - 1) @ np.abs(values)
    assert (
        sign_flip(values, RULES_1.resampling).at_or_above
        == (1 + (totals >= sum(values)).sum()) / 100_000
    )


def relabelled(parent, candidate):
    pool = parent + candidate
    return [
        Fraction(sum(taken), len(candidate)) - Fraction(sum(pool) - sum(taken), len(parent))
        for taken in itertools.combinations(pool, len(candidate))
    ]


def brute_force(cases):
    observed = sum(Fraction(sum(c), len(c)) - Fraction(sum(p), len(p)) for p, c in cases)
    return tails(
        [sum(t) for t in itertools.product(*(relabelled(*case) for case in cases))], observed
    )


trials = st.lists(st.integers(0, 1), min_size=1, max_size=3)


@given(st.lists(st.tuples(trials, trials), min_size=1, max_size=3))
def test_within_case_permutation_is_exact_for_verdicts(cases):
    tail = within_case(cases, RULES_1.resampling)
    assert [tail.above, tail.at_or_above] == pytest.approx(brute_force(cases))


def test_within_case_permutation_of_scores():
    cases = [([1, 5, 3], [9]), ([2, 4, 7], [6]), ([3, 1], [8, 2, 5]), ([4, 9, 1], [7])]
    tail = within_case(cases, RULES_1.resampling)
    assert tail.draws
    assert [tail.above, tail.at_or_above] == pytest.approx(brute_force(cases), abs=0.004)


@pytest.mark.parametrize(("wins", "units"), [(0, 8), (8, 8), (0, 200)])
def test_units_that_agree_get_tangos_interval(wins, units):
    sums = [1.0] * wins + [0.0] * (units - wins)
    assert unit_interval(sums, [1] * units, 1) == pytest.approx(tango_interval(wins, 0, units))


@pytest.mark.parametrize("cases", [10, 40, 200])
def test_interval_covers_the_truth(cases):
    generator, covered = np.random.default_rng(1), 0
    for _ in range(1000):
        rate = generator.beta(0.4, 0.4, cases)
        mended = generator.random(cases) < 0.2
        gaps = generator.binomial(3, np.where(mended, 1, rate)) - generator.binomial(3, rate)
        low, high = unit_interval(list(gaps / 3), [1] * cases, 1)
        covered += low <= 0.1 <= high
    assert covered >= 930
