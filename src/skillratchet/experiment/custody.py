"""The custody file: which experiment has spent which test set. It holds hashes only."""

import os
from codecs import BOM_UTF8
from pathlib import Path
from typing import Literal

from skillratchet.base.errors import Refusal
from skillratchet.base.model import Model
from skillratchet.contracts.cases import CaseSet
from skillratchet.gate.case_identity import shared_cases
from skillratchet.workspace import disk

_DEFAULT_NAME = "test-custody.jsonl"


class CustodyEntry(Model):
    """`claimed` is written before the ledger line, and `spent` after the verdict's."""

    state: Literal["claimed", "spent"]
    experiment: str
    workspace: str
    time: str
    test_set: CaseSet
    reuse_test: str | None = None


def _content(custody: Path) -> bytes:
    return custody.read_bytes() if custody.exists() else b""


def _entries(custody: Path) -> list[CustodyEntry]:
    found = []
    for number, line in enumerate(_content(custody).splitlines(), 1):
        try:
            if line.strip():
                found.append(CustodyEntry.model_validate_json(line.removeprefix(BOM_UTF8)))
        except ValueError:
            raise Refusal(
                "ledger_damaged",
                f"{custody}, line {number}: this is not a custody record. Restore the file, or "
                "name the right one with --custody.",
            ) from None
    return found


def add_entry(custody: Path, entry: CustodyEntry) -> None:
    """Add it, unless the file says so already. The caller holds the file's lock."""
    said = [(e.state, e.experiment, e.test_set) for e in _entries(custody)]
    if (entry.state, entry.experiment, entry.test_set) not in said:
        lines = filter(None, [_content(custody).rstrip(), entry.to_bytes()])
        disk.write_file(custody, b"\n".join(lines) + b"\n")


def custody_path(root: Path, recorded: str | None) -> Path:
    return Path(os.path.normpath(root.resolve() / (recorded or f"../{_DEFAULT_NAME}")))


def from_workspace(root: Path, place: Path) -> str:
    """A path that stays right when the workspace moves along with its neighbours."""
    try:
        return Path(os.path.relpath(place.resolve(), root.resolve())).as_posix()
    except ValueError:  # on another Windows drive
        return place.resolve().as_posix()


def check_unspent(
    test_set: CaseSet,
    custody: Path,
    inherited: list[CaseSet],
    experiment: str | None,
    reuse_test: str | None,
) -> str | None:
    """Refuse a spent test set. If `reuse_test` overrides that, return it, to be recorded."""
    spenders = [("an earlier experiment in this line", earlier) for earlier in inherited]
    # An experiment's own claim does not block it; its own verdict does, even in a copy of it.
    spenders += [
        (f"the experiment in {entry.workspace} ({entry.time}; see {custody})", entry.test_set)
        for entry in _entries(custody)
        if entry.experiment != experiment or entry.state == "spent"
    ]
    for who, earlier in spenders:
        if shared := shared_cases(test_set, earlier):
            if reuse_test:
                return reuse_test
            what = f"{shared:,} of these test cases were" if shared > 1 else "This test set was"
            raise Refusal(
                "test_already_used",
                f"{what} spent by {who}.",
                "Use fresh cases, or go ahead with --reuse-test REASON, which is recorded.",
            )
    return None
