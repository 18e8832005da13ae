"""What a race's results say, and the event that records it. An audit works that out again."""

import math
from collections.abc import Sequence
from typing import Literal

from skillratchet.base.canonical import sha256
from skillratchet.base.phrases import count
from skillratchet.contracts.events import Placing, RaceRun, Version
from skillratchet.contracts.pool import Estimate, RaceResult, RaceResults, RoundResults
from skillratchet.gate import race_fit
from skillratchet.gate.outlook import Gain
from skillratchet.gate.pool_design import signed_values
from skillratchet.gate.pool_fit import stored
from skillratchet.gate.race_fit import Descent, Result, Standings
from skillratchet.search.pool import recording
from skillratchet.search.pool.contents import Pool
from skillratchet.stats.regression import upside_of


class Field:
    """The rewrites that wait, the version that they challenge, and the races before this one."""

    def __init__(self, pool: Pool) -> None:
        self._pool, state = pool, pool.workspace.state
        foundation = pool.foundation()
        self.package, self.on = foundation.package, list(foundation.edits)
        self.challenged = foundation.package.version()
        self.rewrites = list(pool.state.racing)
        added = (pool.fit.estimates[name].effect for name in self.on if name in pool.state.live)
        self.expected_gain = stored(math.fsum(added))
        self._root = leader = state.best.manifest
        self._descents: dict[str, Descent] = {}
        self.earlier: list[tuple[Version, RaceResult]] = []
        """The results of every race against the present best."""
        for race in pool.state.races[pool.state.races_before_best :]:
            names = [placing.edit_id for placing in race.placings]
            self._add(race.challenged, Descent(leader, race.expected_gain), names)
            results = pool.workspace.read(RaceResults, race.results).results
            self.earlier += [(self.version_of(r.edit_id, race.challenged), r) for r in results]
            won = (self.version_of(each.edit_id) for each in race.placings if each.fate == "won")
            leader = next(won, race.challenged).manifest
        self._add(
            self.challenged, Descent(state.leader.manifest, self.expected_gain), self.rewrites
        )

    def _add(self, challenged: Version, descent: Descent, rewrites: Sequence[str]) -> None:
        expected = self._pool.workspace.rules.race.expected_gain
        if challenged.manifest != self._root:
            self._descents.setdefault(challenged.manifest, descent)
        for name in rewrites:
            edit = self._pool.state.edits[name].pooled
            is_known = edit.base.manifest in (self._root, *self._descents)
            parent = edit.base if is_known else challenged
            self._descents.setdefault(edit.edited.manifest, Descent(parent.manifest, expected))

    def version_of(self, name: str | None, challenged: Version | None = None) -> Version:
        """A rewrite's, or for None the challenged version's."""
        return self._pool.state.edits[name].pooled.edited if name else challenged or self.challenged

    def standings(self, results: Sequence[RaceResult]) -> Standings:
        """A trial that broke counts as a failure, where the metric is a rate that should rise."""
        workspace, (cases, _, trials) = self._pool.workspace, self._pool.validation_size
        known = [*self.earlier, *((self.version_of(each.edit_id), each) for each in results)]
        alone = RoundResults(pairs=[(each.trial, each.trial) for _, each in known])
        values, is_rate = signed_values(workspace.objective, alone, cases * trials)
        fails = is_rate and workspace.objective.direction == "maximize"
        usable = [
            Result(version.manifest, each.case_id, 0 if math.isnan(value) else value)
            for (version, each), value in zip(known, values[:, 0].tolist(), strict=True)
            if fails or not math.isnan(value)
        ]
        rules = workspace.rules.race
        return race_fit.standings(rules, self._root, self._descents, usable, is_rate=is_rate)

    def gain(self, standings: Standings, name: str | None, over: str | None = None) -> Gain:
        return standings.gain(self.version_of(name).manifest, self.version_of(over).manifest)


def outcome(pool: Pool, results: RaceResults) -> RaceRun:
    """The best rewrite takes the lead if it is probably better. A clear loser is rejected."""
    workspace, field = pool.workspace, Field(pool)
    standings, number = field.standings(results.results), len(pool.state.races) + 1
    gains = {name: field.gain(standings, name) for name in field.rewrites}
    first = max(gains, key=lambda name: stored(gains[name].mean))
    winner = first if gains[first].chance >= workspace.rules.race.winning_chance else None

    def placing(name: str) -> Placing:
        trials = sum(each.edit_id == name for each in results.results)
        estimate = _estimate(gains[name], trials)
        fate: Literal["won", "rejected", "shelved"] = "won" if name == winner else "shelved"
        if recording.is_lost(pool, estimate, standings.scale):
            fate = "rejected"
        what = "won" if name == winner else "lost"
        to = f" to {winner}" if winner and name != winner else ""
        reason = (
            f"It {what} race {number}{to}. After {count(trials, 'trial')}, its effect is put at "
            f"{recording.effect_in_words(workspace.objective, estimate)}."
        )
        return Placing(edit_id=name, fate=fate, estimate=estimate, reason=reason)

    leader = field.version_of(winner) if winner else pool.state.leader
    lead = leader and standings.gain(leader.manifest, workspace.state.best.manifest)
    return RaceRun(
        rules=workspace.rules.version,
        number=number,
        challenged=field.challenged,
        on=field.on,
        expected_gain=field.expected_gain,
        results=sha256(results.to_bytes()),
        placings=list(map(placing, field.rewrites)),
        lead=_estimate(lead, len(results.results)) if lead else None,
        variance=stored(2 * standings.noise),
        scale=stored(standings.scale),
    )


def _estimate(gain: Gain, trials: int) -> Estimate:
    """A race has no figure that is not shrunk, so `measured` is the effect too."""
    effect, spread = stored(gain.mean), stored(gain.variance**0.5)
    return Estimate(
        pairs=trials,
        measured=effect,
        error=spread,
        effect=effect,
        spread=spread,
        chance=stored(gain.chance),
        promise=stored(upside_of(effect, spread)),
    )


def record(pool: Pool, field: Field, results: RaceResults) -> RaceRun | None:
    """A race is dropped if the best was replaced while it ran."""
    workspace = pool.workspace
    with workspace.transaction():
        if list(pool.state.racing) != field.rewrites:
            return None
        workspace.state.require_open()
        workspace.objects.add_package(field.package, workspace.package(workspace.state.best))
        workspace.objects.add(results.to_bytes())
        workspace.commit(event := outcome(pool, results))
        return event
