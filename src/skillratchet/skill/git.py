"""Asking git about a user's repository."""

import os
import subprocess
from pathlib import Path

# In a git hook, these variables would point every command at the real repository.
OF_A_HOOK = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")


def git(folder: Path, *words: str, given: bytes = b"", index: Path | None = None) -> bytes | None:
    """What git prints, or None if it fails. `index` stands in for the repository's own."""
    environment = {name: value for name, value in os.environ.items() if name not in OF_A_HOOK}
    environment |= {"GIT_INDEX_FILE": str(index)} if index else {}
    command = ["git", "--no-optional-locks", "-c", "diff.autoRefreshIndex=false"]
    try:
        done = subprocess.run(
            [*command, "-C", str(folder), *words], input=given, capture_output=True, env=environment
        )
    except (OSError, ValueError):
        return None
    return None if done.returncode else done.stdout


def git_line(folder: Path, *words: str) -> str | None:
    """The one line that git prints, or None if it fails."""
    output = git(folder, *words)
    return None if output is None else os.fsdecode(output).removesuffix("\n")


def names_in(output: bytes | None) -> list[str]:
    """The names in the output of a command that was given `-z`."""
    return [os.fsdecode(name) for name in (output or b"").split(b"\0") if name]
