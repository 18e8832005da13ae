"""The MCP servers that one trial gets, and the calls that its stand-ins received."""

import json
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from skillratchet.agents.transcript import ToolCall
from skillratchet.base.json_text import map_strings, text_of
from skillratchet.base.model_output import json_values
from skillratchet.skill.installation import Installation
from skillratchet.skill.plugin_manifest import declared_servers, is_remote
from skillratchet.skill.target import inside

STAND_IN = Path(__file__).with_name("stand_in.py")
Mocks = Mapping[str, Mapping[str, Any]]
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_OF_A_PLUGIN = re.compile(r"^mcp__plugin_[^_]+_(?=.+__)")


@dataclass(frozen=True, kw_only=True)
class McpServer:
    """A program that the agent starts, or else an address."""

    command: str | None = None
    args: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    url: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    transport: str = "stdio"
    """Or `http` or `sse`."""
    plugin: str | None = None
    """The name of the plug-in that declares it, or declares the server that it stands in for."""

    def to_json(self) -> dict[str, Any]:
        """As an entry of `.mcp.json`."""
        if self.command:
            return {"command": self.command, "args": self.args, "env": self.env}
        return {"type": self.transport, "url": self.url, "headers": self.headers}


@dataclass(frozen=True)
class TrialServers:
    servers: dict[str, McpServer]
    folder: Path | None = None
    """Holds the stand-ins' replies and their log, and the plug-in's own data."""

    def calls(self) -> list[ToolCall]:
        """Those that the stand-ins received, in order."""
        entries: list[Any] = []
        if self.folder:
            with suppress(OSError):
                entries = list(json_values((self.folder / "calls").read_text("utf-8", "replace")))
        return [
            ToolCall(
                name=mcp_tool_name(text_of(entry.get("server")), text_of(entry.get("tool"))),
                input=entry.get("input"),
                result=entry.get("result"),
                failed=entry.get("failed") is True,
            )
            for entry in entries
            if isinstance(entry, dict)
        ]

    def with_advice(self, error: str) -> str:
        """If the error names a server of the plug-in, say how to do without it."""
        for name, server in self.servers.items():
            if server.plugin and str(STAND_IN) not in server.args and name in error:
                return (
                    f"{error}. The plug-in starts it with `{server.command}`. Install what that "
                    f"needs, or give the cases `mocks` for it: `{{{name}: {{}}}}` switches it off"
                )
        return error


def mcp_tool_name(server: str, tool: str) -> str:
    """The one name by which checks know a server's tool, whichever client called it."""
    return f"mcp__{server}__{tool}"


def without_plugin(tool: str) -> str:
    """Claude Code calls the tool of a plug-in's server `mcp__plugin_PLUGIN_SERVER__TOOL`."""
    return _OF_A_PLUGIN.sub("mcp__", tool)


@contextmanager
def serving(installation: Installation, mocks: Mocks, trial: Path) -> Iterator[TrialServers]:
    """The agent starts each server itself, and so inside its own confinement and time-out.

    A mock takes the place of the plug-in's server of that name. One with no tools switches it off.
    """
    plugin = installation.plugin
    declared = declared_servers(inside(installation.files, plugin)) if plugin else {}
    if not (mocks or declared):
        yield TrialServers({})
        return
    with TemporaryDirectory(prefix="mcp-", dir=trial.parent, ignore_cleanup_errors=True) as name:
        folder = Path(name)
        (folder / "data").mkdir()
        (folder / "mocks").write_text(json.dumps(mocks))
        variables = {
            "CLAUDE_PLUGIN_ROOT": str(trial / (plugin or "")),
            "CLAUDE_PLUGIN_DATA": str(folder / "data"),
            "CLAUDE_PROJECT_DIR": str(trial),
        }
        servers = {
            server: _server_of(settings, variables)
            for server, settings in declared.items()
            if server not in mocks and not is_remote(settings)
        }
        for server in (server for server, tools in mocks.items() if tools):
            words = ["-P", str(STAND_IN), str(folder / "mocks"), server, str(folder / "calls")]
            servers[server] = McpServer(command=sys.executable, args=words)
        for server in servers.keys() & declared.keys():
            servers[server] = replace(servers[server], plugin=installation.plugin_name)
        yield TrialServers(servers, folder)


def _server_of(settings: dict[str, Any], variables: Mapping[str, str]) -> McpServer:
    def value_of(found: re.Match[str]) -> str:
        return variables.get(found[1]) or os.environ.get(found[1]) or found[2] or ""

    def table(key: str) -> dict[str, str]:
        written = given.get(key)
        return {k: text_of(v) for k, v in written.items()} if isinstance(written, dict) else {}

    given = map_strings(settings, lambda text: _VARIABLE.sub(value_of, text))
    if not given.get("command"):
        transport = text_of(given.get("type")) or "http"
        return McpServer(url=text_of(given["url"]), headers=table("headers"), transport=transport)
    words = given["args"] if isinstance(given.get("args"), list) else []
    return McpServer(
        command=text_of(given["command"]),
        args=list(map(text_of, words)),
        env={**variables, **table("env")},
    )
