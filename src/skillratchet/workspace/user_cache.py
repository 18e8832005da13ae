"""The user's cache folder, for calls that belong to no workspace."""

import os
from pathlib import Path


def cache_root() -> Path:
    """Trials and proposers never see it."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "skillratchet"


def make_private(folder: Path) -> None:
    """Create a folder that only its owner can enter, or close one that is there."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder.stat().st_mode & 0o077:
        folder.chmod(0o700)
