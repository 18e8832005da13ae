"""Planning a round of the pool, and fitting its results. An audit does both again."""

from collections.abc import Iterator
from itertools import cycle

from skillratchet.contracts.events import RoundFitted, RoundPlanned
from skillratchet.contracts.pool import Fit, Plan, PlannedPair, RoundKind, RoundResults
from skillratchet.gate import pool_design, pool_fit
from skillratchet.gate.pool_design import BOTH, FIRST, NEITHER, SECOND, Sides
from skillratchet.search.pool.contents import Pool
from skillratchet.stats.sampling import Stream

_MARKS = {(True, True): BOTH, (True, False): FIRST, (False, True): SECOND, (False, False): NEITHER}


def plan_for(pool: Pool, tests: RoundKind, size: int) -> Plan:
    """The next round. A pair whose two calls would be alike is left out."""
    edits = pool.contest.edits if tests == "pool" else sorted(pool.state.draft_edits)
    weave, pairs = pool.weave, []
    for case, trial, weight, (first, second) in _drawn(pool, tests, size):
        one, other = (weave.package(side).version() for side in (first, second))
        pair = PlannedPair(
            case_id=case,
            trial=trial,
            weight=weight,
            sides="".join([_MARKS[name in first, name in second] for name in edits]),
            fingerprints=(one.fingerprint, other.fingerprint),
            manifests=(one.manifest, other.manifest),
        )
        if one != other:
            pairs.append(pair)
    return Plan(edits=list(edits), pairs=pairs)


def _drawn(pool: Pool, tests: RoundKind, size: int) -> Iterator[tuple[str, int, float, Sides]]:
    """Each pair's case, trial, weight and sides. A run of the whole draft takes all cases alike."""
    workspace, state, contest = pool.workspace, pool.state, pool.contest
    rules, settled, cases = workspace.rules.pool, set(pool.settled), list(pool.train_units)
    seed = workspace.objective.evaluation.seed if workspace.objective.evaluation else 0
    earlier, stream = pool.rounds(), Stream(["mixes", seed, state.next_round])
    rates = pool_design.draw_rates(rules, cases, earlier if tests == "pool" else [])
    shares, everyone = cycle(pool_design.shares_in_play(rules, earlier)), list(state.edits)
    trials = {p.case_id: p.trial for each in state.rounds for p in pool.round(*each).plan.pairs}
    for position, weight in pool_design.drawn_cases(seed, state.next_round, size, rates):
        case = cases[position]
        trial = trials[case] = trials.get(case, 0) + 1
        if tests == "draft":
            yield case, trial, weight, pool_design.whole_draft(contest, state.draft_edits, case)
            continue
        coins = pool_design.coins_for(seed, everyone, case, trial - 1)
        sides = pool_design.mixes(
            rules, contest, stream, coins=coins, settled=settled, case=case, share=next(shares)
        )
        yield case, trial, weight, sides


def plan(pool: Pool, tests: RoundKind, size: int) -> RoundPlanned | None:
    """Record the next round, unless it would have no pair."""
    workspace = pool.workspace
    with workspace.transaction():
        workspace.state.require_open()
        if not (found := plan_for(pool, tests, size)).pairs:
            return None
        event = RoundPlanned(
            rules=workspace.rules.version,
            number=pool.state.next_round,
            tests=tests,
            size=size,
            plan=workspace.objects.add(found.to_bytes()),
        )
        workspace.commit(event)
        return event


def fit_with(pool: Pool, planned: RoundPlanned, results: RoundResults) -> Fit:
    """Only train cases are in a round, so nothing else enters a fit."""
    state, live = pool.state, pool.state.live
    start = min((edit.rounds_before for edit in live.values()), default=0)
    gone = ((name, pool.estimate_of(name)) for name in state.edits if name not in live)
    return pool_fit.fit(
        pool.workspace.rules.pool,
        [*pool.rounds(start), pool.round_with(planned, results)],
        list(live),
        {name: estimate for name, estimate in gone if estimate},
        len(set(pool.train_units.values())),
    )


def record(pool: Pool, planned: RoundPlanned, results: RoundResults) -> None:
    """A round is dropped if the best was replaced while it ran."""
    workspace = pool.workspace
    with workspace.transaction():
        if pool.state.open_round != planned:
            return
        fit = fit_with(pool, planned, results) if planned.tests == "pool" else None
        event = RoundFitted(
            rules=workspace.rules.version,
            number=planned.number,
            results=workspace.objects.add(results.to_bytes()),
            fit=workspace.objects.add(fit.to_bytes()) if fit else None,
        )
        workspace.commit(event)
