"""Release evidence in the ledger: each event names a stored step, and says what that came to."""

from collections.abc import Iterable
from typing import ClassVar, Protocol, TypeVar

from skillratchet.base.model import Model, Notice
from skillratchet.contracts.events import Assured, Standing, Version
from skillratchet.gate.versions import Rules, rules_for
from skillratchet.workspace.handle import Workspace


class StepFold(Protocol):
    """A pure fold over steps. It refuses one that the rules do not allow."""

    steps: ClassVar[dict[type[Assured], type[Model]]]

    def apply(self, rules: Rules, step: Model, version: Version, subject: str) -> Standing: ...


C = TypeVar("C", bound=StepFold)


def replay(workspace: Workspace, core: StepFold, event: Assured) -> Standing:
    step = workspace.objects.read(core.steps[type(event)], event.step)
    return core.apply(rules_for(event.rules), step, event.standing.version, event.standing.subject)


def fold(workspace: Workspace, core: C) -> C:
    """Apply each of the ledger's steps that `core` takes, and return `core`."""
    for event in workspace.state.noted(Assured):
        if type(event) in core.steps:
            replay(workspace, core, event)
    return core


def append(
    workspace: Workspace,
    core: C,
    step: Model,
    version: Version,
    subject: str = "",
    files: Iterable[bytes] = (),
) -> C:
    """Record a step, if the rules allow it. Returns `core` with every step applied."""
    with workspace.transaction():
        name = workspace.objects.add(step.as_stated())
        standing = fold(workspace, core).apply(
            workspace.rules, workspace.objects.read(type(step), name), version, subject
        )
        kind = next(event for event, model in core.steps.items() if isinstance(step, model))
        kept = sorted({workspace.objects.add(content) for content in files})
        workspace.commit(
            kind(rules=workspace.rules.version, step=name, files=kept, standing=standing)
        )
    return core


def not_the_best_notices(workspace: Workspace, version: Version) -> list[Notice]:
    state = workspace.state
    if version == state.best:
        return []
    message = (
        f"This is evidence for {state.name_of(version)}, so it does not count for the best version."
    )
    return [Notice(code="not_the_best", message=message)]
