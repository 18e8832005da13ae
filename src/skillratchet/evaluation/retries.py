"""When a call that failed is tried again, and for how long a provider is waited for."""

import math
from dataclasses import dataclass

from skillratchet.contracts.evaluation import Evaluation
from skillratchet.evaluation.agents.interface import AgentOutput

_LONGEST_RETRY_WAIT_S = 900
_LONGEST_PROBE_WAIT_S = 30
_SHORTEST_PROBE_WAIT_S = 0.05
_LONGEST_PAUSE_S = 6 * 3600
"""Enough for a usage limit that is counted over five hours."""


@dataclass(frozen=True, kw_only=True)
class RetryPolicy:
    """For infrastructure failures. The wait doubles, and is at least what the server asks for."""

    retries: int
    backoff_s: float
    longest_wait_s: float = 900
    """The longest wait that a provider may ask for."""
    max_outage_s: float = 120
    """The default is for commands with no objective, which a person waits for."""

    @staticmethod
    def of(evaluation: Evaluation) -> "RetryPolicy":
        return RetryPolicy(
            retries=evaluation.retries,
            backoff_s=evaluation.backoff_s,
            longest_wait_s=_LONGEST_PAUSE_S,
            max_outage_s=evaluation.max_outage_s,
        )

    def wait_s(self, output: AgentOutput, failures: int) -> float | None:
        """After a call's own failure, its `failures`th. None if it is not to be tried again."""
        if output.error is None or output.crashed or not output.retry or failures > self.retries:
            return None
        wait = max(math.ldexp(self.backoff_s, failures - 1), output.retry_after_s or 0)
        return wait if wait <= min(self.longest_wait_s, _LONGEST_RETRY_WAIT_S) else None

    def probe_wait_s(self, failures: int) -> float:
        """After this many failures in an outage. Its ceiling is never below a retry's wait."""
        first = max(self.backoff_s, _SHORTEST_PROBE_WAIT_S)
        ceiling = max(_LONGEST_PROBE_WAIT_S, math.ldexp(first, self.retries - 1))
        return min(math.ldexp(first, min(failures - 1, 64)), ceiling)
