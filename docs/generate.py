"""Fills the generated parts of the reference from the commands and the schemas: `make docs`.

A page asks for a part with two comments, and whatever stands between them is replaced:

    <!-- generated: objective min_delta statistics -->
    <!-- end generated -->

The first word names a function in `BLOCKS`, and any others are its arguments. To change what a
part says, edit the command's help or the field's description.
"""

import inspect
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import click
from pydantic import TypeAdapter

from skillratchet.api import schemas
from skillratchet.base import limits
from skillratchet.cli import options
from skillratchet.cli.app import GROUPS, program
from skillratchet.contracts.cases import Case
from skillratchet.contracts.evaluation import CaseCheck, SuiteCommand
from skillratchet.contracts.objective import Objective
from skillratchet.contracts.outputs import WorkspaceOutput

REFERENCE = Path(__file__).resolve().parent / "reference"
BLOCK = re.compile(r"(<!-- generated: ([^>]+) -->\n).*?(<!-- end generated -->)", re.DOTALL)
KEY_COLUMNS = ("Key", "Type", "Default", "Meaning")

# The commands that each page explains.
EXPLAINED_IN = {
    "ablate.md": "ablate",
    "audit.md": "audit export",
    "cases.md": "cases",
    "check.md": "check",
    "evaluation.md": "evaluate",
    "evidence.md": "compare",
    "field.md": "field",
    "final-test.md": "finalize",
    "graders.md": "disputes",
    "nightly.md": "run",
    "objective.md": "init",
    "planning.md": "plan split",
    "portfolio.md": "portfolio",
    "report.md": "report",
    "review.md": "review",
    "show.md": "show",
    "staging.md": "stage",
    "start.md": "start",
    "statistics.md": "decide",
    "verify.md": "verify questions",
    "view.md": "view",
}
# Flags that several commands take together are listed once.
SHARED_FLAGS = {
    "Flags for the agent and cases": options.agent_and_cases,
    "Flags for calls in an experiment": options.calling,
    "Flags for other calls": options.capped,
    "Flags for reading results": options.selection,
}

Schema = dict[str, Any]
Row = Sequence[str]


def table(columns: Row, rows: Iterable[Row]) -> str:
    lines = [
        "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in row) + " |"
        for row in (columns, *rows)
    ]
    return "\n".join([lines[0], "|" + "---|" * len(columns), *lines[1:]])


def in_code(words: Iterable[object]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def link_to(heading: str, text: str) -> str:
    return f"[{text}](#{heading.lower().replace(' ', '-')})"


# Commands


def commands() -> str:
    groups = {
        title: [name for name in names if name in program.commands]
        for title, names in GROUPS.items()
    }
    contents = [
        (title, ", ".join(link_to(name, f"`{name}`") for name in names))
        for title, names in groups.items()
    ]
    parts = [table(("Job", "Commands"), contents)]
    for title, names in groups.items():
        parts.append(f"## {title}")
        for name in names:
            parts.extend(command_section([name], program.commands[name]))
    parts.append("## Shared flags")
    for title, decorator in SHARED_FLAGS.items():
        parts += [f"### {title}", flag_table(flags_added_by(decorator))]
    return "\n\n".join(parts)


def command_section(words: list[str], command: click.Command) -> Iterator[str]:
    name = " ".join(words)
    yield f"{'#' * (2 + len(words))} {name}"
    summary = " ".join((command.help or "").replace("\b", "").split())
    pages = [page for page, names in EXPLAINED_IN.items() if name in names.split()]
    yield " ".join([summary, *(f"See [{page}]({page})." for page in pages)])
    if not isinstance(command, click.Group):
        examples = inspect.cleandoc((command.epilog or "").partition("Example:")[2])
        yield f"```sh\n{examples}\n```"
        yield from parameters(name, command)
    yield from result_keys(words)
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from command_section([*words, word], subcommand)


def parameters(name: str, command: click.Command) -> Iterator[str]:
    everywhere = [*flags_added_by(options.output_format), *flags_added_by(options.workspace)]
    flags = [flag for flag in command.params if isinstance(flag, click.Option) and not flag.hidden]
    arguments = [argument for argument in command.params if isinstance(argument, click.Argument)]
    context = click.Context(command)
    usage = [argument.make_metavar(context) for argument in arguments]
    usage += [flag_usage(flag) for flag in flags if flag.required]
    sentences = [f"Usage: `{' '.join([name, *usage])}`."]
    sentences += [
        f"{argument.human_readable_name} is `{argument.default}` by default."
        for argument in arguments
        if isinstance(argument.default, str)
    ]
    shared = []
    for title, decorator in SHARED_FLAGS.items():
        group = flags_added_by(decorator)
        if not without(group, flags):
            flags = without(flags, group)
            shared.append(link_to(title, title.lower()))
    if shared:
        sentences.append(f"It also takes the {' and the '.join(shared)}.")
    yield " ".join(sentences)
    if own := without(flags, everywhere):
        yield flag_table(own)


def flags_added_by(decorator: Callable[..., Any]) -> list[click.Option]:
    command = click.command()(decorator(lambda: None))
    return [flag for flag in command.params if isinstance(flag, click.Option)]


def without(flags: list[click.Option], others: list[click.Option]) -> list[click.Option]:
    unwanted = [(other.opts, other.help) for other in others]
    return [flag for flag in flags if (flag.opts, flag.help) not in unwanted]


def flag_usage(flag: click.Option) -> str:
    names = ", ".join([*flag.opts, *flag.secondary_opts])
    if flag.is_flag:
        return names
    if isinstance(flag.type, click.Choice):
        return f"{names} {'|'.join(flag.type.choices)}"
    return f"{names} {flag.metavar or ('N' if 'integer' in flag.type.name else 'X')}"


def flag_table(flags: list[click.Option]) -> str:
    return table(
        ("Flag", "Meaning"), [(f"`{flag_usage(flag)}`", flag_help(flag)) for flag in flags]
    )


def flag_help(flag: click.Option) -> str:
    text = flag.help or ""
    if flag.show_default:
        text += f" Default: `{flag.default}`."
    if flag.multiple and "Repeatable" not in text:
        text += " Repeatable."
    return text


def result_keys(words: list[str]) -> Iterator[str]:
    name = "-".join([*words, "output"])
    if name in schemas.NAMES:
        keys = schemas.json_schema(name)["properties"]
        own = [key for key in keys if key not in WorkspaceOutput.model_fields]
        yield f"Result: {in_code(own)}."


# Keys


class Keys:
    """The rows of a table of keys, from a JSON Schema."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.definitions: dict[str, Schema] = schema.get("$defs", {})

    def rows(self, names: Iterable[str]) -> Iterator[Row]:
        """These keys of the schema, each followed by any keys inside it."""
        for name in names:
            yield from self._rows(self.schema, name, name)

    def kinds(self, name: str) -> dict[str, Schema]:
        """The built-in kinds that the key `name` of `evaluation` can have."""
        choice = self.definitions["Evaluation"]["properties"][name]
        found = {}
        for reference in self._without_null(choice)["oneOf"][0]["oneOf"]:
            model = self._resolved(reference)
            kind = model["properties"]["kind"]
            found[in_code(kind.get("enum") or [kind["const"]])] = model
        return found

    def row(self, model: Schema, name: str, path: str) -> Row:
        key = model["properties"][name]
        if name in model.get("required", []):
            default = "required"
        elif key.get("default") in (None, [], {}, ""):
            default = "none"
        else:
            default = as_written(key["default"])
        return f"`{path}`", self._type(key), default, key["description"]

    def _rows(self, model: Schema, name: str, path: str) -> Iterator[Row]:
        key = model["properties"][name]
        if "description" in key:
            yield self.row(model, name, path)
        value = self._without_null(key)
        if name in ("evaluation", "suite"):  # Each has a table of its own.
            return
        if "items" in value:
            value, path = value["items"], f"{path}[]"
        inner = self._resolved(value)
        for inner_name in inner.get("properties", {}):
            yield from self._rows(inner, inner_name, f"{path}.{inner_name}")

    def _type(self, key: Schema) -> str:
        value = self._resolved(self._without_null(key))
        if "oneOf" in value:
            is_agent = value["oneOf"][-1]["$ref"].endswith("Agent")
            return "[agent](agents.md)" if is_agent else "[grader](graders.md)"
        if "enum" in value or "const" in value:
            return in_code(value.get("enum") or [value["const"]])
        if "items" in value:
            return f"list of {self._type(value['items']).replace('object', 'objects')}"
        if value.get("type") in ("integer", "number"):
            return number_type(value)
        names = {"string": "text", "boolean": "boolean", "object": "object", None: "any"}
        return names[value.get("type")]

    def _resolved(self, value: Schema) -> Schema:
        return self.definitions[value["$ref"].rpartition("/")[2]] if "$ref" in value else value

    @staticmethod
    def _without_null(key: Schema) -> Schema:
        [value] = [value for value in key.get("anyOf", [key]) if value.get("type") != "null"]
        return dict(value)


def number_type(value: Schema) -> str:
    """With its bounds, but for the ceiling on every number."""
    signs = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
    bounds = {
        sign: f"{value[word]:,g}"
        for word, sign in signs.items()
        if word in value and abs(value[word]) < limits.MAGNITUDE
    }
    if bounds.keys() == {"≥", "≤"}:
        low, high = bounds.values()
        return f"`{low}`" if low == high else f"{value['type']}, {low} to {high}"
    return f"{value['type']} {', '.join(map(' '.join, bounds.items()))}"


def as_written(value: object) -> str:
    if isinstance(value, list):
        return in_code(value)
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def objective(*names: str) -> str:
    return table(KEY_COLUMNS, Keys(Objective.model_json_schema()).rows(names))


def evaluation() -> str:
    whole = Objective.model_json_schema()
    return described_keys({**whole, **whole["$defs"]["Evaluation"]})


def described_keys(schema: Schema) -> str:
    """A field with no description is not a key that people write."""
    names = [name for name, key in schema["properties"].items() if "description" in key]
    return table(KEY_COLUMNS, Keys(schema).rows(names))


def kinds(name: str) -> str:
    found = Keys(Objective.model_json_schema()).kinds(name)
    return table(("`kind`", "What it does"), [(k, m["description"]) for k, m in found.items()])


def settings(name: str) -> str:
    keys = Keys(Objective.model_json_schema())
    rows = [
        ("" if position else kind, *keys.row(model, key, key))
        for kind, model in keys.kinds(name).items()
        for position, key in enumerate(key for key in model["properties"] if key != "kind")
    ]
    return table(("`kind`", *KEY_COLUMNS), rows)


BLOCKS: dict[str, Callable[..., str]] = {
    "commands": commands,
    "objective": objective,
    "evaluation": evaluation,
    "kinds": kinds,
    "settings": settings,
    "suite": lambda: described_keys(SuiteCommand.model_json_schema()),
    "check": lambda: described_keys(CaseCheck.model_json_schema()),
    # The importer fills in whatever a case leaves out, even its id.
    "case": lambda: described_keys({**TypeAdapter(Case).json_schema(), "required": []}),
}


def filled(text: str) -> str:
    """The page with each of its generated parts up to date."""

    def fill(found: re.Match[str]) -> str:
        name, *arguments = found[2].split()
        return f"{found[1]}\n{BLOCKS[name](*arguments)}\n\n{found[3]}"

    return BLOCK.sub(fill, text)


def pages() -> dict[Path, str]:
    """The pages that have generated parts, as they are on disk."""
    texts = {page: page.read_text("utf-8") for page in sorted(REFERENCE.glob("*.md"))}
    return {page: text for page, text in texts.items() if BLOCK.search(text)}


def main() -> None:
    for page, text in pages().items():
        if (fresh := filled(text)) != text:
            page.write_text(fresh, "utf-8")
            print(f"Wrote {page.name}")


if __name__ == "__main__":
    main()
