"""The reference lists every command, flag, key and error code, as the code has them today."""

import dataclasses
import re
from typing import get_args

import click
import pytest
import yaml
from pydantic import TypeAdapter

from docs import generate
from skillratchet.base.errors import ErrorCode
from skillratchet.cli.app import program
from skillratchet.contracts.cases import Case
from skillratchet.contracts.evaluation import Grader
from skillratchet.contracts.objective import Objective
from skillratchet.importers.documents import read_objective
from tests.support import write

PAGES = generate.pages()


def page(name):
    return (generate.REFERENCE / name).read_text("utf-8")


def yaml_blocks(name):
    return re.findall(r"```yaml\n(.*?)```", page(name), re.DOTALL)


def keys_in(text):
    """Those of the tables' rows. A row may start with its kind."""
    return set(re.findall(r"\| `([\w.\[\]]+)` (?=\|)", text))


def commands_under(group, *words):
    for name, command in group.commands.items():
        yield " ".join([*words, name]), command
        if isinstance(command, click.Group):
            yield from commands_under(command, *words, name)


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_a_generated_page_is_up_to_date(path):
    is_fresh = generate.filled(PAGES[path]) == PAGES[path]
    assert is_fresh, f"docs/reference/{path.name} is stale. Run `make docs`."


def test_only_the_marked_part_of_a_page_is_replaced():
    text = "Before\n<!-- generated: objective plateau_limit -->\nOld\n<!-- end generated -->\nAfter"
    filled = generate.filled(text)
    assert "| `plateau_limit` | integer ≥ 1 | `3` | Stop when" in filled
    assert (filled[:7], filled[-6:], "Old" in filled) == ("Before\n", "\nAfter", False)


def test_every_command_is_listed_with_an_example_and_its_flags():
    sections = dict(
        re.findall(r"^#{3,4} ([^\n]+)\n(.*?)(?=^#|\Z)", generate.commands(), re.M | re.S)
    )
    for name, command in commands_under(program):
        text = sections[name]
        assert isinstance(command, click.Group) or f"optimize-skill {name}" in text
        text += "".join(sections[t] for t in generate.SHARED_FLAGS if f"[{t.lower()}]" in text)
        for flag in command.params:
            if isinstance(flag, click.Option) and flag.name != "format" and not flag.hidden:
                assert flag.help, f"Give `{name} {flag.opts[0]}` some help."
                assert re.search(rf"{flag.opts[0]}[ ,`]", text), (name, flag.opts)


def test_every_key_of_the_objective_is_in_a_table():
    schema = Objective.model_json_schema()
    listed = keys_in(page("objective.md"))
    missing = set(schema["properties"]) - {re.split(r"[.\[]", key)[0] for key in listed}
    assert not missing, "Name each in a `generated: objective` comment of objective.md."
    for name in ("evaluation.md", "agents.md", "graders.md"):
        listed |= keys_in(page(name))
    inner = {key for model in schema["$defs"].values() for key in model.get("properties", ())}
    assert inner - {key.rpartition(".")[2] for key in listed} == set()


def test_every_key_of_a_case_is_in_a_table():
    fields = {field.name for field in dataclasses.fields(Case)}
    made_by_the_importer = {"written", "prompt", "contents", "format", "unread"}
    made_by_the_importer |= {"is_judged_apart", "owners", "sources"}
    assert fields - keys_in(page("case-files.md")) == made_by_the_importer


def test_every_error_code_is_listed():
    codes = page("output.md").partition("## Error codes")[2].partition("\n## ")[0]
    assert sorted(re.findall(r"`(\w+)`", codes)) == sorted(get_args(ErrorCode))


def test_the_example_objective_is_valid(tmp_path):
    [example] = yaml_blocks("objective.md")
    assert read_objective(write(tmp_path / "o.yaml", example)).tie_breaker.margin == 0.05


def test_the_example_graders_are_valid():
    judged, paired = map(yaml.safe_load, yaml_blocks("judges.md"))
    graders = TypeAdapter(list[Grader]).validate_python(
        [judged["evaluation"]["grader"], paired["grader"]]
    )
    assert [grader.kind for grader in graders] == ["judge", "pairwise"]


def test_the_index_links_to_every_page():
    linked = {"README.md", *re.findall(r"\]\(([\w-]+\.md)", page("README.md"))}
    assert {path.name for path in generate.REFERENCE.glob("*.md")} - linked == set()
