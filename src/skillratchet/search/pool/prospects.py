"""What is known of the draft and its edits: their measured gains, and their chance of a proof.

A search's own results chose the draft, so they only forecast. The draft has a gain to quote only
from a run of it, whole, on other cases: validation's, or the train cases that were kept unseen.
"""

import math
from collections.abc import Collection, Iterable
from dataclasses import replace

from skillratchet.base.errors import Refusal
from skillratchet.contracts.decision import Decision
from skillratchet.contracts.events import FROM_COMMAND, FROM_MODEL, Nominated, RoundFitted
from skillratchet.contracts.objective import PASS_RATE
from skillratchet.contracts.outputs import ShippingChance
from skillratchet.contracts.pool import DraftSummary, EditSummary, Estimate, Fit, Plan, RoundResults
from skillratchet.contracts.runs import CaseResult, Run
from skillratchet.experiment.final_test import proof_trials
from skillratchet.gate import promotion
from skillratchet.gate.evidence import evidence_of_pairing
from skillratchet.gate.outlook import NO_GAIN, DraftRun, Gain, Outlook
from skillratchet.gate.pairing import count_units, pair_runs
from skillratchet.gate.pool_fit import interval_of
from skillratchet.gate.thresholds import (
    final_outcome,
    final_thresholds,
    missed_limits,
    sign_of,
    validation_thresholds,
)
from skillratchet.search.pool.contents import Pool
from skillratchet.workspace.handle import Workspace

_OVERFIT = 0.4
"""How far a gain that train cases chose may be off, as a share of it, beyond their noise."""
_BLIND = FROM_MODEL, FROM_COMMAND
"""The proposers that know of cases only what they are shown."""
_NO_EFFECT = Estimate(pairs=0, measured=0, error=0, effect=0, spread=0, chance=0.5, promise=0)


def outlook_for(pool: Pool, edits: Collection[str] = ()) -> Outlook:
    """For the test that a draft takes next: validation, or with a single holdout the final test.

    With `edits`, it allows for the run of a whole draft that says most about them.
    """
    workspace, (cases, units, trials) = pool.workspace, pool.validation_size
    runs = [run for run in _runs(pool) if not run.edits.isdisjoint(edits)] if edits else []
    same = [run for run in runs if run.edits == {*edits}]
    outlook = Outlook(
        thresholds=validation_thresholds(workspace.rules, workspace.objective),
        fit=_with_the_lead(pool),
        cases=cases,
        units=units,
        trials=trials,
        latest=next(reversed(same or runs), None),
    )
    return _at_the_final_test(workspace, outlook) if workspace.state.has_one_holdout else outlook


def _at_the_final_test(workspace: Workspace, outlook: Outlook, calls: float = math.inf) -> Outlook:
    sealed, unit = workspace.registry.test.cases, workspace.objective.statistics.unit
    return replace(
        outlook,
        thresholds=final_thresholds(workspace.rules, workspace.objective),
        cases=len(sealed),
        units=count_units(workspace.rules, sealed, unit),
        trials=proof_trials(workspace, calls),
        in_hand=_gain_of_the_best(workspace),
    )


def _with_the_lead(pool: Pool) -> Fit:
    """The pool's fit, with the leader's whole gain put down to its last rewrite."""
    fit, lead = pool.fit, pool.state.lead
    if not pool.state.races:
        return fit
    race = pool.state.races[-1]
    estimates = fit.estimates | dict.fromkeys(lead, _NO_EFFECT)
    if lead and race.lead:
        spread = math.hypot(race.lead.spread, _OVERFIT * race.lead.effect)
        estimates[lead[-1]] = race.lead.model_copy(update={"spread": spread})
    noise = {} if fit.variance else {"variance": race.variance, "scale": race.scale}
    return fit.model_copy(update={"estimates": estimates, **noise})


def _gain_of_the_best(workspace: Workspace) -> Gain:
    """Over the version that the experiment began from."""
    state, total = workspace.state, NO_GAIN
    for event in state.noted(Nominated):
        total = total.plus(Gain(event.expected_gain, event.spread**2))
    for staged in state.lineage:
        if decision := state.candidates[staged.candidate_id].decision:
            total = total.plus(Gain.measured_in(decision) or Gain(decision.gain, 0))
    return total


def shipping_chance(workspace: Workspace, calls: float = math.inf) -> ShippingChance | None:
    """For the best version as it stands. `calls` is the cap on the final test."""
    state, pool = workspace.state, Pool.of(workspace)
    if not state.lineage or not workspace.registry.test.cases:
        return None
    outlook = _at_the_final_test(workspace, outlook_for(pool), calls)
    decision = state.candidates[state.lineage[-1].candidate_id].decision
    if decision and not outlook.fit.variance:
        measured = Gain.measured_in(decision)
        variance = measured.variance * decision.statistics.units if measured else 0
        outlook = replace(outlook, fit=Fit(variance=variance))
    return ShippingChance(
        chance=round(outlook.chance(()), 3),
        gain=round(outlook.in_hand.mean, 6),
        metric=state.objective.primary_metric,
        cases=outlook.cases,
        trials=outlook.trials,
    )


def _runs(pool: Pool) -> list[DraftRun]:
    """Of whole drafts against the present best, oldest first."""
    state = pool.workspace.state
    if state.has_one_holdout:
        return unseen_runs(pool, against=state.best.fingerprint)
    tries = (each for each in state.draft_tries if each.decided_at == "validation")
    return [DraftRun(frozenset(t.staged.edits or ()), t.decision) for t in tries if t.decision]


def unseen_runs(pool: Pool, against: str | None = None) -> list[DraftRun]:
    """Those of drafts on the unseen train cases. `against` is the other side's fingerprint.

    A run does not count if one of its edits names or quotes such a case.
    """
    if not (unseen := set(pool.workspace.registry.unseen)):
        return []
    runs = []
    for planned, fitted in (each for each in pool.state.rounds if each[0].tests == "draft"):
        plan = pool.workspace.read(Plan, planned.plan)
        named = (case for name in plan.edits for case in pool.state.edits[name].pooled.repairs)
        if against not in (None, plan.pairs[0].fingerprints[1]) or not unseen.isdisjoint(named):
            continue
        if fitted.number not in pool.judged:
            pool.judged[fitted.number] = _judged(pool, plan, fitted)
        if decision := pool.judged[fitted.number]:
            runs.append(DraftRun(frozenset(plan.edits), decision))
    return runs


def _judged(pool: Pool, plan: Plan, fitted: RoundFitted) -> Decision | None:
    """What the final test's rules make of a run on unseen cases. Nothing is decided by it.

    So few cases would often miss a floor on a pass rate by chance, so that is left to the test.
    """
    workspace = pool.workspace
    entries = {entry.id: entry for entry in workspace.registry.train}
    sides: tuple[list[CaseResult], ...] = [], []
    results = workspace.read(RoundResults, fitted.results).pairs
    for pair, trials in zip(plan.pairs, results, strict=True):
        entry = entries[pair.case_id]
        for side, trial in zip(sides, trials, strict=True):
            side.append(CaseResult(entry.id, {1: trial}, family=entry.family, tags=entry.tags))
    draft, best = (Run("harness", side) for side in sides)
    objective = workspace.objective
    limits = [rule for rule in objective.hard_constraints if rule.metric != PASS_RATE]
    groups = [
        group.model_copy(update={"min_pass_rate": None})
        for group in objective.protected.groups
        if group.max_regressions is not None
    ]
    terms = {
        "hard_constraints": limits,
        "protected": objective.protected.model_copy(update={"groups": groups}),
        "max_infrastructure_failures": len(results),
    }
    thresholds = final_thresholds(workspace.rules, objective.model_copy(update=terms))
    sizes = {version.manifest: version.bytes for version in workspace.state.versions()}
    new, old = (sizes[manifest] for manifest in plan.pairs[0].manifests)
    evidence = evidence_of_pairing(pair_runs(best, draft), "measured")
    try:
        return promotion.decide(replace(thresholds, minimum_valid_pairs=0), evidence, (old, new))
    except Refusal as refusal:
        if refusal.code != "missing_metric":
            raise
        return None


def is_harm(pool: Pool, decision: Decision) -> bool:
    thresholds = validation_thresholds(pool.workspace.rules, pool.workspace.objective)
    return final_outcome(thresholds, decision) == "harm"


def is_known_to_fail(pool: Pool, edits: Collection[str]) -> bool:
    """Whether they did harm or missed a limit on the unseen cases."""
    own = (run.decision for run in unseen_runs(pool) if run.edits == {*edits})
    return any(is_harm(pool, decision) or missed_limits(decision) for decision in own)


def was_measured(pool: Pool) -> bool:
    """Whether the draft as it stands has had its run on the unseen cases."""
    state = pool.workspace.state
    plans = (pool.round(*each).plan for each in pool.state.rounds if each[0].tests == "draft")
    return any(p.pairs[0].manifests == (state.draft.manifest, state.best.manifest) for p in plans)


def draft_summary(workspace: Workspace) -> DraftSummary | None:
    """Of the draft or, until a later one or the final test, of the one that was nominated."""
    pool, state = Pool.of(workspace), workspace.state
    nominee = None if pool.state.draft or state.verdict else state.nominee
    if nominee:
        edits, runs = nominee.edits or [], unseen_runs(pool, against=nominee.parent.fingerprint)
    elif pool.state.draft and not state.verdict:
        edits, runs = pool.state.whole_draft, _runs(pool)
    else:
        return None
    unproven = [] if nominee else edits
    outlook = outlook_for(pool, unproven)
    own = (run.decision for run in reversed(runs) if run.edits == {*edits})
    run = next((decision for decision in own if decision.statistics.interval), None)
    sign = sign_of(state.objective.direction)
    interval = _rounded(sign * limit for limit in run.statistics.interval or ()) if run else None
    return DraftSummary(
        fingerprint=state.draft.fingerprint,
        edits=sorted(edits),
        measured_on=None if not run else "train" if state.has_one_holdout else "validation",
        cases=run.statistics.cases if run else 0,
        estimated_gain=round(run.gain, 6) if run else None,
        interval=interval,
        likely=interval is not None and interval[0] > 0,
        against=state.name_of(nominee.parent if nominee else state.best),
        missed_a_limit=is_known_to_fail(pool, edits),
        prepared=any(pool.state.edits[name].pooled.source not in _BLIND for name in edits),
        in_sample=any(pool.state.edits[name].pooled.in_sample for name in edits),
        chance_of_passing=round(outlook.chance(unproven), 3),
        cases_needed=outlook.cases_needed(run.gain) if run else None,
        tries=len(state.draft_tries),
        holdout=state.objective.holdout,
        candidate_id=nominee.candidate_id if nominee else None,
    )


def edit_summaries(workspace: Workspace, names: Iterable[str]) -> list[EditSummary]:
    pool, summaries, sign = Pool.of(workspace), [], sign_of(workspace.objective.direction)
    for name in names:
        edit, estimate = pool.state.edits[name], pool.estimate_of(name)
        summary = EditSummary(
            id=name,
            hypothesis=edit.pooled.hypothesis,
            state=pool.state.state_of(name),
            effect=sign * estimate.effect if estimate else None,
            interval=_rounded(sign * x for x in interval_of(estimate)) if estimate else None,
            pairs=estimate.pairs if estimate else 0,
            raced=bool(edit.pooled.races),
            in_sample=edit.pooled.in_sample,
            reason=edit.closed.reason if edit.closed else None,
            candidate_id=edit.promoted_by,
        )
        summaries.append(summary)
    return summaries


def _rounded(limits: Iterable[float]) -> tuple[float, float]:
    low, high = sorted(limits)
    return round(low, 6), round(high, 6)
