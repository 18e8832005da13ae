"""Commands that a result offers as the next step. Each works when pasted into a POSIX shell."""

import itertools
import shlex
from pathlib import Path

Word = str | int | Path


def command(*words: Word) -> str:
    return shlex.join(["optimize-skill", *map(as_word, words)])


def as_word(word: Word) -> str:
    """A path that starts with a dash or a tilde must not pass for a flag or a home folder."""
    is_doubtful = isinstance(word, Path) and str(word).startswith(("-", "~"))
    return f"./{word}" if is_doubtful else str(word)


def edit_steps(workspace: Path) -> list[str]:
    """Copy the best version to a new folder beside the workspace, and try what it then holds."""
    named = workspace.resolve() if workspace.name in ("", "..") else workspace
    ideas = named.with_name(f"{named.name}.ideas")
    copies = (ideas / f"edit-{n}" for n in itertools.count(1))
    copy = next(place for place in copies if not place.exists())
    return [
        command("checkout", "best", "--workspace", workspace, "--output", copy),
        command("run", "--workspace", workspace, "--candidates", ideas),
    ]
