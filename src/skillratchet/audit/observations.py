"""The per-case results behind each decision, from wherever they are stored."""

from collections.abc import Iterator

from skillratchet.contracts import events
from skillratchet.contracts.runs import Trial
from skillratchet.controller.evidence.stored import runs_behind
from skillratchet.rules.pairing import PairedCase, pair_runs
from skillratchet.workspace.handle import Workspace

Verdict = events.Judged | events.TestJudged
OUTCOMES = {
    (False, True): "repair",
    (True, False): "regression",
    (True, True): "preserved",
    (False, False): "unresolved",
}


def verdicts(workspace: Workspace) -> Iterator[Verdict]:
    return (record.event for record in workspace.records if isinstance(record.event, Verdict))


def stage_of(event: Verdict) -> str:
    return event.stage if isinstance(event, events.Judged) else "final_test"


def outcome_of(parent: Trial, candidate: Trial) -> str:
    if parent.passed is None or candidate.passed is None:
        return "error"
    return OUTCOMES[parent.passed, candidate.passed]


def cases_behind(workspace: Workspace, event: Verdict) -> list[PairedCase]:
    """Empty where the evidence was totals."""
    runs = runs_behind(workspace, event.evidence)
    return pair_runs(*runs).cases if runs else []
