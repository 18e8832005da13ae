"""The trials that the tool ran itself, with their grades, from the journal alone."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from skillratchet.audit.trials.compared import compared
from skillratchet.audit.trials.stored import StoredTrial, stored_trials
from skillratchet.contracts.calls import Reply
from skillratchet.contracts.evaluation import Evaluation, JudgeGrader, PairwiseGrader
from skillratchet.contracts.events import Ruled
from skillratchet.contracts.shown import ShownCase, ShownTrial
from skillratchet.evaluation.graders.judge import released_verdict
from skillratchet.evaluation.shown import CHOICE_OF_SKILL, trial_in
from skillratchet.workspace.handle import Workspace

_VERDICT = ("passed", "score", "criteria", "feedback")
_NEED_AN_EXPECTED_ANSWER = ("exact", "contains", "regex", "numeric")
_WITHHELD = "The evaluator failed. It runs sealed cases too, so what it said is not shown."


class JournalTrials:
    """Those of every version. An output is read from the disk only when it is asked for."""

    def __init__(self, workspace: Workspace, evaluation: Evaluation) -> None:
        state, self._evaluation = workspace.state, evaluation
        self._rulings = {ruling.dispute: ruling.winner for ruling in state.noted(Ruled)}
        self.stored = list(stored_trials(workspace.journal().entries, state.versions()))
        self._pairs = defaultdict[tuple[object, ...], list[StoredTrial]](list)
        for trial in self.stored:
            self._pairs[trial.pair].append(trial)
        suite = evaluation.suite
        self._may_quote_the_test = bool(
            suite and not suite.takes_cases and workspace.registry.test.known
        )

    def shown(self, stored: StoredTrial, case: ShownCase) -> ShownTrial:
        trial = self._graded(stored, case)
        if stored.taken_back:
            why = (stored.taken_back.reply.error or "").rstrip(".")
            note = f"It counts for nothing, and is run again when it is needed: {why}."
            trial = trial.model_copy(update={"notes": [*trial.notes, note]})
        if self._may_quote_the_test:
            trial = trial.model_copy(update={"error": trial.error and _WITHHELD, "log": ""})
        return trial

    def _graded(self, stored: StoredTrial, case: ShownCase) -> ShownTrial:
        answer, verdict, grader = stored.answer, stored.verdict(), self._evaluation.grader
        reply = answer.reply
        if verdict and verdict is not answer:
            said = verdict.reply
            if isinstance(grader, JudgeGrader) and not (said.criteria or verdict.failed):
                said = _read_again(said, [*grader.rubric, *case.rubric])
            error = said.error and f"The grader gave no verdict: {said.error}"
            reply = reply.model_copy(
                update={"error": error, **{name: getattr(said, name) for name in _VERDICT}}
            )
        trial = trial_in(
            reply,
            trial=answer.trial or 1,
            run=answer.purpose,
            arm=stored.arm or None,
            grader=self._grader_of(case, took_a_call=verdict is not answer),
        )
        if verdict is None and isinstance(grader, PairwiseGrader):
            return compared(
                trial, stored, self._pairs[stored.pair], self._evaluation, self._rulings
            )
        return trial

    def _grader_of(self, case: ShownCase, *, took_a_call: bool) -> str:
        """What gave a grade that has no criteria. With nothing else to grade, it was routing."""
        if self._evaluation.suite:
            return "the evaluator"
        kind = self._evaluation.grader and self._evaluation.grader.kind
        is_idle = kind in _NEED_AN_EXPECTED_ANSWER and case.expected == ""
        if kind is None or is_idle or (kind == "judge" and not took_a_call):
            return CHOICE_OF_SKILL
        return f"the {kind} grader"


class MeasuredTrials:
    """Those of one version."""

    def __init__(self, workspace: Workspace, evaluation: Evaluation, fingerprint: str) -> None:
        self._all = JournalTrials(workspace, evaluation)
        self._own = defaultdict[str, list[StoredTrial]](list)
        for trial in self._all.stored:
            if trial.answer.skill_fingerprint == fingerprint:
                self._own[trial.answer.case_id or ""].append(trial)

    @property
    def by_case(self) -> Mapping[str, list[StoredTrial]]:
        return self._own

    def of(self, case: ShownCase) -> Iterator[ShownTrial]:
        return (self._all.shown(stored, case) for stored in self._own.get(case.id, []))


def _read_again(verdict: Reply, rubric: list[str]) -> Reply:
    """Release 0.1.0 kept a judge's reply, but not the criteria that it gave."""
    criteria = {f"c{number}": text for number, text in enumerate(rubric, 1)}
    try:
        grade = released_verdict(criteria, verdict.output)
    except ValueError:
        return verdict.model_copy(update={"feedback": verdict.feedback or verdict.output})
    return verdict.model_copy(update={"criteria": grade.criteria})
