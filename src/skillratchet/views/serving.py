"""What `view` prints before it serves."""

from skillratchet.contracts.errors import count
from skillratchet.contracts.live import ViewResult
from skillratchet.views.pieces import Lines, plain


def view(result: ViewResult) -> Lines:
    names = result.workspaces
    yield plain(f"Watch {count(len(names), 'workspace') if names[1:] else names[0]} at")
    yield plain(f"  {result.url}", "cyan")
    yield plain("The address is its password. Ctrl-C stops the server, and never a run.", "dim")
