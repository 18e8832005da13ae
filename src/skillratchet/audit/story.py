"""All that a report shows, gathered from a workspace. Test cases appear only as totals."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from skillratchet.audit.observations import cases_behind, outcome_of, outputs_in, verdicts
from skillratchet.contracts import events
from skillratchet.contracts.audits import AuditResult
from skillratchet.contracts.decision import Decision
from skillratchet.contracts.errors import clip, count
from skillratchet.contracts.events import Rejection
from skillratchet.contracts.objective import Objective
from skillratchet.contracts.pool import DraftSummary, EditSummary
from skillratchet.contracts.runs import Trial
from skillratchet.controller import memory
from skillratchet.controller.evidence.stored import spend_around_the_search
from skillratchet.controller.pool.summary import draft_summary, edit_summaries
from skillratchet.controller.provenance import provenance_notices
from skillratchet.rules.pairing import PairedCase
from skillratchet.rules.sentences import Verdict, final_sentence, verdict_of
from skillratchet.skill.patch import git_patch
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.journal import Journal
from skillratchet.workspace.state import Candidate, State

_MOST_SHOWN, _LEAST_SHOWN = 4000, 100
_SHOWN_IN_ALL = 20_000_000
"""Characters. With very many outputs each gets a share of these, so that the page still opens."""


@dataclass
class CandidateStory:
    """One candidate."""

    candidate: Candidate
    patch: str
    calls: int = 0
    cost: float = 0
    outcomes: dict[str, str] = field(default_factory=dict)
    """By case id. A case with several trials is classed by its net change."""
    trials: dict[str, list[tuple[Trial, Trial]]] = field(default_factory=dict)
    """For the cases whose text may be shown, or that had several trials."""

    @property
    def id(self) -> str:
        return self.candidate.staged.candidate_id

    @property
    def result(self) -> str:
        early = {"screen": " at the screen", "futility": " early"}
        return self.candidate.status + early.get(self.candidate.decided_at or "", "")


@dataclass(frozen=True)
class Story:
    name: str
    state: State
    audit: AuditResult
    verdict: str
    entries: list[CandidateStory]
    families: dict[str, str | None]
    """Each train and validation case's family."""
    train: set[str]
    curve: list[tuple[int, float]]
    """The best version's validation score against calls spent."""
    spending: dict[str, tuple[int, float]]
    patch: str
    inherited: list[Rejection]
    with_text: bool
    edits: list[EditSummary]
    draft: DraftSummary | None

    @property
    def objective(self) -> Objective:
        return self.state.objective

    def verdict_on(self, decision: Decision) -> Verdict:
        return verdict_of(self.objective, decision)

    def family_totals(self) -> list[tuple[str, int, Counter[str], Counter[str]]]:
        """Each family's size, and its outcomes under accepted and under rejected candidates."""
        sizes = Counter(filter(None, self.families.values()))
        totals: dict[tuple[str | None, bool], Counter[str]] = defaultdict(Counter)
        for entry in self.entries:
            for case, outcome in entry.outcomes.items():
                totals[self.families[case], entry.candidate.status == "accepted"][outcome] += 1
        rows = [
            (name, size, totals[name, True], totals[name, False]) for name, size in sizes.items()
        ]
        return sorted(rows, key=lambda row: (-row[2]["repair"] - row[2]["regression"], row[0]))


def _headline(state: State, intact: bool) -> str:
    tried, before = count(state.candidates_tried, "candidate"), state.start.predecessor
    if not intact:
        return "The audit found damage, so nothing here can be relied on until it is mended."
    if state.verdict:
        return f"{final_sentence(state.objective, state.verdict)} The search tried {tried}."
    if state.best_id:
        accepted = f"{state.edits_in_best} of {tried} passed validation"
        return f"Not yet proven: {accepted}, and the final test is still to come."
    if before is None:
        return f"Nothing is proven: {tried} tried, and none accepted."
    accepted = f" and accepted {before.accepted:,}" if before.accepted is not None else ""
    return (
        f"Nothing new is proven: this experiment tried {count(len(state.candidates), 'candidate')} "
        f"and kept its baseline. Earlier ones tried {before.candidates:,}{accepted}."
    )


def _case_outcome(case: PairedCase) -> str:
    seen = Counter(outcome_of(*pair) for pair in case.pairs())
    if seen["error"]:
        return "error"
    if seen["repair"] != seen["regression"]:
        return "repair" if seen["repair"] > seen["regression"] else "regression"
    return "preserved" if seen["preserved"] >= seen["unresolved"] else "unresolved"


def _shown(trial: Trial, *, with_text: bool) -> Trial:
    """An error message can quote the case, so it is text too."""
    texts = [
        text and clip(text, _MOST_SHOWN) if with_text else None
        for text in (trial.error, trial.output)
    ]
    return Trial(trial.passed, texts[0], output=texts[1])


def _share_of_the_page(journal: Journal, *, with_text: bool) -> int:
    stages = (" screen", " validation") if with_text else (" screen",)
    shown = sum(call.role == "agent" and call.purpose.endswith(stages) for call in journal.entries)
    return max(_LEAST_SHOWN, min(_MOST_SHOWN, _SHOWN_IN_ALL // max(1, shown)))


def tell(workspace: Workspace, audit: AuditResult, *, with_text: bool) -> Story:
    state, journal = workspace.state, workspace.journal()
    entries = {
        n: CandidateStory(c, memory.patch_of(workspace, c.staged))
        for n, c in state.candidates.items()
    }
    spending: dict[str, tuple[int, float]] = {}
    reached, made = {}, 0

    def spend(owner: str, kind: str, calls: int, cost: float) -> None:
        before = spending.get(kind, (0, 0))
        spending[kind] = before[0] + calls, before[1] + cost
        if owner in entries:
            entries[owner].calls += calls
            entries[owner].cost += cost

    for kind, spent in spend_around_the_search(workspace).items():
        spend("", kind, spent.calls, spent.cost)
    for call in journal.entries:
        owner, _, kind = call.purpose.partition(" ")
        spend(
            owner,
            kind if owner in entries else call.purpose.rstrip(" 0123456789"),
            call.metered,
            call.cost or 0,
        )
        reached[owner] = made = made + call.metered
    families = {entry.id: entry.family for entry in workspace.registry.validation}
    outputs = outputs_in(journal, _share_of_the_page(journal, with_text=with_text))
    train, metric = set(), state.objective.primary_metric
    curve, imported = list[tuple[int, float]](), 0
    for event in verdicts(workspace):
        if not isinstance(event, events.Judged):
            continue
        entry, decision = entries[event.candidate_id], event.decision
        if event.spend.calls:
            spend(entry.id, "imported results", event.spend.calls, event.spend.cost)
        imported += event.spend.calls
        readable = with_text or event.stage == "screen"
        for case in cases_behind(workspace, event, outputs if readable else None):
            families[case.id], entry.outcomes[case.id] = case.family, _case_outcome(case)
            train |= {case.id} if event.stage == "screen" else set()
            if readable or case.paired > 1 or entry.outcomes[case.id] == "error":
                entry.trials[case.id] = [
                    (_shown(a, with_text=readable), _shown(b, with_text=readable))
                    for a, b in case.pairs()
                ]
        if event.stage == "validation" and not curve:
            curve.append((0, decision.parent_metrics[metric]))
        if curve:
            score = decision.candidate_metrics[metric] if decision.accepted else curve[-1][1]
            curve.append((max(curve[-1][0], imported + reached.get(entry.id, 0)), score))
    written = provenance_notices(workspace, "test" if state.verdict else "validation")
    return Story(
        name=state.start.folder,
        state=state,
        audit=audit,
        verdict=" ".join([_headline(state, audit.intact), *(each.message for each in written)]),
        entries=list(entries.values()),
        families=families,
        train=train,
        curve=curve,
        spending=spending,
        patch=git_patch(workspace.package(state.baseline), workspace.package(state.best)),
        inherited=memory.inherited(workspace),
        with_text=with_text,
        edits=edit_summaries(workspace, state.pool.edits) if audit.intact else [],
        draft=draft_summary(workspace) if audit.intact else None,
    )
