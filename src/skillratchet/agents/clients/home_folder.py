"""What a call's private home folder takes from the user's own: links, settings and variables."""

import json
import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from skillratchet.base.errors import Refusal
from skillratchet.base.json_text import strings_in
from skillratchet.base.text import decode

Config = dict[str, Any]
_STRING = r'("(?:[^"\\]|\\.)*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*[\]}}])")


def xdg_folder(variable: str, usual: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / usual).absolute()


def link_entries(theirs: Path, ours: Path, but: Collection[str]) -> None:
    """Lets other programs find the user's files, while the client misses those in `but`."""
    link_files(theirs, ours, (entry.name for entry in theirs.glob("*") if entry.name not in but))


def link_files(theirs: Path, ours: Path, names: Iterable[str]) -> list[Path]:
    """Links those of the named files that exist, and gives the originals."""
    ours.mkdir(parents=True, exist_ok=True)
    present = [name for name in names if os.path.exists(theirs / name)]
    for name in present:
        (ours / name).parent.mkdir(parents=True, exist_ok=True)
        (ours / name).symlink_to(theirs / name)
    return [theirs / name for name in present]


def write_json(path: Path, value: object) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))
    return path


def read_settings(path: Path) -> Config:
    """A JSON file that may have comments. A missing one is empty."""
    text = decode(path.read_bytes(), str(path), "agent_unavailable") if path.is_file() else ""
    return parse_settings(text, str(path))


def parse_settings(text: str, source: str) -> Config:
    try:
        return commented_json(text)
    except ValueError as error:
        raise Refusal("agent_unavailable", f"{source} is not valid JSON: {error}.") from None


def commented_json(text: str) -> Config:
    plain = _LAST_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text))
    found = json.loads(plain) if plain.strip() else {}
    return found if isinstance(found, dict) else {}


def only(config: Config, keys: Iterable[str]) -> Config:
    """Some of its keys. `a.b` is the key `b` inside `a`."""
    kept: Config = {}
    for key, _, inner in (key.partition(".") for key in keys):
        if key in config and not inner:
            kept[key] = config[key]
        elif isinstance(config.get(key), dict):
            kept = merged(kept, {key: only(config[key], [inner])})
    return kept


def merged(*configs: Config) -> Config:
    """The later ones win, at every depth."""
    result: Config = {}
    for key, value in (pair for config in configs for pair in config.items()):
        if isinstance(value, dict) and isinstance(result.get(key), dict):
            result[key] = merged(result[key], value)
        else:
            result[key] = value
    return result


def variables_in(text: str) -> dict[str, str]:
    """Those of a `.env` file."""
    pairs = re.findall(r"^\s*(?:export\s+)?(\w+)\s*=(.*)", text, re.MULTILINE)
    return {name: value.partition(" #")[0].strip().strip("'\"") for name, value in pairs}


def as_tokens(logins: object) -> dict[str, str]:
    """Each string under a name that marks it as a secret, for a file whose own names do not."""
    return {f"{number} token": text for number, text in enumerate(strings_in(logins))}
