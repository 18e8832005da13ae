"""The server of `view`: a WSGI application on loopback. No part of a request names a file.

Any user of the machine can reach a port, so every path starts with a random token. A cookie would
not do, because a browser sends it to every port of the host.
"""

import errno
import os
import secrets
import socket
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from werkzeug.sansio.utils import host_is_trusted
from werkzeug.serving import WSGIRequestHandler, make_server
from werkzeug.wrappers import Request, Response

from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.contracts.calls import ViewResult
from skillratchet.report.live.watcher import Audit, Rebuilder, Watch, open_folder
from skillratchet.report.page import live_page

_LOOPBACK = "127.0.0.1"
_HOSTS = ("127.0.0.1", "localhost")
"""With any port, so that a tunnel works. Another name is a foreign site that points at loopback."""
_METHODS = ("GET", "HEAD")
_HEADERS = {
    "Cache-Control": "no-store",
    # Each page states the rest of its policy itself, as the report's file does.
    "Content-Security-Policy": "frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
_PAGE_WAITS_S, _POLL_WAITS_S = 10.0, 0.2
"""For a rebuild. After that they give what there is, and the page's next poll gets the rest."""


@contextmanager
def serving(
    paths: Sequence[Path], audit: Audit, *, port: int, with_text: bool, wait: bool
) -> Iterator[ViewResult]:
    """Serve these. Refuses if none can be read, unless `wait` is set and one may come."""
    with ExitStack() as stack:
        opened = [open_folder(path, stack) for path in paths]
        problems = [(place, refusal) for place, refusal in opened if refusal]
        is_awaited = wait and any(place.may_come for place, _ in problems)
        if len(problems) == len(paths) and not is_awaited:
            place, refusal = problems[0]
            if place.may_come:
                refusal.add_advice("If `run` is about to create it, add --wait.")
            raise refusal
        rebuilder = stack.enter_context(closing(Rebuilder()))
        site = _Site([Watch(place, audit, with_text=with_text) for place, _ in opened], rebuilder)
        yield ViewResult(
            event="serving",
            warnings=[Notice(code="unreadable_workspace", message=r.message) for _, r in problems],
            url=stack.enter_context(_on_loopback(site, port)) + f"{site.token}/",
            workspaces=list(map(str, paths)),
        )


class _Site:
    """The WSGI application: each watched workspace's page and strip, and a table of several."""

    def __init__(self, watches: Sequence[Watch], rebuilder: Rebuilder) -> None:
        self._watches, self._rebuilder = watches, rebuilder
        self.token = secrets.token_urlsafe(24)
        self._has_table = len(watches) > 1
        self._links = [f"{n}/" for n in range(1, len(watches) + 1)] if self._has_table else [""]
        self._routes: dict[str, Callable[[], str]] = {}
        if self._has_table:
            self._routes[""] = lambda: live_page.table_page(self._rows(_PAGE_WAITS_S))
            self._routes["live"] = lambda: live_page.table(self._rows(_POLL_WAITS_S))
        for link, watch in zip(self._links, watches, strict=True):
            self._routes[link] = partial(self._show, watch, live_page.page, _PAGE_WAITS_S)
            self._routes[f"{link}live"] = partial(self._show, watch, live_page.strip, _POLL_WAITS_S)

    def __call__(self, environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        response = self._answer(Request(environ))
        response.headers.update(_HEADERS)
        return response(environ, start)

    def _answer(self, request: Request) -> Response:
        if not host_is_trusted(request.headers.get("Host", "").lower(), _HOSTS):
            return Response("This server answers only to 127.0.0.1 and localhost.\n", 403)
        if request.method not in _METHODS:
            return Response("This server is read-only.\n", 405, {"Allow": ", ".join(_METHODS)})
        token, slash, route = request.path.removeprefix("/").partition("/")
        if not secrets.compare_digest(token.encode(), self.token.encode()):
            return Response("Open the whole address that `view` printed.\n", 403)
        if not slash:
            return Response(status=307, headers={"Location": f"/{self.token}/"})
        if route not in self._routes:
            return Response("There is no such page.\n", 404)
        body = self._routes[route]().encode(errors="replace")
        return Response(body, mimetype="text/html")

    def _show(self, watch: Watch, render: Callable[..., str], patience_s: float) -> str:
        self._rebuilder.look_at([watch], patience_s)
        return render(watch.snapshot, watch.presence(), has_table=self._has_table)

    def _rows(self, patience_s: float) -> list[live_page.WorkspaceRow]:
        self._rebuilder.look_at(self._watches, patience_s)
        return [
            live_page.WorkspaceRow(link, watch.snapshot, watch.presence())
            for link, watch in zip(self._links, self._watches, strict=True)
        ]


@contextmanager
def _on_loopback(application: WSGIApplication, port: int) -> Iterator[str]:
    """Serve from a thread, and give the address. Port 0 is any that is free."""
    with _listening(port) as listener:
        server = make_server(
            _LOOPBACK,
            port,
            application,
            threaded=True,
            request_handler=_Handler,
            fd=listener.fileno(),
        )
    thread = threading.Thread(target=server.serve_forever, args=(0.1,), name="view", daemon=True)
    thread.start()
    try:
        yield f"http://{_LOOPBACK}:{server.port}/"
    finally:
        server.shutdown()
        thread.join()


class _Handler(WSGIRequestHandler):
    timeout = 60

    def log(self, type: str, message: str, *args: object) -> None:
        """A page asks every second, so requests are not logged."""


def _listening(port: int) -> socket.socket:
    """Werkzeug would end the whole process over a port that it cannot have."""
    try:
        return socket.create_server((_LOOPBACK, port))
    except OSError as error:
        cause = "is in use"
        if error.errno != errno.EADDRINUSE:
            cause = f"cannot be opened ({os.strerror(error.errno or errno.EIO)})"
        raise Refusal(
            "io_error",
            f"Port {port} {cause}. Give another --port, or leave it out to get a free one.",
            errno=error.errno,
            port=port,
        ) from None
