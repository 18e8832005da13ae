import json
import shutil

import pytest

from skillratchet.contracts.cases import Case, LeakIndex
from skillratchet.skill.leaks import build_leak_index, leak_findings
from tests.support import OBJECTIVE, SKILL, codes, write

ANYWHERE = {"allowed_paths": ["**"]}
KEY = "AKIA" + "Q7R2M5T8W1Y4B6N3"
QUESTION = "Can I return a lamp that I bought from the outlet last spring?"


def skill(old, new):
    assert old in SKILL
    return {"SKILL.md": SKILL.replace(old, new)}


def fields(lines):
    return skill("name: helper", f"name: helper\n{lines}")


BREAKS = {
    "no frontmatter": (skill("---\nname", "name"), "frontmatter"),
    "no description": (skill("description: Answers questions about orders.\n", ""), "description"),
    "long description": (skill("Answers", "word " * 300), "1,024"),
    "bad name": (skill("name: helper", "name: My--Helper"), "lower-case"),
    "unquoted colon": (skill("Answers questions", "Use when: asked"), "line 3"),
    "unknown field": (fields("colour: red"), "under `metadata`"),
    "misspelt field": (fields("user-invokable: false"), "did you mean `user-invocable`"),
    "bad flag": (fields("user-invocable: never"), "one of true, false"),
    "bad list": (fields("allowed-tools: {Read: 1}"), "list of strings"),
    "bad hooks": (fields("hooks: ./check.sh"), "`hooks` must be a map"),
    "a fault beside a bare hint": (fields("argument-hint: [a] [b]\nlicense: a: b"), "YAML"),
    "link up to nothing": ({"references/notes.md": "[a](../gone.md)"}, "../gone.md"),
    "link back in to nothing": ({"a.md": "[a](../helper/gone.md)"}, "no file in the skill"),
    "bom": ({"SKILL.md": "\ufeff" + SKILL}, "byte-order mark"),
    "missing link": (
        skill("# Helper", "# Helper\n\nSee [more](references/more.md#top)."),
        "line 8",
    ),
    "reference link": (skill("# Helper", "# Helper\n\n![a][b]\n\n[b]: pic.png"), "pic.png"),
    "secret": ({"references/keys.md": f"\nUse {KEY}.\n"}, "keys.md, line 2"),
    "assigned secret": (
        {"setup.txt": "API_KEY=" + "f3k9Qz71" * 2 + "Lm40xTb8\n"},
        "password or key",
    ),
    "python": ({"scripts/tool.py": "def (\n"}, "line 1"),
    "shebang": ({"scripts/run": "#!/usr/bin/env python3\nif\n"}, "scripts/run"),
    "shell": ({"scripts/a.sh": "if true; then\n"}, "a.sh"),
    "json": ({"assets/a.json": "{"}, "a.json"),
}


@pytest.mark.parametrize("name", BREAKS)
def test_a_new_fault_blocks(lab, name):
    files, cause = BREAKS[name]
    lab.init(**ANYWHERE)
    message = lab.refused("package_check_failed", "stage", *lab.stage_flags(files=files))
    assert cause in message
    assert KEY not in message


@pytest.mark.parametrize("name", BREAKS)
def test_a_fault_that_was_there_only_warns(lab, name):
    files, cause = BREAKS[name]
    for path, content in files.items():
        write(lab.skill / path, content)
    assert cause in json.dumps(lab.init(**ANYWHERE)["warnings"])
    staged = lab.stage(files={path: content + "\n# more\n" for path, content in files.items()})
    assert any(code.startswith("package_") for code in codes(staged))


def test_an_old_fault_hides_no_new_one(lab):
    broken = SKILL.replace("Answers questions", "Use when: asked")
    write(lab.skill / "SKILL.md", broken)
    lab.init()
    flags = lab.stage_flags(files={"SKILL.md": broken.replace("name: helper\n", "")})
    assert "no `name`" in lab.refused("package_check_failed", "stage", *flags)


@pytest.mark.parametrize(
    "lines",
    [
        'argument-hint: "[file]"',
        "argument-hint: [file]",
        "argument-hint: <file>",
        "when_to_use: When an order is late.",
        "arguments: [order, reason]",
        "arguments: order reason",
        "disable-model-invocation: true",
        "user-invocable: No",
        "context: fork\nbackground: 0",
        "paths:\n  - orders/**",
        "shell: powershell",
    ],
)
def test_a_claude_code_field_warns_only_when_it_ends_portability(started, lines):
    staged = started.stage(files=fields(lines))
    (warning,) = staged["warnings"]
    assert "claude.ai" in warning["message"]
    assert "before this edit" not in warning["message"]
    assert started.decide(staged, *started.report(staged))["accepted"]
    assert started.stage("Be kind.")["warnings"] == []


@pytest.mark.parametrize(
    "lines",
    [
        "allowed-tools:\n  - Read\n  - Bash(git *)",
        "disallowed-tools: Write, Edit",
        "hooks:\n  Stop:\n    - hooks: [{type: command, command: ./check.sh}]",
        "model: inherit",
        "effort: high",
        "agent: Explore",
    ],
)
def test_a_field_that_changes_what_runs_is_pointed_out(lab, lines):
    own = "context: fork\nmetadata: {version: 2, tags: [shop]}"
    write(lab.skill / "SKILL.md", fields(own)["SKILL.md"])
    assert lab.init(allow_wider_grants=True)["warnings"] == []
    (warning,) = lab.stage(files=fields(f"{own}\n{lines}"))["warnings"]
    assert f"changes `{lines.split(':')[0]}`" in warning["message"]


def test_a_hint_without_quotes_warns(started):
    staged = started.stage(files=fields("argument-hint: [file] [format]"))
    assert "in quotes" in staged["warnings"][0]["message"]


@pytest.mark.parametrize(
    ("path", "target"),
    [
        ("SKILL.md", "../mail/SKILL.md#steps"),
        ("SKILL.md", "../helper-notes/"),
        ("SKILL.md", "../../docs/setup.md"),
        ("references/notes.md", "../../mail/SKILL.md"),
    ],
)
def test_a_link_out_of_the_skill_warns_once(started, path, target):
    text = (started.skill / path).read_text() + f"\nSee [this]({target}).\n"
    staged = started.stage(files={path: text})
    (warning,) = staged["warnings"]
    assert "outside the skill" in warning["message"]
    assert started.decide(staged, *started.report(staged))["accepted"]
    assert started.stage(files={path: text + "Be kind.\n"})["warnings"] == []


def test_deleting_a_file_that_is_still_named(lab):
    write(lab.skill / "SKILL.md", SKILL + "Run `scripts/tool.py`.\n")
    lab.init(**ANYWHERE)
    for gone in ("references/notes.md", "scripts/tool.py"):
        assert gone in lab.refused(
            "package_check_failed", "stage", *lab.stage_flags(files={gone: None})
        )


@pytest.mark.skipif(not shutil.which("node"), reason="JavaScript is checked only where node is")
def test_javascript(lab):
    lab.init(**ANYWHERE)
    assert lab.stage(files={"a.js": "import x from 'y';\nexport default x;\n"})["warnings"] == []
    lab.refused("package_check_failed", "stage", *lab.stage_flags(files={"a.js": "function (\n"}))


@pytest.mark.parametrize(
    "line",
    [
        "See [the site](https://example.com/a.md), [above](#style) and "
        "[mail](mailto:a@example.com).",
        "Write links as `[text](file.md)`.\n\n```\n[a](nowhere.md)\n```",
        "See [notes](../helper/references/notes.md).",
        "See [the folder](references/) and [notes](./references/notes.md?raw).",
        "Set api_key = YOUR_API_KEY_GOES_HERE_NOW or sk-xxxxxxxxxxxxxxxxxxxxxxxx.",
        "Use the task-specific-instructions-for-long-running-jobs and token: "
        "some_long_identifier_name.",
        "Connect to postgres://postgres:postgres@localhost/db.",
        "Cite as [title](URL), and send Idempotency-Key: 550e8400-e29b-41d4-a716-446655440000.",
    ],
)
def test_ordinary_text_raises_no_alarm(started, line):
    assert started.stage(line)["warnings"] == []


@pytest.fixture
def with_cases(lab):
    cases = [
        {"id": "train-1", "split": "train", "input": "Where is my parcel number seven today?"},
        {"id": "val-lamp", "split": "validation", "input": QUESTION, "expected": "30 days"},
        {
            "id": "final-9",
            "split": "test",
            "input": "Which courier delivers to the islands on public holidays in winter "
            "when the ferry is out and the airport is closed?",
            "rubric": ["The answer names the regional courier and apologises once"],
        },
    ]
    path = write(lab.root / "cases.jsonl", "\n".join(map(json.dumps, cases)))
    lab.init("--baseline-report", lab.baseline_report(), "--cases", path)
    return lab


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        (f"Example: {QUESTION.upper()}".replace(" THAT ", "\nTHAT "), "validation case's input"),
        (
            "delivers to the islands on public holidays in winter when the ferry is out and the",
            "test case's input",
        ),
        ("The answer names the regional courier, and apologises once.", "test case's rubric"),
    ],
)
def test_held_out_text_is_refused(with_cases, line, kind):
    assert kind in with_cases.refused(
        "package_check_failed", "stage", *with_cases.stage_flags(line)
    )


def test_train_text_and_short_answers_pass_and_an_id_warns(with_cases):
    assert (
        with_cases.stage("Returns take 30 days. Where is my parcel number seven today?")["warnings"]
        == []
    )
    assert codes(with_cases.stage("Mind val-lamp.")) == ["case_id_in_package"]


def test_the_workspace_holds_only_hashes_of_test_cases(with_cases):
    stored = b"".join(p.read_bytes() for p in with_cases.workspace.rglob("*") if p.is_file())
    assert OBJECTIVE["primary_metric"].encode() in stored
    assert not any(word in stored for word in (b"courier", b"final-9"))


def test_the_text_of_a_held_out_cases_checks_is_a_leak():
    answer = "Refunds for opened items take thirty days and need the original receipt too"
    criterion = "The reply names the original receipt"
    checks = {"kind": "contains", "expected": answer}, {"kind": "judge", "rubric": [criterion]}
    index = build_leak_index([Case("a", checks=checks)], [], LeakIndex())
    assert all(any(leak_findings("a.md", text, index)) for text in (answer, criterion))
