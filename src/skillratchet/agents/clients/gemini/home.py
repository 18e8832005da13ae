"""The home folder that Gemini CLI gets for one call: its login, settings and policy."""

import json
import os
import re
from pathlib import Path

from skillratchet.agents.clients import home_folder
from skillratchet.agents.clients.client import ClientCall, files_named_in
from skillratchet.agents.clients.client_events import log_at
from skillratchet.agents.clients.home_folder import Config
from skillratchet.agents.clients.script_rights import READING_COMMANDS, script_commands
from skillratchet.agents.mcp.servers import McpServer

FOLDER = "home/.gemini"
POLICY = "policy.toml"
TELEMETRY = "telemetry.json"
LOG = "gemini.log"
LOGINS = ("oauth_creds.json", "google_accounts.json", "gemini-credentials.json")
_PROVIDER_KEYS = (
    *("security.auth", "privacy", "billing", "general.maxAttempts", "advanced.dnsResolutionOrder"),
    *("model.name", "model.requestTimeoutMs"),
    *("modelConfigs.customAliases", "modelConfigs.customOverrides"),
)
_DEFAULTS = {"general": {"maxAttempts": 3}}
_CHAINS = ("preview", "default", "auto-preview", "auto-default", "lite")
_NOTHING_PERSONAL = {
    "GEMINI_SYSTEM_MD": "false",
    "GEMINI_WRITE_SYSTEM_MD": "false",
    "GEMINI_CLI_IDE_SERVER_PORT": "",
    "GEMINI_CLI_IDE_WORKSPACE_PATH": "",
}
_SHELL = "run_shell_command"
_ASKING_MODES = ["default", "autoEdit"]
# From its planning mode it would go on with every right, and move to another model unasked.
_WITHHELD = ["enter_plan_mode", "web_fetch", "google_web_search"]


def users_folder() -> Path:
    return Path(os.environ.get("GEMINI_CLI_HOME") or Path.home(), ".gemini").absolute()


def users_variable_files() -> list[Path]:
    """It reads the first of these that exists."""
    return [users_folder() / ".env", users_folder().parent / ".env"]


def variables(call: ClientCall) -> dict[str, str]:
    saved = next(filter(None, map(log_at, users_variable_files())), "")
    return {
        **{k: v for k, v in home_folder.variables_in(saved).items() if k not in os.environ},
        **_NOTHING_PERSONAL,
        "GEMINI_CLI_HOME": str((call.private / FOLDER).parent),
        # In a folder that it does not trust, it loads no instructions, skills or settings.
        "GEMINI_CLI_TRUST_WORKSPACE": "true" if call.is_trial else "false",
        "GEMINI_CLI_NO_RELAUNCH": "1",
        "GEMINI_SANDBOX": "false",
        "GEMINI_DEBUG_LOG_FILE": str(call.private / LOG),
        # Only this local file tells how each request ended.
        "GEMINI_TELEMETRY_ENABLED": "true",
        "GEMINI_TELEMETRY_TARGET": "local",
        "GEMINI_TELEMETRY_OUTFILE": str(call.private / TELEMETRY),
        "GEMINI_TELEMETRY_LOG_PROMPTS": "false",
        "GEMINI_TELEMETRY_TRACES_ENABLED": "false",
    }


def fill(call: ClientCall) -> list[Path]:
    """Make the call's home folder. Gives the user's files that Gemini CLI must be able to read."""
    theirs, ours = users_folder(), call.private / FOLDER
    logins = home_folder.link_files(theirs, ours, LOGINS)
    provider = home_folder.only(home_folder.read_settings(theirs / "settings.json"), _PROVIDER_KEYS)
    settings = home_folder.merged(_DEFAULTS, provider, _our_settings(call))
    home_folder.write_json(ours / "settings.json", settings)
    (call.private / POLICY).write_text("".join(map(_rule_text, _rules(call))), "utf-8")
    env = {**os.environ, **variables(call)}
    if "vertex-ai" in str(provider) or env.get("GOOGLE_GENAI_USE_VERTEXAI"):
        logins.append(Path.home() / ".config/gcloud")
    return [*logins, *files_named_in([env.get("GOOGLE_APPLICATION_CREDENTIALS")])]


def _our_settings(call: ClientCall) -> Config:
    return {
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        # With this on, it would not start at all in a folder that it does not trust.
        "security": {"folderTrust": {"enabled": False}},
        "advanced": {"ignoreLocalEnv": True},
        "context": {
            "memoryBoundaryMarkers": [],  # no GEMINI.md from a folder above
            # Or `a@b` in a prompt would attach some file with a `b` in its name.
            "fileFiltering": {"enableRecursiveFileSearch": False},
        },
        # Its own chains move on to another model, and try the last one for minutes.
        "experimental": {"dynamicModelConfiguration": True},
        "modelConfigs": {"modelChains": {chain: [] for chain in _CHAINS}},
        "skills": {"enabled": call.is_trial},
        "mcpServers": {name: _server_config(s) for name, s in call.task.servers.items()},
    }


def _server_config(server: McpServer) -> Config:
    return {**server.to_json(), "trust": True}


def _rules(call: ClientCall) -> list[Config]:
    """They have the lowest priorities, so that any policy or flag of the user's wins."""
    rules: list[Config] = [{"toolName": _WITHHELD, "decision": "deny", "priority": 1}]
    if not call.is_trial:
        return [*rules, {"toolName": "invoke_agent", "decision": "deny", "priority": 1}]
    if call.task.sandbox:
        return rules
    allow = {"decision": "allow", "priority": 2}
    programs = ["cd", "mkdir", "git"] if call.task.has_a_repository else ["cd", "mkdir"]
    starts = {s for each in call.script_folders for s in script_commands(each, call.folder)}
    # A pattern is matched against the command as it stands in JSON.
    patterns = (_escaped(json.dumps(start, ensure_ascii=False)[1:-1]) for start in sorted(starts))
    return [
        *rules,
        {"toolName": ["activate_skill", "write_file", "replace"], **allow},
        # With nobody to ask, it runs only the commands that it knows to change nothing.
        {"toolName": _SHELL, "decision": "ask_user", "priority": 1, "modes": _ASKING_MODES},
        {"toolName": _SHELL, "commandPrefix": READING_COMMANDS, **allow},
        {"toolName": _SHELL, "commandPrefix": programs, "allowRedirection": True, **allow},
        *(
            {"toolName": _SHELL, "commandRegex": p, "allowRedirection": True, **allow}
            for p in patterns
        ),
    ]


def _escaped(text: str) -> str:
    return re.sub(r"[][\\.^$*+?(){}|]", r"\\\g<0>", text)


def _rule_text(rule: Config) -> str:
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in rule.items())
    return f"[[rule]]\n{''.join(lines)}"
