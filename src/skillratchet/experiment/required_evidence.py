"""Whether the evidence that an objective `requires` stands for one version's bytes."""

from skillratchet.base.phrases import join_truncated
from skillratchet.contracts.decision import Decision
from skillratchet.contracts.events import Assured, Standing, TransferRecorded, Version
from skillratchet.contracts.objective import PASS_RATE
from skillratchet.gate.thresholds import missed_limits
from skillratchet.workspace.state import State


def standings(state: State, kind: str, version: Version) -> list[Standing]:
    """The latest word on each subject, unless a later subject of the same name replaced it."""
    history = [event.standing for event in state.noted(Assured) if event.requirement == kind]
    latest = {standing.subject: standing for standing in history if standing.version == version}
    # A review goes on from round to round, so only its last round speaks.
    if kind == "review":
        return [standing for standing in history[-1:] if standing.version == version]
    return list({standing.name: standing for standing in latest.values()}.values())


def transfer_doubt(state: State, decision: Decision) -> str | None:
    """Why a transfer run that shows no harm still does not show that the skill works there."""
    objective = state.objective
    rate = decision.candidate_metrics[PASS_RATE]
    if missed_limits(decision):
        return "under the other agent the best version misses a limit"
    if decision.gain < -(objective.tie_breaker.margin if objective.tie_breaker else 0):
        return "under the other agent the best version scores below the baseline"
    if not decision.accepted and (rate == 0 or rate < state.best_metrics.get(PASS_RATE, 0) / 2):
        return f"the other agent passes only {rate:.0%} of the cases, which shows nothing"
    return None


def shortfall(state: State, kind: str) -> str | None:
    """Why the best version lacks this evidence, or None if it has it."""
    if kind == "transfer":
        runs = [
            t for t in state.noted(TransferRecorded) if t.version == state.best and not t.sealed
        ]
        if not runs or any(run.outcome == "harm" for run in runs):
            return "none is recorded that shows no harm"
        doubts = [transfer_doubt(state, run.decision) for run in runs]
        return doubts[-1] if all(doubts) and state.rules.release_needs_known_results else None
    # A credential stays exposed whichever version's trial exposed it.
    latest = {e.standing.subject: e.standing for e in state.noted(Assured) if e.requirement == kind}
    if exposing := [subject for subject, standing in latest.items() if standing.exposed]:
        return f"{join_truncated(exposing)} exposed a credential whose rotation is not proven"
    found = standings(state, kind, state.best)
    if not found:
        return "none is recorded for these bytes"
    unmet = [f"{standing.name} is {standing.outcome}" for standing in found if not standing.met]
    return join_truncated(unmet) or None
