"""The final test under further agents, which `finalize --also-agent` runs in the same one shot."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from skillratchet.agents.named import NamedAgent
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.cases.answer_places import guest_of
from skillratchet.contracts.calls import FINAL_TRANSFER
from skillratchet.contracts.cases import Case
from skillratchet.experiment.final_test import proof_trials
from skillratchet.experiment.side_measurements import record_transfer, sealed_transfers
from skillratchet.search.evaluator import Evaluator
from skillratchet.search.measurements import measure_cases
from skillratchet.trials.arms import GuestAgent
from skillratchet.trials.outages import OutageError, outage_refusal

Guest = tuple[NamedAgent, GuestAgent]
_OR_WITHOUT = (
    "Finished calls are kept, so mend that and run the same command again. Without that "
    "--also-agent the test ends too, and its claim then says nothing of that agent."
)


def guests_for(evaluator: Evaluator, agents: Sequence[NamedAgent]) -> list[Guest]:
    """Refuses, while the test is still unspent, an agent that could not take it."""
    suite, guests = evaluator.suite, list[Guest]()
    own = suite.evaluation.agent
    if agents and (own is None or suite.is_pairwise):
        cause = "a `suite` runs these cases" if own is None else "the grader is pairwise"
        raise Refusal("usage_error", f"--also-agent cannot be used, as {cause}.")
    for agent in agents:
        taken = [own, *(other.seen_from(suite.folder) for other, _ in guests)]
        if agent.seen_from(suite.folder) in taken:
            raise Refusal("usage_error", f"--also-agent {agent.name} already takes this test.")
        agent.require_installed()
        guests.append((agent, guest_of(agent)))
    return guests


def take_as_guests(evaluator: Evaluator, guests: list[Guest], cases: list[Case]) -> None:
    """Each runs the baseline and the best on the sealed cases, and is judged alone."""
    workspace = evaluator.workspace
    state, trials = workspace.state, proof_trials(workspace)
    for agent, guest in guests:
        if any(run.agent == agent.name for run in sealed_transfers(state)):
            continue
        arms = [replace(arm, guest=guest) for arm in evaluator.arms(state.baseline, state.best)]
        try:
            measured = measure_cases(evaluator, FINAL_TRANSFER, arms, cases, trials)
        except OutageError as outage:
            cause = outage_refusal(outage, agent, "and that is no evidence about the skill.")
            raise Refusal(cause.code, f"Under {agent.name}: {cause.message}", _OR_WITHOUT) from None
        record_transfer(workspace, agent.name, measured.runs(), sealed=True)


def dropped_guests(evaluator: Evaluator) -> Iterator[Notice]:
    workspace = evaluator.workspace
    calls = (call for call in workspace.journal().entries if call.purpose == FINAL_TRANSFER)
    begun = {call.agent_fingerprint for call in calls if call.role == "agent" and not call.failed}
    if len(begun) > len(sealed_transfers(workspace.state)):
        message = "Another agent began the final test and did not finish. It may have shown harm."
        yield Notice(code="transfer_unrecorded", message=message)
