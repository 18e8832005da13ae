"""The package checks that a change newly fails. They need no trial, and each fails the build."""

from skillratchet.checking.comparisons import Comparison, Side
from skillratchet.contracts.cases import LeakIndex
from skillratchet.contracts.model import Notice
from skillratchet.evaluation.answers import Files
from skillratchet.skill.checks import findings, review
from skillratchet.skill.findings import PackageFinding
from skillratchet.skill.tree import File, Package

_CODES = {"frontmatter": "frontmatter_broken", "link": "link_broken"}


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
        Notice(
            code=_CODES.get(finding.rule, "package_broken"),
            message=f"The change broke {comparison.folder}. {finding.message.rstrip('.')}.",
        )
        for finding in found
        if _is_a_fault(finding, parent)
    ]


def _package(side: Side, given: Files) -> Package:
    """The cases' files are there to be linked to, but blank: a fixture may be broken on purpose."""
    return Package.of(dict.fromkeys(side.files, File(b"")) | given)


def _is_a_fault(finding: PackageFinding, parent: Files) -> bool:
    """A new file that does not parse may be a template."""
    return not finding.advice and (finding.rule != "syntax" or finding.subject in parent)
