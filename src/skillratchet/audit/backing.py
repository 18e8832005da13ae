"""Checks that the journal's calls support measured results: each verdict, gap and number."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from skillratchet.base.json_text import numbers
from skillratchet.contracts.calls import is_a_pass
from skillratchet.contracts.evaluation import JudgeGrader, OtherGrader, PairwiseGrader, Settings
from skillratchet.contracts.events import Version
from skillratchet.contracts.runs import Run, Trial
from skillratchet.trials.call import OVERALL, CallKey
from skillratchet.trials.graders.grader import Grade
from skillratchet.trials.graders.pairwise import SWAPPED, Preference, preference_in
from skillratchet.trials.length_control import (
    AT_THE_LONG_REPLY,
    LENGTH,
    LOOKS,
    controlled_in_order,
    longer_side,
    look_slot,
)
from skillratchet.trials.pair_judging import agreed, dispute_id
from skillratchet.trials.stored_output import grade_in
from skillratchet.workspace.journal import IndexedCall

GRADING_ROLES = ("grader", "judge")
Pair = tuple[str, int]
"""A case's id and a trial's number."""

_CALL_METRICS = ("score", "tokens", "cost", "duration_ms", "tool_calls")
_PASSES = {"a": (True, False), "b": (False, True), "tie": (True, True)}


class ChargedCalls(NamedTuple):
    """The calls that one agent made for one purpose, such as `c0002 validation`."""

    purpose: str
    agent_fingerprint: str


def key_of(entry: IndexedCall, *slot: object) -> str:
    """The key that this call has if it fills that slot."""
    return CallKey(
        role=entry.role,
        purpose=entry.purpose,
        agent_fingerprint=entry.agent_fingerprint,
        slot=slot,
        case_id=entry.case_id,
        trial=entry.trial,
    ).digest


def pair_of(call: IndexedCall) -> tuple[object, ...]:
    """What the calls of one paired trial share, on both arms and in every role."""
    return call.purpose, call.case_id, call.trial


class CallLog:
    """The calls up to the ledger's next charge, by batch, by pair and by key.

    The ledger does not say which call came just before an event, only which calls each charge
    covers. So an event can rest on any reply that stood between the charges on either side of it.
    """

    def __init__(self) -> None:
        self.batches: dict[ChargedCalls, dict[Pair, list[IndexedCall]]] = {}
        """The agent's calls."""
        self.disputes: dict[str, IndexedCall] = {}
        """By the dispute's id."""
        self.failed_purposes: set[str] = set()
        self._grading: dict[tuple[str, Pair], dict[str, IndexedCall]] = defaultdict(dict)
        self._by_key: dict[str, list[tuple[int, IndexedCall]]] = defaultdict(list)
        self._size = self._start = 0

    def advance(self, entries: Sequence[IndexedCall]) -> None:
        """Take in the calls up to the next charge."""
        self._start = self._size
        for entry in entries:
            self._by_key[entry.key].append((self._size, entry))
            self._size += 1
            pair = entry.case_id or "", entry.trial or 0
            if entry.failed:
                self.failed_purposes.add(entry.purpose)
            if entry.role == "agent":
                batch = ChargedCalls(entry.purpose, entry.agent_fingerprint)
                self.batches.setdefault(batch, {}).setdefault(pair, []).append(entry)
            elif entry.role in GRADING_ROLES:
                self._grading[entry.purpose, pair][entry.key] = entry
            elif entry.role == "dispute":
                self.disputes[entry.reply.shown.get("id", "")] = entry

    def replies(self, key: str) -> list[IndexedCall]:
        """The answers to this call, without any that was taken back before the last charge."""
        history = self._by_key.get(key, [])
        before = [entry for position, entry in history if position < self._start]
        standing = [*before[-1:], *(entry for _, entry in history[len(before) :])]
        return [entry for entry in standing if not entry.failed]

    def was_given_up(self, key: str) -> bool:
        """Whether the call ever failed with no retry after that."""
        history = [entry for _, entry in self._by_key.get(key, [])]
        following = [*(entry.attempt for entry in history[1:]), 0]
        return any(
            entry.failed and attempt <= 1
            for entry, attempt in zip(history, following, strict=False)
        )

    def grading_calls(self, purpose: str, pair: Pair) -> list[IndexedCall]:
        """One entry for each call to a judge or grader about this pair, on either arm."""
        return list(self._grading.get((purpose, pair), {}).values())


class BackedSide(NamedTuple):
    """One arm of a measurement, and the results that the ledger gives for it."""

    version: Version
    label: str
    run: Run
    reused: frozenset[str] = frozenset()
    """Cases whose results were held against the journal when they were first recorded."""


@dataclass(frozen=True, kw_only=True)
class Backing:
    """One batch of calls, as the source of one measurement."""

    log: CallLog
    batch: ChargedCalls
    sides: Sequence[BackedSide]
    grader: Settings | None
    rulings: Mapping[str, Preference]
    is_whole: bool
    """False after an early stop, which leaves the calls that were in flight unused."""
    is_shared: bool
    """Whether the batch can also hold the calls of an earlier best version."""

    def unbacked(self) -> set[str]:
        """The cases whose results the calls contradict, or that were run and then left out."""
        results = [
            {(case.id, n): trial for case in side.run.cases for n, trial in case.trials.items()}
            for side in self.sides
        ]
        recorded = {pair for trials in results for pair in trials}
        wrong = {
            pair
            for pair in recorded
            if not all(pair in trials for trials in results)
            or not self._is_backed(pair, [trials[pair] for trials in results])
        }
        if self.is_whole:
            wrong |= {
                pair
                for pair in self.log.batches.get(self.batch, {}).keys() - recorded
                if self.log.replies(self._key(self.sides[-1], pair))
            }
        return {case_id for case_id, _ in wrong}

    def _key(self, side: BackedSide, pair: Pair) -> str:
        return CallKey(
            role="agent",
            purpose=self.batch.purpose,
            agent_fingerprint=self.batch.agent_fingerprint,
            slot=(side.version.manifest, side.label),
            case_id=pair[0],
            trial=pair[1],
        ).digest

    def _is_backed(self, pair: Pair, trials: list[Trial]) -> bool:
        keys = [self._key(side, pair) for side in self.sides]
        versions = {k: side.version.fingerprint for k, side in zip(keys, self.sides, strict=True)}
        calls = self.log.batches.get(self.batch, {}).get(pair, [])
        own = (call for call in calls if call.key in versions or not self.is_shared)
        if any(versions.get(call.key) != call.skill_fingerprint for call in own):
            return False
        if isinstance(self.grader, PairwiseGrader):
            return self._matches_comparison(pair, keys, trials, len(self.grader.judges))
        if grades := self._after_length_control(pair, keys):
            return all(
                self._is_gap(pair, key)
                if trial.passed is None
                else any(_matches(trial, reply, grade) for reply in self.log.replies(key))
                for key, trial, grade in zip(keys, trials, grades, strict=True)
            )
        return all(
            pair[0] in side.reused or self._matches_grade(pair, key, trial)
            for side, key, trial in zip(self.sides, keys, trials, strict=True)
        )

    def _after_length_control(self, pair: Pair, keys: list[str]) -> Sequence[Grade]:
        """Both grades, recomputed from the judges' calls. Empty if the control did not apply."""
        if len(keys) != 2 or len(self.log.grading_calls(self.batch.purpose, pair)) <= len(keys):
            return ()
        answers = [reply for key in keys for reply in self.log.replies(key)[-1:]]
        verdicts = [call for key in keys for call in self._grading_verdicts(pair, key)[-1:]]
        grades = [grade for call in verdicts if (grade := grade_in(call.reply))]
        if len(answers) != 2 or len(grades) != 2:
            return ()
        if (longer := longer_side([answer.reply.output for answer in answers])) is None:
            return ()
        looks = {
            look: [
                criterion
                for check in range(len(grades[0].criteria))
                for call in self._verdicts(pair, *look_slot(keys[side], look, check))[-1:]
                if call.attempt
                for criterion in call.reply.criteria or []
            ]
            for look in LOOKS
            for side in [longer if look in AT_THE_LONG_REPLY else 1 - longer]
        }
        return controlled_in_order(grades, longer, looks) if any(looks.values()) else ()

    def _grading_verdicts(self, pair: Pair, key: str) -> list[IndexedCall]:
        """The calls that graded the agent's call `key`.

        A trial that has its verdict can still be given up, when a later look keeps breaking.
        """
        verdicts = [verdict for verdict in self._verdicts(pair, key) if verdict.attempt]
        return verdicts + self._overall_grades(pair, key)

    def _is_gap(self, pair: Pair, key: str) -> bool:
        """Whether this call, or one that was to grade the pair, failed for good."""
        grading = self.log.grading_calls(self.batch.purpose, pair)
        return any(map(self.log.was_given_up, (key, *(entry.key for entry in grading))))

    def _matches_grade(self, pair: Pair, key: str, trial: Trial) -> bool:
        if trial.passed is None:
            return self._is_gap(pair, key)
        return any(
            _matches(trial, reply, grade)
            for reply in self.log.replies(key)
            for grade in self._grades(pair, key, reply, trial)
        )

    def _grades(self, pair: Pair, key: str, reply: IndexedCall, claimed: Trial) -> Iterator[Grade]:
        """Each grade that the journal allows for this reply of the agent's."""
        if not reply.attempt and not self.log.was_given_up(key):
            return
        verdicts = self._grading_verdicts(pair, key)
        yield from filter(None, map(_grade_in, [reply] if reply.passed is not None else verdicts))
        if reply.passed is not None or verdicts:
            return
        if isinstance(self.grader, OtherGrader):
            # On a resumed night, a plug-in may grade a stored output with no call to show for it.
            yield Grade(passed=bool(claimed.passed), score=claimed.values.get("score"))
        elif (
            isinstance(self.grader, JudgeGrader)
            and not self.grader.rubric
            and not self.log.grading_calls(self.batch.purpose, pair)
        ):
            # Release 0.1.0 could keep no grade for a case with no rubric, which has no judge.
            yield Grade(passed=True)

    def _verdicts(self, pair: Pair, *slot: object) -> list[IndexedCall]:
        """The answers to the grading calls about this pair that fill this slot."""
        calls = self.log.grading_calls(self.batch.purpose, pair)
        keys = (call.key for call in calls if call.key == key_of(call, *slot))
        return [verdict for key in keys for verdict in self.log.replies(key)]

    def _overall_grades(self, pair: Pair, key: str) -> list[IndexedCall]:
        """The overall grades that their checks' calls support, or that fail a broken grading."""
        grades = []
        for overall in self._verdicts(pair, key, OVERALL):
            criteria = overall.reply.criteria or []
            parts = [self._verdicts(pair, key, position) for position in range(len(criteria))]
            said = [{call.passed for call in calls if call.attempt} for calls in parts if calls]
            if not criteria:
                is_sound = not overall.passed and self._is_gap(pair, key)
            elif overall.passed:
                unmet = sum(not criterion.met for criterion in criteria)
                failed = sum(True not in each for each in said)
                is_sound = is_a_pass(criteria) and bool(said) and failed <= unmet
            else:
                is_sound = not is_a_pass(criteria)
            if is_sound:
                grades.append(overall)
        return grades

    def _matches_comparison(
        self, pair: Pair, keys: list[str], trials: list[Trial], judges: int
    ) -> bool:
        sides = list(zip(keys, trials, strict=True))
        if any(trial.passed is None for trial in trials):
            return all(self._is_gap(pair, key) for key, trial in sides if trial.passed is None)
        fitting = (
            [reply for reply in self.log.replies(key) if _has_values(trial, reply, None)]
            for key, trial in sides
        )
        claimed = tuple(trial.passed for trial in trials)
        return any(claimed in self._outcomes(pair, keys, two, judges) for two in product(*fitting))

    def _outcomes(
        self, pair: Pair, keys: list[str], replies: Sequence[IndexedCall], judges: int
    ) -> set[tuple[bool, ...]]:
        """Which arms can have passed. An output passes until it loses to the other."""
        alone = tuple(
            reply.passed is not False and not self._overall_grades(pair, reply.key)
            for reply in replies
        )
        if not all(alone):
            return {alone}
        ballots, again = (
            [self._votes(pair, keys, n, step, *control) for n in range(judges) for step in (1, -1)]
            for control in ((), (LENGTH,))
        )
        if all(again):
            return {_PASSES[agreed(set.union(*again))]}
        outputs = [call.reply.output for call in replies]
        are_alike = outputs[0] == outputs[1] or self._verdicts(pair, keys, "identical")
        winners: set[Preference] = {"tie"} if are_alike else set()
        if all(ballots):
            winners |= set.intersection(*ballots)
            if len(set.union(*ballots)) > 1:
                winners.update(self._after_a_dispute(keys, outputs))
        return {_PASSES[winner] for winner in winners}

    def _votes(
        self, pair: Pair, keys: list[str], position: int, step: int, *control: str
    ) -> set[Preference]:
        """What one judge said, with the outputs in order or swapped."""
        said = {
            preference_in(_grade_in(call), call.reply.output)
            for call in self._verdicts(pair, keys, position, step, *control)
        }
        return said if step == 1 else {SWAPPED[vote] for vote in said}

    def _after_a_dispute(self, keys: list[str], outputs: list[str]) -> Iterator[Preference]:
        """The possible winners where the judges disagreed.

        An open dispute is a tie, or in an early stop a win for the candidate. A ruling settles it.
        """
        yield "tie"
        if not self.is_whole:
            yield "b"
        name = dispute_id(keys)
        if ruling := self.rulings.get(name):
            dispute = self.log.disputes.get(name)
            shown_first = dispute.reply.shown.get("a") if dispute else None
            if shown_first != outputs[1] or shown_first == outputs[0]:
                yield ruling
            if shown_first != outputs[0] or shown_first == outputs[1]:
                yield SWAPPED[ruling]


def _grade_in(reply: IndexedCall) -> Grade | None:
    return None if reply.passed is None else Grade(passed=reply.passed, score=reply.score)


def _matches(trial: Trial, reply: IndexedCall, grade: Grade) -> bool:
    score = grade.passed if grade.score is None else grade.score
    return grade.passed == trial.passed and _has_values(trial, reply, score)


def _has_values(trial: Trial, reply: IndexedCall, score: float | None) -> bool:
    """Whether the trial's metrics are those of the call.

    Which skills a case forbids is not stored, so a collision only needs some skill named.
    """
    expected = numbers(
        score=score,
        tokens=reply.tokens,
        cost=reply.cost,
        duration_ms=reply.duration_ms,
        tool_calls=reply.tool_calls,
    )
    if trial.values.get("collision") and not (reply.selected_skill or reply.skills_used):
        return False
    further = reply.reply.values or {} if reply.has_values else {}
    if any(trial.values.get(name) != value for name, value in further.items()):
        return False
    return all(trial.values.get(name) == expected.get(name) for name in _CALL_METRICS)
