"""Making one round's calls, and finding the edit if one of them breaks the agent."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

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
from skillratchet.workspace.handle import Workspace

TOLERATED_GAPS = 4
_SUSPECTS = 5
_NO_EVIDENCE = (
    "That is no evidence about any edit, and these calls do not count. `show --split train` gives "
    "the replies."
)


def run_round(evaluator: Evaluator, planned: RoundPlanned) -> None:
    """Record its results or, if an edit breaks the agent, that edit's rejection."""
    workspace, purpose = evaluator.workspace, planned.purpose
    pool, plan = Pool.of(workspace), workspace.read(Plan, planned.plan)
    rows = [_row(evaluator, plan, pair) for pair in plan.pairs]
    blame = partial(_rejects_a_culprit, evaluator, plan, f"{purpose} probe")
    if not (pairs := measure_in_the_search(evaluator, rows, purpose, blame)):
        return
    results = results_of(pairs)
    require_values(workspace, bool(pool.round_with(planned, results).usable), pairs)
    recording.record(pool, planned, results)


def measure_in_the_search(
    evaluator: Evaluator,
    rows: Sequence[TrialRow],
    purpose: str,
    blame: Callable[[OutageError], bool],
) -> list[TrialPair]:
    """Empty if `blame` found an edit that breaks the agent. Refuses results with no signal."""
    workspace, signal = evaluator.workspace, evaluator.signal()
    measuring = MeasurePlan(
        purpose=purpose, tolerated=TOLERATED_GAPS, control=_arm(evaluator, []), blame=blame
    )
    if not (pairs := measure(evaluator, rows, measuring)):
        return []
    if signal.so_far(pairs) == "nothing_passed":  # the fault may be the mixes' own
        look_for_a_pass(evaluator, evaluator.arm(workspace.state.best))
        signal = evaluator.signal()
    if len(pairs) >= PAIRS_TO_TELL and (silence := signal.new_in(pairs)):
        # The best's train calls met the same fault, and would hide that it was mended.
        best = evaluator.arm(workspace.state.best)
        train = evaluator.rows([best], evaluator.suite.split("train"), [1])
        spoilt = {TRAIN: train, purpose: [*rows, *train] if purpose == TRAIN else rows}
        raise set_aside(evaluator, spoilt, silence, pairs, _NO_EVIDENCE)
    return pairs


def require_values(workspace: Workspace, has_values: bool, pairs: Sequence[TrialPair]) -> None:
    if not has_values and any(not pair.is_gap for pair in pairs):
        raise Refusal(
            "missing_metric",
            f"No trial gave a value for {workspace.objective.primary_metric}, so the pool cannot "
            "compare edits. Have the agent or the grader report it.",
        )


def _row(evaluator: Evaluator, plan: Plan, pair: PlannedPair) -> TrialRow:
    state = evaluator.workspace.state
    if pair.case_id in evaluator.workspace.registry.unseen:
        arms = list(map(evaluator.arm, (state.draft, state.best), ARMS))
    else:
        arms = [_arm(evaluator, edits_on(plan, pair, side), ARMS[side]) for side in (0, 1)]
    return TrialRow(evaluator.suite.cases[pair.case_id], pair.trial, arms)


def _arm(evaluator: Evaluator, names: Sequence[str], label: str = "") -> Arm:
    """The leader with these of the pool's edits."""
    return evaluator.arm_of(Pool.of(evaluator.workspace).weave.package(names), label)


def _rejects_a_culprit(evaluator: Evaluator, plan: Plan, purpose: str, outage: OutageError) -> bool:
    """Look for an edit that breaks the agent by itself, among those in the broken mixes."""
    pool = Pool.of(evaluator.workspace)

    def runs(names: Sequence[str], pair: TrialPair) -> bool:
        return answers(evaluator, purpose, _arm(evaluator, names), pair.case)

    blame, broken_on = Counter[str](), dict[str, TrialPair]()
    for planned, pair in zip(plan.pairs, outage.pairs, strict=False):
        for side, trial in enumerate(pair.trials):
            for name in filter(pool.state.live.__contains__, edits_on(plan, planned, side)):
                blame[name] += 1 if trial.passed is None else -1
                if trial.passed is None:
                    broken_on[name] = pair
    for name in [name for name, _ in blame.most_common() if name in broken_on][:_SUSPECTS]:
        needs, pair = sorted(pool.weave.needs[name]), broken_on[name]
        if not any(runs([*needs, name], pair) for _ in range(TRIES)) and runs(needs, pair):
            recording.close(pool, [recording.closing(pool, name, "breaks_agent")])
            evaluator.log(f"{name}: rejected. It breaks the agent.")
            return True
    return False


def results_of(pairs: Sequence[TrialPair]) -> RoundResults:
    """Without their texts, which the journal has."""
    kept = ([Trial(trial.passed, values=trial.values) for trial in pair.trials] for pair in pairs)
    return RoundResults(pairs=[(first, second) for first, second in kept])
