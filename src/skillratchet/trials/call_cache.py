"""The call cache: every finished call goes into the journal, and is given back from there.

It gives back only what the journal holds, so a resumed night knows all that an unbroken one does.
"""

import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from skillratchet.agents.interface import AgentOutput
from skillratchet.base.canonical import sha256
from skillratchet.base.errors import Refusal
from skillratchet.contracts.calls import JournalEntry, Reply
from skillratchet.contracts.cases import Case
from skillratchet.trials.call import CallKey, CallResult
from skillratchet.trials.graders.grader import Grade
from skillratchet.trials.stored_output import (
    grade_in,
    kept_case,
    kept_name,
    kept_text,
    output_in,
    reply_of,
)
from skillratchet.workspace import disk
from skillratchet.workspace.disk import cache_root, make_private
from skillratchet.workspace.journal import IndexedCall, Journal, only_caller
from skillratchet.workspace.layout import utc_now

_FOLDER = "unfinished"
_KEPT_S = 30 * 24 * 3600
_ROOM = 200_000
"""Bytes that must be free before the first call."""


class CallCache:
    """With no journal it keeps nothing, and every call is made."""

    def __init__(self, journal: Journal | None = None, harness_fingerprint: str = "") -> None:
        self._journal, self._harness = journal, harness_fingerprint
        self._answers: dict[str, IndexedCall] = {}
        self._passes: set[str] = set()
        self._models: dict[str, str] = {}
        self._calls_made: Counter[str] = Counter()
        self._open_crashes: dict[str, IndexedCall] = {}
        """Those that have neither failed their trial nor been taken back."""
        self._retries: Counter[tuple[str, str | None, int | None]] = Counter()
        self._versions_that_crashed: set[str | None] = set()
        self._has_loaded_the_skill = False
        self.has_altered_outputs = False
        """Whether an agent has said something that could not be stored as it was."""
        for call in journal.entries if journal else []:
            self._note(call)

    @property
    def size(self) -> int:
        """How many entries the journal has."""
        return len(self._journal.entries) if self._journal else 0

    def get(self, key: CallKey) -> CallResult | None:
        """A failed call is never given back."""
        if (call := self._answers.get(key.digest)) is None:
            return None
        reply = call.reply
        output = output_in(reply)
        original = None if call.altered else output
        return CallResult(output=output, grade=grade_in(reply), original=original)

    def trial(self, key: CallKey) -> CallResult | None:
        """As `get`. A working agent's crash that a kill left open fails its trial now."""
        if crash := self._open_crashes.get(key.digest):
            return self.put_crash(key, output_in(crash.reply))
        return self.get(key)

    def put_crash(self, key: CallKey, crash: AgentOutput) -> CallResult:
        """Fail a trial. What the call spent stays with the entry that has its error."""
        output = AgentOutput(crashed=True, log=crash.log, duration_ms=crash.duration_ms)
        return self.put(key, output, Grade(passed=False, feedback=f"It crashed: {crash.error}"))

    def excuse_crash(self, key: CallKey) -> None:
        """The agent was broken, so the call is made again when it is next needed."""
        if crash := self._open_crashes.get(key.digest):
            self.take_back(key, str(crash.reply.error))

    def put(
        self, key: CallKey, output: AgentOutput, grade: Grade | None = None, *, attempt: int = 0
    ) -> CallResult:
        """`attempt` counts from 1. With 0, no call was made, and this overrules any earlier one."""
        reply = reply_of(output, grade)
        self._append(key, reply, attempt)
        return CallResult(output=output_in(reply), grade=grade_in(reply), original=output)

    def take_back(self, key: CallKey, why: str) -> None:
        """Forget a call's result, so that it is made again when it is next needed."""
        self.put(key, AgentOutput(error=why))

    def put_dispute(self, key: CallKey, shown: dict[str, str]) -> None:
        if key.digest not in self._answers:
            self._append(key, Reply(shown={k: kept_text(v) for k, v in shown.items()}), 1)

    def keep_cases(self, cases: Iterable[Case]) -> None:
        """Their texts are stored when the calls are next charged, unless they are there already."""
        if self._journal:
            waiting = self._journal.cases_to_keep
            waiting.update({case.id: kept_case(case) for case in cases if case.id not in waiting})

    def model_change(self, key: CallKey, output: AgentOutput) -> Refusal | None:
        """A refusal if the provider reports another model than it did for this agent before."""
        first, now = self._models.get(key.agent_fingerprint), kept_name(output.model)
        is_measuring = key.role in ("agent", "judge") and output.error is None
        if not is_measuring or not now or first in (None, now):
            return None
        return Refusal(
            "evaluation_identity_mismatch",
            f"The provider now reports the model {now!r}, where it reported {first!r} "
            "before. Pin the old model, or start a successor with `init --from`.",
            key="model_fingerprint",
        )

    def calls_made(self, purpose: str) -> int:
        return self._calls_made[purpose]

    def calls_in_hand(self, purpose: str) -> int:
        """Those that were answered, and not taken back."""
        return sum(call.calls for call in self._answers.values() if call.purpose == purpose)

    def retries(self, key: CallKey) -> int:
        """The repeated attempts on this case and trial, by either side or its graders."""
        return self._retries[key.purpose, key.case_id, key.trial]

    def has_crashed(self, skill_fingerprint: str) -> bool:
        return skill_fingerprint in self._versions_that_crashed

    def has_passed(self) -> bool:
        """Whether any trial has passed with the skill, and was not taken back."""
        return bool(self._passes)

    def has_loaded_the_skill(self) -> bool:
        return self._has_loaded_the_skill

    def _append(self, key: CallKey, reply: Reply, attempt: int) -> None:
        if self._journal is None:
            return
        entry = JournalEntry(
            key=key.digest,
            role=key.role,
            metered=key.metered and attempt > 0,
            purpose=key.purpose,
            case_id=key.case_id,
            trial=key.trial,
            skill_fingerprint=key.skill_fingerprint,
            harness_fingerprint=self._harness,
            agent_fingerprint=key.agent_fingerprint,
            time=utc_now(),
            attempt=attempt,
            reply=reply,
        )
        self._note(self._journal.append(entry))

    def _note(self, call: IndexedCall) -> None:
        self._has_loaded_the_skill |= bool(call.loaded_skill)
        self._passes.discard(call.key)
        self._open_crashes.pop(call.key, None)
        if call.attempt > 1:
            self._retries[call.purpose, call.case_id, call.trial] += 1
        if call.crashed and call.failed:
            self._open_crashes[call.key] = call
        elif call.crashed:
            self._versions_that_crashed.add(call.skill_fingerprint)
        if call.failed:
            self._answers.pop(call.key, None)
            return
        self._answers[call.key] = call
        self._calls_made[call.purpose] += call.calls
        if call.passes_a_trial:
            self._passes.add(call.key)
        if call.role in ("agent", "judge") and call.model:
            self._models[call.agent_fingerprint] = call.model
        if call.role == "agent" and call.altered:
            self.has_altered_outputs = True


@dataclass
class Checkpoint:
    """The journal of a command that has no workspace, kept until that command has finished.

    After a kill, a cap or a full disk, the same command finds it, and pays for no call again.
    """

    folder: Path
    journal: Journal
    calls: CallCache
    is_finished: bool = False
    """Once this is set, the folder goes as the command ends."""

    def note_output(self, digest: str) -> None:
        """Before it is written, so that the next run may replace it."""
        disk.write_file(self.folder / f"wrote-{digest}", b"")

    def wrote(self, digest: str) -> bool:
        return (self.folder / f"wrote-{digest}").exists()


@contextmanager
def open_checkpoint(command: str, inputs: bytes, otherwise: Path) -> Iterator[Checkpoint]:
    """`inputs` tell this run from others. They name no folder, since a project may be moved.

    With no cache to write in, it goes in `otherwise`.
    """
    name = sha256(command.encode() + inputs)[:24]
    try:
        make_private(folder := cache_root() / _FOLDER / name)
        os.utime(folder)
        for other in folder.parent.iterdir():
            with suppress(OSError):
                if time.time() - other.stat().st_mtime > _KEPT_S:
                    disk.remove(other)
    except (OSError, RuntimeError):
        make_private(folder := otherwise / f".skillratchet-{name}")
    with held(folder, f"The same `{command}` is running already. Wait for it to end."):
        disk.require_room(folder, _ROOM)
        try:
            journal = Journal(folder, None)
        except Refusal as refusal:
            message = f"The calls kept in {folder} cannot be read. Delete it to start afresh."
            raise Refusal(refusal.code, message) from None
        checkpoint = Checkpoint(folder, journal, CallCache(journal))
        try:
            yield checkpoint
        finally:
            if checkpoint.is_finished or not journal.entries:
                disk.remove(folder)


@contextmanager
def held(folder: Path, if_busy: str) -> Iterator[None]:
    """Lock a folder of stored calls, which git ignores. If it is locked, refuse with `if_busy`."""
    with ExitStack() as stack:
        try:
            stack.enter_context(only_caller(folder))
        except Refusal as refusal:
            raise Refusal(refusal.code, if_busy) from None
        disk.write_file(folder / ".gitignore", b"*\n")
        yield


@contextmanager
def kept_calls(command: str, inputs: bytes, otherwise: Path) -> Iterator[CallCache]:
    """A cache that outlasts a cap or a kill, and goes once the block ends normally."""
    with open_checkpoint(command, inputs, otherwise) as checkpoint:
        yield checkpoint.calls
        checkpoint.is_finished = True
