"""Each case's outcome in each comparison, and its trials where their text may be shown."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from skillratchet.audit.journal_checks import purpose_behind
from skillratchet.contracts import events
from skillratchet.contracts.calls import KeptCase
from skillratchet.contracts.nights import ShownCase, ShownTrial
from skillratchet.contracts.pool import Plan, RoundResults
from skillratchet.contracts.runs import Split, Trial
from skillratchet.experiment.submissions import runs_behind
from skillratchet.gate.pairing import pair_runs
from skillratchet.report.exports import outcome_of, verdicts
from skillratchet.report.sentences.decisions import STATUS_WORDS
from skillratchet.report.stored_trials import ImportedTrial, JournalTrials, StoredTrial, texts_of
from skillratchet.trials.stored_output import shown_case
from skillratchet.workspace.handle import Workspace

_Pair = tuple[Trial, Trial]
_REUSED = "This result is from an earlier run of the same version."


@dataclass(frozen=True)
class CaseRow:
    id: str
    family: str | None
    tags: tuple[str, ...]
    is_train: bool


@dataclass(frozen=True, kw_only=True)
class CaseComparison:
    """A candidate against its parent, or the draft against the best."""

    id: str
    result: str
    sides: tuple[str, str]
    """What to call them, the older one first."""
    purpose: str | None
    """That of its calls. None if the results were imported."""
    pairs: dict[str, list[_Pair]] = field(default_factory=dict)
    """By case id."""
    calls: dict[str, list[tuple[int, str, str]]] = field(default_factory=dict)
    """For each of a case's pairs: its trial's number, and the two versions' fingerprints."""

    @cached_property
    def outcomes(self) -> dict[str, str]:
        """By case id. A case with several trials is classed by its net change."""
        return {case: _net_outcome(pairs) for case, pairs in self.pairs.items() if pairs}


def _net_outcome(pairs: list[_Pair]) -> str:
    if len(pairs) == 1:
        return outcome_of(*pairs[0])
    seen = Counter(outcome_of(*pair) for pair in pairs)
    if seen["error"]:
        return "error"
    if seen["repair"] != seen["regression"]:
        return "repair" if seen["repair"] > seen["regression"] else "regression"
    return "preserved" if seen["preserved"] >= seen["unresolved"] else "unresolved"


def result_of(status: str, stage: events.Stage | None) -> str:
    early = {"screen": "rejected on train cases", "futility": "stopped early"}
    return early.get(stage or "", STATUS_WORDS.get(status, status))


class Cases:
    """The cases and comparisons of a report.

    Texts are read from the workspace when they are asked for, so it must still be there.
    """

    def __init__(self, workspace: Workspace, readable: Collection[Split]) -> None:
        """`readable` are the splits whose text may be shown."""
        self._workspace, self._readable = workspace, readable
        self.rows: dict[str, CaseRow] = {}
        self.comparisons: list[CaseComparison] = []

    def gather(self) -> "Cases":
        judged = (e for e in verdicts(self._workspace) if isinstance(e, events.Judged))
        found = [*map(self._of_a_candidate, judged), *self._of_the_draft()]
        self.comparisons = [comparison for comparison in found if comparison.outcomes]
        return self

    def _of_a_candidate(self, event: events.Judged) -> CaseComparison:
        state, is_measured = self._workspace.state, event.evidence.origin == "measured"
        candidate = state.candidates[event.candidate_id]
        parent, edited = candidate.staged.parent, candidate.staged.candidate
        comparison = CaseComparison(
            id=event.candidate_id,
            result=result_of(candidate.status, event.stage),
            sides=(f"Before ({state.name_of(parent)})", f"After ({event.candidate_id})"),
            purpose=purpose_behind(state, event) if is_measured else None,
        )
        runs = runs_behind(self._workspace, event.evidence)
        numbers = {c.id: sorted(c.trials) for c in runs[1].cases} if runs and is_measured else {}
        for case in pair_runs(*runs).cases if runs else []:
            if case.id not in self.rows:
                is_train = event.stage == "screen" or state.has_one_holdout
                self.rows[case.id] = CaseRow(case.id, case.family, case.tags, is_train)
            comparison.pairs[case.id] = list(case.pairs())
            if case.id in numbers:
                versions = parent.fingerprint, edited.fingerprint
                comparison.calls[case.id] = [(number, *versions) for number in numbers[case.id]]
        return comparison

    def _of_the_draft(self) -> Iterator[CaseComparison]:
        """The draft's latest run against the best, on train cases. The draft was each first arm."""
        workspace, pool = self._workspace, self._workspace.state.pool
        since = 0 if workspace.state.has_one_holdout else pool.rounds_before_leader
        rounds = [each for each in pool.rounds[since:] if each[0].tests == "draft"]
        train = {case.id: case for case in workspace.registry.train}
        for planned, fitted in rounds[-1:]:
            comparison = CaseComparison(
                id="draft",
                result="measured",
                sides=("Before (best)", f"After (the draft of round {planned.number})"),
                purpose=planned.purpose,
            )
            plan = workspace.read(Plan, planned.plan)
            results = workspace.read(RoundResults, fitted.results)
            for pair, (draft, best) in zip(plan.pairs, results.pairs, strict=False):
                case = train[pair.case_id]
                self.rows[case.id] = CaseRow(case.id, case.family, case.tags, True)
                comparison.pairs.setdefault(case.id, []).append((best, draft))
                call = pair.trial, pair.fingerprints[1], pair.fingerprints[0]
                comparison.calls.setdefault(case.id, []).append(call)
            yield comparison

    def is_readable(self, case_id: str) -> bool:
        """An unseen train case is as private as validation's, or it would not stay unseen."""
        is_open = self.rows[case_id].is_train and case_id not in self._workspace.registry.unseen
        return ("train" if is_open else "validation") in self._readable

    @cached_property
    def _texts(self) -> tuple[dict[str, KeptCase], str]:
        wanted = [name for name in self.rows if self.is_readable(name)]
        texts, notices = texts_of(self._workspace, wanted, None) if wanted else ({}, [])
        return texts, " ".join(notice.message for notice in notices)

    @property
    def why_texts_lack(self) -> str:
        return self._texts[1]

    def case(self, case_id: str) -> ShownCase:
        """The case without trials. Its input is None if it may not be shown, or was not kept."""
        kept = self._texts[0].get(case_id) if self.is_readable(case_id) else None
        return shown_case(kept, []) if kept else ShownCase(id=case_id, input=None, trials=[])

    def trials(
        self, comparison: CaseComparison, case_id: str
    ) -> list[tuple[ShownTrial, ShownTrial]]:
        """Each pair of trials, older side first. The case must be one that `is_readable`."""
        case, calls, shown = self.case(case_id), comparison.calls.get(case_id, []), []
        for position, pair in enumerate(comparison.pairs[case_id]):
            sides = [ImportedTrial(trial, position + 1).shown() for trial in pair]
            for number, *versions in calls[position : position + 1]:
                sides = [
                    self._measured(comparison, case, number, version, side) or side
                    for version, side in zip(versions, sides, strict=True)
                ]
            shown.append((sides[0], sides[1]))
        return shown

    @cached_property
    def _journal(self) -> tuple[JournalTrials, dict[tuple[object, ...], list[StoredTrial]]]:
        evaluation, index = self._workspace.objective.evaluation, defaultdict(list)
        assert evaluation
        trials = JournalTrials(self._workspace, evaluation)
        for trial in trials.stored:
            answer = trial.answer
            index[answer.skill_fingerprint, answer.case_id, answer.trial].append(trial)
        return trials, dict(index.items())

    def _measured(
        self,
        comparison: CaseComparison,
        case: ShownCase,
        number: int,
        version: str,
        side: ShownTrial,
    ) -> ShownTrial | None:
        """The ledger has the last word on the verdict, and the journal supplies the rest."""
        trials, index = self._journal
        stored = index.get((version, case.id, number), [])
        own = [trial for trial in stored if trial.answer.purpose == comparison.purpose]
        if not (found := own or _same_result(stored, side)):
            return None
        trial = trials.shown(found[-1], case)
        notes = trial.notes if own else [*trial.notes, _REUSED]
        return trial.model_copy(update={"passed": side.passed, "notes": notes})


def _same_result(trials: Iterable[StoredTrial], side: ShownTrial) -> list[StoredTrial]:
    """A pooled parent's result names no call, so it is known by its verdict and its figures."""
    return [
        trial
        for trial in trials
        if (verdict := trial.verdict())
        and (verdict.passed, trial.answer.duration_ms) == (side.passed, side.duration_ms)
    ]
