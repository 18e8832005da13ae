"""Making one round's calls, and finding the edit if one of them breaks the agent."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from skillratchet.base.errors import Refusal
from skillratchet.contracts.events import RoundPlanned
from skillratchet.contracts.pool import ARMS, Plan, PlannedPair, RoundResults
from skillratchet.contracts.runs import Trial
from skillratchet.gate.pool_design import edits_on
from skillratchet.search.evaluator import TRAIN, Evaluator
from skillratchet.search.measurements import look_for_a_pass
from skillratchet.search.pool import recording
from skillratchet.search.pool.contents import Pool
from skillratchet.trials.arms import Arm, TrialPair, TrialSpec
from skillratchet.trials.outages import TRIES, OutageError
from skillratchet.trials.signal import NO_SIGNAL, PAIRS_TO_TELL, described

TOLERATED_GAPS = 4
_SUSPECTS = 5


@dataclass(frozen=True)
class RoundRun:
    evaluator: Evaluator
    planned: RoundPlanned

    @property
    def _pool(self) -> Pool:
        return Pool.of(self.evaluator.workspace)

    @property
    def _plan(self) -> Plan:
        return self.evaluator.workspace.read(Plan, self.planned.plan)

    def finish(self) -> None:
        """Record its results or, if an edit breaks the agent, that edit's rejection."""
        rows, signal = [self._specs(pair) for pair in self._plan.pairs], self.evaluator.signal()
        try:
            pairs = self.evaluator.run_pairs(self.planned.purpose, rows, TOLERATED_GAPS)
        except OutageError as outage:
            if self._rejects_a_culprit(outage):
                return
            pairs = self.evaluator.run_pairs(self.planned.purpose, rows, len(rows))
        if signal.so_far(pairs) == "nothing_passed":  # the fault may be the mixes' own
            look_for_a_pass(self.evaluator, self.evaluator.arm(self.evaluator.workspace.state.best))
            signal = self.evaluator.signal()
        if len(pairs) >= PAIRS_TO_TELL and signal.is_new(silence := signal.so_far(pairs)):
            for specs in rows:
                self.evaluator.runner.take_back(specs, NO_SIGNAL)
            self._forget_the_best()
            raise Refusal(
                "no_signal",
                f"{described(silence or 'nothing_passed', pairs)} That is no evidence about any "
                "edit, and these calls do not count. `show --split train` gives the replies.",
                cause=silence,
            )
        results = results_of(pairs)
        if not self._pool.round_with(self.planned, results).usable:
            self._refuse_blank(pairs)
        recording.record(self._pool, self.planned, results)

    def _forget_the_best(self) -> None:
        """Its train calls met the same fault, and would hide that it was mended."""
        evaluator = self.evaluator
        best = evaluator.arm(evaluator.workspace.state.best)
        for case in evaluator.suite.split("train"):
            evaluator.runner.take_back([evaluator.spec(TRAIN, best, case)], NO_SIGNAL)

    def _specs(self, pair: PlannedPair) -> list[TrialSpec]:
        case, purpose = self.evaluator.suite.cases[pair.case_id], self.planned.purpose
        arms = (self._arm(edits_on(self._plan, pair, side), ARMS[side]) for side in (0, 1))
        return [self.evaluator.spec(purpose, arm, case, pair.trial) for arm in arms]

    def _arm(self, names: Sequence[str], label: str) -> Arm:
        package, suite = self._pool.weave.package(names), self.evaluator.suite
        return Arm.of(
            suite.skill_name, package, package.version(), label, suite.evaluation.withheld
        )

    def _rejects_a_culprit(self, outage: OutageError) -> bool:
        """Raises the outage again unless the best runs where the mixes broke."""
        pool, purpose = self._pool, f"{self.planned.purpose} probe"

        def runs(names: Sequence[str], pair: TrialPair) -> bool:
            return self.evaluator.answers(purpose, self._arm(names, ""), pair.case)

        if not outage.pairs or not runs([], outage.gaps[-1]):
            raise outage
        blame, broken_on = Counter[str](), dict[str, TrialPair]()
        for planned, pair in zip(self._plan.pairs, outage.pairs, strict=False):
            for side, trial in enumerate(pair.trials):
                for name in edits_on(self._plan, planned, side):
                    blame[name] += 1 if trial.passed is None else -1
                    broken_on |= {name: pair} if trial.passed is None else {}
        for name in [name for name, _ in blame.most_common() if name in broken_on][:_SUSPECTS]:
            needs, pair = sorted(pool.weave.needs[name]), broken_on[name]
            if not any(runs([*needs, name], pair) for _ in range(TRIES)) and runs(needs, pair):
                recording.close(pool, [recording.closing(pool, name, "breaks_agent")])
                self.evaluator.log(f"{name}: rejected. It breaks the agent.")
                return True
        return False

    def _refuse_blank(self, pairs: Sequence[TrialPair]) -> None:
        metric = self.evaluator.workspace.objective.primary_metric
        if any(not pair.is_gap for pair in pairs):
            raise Refusal(
                "missing_metric",
                f"No trial gave a value for {metric}, so the pool cannot compare edits. Have the "
                "agent or the grader report it.",
            )


def results_of(pairs: Sequence[TrialPair]) -> RoundResults:
    """Without their texts, which the journal has."""
    kept = ([Trial(trial.passed, values=trial.values) for trial in pair.trials] for pair in pairs)
    return RoundResults(pairs=[(first, second) for first, second in kept])
