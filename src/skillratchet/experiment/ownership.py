"""An experiment on several skills: who takes whose prompts, and what an edit may do about it."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import join_truncated
from skillratchet.contracts.cases import skills_in_tags
from skillratchet.skill.references import Origin, may_refer, references_in
from skillratchet.skill.target import HERE, is_within, skills_of
from skillratchet.skill.tree import Package, changed_paths
from skillratchet.workspace.handle import Workspace


def collisions(workspace: Workspace) -> dict[tuple[str, str], set[str]]:
    """The train cases in which another skill was used instead, by the right skill and that one."""
    meant = {entry.id: skills_in_tags(entry.tags) for entry in workspace.registry.for_the_search}
    found = defaultdict(set)
    for call in workspace.journal().entries if any(meant.values()) else ():
        used, case = call.skills_used or (), call.case_id or ""
        for skill in meant.get(case, ()) if call.role == "agent" and used else ():
            if skill not in used:
                found[skill, used[0]].add(case)
    return dict(found)


def _is_touched(package: Package, skill: str, changed: Iterable[str]) -> bool:
    """Whether a file of the skill changed, or a shared one that it names."""
    places = {skill}
    for path in (path for path in package.entries if is_within(path, skill)):
        if may_refer(content := package.content(path)):
            origin = Origin(path, skill, HERE)
            places.update(chain(*references_in(content.decode(errors="replace"), origin)))
    own = [place for place in places if place == skill or not is_within(skill, place)]
    return any(is_within(path, place) for path in changed for place in own)


def check_ownership(
    workspace: Workspace, parent: Package, candidate: Package, *, is_unattended: bool
) -> None:
    """Refuses to touch a skill that no case protects, or to split or merge with no evidence."""
    before, after = skills_of(parent), skills_of(candidate)
    if not before:
        return
    registry, paths = workspace.registry, changed_paths(parent, candidate)
    entries = (*registry.train, *registry.validation)
    protected = {skill for entry in entries for skill in skills_in_tags(entry.tags)}
    original = skills_of(workspace.package(workspace.state.baseline))
    unprotected = (name for name in before if name in original and name not in protected)
    if protected and (bare := [n for n in unprotected if _is_touched(parent, before[n], paths)]):
        raise Refusal(
            "path_not_allowed",
            f"The edit changes {join_truncated(bare)}, and no case is meant for that skill, so "
            "nothing would show harm to it. Leave it as it is, or give it cases in a successor.",
            paths=[before[name] for name in bare],
        )
    if is_unattended and before.keys() != after.keys():
        colliding = {skill for pair in collisions(workspace) for skill in pair}
        if not colliding or not colliding.issuperset(
            (before.keys() - after.keys()) & original.keys()
        ):
            raise Refusal(
                "path_not_allowed",
                f"The edit adds or removes {join_truncated(sorted(before.keys() ^ after.keys()))}. "
                "A proposer may split or merge only skills that took each other's train cases.",
                paths=paths,
            )
