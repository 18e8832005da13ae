"""OpenCode, as `opencode run --format json`."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from skillratchet.agents.clients import client_events, home_folder, skill_use
from skillratchet.agents.clients.client import ClientCall, CodingClient, Launch, SecretFiles
from skillratchet.agents.clients.client_events import (
    ClientToolCall,
    Events,
    Fields,
    calls_in,
    work_fields,
)
from skillratchet.agents.clients.denials import script_denial
from skillratchet.agents.clients.opencode import SPEC, home, sessions
from skillratchet.agents.clients.project_root import as_repository
from skillratchet.base.json_text import text_of

_NOT_STARTED = re.compile(r'message="server unavailable" key=("[^"]*"|\S+)')
_NO_MODEL = re.compile(r'Provider(ModelNotFound|NoProviders|NoModels)Error: [^\\"]*')
_BAD_CONFIG = re.compile(r"Config(uration)? (is invalid|file at).*")


class OpenCode(CodingClient):
    spec = SPEC
    sessions_folder = home.SESSIONS

    def secret_files(self) -> SecretFiles:
        configs = dict.fromkeys(home.users_configs(), home_folder.commented_json)
        return {home.users_login(): _tokens_in, **configs}

    @contextmanager
    def prepared(self, call: ClientCall) -> Iterator[Launch]:
        words = ["run", "--format", "json", "--pure", "--print-logs"]
        if not call.has_flag("--log-level"):
            words += ["--log-level", "WARN"]
        if call.previous:
            words += ["--session", text_of(call.previous.events[0].get("sessionID"))]
        elif not call.has_flag("--title"):
            words += ["--title", "Task"]  # or a model is asked for one, and that is not counted
        start = home.elsewhere(call)
        if start:
            words += ["--dir", str(start)]
        readable = home.fill(call)
        with as_repository(start or call.folder):
            yield Launch(
                arguments=[*words, *call.flags],
                prompt=call.task.prompt,
                env=home.variables(call),
                readable=readable,
                writable=[home.users_login()],
            )

    def startup_failure(self, stderr: str) -> Fields | None:
        if found := _BAD_CONFIG.search(stderr):
            return client_events.lasting(f"opencode: {found[0]}")
        if "opencode run [message..]" in stderr or "show version number" in stderr:
            return client_events.lasting("opencode did not accept its flags. Check `args`")
        return None

    def logged_failure(self, log: str) -> Fields | None:
        """Its log file lacks the last second, and its standard error is kept only in part."""
        if found := _NO_MODEL.search(log):
            return client_events.lasting(f"opencode cannot use the model: {found[0]}")
        return client_events.servers_not_started("opencode", _NOT_STARTED.findall(log))

    def stopped_as_asked(self, call: ClientCall, events: Events) -> bool:
        """It exits with an error even if it got over that, as by shortening a long session."""
        return bool(events) and events[-1].get("type") == "step_finish"

    def read(
        self, call: ClientCall, events: Events, *, in_time: bool
    ) -> tuple[Fields, Fields | None]:
        since = call.previous.ended_at if call.previous else 0
        replies = sessions.replies_in(call.private / home.DATABASE, since)
        log = client_events.log_at(call.private / home.LOG)
        steps = sessions.steps_of(replies, call)
        skills, files = skill_use.loaded_by(calls_in(steps), call.installed, [])
        work = work_fields(steps, call.folder, skills, files) | sessions.models_and_usage(replies)
        ending = client_events.turn_ending(
            partial(sessions.ending_of, replies, events),
            partial(sessions.subagents_failure, replies),
            partial(sessions.failure_before_timeout, call, replies, log),
            in_time=in_time,
        )
        ending = self.logged_failure(log) or ending
        if ending and ending.get("error"):
            return work, ending
        calls = calls_in(steps)
        return work, _no_ripgrep(calls) or script_denial(
            "opencode", call, calls, "--auto"
        ) or ending


def _tokens_in(text: str) -> dict[str, str]:
    logins = home_folder.commented_json(text)
    keys = (f"{name}.{key}" for name in logins for key in ("key", "token", "access", "refresh"))
    return home_folder.as_tokens(home_folder.only(logins, keys))


def _no_ripgrep(calls: Sequence[ClientToolCall]) -> Fields | None:
    if any(each.skill and each.failed and "ripgrep" in (each.result or "") for each in calls):
        return client_events.lasting(
            "opencode needs ripgrep to load a skill, and could not download it. Put `rg` on PATH"
        )
    return None
