"""The conversations that Gemini CLI saves under `~/.gemini/tmp`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from skillratchet.agents.clients.client_events import Event, Events, text_in
from skillratchet.agents.clients.history import SavedConversation, path_in, records_in
from skillratchet.base.json_text import dig, strings_in, text_of

_NOT_TYPED = re.compile(r"\s*(?:<(?:session|hook)_context>|<state_snapshot>|I ran the following)")
_FOLDER = re.compile(r"\A<session_context>(?s:.*?)Workspace Directories:\W*\n *- (.+)")
_MENTIONED = re.compile(r"\s*Content from @(.+):\n")
_CUT = re.compile(r"IMPORTANT: The file content has been truncated|\.\.\. \[truncated\]")


class GeminiHistory:
    def recognises(self, path: Path, first: Events) -> bool:
        return bool(first) and first[0].keys() >= {"sessionId", "projectHash"}

    def conversations(self, path: Path) -> Iterator[SavedConversation]:
        """A message is written again whenever it gains something, so each part is taken once."""
        saved, taken = SavedConversation("gemini", str(path)), set[Any]()
        with suppress(OSError):
            saved.folder = (path.resolve().parent.parent / ".project_root").read_text().strip()
        for line in records_in(path):
            if line.get("kind") == "subagent":
                return
            for message in line.get("messages") or dig(line, "$set", "messages") or [line]:
                if message.get("content") and message.get("id") not in taken:
                    taken.add(message.get("id"))
                    _take_text(saved, message)
                for call in message.get("toolCalls") or []:
                    if call.get("result") and (message.get("id"), call.get("id")) not in taken:
                        taken.add((message.get("id"), call.get("id")))
                        _take_call(saved, call)
        yield saved


def _take_text(saved: SavedConversation, message: Event) -> None:
    content = message["content"]
    if not saved.folder and (found := _FOLDER.search(text_in(content))):
        saved.folder = found[1]  # a file that was copied has no `.project_root` near it
    if message.get("type") == "gemini":
        saved.said("assistant", text_in(content))
    elif message.get("type") == "user" and not _NOT_TYPED.match(text := text_in(content)):
        typed = text_in(message.get("displayContent")) or text
        saved.said("user", typed.partition("--- Content from referenced files ---")[0])
        parts = [text_in([part]) for part in content] if isinstance(content, list) else []
        for heading, body in pairwise(parts):
            if (name := _MENTIONED.fullmatch(heading)) and not _CUT.search(body):
                saved.saw(name[1], body)


def _take_call(saved: SavedConversation, call: Event) -> None:
    name, given, failed = (
        text_of(call.get("name")),
        call.get("args"),
        call.get("status") != "success",
    )
    responses = [dig(part, "functionResponse", "response") for part in call["result"]]
    result, path = "\n".join(strings_in(responses)), path_in(given)
    if not saved.folder and (whole := text_of(dig(call, "resultDisplay", "filePath"))):
        saved.folder = whole.removesuffix(path).rstrip("/") if whole != path else ""
    if name == "read_file" and not failed and len(given or ()) == 1 and not _CUT.search(result):
        saved.saw(path, result)
    if not dig(call, "resultDisplay", "isNewFile"):
        saved.saw(path, dig(call, "resultDisplay", "originalContent"))
    saved.called(name, given, result, failed=failed)
