"""Comparing the workspace's copies with the ledger, and restoring them."""

import json
import os
from dataclasses import dataclass

from skillratchet.contracts.errors import ErrorCode, Refusal
from skillratchet.experiment.state import State
from skillratchet.package.tree import Package
from skillratchet.store.copies import Condition, inspect_copy
from skillratchet.store.workspace import (
    BASELINE,
    BEST,
    CANDIDATES,
    OBJECTIVE,
    Workspace,
    candidate_copy,
)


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


def objective_copy(objective: object) -> bytes:
    return json.dumps(objective, indent=2).encode() + b"\n"


def due_for_a_look(workspace: Workspace, state: State, candidate_id: str | None) -> list[str]:
    """The candidate in hand, and any whose copy is wrongly absent or wrongly present."""
    folder = workspace.root / CANDIDATES
    listed = os.listdir(folder) if folder.is_dir() else []
    present = {name for name in listed if os.path.lexists(workspace.root / candidate_copy(name))}
    return [
        name
        for name, candidate in state.candidates.items()
        if name == candidate_id or candidate.undecided != (name in present)
    ]


def survey(
    workspace: Workspace, state: State, objective: object, candidate_ids: list[str]
) -> list[Copy]:
    root, package = workspace.root, workspace.objects.package
    baseline, best = package(state.baseline), package(state.best)
    earlier = (package(staged.parent) for staged in reversed(state.lineage))
    copies = [
        Copy(
            OBJECTIVE,
            "objective_drift",
            _objective(workspace, objective),
            objective_copy(objective),
        ),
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


def _objective(workspace: Workspace, objective: object) -> Condition:
    path = workspace.root / OBJECTIVE
    if not os.path.lexists(path):
        return Condition("stale", "is missing")
    try:
        same = path.is_file() and objective_copy(json.loads(path.read_bytes())) == objective_copy(
            objective
        )
    except (ValueError, RecursionError):
        same = False
    return Condition("current") if same else Condition("tampered", "was changed")


MENDS = {
    "objective_drift": "The objective is frozen; another one needs a successor (`init --from`).",
    "snapshot_drift": "Snapshots are never edited: use `checkout`, and stage the edit.",
    "candidate_drift": "A staged candidate is never edited: stage the change as a new one.",
}


def refuse_tampered(copies: list[Copy]) -> None:
    for copy in copies:
        if copy.condition.state == "tampered":
            raise Refusal(
                copy.code,
                f"{copy.message} {MENDS[copy.code]} `audit --repair` restores this copy, and keeps "
                "the changed one aside.",
                path=copy.name,
            )


def restore(workspace: Workspace, copy: Copy) -> str:
    """Returns what was done."""
    if copy.content is None:
        workspace.remove_copy(copy.name)
        return f"Removed {copy.name}."
    kept = workspace.quarantine(copy.name) if copy.condition.state == "tampered" else None
    workspace.write_copy(copy.name, copy.content)
    return f"Restored {copy.name}" + (f"; the changed one is in {kept}." if kept else ".")
