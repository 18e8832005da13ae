"""Replay of the pool's events and of ablations: each edit's limits, each mix and each fit."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from skillratchet.audit.agreement import disagreements
from skillratchet.audit.backing import BackedSide, Backing
from skillratchet.audit.call_log import CallLog, ChargedCalls
from skillratchet.base.canonical import sha256
from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import join_truncated
from skillratchet.contracts import events
from skillratchet.contracts.events import Ablated, AblationBegun, Event, Version
from skillratchet.contracts.pool import ARMS, Fit, Plan, RoundResults
from skillratchet.contracts.runs import CaseResult, Run, Trial
from skillratchet.gate.pool_design import version_on
from skillratchet.search import ablation_parts
from skillratchet.search.pool import draft, recording, rounds
from skillratchet.search.pool.contents import Foundation, Pool
from skillratchet.trials.call import fingerprint_of
from skillratchet.workspace.handle import Workspace

_FIT_TOLERANCE = 1e-4
"""A fit is stored to six digits, and machines differ in the last of them."""


class _PairOfMixes(NamedTuple):
    case_id: str
    trial: int
    versions: Sequence[Version]
    trials: Sequence[Trial]


def replayed_pool_event(workspace: Workspace, event: Event) -> Event:
    """What should have been recorded. A refusal means that the rules allowed no such event."""
    pool = Pool.of(workspace)
    if isinstance(event, events.RoundFitted):
        return _fitted(pool, event)
    workspace.state.require_open()
    if isinstance(event, events.EditPooled):
        return _pooled(pool, event)
    if isinstance(event, events.EditClosed):
        if not recording.may_leave(pool, event.edit_id, event.cause):
            raise _unfounded(f"The record does not show why {event.edit_id} should leave the pool")
        due = recording.closing(pool, event.edit_id, event.cause)
        return due.model_copy(update={"reason": event.reason})
    if isinstance(event, events.RoundPlanned):
        workspace.objects.get(event.plan)
        plan = sha256(rounds.plan_for(pool, event.tests, event.size).to_bytes())
        return event.model_copy(update={"number": pool.state.next_round, "plan": plan})
    assert isinstance(event, events.DraftChosen)
    if unlikely := {*event.edits} - {*draft.likely_edits(pool)}:
        raise _unfounded(f"The fit does not put {join_truncated(sorted(unlikely))} in the draft")
    workspace.package(event.version).fingerprint()
    return event.model_copy(update={"version": pool.weave.package(event.edits).version()})


def replayed_ablation(workspace: Workspace, event: Ablated) -> Event:
    """The event with its fit computed again from its stored results."""
    design = ablation_parts.design_of(workspace, _begun(workspace, event), event.at_once)
    results = workspace.read(RoundResults, event.results)
    again = event.model_copy(
        update={"worths": ablation_parts.fitted(workspace, design, results, event.looks)}
    )
    differences = disagreements(event.to_json(), again.to_json(), "", _FIT_TOLERANCE, 2e-6)
    return again if any(differences) else event


def require_bundle(workspace: Workspace, event: events.Staged) -> None:
    """A candidate that says it bundles the draft's edits must be just those."""
    if event.edits is None:
        return
    pool = Pool.of(workspace)
    if not (
        {*event.edits} <= {*pool.state.draft_edits}
        and pool.weave.package(event.edits).version() == event.candidate
    ):
        raise _unfounded("It is not the bundle of edits that it names")


def unbacked_round_cases(workspace: Workspace, event: events.RoundFitted, log: CallLog) -> set[str]:
    """The round's cases whose recorded results the journal's calls do not support."""
    if (planned := workspace.state.pool.open_round) is None:
        return set()
    plan, results = workspace.read(Plan, planned.plan), workspace.read(RoundResults, event.results)
    pairs = (
        _PairOfMixes(pair.case_id, pair.trial, [version_on(pair, 0), version_on(pair, 1)], trials)
        for pair, trials in zip(plan.pairs, results.pairs, strict=True)
    )
    return _unbacked_cases(workspace, planned.purpose, pairs, log)


def unbacked_ablation_cases(workspace: Workspace, event: Ablated, log: CallLog) -> set[str]:
    """The ablation's cases whose recorded results the journal's calls do not support."""
    begun, results = _begun(workspace, event), workspace.read(RoundResults, event.results)
    rows = ablation_parts.design_of(workspace, begun, event.at_once).rows(len(results.pairs))

    def pairs() -> Iterator[_PairOfMixes]:
        for row, trials in zip(rows, results.pairs, strict=True):
            mixes = ablation_parts.mixes_of(workspace, begun, row)
            yield _PairOfMixes(row.case_id, row.trial, [mix.version() for mix in mixes], trials)

    return _unbacked_cases(workspace, begun.purpose, pairs(), log)


def _pooled(pool: Pool, event: events.EditPooled) -> Event:
    workspace = pool.workspace
    workspace.objects.get(event.signature)
    base, edited = workspace.package(event.base), workspace.package(event.edited)
    sits_out, in_sample = recording.sitting_out(pool, event.repairs)
    return event.model_copy(
        update={
            "edit_id": pool.state.next_id,
            "base": base.version(),
            "edited": edited.version(),
            "diff": recording.alone(pool, Foundation(base, tuple(event.on)), edited).diff,
            "sits_out": sits_out,
            "in_sample": in_sample,
        }
    )


def _fitted(pool: Pool, event: events.RoundFitted) -> Event:
    workspace, planned = pool.workspace, pool.state.open_round
    results = workspace.read(RoundResults, event.results)
    if planned is None or planned.tests == "draft":
        return event.model_copy(update={"fit": None})
    fit, recorded = rounds.fit_with(pool, planned, results), workspace.read(Fit, event.fit or "")
    found = disagreements(
        recorded.to_json(), fit.to_json(), "fit", _FIT_TOLERANCE, _FIT_TOLERANCE * fit.scale / 100
    )
    if problem := next(found, None):
        raise _unfounded(f"Its {problem}")
    return event


def _unfounded(problem: str) -> Refusal:
    return Refusal("ledger_damaged", f"{problem}.")


def _unbacked_cases(
    workspace: Workspace, purpose: str, pairs: Iterable[_PairOfMixes], log: CallLog
) -> set[str]:
    """Checks each pair by itself, since each one ran its own two mixes."""
    if (evaluation := workspace.objective.evaluation) is None:
        return {pair.case_id for pair in pairs}
    rulings = {ruling.dispute: ruling.winner for ruling in workspace.state.noted(events.Ruled)}
    batch, wrong = ChargedCalls(purpose, fingerprint_of(evaluation.agent_or_suite)), set[str]()
    for pair in pairs:
        sides = [
            BackedSide(
                version, label, Run("harness", [CaseResult(pair.case_id, {pair.trial: trial})])
            )
            for version, label, trial in zip(pair.versions, ARMS, pair.trials, strict=True)
        ]
        wrong |= Backing(
            log=log,
            batch=batch,
            sides=sides,
            grader=evaluation.grader,
            rulings=rulings,
            is_whole=False,
            is_shared=True,
        ).unbacked()
    return wrong


def _begun(workspace: Workspace, event: Ablated) -> AblationBegun:
    return workspace.state.noted(AblationBegun)[event.number - 1]
