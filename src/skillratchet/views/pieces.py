"""Parts that terminal views share. Users' text goes through `plain`, so it stays text."""

import re
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from skillratchet.contracts.decision import FamilyOutcome, Statistics
from skillratchet.contracts.errors import count, join_truncated
from skillratchet.contracts.objective import PASS_RATE
from skillratchet.contracts.reports import PairedOutcomes
from skillratchet.rules.verdicts import Change

Lines = Iterable[RenderableType]
GOOD, BAD, DOUBT = "bold green", "bold red", "bold yellow"
_MOST_ROWS = 30
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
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
            grid.add_row(plain(label), plain(value))
    return grid


def commands(purpose: str, lines: Sequence[str], style: str = "") -> Lines:
    """Each on a line of its own that is never broken, so that it can be pasted."""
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


def two_by_two(outcomes: PairedOutcomes) -> Table:
    return table(
        ["", "candidate passes", "candidate fails"],
        [
            [
                "parent passes",
                f"{outcomes.preserved_successes:,} preserved",
                count(outcomes.regressions, "regression"),
            ],
            [
                "parent fails",
                count(outcomes.repairs, "repair"),
                f"{outcomes.unresolved_failures:,} unresolved",
            ],
        ],
    )


def effect_facts(
    statistics: Statistics, parent: dict[str, float], candidate: dict[str, float]
) -> list[tuple[str, object]]:
    difference = Change(statistics.metric, 0, statistics.difference, statistics.interval).size()
    test = "none"
    if statistics.p_value is not None:
        units = count(statistics.cases, "case")
        if statistics.units < statistics.cases:
            names = ("family", "families") if statistics.unit == "family" else ("independent unit",)
            units += f" in {count(statistics.units, *names)}"
        method = METHODS[statistics.method]
        test = f"p = {statistics.p_value:.3g}, one-sided ({method}, {statistics.test}; {units})"
    rates = f"{parent[PASS_RATE]:.1%} to {candidate[PASS_RATE]:.1%}"
    return [("Pass rate", rates), ("Difference", difference), ("Test", test)]


def case_facts(repaired: list[str], regressed: list[str]) -> list[tuple[str, object]]:
    return [
        ("Repaired", join_truncated(repaired, 20)),
        ("Regressed", join_truncated(regressed, 20)),
    ]


def family_table(families: list[FamilyOutcome]) -> Lines:
    ranked = sorted(families, key=lambda family: -abs(family.gain))
    rows = [
        [f.family, f.cases, f.repairs, f.regressions, f.preserved_successes, f.unresolved_failures]
        for f in ranked[:_MOST_ROWS]
    ]
    if rows:
        yield ""
        yield table(
            ["family", "cases", "repairs", "regressions", "preserved", "unresolved"],
            rows,
            range(1, 6),
        )
    if len(ranked) > _MOST_ROWS:
        yield plain(
            f"The {len(ranked) - _MOST_ROWS:,} that changed least are in --format json.", "dim"
        )
