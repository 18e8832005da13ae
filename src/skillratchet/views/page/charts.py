"""Where the charts' marks go. The page draws them, so they fit any width and take its colours."""

import math
from dataclasses import dataclass
from typing import Any

from skillratchet.audit.story import Story
from skillratchet.contracts.decision import Decision
from skillratchet.rules.thresholds import sign_of
from skillratchet.rules.verdicts import RATES, name_of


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


def effects(story: Story) -> dict[str, Any] | None:
    """Each validation's change and the final test's, with its interval."""
    objective, verdict = story.objective, story.state.verdict
    decided: list[tuple[str, str, Decision]] = [
        (entry.id, entry.result, entry.candidate.decision)
        for entry in story.entries
        if entry.candidate.decision and entry.candidate.decided_at != "screen"
    ]
    if verdict:
        decided.insert(0, ("Final test", verdict.outcome, verdict.decision))
    if not decided:
        return None
    changes = [story.verdict_on(decision).change for _, _, decision in decided]
    spans = [c.interval or (c.difference, c.difference) for c in changes]
    needed = sign_of(objective.direction) * objective.min_delta
    axis = Axis.over([0, needed, *(limit for span in spans for limit in span)], 1e-6)
    scale = 100 if objective.primary_metric in RATES else 1
    return {
        "zero": axis.at(0),
        "needed": needed,
        "threshold": axis.at(needed),
        "ticks": [(axis.at(tick), f"{round(scale * tick, 9):g}") for tick in axis.ticks],
        "unit": name_of(objective.primary_metric) + ", in points," * (scale == 100),
        "rows": [
            {
                "label": label,
                "result": result,
                "decision": decision,
                "change": change,
                "at": [axis.at(v) for v in (span[0], change.difference, span[1])],
            }
            for (label, result, decision), change, span in zip(decided, changes, spans, strict=True)
        ],
    }


def curve(story: Story) -> dict[str, Any] | None:
    if len(story.curve) < 2:
        return None
    calls, scores = ([float(point[n]) for point in story.curve] for n in (0, 1))
    across, up = Axis.over(calls, 4), Axis.over(scores, max(0.04 * abs(scores[0]), 1e-6))
    points = [(across.at(x), round(100 - up.at(y), 2)) for x, y in zip(calls, scores, strict=True)]
    return {
        "path": f"M{points[0][0]} {points[0][1]}" + "".join(f"H{x}V{y}" for x, y in points[1:]),
        "across": [(across.at(tick), f"{tick:,.0f}") for tick in across.ticks],
        "up": [(round(100 - up.at(tick), 2), tick) for tick in up.ticks],
    }
