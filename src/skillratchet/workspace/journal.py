"""The journal of calls: its files, its index in memory, and the hash that the ledger records.

The journal is one stream of lines over several files: `calls.jsonl`, then `calls/0002.jsonl` and so
on. The line that fills a file says so, in `closes_file`. So a reader knows whether another file may
follow, and a release that knows only one file refuses the workspace. The ledger vouches for the
journal by recording its length and hash.
"""

import hashlib
import re
import sys
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from skillratchet.base import limits
from skillratchet.base.errors import Refusal
from skillratchet.contracts.calls import JournalEntry, KeptCase, Reply, Role
from skillratchet.contracts.events import CallsCharged
from skillratchet.workspace import disk
from skillratchet.workspace.ledger import too_new
from skillratchet.workspace.legacy_journal import looks_altered

FIRST = "calls.jsonl"
FOLDER = "calls"
_LATER = re.compile(r"([0-9]{4,})\.jsonl")

LOCK = ".run.lock"
_NOT_AS_CHARGED = "was changed: it is not what the ledger recorded"


class Segment(NamedTuple):
    """One of the journal's files."""

    root: Path
    number: int = 1

    @property
    def name(self) -> str:
        return FIRST if self.number == 1 else f"{FOLDER}/{self.number:04d}.jsonl"

    @property
    def path(self) -> Path:
        return self.root / self.name

    @property
    def following(self) -> "Segment":
        return Segment(self.root, self.number + 1)

    def damaged(self, problem: str) -> Refusal:
        message = f"{self.name} {problem}. Restore it from version control or a backup."
        return Refusal("ledger_damaged", message, path=self.name)


class JournalPosition(NamedTuple):
    """Where one line is."""

    segment: Segment
    line: int
    offset: int
    size: int
    checksum: int

    @property
    def name(self) -> str:
        return f"{self.segment.name}, line {self.line}"

    def read(self) -> bytes:
        data = b""
        with suppress(FileNotFoundError), self.segment.path.open("rb") as stream:
            stream.seek(self.offset)
            data = stream.read(self.size)
        if zlib.crc32(data) != self.checksum:
            raise self.segment.damaged("was changed while this command ran")
        return data


@dataclass(slots=True, kw_only=True, eq=False)
class IndexedCall:
    """What stays in memory of a call: the small fields of its `JournalEntry` and `Reply`."""

    place: JournalPosition
    key: str
    role: Role
    metered: bool
    calls: int
    """What it counts as in budgets, with the calls to a model that played the user."""
    purpose: str
    case_id: str | None
    trial: int | None
    skill_fingerprint: str | None
    harness_fingerprint: str
    agent_fingerprint: str
    attempt: int
    failed: bool
    """Whether it has an `error`."""
    refused: bool
    overran: bool
    crashed: bool
    truncated: bool
    altered: bool
    passed: bool | None
    score: float | None
    tokens: float | None
    cost: float | None
    duration_ms: float | None
    tool_calls: float | None
    """How many."""
    model: str | None
    selected_skill: str | None
    skills_used: tuple[str, ...] | None
    loaded_skill: bool | None
    has_values: bool

    @property
    def passes_a_trial(self) -> bool:
        """Whether it shows that the skill can pass, which a pass without loading it does not.

        A vote on a pair, or one check among several, names no version and passes no trial.
        """
        is_a_trial = self.skill_fingerprint is not None and not self.failed
        return is_a_trial and bool(self.passed) and self.loaded_skill is not False

    @property
    def reply(self) -> Reply:
        """The whole reply. Each use reads the disk."""
        return JournalEntry.model_validate_json(self.place.read()).reply

    @staticmethod
    def of(entry: JournalEntry, place: JournalPosition) -> "IndexedCall":
        reply, skills = entry.reply, entry.reply.skills_used
        return IndexedCall(
            place=place,
            key=entry.key,
            role=entry.role,
            metered=entry.metered,
            calls=1 + (reply.user_calls or 0) if entry.metered else 0,
            purpose=sys.intern(entry.purpose),
            case_id=_interned(entry.case_id),
            trial=entry.trial,
            skill_fingerprint=_interned(entry.skill_fingerprint),
            harness_fingerprint=sys.intern(entry.harness_fingerprint),
            agent_fingerprint=sys.intern(entry.agent_fingerprint),
            attempt=entry.attempt,
            failed=reply.error is not None,
            refused=reply.refused is not None,
            overran=reply.overran,
            crashed=bool(reply.crashed),
            truncated=bool(reply.truncated),
            altered=looks_altered(reply) if reply.altered is None else reply.altered,
            passed=reply.passed,
            score=reply.score,
            tokens=reply.tokens,
            cost=reply.cost,
            duration_ms=reply.duration_ms,
            tool_calls=_tool_call_count(reply),
            model=_interned(reply.model),
            selected_skill=_interned(reply.selected_skill),
            skills_used=None if skills is None else tuple(map(sys.intern, skills)),
            loaded_skill=reply.loaded_skill,
            has_values=bool(reply.values),
        )


class Prefix(NamedTuple):
    """The journal up to the end of one line."""

    calls: int
    size: int
    digest: "hashlib._Hash"
    segment: Segment
    """The file that the next line goes into."""
    lines: int = 0
    offset: int = 0
    """How much of that file is written."""

    @property
    def later_file(self) -> int | None:
        """The file's number as a charge records it. An older release then asks to upgrade."""
        return self.segment.number if self.segment.number > 1 else None

    def digest_with(self, line: bytes) -> "hashlib._Hash":
        digest = self.digest.copy()
        digest.update(line)
        return digest

    def is_as_charged(self, charge: CallsCharged) -> bool:
        recorded = charge.journal_bytes, charge.journal_sha256, charge.journal_file
        return recorded == (self.size, self.digest.hexdigest(), self.later_file)


class Journal:
    """The index of a workspace's calls. Opening it checks every line.

    `charged` is the ledger's last charge. `prefixes` gets an item for that charge's length and for
    each of `sizes`, if a line ends there.
    """

    def __init__(
        self, root: Path, charged: CallsCharged | None, sizes: Collection[int] = ()
    ) -> None:
        self.entries: list[IndexedCall] = []
        self.cases_to_keep: dict[str, KeptCase] = {}
        """By id. They are stored with the next charge."""
        self._end = Prefix(0, 0, hashlib.sha256(), Segment(root))
        self._sizes = {*sizes, charged.journal_bytes if charged else 0}
        self.prefixes = {0: self._end}
        # Listed before anything is read, because a night may start a file meanwhile.
        later = later_segments(root)
        try:
            self.catch_up()
        except Refusal as refusal:
            # An unknown key means a newer version only if nobody put it there afterwards.
            if refusal.code == "upgrade_required" and charged and not _is_intact(root, charged):
                raise self._end.segment.damaged(_NOT_AS_CHARGED) from None
            raise
        self._first_uncharged = self._vouched_for(charged).calls if charged else 0
        if strays := [segment for segment in later if segment.number > self._end.segment.number]:
            stray, last = strays[0].name, self._end.segment.name
            raise Refusal(
                "ledger_damaged",
                f"{stray} does not follow: the journal ends in {last}. If the workspace was put "
                f"back to an earlier state, move {stray} away. If not, restore {last} from version "
                "control or a backup.",
                path=stray,
            )

    def catch_up(self) -> None:
        """Take in the complete lines that are on the disk and not yet in the index."""
        while (segment := self._end.segment).path.is_file():
            with segment.path.open("rb") as stream:
                stream.seek(self._end.offset)
                for line in stream:
                    if self._end.segment != segment:
                        raise segment.damaged("was changed: it goes on after its closing line")
                    if not line.endswith(b"\n"):
                        return
                    self._note(self._parsed(line), line)
            if self._end.segment == segment:
                return

    def append(self, entry: JournalEntry) -> IndexedCall:
        """Write a call's line, in the place of any torn line."""
        end, line = self._end, entry.to_bytes() + b"\n"
        if end.offset + len(line) >= limits.JOURNAL_FILE_BYTES:
            entry = entry.model_copy(update={"closes_file": end.digest_with(line).hexdigest()})
            line = entry.to_bytes() + b"\n"
        if end.segment.number > 1 and end.offset == 0:
            end.segment.path.parent.mkdir(exist_ok=True)
            disk.sync_folders([end.segment.root])
        disk.append(end.segment.path, line, end.offset)
        return self._note(entry, line)

    def costs(self) -> list[float]:
        """The cost of every counted call that was answered."""
        return [call.cost or 0 for call in self.entries if call.metered and not call.failed]

    def charge(self) -> CallsCharged | None:
        """The calls that the ledger has not counted yet, including any from before a crash."""
        end = self._end
        fresh = self.entries[self._first_uncharged : end.calls]
        if not fresh:
            return None
        return CallsCharged(
            calls=sum(call.calls for call in fresh),
            cost=sum(call.cost or 0 for call in fresh),
            journal_bytes=end.size,
            journal_sha256=end.digest.hexdigest(),
            journal_file=end.later_file,
        )

    def settle(self) -> None:
        """Note that the ledger now has `charge()`."""
        self._first_uncharged = self._end.calls

    def _note(self, entry: JournalEntry, line: bytes) -> IndexedCall:
        """Index a line. It counts only once `_end` is set, as an interrupt may land anywhere."""
        end, size = self._end, len(line)
        place = JournalPosition(end.segment, end.lines + 1, end.offset, size, zlib.crc32(line))
        call = IndexedCall.of(entry, place)
        self.entries[end.calls :] = [call]
        so_far = end.calls + 1, end.size + size, end.digest_with(line)
        if entry.closes_file:
            self._end = Prefix(*so_far, end.segment.following)
        else:
            self._end = Prefix(*so_far, end.segment, place.line, end.offset + size)
        if self._end.size in self._sizes:
            self.prefixes[self._end.size] = self._end
        return call

    def _parsed(self, line: bytes) -> JournalEntry:
        end = self._end
        try:
            entry = JournalEntry.model_validate_json(line)
        except ValidationError as error:
            if all(item["type"] == "extra_forbidden" for item in error.errors()):
                key = ".".join(map(str, error.errors()[0]["loc"]))
                place = f"{end.segment.name}, line {end.lines + 1}"
                raise too_new(place, f"the key {key!r}", path=end.segment.name) from None
            raise end.segment.damaged(f"was changed: line {end.lines + 1} is not a call") from None
        if entry.closes_file:
            unclosed = line.replace(b'"closes_file":"%s",' % entry.closes_file.encode(), b"", 1)
            if end.digest_with(unclosed).hexdigest() != entry.closes_file:
                raise end.segment.damaged("was changed: it does not match its closing line")
        return entry

    def _vouched_for(self, charged: CallsCharged) -> Prefix:
        prefix, last = self.prefixes.get(charged.journal_bytes), self._end.segment
        if prefix and prefix.is_as_charged(charged):
            return prefix
        if self._end.size < charged.journal_bytes and not last.path.is_file():
            raise last.damaged("is missing")
        # Each file before the last has matched its closing line.
        suspect = Segment(last.root, min(last.number, charged.journal_file or 1))
        raise suspect.damaged(_NOT_AS_CHARGED)


@contextmanager
def only_caller(root: Path) -> Iterator[None]:
    """One process at a time makes calls for a workspace. A second is refused at once."""
    root.mkdir(parents=True, exist_ok=True)
    with disk.locked(root / LOCK, wait=False):
        yield


def later_segments(root: Path) -> list[Segment]:
    """The files after the first that are on the disk, in order. Other names are ignored."""
    names = (_LATER.fullmatch(path.name) for path in (root / FOLDER).glob("*.jsonl"))
    return [Segment(root, number) for number in sorted(int(name[1]) for name in names if name)]


def _interned(text: str | None) -> str | None:
    return text and sys.intern(text)


def _tool_call_count(reply: Reply) -> float | None:
    tools = reply.tool_calls
    if isinstance(tools, list):
        return reply.tool_call_count or len(tools)
    return tools if isinstance(tools, int | float) else None


def _is_intact(root: Path, charged: CallsCharged) -> bool:
    digest, left = hashlib.sha256(), charged.journal_bytes
    for segment in (Segment(root), *later_segments(root)):
        data = segment.path.read_bytes()[:left]
        digest.update(data)
        left -= len(data)
    return digest.hexdigest() == charged.journal_sha256
