"""The pages of `view`: the report under a live strip, and the table of several workspaces.

A report is slow to make and a strip is quick. So a report is made with a slot, and each answer puts
a fresh strip in that slot.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache, cached_property, partial
from typing import NamedTuple

from skillratchet.base.phrases import count
from skillratchet.contracts.calls import EditTrend, SearchStanding
from skillratchet.experiment.metric_text import unit_of
from skillratchet.report.page.render import assets, html, load_template
from skillratchet.report.report_model import ReportModel
from skillratchet.report.sentences import activity
from skillratchet.report.sentences.activity import Presence
from skillratchet.report.sentences.headline import Headline, headline

_SLOT = "<!-- live -->"
"""Users' text is escaped, so it cannot hold this."""
_fragment = cache(partial(load_template, moment=activity.moment, unit_of=unit_of))
"""Compiled once, since a fragment is filled every second."""
_LEADING, _TRAILING = 5, 3
_STATES = {
    "optimizing": "Open",
    "plateau": "Stopped at a plateau",
    "stopped": "Stopped",
    "test_failed": "Finished",
    "finalized": "Finished",
}


@dataclass(frozen=True, kw_only=True)
class PageSnapshot:
    """A workspace's page, as of the last time that it was read."""

    name: str
    state: str
    html: str
    message: str = ""
    """Why there is no report."""
    headline: Headline | None = None
    standing: SearchStanding | None = None
    """None once the final test has a verdict, and where the audit found damage."""
    last_entry: float | None = None
    """When the ledger last grew, in Unix seconds."""
    is_behind: bool = False
    """Whether a later reading failed."""

    @cached_property
    def version(self) -> str:
        return hashlib.sha256(self.html.encode(errors="replace")).hexdigest()[:16]


class WorkspaceRow(NamedTuple):
    link: str
    snapshot: PageSnapshot
    presence: Presence


def report(
    name: str, model: ReportModel, standing: SearchStanding | None, last_entry: str
) -> PageSnapshot:
    try:
        written = datetime.fromisoformat(last_entry).timestamp()
    except ValueError:
        written = None
    return PageSnapshot(
        name=name,
        state=_STATES[model.state.status],
        html=html(model, is_served=True),
        headline=headline(model),
        standing=standing,
        last_entry=written,
    )


def notice(name: str, message: str, state: str = "Being read") -> PageSnapshot:
    """A page with only a message, in the place of a report."""
    return PageSnapshot(name=name, state=state, html=_plain_page(name, message), message=message)


def page(snapshot: PageSnapshot, presence: Presence, *, has_table: bool) -> str:
    return snapshot.html.replace(_SLOT, strip(snapshot, presence, has_table=has_table), 1)


def strip(snapshot: PageSnapshot, presence: Presence, *, has_table: bool) -> str:
    standing = snapshot.standing
    shown = activity.extremes(standing, _LEADING, _TRAILING) if standing else []
    return _fragment("strip.html").render(
        activity=activity,
        snapshot=snapshot,
        presence=presence,
        has_table=has_table,
        edits=list(zip(shown, _sparklines(shown), strict=True)),
    )


def table_page(rows: Sequence[WorkspaceRow]) -> str:
    return _plain_page(count(len(rows), "experiment"), "").replace(_SLOT, table(rows), 1)


def table(rows: Sequence[WorkspaceRow]) -> str:
    return _fragment("workspaces.html").render(activity=activity, rows=rows)


class _Sparkline(NamedTuple):
    """In a box of 100 by 100, in which up is for the better."""

    points: str
    end: float
    """The height of the last point."""
    zero: float


def _sparklines(trends: Sequence[EditTrend]) -> list[_Sparkline]:
    """Each edit's effect over its rounds, as a small line. All share a scale and an end."""
    everything = [0, *(gain for trend in trends for gain in trend.gains)]
    low, high = min(everything), max(everything)
    step = 100 / max([1, *(len(trend.gains) - 1 for trend in trends)])

    def height(gain: float) -> float:
        return round(100 * (high - gain) / (high - low), 1) if high > low else 50

    def points(gains: list[float]) -> str:
        places = ((100 - step * age, height(gain)) for age, gain in enumerate(reversed(gains)))
        return " ".join(f"{x:.1f},{y}" for x, y in places)

    return [_Sparkline(points(each.gains), height(each.gains[-1]), height(0)) for each in trends]


def _plain_page(title: str, message: str) -> str:
    template = load_template("notice.html")
    return template.render(assets([], is_served=True), title=title, message=message)
