"""What a Claude Code plug-in declares: its skills' folders, its hooks and its MCP servers."""

import json
import posixpath
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from skillratchet.base.json_text import dig, text_of
from skillratchet.skill.references import PLUGIN_ROOT
from skillratchet.skill.target import PLUGIN_MANIFEST
from skillratchet.skill.tree import File

Files = Mapping[str, File]
"""By their paths from the plug-in's folder."""
_SERVERS, _HOOKS = ".mcp.json", "hooks/hooks.json"
_CODE = re.compile(r"\.(py|[cm]?[jt]s|sh|bash|rb|pl)$")
_NOT_RUN = re.compile(r"(^|/)(skills|tests?|examples?|docs?|\.github)/")
_CREDITS = (
    *("$schema", "version", "description", "displayName", "author", "homepage", "repository"),
    *("license", "keywords"),
)
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")


def plugin_name(files: Files) -> str:
    """With no manifest, a client names it after the folder that it is installed in."""
    return text_of(dig(_parsed(files, PLUGIN_MANIFEST), "name")) or "plugin"


def skills_folders(files: Files) -> list[str]:
    return ["skills", *_paths_under(files, "skills")]


def declared_servers(files: Files) -> dict[str, dict[str, Any]]:
    """Each server's settings, by its name. Their file may hold them under `mcpServers`, or bare."""
    documents = [_parsed(files, path) for path in (_SERVERS, *_paths_under(files, "mcpServers"))]
    documents += _listed(dig(_parsed(files, PLUGIN_MANIFEST), "mcpServers"))
    tables = (each.get("mcpServers", each) for each in documents if isinstance(each, dict))
    return {
        name: server
        for table in tables
        if isinstance(table, dict)
        for name, server in table.items()
        if dig(server, "command") or dig(server, "url")
    }


def is_remote(server: Mapping[str, Any]) -> bool:
    """Whether it is someone's live service. Hundreds of trials must not act on that unasked."""
    if server.get("command"):
        return False
    try:
        return urlsplit(text_of(server.get("url"))).hostname not in _THIS_MACHINE
    except ValueError:
        return True


def declaring_paths(files: Files) -> list[str]:
    """Where hooks and servers may be declared. Of `files`, only the manifest is read."""
    named = (*_paths_under(files, "hooks"), *_paths_under(files, "mcpServers"))
    return [PLUGIN_MANIFEST, _HOOKS, _SERVERS, *named]


def startup_files(files: Files) -> list[str]:
    """The files that do declare hooks or servers, which start whichever skill is used."""
    manifest, *others = declaring_paths(files)
    inline = (dig(_parsed(files, manifest), key) for key in ("hooks", "mcpServers"))
    paths = [manifest, *others] if any(isinstance(each, dict) for each in inline) else others
    return [path for path in paths if path in files]


def without_credits(manifest: File) -> File:
    """The part of a manifest that can change what a trial does. A broken one stays whole."""
    if not isinstance(keys := _parsed({PLUGIN_MANIFEST: manifest}, PLUGIN_MANIFEST), dict):
        return manifest
    kept = {key: value for key, value in keys.items() if key not in _CREDITS}
    return File(json.dumps(kept, sort_keys=True).encode())


def is_code(path: str) -> bool:
    return bool(_CODE.search(path))


def may_be_imported(path: str) -> bool:
    """Nothing tells which modules a hook or a server imports, so any code outside skills may be."""
    return is_code(path) and not _NOT_RUN.search(path)


def _paths_under(files: Files, key: str) -> list[str]:
    written = _listed(dig(_parsed(files, PLUGIN_MANIFEST), key))
    return [posixpath.normpath(PLUGIN_ROOT.sub(".", p)) for p in written if isinstance(p, str)]


def _parsed(files: Files, path: str) -> Any:
    """None for a file that is absent or broken. The package checks name a broken one."""
    try:
        return json.loads(files[path].content) if path in files else None
    except (ValueError, RecursionError):
        return None


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
