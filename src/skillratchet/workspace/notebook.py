"""A ledger in one file, for events that belong to no workspace."""

from collections.abc import Callable, Sequence
from pathlib import Path

from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.events import Event
from skillratchet.workspace import disk, ledger
from skillratchet.workspace.folder import utc_now
from skillratchet.workspace.lock import locked


def read(path: Path) -> ledger.Ledger:
    data = path.read_bytes() if path.exists() else b""
    try:
        if data and not b'{"data":'.startswith(data[:8]):
            raise ledger.damaged(1, "this tool did not write it")
        return ledger.parse_ledger(data)
    except Refusal as refusal:
        refusal.message = refusal.message.replace(ledger.FILE, str(path), 1)
        raise


def append(path: Path, events: Callable[[], Sequence[Event]]) -> None:
    """`events` is called under the lock."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with locked(path.with_name(f".{path.name}.lock")):
        current = read(path)
        size = len(current.data)
        disk.append(path, current.extended(events(), utc_now()).data[size:], size)
