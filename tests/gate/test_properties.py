"""What holds for any results at all, on seeded samples of every shape."""

import random
from dataclasses import replace

import pytest

from benchmarks.calibration import Cell, is_calibrated, simulate
from skillratchet.contracts.objective import StatisticsRule
from skillratchet.contracts.runs import CaseResult, Run, Source, Trial
from skillratchet.gate.versions import RULES_1, current_rules
from skillratchet.report.comparison import compare_runs

METRICS = ["task_success_rate", "score", "median_tokens", "total_tokens"]
QUICK = replace(current_rules(), resampling=replace(current_rules().resampling, max_draws=1999))
SOURCES = [Source(name=name, sha256="", format="table") for name in "ab"]
MIRROR = {"better": "worse", "worse": "better", "inconclusive": "inconclusive"}


def sample(source, trials=None):
    size, lean = source.choice([1, 3, 5, 8, 14, 30]), source.choice([-0.4, -0.15, 0, 0.15, 0.4])
    trials = trials or source.choice([(1, 1), (3, 3), (2, 3), (3, 1)])
    family_of = source.choice(
        [lambda n: None, lambda n: f"f{n // 2}", lambda n: f"f{max(0, n - size // 2)}"]
    )

    def trial(level):
        value = min(1, max(0, level + source.uniform(-0.3, 0.3)))
        return Trial(value > 0.5, values={"score": round(value, 2), "tokens": round(900 * value)})

    levels = [source.random() for _ in range(size)]
    return [
        [
            CaseResult(
                f"c{n}",
                {t: trial(level + shift) for t in range(times)},
                f"input {n}",
                family=family_of(n),
            )
            for n, level in enumerate(levels)
        ]
        for shift, times in zip((0, lean), trials, strict=True)
    ]


def compared(sides, metric, direction="maximize", **rule):
    runs = [Run("table", cases) for cases in sides]
    return compare_runs(QUICK, runs, SOURCES, StatisticsRule(**rule), metric, direction)


@pytest.mark.parametrize("metric", METRICS)
def test_verdicts_intervals_and_bounds_mirror(metric):
    source, seen = random.Random(metric), set()
    for _ in range(60):
        sides, direction = sample(source), source.choice(["maximize", "minimize"])
        rule = {
            "test": source.choice(["mid_p", "exact", "asymptotic"]),
            "alpha": source.choice([0.05, 0.01]),
        }
        one, other = (compared(s, metric, direction, **rule) for s in (sides, sides[::-1]))
        seen.add(one.verdict)
        found, swapped = one.statistics, other.statistics
        assert other.verdict == MIRROR[one.verdict]
        assert (swapped.p_value, swapped.difference) == (found.p_worse, -found.difference)
        assert found.difference == pytest.approx(
            one.candidate_metrics[metric] - one.parent_metrics[metric]
        )
        if found.interval is None:
            assert swapped.interval is None
            assert "no_interval" in [warning.code for warning in one.warnings]
            continue
        low, high = found.interval
        assert swapped.interval == pytest.approx((-high, -low))
        assert low - 1e-9 <= found.difference <= high + 1e-9
        assert swapped.bounds.at_least == pytest.approx(-found.bounds.at_most)
        assert found.bounds.confidence == 1 - rule["alpha"]
        # Neither the test nor its result moves the interval.
        assert compared(sides, metric, direction, test="none").statistics.interval == (low, high)
    assert seen == set(MIRROR)


def assert_no_stronger(copied, original, scale=1):
    assert copied.statistics.units == original.statistics.units
    for key in ("p_value", "p_worse"):
        assert getattr(copied.statistics, key) >= getattr(original.statistics, key) - 1e-9
    if original.statistics.interval:
        (low, high), (was_low, was_high) = copied.statistics.interval, original.statistics.interval
        assert low / scale <= was_low + 1e-9
        assert high / scale >= was_high - 1e-9


@pytest.mark.parametrize("metric", METRICS)
def test_copying_a_case_strengthens_no_claim(metric):
    source = random.Random(metric)
    for _ in range(40):
        sides = sample(source)
        chosen, times = source.randrange(len(sides[0])), source.choice([1, 9])
        # A copy may even claim a family of its own.
        family = sides[0][chosen].family and source.choice([sides[0][chosen].family, "new"])
        copied = [
            [*cases, *(replace(cases[chosen], id=f"copy{n}", family=family) for n in range(times))]
            for cases in sides
        ]
        if len(sides[0][0].trials) == len(sides[1][0].trials):
            assert_no_stronger(compared(copied, metric), compared(sides, metric))
        else:
            assert compared(copied, metric).verdict in (
                compared(sides, metric).verdict,
                "inconclusive",
            )


@pytest.mark.parametrize("metric", METRICS)
def test_copying_a_trial_strengthens_no_claim(metric):
    source = random.Random(metric)
    for _ in range(40):
        sides, times = sample(source, (1, 1)), source.choice([(1, 2), (5, 5), (4, 5), (3, 1)])
        copied = [
            [replace(case, trials=dict.fromkeys(range(n), case.trials[0])) for case in cases]
            for cases, n in zip(sides, times, strict=True)
        ]
        scale = min(times) if metric.startswith("total_") else 1
        assert_no_stronger(compared(copied, metric), compared(sides, metric), scale)


@pytest.mark.parametrize(
    "cell",
    [
        Cell("4 v 5"),
        Cell("pooled"),
        Cell(families="dominant"),
        Cell(metric="total", gaps=3),
        Cell(families="26 cases", metric="criteria"),
    ],
    ids=["unequal", "pooled", "dominant", "gaps", "sealed"],
)
def test_a_few_cells_of_the_calibration(cell):
    assert is_calibrated(simulate(cell, 150), 150)


def test_the_calibration_can_fail():
    assert not is_calibrated(simulate(Cell("4 v 5"), 150, RULES_1), 150)


def test_power_on_one_trial_is_what_it_was():
    cell = Cell(helped=0.25, hurt=0.05)
    assert simulate(cell, 150)["passed"] == simulate(cell, 150, RULES_1)["passed"] > 0.5
