"""What `audit`, `report` and `export` return, and the tables of several experiments."""

from pydantic import Field

from skillratchet.base.model import Model
from skillratchet.contracts.outputs import Output, Status, WorkspaceOutput


class AuditFinding(Model):
    code: str
    place: str
    message: str


class Disclosure(Model):
    """Something that weakens a claim, though nothing is broken."""

    code: str
    message: str = Field(description="Holds no text of a user's or a model's.")
    candidates: list[str] = []
    quotes: list[str] = Field([], description="Reasons and names, as they were given.")


class Step(Model):
    candidate_id: str | None = Field(description="Null for the baseline.")
    fingerprint: str


class DeployedSkill(Model):
    fingerprint: str
    version: str | None = Field(description="`baseline` or a candidate's id; null if unknown.")
    passed_final_test: bool


class EvidenceRow(Model):
    name: str
    result: str
    detail: str


class ReleaseEvidence(Model):
    """One field trial, verified task or review."""

    kind: str
    subject: str
    version: str
    fingerprint: str
    outcome: str
    counts: bool = Field(description="Whether it is the latest word on the best version's bytes.")
    rows: list[EvidenceRow]


class AuditResult(Output):
    intact: bool
    findings: list[AuditFinding] = Field(description="Damage, or a skill that did not pass.")
    leftovers: list[AuditFinding] = Field(description="Harmless traces of a crash, zip or clone.")
    disclosures: list[Disclosure]
    lineage: list[Step]
    release_evidence: list[ReleaseEvidence] = []
    skill: DeployedSkill | None
    repaired: list[str]
    head: str | None
    events: int
    objects: int
    decisions_recomputed: int


class ExperimentRow(Model):
    """One line of a table of experiments. One that cannot be read has only `error`."""

    workspace: str
    error: str | None = None
    status: Status | None = None
    best_candidate_id: str | None = None
    candidates_tried: int | None = None
    accepted_candidates: int | None = None
    calls: int | None = None
    final_test: str | None = None
    head: str | None = None
    intact: bool | None = Field(None, description="From `audit` only, like the next two.")
    findings: list[AuditFinding] = []
    disclosures: list[Disclosure] = []


class OverviewResult(Output):
    experiments: list[ExperimentRow]
    intact: bool | None = None


class ReportResult(WorkspaceOutput):
    output: str
    verdict: str
    intact: bool


class ExportResult(Output):
    output: str
    table: str
    rows: int
