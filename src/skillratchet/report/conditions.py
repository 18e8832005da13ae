"""An experiment's conditions: its agent, its grader, and how its baseline scored."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import PurePath
from statistics import fmean
from typing import NamedTuple

from skillratchet.base.phrases import join_truncated
from skillratchet.contracts import evaluation as kinds
from skillratchet.contracts import events
from skillratchet.contracts.clients import clients
from skillratchet.contracts.objective import PASS_RATE
from skillratchet.experiment.submissions import identity_summary
from skillratchet.gate.pool_design import level_without_edits
from skillratchet.gate.thresholds import sign_of
from skillratchet.report.stored_trials import stored_trials
from skillratchet.search.pool.contents import Pool
from skillratchet.workspace.handle import Workspace

_GRADERS = {
    "exact": "exact match",
    "contains": "holds the expected text",
    "regex": "matches the expected pattern",
    "numeric": "the expected number",
    "json_schema": "fits the JSON schema",
}
_UNNAMED = "not named in the imported results"


class Score(NamedTuple):
    value: float
    split: str
    is_estimated: bool = False


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """The agent, the grader and the first score. The two names hold users' text."""

    agent: str = "unknown"
    grader: str = "unknown"
    score: Score | None = None
    """That of the version that the search began from."""


def conditions_of(workspace: Workspace) -> Conditions:
    evaluation, score = workspace.objective.evaluation, _first_score(workspace)
    if evaluation is None or workspace.state.first_report or workspace.state.first_run:
        return replace(_imported_conditions(identity_summary(workspace)), score=score)
    served = Counter(c.model for c in workspace.journal().entries if c.role == "agent" and c.model)
    agent = _name_of(evaluation.agent_or_suite)
    if others := [model for model, _ in served.most_common() if model not in agent]:
        agent += f", served by {join_truncated(others, 3)}"
    fallback = "the evaluator's own" if evaluation.suite else "each case's own checks"
    grader = _name_of(evaluation.grader) if evaluation.grader else fallback
    return Conditions(agent=agent, grader=grader, score=score)


def _imported_conditions(identity: dict[str, str]) -> Conditions:
    tool, model, grader = (identity.get(f"{k}_fingerprint") for k in ("harness", "model", "rubric"))
    if tool == "table":
        return Conditions(agent=model or _UNNAMED, grader="the imported table's own verdicts")
    source = f"imported from {tool}" if tool else "imported"
    return Conditions(
        agent=f"{model} ({source})" if model else f"not named ({source})",
        grader=grader or _UNNAMED,
    )


def _name_of(settings: kinds.Settings) -> str:
    if isinstance(settings, kinds.ClientAgent):
        client = clients()[settings.kind].title
        return f"{client} ({settings.model})" if settings.model else client
    if isinstance(settings, kinds.EndpointAgent):
        return settings.model
    if isinstance(settings, kinds.PythonAgent):
        return PurePath(settings.callable).name
    if isinstance(settings, kinds.CommandAgent | kinds.CommandGrader | kinds.SuiteCommand):
        return _program(settings.command)
    if isinstance(settings, kinds.JudgeGrader):
        return f"{_name_of(settings.judge)}, as a judge"
    if isinstance(settings, kinds.PairwiseGrader):
        return f"{join_truncated(map(_name_of, settings.judges), 3)}, comparing pairs"
    return _GRADERS.get(settings.kind, settings.kind)


def _program(words: list[str]) -> str:
    """The program and its script. Other arguments may be secrets, and a report is passed around."""
    program, *rest = map(PurePath, words[:2])
    scripts = [word for word in rest if word.suffix in (".py", ".js", ".mjs", ".ts", ".sh", ".rb")]
    return " ".join(word.name for word in (program, *scripts))


def _first_score(workspace: Workspace) -> Score | None:
    state, metric = workspace.state, workspace.objective.primary_metric
    for candidate in state.candidates.values():
        is_whole = candidate.decided_at == "validation"
        if candidate.decision and is_whole and candidate.staged.parent == state.first_best:
            return Score(candidate.decision.parent_metrics[metric], "validation")
    if metric in state.start.metrics:
        return Score(state.start.metrics[metric], "validation")
    measured = _pass_rate_so_far(workspace, state.first_best) if metric == PASS_RATE else None
    return measured or _score_from_the_pool(workspace)


def _score_from_the_pool(workspace: Workspace) -> Score | None:
    """The score with no edit, as the pool's fit has it, since a pool may never run that alone.

    The fit takes a median for a mean, so a median has no such estimate.
    """
    pool, objective = Pool.of(workspace), workspace.objective
    if workspace.state.lineage or objective.primary_metric.startswith("median_"):
        return None
    estimates = {name: pool.estimate_of(name) for name in pool.state.edits}
    effects = {name: estimate.measured for name, estimate in estimates.items() if estimate}
    if (level := level_without_edits(pool.rounds(), effects)) is None:
        return None
    return Score(sign_of(objective.direction) * level, "train", is_estimated=True)


def _pass_rate_so_far(workspace: Workspace, version: events.Version) -> Score | None:
    """The pass rate on a split that has run in full. The order of cases is not random."""
    passes = defaultdict[str | None, list[bool]](list)
    for trial in stored_trials(workspace.journal().entries, []):
        is_own = trial.answer.skill_fingerprint == version.fingerprint and not trial.taken_back
        if is_own and (verdict := trial.verdict()) and verdict.passed is not None:
            passes[trial.answer.case_id].append(verdict.passed)
    registry = workspace.registry
    for split, cases in (("validation", registry.validation), ("train", registry.train)):
        if cases and all(case.id in passes for case in cases):
            return Score(fmean(fmean(passes[case.id]) for case in cases), split)
    return None
