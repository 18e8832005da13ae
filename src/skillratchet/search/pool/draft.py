"""The draft: which edits it has, and how it goes to the gate or is readied for the final test."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import clip, count
from skillratchet.contracts.events import DraftChosen, Nominated
from skillratchet.experiment import stage
from skillratchet.experiment.decide import open_candidate
from skillratchet.experiment.stage import checked_edit
from skillratchet.gate import pool_fit
from skillratchet.gate.pool_fit import stored
from skillratchet.search.pool.contents import Pool
from skillratchet.search.pool.prospects import is_harm, outlook_for, unseen_runs
from skillratchet.skill.diff import file_changes
from skillratchet.skill.tree import Package
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.state import Candidate

SOURCE = "draft"
TRIED_AGAIN = "draft_tried_again"
_NEW_SHARE = 0.25
"""A draft that failed is tried again only once new edits make up this share of its gain."""


def likely_edits(pool: Pool) -> list[str]:
    """By the fit alone, surest first. A doubtful edit waits for a round on the present leader."""
    rules, by_the_fit = pool.workspace.rules.pool, outlook_for(pool)
    is_dated = len(pool.state.rounds) == pool.state.rounds_before_leader

    def at_the_gate(edits: list[str]) -> float:
        return 1 if is_dated else by_the_fit.chance([*pool.state.lead, *edits])

    return pool_fit.for_the_draft(rules, pool.contest, pool.fit, at_the_gate)


def choose(pool: Pool) -> None:
    """Bring the draft up to date with the fit and with the gate's verdicts."""
    workspace, known, live = pool.workspace, culprits(pool), pool.state.live.keys()
    # Each bundle that did harm is kept apart, until one of its edits is found to be the cause.
    broken = [edits & live for edits in _harmful_bundles(pool) if known.isdisjoint(edits)]

    def is_apart(edits: Collection[str]) -> bool:
        return all(len(bundle.intersection(edits)) <= max(1, len(bundle) // 2) for bundle in broken)

    edits = [] if _is_the_leader_in_doubt(pool) else _as_many_as(pool, likely_edits(pool), is_apart)
    if {*edits} != {*pool.state.draft_edits}:
        checks = [_check_package] if may_outgrow_the_budget(workspace) else _EVERY_CHECK
        edits = _as_many_as(pool, edits, lambda some: _passes(pool, some, *checks))
    whole = [*pool.state.lead, *edits]
    if edits and not pool.state.lead and outlook_for(pool, whole).gain(whole).mean <= 0:
        edits = []
    if {*edits} == {*pool.state.draft_edits}:
        return
    leader = workspace.state.leader
    with workspace.transaction():
        if workspace.state.leader == leader and workspace.state.status == "optimizing":
            version = workspace.objects.add_package(pool.weave.package(edits), pool.weave.origin)
            workspace.commit(
                DraftChosen(rules=workspace.rules.version, edits=edits, version=version)
            )


def may_outgrow_the_budget(workspace: Workspace) -> bool:
    """Under `pool` a draft may go to validation in several bundles. Any other goes whole."""
    return workspace.objective.search.strategy == "pool" and not workspace.state.has_one_holdout


def bundle(pool: Pool) -> list[str]:
    """As many of the draft's edits as one edit budget holds, surest first."""
    if not may_outgrow_the_budget(pool.workspace):
        return pool.state.whole_draft
    edits = [name for name in likely_edits(pool) if name in pool.state.draft_edits]
    if len(edits) == len(pool.state.draft_edits) and _passes(pool, edits, _check_limits):
        return edits
    return _as_many_as(pool, edits, lambda some: _passes(pool, some, *_EVERY_CHECK))


def is_new(pool: Pool, edits: Collection[str]) -> bool:
    """Whether enough has changed since each try that failed for want of evidence."""
    estimates = {name: pool.estimate_of(name) for name in edits}
    effects = {name: max(0, each.effect) for name, each in estimates.items() if each}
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
    together = pool.weave.package([name for name in edits if name in pool.state.live])
    try:
        return stage.stage(workspace, together, proposal).candidate_id
    except Refusal as refusal:
        earlier = workspace.state.candidates.get(refusal.details.get("candidate_id", ""))
        if refusal.code != "already_rejected" or not (earlier and earlier.staged.edits):
            raise
        change = f"The draft has changed since {earlier.staged.candidate_id}, or its parent has."
    again = replace(proposal, new_evidence=change)
    return stage.stage(workspace, together, again).candidate_id


def culprits(pool: Pool) -> set[str]:
    """The edits that did harm with no other beside them. The leader counts as its last rewrite."""
    lead, harmful = {*pool.state.lead}, _harmful_bundles(pool)
    if lead in harmful:
        return {*pool.state.lead[-1:]}
    cleared = set() if _is_the_leader_in_doubt(pool) else lead
    return {name for edits in harmful if len(edits - cleared) == 1 for name in edits - cleared}


def _is_the_leader_in_doubt(pool: Pool) -> bool:
    """Whether a draft that was built on it did harm, and it has not been tried alone."""
    lead, tries = {*pool.state.lead}, pool.workspace.state.draft_tries
    alone = [*(run.edits for run in unseen_runs(pool)), *(set(t.staged.edits or ()) for t in tries)]
    return bool(lead) and lead not in alone and any(lead < each for each in _harmful_bundles(pool))


def _harmful_bundles(pool: Pool) -> list[set[str]]:
    tries = pool.workspace.state.candidates.values()
    at_the_gate = [set(each.staged.edits or []) for each in tries if _did_harm(pool, each)]
    return at_the_gate + [
        set(run.edits) for run in unseen_runs(pool) if is_harm(pool, run.decision)
    ]


def _did_harm(pool: Pool, candidate: Candidate) -> bool:
    if not candidate.staged.edits or candidate.undecided:
        return False
    if candidate.decision is None:
        return candidate.breakages > 0
    return is_harm(pool, candidate.decision)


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
    state, best = pool.workspace.state, pool.workspace.package(pool.workspace.state.best)
    checked_edit(state.rules, state.objective, best, together, state.first_best.bytes)


def _check_package(pool: Pool, together: Package) -> None:
    best = pool.workspace.package(pool.workspace.state.best)
    proposal = stage.Proposal(hypothesis="", source=SOURCE)
    stage.package_checks(pool.workspace, proposal, best, together, file_changes(best, together))


_EVERY_CHECK = [_check_limits, _check_package]


def nomination(pool: Pool, candidate_id: str) -> Nominated:
    """The event that readies a staged draft for the final test. An audit works it out again."""
    workspace = pool.workspace
    edits = open_candidate(workspace.state, candidate_id).edits
    if not edits or not workspace.state.has_one_holdout:
        raise Refusal("invalid_candidate_id", f"{candidate_id} must pass the gate.")
    gain = outlook_for(pool, edits).gain(edits)
    return Nominated(
        rules=workspace.rules.version,
        candidate_id=candidate_id,
        expected_gain=stored(gain.mean),
        spread=stored(gain.variance**0.5),
    )


def nominate(pool: Pool, candidate_id: str) -> None:
    with pool.workspace.transaction(candidate_id):
        pool.workspace.commit(nomination(pool, candidate_id))


def tried_again(times: int) -> str:
    """The warning that goes with `TRIED_AGAIN`."""
    return (
        f"A draft went back to the same validation cases {count(times, 'time')}, with edits that "
        "had failed there. Each try is another chance for noise to pass, and only the final test "
        "is free of that."
    )
