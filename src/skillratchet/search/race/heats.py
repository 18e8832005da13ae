"""Running a race: rewrites take the same few train cases, and those that fall behind drop out.

Each heat takes the cases that have waited longest, so a rewrite is judged mostly on cases that its
proposer was not just shown. No plan is recorded. A killed race finds its calls in the journal, and
makes the same choices again.
"""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import takewhile

from skillratchet.contracts.cases import Case
from skillratchet.contracts.pool import RaceResult, RaceResults
from skillratchet.contracts.runs import Trial
from skillratchet.gate.race_fit import Standings
from skillratchet.search.evaluator import Evaluator
from skillratchet.search.pool import recording
from skillratchet.search.pool.contents import Pool
from skillratchet.search.pool.round_run import measure_in_the_search, require_values
from skillratchet.search.race import race_record
from skillratchet.search.race.race_record import Field
from skillratchet.trials.arms import TrialPair
from skillratchet.trials.measure import TRAIN, TrialRow, answers
from skillratchet.trials.outages import TRIES, OutageError

RIVALS, HEAT = 3, 8
"""How many rewrites are asked for at once, and the cases in a heat."""
_FEWEST_HEATS, _MOST_HEATS, _RACES_FOR_A_HEAT = 2, 4, 3
_STAYS_IN, _SURE = 0.35, 0.8
"""The chance of beating the front runner that keeps a rewrite in, and that which ends a race."""


class Race:
    """`was_shown` says whether the proposer has looked at results of the best version's."""

    def __init__(self, evaluator: Evaluator, *, was_shown: bool) -> None:
        self._was_shown = was_shown
        self._evaluator, self._pool = evaluator, Pool.of(evaluator.workspace)
        self._field = field = Field(self._pool)
        self._arms = {name: evaluator.arm(field.version_of(name)) for name in field.rewrites}
        self._challenged = evaluator.arm_of(field.package)
        self._results: list[RaceResult] = []
        self._trials = Counter((version, each.case_id) for version, each in field.earlier)
        self._queue = self._least_recent_first()

    def run(self, trials: int, *, must_begin: bool) -> bool:
        """Race within this many new trials. False if not even one heat fits.

        With `must_begin`, the first heat runs up to the cap, and the next night finishes it.
        """
        self._take_what_was_shown()
        running, heats = list(self._field.rewrites), 0
        while running:
            rows = self._rows(running, heats)
            is_new = [not self._is_in_hand(row) for _, row in rows]
            if (trials := trials - sum(is_new)) < 0 and (heats or not must_begin):
                break
            if not self._runs(rows):
                return True
            heats, standings = heats + 1, self._field.standings(self._results)
            running = self._survivors(standings, running, heats)
            if self._is_over(standings, running, heats):
                break
        if heats and (race := race_record.record(self._pool, self._field, self._recorded())):
            for placing in race.placings:
                self._evaluator.log(f"{placing.edit_id}: {placing.reason}")
        return bool(heats)

    def _recorded(self) -> RaceResults:
        return RaceResults(results=self._results)

    def _least_recent_first(self) -> list[Case]:
        last = {each.case_id: turn for turn, (_, each) in enumerate(self._field.earlier)}
        return sorted(self._evaluator.search_cases, key=lambda case: last.get(case.id, -1))

    def _take_what_was_shown(self) -> None:
        """Before the first race, the best ran the leading cases for the proposer to look at."""
        is_the_best = self._field.challenged == self._evaluator.workspace.state.best
        if self._was_shown and is_the_best and not self._pool.state.races:
            rows = list(takewhile(self._is_in_hand, (self._row(None, c) for c in self._queue)))
            self._runs([(None, row) for row in rows])
            self._next_cases(len(rows))

    def _next_cases(self, size: int) -> list[Case]:
        cases, self._queue = self._queue[:size], [*self._queue[size:], *self._queue[:size]]
        return cases

    def _rows(self, running: Sequence[str], heats: int) -> list[tuple[str | None, TrialRow]]:
        """The challenged version runs too, once it is less well known than its rivals."""
        known = sum(
            n for (version, _), n in self._trials.items() if version == self._field.challenged
        )
        cases = self._next_cases(HEAT)
        names = [*running, *([None] if known <= (heats + 1) * len(cases) else [])]
        return [(name, self._row(name, case)) for case in cases for name in names]

    def _row(self, name: str | None, case: Case) -> TrialRow:
        number = self._trials[self._field.version_of(name), case.id] + 1
        return TrialRow(case, number, [self._arms[name] if name else self._challenged])

    def _is_in_hand(self, row: TrialRow) -> bool:
        [spec] = self._evaluator.specs(TRAIN, row)
        return self._evaluator.runner.cache.get(spec.key) is not None

    def _runs(self, rows: Sequence[tuple[str | None, TrialRow]]) -> bool:
        """False if a rewrite was found to break the agent. The race starts again without it."""
        blame = partial(self._rejects_a_culprit, [name for name, _ in rows])
        pairs = measure_in_the_search(self._evaluator, [row for _, row in rows], TRAIN, blame)
        for (name, _), pair in zip(rows, pairs, strict=False):
            self._trials[self._field.version_of(name), pair.case.id] += 1
            trial = Trial(pair.trials[0].passed, values=pair.trials[0].values)
            self._results.append(
                RaceResult(edit_id=name, case_id=pair.case.id, number=pair.number, trial=trial)
            )
        has_values = self._field.standings(self._results).has_results
        require_values(self._evaluator.workspace, has_values, pairs)
        return bool(pairs) or not rows

    def _rejects_a_culprit(self, names: Sequence[str | None], outage: OutageError) -> bool:
        """The version that they challenge has just been seen to run."""
        broken: dict[str, TrialPair] = {
            name: pair
            for name, pair in zip(names, outage.pairs, strict=False)
            if name and pair.is_gap
        }
        for name, pair in broken.items():
            probe = partial(answers, self._evaluator, f"{TRAIN} probe", case=pair.case)
            if not any(probe(self._arms[name]) for _ in range(TRIES)) and probe(self._challenged):
                recording.close(self._pool, [recording.closing(self._pool, name, "breaks_agent")])
                self._evaluator.log(f"{name}: rejected. It breaks the agent.")
                return True
        return False

    def _survivors(self, standings: Standings, running: Sequence[str], heats: int) -> list[str]:
        """Those that may yet be first. Each heat also cuts the field by a third."""
        gain = partial(self._field.gain, standings)
        ranked = sorted(running, key=lambda name: -gain(name).mean)
        front = ranked[0] if gain(ranked[0]).mean > 0 else None
        most = max(1, round(len(self._field.rewrites) * (2 / 3) ** heats))
        return [n for n in ranked[:most] if n == front or gain(n, front).chance >= _STAYS_IN]

    def _is_over(self, standings: Standings, running: Sequence[str], heats: int) -> bool:
        """Later races, and those after some with no winner, have smaller gaps to tell apart."""
        more = min(_MOST_HEATS, len(self._pool.state.races) // _RACES_FOR_A_HEAT)
        if heats >= _MOST_HEATS + more + barren_races(self._pool):
            return True
        is_alone = len(running) == 1 and heats >= _FEWEST_HEATS + more
        return is_alone and self._field.gain(standings, running[0]).chance >= _SURE


def barren_races(pool: Pool) -> int:
    """How many of the latest had no winner."""
    races = pool.state.races
    won = [race.number for race in races if any(p.fate == "won" for p in race.placings)]
    return len(races) - max(won, default=0)
