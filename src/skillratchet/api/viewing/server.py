"""Serving a WSGI application on loopback, from a thread."""

import errno
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from wsgiref.types import WSGIApplication

from werkzeug.serving import WSGIRequestHandler, make_server

from skillratchet.contracts.errors import Refusal

_LOOPBACK = "127.0.0.1"


class _Handler(WSGIRequestHandler):
    timeout = 60

    def log(self, type: str, message: str, *args: object) -> None:
        """A page asks every second, so requests are not logged."""


@contextmanager
def serving(application: WSGIApplication, port: int) -> Iterator[str]:
    """Gives the address. Port 0 is any that is free."""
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
