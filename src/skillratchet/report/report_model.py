"""The model of a report: all that it shows, gathered from a workspace.

Test cases appear only as totals. What damage has made unreadable is left out.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

from skillratchet.base.errors import Refusal
from skillratchet.contracts import events
from skillratchet.contracts.audits import AuditResult
from skillratchet.contracts.objective import Objective
from skillratchet.contracts.outputs import NextStep
from skillratchet.contracts.pool import DraftSummary, EditSummary
from skillratchet.contracts.runs import Split
from skillratchet.experiment import rejected_ideas
from skillratchet.experiment.provenance import provenance_notices
from skillratchet.experiment.required_evidence import shortfall
from skillratchet.experiment.submissions import spend_around_the_search
from skillratchet.report.case_model import Cases, result_of
from skillratchet.report.change_model import AblationModel, Diff, ablations_of, diff_between
from skillratchet.report.conditions import Conditions, conditions_of
from skillratchet.report.exports import verdicts
from skillratchet.report.next_steps import next_steps
from skillratchet.report.sentences.decisions import Verdict, verdict_of
from skillratchet.search.pool.draft import draft_summary, edit_summaries
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.state import Candidate, State

T = TypeVar("T")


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


@dataclass(frozen=True, kw_only=True)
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
    missing_evidence: dict[str, str]
    """Why the best version lacks each kind that the objective requires."""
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
        missing_evidence=dict(_missing_evidence(state)),
        caveats=[notice.message for notice in written],
        change=diff(state.baseline, state.best),
        draft=draft_summary(workspace) if state.pool.draft and not is_damaged else None,
        draft_change=None if is_damaged else diff(state.best, state.draft),
        entries=[
            CandidateModel(
                candidate=candidate,
                diff=diff(candidate.staged.parent, candidate.staged.candidate),
                verdict=verdict_of(state.objective, decided)
                if (decided := candidate.decision)
                else None,
            )
            for candidate in state.candidates.values()
        ],
        pool=list(_pool(workspace, path)) if state.pool.edits and not is_damaged else [],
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
        spent = Spent(call.metered, call.cost or 0, is_unpriced)
        if owner in candidates:
            spending.add(stage, owner, spent)
            spending.reached[owner] = spending.total.calls
        else:
            spending.add(call.purpose.rstrip(" 0123456789"), None, spent)
    for purpose, spend in spend_around_the_search(workspace).items():
        spending.add(purpose, None, _imported_spend(spend))
    for event in verdicts(workspace):
        if isinstance(event, events.Judged) and event.spend.calls:
            spending.add("imported results", event.candidate_id, _imported_spend(event.spend))
    return spending


def _imported_spend(spend: events.Spend) -> Spent:
    return Spent(spend.calls, spend.cost, 0 if spend.cost else spend.calls)


def _missing_evidence(state: State) -> Iterator[tuple[str, str]]:
    for kind in state.objective.requires if state.best_id and not state.verdict else ():
        if why := shortfall(state, kind):
            yield kind, why


def _pool(workspace: Workspace, path: Path) -> Iterator[EditModel]:
    edits = workspace.state.pool.edits
    for summary in edit_summaries(workspace, edits):
        pooled = edits[summary.id].pooled
        yield EditModel(summary, diff_between(workspace, path, pooled.base, pooled.edited))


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
