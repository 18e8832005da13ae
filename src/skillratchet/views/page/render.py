"""What goes into the report's page."""

import re
from functools import partial

from markupsafe import Markup, escape

from skillratchet.audit.story import Story
from skillratchet.contracts.events import ProposalRefused
from skillratchet.rules.check_words import worded
from skillratchet.rules.metrics import dollars
from skillratchet.rules.sentences import final_verdict, plain_in_hindsight
from skillratchet.rules.verdicts import amount, level
from skillratchet.views import pool, report_words
from skillratchet.views.headline import headline, spent_in_words
from skillratchet.views.page import charts
from skillratchet.views.page.grid import grid
from skillratchet.views.page.templates import Page, fill
from skillratchet.views.pieces import METHODS, visible


def _with_code(sentence: str) -> Markup:
    """The product's own sentences mark code with backticks."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(visible(sentence)))))


def report_page(story: Story) -> Page:
    objective, metric, test = story.objective, story.objective.primary_metric, story.state.verdict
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
            "story": story,
            "state": story.state,
            "audit": story.audit,
            "top": headline(story),
            "words": report_words,
            "final": test and final_verdict(objective, test),
            "refused": story.state.noted(ProposalRefused),
            "draft": story.draft and pool.draft_sentences(story.draft, metric),
            "fates": pool.FATES,
            "pool_tally": pool.tally(story.edits),
            "pool_notes": pool.edit_notes(story.edits, metric, len(story.edits)),
            "pool_chart": charts.edits(story),
            "effects": charts.effects(story),
            "curve": charts.curve(story),
            "compared": {each.id for each in story.cases.comparisons},
            "grid": grid(story),
        },
    )


def html(story: Story) -> str:
    return fill(report_page(story))
