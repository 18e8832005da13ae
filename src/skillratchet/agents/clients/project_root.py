"""Keeping a client from taking the folders above a trial's for parts of its project."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

_FOLDERS = ("objects", "refs")


@contextmanager
def as_repository(folder: Path, sought: Sequence[str] = ()) -> Iterator[None]:
    """Makes the folder an empty repository for a while, since a client's search ends at one.

    That is done only if a folder above holds a repository, or something that is `sought`.
    """
    marker = folder / ".git"
    above = (parent / name for parent in folder.parents for name in (".git", *sought))
    if os.path.lexists(marker) or not any(map(_has_content, above)):
        yield
        return
    for name in _FOLDERS:
        (marker / name).mkdir(parents=True, exist_ok=True)
    (marker / "HEAD").write_text("ref: refs/heads/main\n")
    try:
        yield
    finally:
        # If there is more in it, the agent has used the repository.
        if {path.name for path in marker.rglob("*")} <= {"HEAD", *_FOLDERS}:
            shutil.rmtree(marker, ignore_errors=True)


def _has_content(place: Path) -> bool:
    """Codex's sandbox leaves an empty `.git` and `.agents` in the temporary folder."""
    return os.path.isfile(place) or (os.path.isdir(place) and any(place.glob("*")))
