"""The shell commands that a trial may run because they run a skill's script.

`script_commands` is for a client's own rules, which match the start of a command. `allows` is for a
hook, which sees all of it.
"""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

from skillratchet.agents.clients.invocations import (
    INTERPRETERS,
    PYTHONS,
    UNKNOWN,
    Invocation,
    invocations,
    runs_only_a_script,
    scripts_of,
)

READING_COMMANDS = ("pwd", "ls", "cat", "head", "tail", "wc", "grep", "cut", "tr", "diff", "echo")
"""For rules by a command's start. No option makes one of these write a file or run a program."""
FILE_COMMANDS = ("mkdir", "touch", "cp", "mv", "rm")
"""For a client that itself checks that their paths are in the folder."""
_READERS = (
    *("cd", "pwd", "ls", "cat", "head", "tail", "wc", "grep", "cut", "tr", "diff", "cmp"),
    *("basename", "dirname", "realpath", "true", "false"),
)
_WRITERS = ("mkdir", "touch", "tee", "cp", "mv", "rm", "sort", "uniq")
_FILTER = re.compile(r"sed -n \d+(,\d+)?p|python[\d.]* -m json\.tool")
"""Three words that make a program read and write only the files that follow them."""
_STREAMS = (os.devnull, "/dev/stdout", "/dev/stderr")
_SHORT_OPTION = re.compile(r"-([\w,;:][\w,;:-]*)?")
_HARMLESS = re.compile(
    r"echo( .*)?|printf [^-].*|date( -u)?( \+\S*| -I\w*)?|set( -[eux]+| -[eux]*o pipefail)+",
    re.DOTALL,
)


def script_commands(skill: Path, folder: Path) -> Iterator[str]:
    """How a command that runs one of the skill's scripts starts, as models write that."""
    inside = skill.relative_to(folder)
    for script in scripts_of(skill):
        top, *below = script.relative_to(skill).parts
        start = f"{top}/" if below else top
        # The last two follow a `cd` to the skill's folder.
        places = (f"{skill}/", f"{inside}/", f"./{inside}/", "", "./")
        names = INTERPRETERS.get(script.suffix, ("bash", "sh", "python3", "python"))
        found = filter(None, map(shutil.which, names))
        for runner, quote, place in product(("", *names, *found), ("", '"', "'"), places):
            yield f"{runner} {quote}{place}{start}".lstrip()
        if top == "scripts" and len(below) == 1:  # after a `cd` to that folder
            yield from (f"{runner} {script.name}" for runner in names)
            yield f"./{script.name}"
        if below and script.suffix == ".py":
            yield from (f"{python} -m {top}." for python in PYTHONS)


def allows(command: str, here: Path, folder: Path, skills: Sequence[Path]) -> bool:
    """Whether it runs a script of the skills, and otherwise only handles the folder's files."""
    programs, _ = invocations(command, here)
    others = [program for program in programs if not runs_only_a_script(program, skills)]
    return (
        len(others) < len(programs)
        and all(program.is_sure and _stays_in(folder, program, skills) for program in programs)
        and all(_handles_files(program, folder) for program in others)
    )


def _stays_in(folder: Path, program: Invocation, skills: Sequence[Path]) -> bool:
    """Whether its redirections stay in the folder, and the agent did not write the program."""
    first = program.place(program.words[0])
    is_made = "/" in program.words[0] and first.is_relative_to(folder)
    return (
        (not is_made or any(map(first.is_relative_to, skills)))
        and all(_may_read(program, word, folder) for word in program.opened)
        and all(word in _STREAMS or _may_write(program, word, folder) for word in program.written)
    )


def _handles_files(program: Invocation, folder: Path) -> bool:
    name, *arguments = program.words
    if any(UNKNOWN in word for word in program.words):
        return False
    if _HARMLESS.fullmatch(" ".join(program.words)):
        return " " not in name
    if _FILTER.fullmatch(" ".join(program.words[:3])):
        return all(word[:1] != "-" and _may_write(program, word, folder) for word in arguments[2:])
    options = [word for word in arguments if word.startswith("-")]
    paths = [word for word in arguments if not word.startswith("-")]
    changed = paths if name in _WRITERS else []
    if name == "cp" and "t" not in "".join(options):
        changed = paths[-1:]
    return (
        name in (*_READERS, *_WRITERS)
        and all(map(_SHORT_OPTION.fullmatch, options))
        and all(_may_read(program, word, folder) for word in paths)
        and all(_may_write(program, word, folder) for word in changed)
        and not (name == "rm" and folder in map(program.place, paths))
    )


def _inside(program: Invocation, word: str, folder: Path) -> Path | None:
    """The path from the folder, if it is known to be in there."""
    if UNKNOWN in word or re.search(r"(^|/)\.[^/]*[*?\[]", word):  # `.*` may match `..`
        return None
    place = Path(os.path.realpath(program.folder / word))
    return place.relative_to(folder) if place.is_relative_to(folder) else None


def _may_read(program: Invocation, word: str, folder: Path) -> bool:
    return word == os.devnull or _inside(program, word, folder) is not None


def _may_write(program: Invocation, word: str, folder: Path) -> bool:
    """Hidden files are left to the client, which guards some of them."""
    place = _inside(program, word, folder)
    return place is not None and not any(part.startswith(".") for part in place.parts)
