"""The files that the words of a command name."""

import os
import shutil
import sys
from collections.abc import Container, Iterator, Sequence
from pathlib import Path

_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".bash", ".rb", ".pl", ".php", ".jar")


def resolved(command: Sequence[str], *folders: Path, but: Container[str] = ()) -> list[str]:
    """The command with each word that names a file in one of `folders` made absolute."""

    def place_of(word: str) -> str:
        places = () if word.removeprefix("./") in but else (folder / word for folder in folders)
        return next((os.path.abspath(place) for place in places if os.path.isfile(place)), word)

    words = list(map(place_of, command))
    if words[0] in ("python", "python3") and not shutil.which(words[0]):
        words[0] = sys.executable
    return words


def scripts_in(command: Sequence[str], folder: Path) -> Iterator[str]:
    """The programs that a command names, from `folder`. A data file or a log is not one."""
    for position, word in enumerate(command):
        exists = os.path.isabs(place := resolved([word], folder)[0]) and os.path.isfile(place)
        if word.endswith(_SCRIPTS):
            if exists or (position < 2 and " " not in word):  # if it is missing, reading says so
                yield word
        elif exists and position == 0 and "/" in word:
            with open(place, "rb") as stream:
                if stream.read(2) == b"#!":
                    yield word
    if "-m" in command[:3]:
        for module in command[command.index("-m") + 1 :][:1]:
            yield from module_file(module, folder)


def module_file(module: str, folder: Path) -> list[str]:
    """A Python module's file, if it is in `folder` and not installed."""
    name = module.replace(".", "/") + ".py"
    return [name] if (folder / name).is_file() else []
