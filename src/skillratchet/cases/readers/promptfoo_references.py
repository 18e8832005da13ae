"""What a promptfoo config keeps elsewhere or fills in: files, `$ref`s and templates."""

import glob
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from jinja2 import ChainableUndefined, Template, TemplateError, Undefined, meta, nodes
from jinja2.runtime import LoopContext
from jinja2.sandbox import SandboxedEnvironment

from skillratchet.base import limits
from skillratchet.base.errors import Refusal
from skillratchet.base.json_text import parse_json
from skillratchet.base.phrases import clip
from skillratchet.base.text import as_text, read_bytes
from skillratchet.base.yaml_text import parse_yaml

# What only promptfoo can run.


class Unsupported(Exception):
    """Its text is a phrase that names the thing, like "the `python` assertion"."""


@contextmanager
def noting(phrases: list[str]) -> Iterator[None]:
    """Adds what the block cannot do to `phrases`, so that the rest of a test is still read."""
    try:
        yield
    except Unsupported as phrase:
        phrases.append(str(phrase))


# The files that a promptfoo config refers to.

_READABLE = (".csv", ".json", ".jsonl", ".yaml", ".yml")
_SCRIPT = re.compile(r"^package:|\.(?:py|rb|go|sh|[cm]?[jt]s)(?::[\w.]+)?$")
_IN_A_CELL = re.compile(r"(?:[\w-]+: ?)?(file://.+)")
FILE = "file://"


def name_in(reference: str) -> str:
    return reference.removeprefix(FILE).replace("\\", "/")


def is_script(reference: str) -> bool:
    return bool(_SCRIPT.search(reference))


def is_skill(reference: str) -> bool:
    return name_in(reference).rpartition("/")[2].casefold() == "skill.md"


def references_in(value: object) -> Iterator[str]:
    """The path in each `file://` reference, less the function that it may name."""
    if isinstance(value, str) and (found := _IN_A_CELL.fullmatch(value.strip())):
        yield re.sub(r"(?<=\w):[\w.]+$", "", name_in(found[1]))
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from references_in(item)


def positions_in(value: object) -> Iterator[str]:
    """Each `$ref` that finds a test by its position, which a subset of the tests changes."""
    if isinstance(value, dict) and re.match(r"#/(tests/)?[0-9]", str(value.get("$ref"))):
        yield value["$ref"]
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from positions_in(item)


def reference_in(item: object) -> str | None:
    """What an item of `tests` refers to, or None if it is a test."""
    if isinstance(item, dict) and "path" in item and item.keys() <= {"path", "config"}:
        item = item["path"]
    if not isinstance(item, str):
        return None
    return item if "://" in item or "*" in item or Path(item.partition(":")[0]).suffix else None


def files_named(reference: str, config: Path) -> list[Path]:
    """A reference is a path or a pattern, from the config's folder, with or without `file://`."""
    name = name_in(reference)
    path = config.parent / name
    paths = [] if "://" in name else [path]
    if paths and not os.path.exists(path):
        found = glob.glob(name, root_dir=config.parent, recursive=True)
        paths = [config.parent / each for each in sorted(found)] or paths
    if not paths or any(path.suffix.lower() not in _READABLE for path in paths):
        raise Refusal(
            "invalid_cases",
            f"{config}: its tests come from {clip(reference)}, which only promptfoo can fetch, run "
            "or open. Save them as CSV, JSON or YAML, and name that file in `tests`.",
        )
    return paths


# What a promptfoo config keeps elsewhere: in `file://` references, and behind `$ref`.

_DOCUMENTS = (".json", ".yaml", ".yml")


def is_reference(value: object) -> bool:
    return isinstance(value, str) and value.startswith((FILE, "package:"))


def suffix_of(reference: str) -> str:
    return PurePosixPath(name_in(reference)).suffix.lower()


def parsed(text: str, source: str) -> Any:
    """JSON or YAML."""
    try:
        if source.endswith(".json"):
            return parse_json(text, source)
        return parse_yaml(text, source, "invalid_cases")
    except Refusal as refusal:
        raise Unsupported(f"a value that cannot be read ({str(refusal).rstrip('.')})") from None


class Linked:
    """Paths start from the config's folder. Each file is read once."""

    def __init__(self, config: object, folder: Path) -> None:
        self._folder = folder
        self._documents: dict[str, Any] = {"": config}
        self._texts: dict[str, str] = {}
        self._expanded = 0

    def files_read(self) -> list[str]:
        return list(self._texts)

    def matches(self, reference: str) -> list[str]:
        """A pattern's files. Any other reference is its only match."""
        name = name_in(reference)
        if is_script(reference) or os.path.exists(self._folder / name):
            return [reference]
        found = glob.glob(name, root_dir=self._folder, recursive=True)
        return [FILE + each for each in sorted(found)] or [reference]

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


# promptfoo's Nunjucks templates, as far as Jinja gives them the same meaning.

_TAG = re.compile(r"\{[{%#]")
_UNCLOSED_TAG = re.compile(r"\{%[^%\n]*$|\{\{[^}\n]*$|\{#[^#\n]*$", re.MULTILINE)
_SHARED_SYNTAX = (
    *(nodes.Output, nodes.TemplateData, nodes.Name, nodes.Const, nodes.Getattr, nodes.Getitem),
    *(nodes.If, nodes.CondExpr, nodes.And, nodes.Or, nodes.Not, nodes.Compare),
)


def javascript_text(value: object) -> str:
    """What JavaScript's `String` gives, but nothing for a missing value."""
    if value is None or isinstance(value, Undefined):
        return ""
    if isinstance(value, list):
        return ",".join(map(javascript_text, value))
    if isinstance(value, float) and (not value or 1e-6 <= abs(value) < 1e21):
        return format(Decimal(repr(value)).normalize(), "f")
    if isinstance(value, dict):
        return "[object Object]"
    return str(value).lower() if isinstance(value, bool) else str(value)


def compact_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


class _Nunjucks(SandboxedEnvironment):
    """A dot or a bracket gives an item, never a Python attribute: `order.items` is data."""

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(obj, LoopContext):
            return super().getattr(obj, argument)
        if argument == "length" and isinstance(obj, list | str):
            return len(obj)
        try:
            return obj[argument]
        except (TypeError, LookupError):
            return self.undefined()

    def getattr(self, obj: Any, attribute: str) -> Any:
        return self.getitem(obj, attribute)


class _List(list[Any]):
    def __bool__(self) -> bool:
        return True


class _Object(dict[str, Any]):
    def __bool__(self) -> bool:
        return True


def _as_in_javascript(value: Any) -> Any:
    """An empty list or object is true there."""
    if isinstance(value, dict):
        return _Object({key: _as_in_javascript(item) for key, item in value.items()})
    return _List(map(_as_in_javascript, value)) if isinstance(value, list) else value


_ENGINE = _Nunjucks(
    undefined=ChainableUndefined, finalize=javascript_text, keep_trailing_newline=True
)
_ENGINE.globals.clear()
_ENGINE.filters = {
    **{name: _ENGINE.filters[name] for name in ("default", "length", "lower", "trim", "upper")},
    "dump": compact_json,
    "join": lambda items, between="": between.join(map(javascript_text, items)),
    "load": json.loads,
    "safe": javascript_text,
}


def has_tags(text: str) -> bool:
    return bool(_TAG.search(text))


def is_template(text: str) -> bool:
    """promptfoo leaves a prompt or a variable as it is if a tag in it is never closed."""
    return has_tags(text) and ("endraw" in text or not _UNCLOSED_TAG.search(text))


def render(text: str, value_of: Callable[[str], Any]) -> str:
    """`value_of` is asked only for the variables that `text` uses. It raises KeyError for none."""
    if not has_tags(text):
        return text
    try:
        template, names = _compiled(text)
        values = {}
        for name in names:
            try:
                values[name] = _as_in_javascript(value_of(name))
            except KeyError:
                continue
        parts, size = [], 0
        for part in template.generate(values):
            parts.append(part)
            if (size := size + len(part)) > limits.YAML_BYTES:
                raise ValueError("its text is too long")
    except (TemplateError, TypeError, ValueError, AttributeError, SyntaxError) as error:
        raise Unsupported(f"the template {clip(text)!r} ({str(error).rstrip('.')})") from None
    return "".join(parts)


@lru_cache(maxsize=64)
def _compiled(text: str) -> tuple[Template, list[str]]:
    tree = _ENGINE.parse(text)
    for node in tree.find_all(nodes.Node):
        if isinstance(node, nodes.Filter) and node.name not in _ENGINE.filters:
            raise ValueError(f"it uses the filter `{node.name}`")
        if not _is_shared(node):
            raise ValueError("it does more than fill in, choose and repeat")
    return _ENGINE.from_string(text), sorted(meta.find_undeclared_variables(tree))


def _is_shared(node: nodes.Node) -> bool:
    if isinstance(node, nodes.Operand):  # JavaScript would find "1" equal to 1
        is_text = isinstance(node.expr, nodes.Const) and isinstance(node.expr.value, str)
        return is_text and node.op in ("eq", "ne")
    return isinstance(node, (*_SHARED_SYNTAX, nodes.For, nodes.Filter))
