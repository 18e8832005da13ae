"""An ablation worked out again: its fit from its results, and its results from the journal."""

from collections.abc import Iterator

from skillratchet.audit.agreement import disagreements
from skillratchet.audit.call_log import CallLog
from skillratchet.audit.pool import FIT_TOLERANCE, PairOfMixes, unbacked_pairs
from skillratchet.contracts.events import Ablated, AblationBegun, Event
from skillratchet.contracts.pool import RoundResults
from skillratchet.controller import ablation
from skillratchet.workspace.handle import Workspace


def _begun(workspace: Workspace, event: Ablated) -> AblationBegun:
    return workspace.state.noted(AblationBegun)[event.number - 1]


def replayed(workspace: Workspace, event: Ablated) -> Event:
    design = ablation.design_of(workspace, _begun(workspace, event), event.at_once)
    results = workspace.read(RoundResults, event.results)
    again = event.model_copy(
        update={"worths": ablation.fitted(workspace, design, results, event.looks)}
    )
    differences = disagreements(event.to_json(), again.to_json(), "", FIT_TOLERANCE, 2e-6)
    return again if any(differences) else event


def unbacked_cases(workspace: Workspace, event: Ablated, log: CallLog) -> set[str]:
    begun, results = _begun(workspace, event), workspace.read(RoundResults, event.results)
    rows = ablation.design_of(workspace, begun, event.at_once).rows(len(results.pairs))

    def pairs() -> Iterator[PairOfMixes]:
        for row, trials in zip(rows, results.pairs, strict=True):
            mixes = ablation.mixes_of(workspace, begun, row)
            yield PairOfMixes(row.case_id, row.trial, [mix.version() for mix in mixes], trials)

    return unbacked_pairs(workspace, begun.purpose, pairs(), log)
