"""How often a judge's taste or noise proves an edit, with and without the control for length.

The replies are synthetic and the judge is a simulation. The excerpts and the control are the real
ones. An edit is proven, or shown worse, by McNemar's exact test at one-sided 5%.
"""

import random
from dataclasses import dataclass
from functools import cache
from statistics import fmean

from skillratchet.contracts.calls import Criterion
from skillratchet.stats.mcnemar import mcnemar
from skillratchet.trials.graders.grader import Grade
from skillratchet.trials.length_control import (
    Look,
    controlled,
    excerpt,
    is_much_longer,
    next_look,
    short_as_shown,
)

CASES, RUNS, ALPHA = 100, 400, 0.05
CRITERION, POINT = "Is accurate", "A fee of 4% falls due after thirty days."
RIGHT_PASSES = 0.95
_PADDING = " ".join(f"Point {n} of the terms was also looked at." for n in range(10, 30))
_WRONG, _RIGHT = "The invoice is late, and that is all.", f"The invoice is late. {POINT}"


@dataclass(frozen=True)
class Scenario:
    name: str
    wrong_passes: tuple[float, float]
    """How often the judge passes a wrong reply that is short, and one that is long."""
    repairs: float = 0
    """The share of the cases that only the long reply gets right. Half are right on both sides."""
    quotes: float = 1
    """How often the judge's evidence quotes the passage that it rests on."""
    quotes_padding: bool = False
    """Whether it gives the padding as its evidence for a wrong reply."""


SCENARIOS = (
    Scenario("Padding; wrong replies pass 5% if short, 50% if long", (0.05, 0.5)),
    Scenario("Padding; 20% and 100%", (0.2, 1)),
    Scenario("Padding; 30% and 65%", (0.3, 0.65)),
    Scenario("Padding that the judge quotes; 5% and 50%", (0.05, 0.5), quotes_padding=True),
    Scenario("Padding that the judge quotes; 30% and 65%", (0.3, 0.65), quotes_padding=True),
    Scenario("Padding; 20% at any length", (0.2, 0.2)),
    Scenario("20 points more are right, in more words; 5% at any length", (0.05, 0.05), 0.2),
    Scenario("The same, and half of the evidence quotes nothing", (0.05, 0.05), 0.2, 0.5),
)
_excerpt = cache(excerpt)


def pair(scenario: Scenario, luck: random.Random) -> tuple[int, int, int]:
    """The long reply's gain as first judged, its gain after the control, and the extra calls."""

    def judge(reply: str) -> Grade:
        is_right, is_long = POINT in reply, is_much_longer(reply, _RIGHT)
        met = luck.random() < (RIGHT_PASSES if is_right else scenario.wrong_passes[is_long])
        reason = POINT if is_right and luck.random() < scenario.quotes else "Well put"
        if scenario.quotes_padding and not is_right:
            reason = _PADDING
        return Grade.of([Criterion(text=CRITERION, met=met, reason=reason)])

    draw = luck.random()
    short = _RIGHT if draw < 0.5 else _WRONG
    point = POINT if draw < 0.5 + scenario.repairs else ""
    long = f"The invoice is late. {_PADDING} {point} {_PADDING}"
    first, looks = (judge(long), judge(short)), dict[Look, list[Criterion]]()
    while look := next_look(*first, {CRITERION}, looks):
        evidence = tuple(c.reason for c in (*first[0].criteria, *looks.get("whole", ())) if c.met)
        cut = _excerpt(long, short, evidence, (CRITERION,))
        shown = {"cut": cut, "whole": long}.get(look)
        looks[look] = judge(shown or short_as_shown(short, cut, [CRITERION], looks)).criteria
    final = controlled(*first, looks)
    return first[0].passed - first[1].passed, final[0].passed - final[1].passed, len(looks)


def _rates(runs: list[list[int]]) -> str:
    """The shares of the runs that are called better and worse, given each pair's gain."""
    shares = (
        fmean(mcnemar(run.count(way), run.count(-way)).at_or_above <= ALPHA for run in runs)
        for way in (1, -1)
    )
    return " / ".join(f"{share:.1%}" for share in shares)


def main() -> None:
    print("| Edit and judge | Better / worse, judged once | With the control | Extra calls |")
    print("|---|---|---|---|")
    for scenario in SCENARIOS:
        luck = random.Random(scenario.name)
        runs = [[pair(scenario, luck) for _ in range(CASES)] for _ in range(RUNS)]
        first, final, calls = ([[each[n] for each in run] for run in runs] for n in range(3))
        extra = fmean(map(fmean, calls)) / 4
        print(f"| {scenario.name} | {_rates(first)} | {_rates(final)} | {extra:.0%} |")


if __name__ == "__main__":
    main()
