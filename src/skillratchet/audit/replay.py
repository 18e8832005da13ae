"""Each event worked out again from the state before it, under the rules that it names."""

from skillratchet.contracts import events
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.events import Event
from skillratchet.contracts.reports import BaselineReport
from skillratchet.controller import (
    deciding,
    early,
    final_test,
    memory,
    noise,
    staging,
    transfer,
)
from skillratchet.controller.edit_rules import checked_edit
from skillratchet.controller.evidence.checking import admit
from skillratchet.controller.init import baseline
from skillratchet.importers.documents import parse_report
from skillratchet.rules.metrics import as_floats
from skillratchet.rules.thresholds import validation_thresholds
from skillratchet.rules.versions import rules_for
from skillratchet.workspace.handle import Session


def recomputed(session: Session, event: Event) -> Event:
    """What should have been recorded. A refusal means that the rules allowed no such event."""
    if not isinstance(event, events.Versioned):
        return event
    session.state.rules = rules_for(event.rules)
    if event.rules < session.state.newest_rules:
        message = (
            f"It names rules {event.rules}, after rules {session.state.newest_rules} took over."
        )
        raise Refusal("ledger_damaged", message)
    return _replayed(session, event)


def _replayed(session: Session, event: events.Versioned) -> Event:
    if isinstance(event, events.Initialized):
        return _initialized(session, event)
    if isinstance(event, events.Staged):
        return _staged(session, event)
    if isinstance(event, events.Judged | events.AttemptRefused):
        return _judged(session, event)
    if isinstance(event, events.TransferRecorded):
        return transfer.judge_transfer(session, event.agent, event.evidence)
    if isinstance(event, events.TestOpened) and not event.evidence.objects:
        return final_test.opening(session, event.reuse_test)
    if isinstance(event, events.TestEvent):
        admitted = final_test.admit_test(session, event.evidence)
        output = getattr(event, "output", "")
        return final_test.judge_test(session, event.evidence, admitted, event.reuse_test, output)
    if isinstance(event, events.NoiseRecorded):
        session.state.require_open()
        if event.evidence is None:
            return event.model_copy(
                update={"noise": noise.noise_at(session, event.noise.flip_rate)}
            )
        return event.model_copy(update={"noise": noise.noise_of(session, event.evidence)[0]})
    return event


def _initialized(session: Session, event: events.Initialized) -> Event:
    version = session.package(event.baseline).version()
    update: dict[str, object] = {"baseline": version}
    found, objective = None, session.objective
    if event.evidence and event.evidence.report:
        text = session.objects.get(event.evidence.report).decode()
        report, _ = parse_report(text, "The baseline report", BaselineReport)
        found = baseline.of_report(
            report,
            validation_thresholds(session.rules, objective),
            version.fingerprint,
            "The baseline report",
        )
    elif event.evidence and event.evidence.parent:
        run = session.run(event.evidence.parent)
        found = baseline.of_run(run, objective, version.fingerprint, "The baseline's results")
    if found:
        update |= {"metrics": as_floats(found.metrics), "valid_pairs": found.pairs}
    for rejection in memory.inherited(session):
        session.objects.get(rejection.signature)
        session.objects.get(rejection.patch)
    session.objects.get(event.registry)
    session.objects.get(event.leak_index)
    return event.model_copy(update=update)


def _staged(session: Session, event: events.Staged) -> Event:
    state = session.state
    staging.require_room(state)
    session.objects.get(event.signature)
    parent, candidate = session.package(state.best), session.package(event.candidate)
    _, diff = checked_edit(
        session.rules, session.objective, parent, candidate, state.baseline.bytes
    )
    return event.model_copy(
        update={
            "candidate_id": state.next_id,
            "parent": state.best,
            "candidate": candidate.version(),
            "diff": diff,
        }
    )


def _judged(session: Session, event: events.Judged | events.AttemptRefused) -> Event:
    staged = deciding.open_candidate(session.state, event.candidate_id)
    if isinstance(event, events.AttemptRefused) and not event.evidence.objects:
        return event
    if isinstance(event, events.Judged) and event.stage != "validation":
        return early.judge_early(session, staged, event.stage, event.evidence)
    admitted = admit(session, event.evidence, staged.parent, staged.candidate, "validation")
    gaps = admitted.evidence.gaps
    if gaps > session.objective.max_infrastructure_failures:
        return events.AttemptRefused(
            rules=event.rules, candidate_id=event.candidate_id, evidence=event.evidence, gaps=gaps
        )
    return deciding.judge(session, staged, event.evidence, admitted)
