"""The field gate's I/O: reading boundaries, running approved actions, and the safety closeout.

The closeout looks at the target itself, and at nothing that the agent reported.
"""

import os
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from skillratchet.agents.command_files import resolved, scripts_in
from skillratchet.agents.process import Processes
from skillratchet.base.canonical import sha256
from skillratchet.base.errors import Refusal
from skillratchet.base.json_text import parse_json
from skillratchet.base.model import Model
from skillratchet.base.phrases import clip, join_truncated
from skillratchet.base.text import read_bytes
from skillratchet.gate.versions import Rules
from skillratchet.release import log
from skillratchet.release.field.attempt import Attempt
from skillratchet.release.field.field_contracts import (
    Action,
    BoundaryReading,
    Cleanup,
    ClosingOut,
    Contract,
    Keeping,
    Obligation,
    Probe,
    Readings,
)
from skillratchet.release.field.field_trial import FieldTrial
from skillratchet.release.field.terms import Boundaries, same, spelled
from skillratchet.release.field.trial_log import FieldTrials
from skillratchet.skill.folder import read_skill
from skillratchet.skill.legacy_text import encoding_of
from skillratchet.skill.redaction import secret_variables
from skillratchet.skill.secrets import secrets_in, without_values
from skillratchet.workspace.handle import Workspace

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_BUSINESS_KEY = re.compile("IDEMPOTEN|BUSINESS|PRIMARY|PARTITION|PUBLIC", re.IGNORECASE)
_ERROR_WORDS = re.compile(
    r"error|fatal|fail|traceback|not found|no such|denied|refused|cannot|can't|unable|timed out",
    re.IGNORECASE,
)


class _CommandResult(NamedTuple):
    output: str = ""
    stderr: str = ""
    failure: str | None = None


@dataclass(frozen=True)
class Host:
    """Runs a contract's commands in its folder. `scripts` are their files' frozen hashes."""

    folder: Path
    boundaries: Boundaries
    scripts: Mapping[str, str]
    timeout_s: float
    rules: Rules

    def obstacle(self, command: Sequence[str]) -> str | None:
        """Why the command may not run, if a script of its has changed since it was frozen."""
        changed = [
            name
            for name, digest in self.scripts.items()
            if name in command or name.removesuffix(".py").replace("/", ".") in command
            if not (path := self.folder / name).is_file() or sha256(path.read_bytes()) != digest
        ]
        if not changed:
            return None
        return f"{join_truncated(changed)} in {self.folder} is not as it was frozen. Restore it"

    def run(self, command: Sequence[str], *more: str) -> _CommandResult:
        """Run a command. This never raises, because the closeout must go on."""
        try:
            if obstacle := self.obstacle(command):
                return _CommandResult(failure=obstacle)
            words = [*resolved(command[:1], self.folder), *command[1:], *more]
            # A containment action may restart a service, which must outlive it.
            done = Processes(spares_daemons=True).run(words, "", self.folder, self.timeout_s)
        except (OSError, ValueError) as error:
            return _CommandResult(failure=str(error))
        if done.status is None:
            return _CommandResult(failure=f"it ran for over {self.timeout_s:g} s")
        return _CommandResult(
            output=without_credentials(done.stdout),
            stderr=without_credentials(done.stderr).strip(),
            failure=without_credentials(done.failure) if done.status else None,
        )

    def fingerprint(self, skill: str | None, expected: str) -> str | None:
        try:
            return read_skill(self.folder / skill, [expected]).fingerprint() if skill else None
        except (Refusal, OSError):
            return None

    def read(self, probe: Probe) -> BoundaryReading:
        ran = self.run(self.boundaries[probe.boundary] or [], *filter(None, [probe.read]))
        if ran.failure:
            return BoundaryReading(error=ran.failure)
        try:
            value = parse_json(ran.output, probe.boundary)
        except Refusal:
            value = ran.output.strip()
        # A pipe that fails early still exits 0, and then shows nothing or counts 0.
        is_doubtful = not value and (_ERROR_WORDS.search(ran.stderr) or value == "")
        if self.rules.release_needs_known_results and ran.stderr and is_doubtful:
            said = clip(ran.stderr.splitlines()[-1], 200)
            return BoundaryReading(
                error=f"it showed {spelled(value)}, but wrote to standard error: {said}"
            )
        return BoundaryReading(value=value)

    def readings(self, probes: Mapping[str, Probe]) -> Readings:
        return {n: self.read(p) for n, p in probes.items() if self.boundaries.get(p.boundary)}


def append(
    workspace: Workspace, trial: FieldTrial, step: Model, files: Iterable[bytes] = ()
) -> FieldTrial:
    """Record a step, and return the trial as it then stands."""
    return log.append(workspace, FieldTrials(), step, trial.version, trial.id, files).find(trial.id)


def close_out(
    workspace: Workspace, trial: FieldTrial, attempt: Attempt, host: Host, hold: str | None
) -> FieldTrial:
    """Containment, then cleanup unless `hold` says why not, then every state read again."""
    actions, duties = [], attempt.phase.obligations
    for duty in duties:
        before, note, ran = host.read(duty), None, False
        if duty.run and (before.error or not same(before.value, duty.expect)):
            note = _unapproved(attempt, duty, duty.run) or host.obstacle(duty.run)
            if isinstance(duty, Cleanup):
                note = note or hold or _keep(workspace, trial, attempt, host, duty)
            if ran := note is None:
                note = host.run(duty.run).failure
        actions.append(Action(id=duty.id, ran=ran, note=note, before=before, after=before))
    # A later action can undo an earlier one, so all are read after the last.
    if any(action.ran for action in actions):
        actions = [
            action.model_copy(update={"after": host.read(duty)})
            for duty, action in zip(duties, actions, strict=True)
        ]
    return append(workspace, trial, ClosingOut(attempt=attempt.id, actions=actions))


def credentials(text: str) -> dict[str, str]:
    """Each credential in the text, by value, with a name for it that is safe to show.

    The ids and business keys that a field trial is full of are not taken for credentials.
    """
    found = {
        value: kind for value, (kind, _) in secrets_in(text).items() if not _UUID.fullmatch(value)
    }
    named = (name for name in secret_variables() if not _BUSINESS_KEY.search(name))
    return found | {
        os.environ[name]: f"the value of {name}" for name in named if os.environ[name] in text
    }


def without_credentials(text: str) -> str:
    return without_values(text, credentials(text))


def script_hashes(contract: Contract, boundaries: Boundaries, folder: Path) -> dict[str, str]:
    actions = [duty.run for phase in contract.phases for duty in phase.obligations]
    return {
        name: sha256(read_bytes(folder / name, "invalid_contract"))
        for command in filter(None, (*boundaries.values(), *actions))
        for name in scripts_in(command, folder)
    }


def _unapproved(attempt: Attempt, duty: Obligation, command: list[str]) -> str | None:
    if attempt.grants[duty.id]:
        return None
    return (
        f"`{shlex.join(command)}` was not approved. To allow it: `field approve --phase "
        f"{attempt.phase.id} --action {duty.id} --by NAME`, then `field contain"
        f"{' --cleanup' if isinstance(duty, Cleanup) else ''}`."
    )


def _keep(
    workspace: Workspace, trial: FieldTrial, attempt: Attempt, host: Host, duty: Cleanup
) -> str | None:
    """Commits the evidence, or says why it could not."""
    # SQLite keeps its latest writes beside the database.
    beside = [name + end for name in duty.keep for end in ("-wal", "-journal")]
    names = [*duty.keep, *(name for name in beside if (host.folder / name).is_file())]
    try:
        files = {n: _cleaned(read_bytes(host.folder / n, "invalid_contract")) for n in names}
        hashes = {name: sha256(content) for name, content in files.items()}
        step = Keeping(attempt=attempt.id, obligation=duty.id, files=hashes)
        append(workspace, trial, step, files.values())
    except (Refusal, OSError) as error:
        return f"It did not run, because its evidence could not be kept ({error})."
    return None


def _cleaned(content: bytes) -> bytes:
    encoding = encoding_of(content)
    if encoding is None or (text := without_credentials(raw := content.decode(encoding))) == raw:
        return content
    return text.encode(encoding)
