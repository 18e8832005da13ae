"""The home folder that Codex gets for one call: the user's login and provider, and our settings."""

import json
import os
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from skillratchet.agents.clients.client import ClientCall, files_named_in
from skillratchet.agents.clients.codex import SPEC
from skillratchet.base.errors import Refusal
from skillratchet.base.nested_text import strings_in
from skillratchet.base.text import decode
from skillratchet.skill.tree import ENTRY_POINT

Config = dict[str, Any]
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


def home_folder(call: ClientCall) -> Path:
    return call.private / "home"


def codex_folder(call: ClientCall) -> Path:
    return home_folder(call) / ".codex"


def users_folder() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex").absolute()


def users_login() -> Path | None:
    return path if (path := users_folder() / "auth.json").is_file() else None


def fill(call: ClientCall, login: Path | None) -> list[Path]:
    """Make the call's home folder. Gives the user's files that Codex must be able to read."""
    theirs, ours = users_folder(), codex_folder(call)
    ours.mkdir(parents=True, exist_ok=True)
    # It looks for skills under HOME whatever CODEX_HOME is. Other programs still find their files.
    for entry in () if call.task.sandbox else Path.home().glob("*"):
        if entry.name not in SPEC.own_folders:
            (home_folder(call) / entry.name).symlink_to(entry)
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
    if call.is_trial:
        return config
    # Even a skill that is not listed is loaded by a `$name` in the material to be judged.
    found = [{"path": str(path), "enabled": False} for path in call.folder.rglob(ENTRY_POINT)]
    skills = {"include_instructions": False, "bundled": {"enabled": False}, "config": found}
    return config | {"project_doc_max_bytes": 0, "skills": skills}


def _toml(value: object) -> str:
    """An inline value. Its strings, numbers and booleans are written as JSON's are."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str)
