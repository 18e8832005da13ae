"""The home folder that OpenCode gets for one call: its login, providers, rights and MCP servers."""

import os
import re
import shutil
from pathlib import Path

from skillratchet.agents.clients import home_folder
from skillratchet.agents.clients.client import ClientCall, files_named_in
from skillratchet.agents.clients.home_folder import Config, link_files, write_json, xdg_folder
from skillratchet.agents.clients.opencode import SPEC
from skillratchet.agents.clients.script_rights import (
    FILE_COMMANDS,
    READING_COMMANDS,
    script_commands,
)
from skillratchet.agents.mcp.servers import McpServer
from skillratchet.base.json_text import map_strings, strings_in

SESSIONS = "sessions"
DATABASE = f"{SESSIONS}/opencode.db"
LOG = "data/opencode/log/opencode.log"
_CONFIG = "config/opencode"
_PROVIDER_KEYS = (
    *("model", "small_model", "provider", "enabled_providers", "disabled_providers"),
    *("agent.build.model", "agent.build.variant", "experimental.policies"),
)
_FILE = re.compile(r"\{file:([^}]+)\}")
_NOTHING_PERSONAL = {
    **dict.fromkeys(("OPENCODE_CONFIG", "OPENCODE_CONFIG_CONTENT", "OPENCODE_PERMISSION"), ""),
    # Its own search goes through the folders above, so it is given the skills and instructions.
    "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
    "OPENCODE_DISABLE_EXTERNAL_SKILLS": "1",
    "OPENCODE_DISABLE_CLAUDE_CODE": "1",
    "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
}
_PLAIN_COMMANDS = (*READING_COMMANDS, *FILE_COMMANDS)
_CLOUD_LOGINS = {"amazon-bedrock": ".aws", "google-vertex": ".config/gcloud"}


def users_login() -> Path:
    return xdg_folder("XDG_DATA_HOME", ".local/share") / "opencode/auth.json"


def users_configs() -> list[Path]:
    """In the order in which OpenCode reads them."""
    usual, names = _config_home() / "opencode", ("opencode.json", "opencode.jsonc")
    chosen, more = os.environ.get("OPENCODE_CONFIG"), os.environ.get("OPENCODE_CONFIG_DIR")
    files = [usual / name for name in ("config.json", *names)]
    files += [Path(chosen)] if chosen else []
    files += [Path.home() / ".opencode" / name for name in names]
    files += [Path(more, name) for name in names] if more else []
    return [path.absolute() for path in files]


def _config_home() -> Path:
    return xdg_folder("XDG_CONFIG_HOME", ".config")


def variables(call: ClientCall) -> dict[str, str]:
    kinds = ("config", "data", "cache", "state")
    return {
        "HOME": str(call.private / "home"),
        **{f"XDG_{kind.upper()}_HOME": str(call.private / kind) for kind in kinds},
        "OPENCODE_CONFIG_DIR": str(call.private / _CONFIG),  # empty would mean the task's folder
        "OPENCODE_DB": str(call.private / DATABASE),
        **_NOTHING_PERSONAL,
    }


def fill(call: ClientCall) -> list[Path]:
    """Make the call's folders. Gives the user's files that OpenCode must be able to read."""
    ours, provider = call.private, _provider_config()
    (ours / SESSIONS).mkdir(exist_ok=True)
    if call.task.sandbox:
        named = " ".join([*call.flags, *provider.get("provider", {}), provider.get("model", "")])
        clouds = [place for name, place in _CLOUD_LOGINS.items() if name in named]
        needed = link_files(Path.home(), ours / "home", clouds)
    else:
        home_folder.link_entries(Path.home(), ours / "home", but=SPEC.own_folders)
        home_folder.link_entries(_config_home(), ours / "config", but=["opencode"])
        needed = []
    # It writes through this link, so a token that is renewed in a trial is not lost.
    link_files(users_login().parent, ours / "data/opencode", [users_login().name])
    # With no model in its settings, it takes the one that the user last chose.
    state = xdg_folder("XDG_STATE_HOME", ".local/state")
    cache = xdg_folder("XDG_CACHE_HOME", ".cache")
    _copy(state, ours / "state", "opencode/model.json")
    _copy(cache, ours / "cache", "opencode/models.json")
    # It would download ripgrep and the providers' packages again for each call.
    downloads = [*cache.glob("opencode/bin/rg"), *cache.glob("opencode/packages/*")]
    needed += link_files(cache, ours / "cache", (str(p.relative_to(cache)) for p in downloads))
    _write_config(ours / _CONFIG, home_folder.merged(provider, _our_config(call)))
    files = [path for text in strings_in(provider) for path in _FILE.findall(text)]
    return [*needed, *files_named_in([*files, os.environ.get("GOOGLE_APPLICATION_CREDENTIALS")])]


def _copy(theirs: Path, ours: Path, name: str) -> None:
    if (theirs / name).is_file():
        (ours / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(theirs / name, ours / name)


def _write_config(folder: Path, config: Config) -> None:
    write_json(folder / "opencode.json", config)
    # Without these two, it installs its package for plug-ins here, though it loads none.
    (folder / "node_modules").mkdir()
    installed = {"dependencies": {"@opencode-ai/plugin": "*"}}
    write_json(folder / "package-lock.json", {"packages": {"": installed}})


def _provider_config() -> Config:
    configs = [_anchored(home_folder.read_settings(path), path.parent) for path in users_configs()]
    name = "OPENCODE_CONFIG_CONTENT"
    configs.append(
        _anchored(home_folder.parse_settings(os.environ.get(name, ""), name), Path.cwd())
    )
    return home_folder.only(home_folder.merged(*configs), _PROVIDER_KEYS)


def _anchored(config: Config, folder: Path) -> Config:
    """With the whole path in each `{file:PATH}`, since the settings move."""

    def whole(found: re.Match[str]) -> str:
        return f"{{file:{folder / os.path.expanduser(found[1])}}}"

    return dict(map_strings(config, lambda text: _FILE.sub(whole, text)))


def _our_config(call: ClientCall) -> Config:
    config: Config = {
        "snapshot": False,
        "permission": _permissions(call),
        "experimental": {"continue_loop_on_deny": True},
        "mcp": {name: _server_config(server) for name, server in call.task.servers.items()},
    }
    if not call.is_trial:
        return config | _opinion_config(call)
    instructions = [path for name in SPEC.instruction_files for path in _named(call.folder, name)]
    config["instructions"] = [str(path) for path in instructions[:1]]
    config["skills"] = {"paths": [str(call.folder / SPEC.skills_folder)]}
    return config


def _named(folder: Path, name: str) -> list[Path]:
    return [path for path in sorted(folder.iterdir()) if path.name.lower() == name]


def _permissions(call: ClientCall) -> Config:
    """The last rule that matches wins. With nobody to ask, `ask` denies, unless with `--auto`."""
    if not call.is_trial:
        # It has no shell, since its rules for commands do not see every redirection.
        reading = dict.fromkeys(("read", "grep", "glob", "list"), "allow")
        return {"*": "deny", **reading, "external_directory": {f"{call.folder}/*": "allow"}}
    rules: Config = {"read": "allow", "webfetch": "ask", "websearch": "ask"}
    if call.task.sandbox:
        return rules | {"external_directory": "allow"}
    starts = (s for each in call.script_folders for s in script_commands(each, call.folder))
    allowed = [*(f"{name} *" for name in _PLAIN_COMMANDS), *(f"{start}*" for start in starts)]
    if call.task.has_a_repository:
        allowed.append("git *")
    return rules | {"bash": {"*": "ask", **dict.fromkeys(allowed, "allow")}}


def elsewhere(call: ClientCall) -> Path | None:
    """Where to start it for an opinion, if it must not start in the task's folder.

    With each file that it reads below its own folder, it takes the instructions beside that file.
    """
    nested = (
        path for name in ("AGENTS.md", "CONTEXT.md") for path in call.folder.glob(f"*/**/{name}")
    )
    return call.private / "start" if not call.is_trial and any(nested) else None


def _opinion_config(call: ClientCall) -> Config:
    if not (start := elsewhere(call)):
        return {}
    start.mkdir()
    note = call.private / "folder.md"
    note.write_text(f"The files for this task are in {call.folder}. Relative paths start there.\n")
    return {"instructions": [str(note)]}


def _server_config(server: McpServer) -> Config:
    if server.command:
        command = [server.command, *server.args]
        return {"type": "local", "command": command, "environment": server.env}
    return {"type": "remote", "url": server.url, "headers": server.headers, "oauth": False}
