"""The files that a draft attaches: text that the writer made up, or a seed's own.

Made-up files get a folder for each case, so that two cases can each have a `data.csv`. It is
numbered, since the agent sees its name, and a case's id could give the answer away.
"""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Any

from skillratchet.contracts.canonical import name_of
from skillratchet.contracts.cases import Case
from skillratchet.contracts.errors import clip
from skillratchet.growing.dropping import Dropped
from skillratchet.importers.attached import leads_outside, place_of
from skillratchet.skill.paths import places_down_to

MOST_FILES, LARGEST_FILE = 10, 100_000
LISTING = "\n\nInput files: "
_LONGEST_PATH = 120
_PATHS = ("path", "file_path", "filepath", "name", "filename", "file_name", "file")
_CONTENTS = ("content", "contents", "text", "body", "data", "lines")
_SEEDS_FOLDER = re.compile(r"^evals/(?:files/)?")
_SAFE_NAME = re.compile(r"(?![-. ])[\w .,()+@=-]+(?<![. ])")
_INSTRUCTIONS = ("skill.md", "claude.md", "claude.local.md", "agents.md", "agents.override.md")
_BINARY = (
    *(".pdf", ".doc", ".docx", ".xls", ".xlsx", ".ppt", ".pptx", ".odt", ".ods", ".zip", ".gz"),
    *(".png", ".jpg", ".jpeg", ".gif", ".webp", ".mp3", ".mp4", ".wav", ".parquet", ".sqlite"),
)


@dataclass
class InputFiles:
    borrowed: list[str] = field(default_factory=list)
    """Seeds' files, by the names that the seeds give them."""
    made: dict[str, bytes] = field(default_factory=dict)

    @staticmethod
    def of(value: Any, contents: Any, lent: Mapping[str, str]) -> "InputFiles":
        """`contents` may hold texts by path. `lent` has the seeds' names for what it may borrow."""
        files, texts = InputFiles(), contents if isinstance(contents, dict) else {}
        for path, content in _listed(value):
            content = texts.get(path) if content is None else content
            if content is None and path in lent:
                files.borrowed.append(lent[path])
            else:
                files._add(_checked(path), content)
        return files

    def _add(self, path: str, content: Any) -> None:
        if content is None:
            raise Dropped("malformed", f"it names {path}, which is no seed's, and gives no content")
        if path.lower().endswith(_BINARY):
            raise Dropped("malformed", f"it gives {path} as text, which that format is not")
        text = _text_of(path, content)
        if len(text.encode()) > LARGEST_FILE or len(self.made) == MOST_FILES:
            limit = f"{MOST_FILES} files of {LARGEST_FILE:,} bytes"
            raise Dropped("too_large", f"its files are over the limit of {limit}")
        self.made[path] = text.encode()

    def names(self, folder: str) -> tuple[str, ...]:
        return (*dict.fromkeys(self.borrowed), *(moved_to(folder, path) for path in self.made))


def moved_to(folder: str, path: str) -> str:
    """A writer imitates the seeds' `evals/files/`, which means nothing under another folder."""
    return f"{folder}/{_SEEDS_FOLDER.sub('', path)}"


def _listed(value: Any) -> Iterator[tuple[str, Any]]:
    for item in value if isinstance(value, list) else [value] if value else []:
        if isinstance(item, str):
            yield item, None
        elif not isinstance(item, dict):
            raise Dropped("malformed", f"its file {clip(repr(item), 40)} has no path")
        elif key := next((key for key in _PATHS if isinstance(item.get(key), str)), None):
            yield item[key], _content_in(item)
        else:
            for path, content in item.items():
                is_wrapped = isinstance(content, dict) and bool(content.keys() & {"content"})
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


def _checked(written: str) -> str:
    """A hidden file or an agent's own instructions could change what the agent is allowed."""
    path, shown = name_of(place_of(written.strip())), clip(repr(written), 60)
    if leads_outside(written.strip()) or re.match(r"~|[A-Za-z]+:", path):
        raise Dropped("unsafe", f"its file {shown} is outside its own folder")
    is_plain = len(path.encode()) <= _LONGEST_PATH and all(
        map(_SAFE_NAME.fullmatch, path.split("/"))
    )
    if not is_plain or PurePosixPath(path).name.lower() in _INSTRUCTIONS:
        raise Dropped("unsafe", f"{shown} is not a plain name for an input file")
    return path


def require_apart(paths: list[str]) -> None:
    """They must fit on one disk together, even on one that ignores letter case."""
    folded = [path.casefold() for path in paths]
    folders = {place for path in folded for place in places_down_to(path)[:-1]}
    if len(set(folded)) < len(folded) or folders.intersection(folded):
        raise Dropped("malformed", "two of its files have one path")


def with_files_in(folder: str, case: Case, moved: Collection[str]) -> Case:
    """The case with its input and checks naming the files in `moved` where they now are."""
    names = "|".join(map(re.escape, sorted(moved, key=len, reverse=True)))
    mention = re.compile(rf"(?<![\w/\\.-])(?:\./)?({names})(?![\w/-]|\.\w)", re.ASCII)

    def renamed(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: renamed(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(renamed, value))
        return mention.sub(placed, value) if moved and isinstance(value, str) else value

    def placed(found: re.Match[str]) -> str:
        """A file named `notes` is not every use of that word."""
        return moved_to(folder, found[1]) if re.search(r"[./]", found[1]) else found[0]

    def on_its_file(check: dict[str, Any]) -> dict[str, Any]:
        path = check.get("path")
        is_moved = isinstance(path, str) and not leads_outside(path) and place_of(path) in moved
        return {**check, "path": moved_to(folder, place_of(check["path"]))} if is_moved else check

    given = renamed(case.written[0])
    if isinstance(given, str):
        places = list(map(place_of, case.files))
        given += "" if all(place in given for place in places) else LISTING + ", ".join(places)
    return replace(
        case,
        input=given if isinstance(given, str) else case.input,
        written=(given, case.written[1]),
        checks=tuple(map(on_its_file, case.checks)),
    )
