"""Trials and cases' texts, read back from a workspace. None is of a sealed test case."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import NamedTuple

from skillratchet.audit.backing import GRADING_ROLES, key_of, pair_of
from skillratchet.base.errors import Refusal
from skillratchet.base.json_text import text_of
from skillratchet.base.model import Notice
from skillratchet.base.model_output import object_in
from skillratchet.contracts import events
from skillratchet.contracts.calls import (
    FINAL_TEST,
    FINAL_TRANSFER,
    Criterion,
    KeptCase,
    Reply,
    purpose_of,
)
from skillratchet.contracts.evaluation import Evaluation, JudgeGrader, PairwiseGrader
from skillratchet.contracts.events import Ruled, Version
from skillratchet.contracts.nights import ShownCase, ShownTrial
from skillratchet.contracts.runs import Run, Trial
from skillratchet.experiment.submissions import runs_behind
from skillratchet.gate.case_identity import CaseIndex
from skillratchet.trials.arms import seeded_coin
from skillratchet.trials.call import OVERALL
from skillratchet.trials.graders.legacy_judges import released_verdict
from skillratchet.trials.graders.pairwise import SWAPPED, Preference, preference_in
from skillratchet.trials.length_control import LENGTH
from skillratchet.trials.pair_judging import agreed, dispute_id
from skillratchet.trials.stored_output import (
    CHOICE_OF_SKILL,
    grade_in,
    kept_case,
    kept_text,
    trial_in,
)
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.journal import IndexedCall

_ARMS = ("", "parent", "candidate", "first", "second")
"""The labels that runs give their arms. Of a pair, the earlier one is the judges' `a`."""
_MOST_CHECKS = 1000
_CRITERION = "no worse than the other output"
_ALONE = "A pairwise grader needs two outputs, and this trial has no other."
_CUT_DOWN = "The much longer reply won at first. These votes are on it cut to the other's length."
_VERDICT = ("passed", "score", "criteria", "feedback")
_NEED_AN_EXPECTED_ANSWER = ("exact", "contains", "regex", "numeric")
_WITHHELD = "The evaluator failed. It runs sealed cases too, so what it said is not shown."
_ABOUT_CASES = ("invalid_cases", "test_validation_leakage")
_SEALED = (FINAL_TEST, FINAL_TRANSFER)


@dataclass(frozen=True)
class StoredTrial:
    """One answer of the agent's in the journal, with the calls that graded it."""

    answer: IndexedCall
    arm: str
    grading: Sequence[IndexedCall]
    """The calls to graders and judges about its pair, on either arm, oldest first."""
    taken_back: IndexedCall | None
    """The entry that set this answer aside, if one did."""

    def graded_in(self, *slot: object) -> IndexedCall | None:
        """The latest grading call in this slot. It may have failed."""
        calls = [call for call in self.grading if call.key == key_of(call, *slot)]
        if not calls:
            return None
        call, taken_back = _latest(calls)
        return None if taken_back and not self.taken_back else call

    def verdict(self) -> IndexedCall | None:
        """The call that holds its whole grade, or else one that failed to give it."""
        answer = self.answer
        if answer.failed or answer.passed is not None:
            return answer
        for slot in ((LENGTH,), (OVERALL,), ()):
            if whole := self.graded_in(answer.key, *slot):
                return whole
        if not any(call.failed for call in self.grading):
            return None
        parts = (self.graded_in(answer.key, position) for position in range(_MOST_CHECKS))
        return next((part for part in parts if part and part.failed), None)


def stored_trials(
    calls: Iterable[IndexedCall], versions: Iterable[Version]
) -> Iterator[StoredTrial]:
    """The trials in the order in which they were first tried, without the final test and probes."""
    answers, grading = defaultdict[str, list[IndexedCall]](list), defaultdict(list)
    for call in calls:
        if call.case_id is None or call.purpose in _SEALED or call.purpose.endswith("probe"):
            continue
        if call.role == "agent":
            answers[call.key].append(call)
        elif call.role in GRADING_ROLES:
            grading[pair_of(call)].append(call)
    manifests = defaultdict[str | None, set[str]](set)
    for version in versions:
        manifests[version.fingerprint].add(version.manifest)
    for history in answers.values():
        answer, taken_back = _latest(history)
        arm = _arm_of(answer, manifests[answer.skill_fingerprint])
        yield StoredTrial(answer, arm, grading[pair_of(answer)], taken_back)


class JournalTrials:
    """The trials that the tool ran itself. An output is read from the disk when it is shown."""

    def __init__(self, workspace: Workspace, evaluation: Evaluation) -> None:
        state, self._evaluation = workspace.state, evaluation
        self._rulings = {ruling.dispute: ruling.winner for ruling in state.noted(Ruled)}
        self.stored = list(stored_trials(workspace.journal().entries, state.versions()))
        self._pairs = defaultdict[tuple[object, ...], list[StoredTrial]](list)
        for trial in self.stored:
            self._pairs[pair_of(trial.answer)].append(trial)
        suite = evaluation.suite
        self._may_quote_the_test = bool(
            suite and not suite.takes_cases and workspace.registry.test.known
        )

    def of_version(self, fingerprint: str) -> dict[str, list[StoredTrial]]:
        """One version's trials, by case id."""
        found = defaultdict[str, list[StoredTrial]](list)
        for trial in self.stored:
            if trial.answer.skill_fingerprint == fingerprint:
                found[trial.answer.case_id or ""].append(trial)
        return dict(found)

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
                said = _with_criteria(said, [*grader.rubric, *case.rubric])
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
            return _compared(
                trial, stored, self._pairs[pair_of(stored.answer)], self._evaluation, self._rulings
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


def _with_criteria(verdict: Reply, rubric: list[str]) -> Reply:
    """A judge's reply with its criteria, which release 0.1.0 did not keep, read from its text."""
    criteria = {f"c{number}": text for number, text in enumerate(rubric, 1)}
    try:
        grade = released_verdict(criteria, verdict.output)
    except ValueError:
        return verdict.model_copy(update={"feedback": verdict.feedback or verdict.output})
    return verdict.model_copy(update={"criteria": grade.criteria})


def _latest(history: Sequence[IndexedCall]) -> tuple[IndexedCall, IndexedCall | None]:
    """A call's last result, and the entry that took it back. A failure that was retried is gone."""
    last = history[-1]
    if last.failed and not last.attempt and len(history) > 1 and not history[-2].failed:
        return history[-2], last
    return last, None


def _arm_of(answer: IndexedCall, manifests: set[str]) -> str:
    """The journal holds an arm's label only inside the call's key."""
    keys = ((arm, key_of(answer, manifest, arm)) for arm in _ARMS for manifest in manifests)
    return next((arm for arm, key in keys if key == answer.key), "")


def _compared(
    trial: ShownTrial,
    own: StoredTrial,
    pair: Sequence[StoredTrial],
    evaluation: Evaluation,
    rulings: Mapping[str, Preference],
) -> ShownTrial:
    """The trial with its pairwise verdict, and each judge's vote as a criterion.

    `own` has no fault of its own. As in the run, it passes unless it lost to the other.
    """
    assert isinstance(evaluation.grader, PairwiseGrader)
    agent = own.answer.agent_fingerprint
    others = [t for t in pair if t.arm != own.arm and t.answer.agent_fingerprint == agent]
    if not others:
        return trial.model_copy(update={"error": _ALONE})
    # Transfer runs share a purpose, so one baseline can have met several best versions.
    other = others[-1]
    if verdict := other.verdict():
        fault = "got no verdict" if verdict.failed else "failed before any judge was asked"
        return _passed(trial, f"The other output {fault}.")
    sides = sorted([own, other], key=lambda side: _ARMS.index(side.arm))
    keys = [side.answer.key for side in sides]
    loss: Preference = "b" if sides[0] is own else "a"
    voters = list(product(range(len(evaluation.grader.judges)), (1, -1)))
    again = {voter: own.graded_in(keys, *voter, LENGTH) for voter in voters}
    is_cut = any(again.values())
    ballots = again if is_cut else {voter: own.graded_in(keys, *voter) for voter in voters}
    if not any(ballots.values()) and (own.graded_in(keys, "identical") or _are_alike(own, other)):
        return _passed(trial, "The two outputs are identical, so no judge was asked.")
    votes, criteria = set[Preference](), []
    for (judge, step), call in ballots.items():
        if call is None:
            return trial
        if (reply := call.reply).error:
            return trial.model_copy(update={"error": f"A judge gave no verdict: {reply.error}"})
        said = preference_in(grade_in(reply), reply.output)
        votes.add(vote := said if step == 1 else SWAPPED[said])
        letter = "a" if (loss == "b") == (step == 1) else "b"
        text = f"{_CRITERION} (judge {judge + 1}, with this one as {letter})"
        criteria.append(Criterion(text=text, met=vote != loss, reason=_reason(reply, said)))
    winner, notes = agreed(votes), [_CUT_DOWN] if is_cut else []
    if len(votes) > 1 and not is_cut:
        winner, notes = _settled(keys, evaluation, rulings)
    verdict_of_all = {"passed": winner != loss, "criteria": criteria, "error": None}
    return trial.model_copy(update={**verdict_of_all, "notes": [*trial.notes, *notes]})


def _passed(trial: ShownTrial, reason: str) -> ShownTrial:
    criteria = [Criterion(text=_CRITERION, met=True, reason=reason)]
    return trial.model_copy(update={"passed": True, "criteria": criteria, "error": None})


def _are_alike(*sides: StoredTrial) -> bool:
    one, other = (
        (reply.output, reply.tool_calls, reply.files) for reply in (s.answer.reply for s in sides)
    )
    return one == other


def _reason(reply: Reply, said: Preference) -> str:
    evidence = reply.feedback or text_of(object_in(reply.output).get("evidence"))
    return f"{'It is a tie' if said == 'tie' else f'It prefers {said}'}. {evidence}".strip()


def _settled(
    keys: list[str], evaluation: Evaluation, rulings: Mapping[str, Preference]
) -> tuple[Preference, list[str]]:
    name = dispute_id(keys)
    if (ruling := rulings.get(name)) is None:
        return "tie", [f"The votes disagree. With no ruling on dispute {name}, that is a tie."]
    winner = ruling if seeded_coin(evaluation.seed, "shown", keys) else SWAPPED[ruling]
    return winner, [f"The votes disagree, and a person's ruling on dispute {name} settled it."]


class ImportedTrial(NamedTuple):
    """A trial of imported results. It holds a verdict, and an output where the file had one."""

    trial: Trial
    number: int
    run: str = ""
    arm: str | None = None

    def shown(self) -> ShownTrial:
        """The trial without secrets. Taking those out is slow, so ask only for what is shown."""
        trial, values = self.trial, self.trial.values
        error, tools = kept_text(trial.error) if trial.error else None, values.get("tool_calls")
        return ShownTrial(
            trial=self.number,
            run=self.run,
            arm=self.arm,
            passed=trial.passed,
            output=trial.output and kept_text(trial.output),
            error=error or ("The results give it no verdict." if trial.passed is None else None),
            tool_call_count=None if tools is None else int(tools),
            score=values.get("score"),
            tokens=values.get("tokens"),
            cost=values.get("cost"),
            duration_ms=values.get("duration_ms"),
        )


class _ImportedSide(NamedTuple):
    name: str
    arm: str | None
    version: events.Version
    evidence: events.Submission
    position: int


def imported_trials(workspace: Workspace, fingerprint: str) -> dict[str, list[ImportedTrial]]:
    """A version's imported trials by case id. A run given for several decisions is listed once."""
    sealed, seen = CaseIndex(workspace.registry.test.cases, sealed=True), set()
    found = defaultdict[str, list[ImportedTrial]](list)
    for side in _sides(workspace):
        evidence = side.evidence
        if evidence.origin != "imported" or side.version.fingerprint != fingerprint:
            continue
        name = (evidence.report, side.arm) if evidence.report else evidence.objects[side.position]
        if name in seen:
            continue
        seen.add(name)
        for case in _run(workspace, side).cases:
            if case.split != "test" and not sealed.find(case):
                found[case.id] += (
                    ImportedTrial(trial, number, f"{side.name} (imported)", side.arm)
                    for number, trial in sorted(case.trials.items())
                )
    return dict(found)


def _sides(workspace: Workspace) -> Iterator[_ImportedSide]:
    """The sides of every event with evidence, but for the final test's."""
    state = workspace.state
    best = state.first_best
    for event in (record.event for record in workspace.records):
        if isinstance(event, events.Initialized) and event.evidence and event.evidence.parent:
            yield _ImportedSide("baseline", None, best, event.evidence, 0)
        elif isinstance(event, events.NoiseRecorded) and event.evidence:
            yield _ImportedSide("noise", "first", best, event.evidence, 0)
            yield _ImportedSide("noise", "second", best, event.evidence, 1)
        elif isinstance(event, events.Judged | events.AttemptRefused):
            candidate = state.candidates[event.candidate_id]
            if isinstance(event, events.AttemptRefused) and candidate.decision:
                continue  # the same results came back, with their gaps filled
            name, staged = purpose_of(event.candidate_id, "validation"), candidate.staged
            yield _ImportedSide(name, "parent", staged.parent, event.evidence, 0)
            yield _ImportedSide(name, "candidate", staged.candidate, event.evidence, 1)
            best = staged.candidate if isinstance(event, events.Accepted) else best


def _run(workspace: Workspace, side: _ImportedSide) -> Run:
    if side.evidence.report:
        runs = runs_behind(workspace, side.evidence)
        return runs[side.position] if runs else Run("report", [])
    return workspace.run(side.evidence.objects[side.position])


def texts_of(
    workspace: Workspace, ids: Collection[str], objective_file: Path | None
) -> tuple[dict[str, KeptCase], list[Notice]]:
    """The texts of train and validation cases, and a warning that says why any is lacking.

    They are as the workspace kept them, or else from the frozen case file.
    """
    kept = {name: case for name, case in workspace.kept_cases().items() if case.split != "test"}
    if all(name in kept for name in ids):
        return kept, []
    if workspace.objective.evaluation is None:
        why = "With imported results, a workspace keeps only hashes of them. See the case file."
        return kept, [_not_kept(why)]
    from skillratchet.experiment.freezing import verified_suite

    try:
        suite = verified_suite(workspace, objective_file)
    except (Refusal, OSError) as error:
        # A refusal of the cases is not passed on, since it may name a sealed one.
        if objective_file and getattr(error, "code", None) not in _ABOUT_CASES:
            raise
        why = (
            "The workspace lacks them, as it does during a first run or if release 0.1.0 wrote "
            "it, and the case file is gone or has changed. If it has moved, give --objective."
        )
        return kept, [_not_kept(why)]
    sealed = CaseIndex(workspace.registry.test.cases, sealed=True)
    wanted = (suite.cases[name] for name in ids if name in suite.cases and name not in kept)
    readable = (case for case in wanted if case.split != "test" and not sealed.find(case.entry()))
    kept |= {case.id: kept_case(case) for case in readable}
    if any(name not in kept for name in ids):
        return kept, [_not_kept("The case file lacks some of the imported cases.")]
    return kept, []


def _not_kept(why: str) -> Notice:
    message = f"Some inputs and expected answers are not shown. {why}"
    return Notice(code="case_text_unavailable", message=message)
