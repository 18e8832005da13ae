"""How workspaces are named."""

import re
from pathlib import Path


def named(folder: Path) -> Path:
    """With its own name at the end, which `.` and `..` lack."""
    return folder.resolve() if folder.name in ("", "..") else folder


def successor_of(workspace: Path, *, is_first: bool) -> Path:
    """`mine` is followed by `mine-2`, and that by `mine-3`. The first's own number stays."""
    workspace = named(workspace)
    numbered = None if is_first else re.fullmatch(r"(.+)-(\d{1,3})", workspace.name)
    stem, number = numbered.groups() if numbered else (workspace.name, "1")
    return workspace.with_name(f"{stem}-{int(number) + 1}")
