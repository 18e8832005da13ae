"""From findings to each criterion's verdict and the task's, and whether a change is trivial."""

import ast
import re
import warnings
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import ClassVar, NamedTuple

from skillratchet.base.model import Model
from skillratchet.base.phrases import count, join_truncated
from skillratchet.base.text import lines_of
from skillratchet.contracts import events
from skillratchet.contracts.clients import instruction_files
from skillratchet.contracts.events import Standing, Version
from skillratchet.gate.versions import Rules
from skillratchet.release.verify.verify_contracts import (
    CriterionResult,
    Inquiry,
    Triviality,
    Verdict,
    Verifying,
)

_MOST_FILES, _MOST_LINES = 1, 10
_PROSE = re.compile(
    r"\.(?:md|markdown|rst|adoc)$|^(?:readme|changelog|notice|authors)(?:\.txt)?$", re.IGNORECASE
)
_DIRECTIVE = re.compile(
    r"^#!|coding[:=]|go:\w|\+build|frozen_string_literal|@ts-|@jsx|syntax=|webpack"
)
_AT_RUNTIME = re.compile(
    r"\b(?:run ?time|browser|screenshot|click\w*|render\w*|runs?|running|execut\w+|starts?"
    r"|launch\w*|respond\w*|returns?|prints?|exits?|builds?|compiles?|deploy\w*|e2e|end-to-end|manual\w*"
    r"|playwright|selenium|tests? (?:\w+ )?pass\w*|page loads?)\b",
    re.IGNORECASE,
)


@dataclass
class Tasks:
    """The latest verdict on each criterion, for each version. A tick in the file proves nothing."""

    steps: ClassVar[dict[type[events.Assured], type[Model]]] = {events.CriteriaVerified: Verifying}
    results: dict[tuple[str, Version], dict[str, CriterionResult]] = field(default_factory=dict)
    runs: list[tuple[Version, Verifying]] = field(default_factory=list)
    met: bool = False
    """By the latest run's task."""

    def confirmed(self, task: str, version: Version) -> set[str]:
        return {key for key, r in self.results.get((task, version), {}).items() if r.confirmed}

    def apply(self, rules: Rules, step: Model, version: Version, subject: str) -> Standing:
        assert isinstance(step, Verifying)
        known = self.results.setdefault((step.task, version), {})
        known |= {key: outcome(inquiry) for key, inquiry in step.inquiries.items()}
        self.runs.append((version, step))
        verdicts = {known[key].verdict if key in known else "UNCLEAR" for key in step.criteria}
        confirmed = self.confirmed(step.task, version).intersection(step.criteria)
        self.met = bool(confirmed) and len(confirmed) == len(step.criteria)
        worst = "unclear" if "UNCLEAR" in verdicts else "unconfirmed"
        if "FAIL" in verdicts:
            worst = "failed"
        return Standing(
            version=version,
            subject=step.task,
            name=step.task,
            outcome="passed" if self.met else worst,
            met=self.met,
            message=(
                f"{step.task}: {len(confirmed)} of {len(step.criteria)} criteria are confirmed."
            ),
        )


def outcome(inquiry: Inquiry) -> CriterionResult:
    verdict, evidence, cause = _before_the_refuter(inquiry)
    refuter = inquiry.refuter
    if verdict == "PASS" and refuter is None:
        evidence += " No refuter looked, so this ticks nothing."
    elif verdict == "PASS" and refuter and refuter.error:
        verdict, cause = "UNCLEAR", "no_refutation"
        evidence = f"It seems to pass, but the refuter gave no answer: {refuter.error}."
    elif verdict == "PASS" and refuter and any(c.stands for c in refuter.citations):
        places = (
            f"{c.path}{f':{c.line}' if c.line else ''} {c.why or c.quote}".strip()
            for c in refuter.citations
            if c.stands
        )
        verdict, evidence = "FAIL", f"Refuted at {join_truncated(places)}"
        cause = "enumeration_undercovers" if inquiry.enumeration else "refuted"
    elif verdict == "PASS" and refuter and refuter.citations:
        dismissed = join_truncated(f"{c.path} ({c.note})" for c in refuter.citations)
        evidence += f" The refuter's citations did not stand: {dismissed}."
    return CriterionResult(
        **dict(inquiry),
        verdict=verdict,
        evidence=evidence,
        root_cause=cause,
        confirmed=verdict == "PASS" and refuter is not None,
    )


def needs_refuter(inquiry: Inquiry) -> bool:
    """Every claimed pass needs a refuter. So do violations, where its view is only recorded."""
    verdict, _, cause = _before_the_refuter(inquiry)
    return verdict == "PASS" or cause == "violations"


def _before_the_refuter(inquiry: Inquiry) -> tuple[Verdict, str, str | None]:
    listed, opinion = inquiry.enumeration, inquiry.verifier
    if listed and listed.status == "error":
        return "UNCLEAR", f"The enumeration gave no answer: {listed.error}.", "enumeration_error"
    if listed and listed.status == "violations":
        found = "; ".join(listed.violations[:10]) + ("; ..." if listed.count > 10 else "")
        return "FAIL", f"{count(listed.count, 'violation')}: {found}", "violations"
    if listed:
        return "PASS", "The enumeration found no violation.", None
    if opinion is None:
        return "UNCLEAR", "It has no `enumerate:` command, and no agent was given.", "no_agent"
    return opinion.verdict, opinion.evidence, None if opinion.verdict == "PASS" else "verifier"


class TreeChange(NamedTuple):
    """One changed file. `before` and `after` are None unless it is text that was only edited."""

    path: str
    lines: int
    before: str | None
    after: str | None
    in_skill: bool


def triviality(changes: list[TreeChange] | None, criteria: list[str]) -> Triviality:
    """`changes` are to the files that the task names, or None if git cannot say."""
    if changes is None:
        return Triviality(trivial=False, reason="git cannot say what changed.")
    lines = sum(change.lines for change in changes)
    obstacles = {
        "No file that the task names has changed.": not changes,
        "More than one file changed.": len(changes) > _MOST_FILES,
        f"More than {_MOST_LINES} lines changed.": lines > _MOST_LINES,
        "A criterion may need something to be run.": any(map(_AT_RUNTIME.search, criteria)),
    }
    reason = next((reason for reason, holds in obstacles.items() if holds), None)
    if reason is None and not _is_inert(changes[0]):
        reason = "The change may alter behaviour."
    return Triviality(
        trivial=reason is None,
        reason=reason or "Only comments or prose changed, in a few lines of one file.",
        files_changed=len(changes),
        lines_changed=lines,
    )


def is_named(path: str, task: str) -> bool:
    """Whether the task's text names the file, by any path to it or by a folder that holds it."""
    *folders, name = map(re.escape, path.split("/"))
    ways = [rf"{name}(?![\w/-]|\.\w)"]
    for end in range(1, len(folders) + 1):
        ways.append("/".join(folders[:end]) + r"(?:/(?![\w.-])|(?=`))")
    return re.search(rf"(?<![\w.-])(?:{'|'.join(ways)})", task) is not None


def _is_inert(change: TreeChange) -> bool:
    name = PurePosixPath(change.path).name
    if change.before is None or change.after is None:
        return False
    if _PROSE.search(name):
        # A skill's prose is its behaviour.
        return name.lower() not in instruction_files() and (
            not change.in_skill or name.lower().startswith("readme")
        )
    edited = set(lines_of(change.before)) ^ set(lines_of(change.after))
    if any(map(_DIRECTIVE.search, edited)):
        return False
    before, after = (_code(name, text) for text in (change.before, change.after))
    return before is not None and before == after


def _code(name: str, text: str) -> str | None:
    """The file without its comments and docstrings, or None if we cannot tell which those are."""
    if name.endswith(".py"):
        return _python(text)
    from pygments.lexers import get_lexer_for_filename
    from pygments.token import Comment
    from pygments.util import ClassNotFound

    try:
        tokens = get_lexer_for_filename(name).get_tokens(text)
    except ClassNotFound:
        return None
    remarks = Comment, Comment.Single, Comment.Multiline
    kept = "".join("\n" * value.count("\n") if kind in remarks else value for kind, value in tokens)
    return "\n".join(line.rstrip() for line in kept.split("\n") if line.strip())


def _python(text: str) -> str | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return None
    documented = ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef
    for node in ast.walk(tree):
        if isinstance(node, documented) and ast.get_docstring(node) is not None:
            del node.body[0]
    return ast.dump(tree)
