"""Finding and reading case files, in any of the formats in `READERS`."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from skillratchet.base.canonical import canonical, name_of, sha256
from skillratchet.base.errors import Refusal
from skillratchet.base.json_text import is_json_lines, parse_json
from skillratchet.base.model import parse
from skillratchet.base.phrases import clip, join_truncated
from skillratchet.base.tables import check_rows
from skillratchet.base.text import decode, read_bytes
from skillratchet.cases.readers.evals_json import SkillCreatorReader
from skillratchet.cases.readers.own_format import OwnReader
from skillratchet.cases.readers.promptfoo import PromptfooReader
from skillratchet.cases.readers.reader import (
    SUFFIXES,
    CaseReader,
    CaseRecord,
    CaseSource,
    InvalidCases,
    Listing,
)
from skillratchet.contracts.cases import Case, CaseEntry, Manifest, with_one_spelling
from skillratchet.importers.collect import name_for

READERS: tuple[type[CaseReader], ...] = (SkillCreatorReader, OwnReader, PromptfooReader)
"""Every format.

A skill's own cases are looked for in this order, so a new format goes last. A file or a record is
offered to the formats from the last, and to `OwnReader` only if no other takes it.
"""


class CaseFile:
    """The cases of a file, which can also be written back in part."""

    def __init__(self, path: Path, listing: Listing) -> None:
        self._listing, self.suffix = listing, listing.suffix
        self._readers = [kind(path, listing.document) for kind in _by_precedence()]
        self.cases = _cases_of(listing.entries, self._readers, str(path))

    def subset(self, stem: str, ids: set[str]) -> dict[str, bytes]:
        """The file `stem + suffix` with only these cases, and any table that it refers to."""
        pairs = zip(self.cases, self._listing.entries, strict=True)
        return self._listing.write(stem, [entry for case, entry in pairs if case.id in ids])

    def linked_files(self) -> list[str]:
        """The paths and patterns that the cases take text from, from this file's folder."""
        return list(dict.fromkeys(name for each in self._readers for name in each.links().files))

    def test_files(self) -> list[str]:
        """The paths and patterns of other files that hold some of the cases."""
        return [name for each in self._readers for name in each.links().test_files]

    def links_by_position(self) -> list[str]:
        """The references that a subset would break, as they find a case by its position."""
        found = (link for each in self._readers for link in each.links().by_position)
        return list(dict.fromkeys(found))


def read_case_file(path: Path, text: str | None = None) -> CaseFile:
    """With `text`, reads that as if it were at `path`."""
    source = CaseSource(path, text)
    listings = (kind.listing_of(source) for kind in _by_precedence())
    return CaseFile(path, next(filter(None, listings), None) or source.listing())


def read_record(record: dict[str, Any]) -> Case:
    """Reads one record as if it were alone in a JSON list."""
    readers = [kind(Path(), []) for kind in _by_precedence()]
    return _cases_of([CaseRecord("", record)], readers, "")[0]


def _by_precedence() -> list[type[CaseReader]]:
    return [kind for kind in reversed(READERS) if kind is not OwnReader] + [OwnReader]


def _cases_of(entries: list[CaseRecord], readers: list[CaseReader], source: str) -> list[Case]:
    if not entries:
        raise InvalidCases(source, "it holds no cases")
    check_rows(len(entries), source)
    cases, must_be_unique = [], True
    for entry in entries:
        if not isinstance(entry.record, dict):
            found = clip(repr(entry.record), 40)
            raise InvalidCases(entry.place, f"expected a case with `id` and `input`, not {found}")
        try:
            reader = next(reader for reader in readers if reader.recognises(entry))
            case = reader.case_of(entry)
        except (ValueError, KeyError, TypeError) as problem:
            raise InvalidCases(entry.place, str(problem)) from None
        if not case.id and not case.input.strip():
            raise InvalidCases(entry.place, "this case has neither an `id` nor an `input`")
        must_be_unique &= reader.has_unique_ids
        cases.append(replace(case, id=name_of(case.id)))
    return with_one_spelling(_named(cases, source, must_be_unique))


def _named(cases: list[Case], source: str, must_be_unique: bool) -> list[Case]:
    """The cases, each with an id of its own. One that has none is named after its input."""
    uses = Counter(case.id for case in cases)
    if must_be_unique and (twice := [name for name, n in uses.items() if name and n > 1]):
        raise InvalidCases(
            source, f"more than one case has the id {join_truncated(twice)}. Give each its own"
        )
    named = []
    copies: Counter[str] = Counter()
    for case in cases:
        name = case.id if case.id and uses[case.id] == 1 else name_for(case.id, case.input)
        copies[name] += 1
        named.append(replace(case, id=name if copies[name] == 1 else f"{name}-{copies[name]}"))
    return named


def find_own_cases(skill: Path) -> Path | None:
    """The file of cases that a skill's author keeps with it, if there is one."""
    for place, found in _found_by_place(skill):
        if len(found) > 1:
            raise Refusal(
                "invalid_cases",
                f"{place.parent} holds {join_truncated(path.name for path in found)}. Say which "
                "has the cases with --cases.",
            )
        if found:
            return found[0]
    return None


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


def own_case_files(skill: Path) -> list[Path]:
    """Every file that could be taken for the skill's own cases."""
    return [path for _, found in _found_by_place(skill) for path in found]


def displaced_by(path: Path, skill: Path) -> Path | None:
    """The skill's own cases that a new file at `path` would be used in place of, or clash with."""
    if path.suffix.lower() not in SUFFIXES:
        return None
    own_place, is_passed = (path.parent.resolve(), path.stem.lower()), False
    for place, found in _found_by_place(skill):
        is_passed |= (place.parent.resolve(), place.name) == own_place
        if found:
            return place.parent.resolve() / found[0].name if is_passed else None
    return None


def _found_by_place(skill: Path) -> Iterator[tuple[Path, list[Path]]]:
    """The cases of a file of instructions lie beside it."""
    folder = skill.parent if skill.is_file() else skill
    return ((place, kind.suites_at(place)) for kind in READERS for place in kind.places(folder))


@dataclass(frozen=True)
class KnownCases:
    entries: list[CaseEntry]
    texts: list[Case]
    """Empty for a manifest whose case files are no longer beside it."""


def manifest_fingerprint(entries: list[CaseEntry]) -> str:
    rows = [[e.id, e.input, e.family, e.tags, e.split] for e in entries]
    return sha256(canonical(sorted(rows, key=lambda row: str(row[0]))))


def read_known_cases(path: Path) -> KnownCases:
    """Reads a case file, or a manifest written by `split`."""
    source = str(path)
    text = decode(read_bytes(path, "invalid_cases"), source, "invalid_cases")
    is_json = text.lstrip().startswith("{") and not is_json_lines(text)
    document = parse_json(text, source) if is_json and '"split_manifest"' in text else None
    if not isinstance(document, dict) or document.get("kind") != "split_manifest":
        cases = read_case_file(path, text).cases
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
