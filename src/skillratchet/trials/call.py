"""One call to an agent, grader, judge or proposer: its key, its job and its result."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from skillratchet.agents.interface import AgentOutput
from skillratchet.base.canonical import canonical, sha256
from skillratchet.contracts.calls import Role
from skillratchet.contracts.evaluation import Settings
from skillratchet.trials.graders.grader import Grade
from skillratchet.trials.jobs import Job

OVERALL = "overall"
"""In a key's slot, marks the grade that sums up a call's checks."""


def fingerprint_of(agent: Settings, scripts: str = "") -> str:
    """Identifies an agent. `scripts` is a hash of its programs, if `init` did not freeze them."""
    return sha256(canonical(agent.identity()) + scripts.encode())[:16]


@dataclass(frozen=True, kw_only=True)
class CallKey:
    """What makes two calls the same call. A change to `digest` makes every paid call run again."""

    role: Role
    purpose: str
    """Keeps a parent's reruns apart, such as `c0002 validation`."""
    agent_fingerprint: str
    slot: tuple[object, ...]
    """For an agent: the skill's version and the arm. For a grader: the call that it grades."""
    case_id: str | None = None
    trial: int | None = None
    skill_fingerprint: str | None = None
    """Kept in the journal. It follows from `slot`, so it is no part of the digest."""
    scripts: str = ""
    """As given to `fingerprint_of`. The keys of this call's graders cover it too."""

    @property
    def metered(self) -> bool:
        """Whether it counts as a call in budgets."""
        return self.role not in ("grader", "dispute")

    @cached_property
    def digest(self) -> str:
        parts = self.role, self.purpose, self.agent_fingerprint, self.case_id, self.trial, self.slot
        return sha256(canonical(parts))[:32]

    def for_grading(self, role: Role, agent: Settings, *slot: object) -> "CallKey":
        fingerprint = fingerprint_of(agent, self.scripts)
        return replace(self, role=role, agent_fingerprint=fingerprint, slot=slot)

    def for_check(self, role: Role, agent: Settings, position: int) -> "CallKey":
        """The key of one of several checks on this call. Like a vote's, it names no version."""
        return replace(self.for_grading(role, agent, self.digest, position), skill_fingerprint=None)

    @property
    def overall(self) -> "CallKey":
        """Where this call's grade is, if neither it nor one grader's call holds that."""
        return replace(self, role="grader", slot=(self.digest, OVERALL))


class UnusableOutputError(Exception):
    """Raised by a call's `review`, to make its output an infrastructure failure."""

    def __init__(self, cause: str, *, retry: bool = True) -> None:
        super().__init__(cause)
        self.retry = retry


def _never_a_crash(output: AgentOutput) -> AgentOutput:
    return output.model_copy(update={"crashed": False}) if output.crashed else output


@dataclass(frozen=True)
class Call:
    key: CallKey
    job: Job
    review: Callable[[AgentOutput], Grade | None] = lambda output: None
    """Sees the output before its secrets are removed. Any grade is stored with it, in one write."""
    follow_ups: int = 0
    """It starts only if the budget has room for this many more calls after it."""
    triage: Callable[[AgentOutput], AgentOutput] = _never_a_crash
    """For a trial: decides whether an error is a crash. Any other call may be tried again."""
    reminder: str = ""
    """Goes before the request's `input` once an attempt has failed."""

    def reworded(self) -> "Call":
        if not self.reminder:
            return self
        request = {**self.job.request, "input": self.reminder + self.job.request["input"]}
        return replace(self, job=replace(self.job, request=request), reminder="")

    def without_review(self) -> "Call":
        """The same call, to be made again only to see whether it is answered."""
        return Call(self.key, self.job, triage=self.triage)


@dataclass(frozen=True, kw_only=True)
class CallResult:
    output: AgentOutput
    """As it is stored: without secrets, and cut to size."""
    grade: Grade | None = None
    original: AgentOutput | None = None
    """What was really said. None for an earlier call whose stored output may differ from that."""
