"""The steps of Gemini CLI's work, from its saved chats.

Its events leave out subagents and what a tool gave the model, and repeat a reply that was retried.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from skillratchet.agents.clients import client_events
from skillratchet.agents.clients.client import ClientCall
from skillratchet.agents.clients.client_events import (
    ClientToolCall,
    Event,
    Events,
    events_at,
    text_in,
    time_in,
)
from skillratchet.agents.clients.invocations import invocations
from skillratchet.agents.transcript import Message, Step
from skillratchet.base.json_text import dig, strings_in, text_of

_DENIED = re.compile(r"Tool execution (denied by policy|for .* (requires user confirm|denied))")


def steps_of(chats: Path, events: Events, call: ClientCall) -> list[Step]:
    since = call.previous.ended_at if call.previous else 0
    printed = {event.get("tool_id"): event.get("output") for event in events}
    timed = list[tuple[float, Step]]()
    for lines in filter(None, map(events_at, sorted(chats.glob("*/chats/**/*.jsonl")))):
        # A reply is written again whenever it gains something.
        replies = {line.get("id"): line for line in lines if line.get("type") == "gemini"}
        for reply in replies.values():
            if (when := time_in(reply.get("timestamp"))) >= since:
                for step in _steps_in(reply, printed, call):
                    step.by_subagent = lines[0].get("kind") == "subagent"
                    timed.append((when, step))
    return [step for _, step in sorted(timed, key=lambda pair: pair[0])]


def _steps_in(reply: Event, printed: dict[Any, Any], call: ClientCall) -> Iterator[Step]:
    if text := text_in(reply.get("content")):
        yield Message(text=text)
    for saved in reply.get("toolCalls") or []:
        step = _call_of(text_of(saved.get("name")), saved.get("args"), call)
        responses = [
            dig(part, "functionResponse", "response") for part in saved.get("result") or []
        ]
        step.result = step.shown = "\n".join(strings_in(responses))
        step.failed = saved.get("status") != "success"
        step.denied = step.failed and bool(_DENIED.match(step.shown))
        if step.programs and not step.failed:  # the model is also given a process id
            step.result = text_of(printed.get(saved.get("id"))) or step.shown
        yield step


def _call_of(name: str, given: object, call: ClientCall) -> ClientToolCall:
    common = client_events.common_tool_name(name, call.task.servers, prefix="mcp_")
    step = ClientToolCall(name=common, input=given)
    if name == "activate_skill":
        asked = text_of(dig(given, "name"))
        step.skill = call.skills[asked].name if asked in call.skills else asked
    elif name == "read_file":
        step.file = call.folder / text_of(dig(given, "file_path"))
    elif name == "run_shell_command":
        here = call.folder / text_of(dig(given, "dir_path"))
        step.programs, _ = invocations(text_of(dig(given, "command")), here)
    return step
