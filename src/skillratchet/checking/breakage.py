"""The package checks that a change newly fails. They need no trial.

Each fails the build, unless it may well be harmless. Then it is a warning.
"""

import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from skillratchet.base.canonical import text_digest
from skillratchet.base.model import Notice
from skillratchet.base.phrases import count, join_truncated
from skillratchet.cases.answer_files import Files
from skillratchet.checking.case_selection import first_obstacle
from skillratchet.checking.comparisons import Comparison, Side
from skillratchet.contracts.cases import LeakIndex
from skillratchet.skill.package_checks import findings, is_newer_python, review
from skillratchet.skill.secrets import is_documented_example, secrets_in
from skillratchet.skill.tree import File, Package, PackageFinding

_CODES = {"frontmatter": "frontmatter_broken", "link": "link_broken"}
FAULT_CODES = frozenset({*_CODES.values(), "package_broken", "cases_broken"})
_PLACEHOLDER = re.compile(
    r"(?i)[ /](?:path[/_-]to[/_-]|your[/_-]|www\.|example\.com|\.\.\.)"
    r"|[ _-](?:url|link|path|here)$| (?:\./)?(?:image|file(?:name)?|foo)\.\w+$"
)
_TEMPLATE = re.compile(r"(?i)templat|tmpl|snippet|example|sample|fixture")
_BLANK = re.compile(rb"\{\{|\{%|<%|\$\{|<[A-Za-z_-]+>")


def broken_by_the_change(comparison: Comparison, parent: Files, candidate: Files) -> list[Notice]:
    """`parent` and `candidate` are what the agent gets on each side."""
    if parent:
        old, new = _package(comparison.parent, parent), _package(comparison.candidate, candidate)
        found = review(old, new, comparison.folder.resolve().name, LeakIndex()).new
    elif comparison.only_if_changed:
        new = _package(comparison.candidate, candidate)
        found = findings(new, candidate, comparison.candidate.name, LeakIndex())
    else:
        return []
    return [
        finding.notice(f"{doubt}, so it does not fail the check of {comparison.folder}.")
        if (doubt := _doubt(finding, parent, candidate))
        else _fault(_CODES.get(finding.rule, "package_broken"), comparison.folder, finding.message)
        for finding in found
        if not finding.advice and (finding.rule != "syntax" or finding.subject in candidate)
    ]


def broken_cases(skill: Path, lost: Mapping[str, str]) -> list[Notice]:
    if not lost:
        return []
    cause = (
        f"{count(len(lost), 'case')} that ran before cannot be run now ({join_truncated(lost)}). "
        f"{first_obstacle(lost)}"
    )
    return [_fault("cases_broken", skill, cause)]


def _fault(code: str, skill: Path, cause: str) -> Notice:
    return Notice(code=code, message=f"The change broke {skill}. {cause.rstrip('.')}.")


def _package(side: Side, given: Files) -> Package:
    """The cases' files are there to be linked to, but blank: a fixture may be broken on purpose."""
    return Package.of(dict.fromkeys(side.files, File(b"")) | given)


def _doubt(finding: PackageFinding, parent: Files, candidate: Files) -> str | None:
    """Why a finding may be harmless. None for a fault."""
    subject = finding.subject
    match finding.rule:
        case "frontmatter" if subject.startswith("field "):
            return "The skill loads with it"
        case "link" if _is_placeholder(subject, parent):
            return "It looks like a placeholder"
        case "secret" if subject in _example_keys(candidate):
            return "It is an example from a manual"
        case "syntax":
            if is_newer_python(candidate[subject].content):
                return "It seems to be for a newer Python than the one that runs this tool"
            if subject not in parent and not _is_in_use(subject, candidate):
                return "It is new, and may be a template"
    return None


def _is_placeholder(link: str, parent: Files) -> bool:
    """`link` is a file's path and then the target. One that led to a file was no placeholder."""
    was_real = any(link.endswith((f" {path}", f"/{path}")) for path in parent)
    return bool(_PLACEHOLDER.search(link)) and not was_real


def _example_keys(files: Files) -> set[str]:
    texts = (file.content.decode(errors="replace") for file in files.values())
    return {text_digest(key) for t in texts for key in secrets_in(t) if is_documented_example(key)}


def _is_in_use(path: str, files: Files) -> bool:
    """Whether it is among the scripts, or another file names it and it has no blanks to fill."""
    if _TEMPLATE.search(path):
        return False
    if path.startswith("scripts/"):
        return True
    name = PurePosixPath(path).name.encode()
    is_named = any(name in file.content for other, file in files.items() if other != path)
    return is_named and not _BLANK.search(files[path].content)
