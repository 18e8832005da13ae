"""The fields that SKILL.md's frontmatter may have, and the values that each takes.

They are those of agentskills.io/specification and of code.claude.com/docs/en/skills. Where the two
differ about a value, the wider reading holds.
"""

from collections.abc import Callable
from typing import NamedTuple


class Shape(NamedTuple):
    """A kind of value. `wording` completes "it must be"."""

    wording: str
    fits: Callable[[object], bool]


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _is_text_or_list(value: object) -> bool:
    return all(map(_is_text, value)) if isinstance(value, list) else _is_text(value)


def _one_of(*words: str) -> Shape:
    return Shape(f"one of {', '.join(words)}", lambda value: str(value).lower() in words)


_TEXT = Shape("a string with something in it", _is_text)
_LIST = Shape("a string or a list of strings", _is_text_or_list)
_MAP = Shape("a map of names to values", lambda value: isinstance(value, dict))
_FLAG = _one_of("true", "false", "yes", "no", "on", "off", "1", "0")
# Without quotes, YAML takes a hint such as `[file]` or `[mode: fast]` for a list.
_HINT = Shape("a string", lambda value: isinstance(value, str | list))

STANDARD_FIELDS = {
    "name": _TEXT,
    "description": _TEXT,
    "license": _TEXT,
    "compatibility": _TEXT,
    "metadata": _MAP,
    "allowed-tools": _LIST,
}
CLAUDE_CODE_FIELDS = {
    "when_to_use": _TEXT,
    "argument-hint": _HINT,
    "arguments": _LIST,
    "disable-model-invocation": _FLAG,
    "user-invocable": _FLAG,
    "disallowed-tools": _LIST,
    "model": _TEXT,
    "effort": _TEXT,
    "context": _TEXT,
    "agent": _TEXT,
    "background": _FLAG,
    "hooks": _MAP,
    "paths": _LIST,
    "shell": _one_of("bash", "powershell"),
}
FIELDS = STANDARD_FIELDS | CLAUDE_CODE_FIELDS
MAX_LENGTH = {"name": 64, "description": 1024, "compatibility": 500}
POWERS = {
    "allowed-tools": "the tools that run without asking",
    "disallowed-tools": "the tools that the agent is denied",
    "hooks": "commands that run by themselves",
    "model": "the model that does the work",
    "effort": "how hard the model works",
    "agent": "the subagent that does the work",
}
"""Fields that do more than instruct the agent, and what each one sets."""
