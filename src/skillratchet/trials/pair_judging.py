"""Judging the two outputs of a pair: pairwise preferences, and regrading at one length."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from skillratchet.agents.interface import AgentOutput
from skillratchet.agents.kinds import AGENTS
from skillratchet.base.canonical import canonical, sha256
from skillratchet.contracts.calls import Criterion
from skillratchet.contracts.nights import Dispute
from skillratchet.contracts.runs import Trial
from skillratchet.trials import grading, length_control
from skillratchet.trials.arms import TrialPair, TrialSpec, coin
from skillratchet.trials.call import CallKey, CallResult, UnusableOutputError
from skillratchet.trials.call_cache import CallCache
from skillratchet.trials.folder_changes import files_left
from skillratchet.trials.graders.grader import Grade, GradingCall
from skillratchet.trials.graders.pairwise import SWAPPED, PairwiseJudges, Preference, preference_in
from skillratchet.trials.graders.rubric_judge import as_one_text
from skillratchet.trials.grading import TrialGrader, judged_answer_in, pair_of
from skillratchet.trials.jobs import Files
from skillratchet.trials.length_control import LENGTH, Look, excerpt, lengthened, longer_side
from skillratchet.trials.scheduler import Routine, make, together

Graded = tuple[CallResult, CallResult]
"""An agent's call, and the result that holds its grade."""


@dataclass(frozen=True)
class _JudgedSide:
    """One side of a pair, as its judges are shown it."""

    output: AgentOutput
    files: Files
    """Those that it added or changed."""
    is_complete: bool
    """Whether this is all that the agent gave."""

    @staticmethod
    def of(spec: TrialSpec, answer: CallResult, folder: Path) -> "_JudgedSide":
        output = answer.original or answer.output
        files: Files = files_left(output.files or [], folder)
        has_all = all(change.whole or change.path in files for change in output.files or [])
        output = _as_shown(spec, output, files)
        if not spec.suite.grades_as_released:
            files = spec.blindfold.files(files)
        return _JudgedSide(output, files, has_all and answer.original is not None)

    def with_text(self, text: str) -> "_JudgedSide":
        return replace(self, output=self.output.model_copy(update={"text": text}))


_BLANK_SIDES = [_JudgedSide(AgentOutput(), {}, is_complete=True)] * 2


class PairwiseComparison:
    """The judges' votes on one pair. `specs` are the parent's trial and the candidate's."""

    def __init__(
        self, grader: PairwiseJudges, cache: CallCache, specs: Sequence[TrialSpec]
    ) -> None:
        self._grader, self._cache, self._specs = grader, cache, specs
        self._suite, self._case = specs[0].suite, specs[0].case
        self._keys = [spec.key for spec in specs]
        self._digests = [key.digest for key in self._keys]
        self._base = replace(self._keys[0], skill_fingerprint=None)
        self._identical = replace(self._base, role="grader", slot=(self._digests, "identical"))

    def unjudged_calls(self) -> list[CallKey]:
        """The calls to make again, because judges must yet see an output that was not kept whole.

        Any votes on those outputs come first, so that they go before the outputs do.
        """
        answers = [self._cache.get(key) for key in self._keys]
        lost = [key for key, a in zip(self._keys, answers, strict=True) if a and not _is_whole(a)]
        if not lost or self._cache.get(self._identical) or any(a and a.grade for a in answers):
            return []
        votes = [key for key, _, _ in self._questions(_BLANK_SIDES)]
        cast = [key for key in votes if self._cache.get(key)]
        return [] if cast == votes else [*cast, *lost]

    def keys(self) -> list[CallKey]:
        """Every key under which something about this pair can be stored."""
        questions = (*self._questions(_BLANK_SIDES, LENGTH), *self._questions(_BLANK_SIDES))
        return [self._identical, *(key for key, _, _ in questions)]

    def decide(
        self,
        pair: TrialPair,
        answers: Sequence[CallResult],
        folders: Sequence[Path],
        rulings: Mapping[str, Preference],
    ) -> Routine[TrialPair]:
        """The pair with its loser failed or, if the judges disagree, with a dispute."""
        sides = [_JudgedSide.of(*each) for each in zip(self._specs, answers, folders, strict=True)]
        if self._are_identical(sides):
            return pair
        replies = yield from together(self._vote(*each) for each in self._questions(sides))
        if gap := _gap(pair, replies):
            return gap
        votes = _votes_in(replies)
        texts = [answer.output.dialogue for answer in answers]
        if votes == {"b"} and not self._suite.grades_as_released and longer_side(texts) == 1:
            return (yield from self._after_control(pair, sides, replies))
        if len(votes) == 1:
            return pair.won_by(votes.pop())
        name, in_order = dispute_id(self._digests), coin(self._suite, "shown", self._digests)
        if ruling := rulings.get(name):
            return pair.won_by(ruling if in_order else SWAPPED[ruling])
        stored = [_as_shown(s, a.output, {}) for s, a in zip(self._specs, answers, strict=True)]
        a, b = map(as_one_text, stored[:: 1 if in_order else -1])
        case = self._case
        return replace(pair, dispute=Dispute(id=name, case_id=case.id, input=case.input, a=a, b=b))

    def _after_control(
        self, pair: TrialPair, sides: Sequence[_JudgedSide], first: Sequence[CallResult]
    ) -> Routine[TrialPair]:
        """The judges vote again with the two replies at one length, and that vote counts.

        It can be a loss, or else chance wins would have no chance losses to set against them. So
        the parent's reply is never cut, as a poor cut could then pass for the candidate's gain.
        """
        parent, candidate = sides
        evidence = [reply.grade.feedback for reply in first if reply.grade]
        text = excerpt(candidate.output.text, parent.output.text, evidence)
        evened = [parent.with_text(lengthened(parent.output.text, text)), candidate.with_text(text)]
        questions = self._questions(evened, LENGTH)
        replies = yield from together(self._vote(*each) for each in questions)
        if gap := _gap(pair, replies):
            return gap
        winner = agreed(_votes_in(replies))
        return replace(pair.won_by(winner), survived_length=winner == "b")

    def _are_identical(self, sides: Sequence[_JudgedSide]) -> bool:
        """The stored outputs do not tell what the judges would see, so equal ones are noted."""
        if not all(side.is_complete for side in sides):
            return self._cache.get(self._identical) is not None
        one, other = (
            (s.output.text, s.output.tool_calls, s.output.observations, s.output.files, s.files)
            for s in sides
        )
        are_kept_whole = all((kept := self._cache.get(k)) and _is_whole(kept) for k in self._keys)
        is_evident = are_kept_whole and self._suite.grades_as_released
        if one == other and not is_evident and not self._cache.get(self._identical):
            self._cache.put(self._identical, AgentOutput(log="The two outputs are identical."))
        return one == other

    def _questions(
        self, sides: Sequence[_JudgedSide], *control: str
    ) -> Iterator[tuple[CallKey, GradingCall, Files]]:
        """For each judge: the outputs in order, then swapped, with the files for its folder."""
        given = self._suite.files_of(self._case)
        for position, judge in enumerate(self._grader.agents()):
            for step in (1, -1):
                a, b = sides[::step]
                shown, as_released = [a.output, b.output], self._suite.grades_as_released
                call = self._grader.comparison(
                    judge, self._case, given, shown, as_released=as_released
                )
                slot = self._digests, position, step, *control
                key = self._base.for_grading(call.role, judge, *slot)
                named = (("a", a.files), ("b", b.files), ("task", given))
                yield key, call, {f"{n}/{p}": file for n, fs in named for p, file in fs.items()}

    def _vote(self, key: CallKey, asked: GradingCall, files: Files) -> Routine[CallResult]:
        if vote := self._cache.get(key):
            return vote
        call = grading.call_for(self._suite, key, asked)
        if AGENTS.load(asked.agent.kind).has_tools:
            call = replace(call, job=replace(call.job, files=files))
        return (yield from make(call))


def pair_after_control(
    graders: Sequence[TrialGrader], results: Sequence[Graded]
) -> Routine[TrialPair]:
    """The pair as it was graded, unless a judge told apart replies of very different lengths."""
    specs = [grader.spec for grader in graders]
    pair, suite = pair_of(specs, results), specs[0].suite
    if len(specs) != 2 or pair.is_gap or suite.grades_as_released:
        return pair
    if not suite.judge_calls(pair.case):
        return pair
    longer = longer_side([answer.output.dialogue for answer, _ in results])
    if longer is None:
        return pair
    step = 1 if longer == 0 else -1
    long, short = (verdict.grade for _, verdict in results[::step])
    assert long and short
    try:
        answers = [answer for answer, _ in results[::step]]
        looks = yield from _take_looks(graders[::step], answers, long, short)
    except UnusableOutputError as problem:
        return replace(pair, trials=[Trial(None, f"grader: {problem}")] * 2)
    grades, settled = length_control.controlled_in_order((long, short)[::step], longer, looks), []
    for grader, (answer, verdict), grade in zip(graders, results, grades, strict=True):
        key = length_control.controlled_key(grader.spec.key)
        if grade != (grader.cache.get(key) or verdict).grade:
            grader.cache.put(key, AgentOutput(), grade)
        settled.append((answer, replace(verdict, grade=grade)))
    survived = length_control.has_survived(long, short, looks)
    return replace(pair_of(specs, settled), survived_length=survived)


def dispute_id(keys: Sequence[str]) -> str:
    """`keys` are those of the pair's two calls, in order."""
    return sha256(canonical(keys))[:10]


def _as_shown(spec: TrialSpec, output: AgentOutput, left: Files) -> AgentOutput:
    if spec.suite.grades_as_released:
        return output.model_copy(update={"observations": None})
    return spec.blindfold.output(judged_answer_in(spec, output), left)


def _is_whole(answer: CallResult) -> bool:
    return answer.original is not None and all(c.whole for c in answer.output.files or [])


def agreed(votes: set[Preference]) -> Preference:
    """The outcome of the votes on a reply that was cut down. No person is asked to rule on it."""
    return next(iter(votes)) if len(votes) == 1 else "tie"


def _gap(pair: TrialPair, replies: Sequence[CallResult]) -> TrialPair | None:
    """The pair with no verdicts, if any judge's call failed."""
    error = next((reply.output.error for reply in replies if reply.output.error), None)
    return replace(pair, trials=[Trial(None, f"judge: {error}")] * 2) if error else None


def _votes_in(replies: Sequence[CallResult]) -> set[Preference]:
    """The distinct votes. Every second one was cast with the outputs swapped."""
    said = [preference_in(reply.grade, reply.output.text) for reply in replies]
    return {*said[0::2], *(SWAPPED[vote] for vote in said[1::2])}


def _take_looks(
    graders: Sequence[TrialGrader], answers: Sequence[CallResult], long: Grade, short: Grade
) -> Routine[dict[Look, list[Criterion]]]:
    """The long reply comes first in each. Raises UnusableOutputError where no verdict came."""
    checks = graders[0].judged_criteria(long)
    judged = set[str]().union(*checks.values())
    doubted = [long.criteria[n] for n in length_control.in_doubt(long, short, judged)]
    texts, looks = [criterion.text for criterion in doubted], dict[Look, list[Criterion]]()
    replies = [judged_answer_in(graders[0].spec, answer.output).text for answer in answers]
    while look := length_control.next_look(long, short, judged, looks):
        side, looks[look] = 0 if look in length_control.AT_THE_LONG_REPLY else 1, []
        quoting = (*doubted, *looks.get("whole", ()))
        cut = partial(
            excerpt,
            other=replies[1],
            evidence=[each.reason for each in quoting if each.met and each.text in texts],
            asked=[*texts, graders[0].spec.case.expected],
        )
        shown: Callable[[str], str] = cut if look == "cut" else str
        if side == 1:
            rival = cut(replies[0])
            shown = partial(length_control.short_as_shown, cut=rival, doubted=texts, looks=looks)
        for position in (n for n, own in checks.items() if own.intersection(texts)):
            result = yield from graders[side].judge_again(answers[side], look, position, shown)
            if result.grade is None:
                raise UnusableOutputError(str(result.output.error))
            looks[look] += result.grade.criteria
    return looks
