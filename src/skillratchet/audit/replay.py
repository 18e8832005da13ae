"""Replay of each event from the state before it, under the rules that it names."""

from skillratchet.audit import pool_replay
from skillratchet.base.errors import Refusal
from skillratchet.contracts import events
from skillratchet.contracts.events import Event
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
from skillratchet.gate.metrics import as_floats
from skillratchet.gate.thresholds import validation_thresholds
from skillratchet.gate.versions import rules_for
from skillratchet.importers.documents import parse_report
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.pool_state import POOL_EVENTS


def recomputed(workspace: Workspace, event: Event) -> Event:
    """What should have been recorded. A refusal means that the rules allowed no such event."""
    if not isinstance(event, events.Versioned):
        return event
    workspace.state.rules = rules_for(event.rules)
    if event.rules < workspace.state.newest_rules:
        message = (
            f"It names rules {event.rules}, after rules {workspace.state.newest_rules} took over."
        )
        raise Refusal("ledger_damaged", message)
    return _replayed(workspace, event)


def _replayed(workspace: Workspace, event: events.Versioned) -> Event:
    if isinstance(event, events.Initialized):
        return _initialized(workspace, event)
    if isinstance(event, events.Staged):
        return _staged(workspace, event)
    if isinstance(event, events.Judged | events.AttemptRefused):
        return _judged(workspace, event)
    if isinstance(event, POOL_EVENTS):
        return pool_replay.replayed_pool_event(workspace, event)
    if isinstance(event, events.Ablated):
        return pool_replay.replayed_ablation(workspace, event)
    if isinstance(event, events.Measured):
        workspace.state.require_open()
    if isinstance(event, events.TransferRecorded):
        return side_measurements.judge_transfer(workspace, event.agent, event.evidence)
    if isinstance(event, events.TestOpened) and not event.evidence.objects:
        return final_test.opening(workspace, event.reuse_test, bool(event.evidence.independent))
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
    workspace.objects.get(event.registry)
    workspace.objects.get(event.leak_index)
    return event.model_copy(update=update)


def _staged(workspace: Workspace, event: events.Staged) -> Event:
    state = workspace.state
    stage.require_room(state)
    workspace.objects.get(event.signature)
    pool_replay.require_bundle(workspace, event)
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
        return events.AttemptRefused(
            rules=event.rules,
            candidate_id=event.candidate_id,
            evidence=event.evidence,
            gaps=evidence.gaps,
        )
    return decide.judge(workspace, staged, stage, event.evidence, evidence)
