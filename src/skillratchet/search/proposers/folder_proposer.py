"""The folder proposer: prepared copies of the skill, or patches, each of which is tried once."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from skillratchet.base import limits
from skillratchet.base.canonical import sha256, well_formed
from skillratchet.base.errors import Refusal
from skillratchet.base.json_text import parse_json
from skillratchet.base.text import decode, read_bytes
from skillratchet.contracts.events import Version
from skillratchet.experiment.stage import Proposal
from skillratchet.search.evaluator import Evaluator
from skillratchet.search.pool.contents import Foundation
from skillratchet.search.proposers import proposer
from skillratchet.search.proposers.edit_operations import patched
from skillratchet.search.proposers.proposer import Done, Edit, InvalidProposal, Offer, Proposer
from skillratchet.skill.diff import file_changes, summarise
from skillratchet.skill.folder import read_installed
from skillratchet.skill.tree import Package
from skillratchet.workspace.handle import Workspace

_PATCHES = (".patch", ".diff")
_NOTES = (".json", ".hypothesis", ".hypothesis.txt", ".txt", ".md")


@dataclass(frozen=True)
class FolderProposer(Proposer):
    folder: Path
    runs_out = True
    reads_results = False

    def reports_cost(self) -> bool:
        return True

    def propose(self, evaluator: Evaluator) -> Offer:
        tried = set(evaluator.workspace.state.sources)
        try:
            paths = sorted(p for p in self.folder.iterdir() if not p.name.startswith((".", "__")))
        except OSError as error:
            evaluator.log(f"No more edits can be tried. {proposer.unreadable(error)}")
            paths = []
        for path in paths:
            is_patch = path.suffix.lower() in _PATCHES and not os.path.isdir(path)
            if not is_patch and os.path.exists(path) and not os.path.isdir(path):
                continue
            name, source = path.stem if is_patch else path.name, well_formed(path.name)
            try:
                content, notes = _read_entry(path, name, is_patch=is_patch)
                # An entry that is edited, or whose notes are, is a new entry.
                stated = content if isinstance(content, bytes) else content.manifest()
                source += f" {sha256(b''.join([stated, *notes.values()]))[:12]}"
                if source not in tried:
                    answer = {"hypothesis": name, **_read_notes(notes)}
                    proposal = proposer.proposal_in(answer, evaluator, source)
                    return _as_an_edit(evaluator.workspace, content, proposal)
            except Refusal as refusal:
                if source not in tried:
                    return InvalidProposal(source, proposer.fit_to_keep(name), refusal)
        return Done("candidates_exhausted")


def _read_entry(
    path: Path, name: str, *, is_patch: bool
) -> tuple[bytes | Package, dict[Path, bytes]]:
    """A patch or a copy of the skill, and the notes that lie beside it."""
    files = dict.fromkeys(path.parent / f"{n}{end}" for n in (name, path.name) for end in _NOTES)
    try:
        content = read_bytes(path, "invalid_proposal") if is_patch else read_installed(path)
        return content, {
            file: read_bytes(file, "invalid_proposal", limits.MIB)
            for file in filter(os.path.isfile, files)
        }
    except OSError as error:
        raise proposer.unreadable(error) from None


def _read_notes(files: dict[Path, bytes]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for path, data in files.items():
        if data.strip():
            text = decode(data, str(path), "invalid_proposal")
            notes = parse_json(text, str(path)) if path.suffix == ".json" else {"hypothesis": text}
            if not isinstance(notes, dict):
                raise proposer.malformed(f"{path} is not a JSON object")
            merged = {**notes, **merged}
    return merged


def _as_an_edit(workspace: Workspace, content: bytes | Package, proposal: Proposal) -> Edit:
    """It was made on the nearest version or, if it is a patch, on the latest that it fits."""
    state = workspace.state

    def made_on(base: Version, package: Package) -> Edit:
        if base == state.draft != state.best:
            draft = Foundation(workspace.package(base), tuple(state.pool.whole_draft))
            return Edit(package, proposal, draft)
        name = None if base == state.best else state.name_of(base)
        return Edit(package, replace(proposal, base=name))

    earlier = (staged.parent for staged in reversed(state.lineage))
    bests = list(dict.fromkeys([state.best, *earlier, state.baseline, state.draft]))
    if isinstance(content, Package):

        def distance(version: Version) -> tuple[int, int]:
            diff = summarise(file_changes(workspace.package(version), content))
            return diff.total_line_changes, diff.changed_bytes + diff.binary_bytes

        return made_on(min(bests, key=distance), content)
    for version in bests:
        if edited := patched(workspace.package(version), content):
            return made_on(version, edited)
    raise proposer.malformed("The patch applies to neither the best version nor an earlier one")
