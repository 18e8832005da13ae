"""A command at work, in words. The terminal's panel and `view` say the same."""

import math
import re
from typing import NamedTuple

from skillratchet.contracts.errors import count
from skillratchet.contracts.live import EditTrend, Reading, Standing
from skillratchet.rules.metrics import format_number
from skillratchet.rules.verdicts import RATES, level, name_of, signed

_STEPS = {
    "working": "Getting ready",
    "proposing": "Asking for edits",
    "train": "Running the train cases",
    "validation": "Running the validation cases",
    "final test": "Running the final test",
    "transfer": "Running another agent",
    r".* probe": "Checking that the agent still answers",
    r"pool (\d+)": r"Testing the pool's edits, round \1",
    r"draft \d+": "Measuring the draft",
    r"noise \d+": "Measuring the noise",
    r"ablation.*": "Measuring each part of the skill",
    r"(c\d+) screen": r"Screening \1 on train cases",
    r"(c\d+) validation": r"Validating \1",
}
_FATES = {
    "testing": "",
    "in_draft": "in the draft",
    "promoted": "promoted",
    "rejected": "rejected",
    "shelved": "shelved",
}
_LONG_QUIET_S = 120


class Meter(NamedTuple):
    words: str
    share: float | None
    """Of its cap, if it has one."""


def step_words(label: str) -> str:
    for pattern, words in _STEPS.items():
        if found := re.fullmatch(pattern, label):
            return found.expand(words)
    return " ".join(label.split())


def span(seconds: float) -> str:
    if seconds < 100:
        return f"{math.ceil(seconds)} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 100 else f"{minutes // 60:,} h {minutes % 60} min"


def meters(reading: Reading) -> list[Meter]:
    """Calls, and then cost if there is any or it has a cap."""
    calls, cost = reading.calls, format_number(reading.cost)
    found = [Meter(count(calls, "call"), None)]
    if (most := reading.max_calls) is not None:
        found = [Meter(f"{calls:,} of {count(most, 'call')}", _share(calls, most))]
    if (cap := reading.max_cost) is not None:
        found.append(Meter(f"cost {cost} of {format_number(cap)}", _share(reading.cost, cap)))
    elif reading.cost:
        found.append(Meter(f"cost {cost}", None))
    return found


def _share(spent: float, cap: float) -> float:
    return min(1, spent / cap) if cap > 0 else 1


def time_left(reading: Reading) -> str:
    """For the whole command. A search may end before its caps."""
    to_cap, allowed = reading.cap_in_s, reading.allowed_s
    if to_cap is not None and (allowed is None or to_cap < allowed):
        return f"about {span(to_cap)} to the cap"
    if allowed is not None:
        return f"at most {span(allowed)} left"
    return f"{span(reading.elapsed_s)} so far"


def step_time(reading: Reading) -> str:
    """Empty until a call has shown the speed."""
    if reading.quiet_s >= _LONG_QUIET_S:
        return f"no answer for {span(reading.quiet_s)}"
    left = reading.step_left_s
    ends = [each for each in (reading.cap_in_s, reading.allowed_s) if each is not None]
    return f"about {span(left)} left" if left and left < min(ends, default=math.inf) else ""


def best_so_far(standing: Standing) -> str:
    first, best, metric = standing.first_score, standing.best_score, standing.metric
    if standing.best_candidate_id is None:
        score = "" if best is None else f", at {level(best, metric)}"
        return f"Best so far: the baseline{score}"
    if first is None or best is None:
        return f"Best so far: {standing.best_candidate_id}"
    scores = " to ".join(dict.fromkeys(level(score, metric) for score in (first, best)))
    return f"Best so far: {standing.best_candidate_id}, {scores} on validation cases"


def effect_unit(standing: Standing) -> str:
    return "points" if standing.metric in RATES else name_of(standing.metric)


def extremes(standing: Standing, leading: int, trailing: int) -> list[EditTrend]:
    """The first and the last few."""
    edits = standing.edits
    return [*edits[:leading], *edits[max(leading, len(edits) - trailing) :]]


class EditLine(NamedTuple):
    effect: str
    way: str
    """`rising`, `falling` or empty. Rising is for the better, whatever the metric's direction."""
    move: str
    """Such as `▲ 1.2`."""
    fate: str


def edit_line(trend: EditTrend, metric: str) -> EditLine:
    size = signed(abs(trend.rise or 0), metric).lstrip("+")
    way, move = "", ""
    if trend.rise and size.strip("0."):
        way, move = ("rising", f"▲ {size}") if trend.rise > 0 else ("falling", f"▼ {size}")
    return EditLine(signed(trend.effects[-1], metric), way, move, _FATES[trend.state])
