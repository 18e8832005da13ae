"""Claude Code and Codex, run headless with the skill installed in the working folder."""

import os
import re
from pathlib import Path
from typing import Any

from skillratchet.contracts.calls import Reply
from skillratchet.contracts.evaluation import ClientAgent
from skillratchet.evaluation import process
from skillratchet.evaluation.agents.interface import AgentTask, json_values, usage
from skillratchet.importers.interface import dig, text_of

SKILLS = {"claude": ".claude/skills", "codex": ".agents/skills"}
_READ_SKILL = re.compile(r"skills/([^/\s]+)/SKILL\.md")
_OVERRUNS = ("error_max_turns", "error_max_budget_usd")


def personal_copy(agent: ClientAgent, name: str) -> Path | None:
    """A skill of the same name in the home folder would be used, or mixed in, on both sides."""
    home = Path.home()
    if agent.kind == "claude":
        folders = [Path(os.environ.get("CLAUDE_CONFIG_DIR", home / ".claude"))]
    else:
        folders = [home / ".agents", Path(os.environ.get("CODEX_HOME", home / ".codex"))]
    return next((path for folder in folders if (path := folder / "skills" / name).exists()), None)


def call(agent: ClientAgent, task: AgentTask) -> Reply:
    name = Path(task.request.get("skill_dir", "")).name
    if name and (copy := personal_copy(agent, name)):
        return Reply(error=f"{copy} would shadow the skill under test; move it away", retry=False)
    flags = [*(["--model", agent.model] if agent.model else []), *agent.args]
    if agent.kind == "codex":
        flags = ["exec", "--json", "--skip-git-repo-check", *flags, "-"]
    else:
        # Only the stream shows tool calls, and so which skill was selected.
        shape = ["stream-json", "--verbose"] if task.routing else ["json"]
        flags = ["-p", "--output-format", *shape, *flags]
    command = [*process.resolved(agent.command or [agent.kind], task.base), *flags]
    done = process.run(command, task.prompt, task.folder, task.timeout_s, {})
    if done.status is None:
        return Reply(overran=True, log=done.stderr)
    values = [
        v
        for value in json_values(done.stdout)
        for v in (value if isinstance(value, list) else [value])
    ]
    events = [value for value in values if isinstance(value, dict)]
    fields = (_claude if agent.kind == "claude" else _codex)(events)
    if fields is None or (done.status and not fields.get("error") and not fields.get("overran")):
        fields = {"error": done.failure if done.status else f"{agent.kind} printed no result"}
    return Reply(log=done.stderr, **fields)


def _claude(events: list[dict[str, Any]]) -> dict[str, Any] | None:
    result = next((e for e in reversed(events) if e.get("type", "result") == "result"), None)
    if result is None:
        return None
    subtype, output = result.get("subtype", "success"), text_of(result.get("result"))
    counts = [n for key, n in (result.get("usage") or {}).items() if key.endswith("_tokens")]
    fields = usage(
        tokens=sum(filter(None, counts)) if counts else None, cost=result.get("total_cost_usd")
    )
    if subtype in _OVERRUNS:
        return {**fields, "overran": True}
    if result.get("is_error") or subtype != "success" or not output.strip():
        return {**fields, "error": f"claude reported {subtype}: {output or 'an empty result'}"}
    blocks = [
        b
        for e in events
        if e.get("type") == "assistant"
        for b in dig(e, "message", "content") or []
    ]
    tools = [
        {"name": b["name"], "input": b.get("input")} for b in blocks if dig(b, "type") == "tool_use"
    ]
    skills = [text_of(dig(tool, "input", "skill")) for tool in tools if tool["name"] == "Skill"]
    models = [text_of(e["model"]) for e in events if e.get("subtype") == "init" and e.get("model")]
    spending = result.get("modelUsage") or {}
    return {
        **fields,
        "output": output,
        # Helper models come and go between calls, so a reply that used several names none.
        "model": next(iter(models or (spending if len(spending) == 1 else ())), None),
        "selected_skill": next(iter(skills), None),
        "tool_calls": tools or None,
    }


def _codex(events: list[dict[str, Any]]) -> dict[str, Any] | None:
    kinds = {event.get("type"): event for event in events}
    if failed := kinds.get("turn.failed") or (
        None if "turn.completed" in kinds else kinds.get("error")
    ):
        cause = dig(failed, "error", "message") or failed.get("message")
        return {"error": f"codex failed: {text_of(cause)}"}
    items = [event.get("item") for event in events if event.get("type") == "item.completed"]
    messages = [
        text_of(dig(item, "text")) for item in items if dig(item, "type") == "agent_message"
    ]
    if "turn.completed" not in kinds or not messages:
        return None
    commands = [text_of(dig(i, "command")) for i in items if dig(i, "type") == "command_execution"]
    counts = [dig(kinds["turn.completed"], "usage", f"{k}_tokens") for k in ("input", "output")]
    return {
        "output": messages[-1],
        "selected_skill": next(iter(_READ_SKILL.findall("\n".join(commands))), None),
        "tool_calls": commands or None,
        **usage(tokens=sum(filter(None, counts)) if any(counts) else None),
    }
