"""YAML with 1.2's plain scalars (`no` and `007` are text) and bounded aliases."""

import re
from typing import Any

import yaml

from skillratchet.base import limits
from skillratchet.base.errors import ErrorCode, Refusal
from skillratchet.base.json_text import too_deep
from skillratchet.base.text import check_size

_TAG = "tag:yaml.org,2002:"
_SCALARS = (
    ("null", r"~|null|Null|NULL|", [*"~nN", ""]),
    ("bool", r"true|True|TRUE|false|False|FALSE", [*"tTfF"]),
    ("int", r"[-+]?(?:0|[1-9][0-9]{0,99})", [*"-+0123456789"]),
    (
        "float",
        r"[-+]?(?:(?:[0-9]+\.[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+"
        r"|\.(?:inf|Inf|INF))|\.(?:nan|NaN|NAN)",
        [*"-+0123456789."],
    ),
    ("merge", r"<<", ["<"]),
)


def parse_yaml(text: str, source: str, code: ErrorCode, *, decimals_as_text: bool = False) -> Any:
    """The value of one YAML document. A syntax error is refused with its line.

    With `decimals_as_text`, a version such as `1.10` stays as it was typed.
    """
    check_size(len(text), limits.YAML_BYTES, source)
    try:
        return (_TypedLoader if decimals_as_text else _Loader)(text, source).get_single_data()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = ", ".join(filter(None, (error.context, error.problem)))
        raise Refusal(
            code, f"{source}, line {line}: not valid YAML ({cause}).", line=line, syntax="yaml"
        ) from None
    except (yaml.YAMLError, ValueError, KeyError) as error:
        message = f"{source}: not valid YAML ({str(error).splitlines()[0]})."
        raise Refusal(code, message, syntax="yaml") from None


def dump_yaml(value: object, *, blocks: bool = False) -> str:
    """The value as YAML. With `blocks`, a text of several lines is written as those lines."""
    dumper = _BlockDumper if blocks else _Dumper
    return yaml.dump(value, Dumper=dumper, sort_keys=False, allow_unicode=True, width=100)


class _Loader(yaml.SafeLoader):
    """A safe loader that bounds nesting and the expansion of aliases."""

    yaml_implicit_resolvers: dict[Any, Any] = {}

    def __init__(self, text: str, source: str) -> None:
        super().__init__(text)
        self.source = source
        self.depth = 0
        self.nodes = 0
        self.expanded = 0
        self.sizes: dict[int, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            node = super().compose_node(parent, index)
            # A node with no size yet is still open: the alias refers to its own ancestor.
            size = self.sizes.get(id(node), limits.YAML_ALIAS_NODES + 1)
            self.nodes += size
            self.expanded += size
            if self.expanded > limits.YAML_ALIAS_NODES:
                raise Refusal(
                    "limit_exceeded",
                    f"{self.source}: its YAML aliases expand to more than "
                    f"{limits.YAML_ALIAS_NODES:,} values. Write the values out.",
                )
            return node
        self.depth += 1
        if self.depth > limits.NESTING:
            raise too_deep(self.source)
        before = self.nodes
        node = super().compose_node(parent, index)
        self.depth -= 1
        self.nodes += 1 + (len(node.value) // 100 if isinstance(node, yaml.ScalarNode) else 0)
        self.sizes[id(node)] = self.nodes - before
        if isinstance(node, yaml.MappingNode):
            _check_mapping(node)
        return node


def _check_mapping(node: yaml.MappingNode) -> None:
    """Refuse a repeated key, and mark every key as text."""
    seen = set()
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode) or key.tag == f"{_TAG}merge":
            continue
        if key.value in seen:
            raise yaml.MarkedYAMLError(
                problem=f"the key {key.value!r} appears twice", problem_mark=key.start_mark
            )
        seen.add(key.value)
        key.tag = f"{_TAG}str"
        if key.value == "id" and value.tag == f"{_TAG}float":
            value.tag = f"{_TAG}str"  # 1e3 and 1.10 are names here, not numbers


_Loader.yaml_constructors = {
    tag: build
    for tag, build in yaml.SafeLoader.yaml_constructors.items()
    if tag is None
    or tag.removeprefix(_TAG) in ("null", "bool", "int", "float", "str", "seq", "map")
}


class _TypedLoader(_Loader):
    yaml_constructors = {**_Loader.yaml_constructors, f"{_TAG}float": _Loader.construct_yaml_str}


class _Dumper(yaml.SafeDumper):
    """Quotes every string that either YAML 1.1 or 1.2 would take for something else."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


for _name, _pattern, _first in _SCALARS:
    _Loader.add_implicit_resolver(_TAG + _name, re.compile(f"^(?:{_pattern})$"), _first)
    _Dumper.add_implicit_resolver(_TAG + _name, re.compile(f"^(?:{_pattern})$"), _first)
_Dumper.add_implicit_resolver(f"{_TAG}int", re.compile(r"^0o?[0-9]+$"), ["0"])


class _BlockDumper(_Dumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        """Write several lines as a block, unless only double quotes keep them intact.

        YAML reads Unicode's other line breaks as its own, and a block that ends in a blank line
        takes in any blank line that follows it.
        """
        is_fragile = re.search(r"[\x85\u2028\u2029]|(?:^|\n)\n\Z", data)
        style = '"' if is_fragile else "|" if "\n" in data else None
        return self.represent_scalar(f"{_TAG}str", data, style)


_BlockDumper.add_representer(str, _BlockDumper.represent_str)
