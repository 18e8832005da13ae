"""One record from the writer as a case that is safe to keep, or else the reason why it is not."""

import json
import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from skillratchet.contracts.canonical import label_key
from skillratchet.contracts.cases import MODEL_LABELLED, Case
from skillratchet.contracts.errors import Refusal, clip
from skillratchet.evaluation.redaction import scrubbed
from skillratchet.formats.tables import column_key
from skillratchet.growing.dropping import Dropped
from skillratchet.growing.input_files import InputFiles, moved_to, require_apart, with_files_in
from skillratchet.growing.seeds import Seeds
from skillratchet.importers.case_records import SEED_INPUT, Entry, Source, cases_of, has_input
from skillratchet.importers.interface import dig, tags_of, text_of
from skillratchet.skill.secrets import REDACTED

LONGEST_CASE, MOST_CRITERIA = 20_000, 20
HARMLESS_CHECKS = (
    *("exact", "contains", "regex", "numeric", "json_schema", "rubric"),
    *("file_exists", "file_contains", "tool_used", "skill_used"),
)
"""They start no program and reach no address. Any other check must be a seed's."""
_CLAIMS = (
    *("variant_of", "variation_of", "paraphrase_of", "based_on", "derived_from", "parent"),
    *("parent_id", "seed", "seed_id", "seed_case", "source_seed", "family"),
)
_NO_CLAIM = ("", "none", "null", "new", "false", "n/a")
_INPUT_FILES = ("files", "input_files", "attachments")
_FILES = (*_INPUT_FILES, "hidden_files", "file_contents")
_ID = re.compile(r"[A-Za-z][A-Za-z0-9_-]{2,59}")
_TAG = re.compile(r"(?!.*label+ed)\w[\w -]{0,39}", re.IGNORECASE)
"""Who labelled a case is not for the writer to say."""
_MOST_TAGS = 4


@dataclass(frozen=True)
class Draft:
    case: Case
    made: dict[str, bytes]
    """The files that the writer made up, by their paths from the grown file."""
    claims: tuple[str, ...]
    """The cases or families that the writer says it belongs with."""
    alias: str
    """The writer's own id for it."""


def draft_of(record: Any, seeds: Seeds, place: str, taken: Container[str]) -> Draft:
    """Its files go under `place`. `taken` holds the `label_key` of each id and family in use."""
    if not has_input(record):
        raise Dropped("malformed", "it has no `input`")
    values = {column_key(key): value for key, value in record.items()}
    lent = seeds.paths_of(name for case in seeds.shown for name in case.files)
    contents = values.get("file_contents")
    files = InputFiles.of(next(filter(None, map(values.get, _INPUT_FILES)), None), contents, lent)
    lent = seeds.paths_of(name for case in seeds.shown for name in case.hidden_files)
    hidden = InputFiles.of(values.get("hidden_files"), contents, lent)
    require_apart([moved_to(place, path) for path in (*files.made, *hidden.made)])
    case = _read(record)
    for check in case.checks:
        if check.get("kind") not in HARMLESS_CHECKS:
            hidden.borrowed += _seed_with(check, seeds).hidden_files
    made = files.made | hidden.made
    _require_no_secret([json.dumps(record, ensure_ascii=False), *map(bytes.decode, made.values())])
    labels = (*tags_of(values.get("kind") or values.get("category")), *case.tags)
    tags = filter(_TAG.fullmatch, labels)
    case = replace(
        case,
        id=_free_id(case.id, taken),
        files=files.names(place),
        hidden_files=hidden.names(place),
        family=None,
        tags=(MODEL_LABELLED, *list(dict.fromkeys(tags))[:_MOST_TAGS]),
    )
    return Draft(
        case=with_files_in(place, case, made),
        made={moved_to(place, path): content for path, content in made.items()},
        claims=tuple(claim for claim in _claims(values) if claim not in _NO_CLAIM),
        alias=label_key(text_of(values.get("id"))),
    )


def _claims(values: dict[str, Any]) -> Iterator[str]:
    """Each may be an id, a family, an input, a whole case, or a list of those."""
    for value in map(values.get, _CLAIMS):
        for item in value if isinstance(value, list) else [value]:
            yield label_key(text_of(dig(item, "id") or dig(item, "input") or item))


def _read(record: dict[str, Any]) -> Case:
    """Through the reader of case files, but never as a promptfoo test, which can name files."""
    if any(key in ("vars", "assert") or key.startswith("__") for key in record):
        raise Dropped("malformed", "it is a promptfoo test. Only the seeds may be")
    own = {k: v for k, v in record.items() if column_key(k) not in (*_FILES, "split", SEED_INPUT)}
    if len(json.dumps(own, ensure_ascii=False)) > LONGEST_CASE:
        raise Dropped("too_large", f"it is over {LONGEST_CASE:,} characters")
    try:
        [case] = cases_of([Entry("", _with_our_checks(own))], Source(Path(), document=[]))
    except Refusal as refusal:
        raise Dropped("malformed", refusal.message.strip(": .")) from None
    if not case.input.strip() or not isinstance(case.written[0], str | dict | list):
        raise Dropped("malformed", "it has no `input`")
    if case.unsupported:
        raise Dropped("malformed", f"we cannot run {', '.join(case.unsupported)}")
    if max(len(case.checks), len(case.rubric)) > MOST_CRITERIA:
        raise Dropped("too_large", f"it has over {MOST_CRITERIA} checks or criteria")
    has_an_id = any(column_key(key) in ("id", "name") for key in own)
    return case if has_an_id else replace(case, id="")


def _with_our_checks(record: dict[str, Any]) -> dict[str, Any]:
    """Among its `checks`, one with a `type` or a `value` is an assertion of skill-creator's."""
    checks, assertions = record.get("checks"), record.get("assertions") or []
    if not isinstance(checks, list) or not isinstance(assertions, list):
        return record
    theirs = [c for c in checks if isinstance(c, dict) and ("value" in c or "kind" not in c)]
    typed = [{"type" if key == "kind" else key: value for key, value in c.items()} for c in theirs]
    ours = [check for check in checks if check not in theirs]
    return {**record, "checks": ours, "assertions": assertions + typed} if theirs else record


def _seed_with(check: dict[str, Any], seeds: Seeds) -> Case:
    def settings(written: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in written.items() if key not in ("expected", "label")}

    for seed in seeds.shown:
        if settings(check) in map(settings, seed.checks):
            return seed
    kind = clip(text_of(check.get("kind")), 40)
    if kind in ("command", "judge", "pairwise") or "command" in check:
        raise Dropped("unsafe", f"it has a `{kind}` check that no seed has")
    raise Dropped("malformed", f"`{kind}` is not a kind of check that a writer may use")


def _require_no_secret(texts: list[str]) -> None:
    """A reply that comes from the journal has a mark in its place."""
    if any(REDACTED in text or scrubbed(text) != text for text in texts):
        raise Dropped("unsafe", "it holds what looks like a credential")


def _free_id(wanted: str, taken: Container[str]) -> str:
    names = (f"grown-{number:03d}" for number in count(1))
    if _ID.fullmatch(wanted) and label_key(wanted) not in taken:
        return wanted
    return next(name for name in names if name not in taken)
