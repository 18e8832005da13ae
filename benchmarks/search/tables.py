"""Simulated nights, summed up as tables."""

from collections.abc import Iterator
from operator import attrgetter

import numpy as np

from benchmarks.figures import mean, ratio, share, table
from benchmarks.rivals import RIVALS, TITLES
from benchmarks.search.outcomes import Outcome
from benchmarks.search.worlds import SETTINGS

Nights = dict[tuple[str, str], list[Outcome]]
"""By world and method, in order of seed."""

OURS = "skillratchet"
METHODS = OURS, *RIVALS
FOR_INTERVALS = "train-8", "train-200"
"""Worlds in which only the product runs."""


def column(nights: list[Outcome], name: str) -> np.ndarray:
    return np.array(list(map(attrgetter(name), nights)), float)


def _worlds(nights: Nights, *, helping: bool) -> list[str]:
    rivalled = (world for world, method in nights if method == METHODS[-1])
    return [world for world in rivalled if bool(SETTINGS[world].helping) == helping]


def against_the_best_rival(nights: Nights) -> Iterator[list[object]]:
    for world in _worlds(nights, helping=True):
        ours = nights[world, OURS]
        name = max(RIVALS, key=lambda name: column(nights[world, name], "gain").mean())
        both = ours, nights[world, name]
        yield [
            f"{SETTINGS[world].title} ({len(ours)})",
            TITLES[name],
            " / ".join(f"{column(each, 'gain').mean():.1f}" for each in both),
            *(
                ratio(column(ours, own), column(both[1], "gain"))
                for own in ("gain", "shipped_gain")
            ),
            " / ".join(f"{column(each, 'useless').mean():.1f}" for each in both),
        ]


def _share(nights: list[Outcome], name: str) -> str:
    known = [value for night in nights if (value := getattr(night, name)) is not None]
    return share(sum(known), len(known))


def where_nothing_helps(nights: Nights) -> Iterator[list[object]]:
    for world in _worlds(nights, helping=False):
        ours = nights[world, OURS]
        rivals = [column(nights[world, name], "shipped").mean() for name in RIVALS]
        theirs = f"{min(rivals):.0%} to {max(rivals):.0%}"
        title = f"{SETTINGS[world].title} ({len(ours)})"
        yield [title, _share(ours, "shipped"), _share(ours, "likely"), theirs]


def intervals(nights: Nights) -> Iterator[list[object]]:
    groups = {SETTINGS[w].title: nights[w, OURS] for w in FOR_INTERVALS if (w, OURS) in nights}
    groups["All worlds"] = [n for key, found in nights.items() if key[1] == OURS for n in found]
    for title, found in groups.items():
        yield [title, sum(night.covered is not None for night in found), _share(found, "covered")]


def forecasts(nights: Nights) -> Iterator[list[object]]:
    tested = [night for found in nights.values() for night in found if night.forecast is not None]
    for low, high in ((0, 0.4), (0.4, 0.7), (0.7, 1.01)):
        if found := [night for night in tested if low <= night.forecast < high]:
            yield [f"{column(found, 'forecast').mean():.0%}", len(found), _share(found, "shipped")]


def report(nights: Nights) -> Iterator[str]:
    header = ["World (nights)", "Best rival", "Points: draft / rival", "The draft", "What ships"]
    yield table([*header, "Useless edits: ours / rival"], against_the_best_rival(nights))
    gains = (
        [SETTINGS[world].title, *(mean(column(nights[world, each], "gain")) for each in METHODS)]
        for world in _worlds(nights, helping=True)
    )
    yield table(["World", "Our draft", *TITLES.values()], gains)
    header = ["World (nights)", "We ship", "We say likely", "Rivals ship"]
    yield table(header, where_nothing_helps(nights))
    yield table(["World", "Drafts with an interval", "It covers the true gain"], intervals(nights))
    yield table(["Chance of shipping, as forecast", "Nights", "Shipped"], forecasts(nights))
