"""Checking at `init` that the objective, the skill and the baseline's evidence fit together."""

from collections.abc import Iterator
from dataclasses import dataclass

from skillratchet.contracts.cases import Registry
from skillratchet.contracts.errors import Refusal, count, join_truncated
from skillratchet.contracts.model import Notice
from skillratchet.contracts.objective import REGRESSION_RATE, Objective
from skillratchet.contracts.reports import BaselineReport
from skillratchet.contracts.runs import Run
from skillratchet.rules import metrics
from skillratchet.rules.checks import in_group
from skillratchet.rules.feasibility import obstacles
from skillratchet.rules.gate import require_validity
from skillratchet.rules.measures import missing_metric
from skillratchet.rules.metrics import PACKAGE_BYTES, Metrics
from skillratchet.rules.thresholds import Thresholds, final_thresholds, validation_thresholds
from skillratchet.rules.units import copy_notices
from skillratchet.rules.versions import Rules
from skillratchet.skill.fields import FIELDS
from skillratchet.skill.markdown import sections
from skillratchet.skill.paths import is_allowed
from skillratchet.skill.tree import Package


@dataclass(frozen=True)
class Baseline:
    metrics: Metrics
    pairs: int
    gaps: int = 0
    run: Run | None = None


def _check_fingerprint(stated: str | None, actual: str, source: str) -> None:
    if stated is not None and stated != actual:
        raise Refusal(
            "skill_fingerprint_mismatch",
            f"{source} is about the skill {stated[:64]}, but this skill's fingerprint is {actual}. "
            "Evaluate the skill as it is now.",
            expected=actual,
            found=stated,
        )


def of_report(
    report: BaselineReport, thresholds: Thresholds, fingerprint: str, source: str
) -> Baseline:
    if report.split != "validation":
        raise Refusal(
            "wrong_report_split", f"{source} is a {report.split} report. `init` takes validation's."
        )
    _check_fingerprint(report.skill_fingerprint, fingerprint, source)
    require_validity(
        thresholds,
        report.valid_pairs,
        report.infrastructure_failures,
        f" in {source}",
    )
    found = {name: metrics.exact(value) for name, value in report.metrics.items()}
    metrics.check_rates(found, f"{source}: `metrics`")
    return _with_primary(Baseline(found, report.valid_pairs), thresholds.objective, source)


def of_run(run: Run, objective: Objective, fingerprint: str, source: str) -> Baseline:
    _check_fingerprint(run.skill_fingerprint, fingerprint, source)
    scored = [[t for t in case.trials.values() if t.passed is not None] for case in run.cases]
    pairs = sum(len(case.trials) for case in run.cases)
    if not any(scored):
        raise Refusal("infrastructure_failures", f"Every result in {source} is an error. Rerun it.")
    found = metrics.from_trials(scored, objective.metrics)
    return _with_primary(
        Baseline(found, pairs, pairs - sum(map(len, scored)), run), objective, source
    )


def _with_primary(baseline: Baseline, objective: Objective, source: str) -> Baseline:
    if objective.primary_metric not in (*baseline.metrics, PACKAGE_BYTES, REGRESSION_RATE):
        raise missing_metric(objective.primary_metric, source, baseline.metrics)
    return baseline


def check_names(objective: Objective, skill: Package, registry: Registry) -> None:
    """A misspelt heading or group would protect nothing, silently."""
    for heading in objective.frozen_sections:
        if not sections(skill, list(skill.entries), heading):
            raise Refusal(
                "invalid_objective",
                f"`frozen_sections` names {heading!r}, but no Markdown file of the skill has that "
                "heading.",
            )
    if unknown := [name for name in objective.only_frontmatter if name not in FIELDS]:
        raise Refusal(
            "invalid_objective",
            f"`only_frontmatter` names {join_truncated(unknown)}, which is no field of SKILL.md. "
            "Write one such as `description`.",
        )
    for group in objective.protected.groups if registry.validation else ():
        if not any(in_group(group, e.id, e.family, e.tags) for e in registry.validation):
            raise Refusal(
                "invalid_objective",
                f"`protected.groups` names {group.label}, but no validation case has it. Check the "
                "spelling, or give the cases with --cases.",
            )


def outlook(
    rules: Rules, objective: Objective, skill: Package, baseline: Baseline, registry: Registry
) -> Iterator[Notice]:
    """Warnings about what could keep this experiment from ever succeeding."""
    thresholds = validation_thresholds(rules, objective)
    for obstacle in obstacles(thresholds, baseline.metrics, baseline.pairs, baseline.run):
        message = f"This validation set can never pass the objective. {obstacle}"
        yield Notice(code="objective_unreachable", message=message)
    yield from copy_notices(rules, registry.validation)
    trials = max(1, round(baseline.pairs / len(registry.validation))) if registry.validation else 1
    if (
        0
        < len(registry.test.cases) * trials
        < final_thresholds(rules, objective).minimum_valid_pairs
    ):
        message = (
            f"The test set has {count(len(registry.test.cases), 'case')}, too few for "
            "`minimum_valid_pairs`. Set `final_test.minimum_valid_pairs`, or run more trials."
        )
        yield Notice(code="test_set_too_small", message=message)
    lacking = [
        m for m in objective.metrics if m not in (*baseline.metrics, PACKAGE_BYTES, REGRESSION_RATE)
    ]
    if lacking and baseline.metrics:
        message = (
            f"The baseline's evidence lacks {join_truncated(lacking)}, which `decide` will need."
        )
        yield Notice(code="missing_metric", message=message)
    if baseline.gaps:
        message = f"The baseline has {count(baseline.gaps, 'infrastructure failure')}."
        yield Notice(code="infrastructure_failures", message=message)
    if not any(is_allowed(path, objective.allowed_paths) for path in skill.entries):
        message = (
            "`allowed_paths` matches none of the skill's files, so edits can only add new ones."
        )
        yield Notice(code="no_allowed_file", message=message)
    if "transfer" in objective.requires and not objective.evaluation:
        message = "`requires: [transfer]` needs an `evaluation`, so `finalize` will refuse."
        yield Notice(code="required_evidence_unavailable", message=message)
