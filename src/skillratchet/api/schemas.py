"""JSON Schemas, generated from the models that validate the same files."""

from typing import Any

from pydantic import BaseModel

from skillratchet.base.errors import Refusal
from skillratchet.contracts import audits, calls, checks, nights, outputs, pool, portfolios, suites
from skillratchet.contracts.calls import JournalEntry
from skillratchet.contracts.cases import Manifest, Registry
from skillratchet.contracts.events import EVENTS
from skillratchet.contracts.objective import Objective
from skillratchet.contracts.runs import BaselineReport, PairedReport
from skillratchet.release.field import field_contracts
from skillratchet.release.review import review_contracts
from skillratchet.release.verify import verify_contracts

_MODELS: dict[str, type[BaseModel]] = {
    "objective": Objective,
    "baseline-report": BaselineReport,
    "paired-report": PairedReport,
    "manifest": Manifest,
    "call": JournalEntry,
    "registry": Registry,
    "field-contract": field_contracts.Contract,
    "field-remediation": field_contracts.Remediation,
    "field-report": field_contracts.FieldReport,
    "review-brief": review_contracts.ReviewBrief,
    "review": review_contracts.ReviewSubmission,
    "step-field-frozen": field_contracts.Freezing,
    "step-field-approved": field_contracts.Approving,
    "step-field-reported": field_contracts.Reporting,
    "step-field-evidence-kept": field_contracts.Keeping,
    "step-field-closed-out": field_contracts.ClosingOut,
    "step-field-remediation-frozen": field_contracts.Remedying,
    "step-criteria-verified": verify_contracts.Verifying,
    "step-review-frozen": review_contracts.ReviewRound,
    "step-review-added": review_contracts.Adding,
    "step-finding-resolved": review_contracts.Resolution,
    "pool-plan": pool.Plan,
    "pool-results": pool.RoundResults,
    "pool-fit": pool.Fit,
    "race-results": pool.RaceResults,
    **{f"event-{kind.replace('_', '-')}": model for kind, model in EVENTS.items()},
    "fingerprint-output": outputs.FingerprintResult,
    "start-output": suites.StartResult,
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
    "view-output": calls.ViewResult,
    "export-output": audits.ExportResult,
    "check-output": checks.CheckResult,
    "check-dry-run-output": checks.CheckPlan,
    "portfolio-output": portfolios.PortfolioResult,
    "compare-output": suites.CompareResult,
    "plan-output": suites.PlanResult,
    "split-output": suites.SplitResult,
    "cases-grow-output": suites.GrowResult,
    "cases-add-output": suites.AddResult,
    "evaluate-output": nights.EvaluateResult,
    "diagnose-output": nights.DiagnoseResult,
    "disputes-output": nights.DisputesResult,
    "show-output": nights.ShowResult,
    "run-output": nights.RunResult,
    "ablate-output": nights.AblateResult,
    "field-output": field_contracts.FieldResult,
    "field-record-output": field_contracts.ReleaseRecord,
    "verify-output": verify_contracts.VerifyResult,
    "questions-output": verify_contracts.QuestionsResult,
    "review-output": review_contracts.ReviewResult,
    "review-lenses-output": review_contracts.LensesResult,
}
NAMES = list(_MODELS)


def json_schema(name: str) -> dict[str, Any]:
    key = name.replace("_", "-")
    if key not in _MODELS:
        raise Refusal(
            "usage_error", f"There is no schema {name!r}. Choose from {', '.join(NAMES)}."
        )
    is_printed = key.endswith("-output")
    schema = _MODELS[key].model_json_schema(mode="serialization" if is_printed else "validation")
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
