"""What each side of a comparison runs with, and what the change broke outside the skill."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from skillratchet.checking.comparisons import Comparison
from skillratchet.contracts.cases import LeakIndex
from skillratchet.skill.package_checks import review
from skillratchet.skill.target import HERE, Setting, is_within, joined
from skillratchet.skill.tree import Package, PackageFinding


def settings_of(comparison: Comparison, siblings: Path | None) -> tuple[Setting, Setting]:
    """The old side's and the new side's. `siblings` is a folder that was named in their place.

    At `--base`, each has the project as it was then. A copy of a skill borrows the new side's
    neighbours, since whatever lies beside the copy is not installed with it.
    """
    old, new = comparison.parent.habitat, comparison.candidate.habitat
    assert new
    neighbours = new.neighbours(comparison.rivals, instead=siblings)
    if old and old.project.top == new.project.top and not comparison.base:
        neighbours = [skill for skill in neighbours if skill != old.place]
    own = new.setting(neighbours)
    if old is new:
        return own, own
    if old is None:
        return own if new.kind == "skill" else Setting(), own
    if comparison.base:
        left_out = {*new.all_neighbours} - {*neighbours}
        earlier = old.all_neighbours if neighbours or not new.all_neighbours else []
        return old.setting(skill for skill in earlier if skill not in left_out), own
    if old.plugin or old.kind != "skill":
        return old.setting(old.neighbours()), own
    linked = {joined(new.place, path): file for path, file in old.used.items()}
    linked = {path: file for path, file in linked.items() if is_within(path, HERE)}
    return replace(own, files={**own.files, **linked}), own


def uses_other_files(comparison: Comparison) -> bool:
    """Whether a file outside the skill, on which it depends, differs between the sides."""
    old, new = comparison.parent.used, comparison.candidate.used
    if comparison.base:
        return old != new
    return any(new.get(path) != file for path, file in old.items())  # a copy borrows the rest


def broken_outside(comparison: Comparison) -> Iterator[PackageFinding]:
    """The files that it still names and the change deleted, and those that no longer parse."""
    old, new = comparison.parent.habitat, comparison.candidate.habitat
    if not (old and new and comparison.base):
        return
    for place in sorted(new.needed & old.needed):
        if old.project.files_under(place) and new.project.files_under(place) == {}:
            message = f"It still needs {new.relative(place)}, which the change deletes"
            yield PackageFinding("link", place, message)
    found = review(Package.of(old.used), Package.of(new.used), "", LeakIndex()).new
    yield from (each for each in found if each.rule == "syntax" and each.subject in old.used)
