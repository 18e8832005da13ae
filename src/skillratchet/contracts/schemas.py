"""JSON Schemas, generated from the models that validate the same files."""

from typing import Any

from pydantic import BaseModel

from skillratchet.contracts import (
    analyses,
    audits,
    checks,
    criteria,
    field,
    field_steps,
    growing,
    live,
    nights,
    outputs,
    pool,
    review,
    shown,
    starts,
)
from skillratchet.contracts.calls import JournalEntry
from skillratchet.contracts.cases import Manifest, Registry
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.events import EVENTS
from skillratchet.contracts.objective import Objective
from skillratchet.contracts.reports import BaselineReport, PairedReport

_READ: dict[str, type[BaseModel]] = {
    "objective": Objective,
    "baseline-report": BaselineReport,
    "paired-report": PairedReport,
    "manifest": Manifest,
    "call": JournalEntry,
    "registry": Registry,
    "field-contract": field.Contract,
    "field-remediation": field.Remediation,
    "field-report": field.Report,
    "review-brief": review.ReviewBrief,
    "review": review.Submission,
    "step-field-frozen": field_steps.Freezing,
    "step-field-approved": field_steps.Approving,
    "step-field-reported": field_steps.Reporting,
    "step-field-evidence-kept": field_steps.Keeping,
    "step-field-closed-out": field_steps.ClosingOut,
    "step-field-remediation-frozen": field_steps.Remedying,
    "step-criteria-verified": criteria.Verifying,
    "step-review-frozen": review.Round,
    "step-review-added": review.Adding,
    "step-finding-resolved": review.Resolution,
    "pool-plan": pool.Plan,
    "pool-results": pool.RoundResults,
    "pool-fit": pool.Fit,
    **{f"event-{kind.replace('_', '-')}": model for kind, model in EVENTS.items()},
}
_PRINTED: dict[str, type[BaseModel]] = {
    "fingerprint-output": outputs.FingerprintResult,
    "start-output": starts.StartResult,
    "init-output": outputs.InitResult,
    "stage-output": outputs.StageResult,
    "decide-output": outputs.DecideResult,
    "status-output": outputs.StatusResult,
    "finalize-output": outputs.FinalizeResult,
    "finalize-dry-run-output": outputs.FinalizePreview,
    "diff-output": outputs.DiffResult,
    "checkout-output": outputs.CheckoutResult,
    "withdraw-output": outputs.WithdrawResult,
    "ledger-output": outputs.LedgerResult,
    "audit-output": audits.AuditResult,
    "overview-output": audits.OverviewResult,
    "report-output": audits.ReportResult,
    "view-output": live.ViewResult,
    "export-output": audits.ExportResult,
    "check-output": checks.CheckResult,
    "compare-output": analyses.CompareResult,
    "plan-output": analyses.PlanResult,
    "split-output": analyses.SplitResult,
    "cases-grow-output": growing.GrowResult,
    "evaluate-output": nights.EvaluateResult,
    "diagnose-output": nights.DiagnoseResult,
    "disputes-output": nights.DisputesResult,
    "show-output": shown.ShowResult,
    "run-output": nights.RunResult,
    "ablate-output": nights.AblateResult,
    "field-output": field_steps.FieldResult,
    "field-record-output": field_steps.ReleaseRecord,
    "verify-output": criteria.VerifyResult,
    "questions-output": criteria.QuestionsResult,
    "review-output": review.ReviewResult,
    "review-lenses-output": review.LensesResult,
}
NAMES = [*_READ, *_PRINTED]


def json_schema(name: str) -> dict[str, Any]:
    key = name.replace("_", "-")
    if key in _READ:
        schema = _READ[key].model_json_schema()
    elif key in _PRINTED:
        schema = _PRINTED[key].model_json_schema(mode="serialization")
    else:
        raise Refusal(
            "usage_error", f"There is no schema {name!r}. Choose from {', '.join(NAMES)}."
        )
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
