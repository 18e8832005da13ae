"""One writer at a time, by an OS lock that dies with its process."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from skillratchet.contracts import limits
from skillratchet.contracts.errors import Refusal


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    from filelock import FileLock, Timeout

    lock = FileLock(
        path, timeout=limits.LOCK_WAIT_S * wait, fallback_to_soft=False, preserve_lock_file=True
    )
    try:
        lock.acquire(poll_interval=0.02)
    except Timeout:
        raise Refusal(
            "workspace_busy",
            f"Another command holds {path}. Run this one again when that one ends; the lock goes "
            "with its process.",
        ) from None
    try:
        yield
    finally:
        lock.release()
