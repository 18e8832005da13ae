"""Package checks. Only what a candidate newly breaks blocks it."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from skillratchet.contracts.cases import LeakIndex
from skillratchet.skill.findings import PackageFinding, line_at
from skillratchet.skill.frontmatter import frontmatter_cautions, frontmatter_findings
from skillratchet.skill.leaks import leak_findings
from skillratchet.skill.markdown import file_links, is_markdown
from skillratchet.skill.paths import is_evaluation_data
from skillratchet.skill.secrets import secret_findings
from skillratchet.skill.syntax import syntax_findings
from skillratchet.skill.tree import ENTRY_POINT, Package, changed_paths

_NO_FRONTMATTER = PackageFinding("frontmatter", "absent", "")


@dataclass(frozen=True)
class PackageFindings:
    new: list[PackageFinding]
    """Faults that the edit adds. They block it."""
    warnings: list[PackageFinding]
    """The faults that were there already, and new findings that only give advice."""


def findings(
    package: Package, paths: Iterable[str], folder: str, leaks: LeakIndex
) -> list[PackageFinding]:
    """Problems in the frontmatter and in the given files."""
    found = list(frontmatter_findings(package.content(ENTRY_POINT), folder))
    for path in dict.fromkeys(map(package.origin, paths)):
        if path not in package.entries:
            continue
        text = package.text(path)
        found += syntax_findings(path, package.content(path))
        if text is not None:
            found += secret_findings(path, text)
        if text is not None and not is_evaluation_data(path):
            found += leak_findings(path, text, leaks)
        if text is not None and is_markdown(path):
            found += _link_findings(package, folder, path, text)
    return list(dict.fromkeys(found))


def review(parent: Package, candidate: Package, folder: str, leaks: LeakIndex) -> PackageFindings:
    paths = changed_paths(parent, candidate)
    deleted = [path for path in paths if path not in candidate.entries]
    if deleted:
        paths = sorted({*paths, *filter(is_markdown, candidate.entries)})
    before = set(findings(parent, paths, folder, leaks))
    after = findings(candidate, paths, folder, leaks)
    if _NO_FRONTMATTER in before:
        # Imperfect frontmatter breaks nothing where there was none.
        before.update(finding for finding in after if finding.rule == "frontmatter")
    after += _dangling_mentions(candidate, deleted)
    new = [finding for finding in dict.fromkeys(after) if finding not in before]
    return PackageFindings(
        new=[finding for finding in new if not finding.advice],
        warnings=[
            *(finding for finding in new if finding.advice),
            *frontmatter_cautions(parent, candidate),
            *(finding for finding in after if finding in before and not finding.advice),
        ],
    )


def _link_findings(package: Package, folder: str, path: str, text: str) -> Iterator[PackageFinding]:
    for line, target in file_links(text):
        # The format resolves links from the skill's root; Markdown does so from the file.
        from_root, from_file = (
            posixpath.normpath(posixpath.join(start, target)).removeprefix(f"../{folder}/")
            for start in ("", posixpath.dirname(path))
        )
        if _exists(package, from_root) or _exists(package, from_file):
            continue
        subject, where = f"{path} {target}", f"{path}, line {line}: the link to {target}"
        if from_file.split("/")[0] == "..":
            advice = "Its target is not frozen, checked or copied into trials."
            yield PackageFinding("link", subject, f"{where} leads outside the skill", advice)
        else:
            yield PackageFinding("link", subject, f"{where} leads to no file in the skill")


def _exists(package: Package, place: str) -> bool:
    return (
        place == "."
        or place in package.entries
        or any(path.startswith(place + "/") for path in package.entries)
    )


def _dangling_mentions(package: Package, deleted: list[str]) -> Iterator[PackageFinding]:
    """Skills name their scripts by bare path as often as by link."""
    for path in filter(is_markdown, package.entries if deleted else ()):
        text = package.text(path) or ""
        for gone in (name for name in deleted if "/" in name):
            if match := re.search(rf"(?<![\w-])(?<!\w/){re.escape(gone)}(?![\w-]|\.\w)", text):
                yield PackageFinding(
                    "link",
                    f"{path} {gone}",
                    f"{path}, line {line_at(text, match.start())}: it still names {gone}, which "
                    "this edit deletes",
                )
