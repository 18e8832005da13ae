"""Drafts: a record from the writer as a case that is safe to keep, or the reason why it is not.

Files that the writer makes up get a folder for each case, so that two cases can each have a
`data.csv`. The folder is numbered, since the agent sees its name, and a case's id could give the
answer away.
"""

import json
import re
from collections.abc import Collection, Container, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import PurePosixPath
from typing import Any

from skillratchet.base.canonical import label_key, name_of
from skillratchet.base.json_text import dig, text_of
from skillratchet.base.phrases import clip
from skillratchet.base.tables import column_key
from skillratchet.cases.grow.seeds import Dropped, Seeds
from skillratchet.cases.readers.case_files import read_record
from skillratchet.cases.readers.own_format import SEED_INPUT
from skillratchet.cases.readers.reader import InvalidCases, as_list, has_input, map_strings
from skillratchet.contracts.cases import MODEL_LABELLED, Case, skill_tag, skills_in_tags
from skillratchet.contracts.clients import instruction_files
from skillratchet.importers.result_format import tags_of
from skillratchet.skill.redaction import scrubbed
from skillratchet.skill.secrets import REDACTED
from skillratchet.skill.tree import places_down_to
from skillratchet.trials.attachments import leads_outside, place_of

MOST_FILES, _LARGEST_FILE = 10, 100_000
LISTING = "\n\nInput files: "
_LONGEST_PATH = 120
_PATHS = ("path", "file_path", "filepath", "name", "filename", "file_name", "file")
_CONTENTS = ("content", "contents", "text", "body", "data", "lines")
_SEEDS_FOLDER = re.compile(r"^evals/(?:files/)?")
_SAFE_NAME = re.compile(r"(?![-. ])[\w .,()+@=-]+(?<![. ])")
_BINARY = (
    *(".pdf", ".doc", ".docx", ".xls", ".xlsx", ".ppt", ".pptx", ".odt", ".ods", ".zip", ".gz"),
    *(".png", ".jpg", ".jpeg", ".gif", ".webp", ".mp3", ".mp4", ".wav", ".parquet", ".sqlite"),
)

_LONGEST_CASE, _MOST_CRITERIA = 20_000, 20
_HARMLESS_CHECKS = (
    *("exact", "contains", "regex", "numeric", "json_schema", "rubric"),
    *("file_exists", "file_contains", "tool_used", "skill_used", "tool_calls", "trace", "usage"),
)
"""The checks that start no program and reach no address. Any other must be a seed's."""
_CLAIMS = (
    *("variant_of", "variation_of", "paraphrase_of", "based_on", "derived_from", "parent"),
    *("parent_id", "seed", "seed_id", "seed_case", "source_seed", "family"),
)
_NO_CLAIM = ("", "none", "null", "new", "false", "n/a")
_INPUT_FILES = ("files", "input_files", "attachments")
_FILES = (*_INPUT_FILES, "hidden_files", "file_contents")
_NOT_THE_WRITERS = (*_FILES, "split", "pass_at", "timeout_s", SEED_INPUT)
_ID = re.compile(r"[A-Za-z][A-Za-z0-9_-]{2,59}")
_TAG = re.compile(r"(?!.*label+ed|leans.hard)\w[\w -]{0,39}", re.IGNORECASE)
"""A tag that the writer may give. Who labelled a case is not for the writer to say."""
_MOST_TAGS = 4


@dataclass(frozen=True)
class DraftCase:
    case: Case
    made: dict[str, bytes]
    """The files that the writer made up, by their paths from the grown file."""
    claims: tuple[str, ...]
    """The cases or families that the writer says it belongs with."""
    alias: str
    """The writer's own id for it."""


def draft_of(record: Any, seeds: Seeds, place: str, taken: Container[str]) -> DraftCase:
    """The record as a draft whose files go under `place`. Raises `Dropped` if it is unfit.

    `taken` holds the `label_key` of each id and family in use.
    """
    if not has_input(record):
        raise Dropped("malformed", "it has no `input`")
    values = {column_key(key): value for key, value in record.items()}
    lent = seeds.paths_of(name for case in seeds.shown for name in case.files)
    contents = values.get("file_contents")
    files = _InputFiles.of(next(filter(None, map(values.get, _INPUT_FILES)), None), contents, lent)
    lent = seeds.paths_of(name for case in seeds.shown for name in case.hidden_files)
    hidden = _InputFiles.of(values.get("hidden_files"), contents, lent)
    _require_apart([_moved_to(place, path) for path in (*files.made, *hidden.made)])
    case = _read(record)
    for check in case.checks:
        if check.get("kind") not in _HARMLESS_CHECKS:
            hidden.borrowed += _seed_with(check, seeds).hidden_files
    if not {*case.setup} <= {command for seed in seeds.shown for command in seed.setup}:
        raise Dropped("unsafe", "it has a `setup` command that no seed has")
    made = files.made | hidden.made
    texts = [json.dumps(record, ensure_ascii=False), *map(bytes.decode, made.values())]
    # The journal puts `REDACTED` in a credential's place, so a resumed run must drop that too.
    if any(REDACTED in text or scrubbed(text) != text for text in texts):
        raise Dropped("unsafe", "it holds what looks like a credential")
    labels = (*tags_of(values.get("kind") or values.get("category")), *case.tags)
    tags = list(dict.fromkeys(filter(_TAG.fullmatch, labels)))[:_MOST_TAGS]
    owners = [case.expected_skill] if case.expected_skill else skills_in_tags(case.tags)
    tags += (skill_tag(name) for name in seeds.tagged_skills if name in owners)
    case = replace(
        case,
        id=_free_id(case.id, taken),
        files=files.names(place),
        hidden_files=hidden.names(place),
        family=None,
        tags=(MODEL_LABELLED, *tags),
    )
    return DraftCase(
        case=_with_files_in(place, case, made),
        made={_moved_to(place, path): content for path, content in made.items()},
        claims=tuple(claim for claim in _claims(values) if claim not in _NO_CLAIM),
        alias=label_key(text_of(values.get("id"))),
    )


def _claims(values: dict[str, Any]) -> Iterator[str]:
    """The cases that the writer says this one varies, by id, family, input or whole record."""
    for value in map(values.get, _CLAIMS):
        for item in as_list(value):
            yield label_key(text_of(dig(item, "id") or dig(item, "input") or item))


def _read(record: dict[str, Any]) -> Case:
    """Reads the record as a case file's, but never as a promptfoo test, which can name files."""
    if any(key in ("vars", "assert") or key.startswith("__") for key in record):
        raise Dropped("malformed", "it is a promptfoo test. Only the seeds may be")
    own = {k: v for k, v in record.items() if column_key(k) not in _NOT_THE_WRITERS}
    if len(json.dumps(own, ensure_ascii=False)) > _LONGEST_CASE:
        raise Dropped("too_large", f"it is over {_LONGEST_CASE:,} characters")
    try:
        case = read_record(_with_our_checks(own))
    except InvalidCases as invalid:
        raise Dropped("malformed", invalid.problem.rstrip(".")) from None
    if not case.input.strip() or not isinstance(case.written[0], str | dict | list):
        raise Dropped("malformed", "it has no `input`")
    if case.unsupported:
        raise Dropped("malformed", f"we cannot run {', '.join(case.unsupported)}")
    if max(len(case.checks), len(case.rubric)) > _MOST_CRITERIA:
        raise Dropped("too_large", f"it has over {_MOST_CRITERIA} checks or criteria")
    has_an_id = any(column_key(key) in ("id", "name") for key in own)
    return case if has_an_id else replace(case, id="")


def _with_our_checks(record: dict[str, Any]) -> dict[str, Any]:
    """The record with any of skill-creator's assertions moved out of its `checks`."""
    checks, assertions = record.get("checks"), record.get("assertions") or []
    if not isinstance(checks, list) or not isinstance(assertions, list):
        return record
    theirs = [c for c in checks if isinstance(c, dict) and ("value" in c or "kind" not in c)]
    typed = [{"type" if key == "kind" else key: value for key, value in c.items()} for c in theirs]
    ours = [check for check in checks if check not in theirs]
    return {**record, "checks": ours, "assertions": assertions + typed} if theirs else record


def _seed_with(check: dict[str, Any], seeds: Seeds) -> Case:
    """The seed that has this check, apart from its expected answer and its label."""

    def settings(written: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in written.items() if key not in ("expected", "label")}

    for seed in seeds.shown:
        if settings(check) in map(settings, seed.checks):
            return seed
    kind = clip(text_of(check.get("kind")), 40)
    if kind in ("command", "judge", "pairwise") or "command" in check:
        raise Dropped("unsafe", f"it has a `{kind}` check that no seed has")
    raise Dropped("malformed", f"`{kind}` is not a kind of check that a writer may use")


def _free_id(wanted: str, taken: Container[str]) -> str:
    names = (f"grown-{number:03d}" for number in count(1))
    if _ID.fullmatch(wanted) and label_key(wanted) not in taken:
        return wanted
    return next(name for name in names if name not in taken)


@dataclass
class _InputFiles:
    """The files that a draft attaches: a seed's own, or text that the writer made up."""

    borrowed: list[str] = field(default_factory=list)
    """Seeds' files, by the names that the seeds give them."""
    made: dict[str, bytes] = field(default_factory=dict)

    @staticmethod
    def of(value: Any, contents: Any, lent: Mapping[str, str]) -> "_InputFiles":
        """Reads a list of files. `contents` may hold texts by path. `lent` are the seeds'."""
        files, texts = _InputFiles(), contents if isinstance(contents, dict) else {}
        for path, content in _paths_and_contents(value):
            content = texts.get(path) if content is None else content
            if content is None and path in lent:
                files.borrowed.append(lent[path])
            else:
                files._add(_safe_path(path), content)
        return files

    def _add(self, path: str, content: Any) -> None:
        if content is None:
            raise Dropped("malformed", f"it names {path}, which is no seed's, and gives no content")
        if path.lower().endswith(_BINARY):
            raise Dropped("malformed", f"it gives {path} as text, which that format is not")
        text = _text_of(path, content)
        if len(text.encode()) > _LARGEST_FILE or len(self.made) == MOST_FILES:
            limit = f"{MOST_FILES} files of {_LARGEST_FILE:,} bytes"
            raise Dropped("too_large", f"its files are over the limit of {limit}")
        self.made[path] = text.encode()

    def names(self, folder: str) -> tuple[str, ...]:
        return (*dict.fromkeys(self.borrowed), *(_moved_to(folder, path) for path in self.made))


def _moved_to(folder: str, path: str) -> str:
    """The path under `folder`, without any `evals/files/` that the writer took from the seeds."""
    return f"{folder}/{_SEEDS_FOLDER.sub('', path)}"


def _paths_and_contents(value: Any) -> Iterator[tuple[str, Any]]:
    for item in as_list(value or None):
        if isinstance(item, str):
            yield item, None
        elif not isinstance(item, dict):
            raise Dropped("malformed", f"its file {clip(repr(item), 40)} has no path")
        elif key := next((key for key in _PATHS if isinstance(item.get(key), str)), None):
            yield item[key], _content_in(item)
        else:
            for path, content in item.items():
                is_wrapped = isinstance(content, dict) and "content" in content
                yield path, _content_in(content) if is_wrapped else content


def _content_in(file: dict[str, Any]) -> Any:
    if "base64" in str(file.get("encoding")).lower():
        raise Dropped("malformed", "it gives a file in base64, which nobody could review")
    return next((file[name] for name in _CONTENTS if name in file), None)


def _text_of(path: str, content: Any) -> str:
    """A JSON or YAML file may be given as its value, and any other as a list of its lines."""
    if isinstance(content, str):
        return content
    if path.lower().endswith((".json", ".yaml", ".yml")):
        return json.dumps(content, indent=2, ensure_ascii=False) + "\n"
    if isinstance(content, list) and all(isinstance(line, str) for line in content):
        return "".join(f"{line}\n" for line in content)
    raise Dropped("malformed", f"the content of {path} is not text")


def _safe_path(written: str) -> str:
    """Drops a hidden file or an agent's own instructions, which could change what it may do."""
    path, shown = name_of(place_of(written.strip())), clip(repr(written), 60)
    if leads_outside(written.strip()) or re.match(r"~|[A-Za-z]+:", path):
        raise Dropped("unsafe", f"its file {shown} is outside its own folder")
    has_safe_names = all(map(_SAFE_NAME.fullmatch, path.split("/")))
    is_plain = has_safe_names and len(path.encode()) <= _LONGEST_PATH
    if not is_plain or PurePosixPath(path).name.lower() in instruction_files():
        raise Dropped("unsafe", f"{shown} is not a plain name for an input file")
    return path


def _require_apart(paths: list[str]) -> None:
    """Drops files that would not fit on one disk together, even one that ignores case."""
    folded = [path.casefold() for path in paths]
    folders = {place for path in folded for place in places_down_to(path)[:-1]}
    if len(set(folded)) < len(folded) or folders.intersection(folded):
        raise Dropped("malformed", "two of its files have one path")


def _with_files_in(folder: str, case: Case, moved: Collection[str]) -> Case:
    """The case with its input and checks naming the files in `moved` where they now are."""
    names = "|".join(map(re.escape, sorted(moved, key=len, reverse=True)))
    mention = re.compile(rf"(?<![\w/\\.-])(?:\./)?({names})(?![\w/-]|\.\w)", re.ASCII)

    def placed(found: re.Match[str]) -> str:
        """A file named `notes` is not every use of that word."""
        return _moved_to(folder, found[1]) if re.search(r"[./]", found[1]) else found[0]

    def on_its_file(check: dict[str, Any]) -> dict[str, Any]:
        path = check.get("path")
        is_moved = isinstance(path, str) and not leads_outside(path) and place_of(path) in moved
        return {**check, "path": _moved_to(folder, place_of(check["path"]))} if is_moved else check

    given = case.written[0]
    if moved:
        given = map_strings(given, lambda text: mention.sub(placed, text))
    if isinstance(given, str):
        places = list(map(place_of, case.files))
        if not all(place in given for place in places):
            given += LISTING + ", ".join(places)
    return replace(
        case,
        input=given if isinstance(given, str) else case.input,
        written=(given, case.written[1]),
        checks=tuple(map(on_its_file, case.checks)),
    )
