"""A minimal diff of two sequences."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from skillratchet.contracts import limits
from skillratchet.contracts.errors import Refusal


class Hunk(NamedTuple):
    """`old[old_start:old_end]` gives way to `new[new_start:new_end]`."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


def hunks(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Hunk]:
    start, tail = common_ends(old, new)
    # An item that only one side has can never match, so leaving it out keeps the diff minimal.
    shared = set(old[start : len(old) - tail]) & set(new[start : len(new) - tail])
    numbers = {item: number for number, item in enumerate(shared)}
    old_at = [i for i in range(start, len(old) - tail) if old[i] in shared]
    new_at = [j for j in range(start, len(new) - tail) if new[j] in shared]
    if len(old_at) * len(new_at) > limits.DIFF_CELLS:
        raise Refusal(
            "limit_exceeded",
            f"Changes in one file lie more than {min(len(old_at), len(new_at)):,} lines apart, "
            "too far to align. Stage them as separate candidates.",
        )
    kept = []
    if shared:
        from rapidfuzz.distance import Indel

        edits = Indel.editops([numbers[old[i]] for i in old_at], [numbers[new[j]] for j in new_at])
        blocks = edits.as_matching_blocks()
        kept = [(old_at[b.a + k], new_at[b.b + k]) for b in blocks for k in range(b.size)]
    found, i, j = [], start, start
    for next_i, next_j in (*kept, (len(old) - tail, len(new) - tail)):
        if next_i > i or next_j > j:
            found.append(Hunk(i, next_i, j, next_j))
        i, j = next_i + 1, next_j + 1
    return found


def common_ends(old: Sequence[Hashable], new: Sequence[Hashable]) -> tuple[int, int]:
    """How many items the two share at the start, and then at the end."""
    most = min(len(old), len(new))
    start = next((i for i in range(most) if old[i] != new[i]), most)
    rest = most - start
    return start, next((i for i in range(rest) if old[-1 - i] != new[-1 - i]), rest)
