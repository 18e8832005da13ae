"""Planning a round of the pool, and fitting its results. An audit does both again."""

from collections import Counter
from collections.abc import Iterator
from itertools import cycle

from skillratchet.contracts.events import RoundFitted, RoundPlanned
from skillratchet.contracts.pool import Fit, Plan, PlannedPair, RoundKind, RoundResults
from skillratchet.controller.pool.reading import Pool
from skillratchet.rules.pool import design, fitting
from skillratchet.rules.pool.rounds import BOTH, FIRST, NEITHER, SECOND
from skillratchet.stats.sampling import Stream

_MARKS = {(True, True): BOTH, (True, False): FIRST, (False, True): SECOND, (False, False): NEITHER}


def plan_for(pool: Pool, tests: RoundKind, size: int) -> Plan:
    """The next round. A pair whose two calls would be alike is left out."""
    edits = pool.contest.edits if tests == "pool" else sorted(pool.state.draft_edits)
    weave, pairs = pool.weave, []
    trials = Counter(
        pair.case_id for each in pool.state.rounds for pair in pool.round(*each).plan.pairs
    )
    for case, weight, (first, second) in _drawn(pool, tests, size):
        one, other = (weave.package(side).version() for side in (first, second))
        if one == other:
            continue
        trials[case] += 1
        pair = PlannedPair(
            case_id=case,
            trial=trials[case],
            weight=weight,
            sides="".join([_MARKS[name in first, name in second] for name in edits]),
            fingerprints=(one.fingerprint, other.fingerprint),
            manifests=(one.manifest, other.manifest),
        )
        pairs.append(pair)
    return Plan(edits=list(edits), pairs=pairs)


def _drawn(pool: Pool, tests: RoundKind, size: int) -> Iterator[tuple[str, float, design.Sides]]:
    """A run of the whole draft takes every case alike, so that its mean needs no weights."""
    workspace, contest, cases = pool.workspace, pool.contest, list(pool.train_units)
    rules, number, settled = workspace.rules.pool, pool.state.next_round, set(pool.settled)
    seed = workspace.objective.evaluation.seed if workspace.objective.evaluation else 0
    is_draft, stream = tests == "draft", Stream(["mixes", seed, number])
    earlier = pool.rounds()
    rates = [1.0] * len(cases) if is_draft else design.draw_rates(rules, cases, earlier)
    shares = cycle(design.shares_in_play(rules, earlier))
    for position, weight in design.drawn_cases(seed, number, size, rates):
        case = cases[position]
        if is_draft:
            yield case, weight, design.whole_draft(contest, pool.state.draft_edits, case)
        else:
            share = next(shares)
            yield (
                case,
                weight,
                design.mixes(rules, contest, stream, settled=settled, case=case, share=share),
            )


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
    return fitting.fit(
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
