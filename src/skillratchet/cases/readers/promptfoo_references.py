"""What a promptfoo config keeps elsewhere: in `file://` references, and behind `$ref`."""

import glob
import os
import re
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from skillratchet.base import limits
from skillratchet.base.errors import Refusal
from skillratchet.base.json_text import parse_json
from skillratchet.base.phrases import clip
from skillratchet.base.text import read_bytes
from skillratchet.cases.readers.reader import Unsupported
from skillratchet.skill.legacy_text import as_text

_SCRIPT = re.compile(r"^package:|\.(?:py|rb|go|sh|[cm]?[jt]s)(?::[\w.]+)?$")
FILE = "file://"
_DOCUMENTS = (".json", ".yaml", ".yml")


def name_in(reference: str) -> str:
    return reference.removeprefix(FILE).replace("\\", "/")


def is_script(reference: str) -> bool:
    return bool(_SCRIPT.search(reference))


def is_skill(reference: str) -> bool:
    return name_in(reference).rpartition("/")[2].casefold() == "skill.md"


def is_reference(value: object) -> bool:
    return isinstance(value, str) and value.startswith((FILE, "package:"))


def suffix_of(reference: str) -> str:
    return PurePosixPath(name_in(reference)).suffix.lower()


def files_matching(pattern: str, folder: Path) -> list[str]:
    """The matches in order. There are none if a file has this very name."""
    if os.path.exists(folder / pattern):
        return []
    return sorted(glob.glob(pattern, root_dir=folder, recursive=True))


def parsed(text: str, source: str) -> Any:
    """The value of JSON or YAML text."""
    from skillratchet.base.yaml_text import parse_yaml

    try:
        if source.endswith(".json"):
            return parse_json(text, source)
        return parse_yaml(text, source, "invalid_cases")
    except Refusal as refusal:
        raise Unsupported(f"a value that cannot be read ({str(refusal).rstrip('.')})") from None


class LinkedFiles:
    """The files that a config refers to, by paths from its folder. Each is read once."""

    def __init__(self, config: object, folder: Path) -> None:
        self._folder = folder
        self._documents: dict[str, Any] = {"": config}
        self._texts: dict[str, str] = {}
        self._expanded = 0

    def files_read(self) -> list[str]:
        return list(self._texts)

    def matches(self, reference: str) -> list[str]:
        """A pattern's files. Any other reference is its only match."""
        found = [] if is_script(reference) else files_matching(name_in(reference), self._folder)
        return [FILE + each for each in found] or [reference]

    def text(self, reference: str) -> str:
        name = name_in(reference)
        if is_script(reference):
            raise Unsupported(f"the script `{clip(name)}`")
        if is_skill(reference):
            raise Unsupported(f"`{clip(name)}` as a prompt or a value")
        if name not in self._texts:
            try:
                data = read_bytes(self._folder / name, "invalid_cases", limits.YAML_BYTES)
            except (Refusal, OSError, ValueError):
                raise Unsupported(f"the missing or unreadable file `{clip(name)}`") from None
            text = None if suffix_of(name) in (".pdf", ".svg") else as_text(data)
            if text is None:
                raise Unsupported(f"the file `{clip(name)}`, which is not text")
            self._texts[name] = text.replace("\r\n", "\n")
        return self._texts[name]

    def value(self, reference: str) -> Any:
        """What a JSON or YAML file holds, or any other file's trimmed text."""
        if suffix_of(reference) not in _DOCUMENTS:
            return self.text(reference).strip()
        name = name_in(reference)
        if name not in self._documents:
            self._documents[name] = parsed(self.text(reference), name)
        return self._documents[name]

    def inline(self, value: Any) -> Any:
        """The value, or what it refers to."""
        return self.without_refs(self.value(value) if is_reference(value) else value)

    def without_refs(self, whole: Any) -> Any:
        """The value with each `$ref` replaced by its target."""

        def expand(value: Any, file: str, trail: tuple[str, ...]) -> Any:
            self._expanded += bool(trail)
            if trail and (len(trail) > limits.NESTING or self._expanded > limits.YAML_ALIAS_NODES):
                raise Unsupported(f"the `$ref` {clip(trail[0])!r}, which is circular or too large")
            if isinstance(value, list):
                return [expand(item, file, trail) for item in value]
            if not isinstance(value, dict):
                return value
            own = {key: expand(item, file, trail) for key, item in value.items()}
            if not isinstance(ref := own.get("$ref"), str):
                return own
            del own["$ref"]
            target = expand(*self._target(ref, file), (*trail, ref))
            return {**target, **own} if isinstance(target, dict) else target

        return expand(whole, "", ())

    def _target(self, ref: str, within: str) -> tuple[Any, str]:
        name, _, pointer = ref.partition("#")
        file = str(PurePosixPath(within).parent / name_in(name)) if name else within
        value = self.value(file) if file else self._documents[""]
        try:
            for step in unquote(pointer).split("/")[1:]:
                key = step.replace("~1", "/").replace("~0", "~")
                value = value[int(key) if isinstance(value, list) else key]
        except (LookupError, TypeError, ValueError):
            raise Unsupported(f"the `$ref` {clip(ref)!r}, which leads nowhere") from None
        return value, file
