"""The worded result of `compare`."""

from collections.abc import Sequence

from skillratchet.contracts.objective import Direction, StatisticsRule
from skillratchet.contracts.runs import Run, Source
from skillratchet.contracts.suites import CompareResult
from skillratchet.experiment.compare import paired_comparison
from skillratchet.gate.versions import Rules
from skillratchet.report.sentences.decisions import comparison_sentence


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
