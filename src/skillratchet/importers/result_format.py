"""The interface of a results importer, and the column names that people use."""

import hashlib
import io
import re
import struct
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from skillratchet.base import limits
from skillratchet.base.errors import Refusal
from skillratchet.base.json_text import json_lines, parse_json, text_of
from skillratchet.base.model import Notice
from skillratchet.base.phrases import join_truncated
from skillratchet.base.tables import BLANKS, column_key
from skillratchet.base.text import check_size, decode, read_bytes
from skillratchet.contracts.runs import Selection, Split

ALIASES = {
    "id": (
        "case_id", "caseid", "id", "test_id", "task_id", "sample_id", "eval_id", "instance_id",
        "question_id", "example_id", "case", "test_case", "task", "test", "name",
    ),
    "passed": (
        "passed", "pass", "success", "correct", "is_correct", "resolved", "pass_fail", "verdict",
        "outcome", "result", "status",
    ),
    "trial": ("trial", "repeat", "epoch", "attempt", "run_number", "trial_number"),
    "family": ("family",),
    "tags": ("tags", "tag"),
    "error": ("error", "error_message", "exception"),
    "split": ("split",),
    "input": ("input", "question", "query"),
    "expected": ("expected", "expected_output", "expected_answer", "target"),
    "output": ("output", "response"),
    "model": ("model",),
    "skill_fingerprint": ("skill_fingerprint",),
}  # fmt: skip
ARM_COLUMNS = (
    "arm", "system", "variant", "configuration", "config", "version", "side", "provider", "prompt",
)  # fmt: skip

# With what spreadsheets write for TRUE and FALSE in other languages.
_FLAGS = {
    **dict.fromkeys(("true", "yes", "wahr", "vrai", "verdadero", "vero", "waar"), True),
    **dict.fromkeys(("false", "no", "falsch", "faux", "falso", "onwaar"), False),
}
_VERDICTS: dict[str, bool | None] = {
    **_FLAGS,
    **dict.fromkeys(
        ("1", "t", "y", "pass", "passed", "ok", "success", "correct", "resolved"), True
    ),
    **dict.fromkeys(("0", "f", "n", "fail", "failed", "failure", "incorrect", "unresolved"), False),
    **dict.fromkeys(("\u2713", "\u2714", "\u2705"), True),  # ticks
    **dict.fromkeys(("\u2717", "\u2718", "\u274c"), False),  # crosses
    **dict.fromkeys((*BLANKS, "error", "errored"), None),
}
_SPLITS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "val", "valid", "dev"), "validation"),
    **dict.fromkeys(("test", "holdout"), "test"),
}

_ZSTANDARD = 93
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_MAX_RATIO = 200
_SMALL = 16 * limits.MIB


@dataclass(frozen=True)
class Request:
    """What an importer is asked to read. `source` names the file in messages."""

    source: str
    arm: str | None
    selection: Selection

    @property
    def names_a_score(self) -> bool:
        """Whether a score decides what passes, in place of the evaluator's own verdict."""
        return bool(self.selection.scorer) or self.selection.pass_at is not None

    def invalid(self, problem: str) -> Refusal:
        return invalid(self.source, problem)

    def choose_arm(self, choices: Iterable[str]) -> str:
        return self._choose("arm", choices, self.arm, "--parent-arm and --candidate-arm")

    def choose_scorer(self, choices: Iterable[str]) -> str:
        return self._choose("scorer", choices, self.selection.scorer, "--scorer")

    def _choose(self, kind: str, choices: Iterable[str], wanted: str | None, flag: str) -> str:
        """The only choice, or the one asked for. Anything else is refused with the list."""
        names = list(dict.fromkeys(choices))
        if not names:
            raise self.invalid("it holds no results")
        if wanted is None and len(names) == 1:
            return names[0]
        if wanted in names:
            return wanted
        alike = [name for name in names if wanted and name.casefold() == wanted.strip().casefold()]
        if len(alike) == 1:
            return alike[0]
        problem = f"has no {kind} named {wanted!r}" if wanted else f"holds {len(names)} {kind}s"
        raise Refusal(
            "ambiguous_results",
            f"{self.source} {problem}. Choose with {flag}: {join_truncated(map(repr, names), 30)}.",
            kind=kind,
            choices=names,
        )

    def passes(self, score: float, place: str) -> bool:
        """A score's verdict. Scores other than 0 and 1 need a stated threshold."""
        if self.selection.pass_at is not None:
            return score >= self.selection.pass_at
        if score not in (0, 1):
            problem = f"the score {score:g} is neither 0 nor 1"
            raise invalid(place, f"{problem}. Say which scores pass with --pass-at")
        return score == 1

    def grader(self, name: str) -> str:
        """The name with any threshold, since moving that after a look is a new experiment."""
        threshold = self.selection.pass_at
        return name if threshold is None else f"{name} >= {threshold:g}"


class ResultRow(NamedTuple):
    """One trial of one case. With no `case_id`, the case is named after its input."""

    case_id: str | None
    passed: bool | None
    trial: int | None = None
    error: str | None = None
    values: dict[str, float] | None = None
    input: str = ""
    expected: str = ""
    rubric: tuple[str, ...] = ()
    family: str | None = None
    tags: tuple[str, ...] = ()
    split: Split | None = None
    place: str = ""
    output: str = ""
    files: tuple[str, ...] = ()
    """The names of the files that are attached to the case."""
    reason: str = ""
    """Why it failed, in the evaluator's words."""
    context: str = ""
    """Anything else that makes this another task than a case with the same input."""


@dataclass
class Results:
    """One arm of a file. `format` is given only where the `tool` writes several."""

    tool: str
    rows: Iterable[ResultRow]
    format: str | None = None
    arm: str | None = None
    model: str | None = None
    grader: str | None = None
    stamp: str | None = None
    skill_fingerprint: str | None = None
    repeats_unnumbered: bool = False
    """Whether rows of one case are its trials, in order, though they carry no number."""
    ids_are_labels: bool = False
    """Whether cases may share an id, so that input and expected answer tell them apart."""
    cached: int = 0
    """How many replies came from the evaluator's cache."""
    seen_when_skipped: dict[str, str] = field(default_factory=dict)
    """Each column that is above zero on a row that was left out as skipped, and one such place."""
    notices: list[Notice] = field(default_factory=list)
    task_folders: dict[str, str] = field(default_factory=dict)
    """Where the evaluator read each case from, by its id."""


def invalid(place: str, problem: str) -> Refusal:
    return Refusal("invalid_report", f"{place}: {problem}.")


def placeholders(text: str) -> set[str]:
    """The names that a template would fill in, written `{name}` or `{{ name }}`."""
    return set(re.findall(r"\{ ?([A-Za-z_]\w*) ?\}", text)) if "{" in text else set()


def tags_of(value: object) -> tuple[str, ...]:
    """A list, or text with commas, semicolons or bars between the tags."""
    if isinstance(value, list):
        parts = list(map(text_of, value))
    else:
        text = text_of(value).replace(";", ",").replace("|", ",")
        text = text[1:-1] if text.startswith("[") and text.endswith("]") else text
        parts = [part.strip(" '\"") for part in text.split(",")]
    return tuple(dict.fromkeys(part.strip() for part in parts if part.strip()))


@lru_cache(maxsize=256)
def verdict(cell: str) -> bool | None:
    """Pass, fail, or None for no verdict. Raises KeyError for anything else."""
    word = cell.casefold()
    whole, _, zeros = word.replace(",", ".").partition(".")
    return _VERDICTS[whole if whole in ("0", "1") and not zeros.strip("0") else word]


def is_verdict(cell: str) -> bool:
    try:
        verdict(cell)
    except KeyError:
        return False
    return True


def is_pass_or_fail(cell: str) -> bool:
    return is_verdict(cell) and verdict(cell) is not None


def flag(cell: str) -> bool | None:
    """Yes, no, or None for a blank. Raises KeyError for anything else."""
    word = re.sub(r"(?<=^[01])[.,]0+$", "", cell.strip().casefold())
    return {**_FLAGS, "1": True, "0": False, "": None}[word]


def as_figure(cell: str) -> str:
    """A measurement written as true or false is 1 or 0. Any other cell is unchanged."""
    flag = _FLAGS.get(cell.strip().casefold())
    return cell if flag is None else str(int(flag))


@lru_cache(maxsize=256)
def split_named(cell: str) -> Split | None:
    """The split that a cell names, or None for a blank. Raises ValueError with the cause."""
    name = cell.strip().casefold()
    if name and name not in _SPLITS:
        raise ValueError(f"the split {cell!r} is not train, validation or test")
    return _SPLITS.get(name)


def find_column(header: list[str], names: Iterable[str]) -> int | None:
    """The position of the first of `names` that the header has, however it is spelled."""
    keys = list(map(column_key, header))
    return next((keys.index(key) for key in map(column_key, names) if key and key in keys), None)


def _json_of(data: bytes, place: str) -> Any:
    return parse_json(decode(data, place, "invalid_report"), place, allow_nan=True)


class Archive:
    """A zip's members, stored, deflated or in Zstandard, within the limit on unpacked bytes."""

    def __init__(self, data: bytes, source: str) -> None:
        self._data, self._source, self._unpacked = data, source, 0
        try:
            with zipfile.ZipFile(io.BytesIO(data)) as listing:
                # A name can recur, and its last entry is the current one.
                self.members = {info.filename: info for info in listing.infolist()}
        except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError):
            raise invalid(source, "the zip is cut short or damaged. Copy it again") from None

    def json(self, name: str) -> Any:
        info = self.members[name]
        self._unpacked += info.file_size
        check_size(self._unpacked, limits.DATA_BYTES, f"{self._source}, unpacked,")
        if self._unpacked > max(_SMALL, _MAX_RATIO * len(self._data)):
            raise Refusal(
                "limit_exceeded",
                f"{self._source} unpacks to over {_MAX_RATIO} times its size, as no real log does.",
            )
        content = self._unpack(info)
        if content is None or len(content) != info.file_size or zlib.crc32(content) != info.CRC:
            raise invalid(self._source, f"{name} in the zip is damaged or encrypted. Copy it again")
        return _json_of(content, f"{self._source}, {name}")

    def _unpack(self, info: zipfile.ZipInfo) -> bytes | None:
        """A member's content, never more than one byte past its stated size. None if damaged."""
        import zstandard

        try:
            _, name_size, extra_size = _LOCAL_HEADER.unpack_from(self._data, info.header_offset)
            start = info.header_offset + _LOCAL_HEADER.size + name_size + extra_size
            packed = self._data[start : start + info.compress_size]
            if info.compress_type == zipfile.ZIP_DEFLATED:
                return zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed, info.file_size + 1)
            if info.compress_type == _ZSTANDARD:
                reader = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
                return reader.read(info.file_size + 1)
        except (struct.error, zlib.error, zstandard.ZstdError):
            return None
        return packed if info.compress_type == zipfile.ZIP_STORED else None


class Folder:
    """Reads the files of a result folder, and hashes all that it reads."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._digest = hashlib.sha256()
        self._size = 0

    def read(self, path: Path) -> bytes | None:
        """A file's content, or None if there is no such file."""
        if not path.exists():
            return None
        data = read_bytes(path, "invalid_report")
        self._size += len(data)
        check_size(self._size, limits.DATA_BYTES, str(self.root))
        self._digest.update(hashlib.sha256(data).digest())
        return data

    def json(self, path: Path) -> Any:
        """A file's value, or None if there is no such file."""
        data = self.read(path)
        return None if data is None else _json_of(data, str(path))

    def json_lines(self, path: Path) -> list[Any]:
        text = decode(self.read(path) or b"", str(path), "invalid_report")
        return [record for _, record in json_lines(text, str(path), allow_nan=True)]

    @property
    def sha256(self) -> str:
        return self._digest.hexdigest()
