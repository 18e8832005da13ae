"""What the job says and whether it fails, given what `check` printed."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, Literal

_UNCHECKED = ("no_cases", "faulty")
_LONGEST_CAUSE = 4000


@dataclass(frozen=True)
class Outcome:
    verdict: str
    message: str
    markdown: str
    level: Literal["notice", "warning", "error"]
    """Of the annotation that carries the message. An error fails the job."""


def finished(result: dict[str, Any], markdown: str, *, is_strict: bool) -> Outcome:
    """`is_strict` says that a changed skill which was not checked fails the job."""
    has_unchecked = any(skill["reason"] in _UNCHECKED for skill in result["skipped"])
    verdict, markdown = result["verdict"] or "nothing_to_run", markdown.partition("\n")[2]
    if not result["passed"]:
        return Outcome(verdict, result["summary"], markdown, "error")
    if has_unchecked and is_strict:
        lead = "**The job fails, because a skill was not checked and `fail-unchecked` is set.**"
        return Outcome(verdict, result["summary"], f"{lead}\n\n{markdown}", "error")
    return Outcome(verdict, result["summary"], markdown, "warning" if has_unchecked else "notice")


def broken(error: dict[str, Any], *, lacks_secrets: bool, is_strict: bool) -> Outcome:
    """It fails the job, unless all that is wrong is a key that GitHub keeps from this run."""
    details = error.get("details") or {}
    is_expected = lacks_secrets and "missing_secret" in details and "faults" not in details
    lead = "Nothing was checked, so this is not a pass."
    if is_expected:
        lead += (
            " GitHub keeps the repository's secrets from forks and Dependabot, so the agent had no "
            "key. To get a verdict, a maintainer can read the change and push it to a branch of "
            "this repository."
        )
    cause = error["message"][:_LONGEST_CAUSE]
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", cause))])
    markdown = f"## Skill check: not checked\n\n{lead}\n\n{fence}text\n{cause}\n{fence}\n"
    fails = is_strict or not is_expected
    return Outcome("not_checked", f"{lead} {cause}", markdown, "error" if fails else "warning")
