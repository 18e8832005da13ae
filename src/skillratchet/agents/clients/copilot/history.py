"""The conversations that Copilot CLI saves under `~/.copilot/session-state`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from skillratchet.agents.clients.client_events import Event, Events
from skillratchet.agents.clients.history import SavedConversation, path_in, records_in
from skillratchet.base.json_text import dig, text_of


class CopilotHistory:
    def recognises(self, path: Path, first: Events) -> bool:
        return bool(first) and first[0].get("type") == "session.start"

    def conversations(self, path: Path) -> Iterator[SavedConversation]:
        saved, waiting = SavedConversation("copilot", str(path)), dict[Any, Event]()
        for line in records_in(path):
            data = line.get("data") or {}
            match None if line.get("agentId") else line.get("type"):
                case "session.start":
                    saved.folder = text_of(dig(data, "context", "cwd"))
                case "user.message" if not data.get("source"):
                    saved.said("user", text_of(data.get("content")))
                case "assistant.message":
                    saved.said("assistant", text_of(data.get("content")))
                case "skill.invoked" | "skill.invoked_ref":
                    saved.loaded(text_of(data.get("name")))
                case "tool.execution_start":
                    waiting[data.get("toolCallId")] = data
                case "tool.execution_complete" if data.get("toolCallId") in waiting:
                    _take_call(saved, waiting.pop(data["toolCallId"]), data)
        yield saved


def _take_call(saved: SavedConversation, call: Event, end: Event) -> None:
    name, given, failed = (
        text_of(call.get("toolName")),
        call.get("arguments"),
        not end.get("success"),
    )
    result = text_of(dig(end, "result", "content") or dig(end, "error", "message"))
    is_whole = not dig(given, "view_range") and not result.startswith("File too large")
    is_a_file = "." in Path(path_in(given)).name  # a folder is listed by the same tool
    if name == "view" and is_whole and is_a_file and not failed:
        saved.saw(path_in(given), result)
    saved.called(name, given, result, failed=failed)
