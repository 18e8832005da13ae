"""What goes into the report's page."""

from collections import Counter
from functools import partial
from typing import Any

from skillratchet.audit.story import Story
from skillratchet.contracts.events import ProposalRefused
from skillratchet.contracts.runs import Trial
from skillratchet.rules.verdicts import amount, level
from skillratchet.views import pool
from skillratchet.views.page import charts
from skillratchet.views.page.templates import Page, fill
from skillratchet.views.pieces import METHODS, visible

_CODES = {"repair": "+", "regression": "-", "preserved": "=", "unresolved": "x", "error": "!"}
_DIFF_LINES = 400


def _grid(story: Story) -> dict[str, Any]:
    """One character for each cell, and each distinct text once. Cases that changed go first."""
    changes = Counter(
        case
        for entry in story.entries
        for case, how in entry.outcomes.items()
        if how in ("repair", "regression")
    )
    cases = sorted(story.families, key=lambda case: (case in story.train, -changes[case], case))
    texts: dict[str, int] = {}

    def side(trial: Trial) -> list[object]:
        text = trial.output if trial.error is None else trial.error
        return [trial.passed, None if text is None else texts.setdefault(visible(text), len(texts))]

    columns = [
        {
            "id": entry.id,
            "result": entry.result,
            "cells": "".join(_CODES.get(entry.outcomes.get(case, ""), ".") for case in cases),
            "trials": {
                position: [[side(a), side(b)] for a, b in entry.trials[case]]
                for position, case in enumerate(cases)
                if case in entry.trials
            },
        }
        for entry in story.entries
        if entry.outcomes
    ]
    rows = [
        [visible(case), visible(story.families[case] or ""), case in story.train] for case in cases
    ]
    return {"cases": rows, "columns": columns, "texts": list(texts), "withText": story.with_text}


def _diff_lines(patch: str) -> list[tuple[str, str]]:
    lines = [
        line for line in patch.splitlines() if not line.startswith(("index ", "--- a/", "+++ b/"))
    ]
    kinds = {"+": "add", "-": "del", "@": "hunk", "d": "file"}
    listed = [(kinds.get(line[:1], ""), line) for line in lines[:_DIFF_LINES]]
    return listed + [("hunk", "The rest is left out; `diff` gives all of it.")] * (
        len(lines) > _DIFF_LINES
    )


def report_page(story: Story) -> Page:
    metric = story.objective.primary_metric
    return Page(
        template="report.html",
        scripts=["grid.js"],
        filters={
            "change": partial(amount, metric=metric),
            "score": partial(level, metric=metric),
            "method_name": METHODS.__getitem__,
            "diff_lines": _diff_lines,
        },
        values={
            "story": story,
            "state": story.state,
            "audit": story.audit,
            "refused": story.state.noted(ProposalRefused),
            "draft": story.draft and pool.draft_sentences(story.draft, metric).replace("`", ""),
            "edit_rows": pool.edit_rows(story.edits, metric, len(story.edits)),
            "edit_notes": pool.edit_notes(story.edits, metric, len(story.edits)),
            "effects": charts.effects(story),
            "curve": charts.curve(story),
            "grid": _grid(story),
        },
    )


def html(story: Story) -> str:
    return fill(report_page(story))
