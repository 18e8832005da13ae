"""Replay of each event from the state before it, under the rules that it names."""

from skillratchet.audit.agreement import disagreements
from skillratchet.base.canonical import sha256
from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import join_truncated
from skillratchet.contracts import events
from skillratchet.contracts.events import Ablated, AblationBegun, Event
from skillratchet.contracts.pool import Fit, RaceResults, RoundResults
from skillratchet.contracts.runs import BaselineReport
from skillratchet.experiment import (
    decide,
    final_test,
    init,
    rejected_ideas,
    side_measurements,
    stage,
)
from skillratchet.experiment.evidence_checks import evidence_of
from skillratchet.experiment.stage import checked_edit
from skillratchet.experiment.stored_setting import setting_of
from skillratchet.gate.metrics import as_floats
from skillratchet.gate.thresholds import validation_thresholds
from skillratchet.gate.versions import rules_for
from skillratchet.importers.documents import parse_report
from skillratchet.search import ablation
from skillratchet.search.pool import draft, recording
from skillratchet.search.pool.contents import Foundation, Pool
from skillratchet.search.race import race_record
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.pool_state import POOL_EVENTS

_FIT_TOLERANCE = 1e-4
"""A fit is stored to six digits, and machines differ in the last of them."""


def recomputed(workspace: Workspace, event: Event) -> Event:
    """What should have been recorded. A refusal means that the rules allowed no such event."""
    if not isinstance(event, events.Versioned):
        return event
    workspace.state.rules = rules_for(event.rules)
    if event.rules < (newest := workspace.state.newest_rules):
        raise _unfounded(f"It names rules {event.rules}, after rules {newest} took over")
    return _replayed(workspace, event)


def _replayed(workspace: Workspace, event: events.Versioned) -> Event:
    if isinstance(event, events.Initialized):
        return _initialized(workspace, event)
    if isinstance(event, events.Staged):
        return _staged(workspace, event)
    if isinstance(event, events.Judged | events.AttemptRefused):
        return _judged(workspace, event)
    if isinstance(event, (*POOL_EVENTS, events.Nominated)):
        return replayed_pool_event(workspace, event)
    if isinstance(event, events.Ablated):
        return replayed_ablation(workspace, event)
    if isinstance(event, events.Measured):
        workspace.state.require_open()
    if isinstance(event, events.TransferRecorded):
        sealed = bool(event.sealed)
        return side_measurements.judge_transfer(
            workspace, event.agent, event.evidence, sealed=sealed
        )
    if isinstance(event, events.TestOpened) and not event.evidence.objects:
        independent = bool(event.evidence.independent)
        return final_test.opening(
            workspace, event.reuse_test, independent, event.trials, event.also_agents or ()
        )
    if isinstance(event, events.TestEvent):
        evidence = final_test.final_evidence(workspace, event.evidence)
        output = getattr(event, "output", "")
        return final_test.judge_test(workspace, event.evidence, evidence, event.reuse_test, output)
    if isinstance(event, events.NoiseRecorded):
        workspace.state.require_open()
        if event.evidence is None:
            noise = side_measurements.noise_at(workspace, event.noise.flip_rate)
        else:
            noise, _ = side_measurements.noise_of(workspace, event.evidence)
        return event.model_copy(update={"noise": noise})
    return event


def _initialized(workspace: Workspace, event: events.Initialized) -> Event:
    update: dict[str, object] = {"baseline": workspace.package(event.baseline).version()}
    version = workspace.package(workspace.state.first_best).version()
    found, objective = None, workspace.objective
    if event.evidence and event.evidence.report:
        text = workspace.objects.get(event.evidence.report).decode()
        report, _ = parse_report(text, "The baseline report", BaselineReport)
        thresholds = validation_thresholds(workspace.rules, objective)
        found = init.of_report(report, thresholds, version.fingerprint, "The baseline report")
    elif event.evidence and event.evidence.parent:
        run = workspace.run(event.evidence.parent)
        found = init.of_run(run, objective, version.fingerprint, "The baseline's results")
    if found:
        update |= {"metrics": as_floats(found.metrics), "valid_pairs": found.pairs}
    for rejection in rejected_ideas.inherited(workspace):
        workspace.objects.get(rejection.signature)
        workspace.objects.get(rejection.patch)
    for edit, _ in rejected_ideas.rejected_edits(workspace):
        workspace.objects.get(edit.signature)
        rejected_ideas.patch_of(workspace, edit)
    if event.predecessor and event.predecessor.shown:
        workspace.objects.get(event.predecessor.shown)
    setting_of(workspace)
    workspace.objects.get(event.registry)
    workspace.objects.get(event.leak_index)
    return event.model_copy(update=update)


def _staged(workspace: Workspace, event: events.Staged) -> Event:
    state = workspace.state
    stage.require_room(state)
    workspace.objects.get(event.signature)
    if event.edits is not None:
        pool = Pool.of(workspace)
        are_in_draft = {*pool.state.lead} <= {*event.edits} <= {*pool.state.whole_draft}
        small = [name for name in event.edits if name in pool.state.live]
        if not are_in_draft or pool.weave.package(small).version() != event.candidate:
            raise _unfounded("It is not the bundle of edits that it names")
    parent, candidate = workspace.package(state.best), workspace.package(event.candidate)
    _, diff = checked_edit(
        workspace.rules, workspace.objective, parent, candidate, state.first_best.bytes
    )
    return event.model_copy(
        update={
            "candidate_id": state.next_id,
            "parent": state.best,
            "candidate": candidate.version(),
            "diff": diff,
            "same_as": state.staged_before(event.candidate),
        }
    )


def _judged(workspace: Workspace, event: events.Judged | events.AttemptRefused) -> Event:
    staged = decide.open_candidate(workspace.state, event.candidate_id)
    if isinstance(event, events.AttemptRefused) and not event.evidence.objects:
        return event
    stage = event.stage if isinstance(event, events.Judged) else "validation"
    evidence = evidence_of(workspace, event.evidence, stage, staged.parent, staged.candidate)
    if evidence.gaps > workspace.objective.max_infrastructure_failures:
        return decide.refused_attempt(workspace, event.candidate_id, event.evidence, evidence)
    return decide.judge(workspace, staged, stage, event.evidence, evidence)


def replayed_pool_event(workspace: Workspace, event: Event) -> Event:
    pool = Pool.of(workspace)
    if isinstance(event, events.RoundFitted):
        return _fitted(pool, event)
    workspace.state.require_open()
    if isinstance(event, events.EditPooled):
        return _pooled(pool, event)
    if isinstance(event, events.Nominated):
        return _within_tolerance(event, draft.nomination(pool, event.candidate_id))
    if isinstance(event, events.RaceRun):
        workspace.package(event.challenged).fingerprint()
        results = workspace.read(RaceResults, event.results)
        return _within_tolerance(event, race_record.outcome(pool, results))
    if isinstance(event, events.EditClosed):
        if not recording.may_leave(pool, event.edit_id, event.cause):
            raise _unfounded(f"The record does not show why {event.edit_id} should leave the pool")
        due = recording.closing(pool, event.edit_id, event.cause)
        return due.model_copy(update={"reason": event.reason})
    if isinstance(event, events.RoundPlanned):
        workspace.objects.get(event.plan)
        plan = sha256(recording.plan_for(pool, event.tests, event.size).to_bytes())
        return event.model_copy(update={"number": pool.state.next_round, "plan": plan})
    assert isinstance(event, events.DraftChosen)
    if unlikely := {*event.edits} - {*draft.likely_edits(pool)}:
        raise _unfounded(f"The fit does not put {join_truncated(sorted(unlikely))} in the draft")
    workspace.package(event.version).fingerprint()
    return event.model_copy(update={"version": pool.weave.package(event.edits).version()})


def replayed_ablation(workspace: Workspace, event: Ablated) -> Event:
    """The event with its fit computed again from its stored results."""
    begun = workspace.state.noted(AblationBegun)[event.number - 1]
    design = ablation.design_of(workspace, begun, event.at_once)
    results = workspace.read(RoundResults, event.results)
    again = event.model_copy(
        update={"worths": ablation.fitted(workspace, design, results, event.looks)}
    )
    return _within_tolerance(event, again)


def _within_tolerance(event: Event, again: Event) -> Event:
    differences = disagreements(event.to_json(), again.to_json(), "", _FIT_TOLERANCE, 2e-6)
    return again if any(differences) else event


def _pooled(pool: Pool, event: events.EditPooled) -> Event:
    workspace = pool.workspace
    workspace.objects.get(event.signature)
    base, edited = workspace.package(event.base), workspace.package(event.edited)
    sits_out, in_sample = recording.sitting_out(pool, event.repairs)
    foundation = Foundation(base, tuple(event.on))
    own = recording.alone(pool, foundation, edited, races=bool(event.races))
    return event.model_copy(
        update={
            "edit_id": pool.state.next_id,
            "base": base.version(),
            "edited": edited.version(),
            "diff": own.diff,
            "sits_out": sits_out,
            "in_sample": in_sample,
        }
    )


def _fitted(pool: Pool, event: events.RoundFitted) -> Event:
    workspace, planned = pool.workspace, pool.state.open_round
    results = workspace.read(RoundResults, event.results)
    if planned is None or planned.tests == "draft":
        return event.model_copy(update={"fit": None})
    fit, recorded = recording.fit_with(pool, planned, results), workspace.read(Fit, event.fit or "")
    found = disagreements(
        recorded.to_json(), fit.to_json(), "fit", _FIT_TOLERANCE, _FIT_TOLERANCE * fit.scale / 100
    )
    if problem := next(found, None):
        raise _unfounded(f"Its {problem}")
    return event


def _unfounded(problem: str) -> Refusal:
    return Refusal("ledger_damaged", f"{problem}.")
