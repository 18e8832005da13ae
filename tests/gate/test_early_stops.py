import random

import pytest

from skillratchet.contracts.cases import CaseEntry
from skillratchet.contracts.events import Staged
from skillratchet.contracts.objective import Objective
from skillratchet.contracts.runs import Trial
from skillratchet.gate.early_rejection import Schedule, futility_checks, is_settled, screen_checks
from skillratchet.gate.pairing import PairedCase
from skillratchet.gate.thresholds import validation_thresholds
from skillratchet.gate.versions import RULES_1
from skillratchet.stats.mcnemar import mcnemar
from tests.support import OBJECTIVE

PLAIN = Objective.model_validate(OBJECTIVE)
ENTRIES = [CaseEntry(f"c{n}") for n in range(200)]


def test_looks_start_at_a_fifth_and_come_every_ten_pairs():
    assert sorted(Schedule(RULES_1, PLAIN, ENTRIES, "x").looks) == list(range(40, 200, 10))
    assert (
        Schedule(RULES_1, PLAIN, ENTRIES, "x").order
        == Schedule(RULES_1, PLAIN, ENTRIES[::-1], "x").order
        != Schedule(RULES_1, PLAIN, ENTRIES, "y").order
    )


def test_a_look_never_splits_a_family():
    schedule = Schedule(
        RULES_1, PLAIN, [CaseEntry(f"{n // 7}-{n}", family=f"f{n // 7}") for n in range(140)], "x"
    )
    for look in schedule.looks:
        assert len({name.split("-")[0] for name in schedule.order[:look]}) * 7 == look


@pytest.mark.parametrize(("gain", "most_cases", "most_lost"), [(0, 110, 0.02), (0.1, 200, 0.05)])
def test_futility_saves_calls_on_duds_and_loses_little_power(gain, most_cases, most_lost):
    generator, schedule, thresholds = (
        random.Random(5),
        Schedule(RULES_1, PLAIN, ENTRIES, "x"),
        validation_thresholds(RULES_1, PLAIN),
    )
    kinds = [
        PairedCase("c", None, (), [Trial(a)], [Trial(b)], 1)
        for a, b in ((False, True), (True, False), (True, True))
    ]
    used = lost = 0
    for _ in range(150):
        cases = generator.choices(kinds, [0.067 + gain, 0.067, 0.866 - gain], k=200)
        wins, losses = (sum(case is kind for case in cases) for kind in kinds[:2])
        hopeless = (
            n
            for n in sorted(schedule.looks)
            if not futility_checks(thresholds, schedule, cases[:n], (0, 0))[0].passed
        )
        stop = next(hopeless, 200)
        used += stop
        lost += stop < 200 and wins - losses > 6 and mcnemar(wins, losses).p_value("mid_p") <= 0.05
    assert used / 150 <= most_cases
    assert lost / 150 <= most_lost


def test_known_failures_go_first_and_are_looked_at_sooner():
    failing = {entry.id: 0.9 if n % 4 == 0 else 0.1 for n, entry in enumerate(ENTRIES)}
    schedule = Schedule(RULES_1, PLAIN, ENTRIES, "x", failing)
    assert ({failing[name] for name in schedule.order[:50]}, min(schedule.looks)) == ({0.9}, 30)
    assert schedule.failure_ratio_ahead(schedule.order[:50]) == pytest.approx(1 / 9)


@pytest.mark.parametrize(
    ("targets", "passes", "rounds"),
    [
        (["+++", "+++", "+++"], True, 1),
        (["+++", "+++", "..."], True, 2),
        (["+++", "...", "..."], True, 3),
        (["...", "...", "..."], False, 1),
        (["+..", "...", "..."], False, 2),
        (["+++", "-..", "..."], False, 1),
        (["..+"], True, 3),
        (["..."], False, 3),
        (["+++", *["..."] * 9], True, 3),
    ],
)
def test_the_screen(targets, passes, rounds):
    """Each target's rounds are a repair, a regression or neither."""
    staged = Staged.model_construct(repairs=[str(n) for n in range(len(targets))])
    for number in (1, 2, 3):
        cases = [
            PairedCase(
                str(n),
                None,
                (),
                *([Trial(m == side) for m in marks[:number]] for side in "-+"),
                number,
            )
            for n, marks in enumerate(targets)
        ]
        if is_settled(RULES_1, staged, cases, number):
            break
    assert (all(check.passed for check in screen_checks(RULES_1, staged, cases)), number) == (
        passes,
        rounds,
    )
