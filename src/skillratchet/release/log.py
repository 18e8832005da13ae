"""Release evidence in the ledger: each event names a stored step, and says what that came to."""

from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar, Protocol, TypeVar

from skillratchet.contracts.events import Assured, Standing, Version
from skillratchet.contracts.model import Model, Notice
from skillratchet.rules.versions import Rules, rules_for
from skillratchet.workspace.handle import Session, writing


class Core(Protocol):
    """A pure fold over steps. It refuses one that the rules do not allow."""

    steps: ClassVar[dict[type[Assured], type[Model]]]

    def apply(self, rules: Rules, step: Model, version: Version, subject: str) -> Standing: ...


C = TypeVar("C", bound=Core)


def replay(session: Session, core: Core, event: Assured) -> Standing:
    step = session.objects.read(core.steps[type(event)], event.step)
    return core.apply(rules_for(event.rules), step, event.standing.version, event.standing.subject)


def fold(session: Session, core: C) -> C:
    for event in session.state.noted(Assured):
        if type(event) in core.steps:
            replay(session, core, event)
    return core


def append(
    root: Path,
    core: C,
    step: Model,
    version: Version,
    subject: str = "",
    files: Iterable[bytes] = (),
) -> C:
    """Gives `core` with every step folded in, this one last."""
    with writing(root) as session:
        name = session.objects.add(step.as_stated())
        standing = fold(session, core).apply(
            session.rules, session.objects.read(type(step), name), version, subject
        )
        kind = next(event for event, model in core.steps.items() if isinstance(step, model))
        kept = sorted({session.objects.add(content) for content in files})
        session.commit(kind(rules=session.rules.version, step=name, files=kept, standing=standing))
    return core


def other_bytes(session: Session, version: Version) -> list[Notice]:
    state = session.state
    message = (
        f"This is evidence for {state.name_of(version)}, so it does not count for the best version."
    )
    return [Notice(code="not_the_best", message=message)] * (version != state.best)
