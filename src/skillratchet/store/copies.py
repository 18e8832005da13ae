"""Read-only copies of stored versions, and how one that differs is told from one left behind."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from skillratchet.contracts.errors import Refusal, some
from skillratchet.package.folder import read_folder
from skillratchet.package.tree import Package
from skillratchet.store import disk


@dataclass(frozen=True)
class Condition:
    state: Literal["current", "stale", "tampered"]
    detail: str = ""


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
        return Condition("tampered", f"was changed ({refusal.message.split('. ')[0]})")
    if not found.entries:
        return Condition("stale", "is empty")
    if found.entries == wanted.entries:
        return Condition("current")
    have, want = _contents(found), _contents(wanted)
    if have == want:
        return Condition("stale" if os.name == "posix" else "current", "has other run bits")
    if any(have == _contents(package) for package in earlier):
        return Condition("stale", "is an earlier version")
    differing = sorted(
        name for name in have.keys() | want.keys() if have.get(name) != want.get(name)
    )
    return Condition("tampered", f"was changed ({some(differing)})")


def _contents(package: Package) -> dict[str, str]:
    return {path: entry.sha256 for path, entry in package.entries.items()}


def replace_copy(
    path: Path, package: Package | None, scratch: Path, twins: Mapping[str, str] | None = None
) -> None:
    """Swap in a fresh copy by rename, or take the copy away."""
    fresh, old = disk.scratch_name(scratch), disk.scratch_name(scratch)
    scratch.mkdir(exist_ok=True)
    if package is not None:
        disk.place_tree(fresh, package, scratch, read_only=True, twins=twins)
    if os.path.lexists(path):
        os.rename(path, old)
    if package is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        os.rename(fresh, path)
    disk.remove(old)
