"""An edit's joining the pool, if it keeps to the objective by itself, and its leaving."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import count
from skillratchet.contracts.events import (
    DiffSummary,
    EditClosed,
    EditPooled,
    EditRejected,
    EditShelved,
)
from skillratchet.experiment import rejected_ideas, stage
from skillratchet.experiment.metric_text import amount, signed, size_of
from skillratchet.experiment.stage import checked_edit
from skillratchet.gate.pool_fit import has_lost, interval_of
from skillratchet.gate.thresholds import sign_of
from skillratchet.search.pool import draft
from skillratchet.search.pool.contents import Foundation, Pool
from skillratchet.skill.diff import FileChange
from skillratchet.skill.folder import check_length, read_edit
from skillratchet.skill.links import with_links_of
from skillratchet.skill.signature import Signature, same_idea, signature
from skillratchet.skill.tree import Package

_REASONS = {
    "breaks_agent": "It broke the agent, which ran without it.",
    "stale": "It no longer fits: the text that it changes is gone, or has this change already.",
    "unpromising": "It looked less promising than a new edit, so it gave up its place.",
    "fails_gate": "Tried alone on the validation cases, it did harm or missed a limit.",
    "loses": "It is unlikely to help on the train cases.",
}
_REJECTIONS = ("loses", "breaks_agent", "fails_gate")


class Alone(NamedTuple):
    """The best without an edit and with it. Both have any edits that it needs."""

    parent: Package
    candidate: Package
    changes: list[FileChange]
    diff: DiffSummary


def admit(pool: Pool, edited: Package, proposal: stage.Proposal, base: Foundation) -> EditPooled:
    workspace = pool.workspace
    with workspace.transaction():
        workspace.state.require_open()
        edited = read_edit(edited, base.package, workspace.state.start.credential_files)
        edited = with_links_of(base.package, edited)
        for path in sorted(edited.entries.keys() - base.package.entries.keys()):
            check_length(path)
        own = alone(pool, base, edited)
        stage.package_checks(workspace, proposal, own.parent, own.candidate, own.changes)
        idea = signature(own.changes, own.candidate)
        if earlier := rejected_ideas.earlier_refusal(workspace, own.candidate.version(), idea):
            raise earlier
        _require_new(pool, idea)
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
        )
        workspace.commit(event)
        return event


def alone(pool: Pool, base: Foundation, edited: Package) -> Alone:
    """Refuses an edit that, as the pool's next, would break the path or size limits by itself."""
    workspace, name = pool.workspace, pool.state.next_id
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


def _require_new(pool: Pool, idea: Signature) -> None:
    """A shelved edit may come back once there is a new best."""
    for name in pool.state.woven:
        if same_idea(idea, pool.workspace.read(Signature, pool.state.edits[name].pooled.signature)):
            raise Refusal("invalid_proposal", f"The pool has had this change already, as {name}.")


def due_to_leave(pool: Pool) -> Iterator[EditClosed]:
    """The edits that the record alone rules out."""
    causes = _causes(pool)
    for name in pool.state.live:
        if cause := next((cause for cause, names in causes.items() if name in names), None):
            yield closing(pool, name, cause)


def may_leave(pool: Pool, name: str, cause: str) -> bool:
    """Making room, or finding that an edit breaks the agent, is the night's own choice."""
    return name in _causes(pool).get(cause, pool.state.live)


def _causes(pool: Pool) -> dict[str, Collection[str]]:
    rules, fit = pool.workspace.rules.pool, pool.fit
    worth_having = max(pool.workspace.objective.min_delta, rules.least_effect * fit.scale)
    lost = {name for name, each in fit.estimates.items() if has_lost(rules, each, worth_having)}
    return {"fails_gate": draft.culprits(pool), "stale": pool.stale, "loses": lost}


def closing(pool: Pool, name: str, cause: str) -> EditClosed:
    objective, estimate, reason = pool.workspace.objective, pool.estimate_of(name), _REASONS[cause]
    if estimate and cause == "loses":
        metric, sign = objective.primary_metric, sign_of(objective.direction)
        low, high = sorted(sign * limit for limit in interval_of(estimate))
        if max(interval_of(estimate)) < 0:
            reason = f"It makes the train cases about {size_of(estimate.effect, metric)} worse."
        reason += (
            f" Over {count(estimate.pairs, 'trial')} with it and as many without, its effect is "
            f"put at "
            f"{amount(sign * estimate.effect, metric)} (95% interval {signed(low, metric)} to "
            f"{signed(high, metric)})."
        )
    return (EditRejected if cause in _REJECTIONS else EditShelved).model_validate(
        {
            "rules": pool.workspace.rules.version,
            "edit_id": name,
            "cause": cause,
            "reason": reason,
            "estimate": estimate,
        }
    )


def close(pool: Pool, events: Collection[EditClosed]) -> None:
    """Someone may have promoted one of them meanwhile."""
    if events:
        with pool.workspace.transaction():
            pool.workspace.state.require_open()
            for event in (each for each in events if each.edit_id in pool.state.live):
                pool.workspace.commit(event)
