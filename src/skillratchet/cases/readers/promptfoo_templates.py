"""promptfoo's Nunjucks templates, as far as Jinja gives them the same meaning."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from jinja2 import ChainableUndefined, Template, TemplateError, meta, nodes
from jinja2.runtime import LoopContext
from jinja2.sandbox import SandboxedEnvironment

from skillratchet.base import limits
from skillratchet.base.phrases import clip
from skillratchet.cases.readers.javascript import compact_json, javascript_text
from skillratchet.cases.readers.promptfoo_references import Unsupported

_TAG = re.compile(r"\{[{%#]")
_UNCLOSED_TAG = re.compile(r"\{%[^%\n]*$|\{\{[^}\n]*$|\{#[^#\n]*$", re.MULTILINE)
_SHARED_SYNTAX = (
    *(nodes.Output, nodes.TemplateData, nodes.Name, nodes.Const, nodes.Getattr, nodes.Getitem),
    *(nodes.If, nodes.CondExpr, nodes.And, nodes.Or, nodes.Not, nodes.Compare),
)


def render(text: str, value_of: Callable[[str], Any]) -> str:
    """Fills in a template. `value_of` gives a variable that it uses, or raises KeyError."""
    if not has_tags(text):
        return text
    try:
        template, names = _compiled(text)
        values = {}
        for name in names:
            with suppress(KeyError):
                values[name] = _as_in_javascript(value_of(name))
        parts, size = [], 0
        for part in template.generate(values):
            parts.append(part)
            if (size := size + len(part)) > limits.YAML_BYTES:
                raise ValueError("its text is too long")
    except (TemplateError, TypeError, ValueError, AttributeError, SyntaxError) as error:
        raise Unsupported(f"the template {clip(text)!r} ({str(error).rstrip('.')})") from None
    return "".join(parts)


def has_tags(text: str) -> bool:
    return bool(_TAG.search(text))


def is_template(text: str) -> bool:
    """Whether promptfoo would fill it in, which it does not if a tag is never closed."""
    return has_tags(text) and ("endraw" in text or not _UNCLOSED_TAG.search(text))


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
    """The same value, in which an empty list or object is true, as in JavaScript."""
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
    """Whether the node means the same in Nunjucks as in Jinja."""
    if isinstance(node, nodes.Operand):  # JavaScript would find "1" equal to 1
        is_text = isinstance(node.expr, nodes.Const) and isinstance(node.expr.value, str)
        return is_text and node.op in ("eq", "ne")
    return isinstance(node, (*_SHARED_SYNTAX, nodes.For, nodes.Filter))
