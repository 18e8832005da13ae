"""skill-creator's `evals.json`, with the forms that people give its expectations."""

import pytest

from skillratchet.cases.readers.case_files import read_case_file
from tests.support import write


@pytest.fixture
def read(tmp_path):
    def read(**keys):
        document = {"skill_name": "tidy", "evals": [{"id": 1, "prompt": "Tidy it", **keys}]}
        return read_case_file(write(tmp_path / "evals.json", document)).cases[0]

    return read


def test_sentences_stay_the_rubric(read):
    case = read(
        expected_output="A tidy note",
        assertions=["Has a title", {"text": "Names the date", "type": "contains"}],
    )
    assert (case.format, case.given, case.expected) == ("skill-creator", "Tidy it", "A tidy note")
    assert case.rubric == ("Has a title", "Names the date")
    assert (case.checks, case.unsupported) == ((), ())


@pytest.mark.parametrize(
    ("document", "kind"),
    [
        ({"evals": [{"prompt": "a"}]}, "skill-creator"),
        ('[{"prompt": "a", "expected_output": "b"}]', "skill-creator"),
        ({"evals": [{"input": "a", "expected": "b"}]}, None),
        ('[{"query": "a", "should_trigger": true}]', None),
    ],
)
def test_the_format_is_told_by_the_content(tmp_path, document, kind):
    assert read_case_file(write(tmp_path / "train.json", document)).cases[0].format == kind


@pytest.mark.parametrize(
    ("prompt", "files", "listed"),
    [
        ("Tidy it", ["evals/files/a.md", "evals\\b"], "evals/files/a.md, evals/b"),
        ("Tidy a.md", ["evals/files/a.md"], "evals/files/a.md"),
        ("Tidy data.md", ["a.md"], "a.md"),
        ("Tidy /notes/a.md", ["/notes/a.md"], "a.md"),
        ("Tidy `./evals/a.md`.", ["evals/a.md"], None),
        ("Tidy a.md.", ["../a.md"], None),
    ],
)
def test_the_agent_is_told_where_its_files_are(read, prompt, files, listed):
    case = read(prompt=prompt, files=files)
    assert case.given == (f"{prompt}\n\nInput files: {listed}" if listed else prompt)
    assert (case.input, list(case.files)) == (prompt, files)


@pytest.mark.parametrize("key", ["assertions", "checks"])
@pytest.mark.parametrize(
    ("written", "check"),
    [
        (
            {"name": "title", "description": "Has a title"},
            {"kind": "rubric", "expected": "Has a title"},
        ),
        ({"type": "llm_judge", "value": "Is calm"}, {"kind": "rubric", "expected": "Is calm"}),
        (
            {"type": "not_contains", "value": "TODO", "description": "No stubs"},
            {"kind": "contains", "expected": "TODO", "negate": True, "label": "No stubs"},
        ),
        (
            {"type": "contains-all", "values": ["a", "b"]},
            {"kind": "contains", "expected": ["a", "b"]},
        ),
        ({"type": "regex", "name": "n", "pattern": "^#"}, {"kind": "regex", "expected": "^#"}),
        (
            {"type": "file_not_exists", "path": "a"},
            {"kind": "file_exists", "path": "a", "negate": True},
        ),
        (
            {"type": "file_contains", "file": "a", "value": "b"},
            {"kind": "file_contains", "path": "a", "expected": "b"},
        ),
    ],
)
def test_an_object_whose_meaning_is_sure_is_a_check(read, key, written, check):
    case = read(**{key: [written]})
    assert (case.checks, case.unsupported) == ((check,), ())


def test_a_second_list_of_expectations_is_not_lost(read):
    case = read(
        expectations=["Is short"], assertions=["Is short", "Is kind"], expected_behavior="Asks"
    )
    assert case.rubric == ("Is short",)
    assert [check["expected"] for check in case.checks] == ["Is kind", "Asks"]


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"assertions": [{"type": "script", "text": "It builds", "command": "make"}]}, "script"),
        ({"assertions": [{"type": "contains", "value": "a", "target": "stderr"}]}, "stderr"),
        ({"assertions": [{"type": "contains", "value": "a", "path": "b.md"}]}, "b.md"),
        ({"assertions": [{"type": "not_contains", "text": "TODO"}]}, "TODO"),
        ({"assertions": [{"type": "not_contains", "values": ["a", "b"]}]}, "not_contains"),
        ({"assertions": [{"type": "file_contains", "path": "a", "pattern": "b.*"}]}, "b.*"),
        ({"assertions": [{"name": "has_title"}]}, "has_title"),
        ({"files": [{"name": "a"}]}, "`files`"),
        ({"required_files": ["a"]}, "`required_files`"),
        ({"must_pass": True}, "`must_pass`"),
    ],
)
def test_anything_else_is_named(read, keys, named):
    case = read(**keys)
    assert (case.checks, len(case.unsupported)) == ((), 1)
    assert named in case.unsupported[0]


def test_a_demand_is_a_text_only_where_its_key_says_so(read):
    case = read(must_not_contain=["a.b"], must_have=["A time"], forbidden_behaviors=["Guessing"])
    assert [(check["kind"], check["expected"], "negate" in check) for check in case.checks] == [
        ("regex", r"(?i)a\.b", True),
        ("rubric", "The response must have: A time", False),
        ("rubric", "The response does not show this: Guessing", False),
    ]
    assert (case.unsupported, case.unread) == ((), ())
