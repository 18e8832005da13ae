"""The terminal view of `cases grow`."""

from skillratchet.contracts.errors import clip, count, join_truncated
from skillratchet.contracts.growing import GrowResult
from skillratchet.views.pieces import DOUBT, GOOD, Lines, facts, plain, table


def grow(result: GrowResult) -> Lines:
    yield plain(result.summary, DOUBT if result.shortfall else GOOD)
    yield plain(result.can_prove)
    yield ""
    cost = f", at a cost of {result.cost:.3g}" if result.cost else ""
    yield facts(
        ("Variants", f"{result.variants:,}, which add no family" if result.variants else None),
        ("Near misses", result.near_misses or None),
        ("Beside it", join_truncated(result.files)),
        ("Spent", count(result.calls, "call") + cost),
    )
    if result.dropped:
        examples = {case.reason: case for case in reversed(result.dropped_cases)}
        rows = [
            [reason.replace("_", " "), number, ""]
            if (case := examples.get(reason)) is None
            else [reason.replace("_", " "), number, f"{clip(case.input, 50)!r}: {case.detail}"]
            for reason, number in result.dropped_by_reason.items()
        ]
        yield ""
        yield table(["dropped", "cases", "for example"], rows, [1])
    yield ""
    yield plain(result.next_step)
