"""The sequential permutation tests, against counting every arrangement of the labels."""

import itertools
import math
import random

import pytest

from benchmarks import small_suites
from benchmarks.data import TERMINAL_BENCH
from skillratchet.checking.rounds import allocate, designs_within
from skillratchet.gate.versions import current_rules
from skillratchet.stats.permutation import e_value, group_sequential, one_look
from tests.support import reference_data


def arrangements(pool):
    positions = range(len(pool))
    for taken in itertools.combinations(positions, len(pool) // 2):
        yield [pool[n] for n in positions if n not in taken], [pool[n] for n in taken]


@pytest.mark.parametrize("seed", range(6))
def test_no_look_spends_more_error_than_it_was_given(seed):
    draw, spent = random.Random(seed), [0.02, 0.05, 0.1]
    sizes = (4, 4), (4,), (2, 4)
    pools = [[draw.choice([0, 1, 3, 6]) for _ in range(size)] for each in sizes for size in each]
    every = list(itertools.product(*map(arrangements, pools)))
    for looks, allowed in enumerate(spent, 1):
        found = [group_sequential([b[:2], b[2:3], b[3:]][:looks], spent) for b in every]
        ways = [look.direction for look in found]
        assert ways.count(1) == ways.count(-1) <= allowed / 2 * len(every)
    assert ways.count(1) > 0
    assert all((look.p_value <= spent[-1] + 1e-9) == bool(look.direction) for look in found)


def test_one_look_is_the_plain_permutation_test():
    blocks = [([0, 0, 0], [1, 1, 1]), ([0, 1, 0], [1, 1, 0]), ([1, 1, 1], [1, 1, 1])]
    sums = [
        sum(sum(c) - sum(p) for p, c in each)
        for each in itertools.product(*(arrangements(p + c) for p, c in blocks))
    ]
    look = group_sequential([blocks], [0.05])
    assert look.p_value == pytest.approx(sum(abs(total) >= 4 for total in sums) / len(sums))
    mirrored = group_sequential([[(c, p) for p, c in blocks]], [0.05])
    assert (mirrored.p_value, mirrored.direction) == (look.p_value, -look.direction)
    for sides, way in ((blocks, 1), ([(c, p) for p, c in blocks], -1)):
        plain = one_look(sides, 0.1, current_rules().resampling)
        assert (plain.direction, plain.p_value) == (way, pytest.approx(look.p_value))


@pytest.mark.parametrize("direction", [1, -1])
def test_an_e_value_averages_one_over_the_arrangements(direction):
    every = list(itertools.product(arrangements([0, 0, 2, 5, 5, 9]), arrangements([3, 4])))
    assert math.fsum(e_value(blocks, direction) for blocks in every) == pytest.approx(len(every))
    assert (e_value([([5, 5, 5], [0, 0, 0])], direction) > 10) == (direction < 0)


def test_an_e_value_of_the_largest_block_is_finite():
    falling = [([840] * 100, [0] * 99 + [1])]
    assert 0 <= e_value(falling, 1) < 1e-9 < 1e9 < e_value(falling, -1) < math.inf


def test_allocation_spends_the_round_and_leaves_no_case_out():
    assert allocate([[]] * 3, 9) == [3, 3, 3]
    steady, varied = allocate([[1.0] * 6, [0.0, 1.0] * 3], 8)
    assert (steady + varied, 1 <= steady < varied) == (8, True)


@pytest.mark.parametrize("cap", [52, 53, 100, 200, 500])
def test_designs_keep_to_a_cap(cap):
    suites = [(6, 2), (10, 4)]
    designs = designs_within(suites, None, cap)
    assert sum(d.most_pairs * calls for d, (_, calls) in zip(designs, suites, strict=True)) <= cap
    assert all(min(design.rounds) >= 1 for design in designs)
    assert designs_within(suites, None, 51) is None


def test_six_cases_with_real_noise():
    noise = small_suites.Noise(reference_data(TERMINAL_BENCH))
    same, broken = (
        small_suites.measure(world, noise, draws=300)
        for world in (small_suites.NO_CHANGE, small_suites.TWO_BREAK)
    )
    assert same["better"] + same["worse"] <= 0.05 < same["fell in 3"]
    assert broken["worse"] >= 0.9
    assert max(same["most calls"], broken["most calls"]) <= 120
