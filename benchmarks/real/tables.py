"""Real nights as tables and a plot. Gains are true ones, in points over the first skill."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from operator import itemgetter
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.figures import share, table
from benchmarks.real.tasks import TASKS
from benchmarks.rivals import RIVALS, TITLES

BASELINE, OURS = "baseline", "skillratchet"
_DRAWS = 2000


def longest_nights(rows: list[dict]) -> dict[tuple, dict]:
    """One row for each night, by its identity."""
    return {identity(row): row for row in sorted(rows, key=itemgetter("budget"))}


def identity(row: dict) -> tuple:
    """A rival needs no end to plan for, so its shorter nights are the start of its longest."""
    planned_end = None if row["method"] in RIVALS else row["budget"]
    return row["task"], row["proposer"], row["method"], row["seed"], planned_end


class Nights:
    """Those with one proposer. Each counts once."""

    def __init__(self, rows: list[dict], proposer: str) -> None:
        self.start = {row["task"]: row["curve"][0][1] for row in rows if row["method"] == BASELINE}
        self._rows = defaultdict(list)
        for row in sorted(longest_nights(rows).values(), key=itemgetter("seed")):
            if row["proposer"] == proposer:
                self._rows[row["task"], row["method"]].append(row)
        self.tasks = [task for task in TASKS if self._rows[task, OURS] and self.rivals(task)]
        self.budgets = sorted({row["budget"] for t in self.tasks for row in self._rows[t, OURS]})

    def rivals(self, task: str) -> list[str]:
        return [name for name in RIVALS if self._rows[task, name]]

    def ours(self, task: str, budget: int) -> list[dict]:
        return [row for row in self._rows[task, OURS] if row["budget"] == budget]

    def gains(self, task: str, method: str, calls: int) -> list[float]:
        """Of what each night had after these calls, proven or not."""
        rows = self.ours(task, calls) if method == OURS else self._rows[task, method]
        return [self._gain(row, calls) for row in rows if row["budget"] >= calls]

    def shipped(self, task: str, budget: int) -> list[float]:
        return [self._gain(row, budget) * row["shipped"] for row in self.ours(task, budget)]

    def _gain(self, row: dict, calls: int) -> float:
        scores = [score for spent, score, _ in row["curve"] if spent <= calls]
        return scores[-1] - self.start[row["task"]] if scores else 0

    def drafts(self, task: str, calls: int) -> list[float]:
        """Of every night of ours that ran so long, whatever its budget."""
        return [self._gain(row, calls) for row in self._rows[task, OURS] if row["budget"] >= calls]

    def calls_to_gain(self, task: str, gain: float) -> float | None:
        """Where our mean draft first reaches it, on straight lines between the checkpoints."""
        calls = sorted({0, *(at for row in self._rows[task, OURS] for at, *_ in row["curve"])})
        for (start, low), (end, high) in pairwise((c, fmean(self.drafts(task, c))) for c in calls):
            if low < gain <= high:
                return start + (end - start) * (gain - low) / (high - low)
        return None

    def best_rival(self, task: str, calls: int) -> str:
        return max(self.rivals(task), key=lambda name: fmean(self.gains(task, name, calls)))

    def tasks_at(self, budget: int) -> list[str]:
        return [task for task in self.tasks if self.ours(task, budget)]

    def cells(self) -> list[tuple[str, int]]:
        return [(t, b) for t in self.tasks for b in self.budgets if self.ours(t, b)]


def _ratio(nights: Nights, budget: int, rivals: dict[str, str], *, proven: bool) -> str:
    """Of our gains' sum over some tasks, to that of each task's rival.

    A method has too few nights to show its own spread, so a task's methods share one estimate.
    """
    luck, means, draws = np.random.default_rng(0), np.zeros(2), np.zeros((2, _DRAWS))
    for task, rival in rivals.items():
        ours = nights.shipped(task, budget) if proven else nights.gains(task, OURS, budget)
        groups = [ours, *(nights.gains(task, name, budget) for name in nights.rivals(task))]
        freedom = sum(len(gains) - 1 for gains in groups if gains)
        squares = sum(np.var(gains) * len(gains) for gains in groups if gains)
        spread = np.sqrt(squares / luck.chisquare(freedom, _DRAWS)) if freedom else np.nan
        for side, gains in enumerate((ours, nights.gains(task, rival, budget))):
            means[side] += fmean(gains)
            draws[side] += luck.normal(fmean(gains), spread / np.sqrt(len(gains)), _DRAWS)
    if means[1] <= 0:
        return "It gains nothing"
    low, high = np.percentile(draws[0] / np.maximum(draws[1], 1e-9), [2.5, 97.5])
    interval = f"{low:.2f} to {high:.2f}" if -10 < low <= high < 10 else "too few nights to say"
    return f"{means[0] / means[1]:.2f}x ({interval})"


def _against_the_best(nights: Nights) -> Iterator[list[object]]:
    def ratios(budget: int, rivals: dict[str, str]) -> list[str]:
        return [_ratio(nights, budget, rivals, proven=proven) for proven in (False, True)]

    for budget in nights.budgets:
        best = {t: nights.best_rival(t, budget) for t in nights.tasks_at(budget)}
        for task, rival in best.items():
            calls = nights.calls_to_gain(task, fmean(nights.gains(task, rival, budget)))
            matched = f"{round(calls, -1):,.0f}" if calls else "Not reached"
            found = ratios(budget, {task: rival})
            yield [task.title(), f"{budget:,}", TITLES[rival], *found, matched]
        yield ["All", f"{budget:,}", "The best at each", *ratios(budget, best), ""]


def _against_each(nights: Nights) -> Iterator[list[object]]:
    def shipped(name: str, budget: int) -> str:
        tasks = [t for t in nights.tasks_at(budget) if nights.gains(t, name, budget)]
        return _ratio(nights, budget, dict.fromkeys(tasks, name), proven=True) if tasks else ""

    for name, title in TITLES.items():
        yield [title, *(shipped(name, budget) for budget in nights.budgets)]


def _gains(nights: Nights) -> Iterator[list[object]]:
    """Each night's own."""
    for task, budget in nights.cells():
        found = [nights.shipped(task, budget)]
        found += [nights.gains(task, name, budget) for name in (OURS, *RIVALS)]
        listed = (", ".join(str(round(gain)) for gain in gains) for gains in found)
        yield [task.title(), f"{budget:,}", *listed]


def _intervals(nights: Nights) -> str:
    rows = [row for cell in nights.cells() for row in nights.ours(*cell) if row.get("interval")]
    gains = ((row["curve"][-1][1] - nights.start[row["task"]]) / 100 for row in rows)
    covered = sum(
        r["interval"][0] <= g <= r["interval"][1] for r, g in zip(rows, gains, strict=True)
    )
    return (
        f"The draft's interval covers its true gain: {share(covered, len(rows))} of {len(rows)}.\n"
    )


def report(rows: list[dict]) -> Iterator[str]:
    for proposer in sorted({row["proposer"] for row in rows} - {None}):
        if (nights := Nights(rows, proposer)).tasks:
            yield f"With the {proposer} proposer:\n"
            header = ["Task", "Calls", "We ship", "Our draft", *TITLES.values()]
            yield table(header, _gains(nights))
            header = ["Task", "Calls", "Best rival", "Our draft against it", "What we ship"]
            yield table([*header, "Calls to match it"], _against_the_best(nights))
            header = [f"What we ship against it, {budget:,} calls" for budget in nights.budgets]
            yield table(["Rival, over all tasks", *header], _against_each(nights))
            yield _intervals(nights)


def plot(nights: Nights, checkpoints: list[int], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9.6, 3.6), layout="constrained")
    panels = np.atleast_1d(figure.subplots(1, len(nights.tasks), sharey=True))
    styles = zip(RIVALS, ("#E69F00", "#CC79A7", "#D55E00", "#666666"), "s^vD", strict=True)
    styles = {name: {"color": colour, "marker": marker} for name, colour, marker in styles}
    for axes, task in zip(panels, nights.tasks, strict=True):
        for name in nights.rivals(task):
            gains = [0, *(fmean(nights.gains(task, name, calls)) for calls in checkpoints)]
            axes.plot([0, *checkpoints], gains, ms=4, lw=1, label=TITLES[name], **styles[name])
        drafts = [0, *(fmean(nights.drafts(task, calls)) for calls in checkpoints)]
        axes.plot([0, *checkpoints], drafts, "--", color="#0072B2", lw=2, label="Our draft")
        shipped = [fmean(nights.shipped(task, budget)) for budget in nights.budgets]
        axes.plot(nights.budgets, shipped, "o", color="#0072B2", ms=9, label="We ship, proven")
        axes.set(xlabel="Calls", title=task.title())
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("True gain, in points")
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False
    )
    figure.savefig(path, dpi=110, metadata={"Software": None})
