"""Codex, as `codex exec --json`."""

import json
import os
import re
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

from skillratchet.agents.clients import client_events, skill_use
from skillratchet.agents.clients.client import ClientCall, CodingClient, Launch, SecretFiles
from skillratchet.agents.clients.client_events import (
    ClientToolCall,
    Events,
    Fields,
    calls_in,
    work_fields,
)
from skillratchet.agents.clients.codex import SPEC, home, sessions
from skillratchet.agents.clients.codex.home import LoginCopy
from skillratchet.agents.clients.codex.sessions import session_in
from skillratchet.agents.clients.home_folder import variables_in
from skillratchet.agents.command_files import resolved
from skillratchet.agents.interface import usage
from skillratchet.agents.process import Finished, run_briefly
from skillratchet.agents.sandbox.hiding import Hiding
from skillratchet.base.phrases import clip
from skillratchet.skill.frontmatter import fields_in
from skillratchet.skill.invocation import CODEX_SETTINGS, forbids_implicit_use

_SANDBOX_FLAGS = (
    *("--sandbox", "-s", "--full-auto", "--approve-for-me"),
    *("--dangerously-bypass-approvals-and-sandbox", "--yolo"),
)
# The private folder does the work of these two, and they would switch it off.
_DROPPED = ("--ephemeral", "--ignore-user-config")
_CHOOSES_A_SANDBOX = re.compile(
    r"-[sp]|--(sandbox|profile|full-auto|approve-for-me|dangerously|yolo)|.*(sandbox_mode|permissions)"
)
_NOT_STARTED = re.compile(r"required MCP servers failed to initialize: (.*)")
_NO_SANDBOX = re.compile(r"^bwrap: .*", re.MULTILINE)
_NO_WRITING = re.compile(r"patch rejected: .*read-only.*")
# Shared by every agent of this process, as the login is. It holds nothing between calls.
_LOGIN_COPY = LoginCopy()


class Codex(CodingClient):
    spec = SPEC
    sessions_folder = "home/.codex/sessions"

    def secret_files(self) -> SecretFiles:
        folder = home.users_folder()
        configs = dict.fromkeys(folder.glob("*config.toml"), tomllib.loads)
        return {folder / "auth.json": json.loads, folder / ".env": variables_in, **configs}

    def check_hiding(self, hiding: Hiding, base: Path) -> None:
        if not self.hides_by_itself(hiding, base):
            hiding.check()

    def hides_by_itself(self, hiding: Hiding, base: Path) -> bool:
        """Its own sandbox cannot start inside Landlock or Seatbelt, but can do their work."""
        words = [*(self.settings.command or [])[1:], *self.settings.args]
        if hiding.allows_nesting or any(_CHOOSES_A_SANDBOX.match(word) for word in words):
            return False
        return _passes_the_canary(
            hiding, tuple(resolved(self.settings.command or [SPEC.name], base))
        )

    @contextmanager
    def prepared(self, call: ClientCall) -> Iterator[Launch]:
        words = [*(self.settings.command or []), *call.flags]
        ours = [flag for flag in ("--json", "--skip-git-repo-check") if flag not in words]
        if not (call.is_trial or call.unreadable or call.has_flag(*_SANDBOX_FLAGS)):
            ours += ["--sandbox", home.sandbox_mode(call)]
        theirs = [flag for flag in call.flags if flag not in _DROPPED]
        required = home.requiring_flags(words)
        # `resume` itself takes few flags, but obeys those that come before it.
        resume = ["resume", sessions.thread_id(call.previous.events)] if call.previous else []
        folder = home.codex_folder(call)
        env = {"HOME": str(folder.parent), "CODEX_HOME": str(folder)}
        if "CODEX_SQLITE_HOME" in os.environ:
            env["CODEX_SQLITE_HOME"] = env["CODEX_HOME"]
        original = home.users_login()
        lending = _LOGIN_COPY.lent(original) if original and call.task.sandbox else nullcontext()
        with lending as copy, _without_mount_points(call.folder):
            yield Launch(
                arguments=["exec", *ours, *theirs, *required, *resume, "-"],
                prompt=_prompt(call),
                env=env,
                readable=home.fill(call, copy or original),
                writable=[copy.parent] if copy else [],
            )

    def startup_failure(self, stderr: str) -> Fields | None:
        if found := _NOT_STARTED.search(stderr):
            server = clip(found[1], 200)
            return client_events.broken_setup(f"codex could not start the MCP server {server}")
        return super().startup_failure(stderr)

    def read(
        self, call: ClientCall, events: Events, *, in_time: bool
    ) -> tuple[Fields, Fields | None]:
        since = call.previous.ended_at if call.previous else None
        session = session_in(call.private / self.sessions_folder, call.folder, since)
        steps = session.steps or sessions.steps_of(events, call.folder)
        built_in = home.codex_folder(call).glob("skills/.system/*/")
        installed = call.installed | skill_use.texts_of(sorted(built_in))
        skills, files = skill_use.loaded_by(calls_in(steps), installed, session.invoked)
        work = work_fields(steps, call.folder, skills, files)
        earlier = sessions.tokens_in(call.previous.events) if call.previous else 0
        work |= usage(tokens=sessions.tokens_in(events) - earlier or None)
        work |= usage(tokens=sum(session.tokens.values()) or None)
        work |= {"model": session.model, "models": client_events.unique(session.models) or None}
        if in_time:
            ending = sessions.ending_of(events, session.error_code)
        else:
            ending = sessions.failure_before_timeout(events)
        if not (ending and ending.get("error")):
            ending = client_events.gravest(session.subagents_failures) or ending
        if not in_time and not ending:
            was_answered = bool(steps or session.tokens or call.previous)
            ending = client_events.silence(
                "codex", call.task.timeout_s, was_answered, session.waiting_since
            )
        if ending and ending.get("retry") is False:
            ending["error"] += home.keyring_advice()
        if ending and ending.get("error"):
            return work, ending
        return work, _our_denial(call, calls_in(steps)) or ending


@contextmanager
def _without_mount_points(folder: Path) -> Iterator[None]:
    """Its sandbox leaves these behind, empty, if a command is still running when it ends."""
    guarded = (folder / name for name in (".git", ".aws", *SPEC.own_folders))
    absent = [place for place in guarded if not os.path.lexists(place)]
    try:
        yield
    finally:
        for place in absent:
            with suppress(OSError):
                place.rmdir()


def _prompt(call: ClientCall) -> str:
    """A skill that forbids implicit invocation is named as its user would name it."""
    prompt, skill = call.task.prompt, call.wanted_skill
    if not (skill and (settings := skill / CODEX_SETTINGS).is_file()):
        return prompt
    mention = f"${fields_in(call.installed[skill]).get('name') or skill.name}"
    if forbids_implicit_use(settings.read_bytes()) and mention not in prompt:
        return f"{mention} {prompt}"
    return prompt


@lru_cache(maxsize=32)
def _passes_the_canary(hiding: Hiding, command: tuple[str, ...]) -> bool:
    """`codex sandbox` runs a program as a trial's commands are run, and calls no model."""

    def run(canary: list[str]) -> Finished:
        with TemporaryDirectory() as own, TemporaryDirectory() as folder:
            config = home.hiding_config(hiding.present(), may_write=True)
            home.write_config(Path(own, home.MAIN_CONFIG), config)
            words = [*command, "sandbox", "-P", home.PROFILE, "-C", folder, "--", *canary]
            return run_briefly(words, Path(folder), {"CODEX_HOME": own})

    return hiding.canary_fault(run) is None


def _our_denial(call: ClientCall, calls: Sequence[ClientToolCall]) -> Fields | None:
    results = "\n".join(each.result or "" for each in calls if each.denied)
    if broken := _NO_SANDBOX.search(results):
        return client_events.lasting(
            f"codex's own sandbox cannot start ({clip(broken[0], 200)}). Allow user namespaces, "
            "or if this machine is confined already, put `--sandbox danger-full-access` in `args`"
        )
    chose = call.has_flag(*_SANDBOX_FLAGS, "-p", "--profile") or "sandbox_mode" in str(call.flags)
    if call.is_trial and not chose and (blocked := _NO_WRITING.search(results)):
        return client_events.lasting(
            f"codex was not allowed to write in its own folder: {blocked[0]}"
        )
    return None
