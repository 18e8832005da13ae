"""The runner: it makes calls and grades trials, from the cache where it can.

It needs no experiment. `measure` gives it trials, and `verify` gives it routines of its own.
`Runner._trial` is the whole flow of one agent call.
"""

import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import TypeVar

from skillratchet.agents.interface import AgentOutput
from skillratchet.contracts.calls import Listener, Options
from skillratchet.trials import grading
from skillratchet.trials.arms import TrialPair, TrialSpec, coin
from skillratchet.trials.batches import Batches
from skillratchet.trials.budget import Budget, caps_of
from skillratchet.trials.call import Call, CallResult, UnusableOutputError
from skillratchet.trials.call_cache import CallCache
from skillratchet.trials.cautions import Cautions
from skillratchet.trials.crashes import triaged
from skillratchet.trials.executors import Executor, on_threads
from skillratchet.trials.graders.grader import Grade
from skillratchet.trials.graders.pairwise import PairwiseJudges, Preference
from skillratchet.trials.jobs import discard, temporary_folder
from skillratchet.trials.pair_judging import PairwiseComparison, pair_after_control
from skillratchet.trials.progress import ProgressStream
from skillratchet.trials.retries import RetryPolicy
from skillratchet.trials.scheduler import Routine, Scheduler, make, together
from skillratchet.trials.suite import EvalSuite

T = TypeVar("T")
_NOT_KEPT = "it was not graded, and what the grader must see of it was not kept"


@dataclass(frozen=True, kw_only=True)
class Runner:
    executor: Executor
    policy: RetryPolicy
    cache: CallCache
    budget: Budget
    listener: ProgressStream
    scratch: Path
    """Holds each trial's folder until the trial is graded."""
    cautions: Cautions = field(default_factory=Cautions)

    def run(
        self, routines: Iterable[Routine[T]], enough: Callable[[list[T]], bool] = lambda _: False
    ) -> list[T]:
        """Their results in order, up to the one at which `enough` says to stop."""
        scheduler = Scheduler[T](self.executor, self.cache, self.budget, self.policy, self.listener)
        return scheduler.run(routines, enough)

    def run_step(self, label: str, routines: Sequence[Routine[T]]) -> list[T]:
        """As `run`, while the listener is told how many have ended."""
        total, ended = len(routines), count(1)

        def reported(routine: Routine[T]) -> Routine[T]:
            result = yield from routine
            self.listener.advance(label, next(ended), total)
            return result

        self.listener.note_step(label, total)
        return self.run(map(reported, routines))

    def ask(self, call: Call) -> AgentOutput:
        """What one call really said. It is made again if the cache could not keep that whole."""
        result = self.cache.get(call.key)
        if result is None or result.original is None:
            [result] = self.run([make(call)])
        return result.output if result.output.error else result.original or result.output

    def run_pairs(
        self,
        suite: EvalSuite,
        rows: Sequence[list[TrialSpec]],
        is_over: Callable[[list[TrialPair]], bool],
        rulings: Mapping[str, Preference],
    ) -> list[TrialPair]:
        """Run and grade each row, which is one case and trial on each arm. See `measure`."""
        if not (settings := suite.evaluation.suite):
            return self.run((self._pair(row, rulings) for row in rows), is_over)
        batches = Batches(settings, self.policy, self.cache, self.budget, self.cautions)
        return batches.run(rows, is_over)

    def result_of(self, spec: TrialSpec) -> tuple[AgentOutput, Grade | None]:
        """What is stored of a trial that has been run: its output, and its whole grade."""
        answer = self.cache.get(spec.key)
        stored = chain([answer], map(self.cache.get, grading.grading_keys(spec)))
        grade = next((result.grade for result in stored if result and result.grade), None)
        return answer.output if answer else AgentOutput(), grade

    def take_back(self, specs: Sequence[TrialSpec], why: str) -> None:
        """Forget one pair's calls and grades, so that it is run afresh when it is next needed."""
        keys = [key for spec in specs for key in grading.look_keys(spec)]
        keys += [key for spec in specs for key in (*grading.grading_keys(spec), spec.key)]
        if comparison := self._comparison(specs):
            keys[:0] = comparison.keys()
        for key in keys:
            if self.cache.get(key):
                self.cache.take_back(key, why)

    def _comparison(self, specs: Sequence[TrialSpec]) -> PairwiseComparison | None:
        if isinstance(grader := specs[0].suite.grader, PairwiseJudges) and len(specs) == 2:
            return PairwiseComparison(grader, self.cache, specs)
        return None

    def _pair(
        self, specs: list[TrialSpec], rulings: Mapping[str, Preference]
    ) -> Routine[TrialPair]:
        """One case and trial on each arm. Their folders live until the whole pair is graded."""
        first = specs[0]
        suite, case, number = first.suite, first.case, first.number
        if earlier := first.arm.reused.get(case.id, {}).get(number):
            rest = yield from self._pair(specs[1:], rulings)
            known = rest.routing_known or "collision" in earlier.values
            return replace(rest, trials=[earlier, *rest.trials], routing_known=known)
        if comparison := self._comparison(specs):
            for key in comparison.unjudged_calls():
                self.cache.take_back(key, _NOT_KEPT)
        # Which arm goes first is a seeded coin, so that drift and load favour neither.
        step = 1 if coin(suite, "order", first.purpose, case.id, number) else -1
        with ExitStack() as stack:
            folders = [stack.enter_context(self.trial_folder()) for _ in specs]
            graders = [
                grading.TrialGrader(spec, folder, self.cache)
                for spec, folder in zip(specs, folders, strict=True)
            ]
            results = yield from together(
                self._trial(graders[side], later=len(specs) - position)
                for position, side in enumerate(range(len(specs))[::step], 1)
            )
            answers = [answer for answer, _ in results[::step]]
            pair = yield from pair_after_control(graders, results[::step])
            if comparison and all(trial.passed for trial in pair.trials):
                return (yield from comparison.decide(pair, answers, folders, rulings))
            return pair

    def _trial(
        self, grader: grading.TrialGrader, later: int
    ) -> Routine[tuple[CallResult, CallResult]]:
        """The whole flow of one agent call. It gives that call, and the result with its grade.

        `later` is how many arms of its pair start after it.
        """
        # 1. Take the call from the cache, or make it. A worker fills `folder` and runs the agent.
        #    Graders that need no call grade the output then, before it is stored.
        spec, folder = grader.spec, grader.folder
        triage = partial(triaged, on_timeout=spec.suite.evaluation.on_timeout)
        follow_ups = self._follow_ups(spec, later)
        call = Call(spec.key, spec.job(folder), grader.at_once, follow_ups, triage)
        if (answer := self.cache.trial(spec.key)) is None:
            answer = yield from make(call)
        elif not (answer.output.crashed or answer.output.timed_out):
            self.executor.witnesses.note(call)
        if answer.output.error is not None or answer.grade:
            return answer, answer
        try:
            # 2. Otherwise make the calls to judges and programs, while the folder is still there.
            return answer, (yield from grader.verdict(answer))
        except grading.NotKeptError:
            # 3. If a pause lost some of what they must see, the trial starts again.
            self.take_back([spec], _NOT_KEPT)
            return (yield from self._trial(grader, later))
        except UnusableOutputError as problem:
            return answer, self.cache.put(spec.key.overall, AgentOutput(error=str(problem)))

    def _follow_ups(self, spec: TrialSpec, later: int) -> int:
        """Where a pause before grading would waste a call, its judges' calls must fit too."""
        suite, case = spec.suite, spec.case
        if not suite.reads_files(case) and not self.cache.has_altered_outputs:
            return 0
        judges = suite.judge_calls(case)
        return later + 2 * judges if suite.is_pairwise else judges

    @contextmanager
    def trial_folder(self) -> Iterator[Path]:
        """A place for a worker to make a trial's folder, which is removed afterwards."""
        folder = self.scratch / f"task-{uuid.uuid4().hex[:12]}"
        try:
            yield folder
        finally:
            discard(folder)


@contextmanager
def open_runner(
    options: Options,
    policy: RetryPolicy,
    cache: CallCache | None = None,
    budget: Budget | None = None,
) -> Iterator[Runner]:
    """By default it keeps no call, and keeps to the caps in `options`. Nothing outlives it."""
    budget = budget or Budget(caps_of(options))
    if options.scheduler is None:
        place = on_threads(options.jobs or 1)
    else:
        from skillratchet.trials.cluster import on_a_cluster  # needs the `dask` extra

        place = on_a_cluster(options.scheduler, options.jobs)
    with temporary_folder("trials-") as scratch, place as executor:
        yield Runner(
            executor=executor,
            policy=policy,
            cache=cache or CallCache(),
            budget=budget,
            listener=ProgressStream(budget, [options.listener or Listener()]),
            scratch=scratch,
        )
