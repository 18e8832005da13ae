"""Telling a judge that gave no verdict from a reply that failed. promptfoo scores both as 0."""

import re
from typing import Any

from skillratchet.importers.interface import dig, text_of

# For CSV, and for versions without the `graderError` mark: how promptfoo's own reasons begin.
_NO_VERDICT = re.compile(
    r"API (?:call |response )?error\b|Moderation API error|No output$"
    r"|Could not (?:extract JSON from|perform remote grading)|Error parsing output"
    r"|Model grader produced a malformed|[\w-]+ produced malformed response"
)
_JUDGED = re.compile("rubric|graded|eval|fact|moderation|context-|relevance|similar")


def reads_as_outage(reason: str) -> bool:
    return bool(_NO_VERDICT.match(reason))


def judge_outage(grading: object, scorer: str | None) -> str | None:
    """Why a judge gave no verdict, if one that the row's result rests on did not.

    The row has no verdict even where another assertion failed. To keep an outage's failures and
    drop its passes would make that side look worse than it is.
    """
    parts = [grading, *(dig(grading, "componentResults") or [])]
    own = [part for part in parts if scorer and _metric(part) == scorer]
    return next(filter(None, map(_outage, own or parts)), None)


def _metric(part: object) -> Any:
    return dig(part, "assertion", "metric") or dig(part, "metadata", "assertionSet", "metric")


def _outage(part: object) -> str | None:
    reason = text_of(dig(part, "reason"))
    judged = _JUDGED.search(text_of(dig(part, "assertion", "type")))
    if dig(part, "metadata", "graderError") or (
        judged and not dig(part, "pass") and reads_as_outage(reason)
    ):
        return reason or "no reason given"
    return next(filter(None, map(_outage, dig(part, "componentResults") or [])), None)
