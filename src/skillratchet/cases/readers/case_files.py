"""Reading case files, in any of the formats in `READERS`."""

import glob
import os
from collections import Counter
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from skillratchet.agents.command_files import scripts_in
from skillratchet.base.canonical import canonical, name_of, sha256
from skillratchet.base.errors import Refusal
from skillratchet.base.json_text import is_json_lines, parse_json
from skillratchet.base.model import parse
from skillratchet.base.phrases import clip, join_truncated
from skillratchet.base.tables import check_rows
from skillratchet.base.text import decode, read_bytes
from skillratchet.cases.readers.case_folder import FolderReader
from skillratchet.cases.readers.dotnet_eval import DotnetReader
from skillratchet.cases.readers.evals_json import SkillCreatorReader
from skillratchet.cases.readers.own_format import OwnReader
from skillratchet.cases.readers.plugin_eval import PluginEvalReader
from skillratchet.cases.readers.promptfoo import PromptfooReader
from skillratchet.cases.readers.reader import (
    CaseReader,
    CaseRecord,
    CaseSource,
    InvalidCases,
    Listing,
)
from skillratchet.cases.readers.vally_eval import VallyReader
from skillratchet.cases.readers.waza import WazaReader
from skillratchet.contracts.cases import Case, CaseEntry, Manifest, with_one_spelling
from skillratchet.importers.collect import name_for
from skillratchet.trials.attachments import place_of, rebased, source_of

Formats = tuple[type[CaseReader], ...]
READERS: Formats = (
    *(SkillCreatorReader, OwnReader, PromptfooReader, DotnetReader, VallyReader, WazaReader),
    *(FolderReader, PluginEvalReader),
)
"""Every format.

A skill's own cases are looked for in this order, so a new format goes last. A file or a record is
offered to the formats from the last, and to `OwnReader` only if no other takes it.
"""


class CaseFile:
    """The cases of a file, which can also be written back in part."""

    def __init__(self, path: Path, listing: Listing, formats: Formats = ()) -> None:
        self.path, self._listing, self.suffix = path, listing, listing.suffix
        self._readers = [kind(path, listing.document) for kind in _by_precedence(formats)]
        self.cases = _cases_of(listing.entries, self._readers, str(path))
        self.all_cases = self.cases
        """With those that `only` has set aside."""

    def only(self, ids: set[str]) -> "CaseFile":
        part = copy(self)
        part.cases = [case for case in self.cases if case.id in ids]
        return part

    def subset(self, stem: str, ids: set[str]) -> dict[str, bytes]:
        """The file `stem + suffix` with only these cases, and any table that it refers to."""
        pairs = zip(self.all_cases, self._listing.entries, strict=True)
        return self._listing.write(stem, [entry for case, entry in pairs if case.id in ids])

    def linked_files(self) -> list[str]:
        """The paths and patterns that the cases take text from, from this file's folder."""
        return list(dict.fromkeys(name for each in self._readers for name in each.links().files))

    def test_files(self) -> list[str]:
        """The paths and patterns of other files that hold some of the cases."""
        held = {path for case in self.all_cases for path in case.sources}
        names = (glob.escape(os.path.relpath(path, self.path.parent)) for path in sorted(held))
        return [*(name for each in self._readers for name in each.links().test_files), *names]

    def links_by_position(self) -> list[str]:
        """The references that a subset would break, as they find a case by its position."""
        found = (link for each in self._readers for link in each.links().by_position)
        return list(dict.fromkeys(found))


def read_case_file(path: Path, text: str | None = None, formats: Formats = ()) -> CaseFile:
    """With `text`, reads that as if it were at `path`. `formats` take the place of `READERS`."""
    source = CaseSource(path, text)
    listings = (kind.listing_of(source) for kind in _by_precedence(formats))
    return CaseFile(path, next(filter(None, listings), None) or source.listing(), formats)


def read_record(record: dict[str, Any]) -> Case:
    """Reads one record as if it were alone in a JSON list."""
    readers = [kind(Path(), []) for kind in _by_precedence()]
    return _cases_of([CaseRecord("", record)], readers, "")[0]


def _by_precedence(formats: Formats = ()) -> list[type[CaseReader]]:
    last_first = reversed(formats or READERS)
    return sorted(last_first, key=lambda kind: kind.takes_any_record)


def _cases_of(entries: list[CaseRecord], readers: list[CaseReader], source: str) -> list[Case]:
    if not entries:
        raise InvalidCases(source, "it holds no cases")
    check_rows(len(entries), source)
    cases, must_be_unique = [], True
    for entry in entries:
        if isinstance(whole := entry.record, Case):
            cases.append(replace(whole, id=name_of(whole.id)))
            must_be_unique = False
            continue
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
    for reader in readers:
        cases = reader.completed(cases)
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


def seen_from(case: Case, case_file: Path, folder: Path) -> Case:
    """The same case, for a file in another folder."""
    files, hidden = (
        tuple(rebased(name, case_file, folder) for name in names)
        for names in (case.files, case.hidden_files)
    )
    return replace(with_scripts_found(case, case_file, folder), files=files, hidden_files=hidden)


def with_scripts_found(case: Case, case_file: Path, folder: Path) -> Case:
    """A script beside the case file or in its skill is named from `folder`, as an objective would.

    One that the case brings among its files stays as it is, and means the trial's copy.
    """
    brought = [place_of(name) for name in (*case.files, *case.hidden_files)]

    def found(word: Any, position: int) -> Any:
        if not isinstance(word, str) or os.path.isabs(word):
            return word
        if any(Path(word).is_relative_to(place) for place in brought):
            return word
        if not os.path.isfile(source := source_of(word, case_file)):
            return word
        is_script = any(scripts_in([*[""] * position, str(source)], folder))
        path = os.path.relpath(source.resolve(), folder.resolve())
        return (path if "/" in path else f"./{path}") if is_script else word

    checks = tuple(
        {**check, "command": [found(word, n) for n, word in enumerate(check["command"])]}
        if check.get("kind") in ("command", "promptfoo") and isinstance(check.get("command"), list)
        else check
        for check in case.checks
    )
    return replace(case, checks=checks)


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
    if path.is_dir():
        cases = read_case_file(path).cases
        return KnownCases([case.entry() for case in cases], cases)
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
