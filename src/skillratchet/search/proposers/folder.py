"""A folder of prepared edits: whole copies of the skill, or patches. Each is tried once."""

import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from skillratchet.contracts.canonical import sha256, well_formed
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.events import Version
from skillratchet.evaluation.evaluator import Evaluator
from skillratchet.evaluation.jobs import unpack
from skillratchet.formats.json_text import parse_json
from skillratchet.formats.text import decode, read_bytes
from skillratchet.search.proposers import interface
from skillratchet.search.proposers.interface import Done, Edit, InvalidProposal, Offer, Proposer
from skillratchet.skill.diff import file_changes, summarise
from skillratchet.skill.folder import read_skill
from skillratchet.skill.tree import Package
from skillratchet.workspace.handle import Workspace

_PATCHES = (".patch", ".diff")
_NOTES = (".json", ".hypothesis", ".hypothesis.txt", ".txt", ".md")


@dataclass(frozen=True)
class FolderProposer(Proposer):
    folder: Path
    runs_out = True

    def propose(self, evaluator: Evaluator) -> Offer:
        workspace = evaluator.workspace
        tried = set(workspace.state.sources)
        for path in sorted(self.folder.iterdir()):
            is_patch = path.suffix.lower() in _PATCHES and path.is_file()
            if path.name.startswith((".", "__")) or not (is_patch or path.is_dir()):
                continue
            name = path.stem if is_patch else path.name
            source = well_formed(path.name)
            files = dict.fromkeys(
                self.folder / f"{n}{end}" for n in (name, path.name) for end in _NOTES
            )
            notes = {file: file.read_bytes() for file in files if file.is_file()}
            try:
                content = read_bytes(path, "invalid_proposal") if is_patch else read_skill(path)
                # An entry that is edited, or whose notes are, is a new entry.
                parts = [
                    content if isinstance(content, bytes) else content.manifest(),
                    *notes.values(),
                ]
                source += f" {sha256(b''.join(parts))[:12]}"
                if source not in tried:
                    answer = {"hypothesis": well_formed(name), **_read_notes(notes)}
                    proposal = interface.proposal_in(answer, interface.train_ids(evaluator), source)
                    package, base = _placed(workspace, content)
                    made_on = (
                        None if base == workspace.state.best else workspace.state.name_of(base)
                    )
                    return Edit(package, replace(proposal, base=made_on))
            except Refusal as refusal:
                if source not in tried:
                    return InvalidProposal(source, well_formed(name), refusal)
        return Done("candidates_exhausted")


def _read_notes(files: dict[Path, bytes]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for path, data in files.items():
        if data.strip():
            text = decode(data, str(path), "invalid_proposal")
            notes = parse_json(text, str(path)) if path.suffix == ".json" else {"hypothesis": text}
            if not isinstance(notes, dict):
                raise interface.malformed(f"{path} is not a JSON object")
            merged = {**notes, **merged}
    return merged


def _placed(workspace: Workspace, content: bytes | Package) -> tuple[Package, Version]:
    """The edited skill and the version that it was made on: the nearest, or the latest it fits."""
    state = workspace.state
    bests = [state.best, *(staged.parent for staged in reversed(state.lineage)), state.baseline]
    if isinstance(content, Package):

        def distance(version: Version) -> tuple[int, int]:
            diff = summarise(file_changes(workspace.package(version), content))
            return diff.total_line_changes, diff.changed_bytes + diff.binary_bytes

        return content, min(bests, key=distance)
    for version in bests:
        if patched := _patched(workspace, version, content):
            return patched, version
    raise interface.malformed("The patch applies to neither the best version nor an earlier one")


def _patched(workspace: Workspace, version: Version, patch: bytes) -> Package | None:
    git = shutil.which("git")
    if git is None:
        raise OSError("git is needed to apply a patch, and is not on PATH")
    with tempfile.TemporaryDirectory() as folder:
        skill = Path(folder, "skill")
        unpack(workspace.package(version).files(), skill)
        env = {k: v for k, v in os.environ.items() if not k.startswith("GIT_")}
        # A patch made in a repository has the skill's folder in its paths.
        for strip in (1, 0, 2, 3, 4, 5):
            result = subprocess.run(
                [git, "-c", "core.autocrlf=false", "apply", "--whitespace=nowarn", f"-p{strip}"],
                input=patch,
                cwd=skill,
                env={**env, "GIT_CEILING_DIRECTORIES": folder},
                capture_output=True,
            )
            if result.returncode == 0:
                return read_skill(skill)
    return None
