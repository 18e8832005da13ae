"""The per-case results behind each decision, from wherever they are stored."""

from collections.abc import Iterator
from dataclasses import replace

from skillratchet.audit.calls import purpose_behind
from skillratchet.contracts import events
from skillratchet.contracts.runs import Run, Trial
from skillratchet.controller.evidence.stored import runs_behind
from skillratchet.rules.pairing import PairedCase, pair_runs
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.journal import Journal

Verdict = events.Judged | events.TestJudged
Outputs = dict[tuple[object, ...], str]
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


def outputs_in(journal: Journal) -> Outputs:
    return {
        (e.purpose, e.skill_fingerprint, e.case_id, e.trial): e.reply.output
        for e in journal.entries
        if e.role == "agent" and e.reply.error is None
    }


def cases_behind(
    workspace: Workspace, event: Verdict, outputs: Outputs | None = None
) -> list[PairedCase]:
    """Empty where the evidence was totals. `outputs` supplies what measured trials said."""
    evidence = event.evidence
    runs = runs_behind(workspace, evidence)
    if outputs and evidence.origin == "measured":
        runs = [_with_outputs(run, purpose_behind(workspace.state, event), outputs) for run in runs]
    return pair_runs(*runs).cases if runs else []


def _with_outputs(run: Run, purpose: str, outputs: Outputs) -> Run:
    cases = [
        replace(
            case,
            trials={
                number: replace(
                    trial, output=outputs.get((purpose, run.skill_fingerprint, case.id, number))
                )
                for number, trial in case.trials.items()
            },
        )
        for case in run.cases
    ]
    return replace(run, cases=cases)
