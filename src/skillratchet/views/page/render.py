"""Filling the page's template. Jinja escapes all text; the script sets only `textContent`."""

import base64
import hashlib
from collections import Counter
from functools import partial
from importlib.resources import files
from typing import Any

import jinja2

from skillratchet.audit.story import Story
from skillratchet.contracts.errors import count
from skillratchet.contracts.events import ProposalRefused
from skillratchet.contracts.runs import Trial
from skillratchet.rules.metrics import format_number
from skillratchet.rules.verdicts import amount, level
from skillratchet.views import pool
from skillratchet.views.page import charts
from skillratchet.views.pieces import METHODS, visible

_CODES = {"repair": "+", "regression": "-", "preserved": "=", "unresolved": "x", "error": "!"}
_DIFF_LINES = 400


def _asset(name: str) -> str:
    return (files("skillratchet.views.page") / name).read_text(encoding="utf-8")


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


def html(story: Story) -> str:
    metric, script = story.objective.primary_metric, _asset("grid.js")
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: visible(value) if type(value) is str else value,
    )
    environment.globals["methods"] = METHODS
    environment.filters.update(
        change=partial(amount, metric=metric),
        score=partial(level, metric=metric),
        format_number=format_number,
        count=count,
        diff_lines=_diff_lines,
    )
    return environment.get_template("report.html").render(
        story=story,
        state=story.state,
        audit=story.audit,
        refused=story.state.noted(ProposalRefused),
        draft=story.draft and pool.draft_sentences(story.draft, metric).replace("`", ""),
        edit_rows=pool.edit_rows(story.edits, metric, len(story.edits)),
        edit_notes=pool.edit_notes(story.edits, metric, len(story.edits)),
        effects=charts.effects(story),
        curve=charts.curve(story),
        grid=_grid(story),
        style=_asset("report.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
