"""The workspace's read-only copies of the objective, the baseline, the best and the candidates.

A copy that somebody changed is told from one that a crash left behind, and either can be restored.
"""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from skillratchet.base.errors import ErrorCode, Refusal
from skillratchet.base.phrases import join_truncated
from skillratchet.contracts import events
from skillratchet.skill.folder import read_folder
from skillratchet.skill.tree import Package
from skillratchet.workspace.layout import (
    BASELINE,
    BEST,
    CANDIDATES,
    OBJECTIVE,
    WorkspaceFolder,
    candidate_copy,
)
from skillratchet.workspace.state import State

_ADVICE = {
    "objective_drift": "The objective is frozen; another one needs a successor (`init --from`).",
    "snapshot_drift": "Snapshots are never edited: use `checkout`, and stage the edit.",
    "candidate_drift": "A staged candidate is never edited: stage the change as a new one.",
}


@dataclass(frozen=True)
class Condition:
    state: Literal["current", "stale", "tampered"]
    detail: str = ""


@dataclass(frozen=True)
class Copy:
    name: str
    code: ErrorCode
    condition: Condition
    content: Package | bytes | None
    """What belongs there; None for a decided candidate's copy, which should be gone."""

    @property
    def message(self) -> str:
        return f"{self.name} {self.condition.detail}."


def update(folder: WorkspaceFolder, state: State, event: events.Event) -> None:
    """Bring the copies up to date with an event that was just committed."""
    package = folder.objects.package
    if isinstance(event, events.Initialized):
        folder.write_copy(OBJECTIVE, _frozen_objective(folder, state))
        folder.write_copy(BASELINE, package(state.baseline))
    if isinstance(event, events.Initialized | events.Accepted | events.Nominated):
        folder.write_copy(BEST, package(state.best))
    if isinstance(event, events.Staged):
        name = candidate_copy(event.candidate_id)
        folder.write_candidate(name, package(event.candidate), package(event.parent))
    if isinstance(event, events.Judged | events.Withdrawn | events.Nominated):
        folder.remove_copy(candidate_copy(event.candidate_id))


def prepare_for_writing(folder: WorkspaceFolder, state: State, candidate_id: str | None) -> None:
    """Refuse copies that were changed, and finish those that a crash left undone."""
    copies = survey(folder, state, _candidates_to_check(folder, state, candidate_id))
    refuse_tampered(copies)
    for copy in copies:
        if copy.condition.state == "stale":
            restore(folder, copy)


def survey(folder: WorkspaceFolder, state: State, candidate_ids: list[str]) -> list[Copy]:
    """The condition of the objective's copy, of both snapshots, and of these candidates' copies."""
    root, package = folder.root, folder.objects.package
    baseline, best = package(state.baseline), package(state.best)
    earlier = (package(staged.parent) for staged in reversed(state.lineage))
    objective = _frozen_objective(folder, state)
    copies = [
        Copy(OBJECTIVE, "objective_drift", _inspect_objective(folder, objective), objective),
        Copy(BASELINE, "snapshot_drift", inspect_copy(root / BASELINE, baseline), baseline),
        Copy(BEST, "snapshot_drift", inspect_copy(root / BEST, best, earlier), best),
    ]
    for candidate_id in candidate_ids:
        candidate, name = state.candidates[candidate_id], candidate_copy(candidate_id)
        if not candidate.undecided and not os.path.lexists(root / name):
            continue
        content = package(candidate.staged.candidate)
        condition = inspect_copy(root / name, content)
        if candidate.undecided:
            copies.append(Copy(name, "candidate_drift", condition, content))
        elif condition.state != "tampered":
            copies.append(Copy(name, "candidate_drift", Condition("stale", "is left over"), None))
    return copies


def inspect_copy(path: Path, wanted: Package, earlier: Iterable[Package] = ()) -> Condition:
    """A copy is stale if it is missing, is an earlier version, or lost run bits (as in a zip)."""
    if not os.path.lexists(path):
        return Condition("stale", "is missing")
    if path.is_symlink():
        return Condition("tampered", "was replaced by a link")
    try:
        found = read_folder(path)
    except FileNotFoundError:
        return Condition("stale", "is being replaced")
    except Refusal as refusal:
        return Condition("tampered", f"was changed ({refusal.cause.rstrip('.')})")
    if strangers := sorted(path for path, _ in found.links.items() - wanted.links.items()):
        return Condition("tampered", f"was given a link ({join_truncated(strangers)})")
    if not found.entries:
        return Condition("stale", "is empty")
    if found.entries == wanted.entries:
        return Condition("current")
    have, want = _contents(found), _contents(wanted)
    if have == want:
        return Condition("stale" if os.name == "posix" else "current", "has other run bits")
    if any(have == _contents(package) for package in earlier):
        return Condition("stale", "is an earlier version")
    differing = sorted({name for name, _ in have.items() ^ want.items()})
    return Condition("tampered", f"was changed ({join_truncated(differing)})")


def refuse_tampered(copies: list[Copy]) -> None:
    for copy in copies:
        if copy.condition.state == "tampered":
            raise Refusal(
                copy.code,
                f"{copy.message} {_ADVICE[copy.code]} `audit --repair` restores this copy, and "
                "keeps the changed one aside.",
                path=copy.name,
            )


def restore(folder: WorkspaceFolder, copy: Copy) -> str:
    """Put a copy right, and say what was done."""
    if copy.content is None:
        folder.remove_copy(copy.name)
        return f"Removed {copy.name}."
    kept = folder.quarantine(copy.name) if copy.condition.state == "tampered" else None
    folder.write_copy(copy.name, copy.content)
    return f"Restored {copy.name}" + (f"; the changed one is in {kept}." if kept else ".")


def _contents(package: Package) -> dict[str, str]:
    return {path: entry.sha256 for path, entry in package.entries.items()}


def _objective_copy(objective: object) -> bytes:
    return json.dumps(objective, indent=2).encode() + b"\n"


def _frozen_objective(folder: WorkspaceFolder, state: State) -> bytes:
    return _objective_copy(json.loads(folder.objects.get(state.start.objective, "objective_drift")))


def _candidates_to_check(
    folder: WorkspaceFolder, state: State, candidate_id: str | None
) -> list[str]:
    """The candidate in hand, and any whose copy is wrongly absent or wrongly present."""
    copies = folder.root / CANDIDATES
    listed = os.listdir(copies) if copies.is_dir() else []
    present = {name for name in listed if os.path.lexists(folder.root / candidate_copy(name))}
    return [
        name
        for name, candidate in state.candidates.items()
        if name == candidate_id or candidate.undecided != (name in present)
    ]


def _inspect_objective(folder: WorkspaceFolder, objective: bytes) -> Condition:
    path = folder.root / OBJECTIVE
    if not os.path.lexists(path):
        return Condition("stale", "is missing")
    try:
        same = path.is_file() and _objective_copy(json.loads(path.read_bytes())) == objective
    except (ValueError, RecursionError):
        same = False
    return Condition("current") if same else Condition("tampered", "was changed")
