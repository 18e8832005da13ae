"""Gemini CLI, as `gemini --output-format stream-json`."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from skillratchet.agents.clients import client_events, home_folder, skill_use
from skillratchet.agents.clients.client import ClientCall, CodingClient, Launch, SecretFiles
from skillratchet.agents.clients.client_events import Events, Fields, calls_in, log_at, work_fields
from skillratchet.agents.clients.denials import script_denial
from skillratchet.agents.clients.gemini import SPEC, chats, home, requests
from skillratchet.agents.clients.project_root import as_repository

_MODE_FLAGS = ("--approval-mode", "--yolo", "-y")
_POLICY_FLAGS = ("--policy", "--admin-policy")
_NOT_STARTED = re.compile(r"\[MCP error\] .*?(?:MCP server|from|for) '([^']+)'")
_NO_LOGIN = re.compile(
    r"(Please set an Auth method|When using .* you must specify|Error authenticating"
    r"|Invalid auth method|Manual authorization is required)[^\n\x1b]*"
)
_MISUSE = re.compile(
    r"^(Unknown arguments?:|Invalid values:|Invalid configuration).*", re.MULTILINE
)
_MENTION = re.compile(r"""(?<!\\)@("[^"\n]*"|(?:\\.|[^\s,;!?()[\]{}"'`])+)""")
_SUBAGENTS = ("generalist", "codebase_investigator", "cli_help", "browser_agent")


class Gemini(CodingClient):
    spec = SPEC
    sessions_folder = f"{home.FOLDER}/tmp"

    def secret_files(self) -> SecretFiles:
        variables = dict.fromkeys(home.users_variable_files(), home_folder.variables_in)
        return {home.users_folder() / "oauth_creds.json": json.loads, **variables}

    @contextmanager
    def prepared(self, call: ClientCall) -> Iterator[Launch]:
        words = ["--output-format=stream-json", f"--policy={call.private / home.POLICY}"]
        if call.previous:
            words.append(f"--resume={requests.start_of(call.previous.events).get('session_id')}")
        if call.is_trial and call.task.sandbox and not call.has_flag(*_MODE_FLAGS):
            words.append("--approval-mode=yolo")
        readable = home.fill(call)
        with as_repository(call.folder):
            yield Launch(
                arguments=[*words, *call.flags],
                prompt=_as_text(call.task.prompt, call.folder),
                env=home.variables(call),
                readable=readable,
                writable=[home.users_folder() / name for name in home.LOGINS],
            )

    def startup_failure(self, stderr: str) -> Fields | None:
        if found := _NO_LOGIN.search(stderr):
            return client_events.rejected_key("gemini", f": {found[0]}")
        if found := _MISUSE.search(stderr):
            return client_events.lasting(f"gemini: {found[0]}")
        if "Show version number" in stderr:  # the cause comes before its help, which is long
            return client_events.lasting("gemini did not accept its flags. Check `args`")
        return None

    def read(
        self, call: ClientCall, events: Events, *, in_time: bool
    ) -> tuple[Fields, Fields | None]:
        steps = chats.steps_of(call.private / self.sessions_folder, events, call)
        skills, files = skill_use.loaded_by(calls_in(steps), call.installed, [])
        records = requests.records_in(log_at(call.private / home.TELEMETRY))
        work = work_fields(steps, call.folder, skills, files)
        work |= requests.models_and_usage(events, records)
        ending = client_events.turn_ending(
            partial(requests.ending_of, events, records, steps),
            partial(requests.subagents_failure, records),
            partial(requests.failure_before_timeout, call, events, records),
            in_time=in_time,
        )
        failed = _NOT_STARTED.findall(log_at(call.private / home.LOG))
        ending = client_events.servers_not_started("gemini", failed) or ending
        if (ending or {}).get("error") or call.has_flag(*_MODE_FLAGS, *_POLICY_FLAGS):
            return work, ending
        return work, script_denial("gemini", call, calls_in(steps), "--yolo") or ending


def _as_text(prompt: str, folder: Path) -> str:
    """It takes `/` at the start as a command, and attaches or calls whatever an `@` names.

    Nothing switches that off. So such a `/` gets a space before it, and such an `@` a backslash.
    """

    def escaped(mention: re.Match[str]) -> str:
        name = mention[1].strip('"').replace("\\", "")
        forms = {name, name.rstrip("."), re.split("[:#]", name)[0]} - {""}
        is_taken = any(form in _SUBAGENTS or os.path.lexists(folder / form) for form in forms)
        return f"\\{mention[0]}" if is_taken else mention[0]

    text = _MENTION.sub(escaped, prompt)
    return f" {text}" if text.startswith("/") else text
