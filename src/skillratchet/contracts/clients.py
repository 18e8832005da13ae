"""The registry of coding clients.

Each client has a folder under `agents/clients`, whose `__init__.py` declares its `SPEC` and imports
only this module. To add a client, write its folder and name that in `_FOLDERS`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import Literal

ToolRole = Literal["shell", "read", "write", "edit", "grep", "glob", "fetch", "skill", "subagent"]

_FOLDERS = (
    "claude",
    "codex",
    "gemini",
    "opencode",
    "copilot",
)


@dataclass(frozen=True, kw_only=True)
class ClientSpec:
    """What the rest of the tool may know about one coding client."""

    name: str
    """Its `kind` in an objective, its name in `--agent`, and its program on PATH."""
    title: str
    """Its name in a sentence."""
    agent: str
    """Its `CodingClient`, as `module:Class`. That has its flags, home folder and events."""
    history: str | None = None
    """Its `HistoryReader`, in the same form, if its saved conversations can be read."""
    npm_package: str
    login_advice: str
    """What to do when its key or login is not accepted, as a sentence with no full stop."""
    key_variables: tuple[str, ...]
    """The environment variables that can hold its key, the usual one first."""
    skills_folder: str
    """Where it finds a project's skills."""
    own_folders: tuple[str, ...] = ()
    """The hidden folders, in a project or a home folder, from which it loads skills."""
    personal_skills: tuple[str, ...] = ()
    """The folders under the home folder in which a user's skills are installed."""
    instruction_files: tuple[str, ...] = ()
    """The files of a project that it obeys, in lower case."""
    session_variables: tuple[str, ...] = ()
    """The variables that it sets for the commands that it runs. They do not change an agent."""
    tools: Mapping[ToolRole, tuple[str, ...]] = field(default_factory=dict)
    """Its own tools' names, by what they do."""
    reports_cost: bool = False
    can_stop_after_turns: bool = False


@cache
def clients() -> dict[str, ClientSpec]:
    """Every client's spec, by its name."""
    specs = (import_module(f"skillratchet.agents.clients.{name}").SPEC for name in _FOLDERS)
    return {spec.name: spec for spec in specs}


def agent_forms() -> str:
    """The ways to name a model in a flag, for help and messages."""
    return ", ".join([*clients(), f"{_FOLDERS[0]}:MODEL and the like", "openai:MODEL"])


@cache
def names_like(tool: str) -> frozenset[str]:
    """The tool's name, and every client's names for tools that do the same."""
    tables = [spec.tools for spec in clients().values()]
    roles = {role for table in tables for role, names in table.items() if tool in names}
    return frozenset([tool, *(name for each in tables for r in roles for name in each.get(r, ()))])


def instruction_files() -> set[str]:
    """The names, in lower case, of the files that some client obeys."""
    return {"skill.md", *(name for spec in clients().values() for name in spec.instruction_files)}
