"""The model of a report: all that it shows, gathered from a workspace.

Test cases appear only as totals. What damage has made unreadable is left out.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import NamedTuple, TypeVar

from skillratchet.agents.named import name_of_agent
from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import join_truncated
from skillratchet.contracts import evaluation, events
from skillratchet.contracts.audits import AuditResult
from skillratchet.contracts.objective import PASS_RATE, Objective
from skillratchet.contracts.outputs import NextStep
from skillratchet.contracts.pool import DraftSummary, EditSummary
from skillratchet.contracts.runs import Split
from skillratchet.experiment import rejected_ideas
from skillratchet.experiment.provenance import provenance_notices
from skillratchet.experiment.submissions import identity_summary, spend_around_the_search
from skillratchet.gate.pool_design import level_without_edits
from skillratchet.gate.thresholds import sign_of
from skillratchet.report.case_model import Cases, result_of
from skillratchet.report.change_model import AblationModel, Diff, ablations_of, diff_between
from skillratchet.report.exports import verdicts
from skillratchet.report.next_steps import next_steps
from skillratchet.report.sentences.decisions import Verdict, verdict_of
from skillratchet.report.stored_trials import stored_trials
from skillratchet.search.pool.contents import Pool
from skillratchet.search.pool.prospects import draft_summary, edit_summaries
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.state import Candidate, State

_GRADERS = {
    "exact": "exact match",
    "contains": "holds the expected text",
    "regex": "matches the expected pattern",
    "numeric": "the expected number",
    "json_schema": "fits the JSON schema",
}
_UNNAMED = "not named in the imported results"

T = TypeVar("T")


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


def _name_of(settings: evaluation.Settings) -> str:
    if isinstance(settings, evaluation.JudgeGrader):
        return f"{name_of_agent(settings.judge)}, as a judge"
    if isinstance(settings, evaluation.PairwiseGrader):
        return f"{join_truncated(map(name_of_agent, settings.judges), 3)}, comparing pairs"
    return _GRADERS.get(settings.kind) or name_of_agent(settings)


def _first_score(workspace: Workspace) -> Score | None:
    state, metric = workspace.state, workspace.objective.primary_metric
    for candidate in state.candidates.values():
        is_whole = candidate.decided_at == "validation"
        if candidate.decision and is_whole and candidate.staged.parent == state.first_best:
            split = "train" if state.has_one_holdout else "validation"
            return Score(candidate.decision.parent_metrics[metric], split)
    if metric in state.start.metrics:
        return Score(state.start.metrics[metric], "validation")
    measured = _pass_rate_so_far(workspace, state.first_best) if metric == PASS_RATE else None
    return measured or _score_from_the_pool(workspace)


def _score_from_the_pool(workspace: Workspace) -> Score | None:
    """The score with no edit, as the pool's fit has it, since a pool may never run that alone.

    The fit takes a median for a mean, so a median has no such estimate.
    """
    pool, objective = Pool.of(workspace), workspace.objective
    if (
        workspace.state.lineage
        or pool.state.races
        or objective.primary_metric.startswith("median_")
    ):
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
    for split, cases in (("validation", registry.validation), ("train", registry.for_the_search)):
        if cases and all(case.id in passes for case in cases):
            return Score(fmean(fmean(passes[case.id]) for case in cases), split)
    return None


@dataclass
class Spent:
    calls: int = 0
    cost: float = 0
    unpriced: int = 0
    """How many of the calls were answered, but gave no cost."""


@dataclass
class Spending:
    """What an experiment spent: in all, by purpose and by candidate."""

    total: Spent = field(default_factory=Spent)
    by_purpose: dict[str, Spent] = field(default_factory=lambda: defaultdict(Spent))
    by_candidate: dict[str, Spent] = field(default_factory=lambda: defaultdict(Spent))
    reached: dict[str, int] = field(default_factory=dict)
    """The tool's own calls so far, when a candidate's last was made."""

    def add(self, purpose: str, candidate: str | None, more: Spent) -> None:
        own = [self.by_candidate[candidate]] if candidate else []
        for spent in (self.total, self.by_purpose[purpose], *own):
            spent.calls += more.calls
            spent.cost += more.cost
            spent.unpriced += more.unpriced

    def add_imported(self, purpose: str, candidate: str | None, spend: events.Spend) -> None:
        unpriced = 0 if spend.cost else spend.calls
        self.add(purpose, candidate, Spent(spend.calls, spend.cost, unpriced))


@dataclass(frozen=True)
class CandidateModel:
    candidate: Candidate
    diff: Diff | None
    verdict: Verdict | None

    @property
    def id(self) -> str:
        return self.candidate.staged.candidate_id

    @property
    def result(self) -> str:
        return result_of(self.candidate.status, self.candidate.decided_at)


@dataclass(frozen=True)
class EditModel:
    summary: EditSummary
    diff: Diff


@dataclass(frozen=True, kw_only=True)
class ReportModel:
    name: str
    path: Path
    """The workspace as the user named it, for commands to paste."""
    state: State
    head: str
    audit: AuditResult | None
    """None while a night is writing, when an audit could take half a step for damage."""
    dates: tuple[str, str]
    """The times of the first event and the last."""
    conditions: Conditions
    spending: Spending | None
    next_steps: list[NextStep]
    caveats: list[str]
    change: Diff | None
    """From the baseline to the best."""
    draft: DraftSummary | None
    draft_change: Diff | None
    entries: list[CandidateModel]
    pool: list[EditModel]
    ablations: list[AblationModel]
    cases: Cases
    with_text: bool
    curve: list[tuple[int, float]]
    """The best version's validation score against calls spent."""
    inherited: list[events.Rejection]

    @property
    def objective(self) -> Objective:
        return self.state.objective

    @property
    def is_damaged(self) -> bool:
        return self.audit is not None and not self.audit.intact

    @property
    def edits(self) -> list[EditSummary]:
        return [edit.summary for edit in self.pool]

    def family_totals(self) -> list[tuple[str, int, Counter[str], Counter[str]]]:
        """Each family's size, and its outcomes under accepted and under rejected candidates."""
        rows = self.cases.rows
        sizes = Counter(row.family for row in rows.values() if row.family)
        totals: dict[tuple[str | None, bool], Counter[str]] = defaultdict(Counter)
        for comparison in self.cases.comparisons:
            for case, outcome in comparison.outcomes.items() if comparison.id != "draft" else ():
                totals[rows[case].family, comparison.result == "accepted"][outcome] += 1
        found = [(name, n, totals[name, True], totals[name, False]) for name, n in sizes.items()]
        return sorted(found, key=lambda row: (-row[2]["repair"] - row[2]["regression"], row[0]))


def build_report(
    workspace: Workspace, audit: AuditResult | None, *, with_text: bool, path: Path
) -> ReportModel:
    """The model of a workspace's report. `with_text` adds the outputs on validation cases."""
    state, is_damaged = workspace.state, audit is not None and not audit.intact

    def read(part: Callable[[], T], instead: T) -> T:
        try:
            return part()
        except Refusal:
            if is_damaged:
                return instead
            raise

    def diff(old: events.Version, new: events.Version) -> Diff | None:
        return read(partial(diff_between, workspace, path, old, new), None) if old != new else None

    def entry(candidate: Candidate) -> CandidateModel:
        staged, decision = candidate.staged, candidate.decision
        verdict = verdict_of(state.objective, decision) if decision else None
        return CandidateModel(candidate, diff(staged.parent, staged.candidate), verdict)

    def edit(summary: EditSummary) -> EditModel:
        pooled = state.pool.edits[summary.id].pooled
        return EditModel(summary, diff_between(workspace, path, pooled.base, pooled.edited))

    has_edits = state.pool.edits and not is_damaged
    spending = read(lambda: _spending_of(workspace), None)
    shown: list[Split] = ["train", "validation"] if with_text else ["train"]
    written = provenance_notices(workspace, "test" if state.verdict else "validation")
    return ReportModel(
        name=state.start.folder,
        path=path,
        state=state,
        head=workspace.head,
        audit=audit,
        dates=(workspace.records[0].time, workspace.records[-1].time),
        conditions=read(lambda: conditions_of(workspace), Conditions()),
        spending=spending,
        next_steps=[] if is_damaged else next_steps(workspace, path),
        caveats=[notice.message for notice in written],
        change=diff(state.baseline, state.best),
        draft=draft_summary(workspace) if has_edits else None,
        draft_change=None if is_damaged else diff(state.best, state.draft),
        entries=list(map(entry, state.candidates.values())),
        pool=list(map(edit, edit_summaries(workspace, state.pool.edits))) if has_edits else [],
        ablations=read(lambda: ablations_of(workspace), []),
        cases=read(Cases(workspace, () if is_damaged else shown).gather, Cases(workspace, ())),
        with_text=with_text,
        curve=_curve(workspace, spending) if spending else [],
        inherited=read(lambda: rejected_ideas.inherited(workspace), []),
    )


def _spending_of(workspace: Workspace) -> Spending:
    spending, candidates = Spending(), workspace.state.candidates
    for call in workspace.journal().entries:
        owner, _, stage = call.purpose.partition(" ")
        is_unpriced = call.metered and call.cost is None and not call.failed
        spent = Spent(call.calls, call.cost or 0, is_unpriced)
        if owner in candidates:
            spending.add(stage, owner, spent)
            spending.reached[owner] = spending.total.calls
        else:
            spending.add(call.purpose.rstrip(" 0123456789"), None, spent)
    for purpose, spend in spend_around_the_search(workspace).items():
        spending.add_imported(purpose, None, spend)
    for event in verdicts(workspace):
        if isinstance(event, events.Judged) and event.spend.calls:
            spending.add_imported("imported results", event.candidate_id, event.spend)
    return spending


def _curve(workspace: Workspace, spending: Spending) -> list[tuple[int, float]]:
    curve, imported, metric = list[tuple[int, float]](), 0, workspace.objective.primary_metric
    for event in verdicts(workspace):
        if not isinstance(event, events.Judged):
            continue
        decision, imported = event.decision, imported + event.spend.calls
        if event.stage == "validation" and not curve:
            curve.append((0, decision.parent_metrics[metric]))
        if curve:
            score = decision.candidate_metrics[metric] if decision.accepted else curve[-1][1]
            calls = imported + spending.reached.get(event.candidate_id, 0)
            curve.append((max(curve[-1][0], calls), score))
    return curve
