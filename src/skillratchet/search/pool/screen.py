"""A first look at a small edit: does it mend the failures that it was written from?

One that does not is shelved, to make way for another. That is worth doing only while new edits are
cheap. A pass is no evidence of a gain, since the pool tests an edit on other cases.
"""

from collections.abc import Sequence

from skillratchet.contracts.runs import Trial
from skillratchet.search.evaluator import Evaluator
from skillratchet.search.pool import recording
from skillratchet.search.pool.contents import Pool
from skillratchet.search.train_results import latest_results
from skillratchet.trials.measure import TRAIN, MeasurePlan, TrialRow, measure
from skillratchet.trials.outages import OutageError

_MOST_CASES = 3
_DEAREST_SURVIVOR = 25
"""In calls: what it may cost to propose and screen edits until one passes."""
_IMAGINED_EDITS, _USUAL_PASS_RATE = 10, 0.5


class Screen:
    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator, self._pool = evaluator, Pool.of(evaluator.workspace)
        self._seen: set[str] = set()

    def shelves(self, calls_per_edit: float, trials: int) -> int:
        """Screen the new edits within this many trials, and count those that it shelves."""
        pool = self._pool
        new = [name for name in pool.state.live if name not in self._seen]
        self._seen.update(new)
        new = [name for name in new if name not in pool.fit.estimates]
        if not new or not self._pays(calls_per_edit):
            return 0
        failed = {
            each.spec.case.id: each
            for each in latest_results(self._evaluator)
            if not each.trial.passed
        }
        owned: list[tuple[str, TrialRow]] = []
        for name in new:
            edit = pool.state.edits[name].pooled
            cases = [failed[case].spec.case for case in edit.repairs if case in failed]
            rows = self._evaluator.rows(
                [self._evaluator.arm(edit.edited)], cases[:_MOST_CASES], [1]
            )
            owned += [(name, row) for row in rows] if len(owned) + len(rows) <= trials else []
        mended: dict[str, list[bool]] = {}
        for (name, row), trial in zip(owned, self._run([row for _, row in owned]), strict=False):
            if trial.passed is not None:
                mended.setdefault(name, []).append(_is_better(trial, failed[row.case.id].trial))
        failing = [name for name, own in mended.items() if 2 * sum(own) < len(own)]
        recording.close(pool, [recording.closing(pool, name, "fails_screen") for name in failing])
        for name in failing:
            self._evaluator.log(f"{name}: shelved. It did not mend the cases that it names.")
        return len(failing)

    def _run(self, rows: Sequence[TrialRow]) -> list[Trial]:
        """An outage is left for the next round to explain."""
        try:
            pairs = measure(self._evaluator, rows, MeasurePlan(purpose=TRAIN))
        except OutageError:
            return []
        return [pair.trials[0] for pair in pairs]

    def _pays(self, calls_per_edit: float) -> bool:
        small = [edit for edit in self._pool.state.edits.values() if not edit.pooled.races]
        failed = sum(bool(edit.closed and edit.closed.cause == "fails_screen") for edit in small)
        passed = len(small) - failed + _IMAGINED_EDITS * _USUAL_PASS_RATE
        pass_rate = passed / (len(small) + _IMAGINED_EDITS)
        return calls_per_edit + _MOST_CASES <= _DEAREST_SURVIVOR * pass_rate


def _is_better(now: Trial, before: Trial) -> bool:
    return bool(now.passed) or now.values.get("score", 0) > before.values.get("score", 0)
