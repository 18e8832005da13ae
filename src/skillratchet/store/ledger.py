"""The ledger: canonical JSON lines, each holding its own hash and the one before."""

import json
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from skillratchet.contracts.canonical import canonical, sha256
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.events import EVENTS, Event
from skillratchet.contracts.version import FORMAT_VERSION, TOOL_VERSION

FILE = "ledger.jsonl"
_KEYS = {"format", "seq", "prev", "time", "tool", "event", "data", "hash"}


@dataclass(frozen=True)
class Record:
    seq: int
    time: str
    tool: str
    hash: str
    event: Event


@dataclass(frozen=True)
class Ledger:
    records: list[Record]
    size: int
    """Bytes up to the end of the last complete record."""
    ends_line: bool
    torn: bool
    """Whether an interrupted write left part of a line after those bytes."""


def parse_ledger(data: bytes) -> Ledger:
    *lines, tail = data.split(b"\n")
    # No part of a line is JSON, so a tail that parses is a whole line that lost only its ending.
    whole = _loads(tail) is not None
    torn = bool(tail) and not whole
    records: list[Record] = []
    for number, line in enumerate([*lines, tail] if whole else lines, 1):
        if line.strip():
            records.append(_record(line.rstrip(b"\r"), number, records[-1] if records else None))
    return Ledger(records, len(data) - len(tail) * torn, not whole, torn)


def next_line(last: Record | None, event: Event, time: str) -> tuple[Record, bytes]:
    seq = last.seq + 1 if last else 1
    body = {
        "format": FORMAT_VERSION,
        "seq": seq,
        "prev": last.hash if last else None,
        "time": time,
        "tool": TOOL_VERSION,
        "event": event.kind,
        "data": event.to_json(),
    }
    digest = sha256(canonical(body))
    return Record(seq, time, TOOL_VERSION, digest, event), canonical(
        {**body, "hash": digest}
    ) + b"\n"


def _loads(line: bytes) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def _record(line: bytes, number: int, last: Record | None) -> Record:
    body = _loads(line)
    if not isinstance(body, dict):
        raise damaged(number, "it is not a JSON object")
    if isinstance(body.get("format"), int) and body["format"] > FORMAT_VERSION:
        raise _too_new(number, f"format {body['format']}")
    if not body.keys() >= _KEYS or not _is_sealed(line, body):
        raise damaged(number, "it was changed after it was written")
    if (body["seq"], body["prev"]) != ((last.seq + 1, last.hash) if last else (1, None)):
        raise damaged(number, "it does not follow the line before; lines were removed or rewritten")
    model = EVENTS.get(str(body["event"]))
    if model is None:
        raise _too_new(number, f"the event {body['event']!r}")
    try:
        event = model.model_validate(body["data"])
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"]))
        if all(item["type"] == "extra_forbidden" for item in error.errors()):
            raise _too_new(number, f"the key {place!r}") from None
        raise damaged(number, f"its {place or 'data'} is not valid") from None
    return Record(body["seq"], str(body["time"]), str(body["tool"]), body["hash"], event)


def _is_sealed(line: bytes, body: dict[str, Any]) -> bool:
    try:
        unsealed = canonical({key: value for key, value in body.items() if key != "hash"})
    except ValueError:
        return False
    return bool(sha256(unsealed) == body["hash"]) and canonical(body) == line


def damaged(number: int, cause: str) -> Refusal:
    return Refusal(
        "ledger_damaged",
        f"{FILE}, line {number}: {cause}. Restore the file from version control or a backup.",
        line=number,
    )


def _too_new(number: int, what: str) -> Refusal:
    return Refusal(
        "upgrade_required",
        f"{FILE}, line {number}: skillratchet {TOOL_VERSION} does not know {what}. A newer "
        "version wrote this workspace: upgrade.",
        line=number,
    )
