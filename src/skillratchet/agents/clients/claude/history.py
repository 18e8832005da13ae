"""The conversations that Claude Code saves under `~/.claude/projects`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from skillratchet.agents.clients.client_events import Event, Events, text_in
from skillratchet.agents.clients.history import SavedConversation, path_in, records_in
from skillratchet.base.json_text import dig, text_of

_NOT_TYPED = re.compile(
    r"\s*(?:<(?:task-notification|local-command-\w+|bash-\w+|system-reminder)>|\[Request interr)"
)
_ADDED = re.compile(r"(?s)<(system-reminder|ide_\w+)>.*?</\1>")
_COMMAND = re.compile(r"(?s)<command-name>(.*?)</command-name>(?:.*<command-args>(.*)</command-a)?")
_BODY_OF_A_SKILL = re.compile(r"Base directory for this skill: .*?([^/\\\n]+)\n")


class ClaudeHistory:
    def recognises(self, path: Path, first: Events) -> bool:
        return any(line.get("sessionId") and line.get("type") in _KINDS for line in first)

    def conversations(self, path: Path) -> Iterator[SavedConversation]:
        saved, waiting, command = SavedConversation("claude", str(path)), dict[Any, Event](), ""
        for line in records_in(path):
            if line.get("isSidechain") or line.get("isCompactSummary"):
                continue
            saved.folder = saved.folder or text_of(line.get("cwd"))
            content = dig(line, "message", "content")
            blocks = content if isinstance(content, list) else []
            if line.get("type") == "attachment":
                _take_attachment(saved, line.get("attachment"))
            elif line.get("type") == "assistant":
                saved.said("assistant", text_in(content))
                waiting |= {b["id"]: b for b in blocks if dig(b, "type") == "tool_use"}
            elif line.get("type") == "user":
                for block in blocks:
                    if call := waiting.pop(dig(block, "tool_use_id"), None):
                        _take_result(saved, call, block, line.get("toolUseResult"))
                command = _take_text(saved, line, command)
        yield saved


_KINDS = ("user", "assistant", "attachment", "queue-operation")


def _take_text(saved: SavedConversation, line: Event, command: str) -> str:
    """Gives the slash command that the line holds. Only a body after it shows it to be a skill."""
    text = text_in(dig(line, "message", "content"))
    if line.get("isMeta"):
        if skill := _BODY_OF_A_SKILL.match(text):
            saved.said("user", command)
            saved.loaded(skill[1])
    elif text.lstrip().startswith("<command-") and (found := _COMMAND.search(text)):
        return " ".join(filter(None, found.groups()))
    elif not _NOT_TYPED.match(typed := _ADDED.sub("", text)):
        saved.said("user", typed)
    return ""


def _take_result(saved: SavedConversation, call: Event, block: Event, details: object) -> None:
    _take_file(saved, dig(details, "file"))
    saved.saw(path_in(call.get("input")), dig(details, "originalFile"))
    result, failed = text_in(block.get("content")), block.get("is_error") is True
    saved.printed("" if failed else text_of(dig(call, "input", "command")), f"{result}\n")
    saved.called(text_of(call.get("name")), call.get("input"), result, failed=failed)


def _take_attachment(saved: SavedConversation, attachment: object) -> None:
    """Words that are typed during a turn come as one, and so does a file that is named with @."""
    _take_file(saved, dig(attachment, "content", "file"))
    is_queued = dig(attachment, "type") == "queued_command"
    if is_queued and dig(attachment, "commandMode") in (None, "prompt"):
        saved.said("user", text_in(dig(attachment, "prompt")))


def _take_file(saved: SavedConversation, file: object) -> None:
    if isinstance(file, dict) and file.get("numLines") == file.get("totalLines"):
        saved.saw(path_in(file), file.get("content"))
