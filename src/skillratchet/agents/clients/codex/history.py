"""The conversations that Codex saves under `~/.codex/sessions`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from skillratchet.agents.clients.client_events import Event, Events, text_in
from skillratchet.agents.clients.history import SavedConversation, records_in
from skillratchet.base.json_text import dig, text_of
from skillratchet.base.model_output import object_in

_NAMED_SKILL = re.compile(r"\s*<skill>\s*<name>(.+?)</name>")
_PATCHED = re.compile(r"\*\*\* (?:Update|Add|Delete) File: (.+)")
_ROLES = {"user_message": "user", "agent_message": "assistant"}
_ITEMS = {"UserMessage": "user", "AgentMessage": "assistant"}


class CodexHistory:
    def recognises(self, path: Path, first: Events) -> bool:
        return bool(first) and first[0].get("type") == "session_meta"

    def conversations(self, path: Path) -> Iterator[SavedConversation]:
        """A paginated file lists what happened. An older one has only what the model was sent."""
        lines, waiting = records_in(path), dict[Any, Event]()
        about = next(lines)["payload"]
        if about.get("thread_source") == "subagent" or dig(about, "source", "subagent"):
            return
        saved = SavedConversation("codex", str(path), text_of(about.get("cwd")))
        for line in lines:
            payload, kind = line.get("payload"), dig(line, "payload", "type")
            if kind == "message" and (
                skill := _NAMED_SKILL.match(text_in(dig(payload, "content")))
            ):
                saved.loaded(skill[1])
            elif about.get("history_mode") == "paginated":
                _take_item(saved, dig(payload, "item") if kind == "item_completed" else None)
            elif isinstance(payload, dict):
                _take_older(saved, payload, waiting)
        yield saved


def _take_item(saved: SavedConversation, item: Any) -> None:
    kind, failed = dig(item, "type"), dig(item, "status") not in (None, "completed")
    if kind in _ITEMS:
        saved.said(_ITEMS[kind], text_in(item.get("content")))
    elif kind == "CommandExecution":
        _take_command(saved, item.get("command"), text_of(item.get("aggregated_output")), failed)
    elif kind == "FileChange":
        for path, change in (item.get("changes") or {}).items():
            saved.called("file_change", {"path": path, **change}, failed=failed)
    elif kind == "McpToolCall":
        saved.called(text_of(item.get("tool")), item.get("arguments"), text_of(item.get("result")))


def _take_older(saved: SavedConversation, payload: Event, waiting: dict[Any, Event]) -> None:
    kind = text_of(payload.get("type"))
    if kind in _ROLES:
        saved.said(_ROLES[kind], text_of(payload.get("message")))
    elif kind.endswith("_call"):
        waiting[payload.get("call_id")] = payload
    elif kind.endswith("_call_output") and (call := waiting.pop(payload.get("call_id"), None)):
        given, result = object_in(text_of(call.get("arguments"))), text_in(payload.get("output"))
        if command := given.get("cmd") or given.get("command"):
            about, found, output = result.partition("Output:\n")
            is_sound = bool(found and re.search(r"(?i)code:? 0\b", about))
            _take_command(
                saved, command, output if found else result, bool(found) and not is_sound, is_sound
            )
            return
        saved.changed.update(map(saved.relative, _PATCHED.findall(text_of(call.get("input")))))
        saved.called(text_of(call.get("name")), call.get("input") or given, result)


def _take_command(
    saved: SavedConversation, command: Any, output: str, failed: bool, is_bare: bool = True
) -> None:
    """`is_bare` says that the output is the command's own, with nothing around it."""
    line = text_of(command[-1] if isinstance(command, list) and command else command)
    saved.printed(line if is_bare and not failed else "", output)
    saved.called("command_execution", {"command": line}, output, failed=failed)
