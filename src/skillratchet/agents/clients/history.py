"""The conversations that coding clients save, read a line at a time and kept to a bounded size."""

import io
import json
import os
import posixpath
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from pkgutil import resolve_name
from typing import IO, Any, Protocol

from skillratchet.agents.clients.client_events import Event, Events
from skillratchet.agents.transcript import Message, Step, ToolCall
from skillratchet.base import limits
from skillratchet.base.canonical import well_formed
from skillratchet.base.errors import Refusal
from skillratchet.base.json_text import dig, text_of
from skillratchet.base.shortening import shortened
from skillratchet.contracts.clients import clients
from skillratchet.skill.redaction import scrubbed

LARGEST_FILE, _MOST_FILES = 100_000, 40
_LONGEST_LINE = 8 * limits.MIB
"""A longer one holds an image or the like, and is passed over."""
_LARGEST_DOCUMENT = 32 * limits.MIB
_LONGEST_REQUEST, _LONGEST_REPLY, _LONGEST_RESULT, _MOST_STEPS = 20_000, 3_000, 1_000, 2_000
_FIRST_LINES = 40
_SAVED = re.compile(r".*\.(?:jsonl|jsonl\.zst|json|db)")
_NOT_SEARCHED = ("node_modules", ".git", "subagents", "plugins", "skills", "snapshot", "packages")
_A_SKILLS_PAGE = re.compile(r"([\w.-]+)[/\\]SKILL\.md")
_PRINTS_A_FILE = re.compile(r"cat|sed -n 1,(\d+)p")


@dataclass
class SavedConversation:
    """What the user typed and what the agent did. A subagent's work is no part of it."""

    client: str
    place: str
    """Its file, with its id where that holds several."""
    folder: str = ""
    """Where the client ran."""
    steps: list[Step] = field(default_factory=list)
    skills: dict[str, int] = field(default_factory=dict)
    """How many steps came before each skill was first loaded, by its name."""
    files: dict[str, str] = field(default_factory=dict)
    """The text of each file in `folder` that was seen whole before the agent changed it."""
    changed: set[str] = field(default_factory=set)

    @property
    def requests(self) -> list[tuple[int, str]]:
        """The user's messages, each with its place among the steps."""
        steps = enumerate(self.steps)
        return [(n, s.text) for n, s in steps if isinstance(s, Message) and s.role == "user"]

    def said(self, role: str, text: str) -> None:
        if text.strip() and len(self.steps) < _MOST_STEPS:
            most = _LONGEST_REQUEST if role == "user" else _LONGEST_REPLY
            self.steps.append(Message(role=role, text=_kept(text.strip(), most)))

    def loaded(self, skill: str) -> None:
        self.skills.setdefault(skill.rpartition(":")[2], len(self.steps))

    def called(self, name: str, given: Any, result: str = "", *, failed: bool = False) -> None:
        """With what the tool's name and arguments show of skills and files."""
        tools, path = clients()[self.client].tools, path_in(given)
        command = text_of(dig(given, "command"))
        if name in tools.get("skill", ()) and not failed:
            self.loaded(text_of(dig(given, "skill") or dig(given, "name")))
        elif name in (*tools["write"], *tools["edit"]) and path and not failed:
            self.changed.add(self.relative(path))
        elif not failed:
            for skill in _A_SKILLS_PAGE.findall(f"{path} {command}"):
                self.loaded(skill)
        if len(self.steps) < _MOST_STEPS:
            asked, answer = (_kept(text, _LONGEST_RESULT) for text in (text_of(given), result))
            self.steps.append(ToolCall(name=name, input=asked, result=answer, failed=failed))

    def saw(self, path: str, text: object) -> None:
        """A file's whole text. It counts only if the agent has not changed that file yet."""
        name = self.relative(path)
        is_first = name not in self.files and name not in self.changed
        is_inside = not (posixpath.isabs(name) or name.startswith("..") or name == ".")
        has_room = len(self.files) < _MOST_FILES
        if (
            isinstance(text, str)
            and is_first
            and is_inside
            and has_room
            and len(text) <= LARGEST_FILE
        ):
            self.files[name] = well_formed(text)

    def printed(self, command: str, output: str) -> None:
        """Notes a file, if all that the command did was to print the whole of one."""
        with suppress(ValueError):
            *program, path = shlex.split(command)
            if found := _PRINTS_A_FILE.fullmatch(" ".join(program)):
                is_whole = not found[1] or output.count("\n") < int(found[1])
                self.saw(path, output if is_whole and "truncated" not in output else None)

    def relative(self, path: str) -> str:
        path, folder = (each.replace("\\", "/") for each in (path, self.folder))
        return posixpath.normpath(path.removeprefix(f"{folder}/") if folder else path)


def path_in(arguments: Any) -> str:
    paths = (dig(arguments, key) for key in ("file_path", "filePath", "path", "absolute_path"))
    return text_of(next(filter(None, paths), None))


def _kept(text: str, most: int) -> str:
    """A secret is removed before a cut could leave half of it."""
    return well_formed(shortened(text, most, scrubbed) if len(text) > most else text)


class HistoryReader(Protocol):
    """One client's saved conversations. Name it in that client's `ClientSpec`."""

    def recognises(self, path: Path, first: Events) -> bool:
        """By the file's first records, or the one object that it holds. A database has none."""

    def conversations(self, path: Path) -> Iterator[SavedConversation]: ...


def conversations_at(path: Path) -> Iterator[SavedConversation | Refusal]:
    """Those in a file, or in any file under a folder. A damaged file gives a refusal."""
    readers: list[HistoryReader] = [
        resolve_name(spec.history)() for spec in clients().values() if spec.history
    ]
    for file in _files_under(path) if path.is_dir() else [path]:
        try:
            first = [] if file.suffix == ".db" else list(islice(records_in(file), _FIRST_LINES))
            if reader := next((each for each in readers if each.recognises(file, first)), None):
                yield from (each for each in reader.conversations(file) if each.requests)
        except (OSError, ValueError, TypeError, AttributeError, KeyError) as problem:
            yield Refusal("invalid_cases", f"It cannot be read ({problem}).", path=str(file))


def _files_under(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if name not in _NOT_SEARCHED)
        saved = (Path(parent, name) for name in sorted(files) if _SAVED.fullmatch(name))
        yield from filter(Path.is_file, saved)


def records_in(path: Path) -> Iterator[Event]:
    """The object on each line, or the one that the whole file holds.

    A line that is no JSON is passed over, as a client that is still writing leaves one.
    """
    with _opened(path) as stream:
        if path.suffix == ".json" and path.stat().st_size <= _LARGEST_DOCUMENT:
            with suppress(ValueError, RecursionError):
                if isinstance(whole := json.load(stream), dict):
                    yield whole
                    return
            stream.seek(0)
        while line := stream.readline(_LONGEST_LINE):
            with suppress(ValueError, RecursionError):
                if line.lstrip().startswith("{") and isinstance(record := json.loads(line), dict):
                    yield record


def _opened(path: Path) -> IO[str]:
    if path.suffix != ".zst":
        return path.open(encoding="utf-8-sig", errors="replace")
    import zstandard

    try:
        with zstandard.open(path, "rb") as stream:
            stream.read(1)
    except zstandard.ZstdError as problem:
        raise ValueError(problem) from None
    return io.TextIOWrapper(zstandard.open(path, "rb"), encoding="utf-8", errors="replace")
