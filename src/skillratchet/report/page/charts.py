"""Positions of the marks in the report's charts, as percentages.

The page draws the marks itself, so that they fit any width and take its colours.
"""

import math
from dataclasses import dataclass
from typing import Any

from skillratchet.experiment.metric_text import RATES
from skillratchet.gate.thresholds import sign_of
from skillratchet.report.report_model import ReportModel
from skillratchet.report.sentences.changes import Change
from skillratchet.report.sentences.decisions import final_verdict
from skillratchet.report.sentences.sections import effect_of, ranked


@dataclass(frozen=True)
class Axis:
    ticks: list[float]

    @staticmethod
    def over(values: list[float], least: float) -> "Axis":
        """Up to six round ticks that cover the values, and span at least `least`."""
        low = min(values)
        span = max(max(values) - low, least)
        unit = 10.0 ** math.floor(math.log10(span / 4))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= span / 4)
        first, last = math.floor(low / step + 1e-9), math.ceil((low + span) / step - 1e-9)
        return Axis([round(number * step, 12) for number in range(first, last + 1)])

    def at(self, value: float) -> float:
        return round(100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 2)


@dataclass(frozen=True)
class ForestPlot:
    """Changes with their intervals, on one axis."""

    axis: Axis
    metric: str
    threshold: float | None
    rows: list[Any]

    @staticmethod
    def of(
        metric: str, rows: list[tuple[Any, Change | None]], threshold: float | None = None
    ) -> "ForestPlot":
        spans = [limit for _, change in rows if change for limit in _span(change)]
        return ForestPlot(Axis.over([0, threshold or 0, *spans], 1e-6), metric, threshold, rows)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        scale = 100 if self.metric in RATES else 1
        return [(self.axis.at(tick), f"{round(scale * tick, 9):g}") for tick in self.axis.ticks]

    def marks(self, change: Change) -> list[float]:
        return [self.axis.at(value) for value in _span(change)]


def _span(change: Change) -> tuple[float, float, float]:
    low, high = change.interval or (change.difference, change.difference)
    return low, change.difference, high


def candidate_effects(model: ReportModel) -> ForestPlot | None:
    """The final test and each whole validation. One that was cut short has no fair estimate."""
    objective, test = model.objective, model.state.verdict
    rows: list[tuple[Any, Change | None]] = [
        ((entry.id, entry.result, entry.result == "accepted"), entry.verdict.change)
        for entry in model.entries
        if entry.verdict and entry.candidate.decided_at == "validation"
    ]
    if test:
        about = "Final test", test.outcome, test.decision.accepted
        rows.insert(0, (about, final_verdict(objective, test).change))
    needed = sign_of(objective.direction) * objective.min_delta
    return ForestPlot.of(objective.primary_metric, rows, needed) if rows else None


def edit_effects(model: ReportModel) -> ForestPlot:
    """The estimated effect of each edit in the pool."""
    metric = model.objective.primary_metric
    return ForestPlot.of(
        metric, [(edit, effect_of(edit.summary, metric)) for edit in ranked(model)]
    )


def score_curve(model: ReportModel) -> dict[str, Any] | None:
    """The best version's validation score against calls spent. None with too few points."""
    if len(model.curve) < 2:
        return None
    calls, scores = ([float(point[n]) for point in model.curve] for n in (0, 1))
    across, up = Axis.over(calls, 4), Axis.over(scores, max(0.04 * abs(scores[0]), 1e-6))
    points = [(across.at(x), round(100 - up.at(y), 2)) for x, y in zip(calls, scores, strict=True)]
    return {
        "path": f"M{points[0][0]} {points[0][1]}" + "".join(f"H{x}V{y}" for x, y in points[1:]),
        "across": [(across.at(tick), f"{tick:,.0f}") for tick in across.ticks],
        "up": [(round(100 - up.at(tick), 2), tick) for tick in up.ticks],
    }
