"""What the pool writes to the ledger: edits that join or leave, and each round's plan and fit."""

from collections.abc import Collection, Iterator
from itertools import cycle
from typing import NamedTuple

from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import count
from skillratchet.contracts.events import (
    DiffSummary,
    EditClosed,
    EditPooled,
    EditRejected,
    EditShelved,
    RoundFitted,
    RoundPlanned,
)
from skillratchet.contracts.objective import Objective
from skillratchet.contracts.pool import Estimate, Fit, Plan, PlannedPair, RoundKind, RoundResults
from skillratchet.experiment import rejected_ideas, stage
from skillratchet.experiment.metric_text import amount, signed, size_of
from skillratchet.experiment.stage import checked_edit
from skillratchet.gate import pool_design, pool_fit
from skillratchet.gate.pool_design import BOTH, FIRST, NEITHER, SECOND, Sides
from skillratchet.gate.pool_fit import has_lost, interval_of
from skillratchet.gate.thresholds import sign_of
from skillratchet.search.pool import draft
from skillratchet.search.pool.contents import Foundation, Pool
from skillratchet.skill.diff import FileChange
from skillratchet.skill.folder import check_length, read_edit
from skillratchet.skill.links import with_links_of
from skillratchet.skill.signature import Signature, same_idea, signature
from skillratchet.skill.tree import Package
from skillratchet.stats.sampling import Stream

_REASONS = {
    "breaks_agent": "It broke the agent, which ran without it.",
    "stale": "It no longer fits: the text that it changes is gone, or has this change already.",
    "unpromising": "It looked less promising than a new edit, so it gave up its place.",
    "fails_screen": "It did not mend the cases that it was written from, so it gave up its place.",
    "fails_gate": "Tried alone on cases that did not choose it, it did harm or missed a limit.",
    "loses": "It is unlikely to help on the train cases.",
}
_REJECTIONS = ("loses", "breaks_agent", "fails_gate")

_MARKS = {(True, True): BOTH, (True, False): FIRST, (False, True): SECOND, (False, False): NEITHER}


class Alone(NamedTuple):
    """The version without an edit, and with it. Both have any edits that it needs."""

    parent: Package
    candidate: Package
    changes: list[FileChange]
    diff: DiffSummary


def admit(
    pool: Pool, edited: Package, proposal: stage.Proposal, base: Foundation, *, races: bool = False
) -> EditPooled:
    """A small edit joins the pool, and one that `races` waits for the next race."""
    workspace = pool.workspace
    with workspace.transaction():
        workspace.state.require_open()
        edited = read_edit(edited, base.package, workspace.state.start.credential_files)
        edited = with_links_of(base.package, edited)
        for path in sorted(edited.entries.keys() - base.package.entries.keys()):
            check_length(path)
        own = alone(pool, base, edited, races=races)
        stage.package_checks(workspace, proposal, own.parent, own.candidate, own.changes)
        idea = signature(own.changes, own.candidate)
        if earlier := rejected_ideas.earlier_refusal(workspace, own.candidate.version(), idea):
            raise earlier
        if twin := _twin(pool, edited, idea, races=races):
            raise Refusal("invalid_proposal", f"The pool has had this change already, as {twin}.")
        sits_out, in_sample = sitting_out(pool, proposal.repairs)
        best = workspace.package(workspace.state.best)
        event = EditPooled(
            rules=workspace.rules.version,
            edit_id=pool.state.next_id,
            hypothesis=proposal.hypothesis,
            base=workspace.objects.add_package(base.package, best),
            on=list(base.edits),
            edited=workspace.objects.add_package(edited, best),
            diff=own.diff,
            signature=workspace.objects.add(idea.to_bytes()),
            repairs=proposal.repairs,
            sits_out=sits_out,
            in_sample=in_sample,
            source=proposal.source,
            races=races or None,
        )
        workspace.commit(event)
        return event


def _twin(pool: Pool, edited: Package, idea: Signature, *, races: bool) -> str | None:
    """A shelved edit may come back on a new leader. A rewrite need only differ in some word."""
    if races:
        version, earlier = edited.version(), pool.state.edits.items()
        return next((name for name, edit in earlier if edit.pooled.edited == version), None)
    ideas = ((name, pool.state.edits[name].pooled.signature) for name in pool.state.woven)
    return next(
        (n for n, own in ideas if same_idea(idea, pool.workspace.read(Signature, own))), None
    )


def alone(pool: Pool, base: Foundation, edited: Package, *, races: bool) -> Alone:
    """Refuses an edit that would break the path or size limits by itself.

    A rewrite may become the draft as it is, so its whole change from the best is what counts.
    """
    workspace, name = pool.workspace, pool.state.next_id
    if races:
        parent, candidate = workspace.package(workspace.state.best), edited
    else:
        weave = pool.weave.with_edit(name, base.package, edited, base.edits)
        parent, candidate = (weave.package({*weave.needs[name], *own}) for own in ((), [name]))
    baseline_bytes = workspace.state.first_best.bytes
    found = checked_edit(workspace.rules, workspace.objective, parent, candidate, baseline_bytes)
    return Alone(parent, candidate, *found)


def sitting_out(pool: Pool, repairs: Collection[str]) -> tuple[list[str], bool]:
    """The cases that an edit was written from, with their families, and whether too few remain."""
    units = pool.train_units
    own = {units[name] for name in repairs if name in units}
    cases = [name for name, unit in units.items() if unit in own]
    fewest = max(pool.workspace.rules.pool.fewest_other_cases, len(cases))
    return cases, bool(cases) and len(units) - len(cases) < fewest


def due_to_leave(pool: Pool) -> Iterator[EditClosed]:
    """The edits that the record alone rules out."""
    causes = _causes(pool)
    for name in [*pool.state.live, *pool.state.lead[-1:]]:
        if cause := next((cause for cause, names in causes.items() if name in names), None):
            yield closing(pool, name, cause)


def may_leave(pool: Pool, name: str, cause: str) -> bool:
    """Making room, or finding that an edit breaks the agent, is the night's own choice."""
    return name in _causes(pool).get(cause, pool.state.live | pool.state.racing)


def _causes(pool: Pool) -> dict[str, Collection[str]]:
    fit, live = pool.fit, pool.state.live
    lost = {n for n, each in fit.estimates.items() if n in live and is_lost(pool, each, fit.scale)}
    return {"fails_gate": draft.culprits(pool), "stale": pool.stale, "loses": lost}


def is_lost(pool: Pool, estimate: Estimate, scale: float) -> bool:
    rules = pool.workspace.rules.pool
    worth_having = max(pool.workspace.objective.min_delta, rules.least_effect * scale)
    return has_lost(rules, estimate, worth_having)


def effect_in_words(objective: Objective, estimate: Estimate) -> str:
    """Such as "-6.0 points (95% interval -14.1 to +2.1)"."""
    metric, sign = objective.primary_metric, sign_of(objective.direction)
    low, high = (signed(x, metric) for x in sorted(sign * x for x in interval_of(estimate)))
    return f"{amount(sign * estimate.effect, metric)} (95% interval {low} to {high})"


def closing(pool: Pool, name: str, cause: str) -> EditClosed:
    objective, estimate, reason = pool.workspace.objective, pool.estimate_of(name), _REASONS[cause]
    if estimate and cause == "loses":
        if max(interval_of(estimate)) < 0:
            size = size_of(estimate.effect, objective.primary_metric)
            reason = f"It makes the train cases about {size} worse."
        reason += (
            f" Over {count(estimate.pairs, 'trial')} with it and as many without, its effect is "
            f"put at {effect_in_words(objective, estimate)}."
        )
    event = EditRejected if cause in _REJECTIONS else EditShelved
    rules = pool.workspace.rules.version
    return event(rules=rules, edit_id=name, cause=cause, reason=reason, estimate=estimate)


def close(pool: Pool, events: Collection[EditClosed]) -> None:
    """Someone may have promoted one of them meanwhile."""
    if events:
        with pool.workspace.transaction():
            pool.workspace.state.require_open()
            for event in events:
                if pool.state.state_of(event.edit_id) in ("testing", "in_draft"):
                    pool.workspace.commit(event)


# Planning a round of the pool, and fitting its results. An audit does both again.


def plan_for(pool: Pool, tests: RoundKind, size: int) -> Plan:
    """The next round. A pair whose two calls would be alike is left out."""
    if tests == "draft" and pool.workspace.state.has_one_holdout:
        return _plan_for_unseen_cases(pool)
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


def _plan_for_unseen_cases(pool: Pool) -> Plan:
    """The whole draft against the best, once on each case that the search has never used."""
    state, edits = pool.workspace.state, sorted(pool.state.whole_draft)
    pairs = [
        PlannedPair(
            case_id=case,
            trial=1,
            weight=1,
            sides=FIRST * len(edits),
            fingerprints=(state.draft.fingerprint, state.best.fingerprint),
            manifests=(state.draft.manifest, state.best.manifest),
        )
        for case in pool.workspace.registry.unseen
    ]
    return Plan(edits=edits, pairs=pairs)


def _drawn(pool: Pool, tests: RoundKind, size: int) -> Iterator[tuple[str, int, float, Sides]]:
    """Each pair's case, trial, weight and sides.

    Only an audit asks for a `draft` round here: earlier releases ran one on the search's cases.
    """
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
    pooled = (name for name, edit in state.edits.items() if not edit.pooled.races)
    gone = ((name, pool.estimate_of(name)) for name in pooled if name not in live)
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
