"""Measurements that are recorded but never promote: noise, and transfer to another agent."""

from skillratchet.base.errors import Refusal
from skillratchet.contracts.events import Noise, Submission, TransferRecorded
from skillratchet.contracts.outputs import Transfer
from skillratchet.contracts.runs import Run
from skillratchet.experiment.caveats import gate_decision
from skillratchet.experiment.evidence_checks import Use, check_identity, evidence_of
from skillratchet.experiment.submissions import MeasuredRuns, submit
from skillratchet.experiment.validation import validation_cases
from skillratchet.gate.noise import measured_noise, stated_noise
from skillratchet.gate.pairing import count_units
from skillratchet.gate.thresholds import (
    final_outcome,
    final_thresholds,
    sign_of,
    validation_thresholds,
)
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.state import State


def noise_of(workspace: Workspace, submission: Submission) -> tuple[Noise, list[Run]]:
    runs = [workspace.run(name) for name in submission.objects]
    if submission.origin != "measured":
        check_identity(workspace, runs, [source.name for source in submission.sources])
    second, unit = runs[1] if runs[1:] else None, workspace.objective.statistics.unit
    return measured_noise(workspace.rules, runs[0], second, unit), runs


def noise_at(workspace: Workspace, flip_rate: float) -> Noise:
    """A stated flip rate, on this experiment's validation set."""
    entries, pairs = validation_cases(workspace), workspace.state.start.valid_pairs
    cases = len(entries) or pairs
    if not cases:
        raise Refusal("insufficient_pairs", "This experiment has no validation cases to plan for.")
    units = count_units(workspace.rules, entries, workspace.objective.statistics.unit) or cases
    return stated_noise(flip_rate, cases, max(1, round(pairs / cases)), units)


def judge_transfer(
    workspace: Workspace, agent: str, submission: Submission, *, sealed: bool
) -> TransferRecorded:
    """The best against the baseline, under another agent or model.

    On the `sealed` cases it is held to the final test's thresholds, and that test must be open.
    """
    state, thresholds_for = workspace.state, final_thresholds if sealed else validation_thresholds
    thresholds = thresholds_for(workspace.rules, workspace.objective)
    if sealed and not state.opened:
        raise Refusal("experiment_not_open", "The final test has not begun.")
    use: Use = "test" if sealed else "transfer"
    evidence = evidence_of(workspace, submission, use, state.baseline, state.best)
    decision = gate_decision(thresholds, evidence, (state.baseline.bytes, state.best.bytes))
    return TransferRecorded(
        rules=workspace.rules.version,
        version=state.best,
        agent=agent,
        evidence=submission,
        decision=decision,
        outcome=final_outcome(thresholds, decision),
        sealed=sealed or None,
    )


def record_transfer(
    workspace: Workspace, agent: str, results: MeasuredRuns, *, sealed: bool = False
) -> None:
    with workspace.transaction():
        submission = submit(workspace, results, "test" if sealed else "validation")
        workspace.commit(judge_transfer(workspace, agent, submission, sealed=sealed))


def sealed_transfers(state: State) -> list[TransferRecorded]:
    return [run for run in state.noted(TransferRecorded) if run.sealed]


def transfers_in_the_test(state: State) -> list[Transfer]:
    sign, found = sign_of(state.objective.direction), []
    for run in sealed_transfers(state):
        interval = run.decision.statistics.interval
        if interval and sign < 0:
            interval = -interval[1], -interval[0]
        gain = run.decision.gain
        found.append(Transfer(agent=run.agent, gain=gain, interval=interval, outcome=run.outcome))
    return found
