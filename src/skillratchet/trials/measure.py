"""`measure()`: the one way to run arms on cases.

`check`, `start`'s trial, the screen, validation, the final test, the pool and `ablate` all call it.
The runner makes and retries the calls. This module decides what follows when those give no verdict
or no signal, and reports the progress.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, product
from typing import NamedTuple

from skillratchet.agents.interface import AgentOutput
from skillratchet.base.errors import Refusal
from skillratchet.contracts.calls import FINAL_TEST
from skillratchet.contracts.cases import Case
from skillratchet.contracts.runs import Trial
from skillratchet.trials.arms import GIVEN_UP, Arm, TrialPair, TrialSpec
from skillratchet.trials.graders.grader import Grade
from skillratchet.trials.graders.pairwise import Preference
from skillratchet.trials.grading import TIMED_OUT
from skillratchet.trials.outages import (
    NO_SIGNAL,
    PAIRS_TO_TELL,
    TRIES,
    OutageError,
    Signal,
    Silence,
    described,
    shows_a_broken_agent,
)
from skillratchet.trials.runner import Runner
from skillratchet.trials.suite import EvalSuite

TRAIN = "train"
"""The purpose of the one trial of each train case that a version gets."""
_HUNG_FROM_THE_START, _HUNG_IN_A_ROW = 8, 16
_CASES_FOR_EACH_GIVEN_UP = 10


class TrialRow(NamedTuple):
    """One trial of one case, on one arm or two."""

    case: Case
    number: int
    arms: Sequence[Arm]


class ProgressStep(NamedTuple):
    """A longer step that a measurement is part of, as listeners are told of it."""

    label: str
    done: int
    total: int


@dataclass(frozen=True, kw_only=True)
class MeasurePlan:
    purpose: str
    """Part of each call's key, so calls are reused only within one purpose."""
    enough: Callable[[list[TrialPair]], bool] = lambda _: False
    """Asked after each pair, with all so far, whether to stop."""
    tolerated: int | None = None
    """How many pairs may have no verdict before that is an outage. By default, the harness's."""
    gives_up_cases: bool = False
    """Whether to fail a trial that keeps breaking while other calls are answered. Otherwise one
    such case would stop every night at the same place."""
    control: Arm | None = None
    """A version that should work. If it runs where the rows broke, their gaps are kept as gaps,"""
    blame: Callable[[OutageError], bool] = lambda _: False
    """unless this finds the cause among the arms. Then the measurement is abandoned."""
    explain: Callable[[OutageError], Refusal] | None = None
    """Turns an outage into a refusal. Without it, the OutageError is raised."""
    step: ProgressStep | None = None


@dataclass(frozen=True, kw_only=True)
class Harness:
    """A runner and the suite that it runs. An experiment's `Evaluator` is one."""

    runner: Runner
    suite: EvalSuite

    @property
    def tolerated(self) -> int:
        return 0

    def rulings(self) -> Mapping[str, Preference]:
        """What people ruled where judges disagreed, by the dispute's id."""
        return {}

    def keep_cases(self, cases: Iterable[Case]) -> None:
        """Store the texts of cases that are run. Only a workspace does."""

    def signal(self) -> Signal:
        """What the journal has shown to work so far."""
        cache = self.runner.cache
        return Signal(
            skill=self.suite.skill_name,
            has_passed=cache.has_passed(),
            has_loaded=cache.has_loaded_the_skill(),
        )

    def rows(
        self, arms: Sequence[Arm], cases: Iterable[Case], numbers: Sequence[int] = ()
    ) -> list[TrialRow]:
        """Each case's trials in turn: those in `numbers`, or else as many as the suite asks for."""
        numbers = numbers or range(1, self.suite.evaluation.trials + 1)
        return [TrialRow(case, number, arms) for case, number in product(cases, numbers)]

    def spec(self, purpose: str, arm: Arm, case: Case, number: int = 1) -> TrialSpec:
        return TrialSpec(suite=self.suite, purpose=purpose, arm=arm, case=case, number=number)

    def specs(self, purpose: str, row: TrialRow) -> list[TrialSpec]:
        return [self.spec(purpose, arm, row.case, row.number) for arm in row.arms]


def measure(harness: Harness, rows: Sequence[TrialRow], plan: MeasurePlan) -> list[TrialPair]:
    """Each row's results in order, up to where the plan has enough. Empty if it was abandoned.

    Raises OutOfBudgetError at a cap, and OutageError at an outage that the plan cannot get past.
    """
    harness.keep_cases(row.case for row in rows if row.case.split != "test")
    breakages = Counter[tuple[str, int]]()
    while True:
        try:
            pairs = _run(harness, rows, plan)
            break
        except OutageError as outage:
            gap = outage.gaps[-1]
            if plan.gives_up_cases and _is_the_cases_fault(harness, rows, plan.purpose, outage):
                breakages[gap.case.id, gap.number] += 1
                if breakages[gap.case.id, gap.number] == TRIES:
                    _give_up(harness, plan.purpose, rows[0].arms, gap)
                if breakages[gap.case.id, gap.number] <= TRIES:
                    continue
            probe = f"{plan.purpose} probe"
            if plan.control and outage.pairs and answers(harness, probe, plan.control, gap.case):
                if plan.blame(outage):
                    return []
                plan = replace(plan, tolerated=len(rows), control=None)
                continue
            if plan.explain:
                raise plan.explain(outage) from None
            raise
    if plan.purpose == FINAL_TEST:  # only now is it spent, with every call made
        harness.keep_cases(row.case for row in rows)
    harness.runner.cautions.note(plan.purpose, pairs)
    return pairs


def _run(harness: Harness, rows: Sequence[TrialRow], plan: MeasurePlan) -> list[TrialPair]:
    """One pass over the rows. Whatever is cached takes no call."""
    runner, gaps = harness.runner, list[TrialPair]()
    tolerated = harness.tolerated if plan.tolerated is None else plan.tolerated
    specs = [harness.specs(plan.purpose, row) for row in rows]
    label, done, total = plan.step or ProgressStep(plan.purpose, 0, len(rows))

    def is_over(pairs: list[TrialPair]) -> bool:
        runner.listener.advance(label, done + len(pairs), max(total, done + len(rows)))
        if shows_a_broken_agent(pairs[-1]):
            return True
        if pairs[-1].is_gap:
            gaps.append(pairs[-1])
        return len(gaps) > tolerated or bool(_hung(pairs)) or plan.enough(pairs)

    if not done:
        runner.listener.note_step(label, total)
    pairs = runner.run_pairs(harness.suite, specs, is_over, harness.rulings())
    if pairs and shows_a_broken_agent(pairs[-1]):
        raise OutageError(pairs[-1:])
    if hung := _hung(pairs):
        cause = "every call ran out of time, on both sides"
        for spec in chain.from_iterable(specs[len(pairs) - len(hung) : len(pairs)]):
            runner.cache.take_back(spec.key, cause)
        raise OutageError([replace(pair, trials=[Trial(None, cause)] * 2) for pair in hung])
    if len(gaps) > tolerated or (pairs and len(gaps) == len(pairs)):
        raise OutageError(gaps, pairs)
    retries = (runner.cache.retries(row[-1].key) for row in specs)
    return [replace(pair, retries=n) for pair, n in zip(pairs, retries, strict=False)]


def _hung(pairs: list[TrialPair]) -> list[TrialPair]:
    """A slow case fails its task. A run of pairs in which nothing ever finishes is a dead agent."""
    latest = pairs[-_HUNG_IN_A_ROW:]
    all_hung = all(pair.timed_out and len(pair.trials) > 1 for pair in latest)
    return latest if all_hung and len(latest) >= _HUNG_FROM_THE_START else []


def answers(harness: Harness, purpose: str, arm: Arm, case: Case) -> bool:
    """Whether a fresh call gets a verdict. The agent may have died since its last one."""
    probe = replace(arm, label=f"probe {harness.runner.cache.size}", reused={})
    try:
        _run(harness, [TrialRow(case, 1, [probe])], MeasurePlan(purpose=purpose, tolerated=0))
    except OutageError:
        return False
    return True


def _is_the_cases_fault(
    harness: Harness, rows: Sequence[TrialRow], purpose: str, outage: OutageError
) -> bool:
    """Whether the provider or a grader fails on this one case, and is not simply down."""
    gap, parent, is_final = outage.gaps[-1], rows[0].arms[0], purpose == FINAL_TEST
    if not outage.pairs or parent.guest or not _may_be_scored(gap):
        return False
    probe = "probe" if is_final else f"{purpose} probe"
    if gap.trials[0].passed is not None:
        # A candidate that alone breaks is withdrawn. In the final test it is too late for that.
        return is_final and answers(harness, probe, parent, gap.case)
    cases = {row.case.id: row.case for row in rows}
    given_up = {pair.case.id for pair in outage.pairs if any(r.given_up for r in pair.remarks)}
    if len(given_up | {gap.case.id}) > max(1, len(cases) // _CASES_FOR_EACH_GIVEN_UP):
        return False
    broken = given_up | {pair.case.id for pair in outage.gaps}
    other = next((case for name, case in cases.items() if name not in broken), None)
    return other is not None and answers(harness, probe, parent, other)


def _may_be_scored(gap: TrialPair) -> bool:
    """Never a denial that we caused, nor a time-out that the objective calls infrastructure."""
    sides = zip(reversed(gap.trials), reversed(gap.remarks), strict=False)
    return not any(
        trial.passed is None and (remarks.denied or trial.error == TIMED_OUT)
        for trial, remarks in sides
    )


def _give_up(harness: Harness, purpose: str, arms: Sequence[Arm], gap: TrialPair) -> None:
    cache = harness.runner.cache
    for arm, trial in zip(arms, gap.trials, strict=True):
        if trial.passed is None:
            key = harness.spec(purpose, arm, gap.case, gap.number).key
            grade = Grade(passed=False, feedback=f"It broke {TRIES} times running: {trial.error}")
            cache.put(key.overall if cache.get(key) else key, AgentOutput(log=GIVEN_UP), grade)


def look_for_a_pass(harness: Harness, control: Arm) -> None:
    """Run train cases until one passes. Where all else failed, that shows that the set-up works."""

    def has_passed(pairs: list[TrialPair]) -> bool:
        return bool(pairs[-1].trials[0].passed)

    rows = harness.rows([control], harness.suite.split("train")[:PAIRS_TO_TELL], [1])
    with suppress(OutageError):
        measure(harness, rows, MeasurePlan(purpose=TRAIN, enough=has_passed))


def set_aside(
    harness: Harness,
    rows: Mapping[str, Iterable[TrialRow]],
    silence: Silence,
    pairs: Sequence[TrialPair],
    advice: str,
    **details: str,
) -> Refusal:
    """The refusal for `pairs` that gave no signal.

    `rows` has, by purpose, the trials that met the same fault. Their calls are taken back, so that
    they do not count once it is mended.
    """
    for purpose, own in rows.items():
        for row in own:
            harness.runner.take_back(harness.specs(purpose, row), NO_SIGNAL)
    return Refusal("no_signal", described(silence, pairs), advice, cause=silence, **details)
