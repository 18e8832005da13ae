"""The data from which the page's script draws the grid of cases, and each case's dialog."""

import json
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

from skillratchet.base.shell_quoting import command, typed
from skillratchet.report import side_by_side
from skillratchet.report.case_model import CaseComparison, Cases
from skillratchet.report.report_model import ReportModel
from skillratchet.report.side_by_side import Piece
from skillratchet.report.terminal.pieces import visible

_CODES = {"repair": "+", "regression": "-", "preserved": "=", "unresolved": "x", "error": "!"}
_URGENCY = {"regression": 0, "error": 0, "repair": 0, "unresolved": 1, "preserved": 2}
_MARKS = {True: "p", False: "f", None: "n"}
_OUTPUT_ROOM, _CASE_ROOM = 4_000, 2_000
_MOST_CHARACTERS, MOST_PAIRS = 12_000_000, 20_000
"""Past either, further cells give the command that shows them, so that the page opens quickly."""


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
