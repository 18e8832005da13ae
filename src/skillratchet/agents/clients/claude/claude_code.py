"""Claude Code, as `claude -p`."""

import json
import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from skillratchet.agents.clients import client_events, skill_use
from skillratchet.agents.clients.claude import SPEC, questions, stream
from skillratchet.agents.clients.claude.stream import BLOCKED_COMMAND
from skillratchet.agents.clients.client import (
    ClientCall,
    CodingClient,
    Launch,
    SecretFiles,
    files_named_in,
)
from skillratchet.agents.clients.client_events import (
    ClientToolCall,
    Events,
    Fields,
    calls_in,
    work_fields,
)
from skillratchet.agents.clients.denials import last_denial, script_denial
from skillratchet.agents.clients.invocations import scripts_of
from skillratchet.agents.clients.script_rights import script_commands
from skillratchet.base.json_text import dig, parse_json, text_of
from skillratchet.base.text import decode

_WRITERS = ("Write", "Edit", "NotebookEdit")

_PROVIDER_SETTINGS = (
    *("env", "model", "modelOverrides", "effortLevel", "alwaysThinkingEnabled"),
    *("apiKeyHelper", "proxyAuthHelper", "awsAuthRefresh", "awsCredentialExport"),
    *("gcpAuthRefresh", "forceLoginMethod", "forceLoginOrgUUID"),
)
_LOGIN_STATE = ("oauthAccount", "primaryApiKey", "customApiKeyResponses", "userID")
_IDENTITY = ("emailAddress", "displayName", "fullName")
_CLOUD_LOGINS = {"CLAUDE_CODE_USE_BEDROCK": ".aws", "CLAUDE_CODE_USE_VERTEX": ".config/gcloud"}
_PERMISSION_FLAGS = ("--disallowedTools", "--disallowed-tools", "--settings")
_RULED_OUT = "Permission to use "
"""How a denial starts that a deny rule or `dontAsk` caused, and not the lack of someone to ask."""
_LOG = "claude.log"
_LONGEST_STALL_S = 180
_NOTHING_PERSONAL = {
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_PLUGIN_DIRS": "",
    "DISABLE_AUTOUPDATER": "1",
}


class ClaudeCode(CodingClient):
    spec = SPEC
    sessions_folder = "claude/projects"
    plugin_folder = ".claude/plugin"

    def secret_files(self) -> SecretFiles:
        return dict.fromkeys(_users_files(), json.loads)

    @contextmanager
    def prepared(self, call: ClientCall) -> Iterator[Launch]:
        their_settings, _, their_state = _users_files()
        provider = _read_keys(their_settings, _PROVIDER_SETTINGS)
        state = _read_keys(their_state, _LOGIN_STATE)
        ours = call.private / "claude"
        if isinstance(account := state.get("oauthAccount"), dict):
            # It would tell the model who the user is.
            state["oauthAccount"] = {k: v for k, v in account.items() if k not in _IDENTITY}
        # The login stays where it is, so a token that is renewed in a trial is not lost.
        chosen = os.environ.get("CLAUDE_CONFIG_DIR", "")
        login = os.environ.get(
            "CLAUDE_SECURESTORAGE_CONFIG_DIR", chosen and str(Path(chosen).absolute())
        )
        env = {
            "CLAUDE_CONFIG_DIR": str(ours),
            "CLAUDE_SECURESTORAGE_CONFIG_DIR": login,
            "XDG_CACHE_HOME": str(call.private / "cache"),
            **_NOTHING_PERSONAL,
            **({} if call.is_trial else {"CLAUDE_CODE_DISABLE_CLAUDE_MDS": "1"}),
        }
        given = {
            name: text for name, text in (provider.get("env") or {}).items() if name not in env
        }
        ours.mkdir(exist_ok=True)
        (ours / ".claude.json").write_text(json.dumps(state))
        settings = ours / "settings.json"
        settings.write_text(json.dumps({**provider, "env": given, **_our_settings(call)}))
        clouds = (place for name, place in _CLOUD_LOGINS.items() if name in {*os.environ, *given})
        prompt, ask_user = _prompt(call), call.task.ask_user
        with _as_project_root(call.folder):
            yield Launch(
                arguments=[*self._turn_limit(call), *_arguments(call, settings)],
                prompt=questions.message_line(prompt) if ask_user else prompt,
                respond=ask_user and questions.responder(ask_user),
                env=_retry_variables(call) | env,
                readable=[
                    *files_named_in([*provider.values(), *given.values()]),
                    *(Path.home() / place for place in clouds),
                ],
                writable=[Path(login or Path.home() / ".claude", ".credentials.json")],
            )

    def read(
        self, call: ClientCall, events: Events, *, in_time: bool
    ) -> tuple[Fields, Fields | None]:
        if call.previous:
            events = stream.without_earlier_usage(events, call.previous.events)
        steps = stream.steps_of(events, call.folder, {n: p.name for n, p in call.skills.items()})
        result, invoked = stream.result_of(events) or {}, call.invoked_skill
        was_turned_down = "local_command" in result and not result.get("modelUsage")
        loaded = [invoked.name] if invoked and not was_turned_down else []
        calls = calls_in(steps)
        skills, files = skill_use.loaded_by(calls, call.installed, loaded)
        log_file = call.private / _LOG
        log = log_file.read_text("utf-8", "replace") if log_file.is_file() else ""
        work = work_fields(steps, call.folder, skills, files)
        work |= stream.models_and_usage(events, log)
        ending = stream.ending_of(events) if in_time else None
        if not (ending and ending.get("error")):
            ending = stream.subagents_failure(events) or ending
        if not in_time and not ending:
            ending = stream.failure_before_timeout(events) or stream.silence(call, events, log)
        ending = stream.setup_failure(events) or ending
        if not call.is_trial or (ending or {}).get("error"):
            return work, ending
        if denial := _skill_denial(call, calls):
            return work, denial
        if self.stopped_as_asked(call, events):
            # With more turns, it might have found a way round any other denial.
            return work, {"text": ""}
        return work, _work_denial(call, calls) or ending

    def stopped_as_asked(self, call: ClientCall, events: Events) -> bool:
        ending = (stream.result_of(events) or {}).get("subtype")
        return bool(self._turn_limit(call)) and ending == "error_max_turns"

    def _turn_limit(self, call: ClientCall) -> list[str]:
        turns = self.settings.stop_after_turns
        return ["--max-turns", str(turns)] if turns and call.is_trial else []


def _users_files() -> tuple[Path, Path, Path]:
    """Those that hold the user's settings, login and state."""
    chosen = os.environ.get("CLAUDE_CONFIG_DIR")
    folder = Path(chosen or Path.home() / ".claude")
    login = Path(os.environ.get("CLAUDE_SECURESTORAGE_CONFIG_DIR") or folder, ".credentials.json")
    return folder / "settings.json", login, Path(chosen or Path.home(), ".claude.json")


def _read_keys(path: Path, keys: Sequence[str]) -> dict[str, Any]:
    text = decode(path.read_bytes(), str(path), "agent_unavailable") if path.is_file() else ""
    found = parse_json(text, str(path)) if text.strip() else {}
    return {key: found[key] for key in keys if isinstance(found, dict) and key in found}


def _our_settings(call: ClientCall) -> dict[str, Any]:
    """These are settings and not flags, so that any flag of the user's wins."""
    settings: dict[str, Any] = {"syncClaudeAiSkills": False, "syncClaudeAiPlugins": False}
    if not call.is_trial:
        return settings
    skills, own = call.script_folders, call.folder / call.task.installation.own
    tested = (skill for skill in skills if skill.is_relative_to(own))
    starts = (start for skill in tested for start in script_commands(skill, call.folder))
    allowed = ["Skill", "Bash(echo *)", *sorted({f"Bash({start}*)" for start in starts})]
    allowed += [f"mcp__{name}" for name in _servers(call)]
    if call.task.has_a_repository:
        allowed.append("Bash(git *)")
    if call.task.sandbox:
        allowed += ["Bash", "Read", "Edit"]
    elif any(script for skill in skills for script in scripts_of(skill)):
        # Rules match only the start of a command, so the hook allows the other forms.
        words = [sys.executable, "-P", "-m", f"{__package__}.hook", call.folder, *skills]
        hook = {"type": "command", "command": shlex.join(map(str, words))}
        settings["hooks"] = {"PreToolUse": [{"matcher": "Bash", "hooks": [hook]}]}
    parents = (re.sub(r"[^\w/ .-]", "?", str(parent)).rstrip("/") for parent in call.folder.parents)
    return settings | {
        "permissions": {"defaultMode": "acceptEdits", "allow": allowed},
        "claudeMdExcludes": [f"{p}/{name}" for p in parents for name in ("*.md", ".claude/**")],
    }


def _arguments(call: ClientCall, settings: Path) -> list[str]:
    """Of a flag that is given twice, Claude Code takes the last."""
    words = ["-p", "--output-format", "stream-json", "--verbose", "--settings", str(settings)]
    words.append("--strict-mcp-config")
    if not call.is_conversation:
        words.append("--no-session-persistence")
    if call.previous:
        words += ["--resume", text_of(dig(stream.result_of(call.previous.events), "session_id"))]
    words += ["--debug-file", str(call.private / _LOG)]
    if call.task.ask_user:
        words += questions.FLAGS
    if plugin := call.task.installation.plugin:
        words += ["--plugin-dir", str(call.folder / plugin)]
    if servers := _servers(call):  # a file, since their settings may hold keys
        (place := call.private / "servers.json").write_text(json.dumps({"mcpServers": servers}))
        words += ["--mcp-config", str(place)]
    if call.is_trial:
        return [*words, "--setting-sources", "user,project", *call.flags]
    # With no allow list, it runs only the commands that it knows to change nothing.
    if not call.has_flag("--tools", "--allowedTools", "--allowed-tools"):
        words += ["--tools", "Read,Grep,Glob,Bash"]
    words += ["--permission-mode", "dontAsk", "--disable-slash-commands"]
    return [*words, "--setting-sources", "user", *call.flags]


def _retry_variables(call: ClientCall) -> dict[str, str]:
    """It would retry for minutes, or move to another model. The scheduler does the waiting."""
    defaults = {"CLAUDE_CODE_MAX_RETRIES": "3"}
    # It tells of a reply that broke off only when it gives up on it, so that must come in time.
    if (stall_s := client_events.LONGEST_SILENCE * call.task.timeout_s) < _LONGEST_STALL_S:
        defaults["CLAUDE_BYTE_STREAM_IDLE_TIMEOUT_MS"] = str(int(1000 * stall_s))
    if not call.has_flag("--fallback-model"):
        defaults["CLAUDE_CODE_NO_MODEL_FALLBACK"] = "1"
    return {name: os.environ.get(name, value) for name, value in defaults.items()}


def _servers(call: ClientCall) -> dict[str, dict[str, Any]]:
    """A plug-in's get the names that its hooks and its `allowed-tools` know them by."""
    return {
        re.sub(r"[^\w-]", "_", f"plugin_{each.plugin}_{name}" if each.plugin else name): (
            each.to_json()
        )
        for name, each in call.task.servers.items()
    }


def _prompt(call: ClientCall) -> str:
    prompt, skill = call.task.prompt, call.invoked_skill
    if skill is None:
        # Text such as `/clear` would be taken as a command.
        return f" {prompt}" if prompt.startswith("/") else prompt
    if named := re.match(r"/(\S+)", prompt):
        prompt = prompt[named.end() :].lstrip(" ") if named[1] in call.skills else prompt
    names = [name for name, place in call.skills.items() if place == skill]
    if not call.task.installation.plugin:
        return f"/{skill.name} {prompt}".rstrip(" ")
    return f"/{next((name for name in names if ':' in name), skill.name)} {prompt}".rstrip(" ")


@contextmanager
def _as_project_root(folder: Path) -> Iterator[None]:
    """It takes skills, commands, agents and git's status from the folders above, up to a `.git`."""
    marker, personal = folder / ".git", Path.home().resolve() / ".claude"
    above = (parent / name for parent in folder.parents for name in (".git", ".claude"))
    # The search stops short of the home folder by itself.
    if os.path.lexists(marker) or not any(os.path.exists(p) for p in above if p != personal):
        yield
        return
    marker.mkdir()
    try:
        yield
    finally:
        with suppress(OSError):  # the agent made a repository of it
            marker.rmdir()


def _skill_denial(call: ClientCall, calls: Sequence[ClientToolCall]) -> Fields | None:
    names = [skill.name for skill in call.skills.values()]
    for each in calls:
        if each.denied and each.skill in names and BLOCKED_COMMAND not in (each.result or ""):
            return client_events.lasting(
                f"claude was not allowed to load the skill {each.skill}. "
                "Look for a rule against `Skill` in `args` or in managed settings"
            )
    return None


def _work_denial(call: ClientCall, calls: Sequence[ClientToolCall]) -> Fields | None:
    """A denial that is our fault. What the user's own flags deny is theirs, and is graded."""
    if call.has_flag("--permission-mode") or not any(each.denied for each in calls):
        return None
    if call.has_flag(*_PERMISSION_FLAGS):
        calls = [c for c in calls if not (c.denied and (c.result or "").startswith(_RULED_OUT))]
    else:
        writes = [each for each in calls if _writes_in(each, call.folder)]
        if denial := last_denial(
            "claude", "write in its own folder", "--allowedTools=Edit", writes
        ):
            return denial
    return script_denial("claude", call, calls, "--allowedTools=Bash")


def _writes_in(call: ClientToolCall, folder: Path) -> bool:
    """Claude Code itself guards some hidden files and folders, such as `.claude` and `.git`."""
    named = text_of(dig(call.input, "file_path") or dig(call.input, "notebook_path"))
    place = Path(os.path.normpath(folder / named))
    return (
        call.name in _WRITERS
        and place.is_relative_to(folder)
        and not any(part.startswith(".") for part in place.relative_to(folder).parts)
    )
