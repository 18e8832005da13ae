"""What `view` shows: the report under a live strip, and the table of several workspaces."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from typing import NamedTuple

import jinja2

from skillratchet.base.phrases import count
from skillratchet.contracts.progress import EditTrend, SearchStanding
from skillratchet.report.page.render import Page, fill, report_page
from skillratchet.report.report_model import ReportModel
from skillratchet.report.sentences import activity
from skillratchet.report.sentences.activity import Presence
from skillratchet.report.sentences.headline import Headline, headline
from skillratchet.report.terminal.pieces import visible

# Each edit's effect over its rounds, as a small line. All share one scale, and end together.


class Sparkline(NamedTuple):
    """In a box of 100 by 100, in which up is for the better."""

    points: str
    end: float
    """The height of the last point."""
    zero: float


def sparklines(trends: Sequence[EditTrend]) -> list[Sparkline]:
    everything = [0, *(gain for trend in trends for gain in trend.gains)]
    low, high = min(everything), max(everything)
    step = 100 / max([1, *(len(trend.gains) - 1 for trend in trends)])

    def height(gain: float) -> float:
        return round(100 * (high - gain) / (high - low), 1) if high > low else 50

    def points(gains: list[float]) -> str:
        places = ((100 - step * age, height(gain)) for age, gain in enumerate(reversed(gains)))
        return " ".join(f"{x:.1f},{y}" for x, y in places)

    return [Sparkline(points(each.gains), height(each.gains[-1]), height(0)) for each in trends]


# What `view` shows: the report under a live strip, and the table of several workspaces.
#
# A report is slow to make and a strip is quick. So a report is made with a slot, and each answer
# puts a fresh strip in it.

_SLOT = "<!-- live -->"
"""Users' text is escaped, so it cannot hold this."""
_LEADING, _TRAILING = 5, 3
_STATES = {
    "optimizing": "Open",
    "plateau": "Stopped at a plateau",
    "stopped": "Stopped",
    "test_failed": "Finished",
    "finalized": "Finished",
}


@dataclass(frozen=True, kw_only=True)
class Sight:
    """A workspace as it was last read."""

    name: str
    state: str
    html: str
    version: str
    """Differs whenever `html` does."""
    message: str = ""
    """Why there is no report."""
    headline: Headline | None = None
    standing: SearchStanding | None = None
    """None once the final test has spoken, and where the audit found damage."""
    last_entry: float | None = None
    """When the ledger last grew, in Unix seconds."""
    is_behind: bool = False
    """Whether a later reading failed."""


class WorkspaceRow(NamedTuple):
    link: str
    sight: Sight
    presence: Presence


def report(
    name: str, story: ReportModel, standing: SearchStanding | None, last_entry: str
) -> Sight:
    html = _served(replace(report_page(story), template="live.html"))
    try:
        written = datetime.fromisoformat(last_entry).timestamp()
    except ValueError:
        written = None
    return Sight(
        name=name,
        state=_STATES[story.state.status],
        html=html,
        version=_version(html),
        headline=headline(story),
        standing=standing,
        last_entry=written,
    )


def notice(name: str, message: str, state: str = "Being read") -> Sight:
    """In the place of a report."""
    html = _plain_page(name, message)
    return Sight(name=name, state=state, html=html, version=_version(html), message=message)


def page(sight: Sight, presence: Presence, *, has_table: bool) -> str:
    return sight.html.replace(_SLOT, strip(sight, presence, has_table=has_table), 1)


def strip(sight: Sight, presence: Presence, *, has_table: bool) -> str:
    standing = sight.standing
    shown = activity.extremes(standing, _LEADING, _TRAILING) if standing else []
    return _fragment("strip.html").render(
        sight=sight,
        presence=presence,
        has_table=has_table,
        edits=list(zip(shown, sparklines(shown), strict=True)),
    )


def table_page(rows: Sequence[WorkspaceRow]) -> str:
    return _plain_page(count(len(rows), "experiment"), "").replace(_SLOT, table(rows), 1)


def table(rows: Sequence[WorkspaceRow]) -> str:
    return _fragment("workspaces.html").render(rows=rows)


def _plain_page(title: str, message: str) -> str:
    return _served(Page(template="notice.html", values={"title": title, "message": message}))


def _served(page: Page) -> str:
    scripts, styles = [*page.scripts, "morph.js", "live.js"], [*page.styles, "live.css"]
    return fill(replace(page, is_served=True, scripts=scripts, styles=styles))


def _version(html: str) -> str:
    return hashlib.sha256(html.encode(errors="replace")).hexdigest()[:16]


@cache
def _fragment(name: str) -> jinja2.Template:
    """Compiled once, since it is filled every second."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: visible(value) if type(value) is str else value,
    )
    environment.filters.update(count=count, moment=activity.moment)
    return environment.get_template(name, globals={"activity": activity})
