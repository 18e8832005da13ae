"""A client whose MCP server did not start has a broken set-up, whatever it then answers."""

import json
import sys

import pytest

from tests.clients.mock_api import Say
from tests.clients.trials import both_clients
from tests.support import write

SERVER = """
import json, sys

for request in map(json.loads, sys.stdin):
    if "id" in request:
        version = request.get("params", {}).get("protocolVersion")
        about = {"name": "maps", "version": "1"}
        hello = {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": about}
        tools = [{"name": "route", "inputSchema": {"type": "object"}}]
        result = {"initialize": hello, "tools/list": {"tools": tools}}.get(request["method"])
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "Unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""


def flags(kind, program, *args):
    if kind == "claude":
        server = {"command": program, "args": args}
        return ["--mcp-config", json.dumps({"mcpServers": {"maps": server}})]
    key = "mcp_servers.maps"
    return ["-c", f"{key}.command={program}", f"--config={key}.args={json.dumps(args)}"]


@both_clients
def test_a_server_that_does_not_start_is_named(trials, kind):
    output = trials.run(kind, Say("No idea."), args=flags(kind, "/usr/bin/false"))
    assert (output.broken_setup, "MCP server maps" in output.error) == (True, True)


@both_clients
def test_a_server_that_starts_is_no_fault(trials, kind):
    output = trials.run(kind, Say("Done."), args=flags(kind, sys.executable, "-c", SERVER))
    assert (output.error, output.text) == (None, "Done.")


@pytest.mark.parametrize(("more", "is_broken"), [("", True), ("required = false", False)])
def test_a_server_in_a_codex_profile(trials, more, is_broken):
    write(trials.home / ".codex/work.config.toml", f'[mcp_servers.maps]\ncommand = "false"\n{more}')
    assert trials.run("codex", Say("Done."), args=["-p", "work"]).broken_setup == is_broken


@pytest.mark.parametrize(
    "args",
    [["--plugin-dir", "absent"], ["--mcp-config", '{"mcpServers": {"maps": {"type": "odd"}}}']],
    ids=["plug-in", "server's type"],
)
def test_what_claude_skips_is_a_broken_set_up(trials, args):
    assert trials.run("claude", Say("Done."), args=args).broken_setup
