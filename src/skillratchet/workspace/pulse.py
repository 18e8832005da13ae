"""The file in which a command that makes calls says how it is going. It is no part of the record.

Its folder ignores itself, so git never sees it, whatever release wrote the workspace's own
`.gitignore`. It is not synced to the disk, and no failure to write it is an error.
"""

import os
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from skillratchet.contracts.live import Pulse

FOLDER = ".live"
FILE = f"{FOLDER}/pulse.json"
_NEXT = f"{FOLDER}/pulse.next"
_IGNORE = f"{FOLDER}/.gitignore"
_MOST_BYTES = 10_000


def write_pulse(root: Path, pulse: Pulse) -> None:
    """Only the command that holds the lock on making calls may write it."""
    with suppress(OSError):
        (root / FOLDER).mkdir(exist_ok=True)
        if (root / FOLDER).is_symlink():
            return
        with suppress(FileExistsError):
            _create(root / _IGNORE, b"*\n")
        (root / _NEXT).unlink(missing_ok=True)
        _create(root / _NEXT, pulse.to_bytes())
        os.replace(root / _NEXT, root / FILE)


def _create(path: Path, data: bytes) -> None:
    with path.open("xb") as stream:
        stream.write(data)


def remove_pulse(root: Path) -> None:
    with suppress(OSError):
        if (root / FOLDER).is_dir() and not (root / FOLDER).is_symlink():
            for name in (FILE, _NEXT, _IGNORE):
                (root / name).unlink(missing_ok=True)
            (root / FOLDER).rmdir()


def read_pulse(root: Path) -> Pulse | None:
    with suppress(OSError, ValidationError):
        if (root / FILE).is_file():
            with (root / FILE).open("rb") as stream:
                return Pulse.model_validate_json(stream.read(_MOST_BYTES))
    return None
