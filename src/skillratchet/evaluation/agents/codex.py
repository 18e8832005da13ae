"""Codex, as `codex exec --json`."""

import os
import re
from pathlib import Path

from skillratchet.evaluation.agents.client import CodingClient, Events
from skillratchet.evaluation.agents.interface import AgentOutput, AgentTask, usage
from skillratchet.importers.interface import dig, text_of

_READ_SKILL = re.compile(r"skills/([^/\s]+)/SKILL\.md")


class Codex(CodingClient):
    skills_folder = ".agents/skills"
    read_only_flags = ["--sandbox", "read-only"]

    def home_folders(self) -> list[Path]:
        home = Path.home()
        return [home / ".agents", Path(os.environ.get("CODEX_HOME", home / ".codex"))]

    def arguments(self, task: AgentTask, flags: list[str]) -> list[str]:
        return ["exec", "--json", "--skip-git-repo-check", *flags, "-"]

    def read(self, events: Events) -> AgentOutput | None:
        latest = {event.get("type"): event for event in events}
        completed = latest.get("turn.completed")
        if failed := latest.get("turn.failed") or (None if completed else latest.get("error")):
            cause = dig(failed, "error", "message") or failed.get("message")
            return AgentOutput(error=f"codex failed: {text_of(cause)}")
        messages = _items(events, "agent_message", "text")
        if not completed or not messages:
            return None
        commands = _items(events, "command_execution", "command")
        counts = [dig(completed, "usage", f"{way}_tokens") for way in ("input", "output")]
        return AgentOutput(
            text=messages[-1],
            selected_skill=next(iter(_READ_SKILL.findall("\n".join(commands))), None),
            tool_calls=commands or None,
            **usage(tokens=sum(filter(None, counts)) if any(counts) else None),
        )


def _items(events: Events, kind: str, key: str) -> list[str]:
    items = (event.get("item") for event in events if event.get("type") == "item.completed")
    return [text_of(dig(item, key)) for item in items if dig(item, "type") == kind]
