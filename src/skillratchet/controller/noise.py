"""Recording in a workspace how noisy its evaluation is."""

from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.events import Noise, Submission
from skillratchet.contracts.runs import Run
from skillratchet.controller.evidence.checking import check_identity
from skillratchet.controller.validation import validation_cases
from skillratchet.rules.noise import measured_noise, stated_noise
from skillratchet.rules.units import count_units
from skillratchet.workspace.handle import Workspace


def noise_of(workspace: Workspace, submission: Submission) -> tuple[Noise, list[Run]]:
    runs = [workspace.run(name) for name in submission.objects]
    if submission.origin != "measured":
        check_identity(workspace, runs, [source.name for source in submission.sources])
    second = runs[1] if runs[1:] else None
    return measured_noise(
        workspace.rules, runs[0], second, workspace.objective.statistics.unit
    ), runs


def noise_at(workspace: Workspace, flip_rate: float) -> Noise:
    """A stated flip rate, on this experiment's validation set."""
    entries, pairs = validation_cases(workspace), workspace.state.start.valid_pairs
    cases = len(entries) or pairs
    if not cases:
        raise Refusal("insufficient_pairs", "This experiment has no validation cases to plan for.")
    units = count_units(workspace.rules, entries, workspace.objective.statistics.unit) or cases
    return stated_noise(flip_rate, cases, max(1, round(pairs / cases)), units)
