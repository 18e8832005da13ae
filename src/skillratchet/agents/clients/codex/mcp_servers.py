"""Codex's MCP servers. Unless one is `required`, Codex works on without it and says nothing."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from skillratchet.agents.clients import provider_failures
from skillratchet.agents.clients.events import Fields
from skillratchet.base.phrases import clip

_NOT_STARTED = re.compile(r"required MCP servers failed to initialize: (.*)")


def requiring_flags(words: Sequence[str], profiles: Path) -> list[str]:
    """Flags that require each server in the user's flags and profile, unless those say."""
    servers: dict[str, set[str]] = {}
    for config in _configs(words, profiles):
        with suppress(tomllib.TOMLDecodeError, AttributeError, TypeError):  # Codex will name it
            for name, keys in tomllib.loads(config).get("mcp_servers", {}).items():
                servers.setdefault(name, set()).update(keys)
    names = (name for name, keys in servers.items() if "required" not in keys)
    return [f"--config=mcp_servers.{name}.required=true" for name in names]


def failure_in(stderr: str) -> Fields | None:
    if found := _NOT_STARTED.search(stderr):
        return provider_failures.broken_setup(
            f"codex could not start the MCP server {clip(found[1], 200)}"
        )
    return None


def _configs(words: Sequence[str], profiles: Path) -> Iterator[str]:
    for name in _values(words, "-p", "--profile"):
        if (path := profiles / f"{name}.config.toml").is_file():
            yield path.read_text("utf-8", "replace")
    for setting in _values(words, "-c", "--config"):
        key, _, value = setting.partition("=")
        # Codex takes a value that is not TOML as text.
        yield setting if value.lstrip().startswith("{") else f'{key} = ""'


def _values(words: Sequence[str], short: str, long: str) -> Iterator[str]:
    for before, word in pairwise(["", *words]):
        if before in (short, long):
            yield word
        elif joined := re.fullmatch(rf"(?:{short}=?|{long}=)(.+)", word, re.DOTALL):
            yield joined[1]
