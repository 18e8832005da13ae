"""The worded result of `compare`."""

from collections.abc import Sequence

from skillratchet.base.canonical import sha256
from skillratchet.contracts.objective import PASS_RATE, Direction, StatisticsRule
from skillratchet.contracts.runs import Run, Source
from skillratchet.contracts.suites import CompareResult
from skillratchet.experiment.compare import paired_comparison
from skillratchet.gate import metrics
from skillratchet.gate.versions import Rules
from skillratchet.report.sentences.decisions import comparison_sentence
from skillratchet.workspace.handle import Workspace


def compare_runs(
    rules: Rules,
    runs: Sequence[Run],
    sources: Sequence[Source],
    rule: StatisticsRule,
    metric: str,
    direction: Direction,
) -> CompareResult:
    """The paired comparison, with its sentence."""
    result = paired_comparison(rules, runs, sources, rule, metric, direction)
    return result.model_copy(update={"summary": comparison_sentence(result, metric)})


def comparison_of(workspace: Workspace, named: dict[str, Run]) -> CompareResult:
    """In the form that `compare` prints, which names each side and hashes its results."""
    objective = workspace.objective
    metric = objective.primary_metric
    return compare_runs(
        workspace.rules,
        list(named.values()),
        [
            Source(name=n, sha256=sha256(run.to_bytes()), format="harness")
            for n, run in named.items()
        ],
        objective.statistics,
        PASS_RATE if metric == metrics.PACKAGE_BYTES else metric,
        objective.direction,
    )
