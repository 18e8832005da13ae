"""Nights summed up as Markdown tables and a plot. Every interval is 95%."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from scipy.stats import binomtest

from benchmarks.search.worlds import SETTINGS, Outcome

Nights = dict[tuple[str, str], list[Outcome]]
"""By world and method, in order of seed."""

OURS, POOLED = "skillratchet", "skillratchet, pooled"
SKILLOPT, GEPA, GREEDY, FULL = "SkillOpt's gate", "GEPA", "GEPA, greedy", "Full McNemar"
COMPARED = OURS, POOLED, SKILLOPT, GEPA, GREEDY, FULL


def gain(night: Outcome) -> float:
    return night.curve[-1][1]


def false(night: Outcome) -> float:
    return night.false_promotions


def mean(values, places: int = 1, sign: str = "") -> str:
    margin = 1.96 * np.std(values, ddof=1) / np.sqrt(len(values))
    return f"{np.mean(values):{sign}.{places}f} ± {margin:.{places}f}"


def share(count: int, total: int) -> str:
    low, high = binomtest(count, total).proportion_ci(method="wilson")
    return f"{count / total:.1%} ({100 * low:.1f} to {100 * high:.1f})"


def per_candidate(nights: list[Outcome]) -> float:
    return sum(night.calls for night in nights) / sum(night.candidates for night in nights)


def ratio(
    above: list[Outcome], below: list[Outcome], measure: Callable[[list[Outcome]], float]
) -> str:
    """Seeds are resampled, with each one's two nights kept together."""
    draws = np.random.default_rng(0).integers(len(above), size=(2000, len(above)))
    ratios = [
        measure([above[n] for n in draw]) / max(1e-9, measure([below[n] for n in draw]))
        for draw in draws
    ]
    low, high = np.percentile(ratios, [2.5, 97.5])
    return f"{measure(above) / max(1e-9, measure(below)):.2f}x ({low:.2f} to {high:.2f})"


def table(header: list[str], rows: Iterator[list[object]]) -> str:
    lines = [" | ".join(map(str, ["", *row, ""])).strip() for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]]) + "\n"


def headline(nights: Nights) -> Iterator[list[object]]:
    design = {method: found for (world, method), found in nights.items() if world == "design"}

    def gains(found: list[Outcome]) -> float:
        return sum(map(gain, found))

    def falses(found: list[Outcome]) -> float:
        return sum(map(false, found))

    for ours, peer in ((OURS, SKILLOPT), (OURS, GEPA), (OURS, GREEDY), (POOLED, GREEDY)):
        yield [f"True gain: {ours} over {peer}", ratio(design[ours], design[peer], gains)]
    for peer in (SKILLOPT, GEPA, GREEDY):
        yield [f"False promotions: {peer} over {OURS}", ratio(design[peer], design[OURS], falses)]
    yield [
        f"Calls per candidate: {FULL} over {OURS}",
        ratio(design[FULL], design[OURS], per_candidate),
    ]


def by_world(nights: Nights, measure: Callable[[list[Outcome]], str]) -> str:
    worlds = dict.fromkeys(world for world, _ in nights)
    rows = (
        [
            SETTINGS[w].title,
            len(nights[w, OURS]),
            *(measure(nights[w, method]) for method in COMPARED),
        ]
        for w in worlds
    )
    return table(["World", "Nights", *COMPARED], rows)


def variants(nights: Nights) -> Iterator[list[object]]:
    for (world, method), found in nights.items():
        if method not in COMPARED:
            pairs = list(zip(found, nights[world, OURS], strict=False))
            changes = [
                mean([f(a) - f(b) for a, b in pairs], n, "+") for f, n in ((gain, 1), (false, 2))
            ]
            yield [
                method,
                len(found),
                *changes,
                ratio(found, nights[world, OURS][: len(found)], per_candidate),
            ]


def report(nights: Nights) -> Iterator[str]:
    if ("design", OURS) in nights:
        yield table(["Ratio", "Result"], headline(nights))
        yield table(
            ["Variant", "Nights", "True gain", "False promotions", "Calls per candidate"],
            variants(nights),
        )
    measures: dict[str, Callable[[list[Outcome]], str]] = {
        "True gain, in points": lambda found: mean([*map(gain, found)]),
        "False promotions a night": lambda found: mean([*map(false, found)], 2),
        "Calls per candidate": lambda found: f"{per_candidate(found):.0f}",
        "Edits with no true gain that were promoted": lambda found: share(
            sum(map(false, found)), sum(n.duds for n in found)
        ),
        "Nights that shipped a change": lambda found: share(
            sum(n.shipped for n in found), len(found)
        ),
    }
    for title, measure in measures.items():
        yield f"{title}:\n\n{by_world(nights, measure)}"


def plot(nights: Nights, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes, calls = figure.subplots(), np.arange(0, 5601, 50)
    colours = "#0072B2", "#56B4E9", "#D55E00", "#CC79A7", "#E69F00", "#666666"
    for method, colour, dashes in zip(
        COMPARED, colours, ("-", "--", "-.", ":", "--", "-"), strict=True
    ):
        curves = [np.array(night.curve) for night in nights["design", method]]
        gains = np.array([c[np.searchsorted(c[:, 0], calls, "right") - 1, 1] for c in curves])
        middle, margin = gains.mean(0), 1.96 * gains.std(0, ddof=1) / np.sqrt(len(gains))
        axes.plot(calls, middle, dashes, color=colour, label=method, linewidth=2)
        axes.fill_between(
            calls, middle - margin, middle + margin, color=colour, alpha=0.12, linewidth=0
        )
    axes.set(xlabel="Calls", ylabel="True gain, in points", xlim=(0, calls[-1]), ylim=(0, None))
    axes.set_title("Simulated agent, 200 validation cases; mean and 95% interval", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110, metadata={"Software": None})
