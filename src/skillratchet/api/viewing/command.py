"""`view`: checking what the caller named, and serving it."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from skillratchet.api.arguments import PathLike, path_of, refusing, within
from skillratchet.api.viewing.server import serving
from skillratchet.api.viewing.site import Site
from skillratchet.api.viewing.watch import Place, Rebuilder, Watch
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.live import ViewResult
from skillratchet.contracts.model import Notice
from skillratchet.workspace.archives import unpacked
from skillratchet.workspace.handle import Workspace


@contextmanager
def view(
    workspaces: PathLike | Iterable[PathLike],
    *,
    port: int = 0,
    include_text: bool = False,
    wait: bool = False,
) -> Iterator[ViewResult]:
    """Serve the live report at the result's `url`, on loopback, until the `with` block ends.

    The `url` holds a new token, without which nothing is served. Several workspaces get a table.
    Port 0 is any that is free. `include_text` adds the outputs on validation cases. It refuses if
    no workspace can be read, unless one is not there yet and `wait` is set.
    """
    within("--port", port, 0, 65535)
    given = [workspaces] if isinstance(workspaces, str | os.PathLike) else workspaces
    paths = list(dict.fromkeys(map(path_of, given)))
    if not paths:
        raise Refusal("usage_error", "Give at least one workspace.")
    with ExitStack() as stack:
        opened = [_open(path, stack) for path in paths]
        problems = [(place, refusal) for place, refusal in opened if refusal]
        is_awaited = wait and any(place.may_come for place, _ in problems)
        if len(problems) == len(paths) and not is_awaited:
            raise _with_a_hint(*problems[0])
        rebuilder = Rebuilder()
        stack.callback(rebuilder.close)
        watches = [Watch(place, with_text=include_text) for place, _ in opened]
        site = Site(watches, rebuilder)
        yield ViewResult(
            event="serving",
            warnings=[Notice(code="unreadable_workspace", message=r.message) for _, r in problems],
            url=stack.enter_context(serving(site, port)) + site.home,
            workspaces=list(map(str, paths)),
        )


def _open(path: Path, stack: ExitStack) -> tuple[Place, Refusal | None]:
    """With the reason that it cannot be read, if there is one."""
    try:
        root = refusing(stack.enter_context)(unpacked(path))
    except Refusal as refusal:
        return Place(path, path, fault=refusal.message), refusal
    try:
        refusing(Workspace(root).refresh)()
    except Refusal as refusal:
        may_come = refusal.code == "invalid_workspace" and root == path
        return Place(path, root, may_come=may_come), refusal
    return Place(path, root), None


def _with_a_hint(place: Place, refusal: Refusal) -> Refusal:
    if place.may_come:
        refusal.message += " If `run` is about to create it, add --wait."
    return refusal
