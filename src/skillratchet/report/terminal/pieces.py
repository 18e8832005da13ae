"""Parts that terminal views share. Users' text goes through `plain`, so it stays text."""

import re
from collections.abc import Iterable, Mapping, Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from skillratchet.base.phrases import clip, count, join_truncated
from skillratchet.contracts.decision import FamilyOutcome, Statistics
from skillratchet.contracts.objective import PASS_RATE
from skillratchet.contracts.outputs import CandidateSummary
from skillratchet.contracts.runs import PairedOutcomes
from skillratchet.experiment.metric_text import level
from skillratchet.report.sentences.decisions import STATUS_WORDS, UNDECIDED

Lines = Iterable[RenderableType]
GOOD, BAD, DOUBT = "bold green", "bold red", "bold yellow"
_MOST_ROWS = 30
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_STYLES = {"accepted": "green", "rejected": "red", "withdrawn": "dim"}
METHODS = {
    "mcnemar": "McNemar",
    "sign_flip": "sign-flip",
    "within_case_permutation": "within-case permutation",
    "bootstrap": "bootstrap",
}


def visible(text: str) -> str:
    """Escape codes and direction overrides, spelled out so that a terminal does not obey them."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def plain(text: object, style: str = "") -> Text:
    return Text(visible(str(text)), style)


def facts(*rows: tuple[str, object]) -> Table:
    """Labelled values. A row whose value is empty is left out."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for label, value in rows:
        if value not in (None, ""):
            grid.add_row(plain(label), value if isinstance(value, Text) else plain(value))
    return grid


def commands(purpose: str, lines: Sequence[str], style: str = "") -> Lines:
    """Each command on a line of its own that is never broken, so that it can be pasted."""
    if lines:
        yield ""
        yield plain(purpose, style)
        yield from (plain(f"  {line}", "cyan") for line in lines)


def table(
    header: Sequence[str], rows: Iterable[Sequence[object]], numeric: Iterable[int] = ()
) -> Table:
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    right = set(numeric)
    for position, name in enumerate(header):
        result.add_column(
            plain(name), justify="right" if position in right else "left", overflow="fold"
        )
    for row in rows:
        result.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    return result


def paragraph(text: object, style: str = "") -> RenderableType:
    """Sentences, broken between words at the terminal's width."""
    return Group(plain(text, style))


def details(*rows: tuple[str, object]) -> Table:
    """`facts` for the second look: statistics and fingerprints."""
    grid = facts(*rows)
    grid.columns[1].style = "dim"
    return grid


def candidate_list(candidates: Sequence[CandidateSummary]) -> Table:
    """Each idea, and under it what became of it."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for each in candidates:
        word, style = STATUS_WORDS.get(each.status, each.status), _STYLES.get(each.status, "yellow")
        grid.add_row(each.candidate_id, plain(word, style), plain(clip(each.hypothesis, 240)))
        if result := each.result or UNDECIDED.get(each.status):
            grid.add_row("", "", plain(result, "italic"))
    return grid


def metric_list(metrics: Mapping[str, float]) -> str:
    """All the metrics but the pass rate, which a view states in a sentence."""
    others = {name: value for name, value in metrics.items() if name != PASS_RATE}
    return ", ".join(f"{name} {level(value, name)}" for name, value in others.items())


def unchanged(outcomes: PairedOutcomes, unit: str) -> tuple[str, object]:
    passing, failing = outcomes.preserved_successes, outcomes.unresolved_failures
    return (
        "Unchanged",
        f"{count(passing, unit)} passed both times, and {failing:,} failed both times",
    )


def test_fact(statistics: Statistics) -> tuple[str, object]:
    if statistics.p_value is None:
        return "Test", "none"
    units = count(statistics.cases, "case")
    if statistics.units < statistics.cases:
        names = ("family", "families") if statistics.unit == "family" else ("independent unit",)
        units += f" in {count(statistics.units, *names)}"
    method = METHODS[statistics.method]
    return "Test", f"p = {statistics.p_value:.3g}, one-sided ({method}, {statistics.test}; {units})"


def case_facts(repaired: list[str], regressed: list[str], unit: str) -> list[tuple[str, object]]:
    """A case that has several trials can get better without being fixed."""
    better, worse = ("fixed", "broken") if unit == "case" else ("better", "worse")
    return [
        (f"Cases {better}", join_truncated(repaired, 20)),
        (f"Cases {worse}", join_truncated(regressed, 20)),
    ]


def family_table(families: list[FamilyOutcome], unit: str) -> Lines:
    ranked = sorted(families, key=lambda family: -abs(family.gain))
    rows = [
        [f.family, f.cases, f.repairs, f.regressions, f.preserved_successes, f.unresolved_failures]
        for f in ranked[:_MOST_ROWS]
    ]
    if rows:
        yield ""
        yield table(
            ["family", "cases", f"{unit}s fixed", "broken", "still pass", "still fail"],
            rows,
            range(1, 6),
        )
    if len(ranked) > _MOST_ROWS:
        yield plain(
            f"The {len(ranked) - _MOST_ROWS:,} that changed least are in --format json.", "dim"
        )
