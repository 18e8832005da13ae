"""An MCP server that gives a case's fixed replies, and logs each call as a line of JSON.

It is run as a script, and imports nothing of ours. Usage: stand_in.py MOCKS SERVER LOG
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

_NOT_FOUND = "Nothing was found for these arguments."
_JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", dict: "object"}


def choices_in(reply: Any) -> list[dict[str, Any]]:
    """Each `reply` with its `when`. Any other list is itself the one reply."""
    if isinstance(reply, list) and any(
        isinstance(each, dict) and "reply" in each for each in reply
    ):
        return reply
    return [{"reply": reply}]


def matches(when: Any, arguments: dict[str, Any]) -> bool:
    """An object names arguments and their values. Text may stand anywhere in the arguments."""
    if isinstance(when, dict):
        return all(_as_text(arguments.get(name)) == _as_text(value) for name, value in when.items())
    texts = (_as_text(value).casefold() for value in arguments.values())
    return when is None or any(_as_text(when).casefold() in text for text in texts)


def tool_of(name: str, reply: Any) -> types.Tool:
    """With no `schema`, its arguments are those that a `when` names, and any others."""
    conditions = (choice.get("when") for choice in choices_in(reply))
    properties = {
        argument: {"type": _JSON_TYPES[type(value)]} if type(value) in _JSON_TYPES else {}
        for when in conditions
        if isinstance(when, dict)
        for argument, value in when.items()
    }
    schema = {"type": "object", "properties": properties, "additionalProperties": True}
    description = name.replace("_", " ").replace("-", " ").capitalize() + "."
    first = choices_in(reply)[0]
    description, schema = first.get("description", description), first.get("schema", schema)
    return types.Tool(name=name, description=description, input_schema=schema)


def filled(reply: Any, arguments: dict[str, Any]) -> str:
    """`{{input.title}}` stands for the argument `title`."""

    def argument(found: re.Match[str]) -> str:
        value: Any = arguments
        for key in found[1].split("."):
            value = value.get(key, "") if isinstance(value, dict) else ""
        return _as_text(value)

    return re.sub(r"\{\{\s*input\.([\w.-]+)\s*\}\}", argument, _as_text(reply))


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


async def serve(name: str, tools: dict[str, Any], log: Path) -> None:
    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[tool_of(*each) for each in tools.items()])

    async def call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        arguments = call.arguments or {}
        choices = choices_in(tools[call.name]) if call.name in tools else []
        found = [choice for choice in choices if matches(choice.get("when"), arguments)]
        text = filled(found[0]["reply"], arguments) if found else _NOT_FOUND
        failed = not found or found[0].get("error") is True
        entry = {"server": name, "tool": call.name, "input": arguments, "result": text}
        with log.open("a") as stream:
            print(json.dumps({**entry, "failed": failed}), file=stream)
        content = types.TextContent(type="text", text=text)
        return types.CallToolResult(content=[content], is_error=failed)

    server = Server(name, on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


if __name__ == "__main__":
    mocks, server_name, log_file = sys.argv[1:]
    anyio.run(serve, server_name, json.loads(Path(mocks).read_bytes())[server_name], Path(log_file))
