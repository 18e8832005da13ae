"""The custody file: which experiment has spent which test set. It holds hashes only."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from skillratchet.contracts.cases import CaseSet
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.model import Model
from skillratchet.workspace import disk
from skillratchet.workspace.lock import locked

DEFAULT_NAME = "test-custody.jsonl"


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
        with locked(self.path.with_name(f".{self.path.name}.lock")):
            yield

    def _read(self) -> bytes:
        return self.path.read_bytes() if self.path.exists() else b""

    def entries(self) -> list[CustodyEntry]:
        found = []
        for number, line in enumerate(self._read().splitlines(), 1):
            try:
                if line.strip():
                    found.append(
                        CustodyEntry.model_validate_json(line.removeprefix(b"\xef\xbb\xbf"))
                    )
            except ValueError:
                raise Refusal(
                    "ledger_damaged",
                    f"{self.path}, line {number}: this is not a custody record. Restore the file, "
                    "or name the right one with --custody.",
                ) from None
        return found

    def add(self, entry: CustodyEntry) -> None:
        earlier = self._read().rstrip()
        disk.write_file(self.path, earlier + b"\n" * bool(earlier) + entry.to_bytes() + b"\n")
