"""Copilot CLI, as `copilot --output-format json`."""

import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from skillratchet.agents.clients import client_events, home_folder, skill_use
from skillratchet.agents.clients.client import (
    ClientCall,
    CodingClient,
    Launch,
    SecretFiles,
    files_named_in,
)
from skillratchet.agents.clients.client_events import Events, Fields, calls_in, work_fields
from skillratchet.agents.clients.copilot import SPEC, stream
from skillratchet.agents.clients.denials import script_denial
from skillratchet.agents.clients.home_folder import Config, only, read_settings, write_json
from skillratchet.agents.clients.invocations import scripts_of
from skillratchet.agents.clients.project_root import as_repository
from skillratchet.agents.clients.script_rights import FILE_COMMANDS
from skillratchet.base.text import lines_of
from skillratchet.skill.frontmatter import frontmatter_end

_HOME = "home/.copilot"
_TOKENS = ("authTokens", "copilotTokens")
_LOGIN = ("loggedInUsers", "lastLoggedInUser", *_TOKENS)
_PROVIDER_SETTINGS = (
    *("model", "effortLevel", "contextTier", "autoTier", "storeTokenPlaintext"),
    *("proxyUrl", "proxyKerberosServicePrincipal"),
)
_NOTHING_PERSONAL = {
    "COPILOT_ALLOW_ALL": "false",
    "COPILOT_CUSTOM_INSTRUCTIONS_DIRS": "",
    "COPILOT_SKILLS_DIRS": "",
    "GITHUB_COPILOT_PROMPT_MODE_EXTENSIONS": "false",
    "GITHUB_COPILOT_PROMPT_MODE_REPO_HOOKS": "false",
    "GITHUB_COPILOT_PROMPT_MODE_WORKSPACE_MCP": "false",
}
_ALWAYS = ("--no-auto-update", "--no-ask-user", "--no-remote-export", "--disable-builtin-mcps")
_READING_TOOLS = "view,grep,rg,glob,bash,read_bash"


class Copilot(CodingClient):
    spec = SPEC
    sessions_folder = f"{_HOME}/session-state"

    def secret_files(self) -> SecretFiles:
        return {_users_folder() / "config.json": _tokens_in}

    @contextmanager
    def prepared(self, call: ClientCall) -> Iterator[Launch]:
        theirs, ours, cache = _users_folder(), call.private / _HOME, call.private / "cache"
        state = read_settings(theirs / "config.json")
        provider = only(state | read_settings(theirs / "settings.json"), _PROVIDER_SETTINGS)
        write_json(ours / "config.json", only(state, _LOGIN))
        write_json(ours / "settings.json", provider | _our_settings(call))
        if not call.task.sandbox:  # it looks for skills under HOME whatever COPILOT_HOME is
            home_folder.link_entries(Path.home(), ours.parent, but=SPEC.own_folders)
        env = {
            "HOME": str(ours.parent),
            "COPILOT_HOME": str(ours),
            "XDG_CACHE_HOME": str(cache),
            **dict.fromkeys(("COPILOT_CACHE_HOME", "COPILOT_PKG_CACHE_HOME"), str(cache / "own")),
            **_NOTHING_PERSONAL,
        }
        unpacked = _link_unpacked_program(cache / "own")
        key_command = os.environ.get("COPILOT_PROVIDER_API_KEY_COMMAND")
        with as_repository(call.folder, sought=SPEC.own_folders):
            yield Launch(
                arguments=_arguments(call),
                prompt=_prompt(call),
                env=env,
                readable=[*unpacked, *files_named_in([key_command])],
            )

    def startup_failure(self, stderr: str) -> Fields | None:
        return stream.startup_failure(stderr) or super().startup_failure(stderr)

    def stopped_as_asked(self, call: ClientCall, events: Events) -> bool:
        """It exits with an error when the model chose to say nothing."""
        return stream.said_nothing(events)

    def read(
        self, call: ClientCall, events: Events, *, in_time: bool
    ) -> tuple[Fields, Fields | None]:
        since = call.previous.ended_at if call.previous else 0
        replies = stream.replies_in(call.private / self.sessions_folder, since)
        steps = stream.steps_of(events, call.folder, {n: p.name for n, p in call.skills.items()})
        invoked = [skill.name] if (skill := call.invoked_skill) else []
        skills, files = skill_use.loaded_by(calls_in(steps), call.installed, invoked)
        work = work_fields(steps, call.folder, skills, files)
        work |= stream.models_and_usage(events, replies)
        ending = client_events.turn_ending(
            partial(stream.ending_of, events, replies),
            partial(stream.subagents_failure, events),
            partial(stream.failure_before_timeout, call, events),
            in_time=in_time,
        )
        ending = (
            client_events.servers_not_started("copilot", stream.failed_servers(events)) or ending
        )
        if (ending or {}).get("error") or call.has_flag("--deny-tool"):
            return work, ending
        return work, script_denial("copilot", call, calls_in(steps), "--allow-tool=shell") or ending


def _users_folder() -> Path:
    return Path(os.environ.get("COPILOT_HOME") or Path.home() / ".copilot").absolute()


def _tokens_in(text: str) -> dict[str, str]:
    return home_folder.as_tokens(only(home_folder.commented_json(text), _TOKENS))


def _link_unpacked_program(cache: Path) -> list[Path]:
    """It unpacks over 200 MB into an empty cache, so it gets what the user's own runs unpacked."""
    usual = home_folder.xdg_folder("XDG_CACHE_HOME", ".cache")
    if sys.platform == "darwin":
        usual = Path.home() / "Library/Caches"
    chosen = os.environ.get("COPILOT_PKG_CACHE_HOME") or os.environ.get("COPILOT_CACHE_HOME")
    theirs = Path(chosen or usual / "copilot").absolute()
    versions = (mark.parent for mark in theirs.glob("pkg/*/*/.extraction-complete"))
    return home_folder.link_files(theirs, cache, (str(v.relative_to(theirs)) for v in versions))


def _our_settings(call: ClientCall) -> Config:
    settings: Config = {"memory": False, "ide": {"autoConnect": False}}
    skills = call.script_folders
    if not call.task.sandbox and any(script for skill in skills for script in scripts_of(skill)):
        words = [sys.executable, "-P", "-m", f"{__package__}.hook", call.folder, *skills]
        hook = {"type": "command", "matcher": "bash", "bash": shlex.join(map(str, words))}
        settings["hooks"] = {"preToolUse": [hook]}
    return settings


def _arguments(call: ClientCall) -> list[str]:
    words = ["--output-format=json", *(flag for flag in _ALWAYS if not call.has_flag(flag))]
    if call.previous:
        words.append(f"--resume={stream.session_id(call.previous.events)}")
    if not call.is_trial:
        # With nothing allowed, it runs only the commands that it knows to change nothing.
        words += ["--no-custom-instructions", f"--available-tools={_READING_TOOLS}"]
    elif call.task.sandbox:
        words += [] if call.has_flag("--allow-all") else ["--allow-all"]
    else:
        allowed = ["write", *(f"shell({name})" for name in FILE_COMMANDS), *call.task.servers]
        if call.task.has_a_repository:
            allowed.append("shell(git:*)")
        words += [f"--allow-tool={tool}" for tool in allowed]
    if call.task.servers:
        servers = {name: {**s.to_json(), "tools": ["*"]} for name, s in call.task.servers.items()}
        config = write_json(call.private / "servers.json", {"mcpServers": servers})
        words.append(f"--additional-mcp-config=@{config}")
    return [*words, *call.flags]


def _prompt(call: ClientCall) -> str:
    """With no window it takes `/name` as text, so a skill that a user would name is put in here."""
    if not (skill := call.invoked_skill):
        return call.task.prompt
    lines = lines_of(call.installed[skill])
    body = "\n".join(lines[frontmatter_end(lines) :]).strip()
    opening = f"Use the skill /{skill.name}, whose folder is {skill}. It says:"
    return f"{opening}\n\n<skill>\n{body}\n</skill>\n\n{call.task.prompt}"
