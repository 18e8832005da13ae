"""The custody file: which experiment has spent which test set. It holds hashes only."""

import os
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager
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


class Custody:
    def __init__(self, path: Path) -> None:
        self.path = path

    @contextmanager
    def holding(self) -> Iterator[None]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with disk.locked(self.path.with_name(f".{self.path.name}.lock")):
            yield

    def _read(self) -> bytes:
        return self.path.read_bytes() if self.path.exists() else b""

    def entries(self) -> list[CustodyEntry]:
        found = []
        for number, line in enumerate(self._read().splitlines(), 1):
            try:
                if line.strip():
                    found.append(CustodyEntry.model_validate_json(line.removeprefix(BOM_UTF8)))
            except ValueError:
                raise Refusal(
                    "ledger_damaged",
                    f"{self.path}, line {number}: this is not a custody record. Restore the file, "
                    "or name the right one with --custody.",
                ) from None
        return found

    def add(self, entry: CustodyEntry) -> None:
        lines = filter(None, [self._read().rstrip(), entry.to_bytes()])
        disk.write_file(self.path, b"\n".join(lines) + b"\n")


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
    custody: Custody,
    inherited: list[CaseSet],
    experiment: str | None,
    reuse_test: str | None,
) -> str | None:
    """Refuse a spent test set. If `reuse_test` overrides that, return it, to be recorded."""
    spenders = [("an earlier experiment in this line", earlier) for earlier in inherited]
    # An experiment's own claim does not block it; its own verdict does, even in a copy of it.
    spenders += [
        (f"the experiment in {entry.workspace} ({entry.time}; see {custody.path})", entry.test_set)
        for entry in custody.entries()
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
