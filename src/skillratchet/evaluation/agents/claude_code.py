"""Claude Code, as `claude -p`."""

import os
from pathlib import Path

from skillratchet.evaluation.agents.client import CodingClient, Events
from skillratchet.evaluation.agents.interface import AgentOutput, AgentTask, usage
from skillratchet.importers.interface import dig, text_of

_OUT_OF_ROOM = ("error_max_turns", "error_max_budget_usd")
_INSPECTING = (
    "grep",
    "ls",
    "cat",
    "head",
    "sed -n",
    "wc",
    "diff",
    "cmp",
    "git diff",
    "git log",
    "git show",
    "git status",
)
_READING = ",".join(["Read", "Grep", "Glob", *(f"Bash({command} *)" for command in _INSPECTING)])


class ClaudeCode(CodingClient):
    skills_folder = ".claude/skills"
    read_only_flags = [
        *("--tools", "Read,Grep,Glob,Bash"),
        *("--allowedTools", _READING),
        *("--disallowedTools", "Edit,Write,MultiEdit,NotebookEdit"),
        *("--permission-mode", "dontAsk", "--strict-mcp-config"),
        # The tree under review must not bring its own permissions or hooks.
        *("--setting-sources", "user"),
    ]

    def home_folders(self) -> list[Path]:
        return [Path(os.environ.get("CLAUDE_CONFIG_DIR", Path.home() / ".claude"))]

    def arguments(self, task: AgentTask, flags: list[str]) -> list[str]:
        # Only the stream shows tool calls, and so which skill was selected.
        shape = ["stream-json", "--verbose"] if task.routing else ["json"]
        return ["-p", "--output-format", *shape, *flags]

    def read(self, events: Events) -> AgentOutput | None:
        result = next((e for e in reversed(events) if e.get("type", "result") == "result"), None)
        if result is None:
            return None
        subtype, text = result.get("subtype", "success"), text_of(result.get("result"))
        counts = [n for key, n in (result.get("usage") or {}).items() if key.endswith("_tokens")]
        used = usage(
            tokens=sum(filter(None, counts)) if counts else None, cost=result.get("total_cost_usd")
        )
        if subtype in _OUT_OF_ROOM:
            return AgentOutput(timed_out=True, **used)
        if result.get("is_error") or subtype != "success" or not text.strip():
            error = f"claude reported {subtype}: {text or 'an empty result'}"
            return AgentOutput(error=error, **used)
        tools = [
            {"name": block["name"], "input": block.get("input")}
            for event in events
            if event.get("type") == "assistant"
            for block in dig(event, "message", "content") or []
            if dig(block, "type") == "tool_use"
        ]
        skills = [text_of(dig(tool, "input", "skill")) for tool in tools if tool["name"] == "Skill"]
        starts = (event for event in events if event.get("subtype") == "init")
        models = [text_of(event["model"]) for event in starts if event.get("model")]
        spending = result.get("modelUsage") or {}
        return AgentOutput(
            text=text,
            # Helper models come and go between calls, so a reply that used several names none.
            model=next(iter(models or (spending if len(spending) == 1 else ())), None),
            selected_skill=next(iter(skills), None),
            tool_calls=tools or None,
            **used,
        )
