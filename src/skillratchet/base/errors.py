"""Refusals: the one exception that bad input, a broken rule or a failed write raises."""

from typing import Any, Literal

ErrorCode = Literal[
    "agent_unavailable",
    "already_rejected",
    "ambiguous_results",
    "approval_used",
    "boundary_unreadable",
    "budget_exhausted",
    "candidate_already_decided",
    "candidate_drift",
    "candidate_fingerprint_mismatch",
    "check_already_passes",
    "edit_budget_exceeded",
    "evaluation_identity_mismatch",
    "experiment_not_open",
    "field_out_of_turn",
    "file_not_found",
    "families_missing",
    "forbidden_path_changed",
    "frozen_section_changed",
    "inconsistent_report",
    "infrastructure_failures",
    "insufficient_pairs",
    "invalid_candidate_id",
    "invalid_cases",
    "invalid_contract",
    "invalid_json",
    "invalid_objective",
    "invalid_proposal",
    "invalid_report",
    "invalid_review",
    "invalid_skill_root",
    "invalid_task",
    "invalid_workspace",
    "io_error",
    "ledger_damaged",
    "limit_exceeded",
    "merge_conflict",
    "missing_hypothesis",
    "missing_metric",
    "no_candidate_change",
    "no_signal",
    "objective_drift",
    "output_exists",
    "overlapping_roots",
    "package_check_failed",
    "parent_fingerprint_mismatch",
    "path_not_allowed",
    "required_evidence_missing",
    "rulings_needed",
    "sandbox_unavailable",
    "skill_fingerprint_mismatch",
    "snapshot_drift",
    "stale_candidate",
    "stale_evidence",
    "symlink_not_allowed",
    "test_already_used",
    "test_validation_leakage",
    "unsafe_output",
    "upgrade_required",
    "usage_error",
    "workspace_busy",
    "workspace_exists",
    "wrong_report_split",
]


class Refusal(Exception):
    """A request that was not carried out. `code` and `details` are for programs.

    `message` is for people, and no code reads it. Where a caller may have better advice to give,
    pass the advice apart from the cause, so that the caller can keep `cause` alone.
    """

    def __init__(self, code: ErrorCode, message: str, advice: str = "", /, **details: Any) -> None:
        super().__init__(code, message)
        self.code = code
        self.cause = message
        self.advice = advice
        self.details = details

    @property
    def message(self) -> str:
        return f"{self.cause} {self.advice}" if self.advice else self.cause

    def add_advice(self, advice: str) -> None:
        self.advice = f"{self.advice} {advice}".strip()

    def __str__(self) -> str:
        return self.message


def io_refusal(error: OSError) -> Refusal:
    place = f"{error.filename}: " if error.filename else ""
    code: ErrorCode = "file_not_found" if isinstance(error, FileNotFoundError) else "io_error"
    return Refusal(
        code,
        f"{place}{error.strerror or error}. Mend that and run the same command again.",
        errno=error.errno,
    )
