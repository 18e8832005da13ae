"""Whether the evidence that an objective `requires` stands for one version's bytes."""

from skillratchet.contracts.errors import join_truncated
from skillratchet.contracts.events import Assured, Standing, TransferRecorded, Version
from skillratchet.workspace.state import State


def standings(state: State, kind: str, version: Version) -> list[Standing]:
    """The latest word on each subject, unless a later subject of the same name replaced it."""
    history = [event.standing for event in state.noted(Assured) if event.requirement == kind]
    latest = {standing.subject: standing for standing in history if standing.version == version}
    # A review goes on from round to round, so only its last round speaks.
    if kind == "review":
        return [standing for standing in history[-1:] if standing.version == version]
    return list({standing.name: standing for standing in latest.values()}.values())


def shortfall(state: State, kind: str) -> str | None:
    """Why the best version lacks this evidence, or None if it has it."""
    if kind == "transfer":
        runs = [t for t in state.noted(TransferRecorded) if t.version == state.best]
        shown = runs and all(run.outcome != "harm" for run in runs)
        return None if shown else "none is recorded that shows no harm"
    # A credential stays exposed whichever version's trial exposed it.
    latest = {e.standing.subject: e.standing for e in state.noted(Assured) if e.requirement == kind}
    if exposing := [subject for subject, standing in latest.items() if standing.exposed]:
        return f"{join_truncated(exposing)} exposed a credential whose rotation is not proven"
    found = standings(state, kind, state.best)
    unmet = [f"{standing.name} is {standing.outcome}" for standing in found if not standing.met]
    return join_truncated(unmet) or None if found else "none is recorded for these bytes"
