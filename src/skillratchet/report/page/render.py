"""The report as one HTML file that needs no network.

Jinja escapes all text, and the scripts set only `textContent`.
"""

import base64
import hashlib
import json
import math
import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup, escape

from skillratchet.base.phrases import count, dollars, format_number
from skillratchet.base.shell_quoting import command, typed
from skillratchet.base.shortening import shortened
from skillratchet.contracts.events import ProposalRefused
from skillratchet.experiment.metric_text import RATES, amount, level
from skillratchet.gate.thresholds import sign_of
from skillratchet.report import side_by_side
from skillratchet.report.case_model import CaseComparison, Cases
from skillratchet.report.report_model import ReportModel
from skillratchet.report.sentences import sections
from skillratchet.report.sentences.changes import Change, worth_in_words
from skillratchet.report.sentences.decisions import final_verdict, plain_in_hindsight, worded
from skillratchet.report.sentences.headline import headline, spent_in_words
from skillratchet.report.sentences.sections import effect_of, ranked
from skillratchet.report.side_by_side import Piece
from skillratchet.report.terminal.pieces import METHODS, visible

_CODES = {"repair": "+", "regression": "-", "preserved": "=", "unresolved": "x", "error": "!"}
_URGENCY = {"regression": 0, "error": 0, "repair": 0, "unresolved": 1, "preserved": 2}
_MARKS = {True: "p", False: "f", None: "n"}
_OUTPUT_ROOM, _CASE_ROOM = 4_000, 2_000
_MOST_CHARACTERS, MOST_PAIRS = 12_000_000, 20_000
"""Past either, further cells give the command that shows them, so that the page opens quickly."""


def html(model: ReportModel, *, is_served: bool = False) -> str:
    objective, metric, test = model.objective, model.objective.primary_metric, model.state.verdict
    template = load_template(
        "report.html",
        change=partial(amount, metric=metric),
        score=partial(level, metric=metric),
        worded=partial(worded, objective=objective),
        in_hindsight=partial(plain_in_hindsight, objective),
        method_name=METHODS.__getitem__,
        dollars=dollars,
        spent=spent_in_words,
        worth_in_words=worth_in_words,
        shortened=shortened,
        with_code=_with_code,
    )
    return template.render(
        assets(["links.js", "dialog.js", "grid.js"], is_served=is_served),
        model=model,
        state=model.state,
        audit=model.audit,
        top=headline(model),
        words=sections,
        final=test and final_verdict(objective, test),
        refused=model.state.noted(ProposalRefused),
        pool_chart=ForestPlot(metric, [(e, effect_of(e.summary, metric)) for e in ranked(model)]),
        effects=candidate_effects(model),
        curve=score_curve(model),
        compared={each.id for each in model.cases.comparisons},
        grid=grid_data(model),
    )


def assets(scripts: list[str], *, is_served: bool) -> dict[str, Any]:
    """The values of `base.html`. A served page may fetch from its server, and a file may not."""
    styles = ["report.css", "live.css"] if is_served else ["report.css"]
    script = "\n".join(map(_asset, [*scripts, "morph.js", "live.js"] if is_served else scripts))
    return {
        "is_served": is_served,
        "style": "\n".join(map(_asset, styles)),
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }


def load_template(name: str, **filters: Callable[..., Any]) -> jinja2.Template:
    """A template of this package. It escapes markup, and spells out control characters."""
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: visible(value) if type(value) is str else value,
    )
    environment.filters.update(format_number=format_number, count=count, **filters)
    return environment.get_template(name)


def _asset(name: str) -> str:
    return (files("skillratchet.report.page") / name).read_text(encoding="utf-8")


def _with_code(sentence: str) -> Markup:
    """The product's own sentences mark code with backticks."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(visible(sentence)))))


# The data from which the page's script draws the grid of cases, and each case's dialog.


class _ValueTable:
    """Each distinct value once. The page refers to it by its position."""

    def __init__(self) -> None:
        self.positions: dict[Hashable, int] = {}
        self.characters = 0

    def add(self, value: Hashable) -> int:
        if value not in self.positions:
            self.positions[value] = len(self.positions)
            self.characters += len(json.dumps(value))
        return self.positions[value]

    def text(self, pieces: Sequence[Piece]) -> int:
        return self.add(tuple((piece.kind, visible(piece.text)) for piece in pieces))

    def row(self, row: side_by_side.SideRow) -> int:
        cells = ((cell.status, self.text(cell.pieces)) for cell in (row.before, row.after))
        return self.add((row.label, visible(row.about), row.differs, *cells))


def grid_data(model: ReportModel) -> dict[str, Any]:
    """The grid's JSON, with one character for each cell. Cases that changed go first."""
    cases, shared = model.cases, _ValueTable()
    changes = Counter(
        case
        for comparison in cases.comparisons
        for case, outcome in comparison.outcomes.items()
        if outcome in ("repair", "regression")
    )
    rows = sorted(cases.rows.values(), key=lambda row: (-changes[row.id], row.is_train, row.id))
    positions = {row.id: position for position, row in enumerate(rows)}
    details = _details(cases, shared)

    def texts(case_id: str) -> list[tuple[str, int]] | None:
        if not cases.is_readable(case_id):
            return None
        if not any(case_id in found for found in details.values()):
            return []
        shown = side_by_side.case_texts(cases.case(case_id), _CASE_ROOM)
        return [(label, shared.text(pieces)) for label, pieces in shown]

    return {
        "cases": [
            {
                "id": visible(row.id),
                "word": visible(typed(f"--case={row.id}")),
                "labels": [visible(label) for label in filter(None, [row.family, *row.tags])],
                "train": row.is_train,
                "texts": texts(row.id),
            }
            for row in rows
        ],
        "columns": [
            {
                "id": each.id,
                "result": each.result,
                "sides": each.sides,
                "cells": "".join(_CODES.get(each.outcomes.get(row.id, ""), ".") for row in rows),
                "verdicts": {positions[case]: marks for case, marks in _verdicts(each).items()},
                "trials": {positions[case]: found for case, found in details[each.id].items()},
                "show": visible(command("show", each.id, "--workspace", model.path)),
            }
            for each in cases.comparisons
        ],
        "shared": list(shared.positions),
        "whyNoText": _why_no_text(model),
        "whyNoInput": cases.why_texts_lack,
    }


def _verdicts(comparison: CaseComparison) -> dict[str, str]:
    """Two letters for each trial, where the cell's own character is not enough."""
    return {
        case: "".join(_MARKS[trial.passed] for pair in pairs for trial in pair)
        for case, pairs in comparison.pairs.items()
        if len(pairs) > 1 or comparison.outcomes.get(case) == "error"
    }


def _details(cases: Cases, shared: _ValueTable) -> dict[str, dict[str, list[int]]]:
    """Each cell's trials, as far as there is room.

    Changed cases come first. Among those, accepted candidates come first and then the latest.
    """
    columns = sorted(cases.comparisons, key=lambda each: each.result == "accepted")[::-1]
    cells = [
        (_URGENCY[outcome], comparison, case)
        for comparison in columns
        for case, outcome in comparison.outcomes.items()
        if cases.is_readable(case)
    ]
    found: dict[str, dict[str, list[int]]] = {each.id: {} for each in columns}
    pairs = 0
    for _, comparison, case in sorted(cells, key=lambda cell: cell[0]):
        if shared.characters > _MOST_CHARACTERS or pairs >= MOST_PAIRS:
            break
        trials = cases.trials(comparison, case)
        pairs += len(trials)
        found[comparison.id][case] = [
            shared.add(tuple(map(shared.row, side_by_side.rows_of(*pair, _OUTPUT_ROOM))))
            for pair in trials
        ]
    return found


def _why_no_text(model: ReportModel) -> tuple[str, str]:
    if model.is_damaged:
        return "The workspace is damaged, so no text is shown.", ""
    again = "report", "--workspace", model.path, "--output", "report.html", "--include-text"
    return (
        "This is a validation case, so its text is left out: an edit written after reading it "
        "could be tuned to it. To include it anyway:",
        visible(command(*again)),
    )


# Positions of the marks in the report's charts, as percentages. The page draws the marks itself, so
# that they fit any width and take its colours.


class Axis:
    """Up to six round ticks that cover the values, and span at least `least`."""

    def __init__(self, values: list[float], least: float) -> None:
        low = min(values)
        span = max(max(values) - low, least)
        unit = 10.0 ** math.floor(math.log10(span / 4))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= span / 4)
        first, last = math.floor(low / step + 1e-9), math.ceil((low + span) / step - 1e-9)
        self.ticks = [round(number * step, 12) for number in range(first, last + 1)]

    def at(self, value: float) -> float:
        return round(100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 2)


class ForestPlot:
    """Changes with their intervals, on one axis."""

    def __init__(
        self, metric: str, rows: list[tuple[Any, Change | None]], threshold: float | None = None
    ) -> None:
        self.metric, self.rows, self.threshold = metric, rows, threshold
        spans = [limit for _, change in rows if change for limit in _span(change)]
        self.axis = Axis([0, threshold or 0, *spans], 1e-6)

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
    return ForestPlot(objective.primary_metric, rows, needed) if rows else None


def score_curve(model: ReportModel) -> dict[str, Any] | None:
    """The best version's validation score against calls spent. None with too few points."""
    if len(model.curve) < 2:
        return None
    calls, scores = ([float(point[n]) for point in model.curve] for n in (0, 1))
    across, up = Axis(calls, 4), Axis(scores, max(0.04 * abs(scores[0]), 1e-6))
    points = [(across.at(x), round(100 - up.at(y), 2)) for x, y in zip(calls, scores, strict=True)]
    return {
        "path": f"M{points[0][0]} {points[0][1]}" + "".join(f"H{x}V{y}" for x, y in points[1:]),
        "across": [(across.at(tick), f"{tick:,.0f}") for tick in across.ticks],
        "up": [(round(100 - up.at(tick), 2), tick) for tick in up.ticks],
    }
