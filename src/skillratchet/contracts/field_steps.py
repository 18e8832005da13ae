"""What each step of a field trial stores, and what the `field` commands return."""

from typing import Any, Literal

from pydantic import Field, JsonValue

from skillratchet.contracts.field import Contract, Remediation
from skillratchet.contracts.model import Hash, Model
from skillratchet.contracts.outputs import WorkspaceOutput

Verdict = Literal["pending", "approved", "passed", "passed_with_gap", "failed", "blocked"]
PASSING = ("passed", "passed_with_gap")


class Reading(Model):
    """What a boundary's command printed. One that failed shows nothing, not even null."""

    value: JsonValue = None
    error: str | None = None


Readings = dict[str, Reading]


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
    before: Reading
    after: Reading


class ClosingOut(Model):
    attempt: str
    actions: list[Action]


class Problem(Model):
    code: str
    message: str


class CheckResult(Model):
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
    checks: list[CheckResult]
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
