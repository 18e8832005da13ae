"""The ways to search. To add one, subclass `interface.Strategy` in a new file and name it below."""

from skillratchet.evaluation.registry import KindRegistry
from skillratchet.search.strategies.interface import Strategy

STRATEGIES = KindRegistry[Strategy](
    "search strategy",
    Strategy,
    {
        "one_at_a_time": f"{__name__}.one_at_a_time:OneAtATime",
        "pool": f"{__name__}.pool:PoolStrategy",
    },
)
