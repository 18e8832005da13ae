"""Nights summed up as Markdown tables. Every interval is 95%."""

from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter

import numpy as np
from scipy.stats import binomtest

from benchmarks.search.outcomes import Outcome
from benchmarks.search.worlds import SETTINGS

Nights = dict[tuple[str, str], list[Outcome]]
"""By world and method, in order of seed."""

POOL, SINGLY, SCORE_ROSE = "Pool", "One at a time", "Screen, score rose"
SKILLOPT, GEPA, GREEDY = PEERS = "SkillOpt's gate", "GEPA", "Greedy GEPA"
COMPARED = POOL, SINGLY, *PEERS, SCORE_ROSE


def column(nights: list[Outcome], name: str) -> np.ndarray:
    return np.array(list(map(attrgetter(name), nights)), float)


def mean(values, places: int = 1, sign: str = "") -> str:
    margin = 1.96 * np.std(values, ddof=1) / np.sqrt(len(values))
    return f"{np.mean(values):{sign}.{places}f} ± {margin:.{places}f}"


def share(count: int, total: int) -> str:
    if not total:
        return "none"
    low, high = binomtest(count, total).proportion_ci(method="wilson")
    return f"{count / total:.1%} ({100 * low:.1f} to {100 * high:.1f})"


def ratio(above: np.ndarray, below: np.ndarray) -> str:
    """Of two means. Seeds are resampled, with each one's two nights kept together."""
    draws = np.random.default_rng(0).integers(len(above), size=(2000, len(above)))
    ratios = above[draws].mean(1) / np.maximum(1e-9, below[draws].mean(1))
    low, high = np.percentile(ratios, [2.5, 97.5])
    return f"{above.mean() / max(1e-9, below.mean()):.2f}x ({low:.2f} to {high:.2f})"


def table(header: list[str], rows: Iterable[list[object]]) -> str:
    lines = [" | ".join(map(str, ["", *row, ""])).strip() for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]]) + "\n"


def worlds_of(nights: Nights) -> list[str]:
    return [world for world, method in nights if method == POOL]


def against_the_best_peer(nights: Nights) -> Iterator[list[object]]:
    for world in worlds_of(nights):
        ours = nights[world, POOL]
        peer = max(PEERS, key=lambda name: column(nights[world, name], "gain").mean())
        theirs = column(nights[world, peer], "gain")
        if SETTINGS[world].helping:
            gains = (ratio(column(ours, name), theirs) for name in ("gain", "draft_gain"))
            yield [SETTINGS[world].title, len(ours), peer, *gains]


def by_world(nights: Nights, measure: Callable[[list[Outcome]], str]) -> str:
    rows = (
        [SETTINGS[world].title, *(measure(nights[world, method]) for method in COMPARED)]
        for world in worlds_of(nights)
    )
    return table(["World", *COMPARED], rows)


def drafts(nights: Nights) -> Iterator[list[object]]:
    """Over the nights that end with a draft beyond the best."""
    groups = {SETTINGS[world].title: nights[world, POOL] for world in worlds_of(nights)}
    groups["All worlds"] = [night for found in groups.values() for night in found]
    for title, found in groups.items():
        if len(ended := [night for night in found if night.estimate is not None]) > 1:
            truth = column(ended, "draft_gain") - column(ended, "gain")
            covered = share(sum(night.covered for night in ended), len(ended))
            yield [title, len(ended), mean(column(ended, "estimate")), mean(truth), covered]


def variants(nights: Nights) -> Iterator[list[object]]:
    """Each against `one_at_a_time`, on the same seeds."""
    for (world, method), found in nights.items():
        if method not in COMPARED:
            plain = nights[world, SINGLY][: len(found)]
            changes = (
                mean(column(found[: len(plain)], name) - column(plain, name), places, "+")
                for name, places in (("gain", 1), ("false_promotions", 2))
            )
            yield [method, SETTINGS[world].title, len(plain), *changes]


def report(nights: Nights) -> Iterator[str]:
    header = ["World", "Nights", "Best peer", "Proven gain", "The draft's gain"]
    yield f"The pool against the best peer:\n\n{table(header, against_the_best_peer(nights))}"
    measures: dict[str, Callable[[list[Outcome]], str]] = {
        "True gain of the best, in points": lambda found: mean(column(found, "gain")),
        "False promotions a night": lambda found: mean(column(found, "false_promotions"), 2),
        "Useless edits in the best, of those kept": lambda found: (
            f"{mean(column(found, 'useless'))} of {column(found, 'kept').mean():.1f}"
        ),
        "Edits proposed": lambda found: f"{column(found, 'proposed').mean():.0f}",
        "Nights that shipped a change": lambda found: share(
            sum(night.shipped for night in found), len(found)
        ),
    }
    for title, measure in measures.items():
        yield f"{title}:\n\n{by_world(nights, measure)}"
    header = ["World", "Drafts", "Estimated gain", "True gain", "Interval covers it"]
    yield f"Drafts that were left unproven:\n\n{table(header, drafts(nights))}"
    header = ["Change", "World", "Nights", "True gain", "False promotions"]
    yield f"Changes to `one_at_a_time`:\n\n{table(header, variants(nights))}"
