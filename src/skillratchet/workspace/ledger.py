"""The ledger: canonical JSON lines, each holding its own hash and the one before."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from skillratchet.base.canonical import canonical, sha256
from skillratchet.base.errors import Refusal
from skillratchet.base.version import FORMAT_VERSION, TOOL_VERSION
from skillratchet.contracts.events import EVENTS, Event
from skillratchet.workspace import disk

FILE = "ledger.jsonl"
_KEYS = {"format", "seq", "prev", "time", "tool", "event", "data", "hash"}
_OPENING, _AFTER_DATA = b'{"data":', b',"event":"'
_ENVELOPE = re.compile(
    rb',"event":"(\w+)","format":%d(,"hash":"(\w+)"),"prev":"(\w+)","seq":([1-9]\d{0,17}),'
    rb'"time":"([\w:-]*)","tool":"([\w.+-]*)"}\n' % FORMAT_VERSION
)


class Record(NamedTuple):
    seq: int
    time: str
    tool: str
    hash: str
    event: Event


@dataclass(frozen=True)
class Ledger:
    records: list[Record] = field(default_factory=list)
    data: bytes = b""
    """The file up to the end of the last complete record."""
    torn: bool = False
    """Whether an interrupted write left part of a line after that."""

    @property
    def ends_line(self) -> bool:
        return not self.data or self.data.endswith(b"\n")

    def append(self, path: Path, events: Iterable[Event], time: str) -> "Ledger":
        """Write a line for each event, in the place of any torn line. Returns the new ledger."""
        records, added = list(self.records), b"" if self.ends_line else b"\n"
        for event in events:
            seq = records[-1].seq + 1 if records else 1
            body = {
                "format": FORMAT_VERSION,
                "seq": seq,
                "prev": records[-1].hash if records else None,
                "time": time,
                "tool": TOOL_VERSION,
                "event": event.kind,
                "data": event.to_json(),
            }
            digest = sha256(canonical(body))
            added += canonical({**body, "hash": digest}) + b"\n"
            records.append(Record(seq, time, TOOL_VERSION, digest, event))
        disk.append(path, added, len(self.data))
        return Ledger(records, self.data + added)


def parse_ledger(
    data: bytes, known: Ledger | None = None, *, strict: bool = False, file: str = FILE
) -> Ledger:
    """Parse and verify a ledger. The lines of `known` are skipped if the file starts with them.

    `strict` also refuses a line that matches its hash but is not canonical JSON. `file` is its
    name in a refusal.
    """
    if known is None or not known.ends_line or not data.startswith(known.data):
        known = Ledger()
    tail = data[data.rfind(b"\n") + 1 :]
    # No part of a line is JSON, so a tail that parses is a whole line that lost only its ending.
    whole = data if _loads(tail) is not None else data.removesuffix(tail)
    records, unread = list(known.records), whole[len(known.data) :]
    for number, line in enumerate(BytesIO(unread), known.data.count(b"\n") + 1 if unread else 0):
        if not line.isspace():
            last = records[-1] if records else None
            quick = _sound_record(line, last) if last and not strict else None
            records.append(quick or _record(line.rstrip(b"\r\n"), number, last, file))
    return Ledger(records, whole, torn=len(whole) < len(data))


def _loads(line: bytes) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def _sound_record(line: bytes, last: Record) -> Record | None:
    """Read a line as `append` writes it, hashing it as it stands. None for any other line."""
    start = line.rfind(_AFTER_DATA)
    if not line.startswith(_OPENING) or not (found := _ENVELOPE.fullmatch(line, start)):
        return None
    kind, _, digest, previous, seq, time, tool = map(bytes.decode, found.groups())
    unsealed = line[: found.start(2)] + line[found.end(2) : -1]
    if (sha256(unsealed), previous, int(seq)) != (digest, last.hash, last.seq + 1):
        return None
    try:
        event = EVENTS[kind].__pydantic_validator__.validate_json(line[len(_OPENING) : start])
    except (KeyError, ValidationError):
        return None
    return Record(last.seq + 1, time, tool, digest, event)


def _record(line: bytes, number: int, last: Record | None, file: str) -> Record:
    """Read any line, or refuse with what is wrong with it."""
    body, where = _loads(line), f"{file}, line {number}"
    if not isinstance(body, dict):
        raise damaged(number, "it is not a JSON object", file)
    if isinstance(body.get("format"), int) and body["format"] > FORMAT_VERSION:
        raise too_new(where, f"format {body['format']}", line=number)
    if not body.keys() >= _KEYS or not _is_sealed(line, body):
        raise damaged(number, "it was changed after it was written", file)
    if (body["seq"], body["prev"]) != ((last.seq + 1, last.hash) if last else (1, None)):
        raise damaged(
            number, "it does not follow the line before; lines were removed or rewritten", file
        )
    model = EVENTS.get(str(body["event"]))
    if model is None:
        raise too_new(where, f"the event {body['event']!r}", line=number)
    try:
        event = model.model_validate(body["data"])
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"]))
        if all(item["type"] == "extra_forbidden" for item in error.errors()):
            raise too_new(where, f"the key {place!r}", line=number) from None
        raise damaged(number, f"its {place or 'data'} is not valid", file) from None
    return Record(body["seq"], str(body["time"]), str(body["tool"]), body["hash"], event)


def _is_sealed(line: bytes, body: dict[str, Any]) -> bool:
    try:
        unsealed = canonical({key: value for key, value in body.items() if key != "hash"})
    except ValueError:
        return False
    return bool(sha256(unsealed) == body["hash"]) and canonical(body) == line


def damaged(number: int, cause: str, file: str = FILE) -> Refusal:
    return Refusal(
        "ledger_damaged",
        f"{file}, line {number}: {cause}.",
        "Restore the file from version control or a backup.",
        line=number,
    )


def too_new(place: str, what: str, **details: Any) -> Refusal:
    return Refusal(
        "upgrade_required",
        f"{place}: skillratchet {TOOL_VERSION} does not know {what}. A newer version wrote this "
        "workspace: upgrade.",
        **details,
    )
