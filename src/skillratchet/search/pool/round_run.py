"""Making one round's calls, and finding the edit if one of them breaks the agent."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from skillratchet.base.errors import Refusal
from skillratchet.contracts.events import RoundPlanned
from skillratchet.contracts.pool import ARMS, Plan, PlannedPair, RoundResults
from skillratchet.contracts.runs import Trial
from skillratchet.gate.pool_design import edits_on
from skillratchet.search.evaluator import Evaluator
from skillratchet.search.pool import recording
from skillratchet.search.pool.contents import Pool
from skillratchet.trials.arms import Arm, TrialPair
from skillratchet.trials.measure import (
    TRAIN,
    MeasurePlan,
    TrialRow,
    answers,
    look_for_a_pass,
    measure,
    set_aside,
)
from skillratchet.trials.outages import PAIRS_TO_TELL, TRIES, OutageError

TOLERATED_GAPS = 4
_SUSPECTS = 5
_NO_EVIDENCE = (
    "That is no evidence about any edit, and these calls do not count. `show --split train` gives "
    "the replies."
)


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
        evaluator, purpose = self.evaluator, self.planned.purpose
        rows, signal = [self._row(pair) for pair in self._plan.pairs], evaluator.signal()
        plan = MeasurePlan(
            purpose=purpose,
            tolerated=TOLERATED_GAPS,
            control=self._arm([]),
            blame=self._rejects_a_culprit,
        )
        if not (pairs := measure(evaluator, rows, plan)):
            return
        if signal.so_far(pairs) == "nothing_passed":  # the fault may be the mixes' own
            look_for_a_pass(evaluator, evaluator.arm(evaluator.workspace.state.best))
            signal = evaluator.signal()
        if len(pairs) >= PAIRS_TO_TELL and (silence := signal.new_in(pairs)):
            # The best's train calls met the same fault, and would hide that it was mended.
            best = evaluator.arm(evaluator.workspace.state.best)
            train = evaluator.rows([best], evaluator.suite.split("train"), [1])
            raise set_aside(evaluator, {purpose: rows, TRAIN: train}, silence, pairs, _NO_EVIDENCE)
        results = results_of(pairs)
        is_usable = self._pool.round_with(self.planned, results).usable
        if not is_usable and any(not pair.is_gap for pair in pairs):
            raise Refusal(
                "missing_metric",
                f"No trial gave a value for {evaluator.workspace.objective.primary_metric}, so the "
                "pool cannot compare edits. Have the agent or the grader report it.",
            )
        recording.record(self._pool, self.planned, results)

    def _row(self, pair: PlannedPair) -> TrialRow:
        arms = [self._arm(edits_on(self._plan, pair, side), ARMS[side]) for side in (0, 1)]
        return TrialRow(self.evaluator.suite.cases[pair.case_id], pair.trial, arms)

    def _arm(self, names: Sequence[str], label: str = "") -> Arm:
        return self.evaluator.arm_of(self._pool.weave.package(names), label)

    def _rejects_a_culprit(self, outage: OutageError) -> bool:
        """Look for an edit that breaks the agent by itself, among those in the broken mixes."""
        pool, purpose = self._pool, f"{self.planned.purpose} probe"

        def runs(names: Sequence[str], pair: TrialPair) -> bool:
            return answers(self.evaluator, purpose, self._arm(names), pair.case)

        blame, broken_on = Counter[str](), dict[str, TrialPair]()
        for planned, pair in zip(self._plan.pairs, outage.pairs, strict=False):
            for side, trial in enumerate(pair.trials):
                for name in edits_on(self._plan, planned, side):
                    blame[name] += 1 if trial.passed is None else -1
                    if trial.passed is None:
                        broken_on[name] = pair
        for name in [name for name, _ in blame.most_common() if name in broken_on][:_SUSPECTS]:
            needs, pair = sorted(pool.weave.needs[name]), broken_on[name]
            if not any(runs([*needs, name], pair) for _ in range(TRIES)) and runs(needs, pair):
                recording.close(pool, [recording.closing(pool, name, "breaks_agent")])
                self.evaluator.log(f"{name}: rejected. It breaks the agent.")
                return True
        return False


def results_of(pairs: Sequence[TrialPair]) -> RoundResults:
    """Without their texts, which the journal has."""
    kept = ([Trial(trial.passed, values=trial.values) for trial in pair.trials] for pair in pairs)
    return RoundResults(pairs=[(first, second) for first, second in kept])
