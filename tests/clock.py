"""A clock for agents' deadlines, which a test moves on instead of waiting for them."""

import time

from skillratchet.agents import process, python_callable
from skillratchet.agents.clients import client_events

SETTLE_S = 2
"""Long enough for a real client to log what it has just been sent."""
_JUMP_S = 1000


class DeadlineClock:
    """Stands in for the `time` module where deadlines are kept. It runs as usual until it jumps."""

    def __init__(self, monkeypatch):
        self._is_ready, self._settle_s, self._due = lambda: False, 0, None
        for module in (process, python_callable, client_events):
            monkeypatch.setattr(module, "time", self)

    def run_out_when(self, is_ready, settle_s=0):
        """Pass every deadline `settle_s` after `is_ready()` first holds."""
        self._is_ready, self._settle_s = is_ready, settle_s

    def monotonic(self):
        return time.monotonic() + self._ahead()

    def time(self):
        return time.time() + self._ahead()

    def _ahead(self):
        if self._due is None and self._is_ready():
            self._due = time.monotonic() + self._settle_s
        return _JUMP_S if self._due is not None and time.monotonic() >= self._due else 0
