"""Finding and reading case files: ours, CSV, skill-creator's and promptfoo's."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from skillratchet.base.canonical import canonical, sha256
from skillratchet.base.errors import Refusal
from skillratchet.base.json_text import dig, is_json_lines, json_lines, looks_like_json, parse_json
from skillratchet.base.model import parse
from skillratchet.base.phrases import join_truncated
from skillratchet.base.tables import Table, column_key, read_table, write_table
from skillratchet.base.text import decode, encoding_of, read_bytes
from skillratchet.cases.readers.promptfoo_references import (
    files_named,
    name_in,
    positions_in,
    reference_in,
    references_in,
)
from skillratchet.cases.readers.records import (
    CaseRecord,
    CaseSource,
    Record,
    cases_of,
    has_input,
    invalid_cases,
    names_a_case,
)
from skillratchet.contracts.cases import Case, CaseEntry, Manifest

# Case files: ours, CSV, skill-creator's evals.json, and promptfoo's tests and configs.
#
# Each is read together with a way to write any subset of it back in the same format.

_LISTS = ("evals", "tests", "cases")
_YAML = (".yaml", ".yml")
_Writer = Callable[[str, list[CaseRecord]], dict[str, bytes]]


@dataclass(frozen=True)
class _CaseListing:
    entries: list[CaseRecord]
    suffix: str
    write: _Writer
    """From a name with no suffix and some of the entries, to the files that hold them."""
    document: Any = None


@dataclass(frozen=True)
class CaseFile:
    cases: list[Case]
    _listing: _CaseListing
    _source: CaseSource

    @property
    def suffix(self) -> str:
        return self._listing.suffix

    def subset(self, stem: str, ids: set[str]) -> dict[str, bytes]:
        """The file `stem + suffix` with only these cases, and any table that it refers to."""
        pairs = zip(self.cases, self._listing.entries, strict=True)
        return self._listing.write(stem, [entry for case, entry in pairs if case.id in ids])

    def linked_files(self) -> list[str]:
        """The paths and patterns that promptfoo's tests refer to, from this file's folder."""
        if not (written := self._promptfoo_parts()):
            return []
        named = [*references_in(written), *self._source.promptfoo.linked.files_read()]
        return list(dict.fromkeys(named))

    def test_files(self) -> list[str]:
        """The paths and patterns that a promptfoo config takes its tests from."""
        tests = dig(self._listing.document, "tests")
        references = map(reference_in, tests if isinstance(tests, list) else [tests])
        return [name_in(reference) for reference in references if reference]

    def links_by_position(self) -> list[str]:
        return list(dict.fromkeys(positions_in(self._promptfoo_parts())))

    def _promptfoo_parts(self) -> list[Any]:
        """The tests, and the settings that a subset keeps."""
        pairs = zip(self.cases, self._listing.entries, strict=True)
        tests = [entry.record for case, entry in pairs if case.format == "promptfoo"]
        document = self._listing.document
        is_config = tests and isinstance(document, dict)
        return [*tests, {**document, "tests": None}] if is_config else tests


def read_case_file(path: Path) -> CaseFile:
    return parse_case_file(*_read(path))


def parse_case_file(text: str, path: Path, encoding: str = "utf-8") -> CaseFile:
    listing = _listing_of(text, path, encoding)
    source = CaseSource(path, listing.document)
    return CaseFile(cases_of(listing.entries, source), listing, source)


def _read(path: Path) -> tuple[str, Path, str]:
    data = read_bytes(path, "invalid_cases")
    return decode(data, str(path), "invalid_cases"), path, encoding_of(data) or "utf-8"


def _listing_of(text: str, path: Path, encoding: str, *, referred: bool = False) -> _CaseListing:
    """A file that a promptfoo config has `referred` to cannot refer to others."""
    source, suffix = str(path), path.suffix.lower()
    if is_json_lines(text) or (suffix in (".jsonl", ".ndjson") and text.lstrip()[0] != "["):
        entries = [
            CaseRecord(f"{source}, line {n}", record) for n, record in json_lines(text, source)
        ]
        return _one_file(entries, ".jsonl", lambda records: "".join(map(_json, records)))
    if suffix not in _YAML and looks_like_json(text):
        document = parse_json(text, source)
        return _from_document(document, path, ".json", lambda doc: _json(doc, 2), referred)
    if suffix not in _YAML:
        table = _test_table(text, source) if referred else None
        table = table or read_table(text, source, "invalid_cases", names_a_case, trim=False)
        if table is not None:
            return _from_table(table, source, encoding, referred)
    if suffix in (".csv", ".tsv"):
        raise invalid_cases(source, "found no header row with `id` or `input`")
    from skillratchet.base.yaml_text import dump_yaml, parse_yaml

    document = parse_yaml(text, source, "invalid_cases")
    return _from_document(document, path, ".yaml", dump_yaml, referred)


def _one_file(
    entries: list[CaseRecord],
    suffix: str,
    render: Callable[[list[Record]], str],
    encoding: str = "utf-8",
) -> _CaseListing:
    def write(stem: str, chosen: list[CaseRecord]) -> dict[str, bytes]:
        return {stem + suffix: render([entry.record for entry in chosen]).encode(encoding)}

    return _CaseListing(entries, suffix, write)


def _json(value: object, indent: int | None = None) -> str:
    text = json.dumps(value, ensure_ascii=False, indent=indent) + "\n"
    return text.encode(errors="backslashreplace").decode()


def _test_table(text: str, source: str) -> Table | None:
    """A variable can have any name, so the header is the row with `__expected`, or the first."""

    def has_assertions(cells: list[str]) -> bool:
        return any(cell.startswith("__expected") for cell in cells)

    return read_table(text, source, "invalid_cases", has_assertions, trim=False) or read_table(
        text, source, "invalid_cases", any, trim=False, title_rows=0
    )


def _from_table(table: Table, source: str, encoding: str, referred: bool) -> _CaseListing:
    names = [name or f"column {n + 1}" for n, name in enumerate(table.header)]
    keys = names if referred else map(column_key, names)
    if twice := [key for key, n in Counter(keys).items() if n > 1]:
        raise invalid_cases(source, f"two columns are named {twice[0]!r}. Rename or remove one")
    entries = [
        CaseRecord(f"{source}, line {line}", dict(zip(names, row, strict=True)), referred)
        for line, row in zip(table.lines, table.rows, strict=True)
    ]

    def render(records: list[Record]) -> str:
        return write_table(table.header, [list(r.values()) for r in records], table.delimiter)

    # The spreadsheet that saved a table expects its own encoding back. JSON and YAML are UTF-8.
    return _one_file(entries, ".tsv" if table.delimiter == "\t" else ".csv", render, encoding)


def _from_document(
    document: Any, path: Path, suffix: str, dump: Callable[[Any], str], referred: bool
) -> _CaseListing:
    tests = dig(document, "tests")
    items = tests if isinstance(tests, list) else [tests]
    has_cases = any(isinstance(dig(document, key), list) for key in ("evals", "cases"))
    if not referred and not has_cases and any(map(reference_in, items)):
        return _from_config(document, items, path, suffix, dump)
    if referred and has_input(document):
        document = [document]
    keys = () if isinstance(document, list) else _keys_of_cases(document, str(path))
    entries = [
        CaseRecord(f"{path}, case {n}", item) for n, item in enumerate(dig(document, *keys), 1)
    ]
    listing = _one_file(entries, suffix, lambda records: dump(_with_list(document, keys, records)))
    return replace(listing, document=document)


def _keys_of_cases(document: object, source: str) -> tuple[str, ...]:
    """Where the cases are: under a usual key, or else in the one list whose items have inputs."""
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
        raise invalid_cases(source, f"{names} each look like cases. Put them all under `cases`")
    raise invalid_cases(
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


def _from_config(
    config: Record, items: list[Any], path: Path, suffix: str, dump: Callable[[Any], str]
) -> _CaseListing:
    """A promptfoo config with tests in other files.

    A subset is written as a config that holds its tests. Rows stay in a table beside it, because
    their assertions are written in a notation that only tables have.
    """
    entries, tables = [], []
    for number, item in enumerate(items, 1):
        if (reference := reference_in(item)) is None:
            entries.append(CaseRecord(f"{path}, case {number}", item))
            continue
        for file in files_named(reference, path):
            listing = _listing_of(*_read(file), referred=True)
            entries += listing.entries
            if listing.suffix in (".csv", ".tsv"):
                tables.append(listing)

    def write(stem: str, chosen: list[CaseRecord]) -> dict[str, bytes]:
        files: dict[str, bytes] = {}
        places = {entry.place for entry in chosen}
        for table in tables:
            if rows := [entry for entry in table.entries if entry.place in places]:
                files |= table.write(f"{stem}-{len(files) + 1}" if files else stem, rows)
        tests = [entry.record for entry in chosen if not entry.is_test_row]
        tests += [f"file://{name}" for name in files]
        return {stem + suffix: dump({**config, "tests": tests}).encode(), **files}

    return _CaseListing(entries, suffix, write, config)


# Finding the cases that a skill's author keeps with it.

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".csv", ".tsv")
_PLACES = (
    ("evals", "evals"),
    ("evals", "cases"),
    ("evals", "promptfooconfig"),
    ("", "promptfooconfig"),
)
"""A folder of the skill and a file's name without its suffix. The first that exists is used."""


def find_own_cases(skill: Path) -> Path | None:
    for folder, stem in _PLACES:
        found = _files_at(skill / folder, stem)
        if len(found) > 1:
            raise Refusal(
                "invalid_cases",
                f"{skill / folder} holds {join_truncated(path.name for path in found)}. Say which "
                "has the cases with --cases.",
            )
        if found:
            return found[0]
    return None


def own_case_files(skill: Path) -> list[Path]:
    return [path for folder, stem in _PLACES for path in _files_at(skill / folder, stem)]


def displaced_by(path: Path, skill: Path) -> Path | None:
    """The skill's own cases that a new file at `path` would be used in place of, or clash with."""
    places = [((skill / folder).resolve(), stem) for folder, stem in _PLACES]
    place = path.parent.resolve(), path.stem.lower()
    if place not in places or path.suffix.lower() not in _SUFFIXES:
        return None
    found = [_files_at(folder, stem) for folder, stem in places]
    first = next((position for position, files in enumerate(found) if files), -1)
    return found[first][0] if first >= places.index(place) else None


def _files_at(folder: Path, stem: str) -> list[Path]:
    return [
        path
        for path in sorted(folder.glob("*"))
        if path.stem.lower() == stem and path.suffix.lower() in _SUFFIXES and path.is_file()
    ]


def own_cases(skill: Path) -> Path:
    if found := find_own_cases(skill):
        return found
    raise no_cases(skill)


def no_cases(skill: Path) -> Refusal:
    return Refusal(
        "invalid_cases",
        f"{skill} has no cases. Put some in evals/evals.json, evals/cases.yaml or "
        "promptfooconfig.yaml there, or name a file with --cases.",
    )


@dataclass(frozen=True)
class KnownCases:
    entries: list[CaseEntry]
    texts: list[Case]
    """Empty for a manifest whose case files are no longer beside it."""


def manifest_fingerprint(entries: list[CaseEntry]) -> str:
    rows = [[e.id, e.input, e.family, e.tags, e.split] for e in entries]
    return sha256(canonical(sorted(rows, key=lambda row: str(row[0]))))


def read_known_cases(path: Path) -> KnownCases:
    """A case file, or a manifest written by `split`."""
    source = str(path)
    text = decode(read_bytes(path, "invalid_cases"), source, "invalid_cases")
    is_json = text.lstrip().startswith("{") and not is_json_lines(text)
    document = parse_json(text, source) if is_json and '"split_manifest"' in text else None
    if not isinstance(document, dict) or document.get("kind") != "split_manifest":
        cases = parse_case_file(text, path).cases
        return KnownCases([case.entry() for case in cases], cases)
    manifest = parse(Manifest, document, source, "invalid_cases")
    if manifest_fingerprint(manifest.cases) != manifest.fingerprint:
        raise Refusal(
            "invalid_cases",
            f"{source} was edited: its cases do not match its fingerprint. Run `split` again.",
        )
    texts = []
    for split, name in manifest.files.items():
        if (beside := path.parent / Path(name).name).is_file():
            cases = read_case_file(beside).cases
            listed = {entry.input or entry.id for entry in manifest.cases if entry.split == split}
            if {case.entry().input or case.id for case in cases} != listed:
                raise Refusal(
                    "invalid_cases", f"{beside} no longer matches {source}. Run `split` again."
                )
            texts += [case.in_split(split) for case in cases]
    return KnownCases(manifest.cases, texts)
