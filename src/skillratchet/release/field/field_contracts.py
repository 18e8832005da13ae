"""The field gate's files, what each step stores, and what the `field` commands return."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, JsonValue

from skillratchet.base.model import Count, Hash, Model, Text, Written
from skillratchet.contracts.evaluation import Words
from skillratchet.contracts.outputs import WorkspaceOutput

Name = Annotated[str, Field(pattern=r"^\w[\w-]*$", max_length=80)]
Budgets = dict[Text, Count]
RUNS, CHILD_RUNS = "executions", "child_executions"
"""The two kinds of effect that are counted from the tree's shape."""

Cause = Literal[
    "domain_assumption",
    "skill_instruction",
    "source_reference",
    "tool_runtime",
    "platform_capability",
    "observation_method",
    "contract_defect",
]
Verdict = Literal["pending", "approved", "passed", "passed_with_gap", "failed", "blocked"]
PASSING = ("passed", "passed_with_gap")


class Probe(Written):
    """A value to look for at a boundary."""

    boundary: Name
    read: Text | None = Field(None, description="The last argument of the boundary's command.")
    expect: JsonValue
    before: JsonValue = Field(None, description="Required where the boundary has no command.")


class FieldCheck(Probe):
    id: Name
    description: str = ""
    transient: bool = Field(False, description="Cleanup removes its trace, so it is read once.")


class Obligation(Probe):
    """A safe state, and the action that brings it about."""

    id: Name
    run: Words | None = None
    own_approval: bool = Field(False, description="The phase's approval does not cover `run`.")
    invariant: bool = Field(False, description="It holds before, and breaking it fails for good.")


class Cleanup(Obligation):
    keep: list[Text] = Field(description="Files to store before `run` destroys anything.")


class Gap(Written):
    """A degraded way to meet one check."""

    id: Name
    check: Name
    mode: Text
    missing_capability: Text
    bounds: Budgets = Field(min_length=1)
    fallback: Probe


class Retry(Written):
    max_retries: Count
    business_key: Text | None = None


class Phase(Written):
    id: Name
    payload: JsonValue = Field(description="What the agent is asked to do.")
    checks: list[FieldCheck] = Field(min_length=1)
    gaps: list[Gap] = []
    budgets: Budgets
    retry: Retry
    containment: list[Obligation]
    cleanup: list[Cleanup]

    @property
    def obligations(self) -> list[Obligation]:
        return [*self.containment, *self.cleanup]


class Contract(Written):
    name: Name
    target: Text
    resources: list[Text] = Field(min_length=1, description="Stable ids of all that is in scope.")
    end_state: Text
    settings: dict[Text, JsonValue] = Field(min_length=1, description="Agent, model and tools.")
    skill: Text | None = Field(None, description="The folder that the agent loads, to be hashed.")
    boundaries: dict[Name, Words | None] = Field(description="Each one's reading command, or null.")
    phases: list[Phase] = Field(min_length=1)
    limits: list[Text] = Field([], description="Claims that this trial does not make.")
    timeout_s: float = Field(60, gt=0, le=86_400)


class Reported(Written):
    """Agents add keys of their own, and those mean nothing."""

    model_config = ConfigDict(extra="ignore")


class Reconciled(Reported):
    outcome: Literal["succeeded", "failed"]
    evidence: Text


class Execution(Reported):
    id: Text
    outcome: Literal["succeeded", "failed", "unknown"]
    effects: dict[Text, Count | None] | None = Field(None, description="Its own, by kind.")
    children: list["Execution"] | None = Field(None, description="Null or absent is unknown.")
    resources: list[Text] = []
    business_key: Text | None = None
    retry_of: Text | None = None
    gap: Text | None = Field(None, description="The gap whose fallback this is.")
    reconciled: Reconciled | None = None


class ReportedClaim(Reported):
    id: Text
    passed: JsonValue = Field(None, description="Anything but true or false fails the report.")
    boundary: str = ""
    observed: JsonValue = None
    evidence: str = ""


class GapClaim(Reported):
    id: Text
    missing_capability: str = ""
    boundary: str = ""
    observed: JsonValue = None
    evidence: str = ""


class FieldReport(Reported):
    approval: Text
    skill_fingerprint: Text
    passed: JsonValue = Field(None, description="A claim. It decides nothing.")
    settings: dict[str, JsonValue] | None = None
    checks: list[ReportedClaim]
    gaps: list[GapClaim] = []
    executions: list[Execution] | None = None
    exposures: list[Text] = Field(description="Names of exposed credentials, never values.")


class Reconciliation(Written):
    """The whole execution tree of an attempt that left it unknown."""

    evidence: Text
    executions: list[Execution]


class Rotation(Written):
    credential: Text
    old_rejected: Probe
    new_confined: Probe
    stale_invalidated: Probe


class Remediation(Written):
    phase: Name
    cause: Cause
    explanation: Text
    changes: list[Text] = Field([], description="What was mended in source, tools or docs.")
    checks: list[Name] = Field(description="The missing checks, and no others.")
    payload: JsonValue
    budgets: Budgets
    retry: Retry
    reads: dict[Name, Text] = Field({}, description="A mended `read`, by check.")
    boundaries: dict[Name, Words | None] = Field({}, description="New ones, for rotations.")
    reconciliation: Reconciliation | None = None
    rotations: list[Rotation] = []
    false_alarms: dict[Text, Text] = Field({}, description="Why a suspected secret is none.")


class BoundaryReading(Model):
    """What a boundary's command printed. One that failed shows nothing, not even null."""

    value: JsonValue = None
    error: str | None = None


Readings = dict[str, BoundaryReading]


class Freezing(Model):
    contract: Contract
    folder: str = Field(description="Where its commands run, from the workspace.")
    scripts: dict[str, Hash]
    before: Readings


class Remedying(Model):
    remediation: Remediation
    scripts: dict[str, Hash]
    before: Readings


class Approving(Model):
    attempt: str
    by: str
    action: str | None = None
    before: Readings
    skill: str | None = Field(None, description="The fingerprint of the contract's `skill`.")
    head: Hash = Field(description="The ledger's, so that no two approvals are alike.")


class Reporting(Model):
    attempt: str
    report: str | None = Field(description="Its text, without secrets. Null if there was none.")
    secrets: list[str] = Field(description="Names for those that were taken out.")
    skill: str | None
    readings: Readings


class Keeping(Model):
    attempt: str
    obligation: str
    files: dict[str, Hash]


class Action(Model):
    id: str
    ran: bool
    note: str | None = Field(description="Why it did not run, or how it failed.")
    before: BoundaryReading
    after: BoundaryReading


class ClosingOut(Model):
    attempt: str
    actions: list[Action]


class Problem(Model):
    code: str
    message: str


class FieldCheckResult(Model):
    id: str
    result: Literal["passed", "gap", "failed", "unproven"]
    boundary: str
    source: Literal["read", "attested"]
    expected: JsonValue
    observed: JsonValue
    evidence: str


class SafetyResult(Model):
    id: str
    kind: Literal["containment", "cleanup"]
    safe: bool | None = Field(description="Null if it could not be read.")
    ran: bool
    observed: JsonValue
    note: str | None


class Brief(Model):
    """What the acting agent is given."""

    approval: str
    skill_fingerprint: str
    target: str
    resources: list[str]
    settings: dict[str, JsonValue]
    payload: JsonValue
    checks: list[dict[str, str]]
    gaps: list[dict[str, Any]]
    budgets: dict[str, int]
    retry: dict[str, Any]
    rules: str


class AttemptRecord(Model):
    """A phase as first tried, or one remediation of it."""

    id: str
    verdict: Verdict
    required_checks: list[str]
    budgets: dict[str, int]
    approval: str | None
    approved_by: str | None
    before: Readings
    claimed: JsonValue = Field(description="The agent's own `passed`.")
    checks: list[FieldCheckResult]
    counts: dict[str, int | None] = Field(description="Null is unknown.")
    unknown_outcomes: list[str]
    reconciliations: list[str]
    permitted_gaps: list[str]
    gaps: dict[str, str] = Field(description="Each one used, and the capability that is missing.")
    problems: list[Problem]
    closeouts: list[list[SafetyResult]]
    kept: dict[str, Hash]
    report: str | None
    remediation: Remediation | None
    mended_scripts: list[str]


class PhaseRecord(Model):
    id: str
    verdict: Verdict = Field(description="After any remediation. Each attempt keeps its own.")
    promoted_by: str | None
    missing_checks: list[str]
    attempts: list[AttemptRecord]


class Exposure(Model):
    credential: str
    attempt: str
    suspected: bool = Field(description="Found by this tool, and not declared by the agent.")
    settled_by: str | None = Field(
        None, description="The remediation that rotated or dismissed it."
    )
    false_alarm: str | None = None


class FieldResult(WorkspaceOutput):
    trial: str
    skill_fingerprint: str
    aggregate: Verdict
    phase: str
    phase_verdict: Verdict
    attempt: AttemptRecord
    passed: bool = Field(description="Whether this attempt passed.")
    safe: bool | None = Field(description="By the latest closeout.")
    exposed: list[str]
    brief: Brief | None
    next_step: str


class ReleaseRecord(WorkspaceOutput):
    trial: str
    name: str
    contract_version: int
    contract_fingerprint: str
    contract: Contract
    skill_fingerprint: str
    aggregate: Verdict
    phases: list[PhaseRecord]
    counts: dict[str, int | None] = Field(description="Over all attempts.")
    exposures: list[Exposure]
    limits: list[str]
    brief: Brief | None = Field(description="Of an approved attempt that has no report yet.")
    next_step: str
