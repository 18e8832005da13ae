"""The draft: which edits it has, what it probably gains, and the bundle that goes to the gate."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import clip, count
from skillratchet.contracts.events import DraftChosen
from skillratchet.contracts.pool import DraftSummary, EditSummary
from skillratchet.experiment import stage
from skillratchet.experiment.stage import checked_edit
from skillratchet.gate import pool_fit
from skillratchet.gate.pool_fit import DraftRun, Outlook, interval_of
from skillratchet.gate.thresholds import final_outcome, sign_of, validation_thresholds
from skillratchet.search.pool.contents import Pool
from skillratchet.skill.diff import file_changes
from skillratchet.skill.tree import Package
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.state import Candidate

SOURCE = "draft"
TRIED_AGAIN = "draft_tried_again"
_NEW_SHARE = 0.25
"""A draft that failed is tried again only once new edits make up this share of its gain."""


def outlook_for(pool: Pool, edits: Collection[str] = ()) -> Outlook:
    """With `edits`, it allows for the run of a whole draft that says most about them."""
    workspace, (cases, units, trials) = pool.workspace, pool.validation_size
    runs = [run for run in _runs(pool) if not run.edits.isdisjoint(edits)] if edits else []
    same = [run for run in runs if run.edits == {*edits}]
    return Outlook(
        thresholds=validation_thresholds(workspace.rules, workspace.objective),
        fit=pool.fit,
        cases=cases,
        units=units,
        trials=trials,
        latest=next(reversed(same or runs), None),
    )


def was_run(pool: Pool) -> bool:
    """Whether the draft as it stands has been run whole, even if that gave no estimate."""
    edits, rounds = sorted(pool.state.draft_edits), pool.state.rounds
    is_latest = rounds and pool.round(*rounds[-1]).plan.edits == edits
    is_measured = any(run.edits == {*edits} for run in _runs(pool)) if edits else False
    return is_measured or bool(is_latest and rounds[-1][0].tests == "draft")


def _runs(pool: Pool) -> list[DraftRun]:
    """Against the present best. Those at the gate come last, since they are on unseen cases."""
    own = pool.state.rounds[pool.state.rounds_before_best :]
    rounds = (pool.round(*each) for each in own if each[0].tests == "draft")
    found = [DraftRun.on_train(each, pool.train_units, pool.fit.scale) for each in rounds]
    for each in pool.workspace.state.draft_tries:
        if each.decision and each.decided_at == "validation":
            found.append(DraftRun.at_the_gate(each.staged.edits or [], each.decision))
    return [run for run in found if run]


def likely_edits(pool: Pool) -> list[str]:
    """By the fit alone, surest first. A doubtful edit waits for a round on the present best."""
    rules, by_the_fit = pool.workspace.rules.pool, outlook_for(pool)
    is_dated = len(pool.state.rounds) == pool.state.rounds_before_best
    at_the_gate = (lambda edits: 1) if is_dated else by_the_fit.chance
    return pool_fit.for_the_draft(rules, pool.contest, pool.fit, at_the_gate)


def choose(pool: Pool) -> None:
    """Bring the draft up to date with the fit and with the gate's verdicts."""
    workspace, known, live = pool.workspace, culprits(pool), pool.state.live.keys()
    # Each bundle that did harm is kept apart, until one of its edits is found to be the cause.
    broken = [edits & live for edits in _harmful_bundles(pool) if known.isdisjoint(edits)]

    def is_apart(edits: Collection[str]) -> bool:
        return all(len(bundle.intersection(edits)) <= max(1, len(bundle) // 2) for bundle in broken)

    edits = _as_many_as(pool, likely_edits(pool), is_apart)
    if {*edits} != {*pool.state.draft_edits}:
        edits = _as_many_as(pool, edits, lambda some: _passes(pool, some, _check_package))
    if edits and outlook_for(pool, edits).gain(edits).mean <= 0:
        edits = []
    if {*edits} == {*pool.state.draft_edits}:
        return
    best = workspace.state.best
    with workspace.transaction():
        if workspace.state.best == best and workspace.state.status == "optimizing":
            version = workspace.objects.add_package(pool.weave.package(edits), pool.weave.origin)
            workspace.commit(
                DraftChosen(rules=workspace.rules.version, edits=edits, version=version)
            )


def bundle(pool: Pool) -> list[str]:
    """As many of the draft's edits as one edit budget holds, surest first."""
    edits = [name for name in likely_edits(pool) if name in pool.state.draft_edits]
    if len(edits) == len(pool.state.draft_edits) and _passes(pool, edits, _check_limits):
        return edits
    return _as_many_as(pool, edits, lambda some: _passes(pool, some, _check_limits, _check_package))


def is_new(pool: Pool, edits: Collection[str]) -> bool:
    """Whether enough has changed since each try that failed for want of evidence."""
    effects = {name: max(0, pool.fit.estimates[name].effect) for name in edits}
    for earlier in pool.workspace.state.draft_tries:
        tried = earlier.staged.edits or []
        added = math.fsum(effect for name, effect in effects.items() if name not in tried)
        if _did_harm(pool, earlier):
            if {*tried} <= {*edits}:
                return False
        elif added <= _NEW_SHARE * math.fsum(effects.values()):
            return False
    return True


def stage_bundle(pool: Pool, edits: Sequence[str]) -> str:
    """An earlier try of the draft is the one rejection that does not bar a bundle."""
    workspace, names = pool.workspace, sorted(edits)
    ideas = [pool.state.edits[name].pooled.hypothesis for name in edits]
    listing = "; ".join(clip(idea.rstrip("."), 100) for idea in ideas)
    proposal = stage.Proposal(
        hypothesis=clip(f"{count(len(edits), 'edit')}: {listing}", 2000) if ideas[1:] else ideas[0],
        source=SOURCE,
        edits=names,
    )
    try:
        return stage.stage(workspace, pool.weave.package(edits), proposal).candidate_id
    except Refusal as refusal:
        earlier = workspace.state.candidates.get(refusal.details.get("candidate_id", ""))
        if refusal.code != "already_rejected" or not (earlier and earlier.staged.edits):
            raise
        change = f"The draft has changed since {earlier.staged.candidate_id}, or its parent has."
    again = replace(proposal, new_evidence=change)
    return stage.stage(workspace, pool.weave.package(edits), again).candidate_id


def culprits(pool: Pool) -> set[str]:
    """The edits that did harm at the gate with no other beside them."""
    return {name for edits in _harmful_bundles(pool) if len(edits) == 1 for name in edits}


def _harmful_bundles(pool: Pool) -> list[set[str]]:
    tries = pool.workspace.state.candidates.values()
    return [set(each.staged.edits or []) for each in tries if _did_harm(pool, each)]


def _did_harm(pool: Pool, candidate: Candidate) -> bool:
    if not candidate.staged.edits or candidate.undecided:
        return False
    if candidate.decision is None:
        return candidate.breakages > 0
    thresholds = validation_thresholds(pool.workspace.rules, pool.workspace.objective)
    return final_outcome(thresholds, candidate.decision) == "harm"


def _as_many_as(pool: Pool, edits: list[str], allows: Callable[[list[str]], bool]) -> list[str]:
    if not edits or allows(edits):
        return edits
    kept: list[str] = []
    for name in edits:
        if pool.weave.needs[name] <= {*kept} and allows([*kept, name]):
            kept.append(name)
    return kept


def _passes(pool: Pool, edits: Collection[str], *checks: Callable[[Pool, Package], None]) -> bool:
    try:
        together = pool.weave.package(edits)
        for check in checks:
            check(pool, together)
    except Refusal as refusal:
        if refusal.code not in stage.EDIT_FAULTS:
            raise
        return False
    return True


def _check_limits(pool: Pool, together: Package) -> None:
    """A draft may outgrow one edit budget. What goes to the gate may not."""
    state = pool.workspace.state
    checked_edit(state.rules, state.objective, pool.weave.origin, together, state.first_best.bytes)


def _check_package(pool: Pool, together: Package) -> None:
    best, proposal = pool.weave.origin, stage.Proposal(hypothesis="", source=SOURCE)
    stage.package_checks(pool.workspace, proposal, best, together, file_changes(best, together))


def tried_again(times: int) -> str:
    """The warning that goes with `TRIED_AGAIN`."""
    return (
        f"A draft went back to the same validation cases {count(times, 'time')}, with edits that "
        "had failed there. Each try is another chance for noise to pass, and only the final test "
        "is free of that."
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
            in_sample=edit.pooled.in_sample,
            reason=edit.closed.reason if edit.closed else None,
            candidate_id=edit.promoted_by,
        )
        summaries.append(summary)
    return summaries


def draft_summary(workspace: Workspace) -> DraftSummary | None:
    pool = Pool.of(workspace)
    if (draft := pool.state.draft) is None:
        return None
    outlook = outlook_for(pool, draft.edits)
    gain, run = outlook.gain(draft.edits), outlook.latest
    return DraftSummary(
        fingerprint=draft.version.fingerprint,
        edits=sorted(draft.edits),
        estimated_gain=round(gain.mean, 6),
        interval=_rounded(gain.interval),
        measured_on=run.split if run and run.edits == {*draft.edits} else None,
        in_sample=any(pool.state.edits[name].pooled.in_sample for name in draft.edits),
        chance_of_passing=round(outlook.chance(draft.edits), 3),
        cases_needed=outlook.cases_needed(draft.edits),
        tries=len(workspace.state.draft_tries),
    )


def _rounded(limits: Iterable[float]) -> tuple[float, float]:
    low, high = sorted(limits)
    return round(low, 6), round(high, 6)
