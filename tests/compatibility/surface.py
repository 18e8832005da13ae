"""Everything that a program may rely on, as one fact a line.

A release saves what `python -m tests.compatibility.surface` prints in tests/fixtures/surface/.
"""

import dataclasses
import inspect
import json
import re
from pathlib import Path
from typing import get_args

import click
from pydantic import BaseModel

import skillratchet
from skillratchet import plugins
from skillratchet.base.errors import ErrorCode
from skillratchet.cli.app import program


def command_facts(command, words):
    yield f"command {words}"
    for parameter in command.params:
        if getattr(parameter, "hidden", False):
            continue
        traits = [parameter.param_type_name, parameter.type.name, f"nargs={parameter.nargs}"]
        traits += [
            trait
            for trait in ("required", "multiple", "is_flag")
            if getattr(parameter, trait, False)
        ]
        for name in parameter.opts + parameter.secondary_opts:
            yield f"command {words} {name}: {' '.join(traits)}"
            if isinstance(parameter.default, str | int | float):
                yield f"command {words} {name} defaults to {parameter.default!r}"
            if isinstance(parameter.type, click.Choice):
                yield from (f"command {words} {name} takes {c}" for c in parameter.type.choices)
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from command_facts(subcommand, f"{words} {name}")


def schema_facts(name):
    """Each key's path, each fixed value that it can hold, and an objective's defaults."""
    root = skillratchet.schema(name).json_schema
    waiting = [(root, "", frozenset())]
    while waiting:
        node, path, inside = waiting.pop()
        if not isinstance(node, dict) or node.get("$ref") in inside:
            continue
        if reference := node.get("$ref"):
            waiting.append((root["$defs"][reference.split("/")[-1]], path, inside | {reference}))
        yield f"schema {name} {path}".strip()
        values = [node["const"]] if "const" in node else node.get("enum", [])
        yield from (f"schema {name} {path} can be {value}" for value in values)
        if name == "objective" and "default" in node and not isinstance(node["default"], dict):
            yield f"schema {name} {path} defaults to {json.dumps(node['default'])}"
        parts = [(part, path) for key in ("anyOf", "oneOf", "allOf") for part in node.get(key, [])]
        parts += [(part, f"{path}.{key}") for key, part in node.get("properties", {}).items()]
        parts += [(node.get("items"), f"{path}[]"), (node.get("additionalProperties"), f"{path}.*")]
        waiting += [(part, place, inside) for part, place in parts]


def signature_facts(name, function, topic="python"):
    yield f"{topic} {name}()"
    for position, parameter in enumerate(inspect.signature(function).parameters.values(), 1):
        place = position if parameter.kind is parameter.POSITIONAL_OR_KEYWORD else parameter.kind
        default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
        yield f"{topic} {name}({parameter.name}{default}) at {place}"


def class_facts(name, kind):
    yield from signature_facts(name, kind.__init__)
    fields = [f.name for f in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    for member in {*dir(kind), *fields} - set(dir(Exception)):
        if member.startswith("_"):
            continue
        value = getattr(kind, member, None)
        if inspect.isfunction(value):
            yield from signature_facts(f"{name}.{member}", value)
        else:
            yield f"python {name}.{member}"


def library_facts():
    for name in skillratchet.__all__:
        value = getattr(skillratchet, name)
        yield from (class_facts if inspect.isclass(value) else signature_facts)(name, value)
    experiment = skillratchet.Experiment("never-opened")
    yield from class_facts("Experiment.field", type(experiment.field))
    yield from class_facts("Experiment.review", type(experiment.review))


def plugin_facts():
    for name in plugins.__all__:
        kind = getattr(plugins, name)
        yield f"plugin {name}"
        if not inspect.isclass(kind):
            continue
        declared = {field for base in kind.__mro__ for field in inspect.get_annotations(base)}
        for member in {*dir(kind), *declared} - set(dir(BaseModel)):
            if member.startswith("_"):
                continue
            yield f"plugin {name}.{member}"
            if inspect.isfunction(value := getattr(kind, member, None)):
                yield from signature_facts(f"{name}.{member}", value, "plugin")


def facts():
    return {
        *command_facts(program, "optimize-skill"),
        *(fact for name in skillratchet.schema().names for fact in schema_facts(name)),
        *(f"error {code}" for code in get_args(ErrorCode)),
        *library_facts(),
        *plugin_facts(),
    }


def names_in(page):
    code = re.findall(r"```.*?```|`.*?`", page.read_text(), re.S)
    return set(re.findall(r"[\w/-]+", " ".join(code)))


def documented_facts():
    """A member of a class counts only if the manual names it."""
    pages = [page for page in Path("docs").rglob("*.md") if page.name != "development.md"]
    shown = {
        "plugin": names_in(Path("docs/reference/plugins.md")),
        "python": {name for page in pages for name in names_in(page)},
    }
    for fact in facts():
        member = re.match(r"(plugin|python) [\w.]+\.(\w+)", fact)
        if not member or member[2] in shown[member[1]]:
            yield fact


if __name__ == "__main__":
    print(*sorted(documented_facts()), sep="\n")
