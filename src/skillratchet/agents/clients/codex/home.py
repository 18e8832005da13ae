"""The home folder that Codex gets for one call: its login, provider, settings and MCP servers."""

import json
import os
import re
import shutil
import tempfile
import threading
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path

from skillratchet.agents.clients.client import ClientCall, files_named_in
from skillratchet.agents.clients.codex import SPEC
from skillratchet.agents.clients.home_folder import Config, link_entries
from skillratchet.agents.mcp.servers import McpServer
from skillratchet.base.errors import Refusal
from skillratchet.base.json_text import dig, strings_in
from skillratchet.base.model_output import json_in
from skillratchet.base.text import decode
from skillratchet.skill.tree import ENTRY_POINT
from skillratchet.workspace.disk import place_file

_PROVIDER_KEYS = (
    *("model", "model_provider", "model_providers", "model_catalog_json", "model_verbosity"),
    *("model_reasoning_effort", "model_reasoning_summary", "model_supports_reasoning_summaries"),
    *("model_context_window", "model_auto_compact_token_limit", "service_tier", "oss_provider"),
    *("openai_base_url", "chatgpt_base_url", "cli_auth_credentials_store"),
    *("forced_login_method", "forced_chatgpt_workspace_id"),
    # What the user keeps from being sent anywhere stays unsent.
    *("analytics", "feedback", "web_search", "shell_environment_policy"),
)
_FEATURES_OFF = (
    *("apps", "plugins", "memories"),
    "omit_skill_descriptions",  # a description must reach the model to be measured
    "unbounded_connection_retries",
)
PROFILE = "skillratchet"
MAIN_CONFIG = "config.toml"
# Even with no sandbox of its own, Codex asks before `rm -f`, and here nobody can answer.
_FREE_SHELL = """prefix_rule(pattern=["rm"], decision="allow")
prefix_rule(pattern=[["bash", "zsh", "sh"], ["-c", "-lc"]], decision="allow")
"""


def codex_folder(call: ClientCall) -> Path:
    return call.private / "home/.codex"


def users_folder() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex").absolute()


def users_login() -> Path | None:
    return path if (path := users_folder() / "auth.json").is_file() else None


def fill(call: ClientCall, login: Path | None) -> list[Path]:
    """Make the call's home folder. Gives the user's files that Codex must be able to read."""
    theirs, ours = users_folder(), codex_folder(call)
    ours.mkdir(parents=True, exist_ok=True)
    # It looks for skills under HOME whatever CODEX_HOME is. Other programs still find their files.
    if not call.task.sandbox:
        link_entries(Path.home(), ours.parent, but=SPEC.own_folders)
    # Codex writes through these links, so a token that is renewed in a trial is not lost.
    shared = [login, login.with_suffix(".lock")] if login else []
    linked, profiles = [*theirs.glob(".env")], [*theirs.glob("*.config.toml")]
    configs = {path.name: _provider_config(path) for path in profiles if not call.is_trial}
    if call.is_trial:  # a profile counts only if the user's flags name it, so a trial gets it whole
        linked += profiles
    for path in (*shared, *linked):
        (ours / path.name).symlink_to(path)
    provider = (
        {} if call.has_flag("--ignore-user-config") else _provider_config(theirs / MAIN_CONFIG)
    )
    for name, config in {**configs, MAIN_CONFIG: provider | _our_config(call)}.items():
        write_config(ours / name, config)
    if call.is_trial and call.task.sandbox:
        (ours / "rules").mkdir()
        (ours / "rules/default.rules").write_text(_FREE_SHELL)
    return [*linked, *files_named_in(strings_in(provider))]


def write_config(path: Path, config: Config) -> None:
    path.write_text("".join(f"{_toml(k)} = {_toml(v)}\n" for k, v in config.items()), "utf-8")


def hiding_config(places: Sequence[Path], *, may_write: bool) -> Config:
    profile = {
        "extends": ":workspace" if may_write else ":read-only",
        "filesystem": dict.fromkeys(map(str, places), "deny"),
    }
    return {"default_permissions": PROFILE, "permissions": {PROFILE: profile}}


def sandbox_mode(call: ClientCall) -> str:
    if call.task.sandbox:  # Codex's own cannot start inside ours
        return "danger-full-access"
    return "workspace-write" if call.is_trial else "read-only"


def keyring_advice() -> str:
    store = _provider_config(users_folder() / MAIN_CONFIG).get("cli_auth_credentials_store")
    if store not in ("keyring", "auto"):
        return ""
    return (
        ". A login in the system's keyring cannot be shared with a trial: set "
        '`cli_auth_credentials_store = "file"` in config.toml, and log in again'
    )


def _provider_config(path: Path) -> Config:
    text = decode(path.read_bytes(), str(path), "agent_unavailable") if path.is_file() else ""
    try:
        config = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise Refusal("agent_unavailable", f"{path} is not valid TOML: {error}.") from None
    config |= config.get("profiles", {}).get(config.get("profile"), {})
    if catalog := config.get("model_catalog_json"):
        config["model_catalog_json"] = str(path.parent / os.path.expanduser(catalog))
    return {key: config[key] for key in _PROVIDER_KEYS if key in config}


def _our_config(call: ClientCall) -> Config:
    """These are settings and not flags, so that any flag of the user's wins."""
    config = {
        "sandbox_mode": sandbox_mode(call),
        "approval_policy": "never",
        "project_root_markers": [],  # no AGENTS.md or skill from a parent folder
        "check_for_update_on_startup": False,
        "features": dict.fromkeys(_FEATURES_OFF, False),
        "cloud": {"skills": {"enabled": False}},
    }
    if call.unreadable:
        del config["sandbox_mode"]  # it would switch the profile off
        config |= hiding_config(call.unreadable, may_write=call.is_trial)
    if call.task.has_a_repository and not call.task.sandbox:
        config |= _repository_config(call, config)
    if call.task.servers:
        config["mcp_servers"] = {n: _server_config(s) for n, s in call.task.servers.items()}
    if call.is_trial:
        return config
    # Even a skill that is not listed is loaded by a `$name` in the material to be judged.
    found = [{"path": str(path), "enabled": False} for path in call.folder.rglob(ENTRY_POINT)]
    skills = {"include_instructions": False, "bundled": {"enabled": False}, "config": found}
    return config | {"project_doc_max_bytes": 0, "skills": skills}


def _repository_config(call: ClientCall, config: Config) -> Config:
    """Codex keeps `.git` read-only, unless that is named as a place to write."""
    history = str(call.folder / ".git")
    if not call.unreadable:
        return {"sandbox_workspace_write": {"writable_roots": [history]}}
    profile = config["permissions"][PROFILE]
    profile = {**profile, "filesystem": {**profile["filesystem"], history: "write"}}
    return {"permissions": {PROFILE: profile}}


def _server_config(server: McpServer) -> Config:
    config = {"required": True, "default_tools_approval_mode": "approve"}
    if server.command:
        return {**config, **server.to_json()}
    return {**config, "url": server.url, "http_headers": server.headers}


def _toml(value: object) -> str:
    """An inline value. Its strings, numbers and booleans are written as JSON's are."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str)


class LoginCopy:
    """Codex's login, lent to confined trials.

    Codex renews a login by replacing its file, which it cannot do to a file mounted by itself. So
    trials share a folder with a copy. That lets Codex's lock keep two from spending one renewal.
    """

    def __init__(self) -> None:
        self._lock, self._borrowers, self._copy = threading.Lock(), 0, Path()
        self._agreed = b""
        """What both files held when they were last the same."""

    @contextmanager
    def lent(self, original: Path) -> Iterator[Path]:
        """Gives the copy. A renewal on either side reaches the other, before and after."""
        with self._lock:
            if not self._borrowers:
                self._copy = Path(tempfile.mkdtemp(prefix="login-"), original.name)
            self._synchronise(original)
            self._borrowers += 1
        try:
            yield self._copy
        finally:
            with self._lock:
                self._borrowers -= 1
                try:
                    self._synchronise(original)
                finally:
                    if not self._borrowers:
                        shutil.rmtree(self._copy.parent, ignore_errors=True)

    def _synchronise(self, original: Path) -> None:
        copy, theirs = self._copy, original.read_bytes()
        ours = copy.read_bytes() if copy.is_file() and not copy.is_symlink() else b""
        if ours != theirs == self._agreed and _is_renewal(theirs, ours):
            stale, newest = original.resolve(), ours
        else:
            stale, newest = copy, theirs
        if ours != theirs:
            place_file(stale, newest, stale.parent, mode=0o600)
        self._agreed = newest


def _is_renewal(old: bytes, new: bytes) -> bool:
    """Whatever else a trial does to the copy is undone."""
    before, after = (dig(json_in(text.decode(errors="replace")), "tokens") for text in (old, new))
    is_same_account = dig(before, "account_id") == dig(after, "account_id")
    return bool(before and dig(after, "refresh_token") and is_same_account)


def requiring_flags(words: Sequence[str]) -> list[str]:
    """Flags that require each MCP server in the user's flags and profile, unless those say.

    Without that, Codex works on when a server fails to start, and says nothing.
    """
    profiles = (users_folder() / f"{n}.config.toml" for n in _values(words, "-p", "--profile"))
    configs = [path.read_text("utf-8", "replace") for path in profiles if path.is_file()]
    for setting in _values(words, "-c", "--config"):
        key, _, value = setting.partition("=")
        # Codex takes a value that is not TOML as text.
        configs.append(setting if value.lstrip().startswith("{") else f'{key} = ""')
    servers: dict[str, set[str]] = {}
    for config in configs:
        with suppress(tomllib.TOMLDecodeError, AttributeError, TypeError):  # Codex will name it
            for name, keys in tomllib.loads(config).get("mcp_servers", {}).items():
                servers.setdefault(name, set()).update(keys)
    names = (name for name, keys in servers.items() if "required" not in keys)
    return [f"--config=mcp_servers.{name}.required=true" for name in names]


def _values(words: Sequence[str], short: str, long: str) -> Iterator[str]:
    for before, word in pairwise(["", *words]):
        if before in (short, long):
            yield word
        elif joined := re.fullmatch(rf"(?:{short}=?|{long}=)(.+)", word, re.DOTALL):
            yield joined[1]
