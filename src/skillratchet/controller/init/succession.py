"""What a successor inherits: its baseline, an unproven best, the rejections and an unspent test."""

from skillratchet.contracts.cases import CaseSet
from skillratchet.contracts.events import (
    Carried,
    Predecessor,
    RejectedEdit,
    Rejection,
    Version,
)
from skillratchet.contracts.model import Notice
from skillratchet.controller import memory
from skillratchet.controller.init.cases import Inheritance
from skillratchet.controller.looks import sealed_shown_cases
from skillratchet.controller.queries import frozen_identity
from skillratchet.controller.validation import validation_cases
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.objects import Objects
from skillratchet.workspace.state import State


def last_proven(old: State) -> Version:
    """What a successor's best would replace: the version that passed, or else the old baseline."""
    return old.best if old.verdict and old.verdict.decision.accepted else old.baseline


def starting_point(old: State) -> Version:
    """Accepted edits go on to a successor unless their final test failed."""
    return last_proven(old) if old.verdict else old.best


def carried(old: State, start: Version) -> Carried | None:
    """Set if `start` is an old best that is unproven. The final test is then of its edits too."""
    bests = [old.carried] if old.carried else []
    for step in old.lineage:
        edits = 1 + (bests[-1].edits if bests else 0)
        bests.append(Carried(candidate_id=step.candidate_id, version=step.candidate, edits=edits))
    found = [best for best in bests if best.version.fingerprint == start.fingerprint]
    if not found or start.fingerprint == last_proven(old).fingerprint:
        return None
    return found[-1].model_copy(update={"version": start})


def notices(old: State, kept: Carried | None, start: Version) -> list[Notice]:
    if kept:
        message = (
            f"{kept.candidate_id} has passed no final test. It goes on as the best version, and "
            "the final test will hold it against the earlier baseline, which it would replace."
        )
        return [Notice(code="best_carried_over", message=message)]
    if old.verdict and not old.verdict.decision.accepted and start == old.baseline:
        message = (
            f"The earlier best failed its final test ({old.verdict.outcome}), so this experiment "
            "starts from the earlier baseline. To go on from that best instead, `checkout best` "
            "there and give the copy with --skill-root."
        )
        return [Notice(code="back_to_baseline", message=message)]
    return []


def inheritance(old: Workspace) -> Inheritance:
    registry, state = old.registry, old.state
    used = state.verdict or (state.opened[-1] if state.opened else None)
    tuned_on = CaseSet(
        corpus=frozen_identity(old).get("corpus_fingerprint"),
        cases=[entry.sealed() for entry in (*validation_cases(old), *registry.train)],
    )
    return Inheritance(
        test=CaseSet() if used else registry.test,
        exposed=[*(earlier for earlier in registry.exposed if earlier != tuned_on), tuned_on],
        spent=[*registry.spent, *([old.objects.read(CaseSet, used.test_set)] if used else [])],
        leaks=old.leak_index,
    )


def predecessor(old: Workspace, objects: Objects, kept: Carried | None) -> Predecessor:
    """Copies what each rejection needs into `objects`, so that the old workspace can go."""
    rejections = [
        Rejection(
            candidate_id=idea.candidate_id,
            hypothesis=idea.hypothesis,
            parent_fingerprint=(
                idea.parent_fingerprint if isinstance(idea, Rejection) else idea.parent.fingerprint
            ),
            candidate=idea.candidate,
            signature=objects.add(old.objects.get(idea.signature)),
            patch=objects.add(memory.patch_of(old, idea).encode()),
            decision=decision,
        )
        for idea, decision in memory.rejections(old)
    ]
    rejected_edits = [
        RejectedEdit(
            edit_id=edit.edit_id,
            hypothesis=edit.hypothesis,
            signature=objects.add(old.objects.get(edit.signature)),
            patch=objects.add(memory.patch_of(old, edit).encode()),
            reason=reason,
        )
        for edit, reason in memory.rejected_edits(old)
    ]
    before, pool = old.state.start.predecessor, old.state.pool
    judged = [c.staged.source for c in old.state.candidates.values() if c.decision]
    judged += [
        edit.pooled.source
        for name, edit in pool.edits.items()
        if pool.state_of(name) in ("promoted", "rejected")
    ]
    shown = sealed_shown_cases(old)
    return Predecessor(
        experiment=old.experiment_id,
        head=old.head,
        name=old.root.resolve().name,
        candidates=old.state.candidates_tried,
        accepted=len(old.state.lineage) + ((before and before.accepted) or 0),
        outcomes=[
            *((before and before.outcomes) or []),
            *([old.state.verdict.outcome] if old.state.verdict else []),
        ],
        carried=kept,
        shown=objects.add(shown.to_bytes()) if shown.cases else None,
        sources=sorted({*(before.sources if before else []), *filter(None, judged)}),
        rejections=[objects.add(rejection.to_bytes()) for rejection in rejections],
        rejected_edits=[objects.add(edit.to_bytes()) for edit in rejected_edits] or None,
    )
