"""Retries and waits for a provider that is down, busy or at a usage limit."""

import math
import uuid
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from skillratchet.agents.interface import AgentOutput
from skillratchet.base.errors import Refusal
from skillratchet.contracts.evaluation import Evaluation
from skillratchet.trials.call import Call, CallKey

_LONGEST_RETRY_WAIT_S = 900
_LONGEST_PROBE_WAIT_S = 30
_SHORTEST_PROBE_WAIT_S = 0.05
_LONGEST_PAUSE_S = 6 * 3600
"""Enough for a usage limit that is counted over five hours."""

_WITNESSES = 5
"""So many that a provider which fails calls at random is hardly ever taken for a bad request."""
_UNPROVEN_S = 20
"""The wait for an agent that has never answered, whose settings are the likelier fault."""
_AFTER_A_PAUSE_S = 60
"""A limit may lift a little later than was said."""
_GREETING = {"input": "Reply with OK."}
_YEAR_S = 365 * 86_400


@dataclass(frozen=True, kw_only=True)
class RetryPolicy:
    """When a call that failed is tried again.

    The wait doubles with each failure, and is at least what the server asks for.
    """

    retries: int
    backoff_s: float
    longest_wait_s: float = 900
    """The longest wait that a provider may ask for."""
    max_outage_s: float = 120
    """How long a provider is waited for. The default suits a command that a person waits for."""

    @staticmethod
    def of(evaluation: Evaluation) -> "RetryPolicy":
        return RetryPolicy(
            retries=evaluation.retries,
            backoff_s=evaluation.backoff_s,
            longest_wait_s=_LONGEST_PAUSE_S,
            max_outage_s=evaluation.max_outage_s,
        )

    def wait_s(self, output: AgentOutput, failures: int) -> float | None:
        """The wait after a call's own `failures`th failure, or None if it is not tried again."""
        if output.error is None or output.crashed or not output.retry or failures > self.retries:
            return None
        wait = max(math.ldexp(self.backoff_s, failures - 1), output.retry_after_s or 0)
        return wait if wait <= min(self.longest_wait_s, _LONGEST_RETRY_WAIT_S) else None

    def probe_wait_s(self, failures: int) -> float:
        """The wait after this many failures in an outage. Its ceiling is never below a retry's."""
        first = max(self.backoff_s, _SHORTEST_PROBE_WAIT_S)
        ceiling = max(_LONGEST_PROBE_WAIT_S, math.ldexp(first, self.retries - 1))
        return min(math.ldexp(first, min(failures - 1, 64)), ceiling)


@dataclass
class Downtime:
    """The wait for a provider that is down, busy or at a limit. It is given the time.

    The call that failed first is the suspect, since the fault may lie in that one request. It takes
    turns as the probe with other calls, the witnesses. The wait ends in one of three ways:

    - The suspect is answered, and all calls go on.
    - Several witnesses in a row are answered while the suspect fails in between. That is no outage,
      so the suspect fails as any broken call does.
    - Time runs out, which ends the command.
    """

    policy: RetryPolicy
    since: float
    """When it began, or when a witness was last answered."""
    is_proven: bool
    """Whether the agent is known to reach its provider."""
    is_suspects_turn: bool = True
    failed_witnesses: int = 0
    _failures: int = 0
    _witnesses: int = 0
    _paused_until: float | None = None
    _asked_s: float = 0

    @property
    def blames_the_suspect(self) -> bool:
        """Whether one more failure of the suspect is its own."""
        return self._witnesses >= _WITNESSES

    @property
    def deadline(self) -> float:
        longest = self.policy.max_outage_s
        unproven = max(_UNPROVEN_S, self.policy.backoff_s * 2**self.policy.retries)
        deadline = self.since + (longest if self.is_proven else min(longest, unproven))
        if self._paused_until is None:
            return deadline
        return max(deadline, self._paused_until + min(longest, _AFTER_A_PAUSE_S))

    def witness_answered(self, now: float) -> float:
        """The seconds until the suspect's turn. At first it follows at once, as it should work."""
        self.since, self.is_proven, self.is_suspects_turn = now, True, True
        self._witnesses += 1
        backoff = self.policy.probe_wait_s(self._failures) if self._witnesses > 1 else 0
        return max(backoff, self._asked_s)

    def probe_failed(self, now: float, asked_s: float | None) -> float | None:
        """The seconds until the next probe, or None to give up. `asked_s` is a stated wait."""
        was_witness, self._asked_s = not self.is_suspects_turn, asked_s or 0
        self.is_suspects_turn = was_witness or not self._failures
        self.is_proven = self.is_proven or asked_s is not None
        if was_witness:
            self._witnesses, self.failed_witnesses = 0, self.failed_witnesses + 1
        self._failures += not self._witnesses
        if self._asked_s > self.policy.longest_wait_s:
            return None
        if self._asked_s and now + self._asked_s > self.deadline:
            return self._pause(now)
        # Only a witness's failure shows that the provider is down, so the last probe is one.
        if was_witness and now >= self.deadline:
            return None
        backoff = 0 if self._witnesses else self.policy.probe_wait_s(self._failures)
        return max(min(backoff, self.deadline - now), self._asked_s)

    def _pause(self, now: float) -> float | None:
        """One stated wait may pass the deadline. More would let a provider hold us for ever."""
        if self._paused_until is not None or not self.policy.max_outage_s:
            return None
        self._paused_until = now + self._asked_s
        return self._asked_s


def witness(suspect: Call, needed: list[Call], answered: Call | None, downtime: Downtime) -> Call:
    """The call to the same agent that is least like the suspect, in case and then in skill.

    Of equals, the first of `needed`. Otherwise it is a spare call, which is counted but belongs to
    no case: a repeat of one that was `answered`, or else a greeting.
    """
    key = suspect.key

    def likeness(call: Call) -> tuple[bool, bool]:
        return call.key.case_id == key.case_id, call.key.skill_fingerprint == key.skill_fingerprint

    greeting = replace(suspect.job, request=_GREETING, target=None, files={})
    spare = answered or Call(replace(key, case_id=None), greeting)
    # While nothing has been answered, all the needed calls may share the suspect's fault.
    if answered or downtime.failed_witnesses < 2:
        others = (call for call in needed if call.key.agent_fingerprint == key.agent_fingerprint)
        if (best := min([*others, spare], key=likeness)) is not spare:
            return best
    return spare_call(spare)


def spare_call(like: Call) -> Call:
    """The same job again, as a call that is counted but belongs to no case."""
    job = replace(like.job, folder=None, is_prepared=False, sends_folder_back=False, copy_of=None)
    return Call(spare_key(like.key), job, triage=like.triage)


def spare_key(like: CallKey) -> CallKey:
    slot = (uuid.uuid4().hex,)  # to an audit, two answers under one key are a call that was redone
    return CallKey(
        role=like.role, purpose="outage", agent_fingerprint=like.agent_fingerprint, slot=slot
    )


def stripped(output: AgentOutput) -> AgentOutput:
    """What is kept of a spare call: how it ended and what it cost."""
    kept = {"error", "outage", "retry_after_s", "timed_out", "tokens", "cost", "duration_ms"}
    return AgentOutput(**output.model_dump(include=kept))


def waiting_message(cause: str, wait_s: float, left_s: float, wall: datetime) -> str:
    until = f", until {_time(wall, wait_s)}" if wait_s >= 120 else ""
    return (
        f"The provider is down, busy or at a limit ({cause}). Waiting {_span(wait_s)}{until}, "
        f"and giving up in {_span(max(left_s, wait_s))}."
    )


def unavailable(cause: str, waited_s: float, asked_s: float | None, wall: datetime) -> Refusal:
    kept = "That is no evidence about any edit, and finished calls are kept."
    if not asked_s:
        return Refusal(
            "agent_unavailable",
            f"The provider gave no answer for {_span(waited_s)} ({cause}).",
            f"{kept} Run the same command again once it answers.",
        )
    return Refusal(
        "agent_unavailable",
        f"The provider's limit lifts in {_span(asked_s)}, at {_time(wall, asked_s)}, which is "
        f"later than this command may wait ({cause}).",
        f"{kept} Run the same command again then.",
        retry_after_s=asked_s,
    )


def broken_setup(cause: str) -> Refusal:
    return Refusal(
        "agent_unavailable",
        f"The set-up is broken: {cause}.",
        "That is no evidence about any edit, and such a call is never scored. Mend it and run the "
        "same command again; finished calls are kept.",
        broken_setup=True,
    )


def _span(seconds: float) -> str:
    if seconds < 120:
        return f"{round(seconds, 2 if seconds < 10 else 0):g} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.3g} hours"


def _time(wall: datetime, later_s: float) -> str:
    return f"{wall + timedelta(seconds=min(later_s, 100 * _YEAR_S)):%Y-%m-%d %H:%M %Z}"
