"""The default strategy: whole rewrites race, small edits are pooled, and both build one draft.

Early gains tend to be large, and come from rewrites that differ by tens of points, so a few cases
can rank them. Small edits are too faint for that, and the pool tests many in each call. The night
asks for rewrites while races find winners, and for small edits once they do not.
"""

from skillratchet.search.pool.contents import Pool, races_rewrites
from skillratchet.search.pool.pacing import CallBudget
from skillratchet.search.pool.pool_strategy import PoolStrategy
from skillratchet.search.race.heats import HEAT, RIVALS, Race, barren_races

_LEAST_PATIENCE, _MOST_PATIENCE = 4, 6
"""How many races in a row may go without a winner. Each earlier winner allows one more.

The pool needs hundreds of pairs to find a small edit, so a short night does better to race on.
"""
_ROUNDS_BETWEEN_RACES = 3
"""After that, the pool gets this many rounds before the next race, and twice as many each time."""
_LARGEST_FIELD = 6


def wants_rewrites(pool: Pool) -> bool:
    """What the proposer is asked for. Whatever it gives is still used."""
    if not races_rewrites(pool.workspace):
        return False
    races, barren = pool.state.races, barren_races(pool)
    wins = sum(placing.fate == "won" for race in races for placing in race.placings)
    overdue = barren - min(_MOST_PATIENCE, _LEAST_PATIENCE + wins)
    rounds = len(pool.state.rounds) - pool.state.rounds_before_race
    return overdue < 0 or rounds >= _ROUNDS_BETWEEN_RACES << overdue


class AutoStrategy(PoolStrategy):
    def _searches(self, calls: CallBudget) -> bool:
        trials, waiting = 2 * calls.pairs_to_search, len(self._pool.state.racing)
        if waiting:
            # Prepared rewrites come one at a time, and cost nothing to gather.
            may_gather = not self.proposer.reads_results and waiting < _LARGEST_FIELD
            if may_gather and self._supply.top_up(calls, self._open_edits()):
                return True
            race = Race(self.evaluator, was_shown=self.proposer.reads_results)
            return race.run(trials, must_begin=not (self._pool.state.draft and calls.spent))
        if self._supply.screens(calls):
            return True
        is_too_late = trials < min((RIVALS + 2) * HEAT, calls.total / 4 / calls.pair * 2)
        if is_too_late and self._pool.state.races and wants_rewrites(self._pool):
            return self._runs_a_round(calls, self._open_edits())
        return super()._searches(calls)
