"""The conversations that OpenCode saves in `~/.local/share/opencode/opencode.db`, or exports."""

import json
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from skillratchet.agents.clients.client_events import Event, Events
from skillratchet.agents.clients.history import SavedConversation, path_in, records_in
from skillratchet.base.json_text import dig, text_of

_SESSIONS = "SELECT id, directory FROM session WHERE parent_id IS NULL ORDER BY time_created"
_MESSAGES = "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id"
_PARTS = "SELECT data FROM part WHERE message_id = ? AND length(data) < 8000000 ORDER BY id"
_AFTER_A_SKILL = re.compile(
    r"(?s).*\nBase directory for this skill: [^\n]*?([^/\\\n]+)\nRelative paths[^\n]*\s*(.*)"
)
_QUOTED = re.compile(r'(?s)"((?:[^"\\]|\\.)* (?:[^"\\]|\\.)*)"')
"""As `opencode run` saves an argument with a space in it."""


class OpenCodeHistory:
    def recognises(self, path: Path, first: Events) -> bool:
        if first:
            return text_of(dig(first[0], "info", "id")).startswith("ses_")
        return path.suffix == ".db" and "opencode" in path.name.lower()

    def conversations(self, path: Path) -> Iterator[SavedConversation]:
        if path.suffix == ".db":
            yield from _in_database(path)
        elif not dig(export := next(records_in(path)), "info", "parentID"):
            saved = SavedConversation(
                "opencode", str(path), text_of(export["info"].get("directory"))
            )
            for message in export["messages"]:
                for part in message["parts"]:
                    _take(saved, message["info"], part)
            yield saved


def _in_database(path: Path) -> Iterator[SavedConversation]:
    """Only these three tables are read. Others hold the user's keys."""
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            for session, folder in database.execute(_SESSIONS):
                saved = SavedConversation("opencode", f"{path}#{session}", folder)
                for message, data in database.execute(_MESSAGES, [session]):
                    about = json.loads(data)
                    for (part,) in database.execute(_PARTS, [message]):
                        _take(saved, about, json.loads(part))
                yield saved
    except sqlite3.Error as problem:
        raise ValueError(problem) from None


def _take(saved: SavedConversation, message: Event, part: Event) -> None:
    text, role = text_of(part.get("text")), message.get("role")
    if part.get("type") == "tool":
        _take_call(saved, text_of(part.get("tool")), part.get("state") or {})
    elif part.get("type") != "text" or part.get("synthetic") or message.get("summary") is True:
        return
    elif role != "user":
        saved.said("assistant", text)
    elif skill := _AFTER_A_SKILL.fullmatch(text):
        saved.said("user", f"/{skill[1]} {_unquoted(skill[2])}")
        saved.loaded(skill[1])
    else:
        saved.said("user", _unquoted(text))


def _unquoted(text: str) -> str:
    quoted = _QUOTED.fullmatch(text.strip())
    return quoted[1].replace('\\"', '"') if quoted else text


def _take_call(saved: SavedConversation, name: str, state: Event) -> None:
    given, shown = state.get("input"), dig(state, "metadata", "display") or {}
    is_whole = (shown.get("lineStart"), shown.get("lineEnd")) == (1, shown.get("totalLines"))
    if name == "read" and is_whole and "... (line truncated to" not in shown["text"]:
        saved.saw(path_in(given), shown["text"] + "\n")
    result = text_of(state.get("output") or state.get("error"))
    saved.called(name, given, result, failed=state.get("status") == "error")
