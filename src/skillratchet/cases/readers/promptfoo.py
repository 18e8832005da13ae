"""The reader of promptfoo's tests and configs.

This module tells them from other formats and finds the files that they name. `promptfoo_config`
works out a test's prompt and checks.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skillratchet.base.errors import Refusal
from skillratchet.base.json_text import dig, strings_in, text_of
from skillratchet.base.phrases import clip
from skillratchet.cases.readers.promptfoo_references import files_matching, name_in
from skillratchet.cases.readers.reader import (
    CaseReader,
    CaseRecord,
    CaseSource,
    Document,
    Links,
    Listing,
    Record,
    as_list,
)
from skillratchet.contracts.cases import Case
from skillratchet.importers.promptfoo import graded_criteria, inputs_of
from skillratchet.importers.result_format import split_named, tags_of

if TYPE_CHECKING:
    from skillratchet.cases.readers.promptfoo_config import Config

_READABLE = (".csv", ".json", ".jsonl", ".yaml", ".yml")
_LEVELS_TO_A_CONFIG = 3
_SKILL_IN_A_PATH = re.compile(r"^\S*?([\w.-]+)[/\\]SKILL\.md$")
_OF_ROUTING = re.compile(r"(?i)(?:trigger|routing)(?:s|[-_]tests?)?$")
_IN_A_CELL = re.compile(r"(?:[\w-]+: ?)?(file://.+)")


class PromptfooReader(CaseReader):
    has_unique_ids = False
    reads_routers = True

    def __init__(self, path: Path, document: Any) -> None:
        super().__init__(path, document)
        self._tests: list[Record] = []

    @staticmethod
    def places(skill: Path) -> list[Path]:
        return [skill / "evals" / "promptfooconfig", skill / "promptfooconfig"]

    @staticmethod
    def listing_of(source: CaseSource) -> Listing | None:
        """The tests of a config that keeps some of them in other files."""
        if source.path.is_dir() or not isinstance(config := source.content, Document):
            return None
        has_cases = any(isinstance(dig(config.value, key), list) for key in ("evals", "cases"))
        if has_cases or not _test_references(config.value):
            return None
        return _gathered(config, source.path)

    def recognises(self, entry: CaseRecord) -> bool:
        record = entry.record
        is_a_test = entry.is_test_row or "vars" in record or "assert" in record
        return is_a_test or any(key.startswith("__") for key in record)

    def case_of(self, entry: CaseRecord) -> Case:
        record = entry.record
        self._tests.append(record)
        is_row = entry.is_test_row or not ("vars" in record or "assert" in record)
        case = _identity(_row_identity(record) if is_row else record)
        case = replace(case, sources=(str(entry.file),) if entry.file else ())
        case = self.config.complete(case, record, is_row=is_row)
        case = replace(case, owners=_owners(case, record, dig(self.document, "defaultTest")))
        return _as_routing(case, record) if self.reads_routers else case

    def completed(self, cases: list[Case]) -> list[Case]:
        return self.config.with_scripted_prompts(cases) if self._tests else cases

    def links(self) -> Links:
        test_files = list(map(name_in, _test_references(self.document)))
        if not self._tests:
            return Links(test_files=test_files)
        # A subset keeps the config's settings as well as some of its tests.
        settings = {**self.document, "tests": None} if isinstance(self.document, dict) else None
        written = [self._tests, settings]
        return Links(
            files=[*_references_in(written), *self.config.linked.files_read()],
            test_files=test_files,
            by_position=list(_positions_in(written)),
        )

    @cached_property
    def config(self) -> "Config":
        from skillratchet.cases.readers.promptfoo_config import Config  # it loads Jinja

        return Config(self.document, self.path.parent)


def config_that_names(tests: Path) -> Path | None:
    """The config, in a folder above, that takes tests from this file."""
    for folder in list(tests.absolute().parents)[:_LEVELS_TO_A_CONFIG]:
        for config in sorted(folder.glob("promptfoo*.*"), key=lambda path: len(path.name)):
            with suppress(Refusal):
                references = _test_references(CaseSource(config).document)
                named = (file for each in references for file in _files_named(each, config))
                if config.suffix in _READABLE and tests.resolve() in map(Path.resolve, named):
                    return config
    return None


def _owners(case: Case, test: Record, default: object) -> tuple[str, ...]:
    """Names that may be those of its skill, from the surest place that gives any."""
    variables = [*strings_in(test.get("vars")), *strings_in(dig(default, "vars"))]
    named = (
        as_list(dig(test, "metadata", "skill")),
        [found[1] for text in variables if (found := _SKILL_IN_A_PATH.search(text))],
        [c["name"] for c in case.checks if c["kind"] == "skill_used" and not c.get("negate")],
        [name for file in map(Path, case.sources) for name in (file.stem, file.parent.name)],
    )
    return tuple(map(text_of, next(filter(None, named), [])))


def _as_routing(case: Case, test: Record) -> Case:
    """A router's test wants a skill's name for an answer. Our agent shows it by loading that."""
    marks = [text_of(dig(test, "metadata", "type")), *(Path(file).stem for file in case.sources)]
    match case.checks:
        case [{"kind": "exact", "expected": str(name), **rest}] if "negate" not in rest:
            if any(map(_OF_ROUTING.match, marks)) and re.fullmatch(r"[a-z0-9-]+", name):
                wanted = {"should_trigger": False} if name == "none" else {"expected_skill": name}
                return replace(case, checks=(), **wanted)
    return case


def _row_identity(row: Record) -> Record:
    """The parts of a table's row that identify its test. A column with `__` is no variable."""
    return {
        "description": row.get("__description"),
        "vars": {key: value for key, value in row.items() if not key.startswith("__")},
        "metadata": {
            key.removeprefix("__metadata:").removesuffix("[]"): value
            for key, value in row.items()
            if key.startswith("__metadata:")
        },
    }


def _identity(test: Record) -> Case:
    """A test as a case with its names, variables and criteria, but no prompt or checks yet."""
    variables = test.get("vars") or {}
    if not isinstance(variables, dict):
        raise ValueError("its `vars` are in another file. Write them in the test")
    return Case(
        id=text_of(dig(test, "metadata", "id") or test.get("description")).strip(),
        input=inputs_of([variables])[0],
        rubric=graded_criteria(test.get("assert")),
        family=text_of(dig(test, "metadata", "family")).strip() or None,
        tags=tags_of(dig(test, "metadata", "tags")),
        split=split_named(text_of(dig(test, "metadata", "split"))),
    )


def _gathered(document: Document, path: Path) -> Listing:
    """A config's tests, with those of the files that it names.

    A subset is written as a config that holds its tests. Rows stay in a table beside it, because
    their assertions are written in a notation that only tables have.
    """
    config, suffix, dump = document
    entries, tables = [], []
    for number, item in enumerate(as_list(config["tests"]), 1):
        if (reference := _reference_in(item)) is None:
            entries.append(CaseRecord(f"{path}, case {number}", item))
            continue
        for file in _files_named(reference, path):
            listing = CaseSource(file, is_referred=True).listing()
            entries += (replace(entry, file=file) for entry in listing.entries)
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

    return Listing(entries, suffix, write, config)


def _test_references(config: object) -> list[str]:
    return list(filter(None, map(_reference_in, as_list(dig(config, "tests")))))


def _reference_in(item: object) -> str | None:
    """What an item of `tests` refers to, or None if it is a test."""
    if isinstance(item, dict) and "path" in item and item.keys() <= {"path", "config"}:
        item = item["path"]
    if not isinstance(item, str):
        return None
    return item if "://" in item or "*" in item or Path(item.partition(":")[0]).suffix else None


def _references_in(value: object) -> Iterator[str]:
    """The path in each `file://` reference, less the function that it may name."""
    if isinstance(value, str) and (found := _IN_A_CELL.fullmatch(value.strip())):
        yield re.sub(r"(?<=\w):[\w.]+$", "", name_in(found[1]))
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _references_in(item)


def _positions_in(value: object) -> Iterator[str]:
    """Each `$ref` that finds a test by its position, which a subset of the tests changes."""
    if isinstance(value, dict) and re.match(r"#/(tests/)?[0-9]", str(value.get("$ref"))):
        yield value["$ref"]
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _positions_in(item)


def _files_named(reference: str, config: Path) -> list[Path]:
    """The files that a path or a pattern names, from the config's folder."""
    name = name_in(reference)
    found = [] if "://" in name else files_matching(name, config.parent) or [name]
    paths = [config.parent / each for each in found]
    if not paths or any(path.suffix.lower() not in _READABLE for path in paths):
        raise Refusal(
            "invalid_cases",
            f"{config}: its tests come from {clip(reference)}, which only promptfoo can fetch, run "
            "or open. Save them as CSV, JSON or YAML, and name that file in `tests`.",
        )
    return paths
