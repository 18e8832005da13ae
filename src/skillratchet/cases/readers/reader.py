"""The interface of a case reader, and the records that all formats are read into."""

import json
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from skillratchet.base.errors import Refusal
from skillratchet.base.json_text import dig, is_json_lines, json_lines, looks_like_json, parse_json
from skillratchet.base.phrases import clip, join_truncated
from skillratchet.base.tables import Table, column_key, read_table, write_table
from skillratchet.base.text import decode, decode_with_encoding, read_bytes
from skillratchet.contracts.cases import Case
from skillratchet.importers.result_format import ALIASES, find_column

FIELDS = {
    **{role: ALIASES[role] for role in ("id", "family", "tags", "split")},
    "input": (*ALIASES["input"], "prompt"),
    "expected": (*ALIASES["expected"], "answer"),
    "rubric": ("rubric", "expectations", "assertions"),
    "files": ("files",),
}
"""The keys under which a record may give each field of a case."""
_LISTS = ("evals", "tests", "cases")
_YAML = (".yaml", ".yml")
_SMALL_YAML = 200_000

Record = dict[str, Any]
Check = dict[str, Any]

SUFFIXES = (".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".csv", ".tsv")
SUITE_NAME = re.compile(
    r"(?i)(?:(?:[^.].*[._-])?evals?(?:\.vally)?|promptfoo(?:config)?)\.(?:json|ya?ml)"
)
"""The name of a file that is sure to be meant as a suite."""


class Unsupported(Exception):
    """A part of a case that we cannot run, named by a phrase like "the `similar` assertion"."""


@contextmanager
def noting(phrases: list[str]) -> Iterator[None]:
    """Adds what the block cannot do to `phrases`, so that the rest of a case is still read."""
    try:
        yield
    except Unsupported as phrase:
        phrases.append(str(phrase))


def path_inside(written: str) -> str:
    """A path in a trial's folder, in one spelling."""
    path = posixpath.normpath(written.replace("\\", "/"))
    if re.match(r"/|\.\.(?:/|$)|[A-Za-z]:/|\.git(?:/|$)", path) or "\0" in path:
        raise Unsupported(f"the path {clip(written)!r}, which is not inside the trial's folder")
    return path


class InvalidCases(Refusal):
    """A fault at a place in a case file."""

    def __init__(self, place: str, problem: str) -> None:
        super().__init__("invalid_cases", f"{place}: {problem}.")
        self.problem = problem


@dataclass(frozen=True)
class CaseRecord:
    """One case as its file writes it. What it means is left to the reader of its format."""

    place: str
    """The file and the line or position, for messages."""
    record: Any
    """Or a `Case`, from a format whose records mean nothing without the rest of their suite."""
    is_test_row: bool = False
    """Whether it is a row of a promptfoo config's table, where every column is a variable."""
    file: Path | None = None
    """The file that holds it, if another one refers to that."""

    @cached_property
    def values(self) -> Record:
        """The record with its keys in one spelling."""
        return {column_key(key): value for key, value in self.record.items()}


@dataclass(frozen=True)
class Listing:
    """The records of a file, and a way to write any of them back in the same layout."""

    entries: list[CaseRecord]
    suffix: str
    write: Callable[[str, list[CaseRecord]], dict[str, bytes]]
    """From a name with no suffix and some of the entries, to the files that hold them."""
    document: Any = None
    """All that the file holds, if it is one JSON or YAML document."""


class Document(NamedTuple):
    """A JSON or YAML file, parsed."""

    value: Any
    suffix: str
    dump: Callable[[Any], str]


@dataclass
class CaseSource:
    """A path that holds cases. Nothing is read until a reader asks for the content."""

    path: Path
    text: str | None = None
    """The content, if it is not to be read from `path`."""
    is_referred: bool = False
    """Whether a promptfoo config takes its tests from this file."""

    @cached_property
    def content(self) -> Listing | Document:
        """The records of a table or of JSON Lines, or else the parsed document."""
        name, suffix = str(self.path), self.path.suffix.lower()
        text, encoding = self.text, "utf-8"
        if text is None:
            data = read_bytes(self.path, "invalid_cases")
            text, encoding = decode_with_encoding(data, name, "invalid_cases")
        if is_json_lines(text) or (suffix in (".jsonl", ".ndjson") and text.lstrip()[0] != "["):
            entries = [CaseRecord(f"{name}, line {n}", item) for n, item in json_lines(text, name)]
            return _one_file(entries, ".jsonl", lambda records: "".join(map(_json, records)))
        if suffix not in _YAML:
            if looks_like_json(text):
                return Document(parse_json(text, name), ".json", lambda value: _json(value, 2))
            table = _test_table(text, name) if self.is_referred else None
            table = table or read_table(text, name, "invalid_cases", _names_a_case, trim=False)
            if table is not None:
                return self._from_table(table, encoding)
        if suffix in (".csv", ".tsv"):
            raise InvalidCases(name, "found no header row with `id` or `input`")
        from skillratchet.base.yaml_text import dump_yaml

        return Document(_yaml(text, name), ".yaml", dump_yaml)

    @property
    def document(self) -> Any:
        """What a JSON or YAML file holds. None for any other, and for a folder."""
        content = None if self.path.is_dir() else self.content
        return content.value if isinstance(content, Document) else None

    @cached_property
    def plain_text(self) -> str:
        if (text := self.text) is None:
            data = read_bytes(self.path, "invalid_cases")
            text = decode(data, str(self.path), "invalid_cases") if data.strip() else ""
        return text.replace("\r\n", "\n")

    def as_typed(self) -> Any:
        """The document with its decimals as text, as a runner that wants text reads `8.10`."""
        text, name = self.plain_text, str(self.path)
        with suppress(ValueError, RecursionError):  # JSON may be indented with tabs, unlike YAML
            return json.loads(text, parse_float=str)
        return _yaml(text, name, decimals_as_text=True)

    def listing(self) -> Listing:
        """The file's rows, its lines, its one case, or the one list of cases in its document."""
        if isinstance(self.content, Listing):
            return self.content
        document, suffix, dump = self.content
        if has_input(document) and (self.is_referred or _is_one_case(document)):
            document = [document]
        keys = () if isinstance(document, list) else _keys_of_cases(document, str(self.path))
        items = enumerate(dig(document, *keys), 1)
        entries = [CaseRecord(f"{self.path}, case {n}", item) for n, item in items]
        listing = _one_file(entries, suffix, lambda kept: dump(_with_list(document, keys, kept)))
        return replace(listing, document=document)

    def _from_table(self, table: Table, encoding: str) -> Listing:
        names = [name or f"column {n + 1}" for n, name in enumerate(table.header)]
        keys = names if self.is_referred else map(column_key, names)
        if twice := [key for key, n in Counter(keys).items() if n > 1]:
            raise InvalidCases(
                str(self.path), f"two columns are named {twice[0]!r}. Rename or remove one"
            )
        entries = [
            CaseRecord(
                f"{self.path}, line {line}", dict(zip(names, row, strict=True)), self.is_referred
            )
            for line, row in zip(table.lines, table.rows, strict=True)
        ]

        def render(records: list[Record]) -> str:
            return write_table(table.header, [list(r.values()) for r in records], table.delimiter)

        # The spreadsheet that saved a table expects its own encoding back.
        return _one_file(entries, ".tsv" if table.delimiter == "\t" else ".csv", render, encoding)


def _yaml(text: str, name: str, *, decimals_as_text: bool = False) -> Any:
    """Finding and reading a suite look at the same small files many times, and parsing is slow."""
    parse = _parsed_yaml if len(text) < _SMALL_YAML else _parsed_yaml.__wrapped__
    return deepcopy(parse(text, name, decimals_as_text))


@lru_cache(maxsize=128)
def _parsed_yaml(text: str, name: str, decimals_as_text: bool) -> Any:
    from skillratchet.base.yaml_text import parse_yaml

    return parse_yaml(text, name, "invalid_cases", decimals_as_text=decimals_as_text)


def has_input(record: object) -> bool:
    keys = list(map(str, record)) if isinstance(record, dict) else []
    return find_column(keys, (*FIELDS["input"], "vars")) is not None


def _is_one_case(document: Record) -> bool:
    """A list of its checks or files is not a list of cases."""
    has_cases = any(isinstance(document.get(key), list) for key in _LISTS)
    lists = (items for keys, items in _lists_in(document) if keys[0] not in ("turns", "checks"))
    return not has_cases and not any(has_input(item) for items in lists for item in items)


def as_list(value: Any) -> list[Any]:
    """The list itself, or a list of the one item that stands in its place."""
    if isinstance(value, list):
        return value
    return [] if value is None else [value]


def in_a_cell(value: object) -> Any:
    """A table's cell holds a list or an object as JSON."""
    if isinstance(value, str) and looks_like_json(value):
        with suppress(Refusal):
            return parse_json(value, "a cell")
    return value


def items_in(value: object) -> list[Any]:
    """A list, or one item alone, without the blanks."""
    items = as_list(in_a_cell(value))
    return [item for item in items if item not in (None, {}) and str(item).strip()]


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    """A JSON value with each string changed, but for the keys."""
    if isinstance(value, dict):
        return {key: map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_strings(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _names_a_case(keys: list[str]) -> bool:
    """Whether a record with these keys can be a case."""
    named = find_column(keys, (*FIELDS["id"], *FIELDS["input"])) is not None
    return named or any(key.startswith("__expected") for key in keys)


def _one_file(
    entries: list[CaseRecord],
    suffix: str,
    render: Callable[[list[Record]], str],
    encoding: str = "utf-8",
) -> Listing:
    def write(stem: str, chosen: list[CaseRecord]) -> dict[str, bytes]:
        return {stem + suffix: render([entry.record for entry in chosen]).encode(encoding)}

    return Listing(entries, suffix, write)


def _json(value: object, indent: int | None = None) -> str:
    text = json.dumps(value, ensure_ascii=False, indent=indent) + "\n"
    return text.encode(errors="backslashreplace").decode()


def _test_table(text: str, source: str) -> Table | None:
    """A promptfoo table. Its header is the row with `__expected`, or else the first row."""

    def has_assertions(cells: list[str]) -> bool:
        return any(cell.startswith("__expected") for cell in cells)

    return read_table(text, source, "invalid_cases", has_assertions, trim=False) or read_table(
        text, source, "invalid_cases", any, trim=False, title_rows=0
    )


def _keys_of_cases(document: object, source: str) -> tuple[str, ...]:
    """The keys that lead to the cases: a usual one, or those of the one list with inputs."""
    if key := next((key for key in _LISTS if isinstance(dig(document, key), list)), None):
        return (key,)
    lists = dict(_lists_in(document))
    found = [keys for keys, items in lists.items() if any(map(has_input, items))]
    # A promptfoo config's providers have ids, and are no cases.
    if not found and len(lists) == 1 and dig(document, "providers") is None:
        found = list(lists)
    if len(found) == 1:
        return found[0]
    if found:
        names = join_truncated(f"`{'.'.join(keys)}`" for keys in found)
        raise InvalidCases(source, f"{names} each look like cases. Put them all under `cases`")
    raise InvalidCases(
        source, "found no list of cases with an `input`. Put one under `cases`, or at the top"
    )


def _lists_in(value: object) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
    """Each list of objects that no other list holds, with the keys that lead to it."""
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        yield (), value
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield from (((key, *keys), items) for keys, items in _lists_in(inner))


def _with_list(document: Any, keys: tuple[str, ...], records: list[Record]) -> Any:
    if not keys:
        return records
    return {**document, keys[0]: _with_list(document[keys[0]], keys[1:], records)}


class Links(NamedTuple):
    """What a case file refers to. Paths and patterns start from its folder."""

    files: Sequence[str] = ()
    """Files that the cases take their text from."""
    test_files: Sequence[str] = ()
    """Files that hold more of the cases."""
    by_position: Sequence[str] = ()
    """References that find a case by its position, which a subset of the cases would change."""


class CaseReader:
    """One format of cases. An instance reads that format's records in one file.

    A record's format is told by its content and never by the file's name, so that the files which
    `split` writes are read as their source was. One file may mix formats.
    """

    takes_any_record: ClassVar[bool] = False
    """If so, it is asked last."""
    has_unique_ids: ClassVar[bool] = True
    """If False, a repeated id is numbered and not refused."""

    def __init__(self, path: Path, document: Any) -> None:
        self.path, self.document = path, document

    @staticmethod
    def places(skill: Path) -> list[Path]:
        """Where a skill keeps cases of this format, as paths without their suffixes."""
        return []

    @staticmethod
    def suites_at(place: Path) -> list[Path]:
        """What is there to read at one of the `places`: by default, the files of that name."""
        named = (path for path in sorted(place.parent.glob("*")) if path.stem.lower() == place.name)
        return [path for path in named if path.suffix.lower() in SUFFIXES and path.is_file()]

    @staticmethod
    def listing_of(source: CaseSource) -> Listing | None:
        """The records, if the format has a layout of its own and `source` is laid out so."""
        return None

    def recognises(self, entry: CaseRecord) -> bool:
        """Whether the record is in this format. One that lists whole cases takes no record."""
        return False

    def case_of(self, entry: CaseRecord) -> Case:
        """The record as a case, with whatever cannot be run here named in `unsupported`.

        Raises ValueError, with the cause, for a malformed record.
        """
        raise NotImplementedError

    def completed(self, cases: list[Case]) -> list[Case]:
        """All of the file's cases, after any work that is done once for them all."""
        return cases

    def links(self) -> Links:
        """What the records that have been read refer to."""
        return Links()
