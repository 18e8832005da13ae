"""Reading a proposer's answer that gives edits as operations: one edit, or several apart."""

from typing import Any

from skillratchet.contracts.errors import Refusal
from skillratchet.evaluation.evaluator import Evaluator
from skillratchet.search.proposers import interface
from skillratchet.search.proposers.edits import apply_edits
from skillratchet.search.proposers.interface import Edit, InvalidProposal, Several
from skillratchet.search.proposers.patches import patched
from skillratchet.search.proposers.visible import VisibleSkill
from skillratchet.skill.tree import Package

MOST_EDITS = 50


def has_several(answer: dict[str, Any]) -> bool:
    """Whether `edits` lists separate edits, and not the operations of one."""
    listed = answer.get("edits")
    return isinstance(listed, list) and any(
        isinstance(each, dict) and "hypothesis" in each for each in listed
    )


def several_in(
    answer: dict[str, Any], skill: VisibleSkill, evaluator: Evaluator, source: str
) -> Several:
    """Each is made on the skill as it was shown. A bad one is refused, and the others stand."""
    if len(answer["edits"]) > MOST_EDITS:
        raise interface.malformed(f"`edits` has over {MOST_EDITS} edits")
    return Several([edit_in(each, skill, evaluator, source) for each in answer["edits"]])


def edit_in(
    answer: object, skill: VisibleSkill, evaluator: Evaluator, source: str
) -> Edit | InvalidProposal:
    stated = answer if isinstance(answer, dict) else {}
    try:
        proposal = interface.proposal_in(stated, interface.train_ids(evaluator), source)
        edited = _edited(Package.of(skill.shown), stated)
        return Edit(skill.restored(edited), proposal, skill.foundation)
    except Refusal as refusal:
        return InvalidProposal(source, interface.text_field(stated, "hypothesis") or "", refusal)


def _edited(shown: Package, edit: dict[str, Any]) -> Package:
    """A trip through the disk applies the same rules on names as any other candidate meets."""
    if isinstance(patch := edit.get("patch"), str):
        if found := patched(shown, (patch.removesuffix("\n") + "\n").encode(errors="replace")):
            return found
        raise interface.malformed("The patch does not apply to the skill")
    operations = [edit] if "op" in edit else edit.get("operations", edit.get("edits"))
    try:
        with interface.scratch_copy("skill", apply_edits(shown, operations).files()) as copy:
            return interface.read_copy(copy)
    except (FileExistsError, NotADirectoryError, IsADirectoryError):
        raise interface.malformed("A path is used for both a file and a folder") from None
