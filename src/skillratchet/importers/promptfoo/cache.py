"""Replies that promptfoo took from its cache. A copy of a reply is not another trial."""

from collections import defaultdict
from typing import Any

from skillratchet.contracts.errors import count
from skillratchet.contracts.model import Notice
from skillratchet.importers.interface import Row, dig


def is_cached(record: dict[str, Any]) -> bool:
    return dig(record, "response", "cached") is True


def copies(records: list[dict[str, Any]], rows: list[Row]) -> set[int]:
    """The positions of the rows that only repeat another row's reply.

    Recent versions cache each repeat apart, and number it. Those replay separate calls.
    """
    cases = defaultdict(list)
    for position, row in enumerate(rows):
        if row.passed is not None:
            cases[row.case_id, row.input, row.expected].append(position)
    found = set()
    for positions in cases.values():
        cached = [n for n in positions if is_cached(records[n])]
        # One entry cannot hold two replies, so this cache has an entry for each repeat.
        if len({rows[n].output for n in cached}) > 1:
            return set()
        fresh = {rows[n].output for n in positions if not is_cached(records[n])}
        repeats = set()
        for position in cached:
            repeat = records[position].get("repeatIndex")
            if repeat in repeats or (repeat != 0 and rows[position].output in fresh):
                found.add(position)
            repeats.add(repeat)
    return found


def cache_notice(source: str, cached: int, total: int, left_out: int) -> Notice:
    dropped = f" Left out {count(left_out, 'copy', 'copies')} of another trial." if left_out else ""
    message = (
        f"{source}: {cached:,} of {count(total, 'reply', 'replies')} came from promptfoo's cache, "
        f"and a cached reply is no measure of noise, time or cost.{dropped} Run promptfoo with "
        "--no-cache."
    )
    return Notice(code="cached_replies", message=message)
