"""The report as one HTML file that needs no network.

Jinja escapes all text, and the scripts set only `textContent`.
"""

import base64
import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup, escape

from skillratchet.base.phrases import count, dollars, format_number
from skillratchet.contracts.events import ProposalRefused
from skillratchet.experiment.metric_text import amount, level
from skillratchet.report.page import charts
from skillratchet.report.page.case_grid import grid_data
from skillratchet.report.report_model import ReportModel
from skillratchet.report.sentences import sections
from skillratchet.report.sentences.decisions import final_verdict, plain_in_hindsight, worded
from skillratchet.report.sentences.headline import headline, spent_in_words
from skillratchet.report.terminal.pieces import METHODS, visible


@dataclass(frozen=True, kw_only=True)
class Page:
    """A template that extends `base.html`, and all that goes into it."""

    template: str
    values: Mapping[str, Any]
    styles: Sequence[str] = ("report.css",)
    scripts: Sequence[str] = ()
    filters: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    is_served: bool = False
    """A page may fetch from its own server. A file may fetch nothing."""


def html(model: ReportModel) -> str:
    return fill(report_page(model))


def report_page(model: ReportModel) -> Page:
    objective, metric, test = model.objective, model.objective.primary_metric, model.state.verdict
    return Page(
        template="report.html",
        scripts=["links.js", "dialog.js", "grid.js"],
        filters={
            "change": partial(amount, metric=metric),
            "score": partial(level, metric=metric),
            "worded": partial(worded, objective=objective),
            "in_hindsight": partial(plain_in_hindsight, objective),
            "method_name": METHODS.__getitem__,
            "dollars": dollars,
            "spent": spent_in_words,
            "with_code": _with_code,
        },
        values={
            "model": model,
            "state": model.state,
            "audit": model.audit,
            "top": headline(model),
            "words": sections,
            "final": test and final_verdict(objective, test),
            "refused": model.state.noted(ProposalRefused),
            "draft": model.draft and sections.draft_sentences(model.draft, metric),
            "fates": sections.FATES,
            "pool_tally": sections.tally(model.edits),
            "pool_notes": sections.edit_notes(model.edits, metric, len(model.edits)),
            "pool_chart": charts.edit_effects(model),
            "effects": charts.candidate_effects(model),
            "curve": charts.score_curve(model),
            "compared": {each.id for each in model.cases.comparisons},
            "grid": grid_data(model),
        },
    )


def fill(page: Page) -> str:
    script = "\n".join(map(_asset, page.scripts))
    return load_template(page.template, **page.filters).render(
        **page.values,
        is_served=page.is_served,
        style="\n".join(map(_asset, page.styles)),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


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
