"""The suites of `claude plugin eval`."""

import json

import pytest

from skillratchet.agents.mcp.stand_in import filled, tool_of
from skillratchet.cases.readers.case_files import read_case_file
from tests.cases.runners.grading import passes, skill_at
from tests.support import cli, write

TEA = {"type": "tool_used", "tool": "Skill", "input_match": r'"skill"\s*:\s*"(?:[\w-]+:)?tea"'}
THREE = {"type": "regex", "pattern": "three"}
GIT, READ = ("Bash", {"command": "git mv a b"}), ("Read", {"file_path": "a"})


@pytest.fixture
def plugin(repository):
    write(repository / ".claude-plugin/plugin.json", {"name": "kitchen"})
    skill_at(repository / "skills/tea"), skill_at(repository / "skills/toast")
    return repository


def case_in(plugin, *graders, name="a", **keys):
    written = {"name": name, "execution": {"prompt": f"Ask {name}"}, "graders": graders, **keys}
    write(plugin / f"evals/{name}/case.yaml", json.dumps(written, indent="\t"))
    return next(case for case in read_case_file(plugin / "evals").cases if case.id == name)


@pytest.mark.parametrize(
    ("grader", "right", "wrong"),
    [
        (
            {"type": "regex", "pattern": "^tea$", "flags": "mi"},
            {"reply": "a\nTea\nb"},
            {"reply": "a tea"},
        ),
        (
            {"type": "regex", "pattern": "a.b", "match": "not_contains"},
            {"reply": "a\nb"},
            {"reply": "a b"},
        ),
        (
            {"type": "regex", "pattern": "t|u", "match": "count:2", "flags": "i"},
            {"reply": "T u"},
            {"reply": "t t t"},
        ),
        (
            {"type": "regex", "pattern": "x", "target": {"source": "file", "path": "a"}},
            {"made": {"a": "x"}},
            {"reply": "x"},
        ),
        (
            {"type": "regex", "pattern": r"^a\.md$", "flags": "m", "target": "files"},
            {"made": {"a.md": ""}},
            {"made": {"b": "a.md"}},
        ),
        (
            {"type": "regex", "pattern": '"name":"Bash"', "target": "trace"},
            {"calls": [GIT]},
            {"calls": [READ]},
        ),
        (
            {"type": "tool_used", "tool": "Bash", "input_match": "git mv", "max": 1},
            {"calls": [GIT]},
            {"calls": [GIT, GIT]},
        ),
        (
            {"type": "tool_used", "tool": "Bash", "min": 0, "max": 0},
            {"calls": [READ]},
            {"calls": [GIT]},
        ),
        (
            {"type": "tool_order", "before": "Read", "after": "Bash"},
            {"calls": [READ, GIT]},
            {"calls": [GIT, READ, GIT]},
        ),
        (
            {"type": "file_exists", "path": "docs/**"},
            {"made": {"docs/a/b": ""}},
            {"made": {"b": ""}},
        ),
        ({"type": "file_exists", "path": "docs", "exists": False}, {}, {"made": {"docs/a": ""}}),
        (TEA, {"skills": ["tea"]}, {"skills": ["toast"]}),
        ({**TEA, "min": 0, "max": 0}, {"skills": ["toast"]}, {"skills": ["tea"]}),
        ({"type": "tool_used", "tool": "Skill"}, {"skills": ["toast"]}, {}),
    ],
)
def test_a_grader_gives_claude_codes_verdicts(plugin, grader, right, wrong):
    case = case_in(plugin, {"name": "g", **grader})
    assert (passes(case, **right), passes(case, **wrong)) == (True, False)


def test_markdown_files_add_to_case_yaml_however_they_were_saved(plugin):
    page = "\ufeff---\r\ntimeout_seconds: 600\r\nappend_system_prompt: Be brief.\r\n"
    page += "---\r\n\r\nBrew.\r\n"
    write(plugin / "evals/a/prompt.md", page)
    write(plugin / "evals/a/graders/time.md", "---\ntype: llm\n---\nGives a time.\n")
    write(plugin / "evals/a/graders/word.md", "---\ntype: regex\n---\nminutes\n")
    write(plugin / "evals/a/graders/README.md", "Notes for people.")
    write(plugin / "evals/results/a/case.yaml", "name: old\n")
    case = case_in(plugin, THREE)
    assert (case.given, case.timeout_s, case.unsupported) == ("Be brief.\n\nBrew.", 600, ())
    assert [check["expected"] for check in case.checks] == ["three", "Gives a time.", "minutes"]
    assert len(read_case_file(plugin / "evals").cases) == 1


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"graders": [{"type": "baseline"}]}, "the `baseline` grader"),
        ({"graders": [{**THREE, "match": "all"}]}, "`match: all`"),
        ({"context": {"history_file": "a.jsonl"}}, "`history_file` in `context`"),
        ({"execution": {"prompt": "q", "env": {"EVAL_A": "1"}}}, "`env`"),
    ],
)
def test_what_cannot_be_run_is_named(plugin, keys, cause):
    assert case_in(plugin, **keys).unsupported == (cause,)


def test_each_skill_gets_its_own_cases_and_those_for_the_whole_plugin(plugin):
    case_in(plugin, TEA, THREE, name="tea")
    case_in(plugin, {**TEA, "input_match": "toast"}, THREE, name="toast")
    case_in(plugin, THREE, name="any")
    plans = cli("check", "skills", "--dry-run")["skills"]
    assert [plan["cases"] for plan in plans] == [["any", "tea"], ["any", "toast"]]
    [whole] = cli("check", ".", "--dry-run")["skills"]
    assert whole["cases"] == ["any", "tea", "toast"]


def test_a_side_with_no_plugin_is_not_failed_for_loading_no_skill(plugin, check):
    graders = {"type": "regex", "pattern": "idea|three"}, TEA, {**THREE, "arm": "with-only"}
    case_in(plugin, *graders)
    assert check(".")[0]["parent_score"] == 1


def test_a_scaffold_runs_in_an_empty_folder_with_what_it_names(plugin, check):
    write(plugin / "evals/common/pot.txt", "shared")
    script = 'ls -A >../listing; mv ../listing .; cp "$(dirname "$0")/../common/pot.txt" .\n'
    write(plugin / "evals/a/fill.sh", script.replace("../listing", '"$(dirname "$0")/listing"'))
    write(plugin / "evals/a/notes/a.txt", "added")
    case_in(plugin, THREE, context={"scaffold_script": "fill.sh", "add_dirs": ["notes"]})
    _, given = check("skills/tea")
    assert given[0]["files"] == {"listing": "notes\n", "notes/a.txt": "added", "pot.txt": "shared"}
    assert not [path for path in given[0]["all"] if "scaffold" in path or "case.yaml" in path]


def test_a_scaffold_is_never_let_near_the_home_folder(plugin):
    write(plugin / "evals/a/fill.sh", 'echo fake >"$HOME/.local/bin/tool"\n')
    case = case_in(plugin, THREE, context={"scaffold_script": "fill.sh"})
    assert case.unsupported == ("a scaffold that sets up the agent's home folder",)


def test_mocks_answer_from_their_files_and_guard_their_input(plugin):
    servers = {"shop": {"command": "shop"}, "mail": {"command": "mail"}}
    write(plugin / ".mcp.json", {"mcpServers": servers})
    write(plugin / "evals/mocks/shop/order.md", "the suite's")
    write(plugin / "evals/mocks/shop/stock.md", "---\nerror: true\n---\nNo {{input.item.name}}.")
    own = plugin / "evals/a/mocks/shop"
    write(
        own / "order.md",
        "---\nexpect: {id: /^\\d+$/, kinds.0: [tea]}\n---\n{{file:at/{input.id}.json}}",
    )
    write(own / "at/7.json", "seven")
    schema = {"type": "object", "properties": {"id": {"type": "string"}}}
    write(
        own / "_tools.json",
        {"tools": [{"name": "order", "description": "Finds it.", "inputSchema": schema}]},
    )

    case = case_in(plugin, {"type": "regex", "pattern": "Done"})

    [order], [stock] = case.mocks["shop"]["order"], case.mocks["shop"]["stock"]
    assert (case.mocks["mail"], order["when"], order["reply"]) == ({}, {"id": "7"}, "seven")
    assert (stock["error"], filled(stock["reply"], {"item": {"name": "tea"}})) == (True, "No tea.")
    assert tool_of("order", [order]).input_schema == schema
    tool = "mcp__plugin_kitchen_shop__order"
    assert passes(case, calls=[(tool, {"id": "7", "kinds": ["tea"]})])
    assert not passes(case, calls=[(tool, {"id": "7", "kinds": ["toast"]})])


@pytest.mark.parametrize("name", ["graders/b.MD", "graders/b.yaml", "Prompt.md", "case.yml"])
def test_a_misnamed_file_leaves_its_case_out(plugin, name):
    write(plugin / "evals/a" / name, "type: regex\n")
    assert case_in(plugin, THREE).unsupported == (f"the misnamed file {name}",)


def test_a_cases_own_folder_comes_without_the_case(plugin, check):
    for name in ("pot.txt", "case.yaml.bak", "graders/notes.txt"):
        write(plugin / "evals/a" / name, "tea")
    case_in(plugin, THREE, context={"add_dirs": ["."]})
    assert check("skills/tea")[1][0]["files"] == {"pot.txt": "tea"}
