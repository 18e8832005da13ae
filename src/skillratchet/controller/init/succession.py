"""What a successor inherits: the rejections, the count of candidates and an unspent test."""

from skillratchet.contracts.cases import CaseSet
from skillratchet.contracts.events import Predecessor, Rejection
from skillratchet.controller import memory
from skillratchet.controller.init.cases import Inheritance
from skillratchet.controller.queries import frozen_identity
from skillratchet.controller.validation import validation_cases
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.objects import Objects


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


def predecessor(old: Workspace, objects: Objects) -> Predecessor:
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
    before = old.state.start.predecessor
    judged = (c.staged.source for c in old.state.candidates.values() if c.decision)
    return Predecessor(
        experiment=old.experiment_id,
        head=old.head,
        name=old.root.resolve().name,
        candidates=old.state.candidates_tried,
        sources=sorted({*(before.sources if before else []), *filter(None, judged)}),
        rejections=[objects.add(rejection.to_bytes()) for rejection in rejections],
    )
