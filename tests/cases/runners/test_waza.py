"""waza's suites, tasks, graders and trigger tests."""

import pytest

from skillratchet.cases.readers.case_files import read_case_file
from tests.cases.runners.grading import only_case, passes, skill_at
from tests.support import cli, write

TRIGGERS = {
    "skill": "tea",
    "should_trigger_prompts": [{"prompt": "Brew me some oolong", "confidence": "high"}],
    "should_not_trigger_prompts": [{"prompt": "Mend my bicycle"}],
}
READ, EDIT = ("Read", {"file_path": "a.md"}), ("replace", {"file_path": "a.md"})


def task(folder, **keys):
    write(folder / "tasks/a.yaml", {"id": "a", "inputs": {"prompt": "q"}, **keys})
    return only_case(folder / "eval.yaml", {"skill": "tea", "tasks": ["tasks/*.yaml"]})


@pytest.mark.parametrize(
    ("kind", "config", "right", "wrong"),
    [
        (
            "text",
            {"contains": ["TEA"], "not_contains_cs": ["Pot"]},
            {"reply": "tea pot"},
            {"reply": "tea Pot"},
        ),
        ("text", {"regex_match": ["(?i)^tea"]}, {"reply": "Tea"}, {"reply": "a tea"}),
        (
            "code",
            {"assertions": ["len(output) > 3", "any(w in output for w in ['a', 'b'])"]},
            {"reply": "a tea"},
            {"reply": "tea"},
        ),
        (
            "code",
            {"assertions": ["re.search('T', output, re.I) and not errors"]},
            {"reply": "t"},
            {},
        ),
        (
            "file",
            {"must_exist": ["a"], "must_not_exist": ["b"]},
            {"made": {"a": ""}},
            {"made": {"a": "", "b": ""}},
        ),
        (
            "file",
            {"content_patterns": [{"path": "a", "must_not_match": ["TODO"]}]},
            {"made": {"a": "x"}},
            {},
        ),
        (
            "diff",
            {"expected_files": [{"path": "a", "contains": ["+new", "-old"]}]},
            {"made": {"a": "new"}},
            {"made": {"a": "new old"}},
        ),
        ("json_schema", {"schema": {"type": "array"}}, {"reply": "[]"}, {"reply": "{}"}),
        (
            "behavior",
            {"max_tokens": 10, "required_tools": ["view"]},
            {"calls": [READ]},
            {"calls": [READ], "tokens": 11},
        ),
        (
            "action_sequence",
            {"expected_actions": ["view", "edit"], "matching_mode": "in_order_match"},
            {"calls": [READ, READ, EDIT]},
            {"calls": [EDIT, READ]},
        ),
        (
            "action_sequence",
            {"expected_actions": ["view", "edit"], "matching_mode": "exact_match"},
            {"calls": [READ, EDIT]},
            {"calls": [READ, READ, EDIT]},
        ),
        (
            "action_sequence",
            {"expected_actions": ["view", "view"], "matching_mode": "any_order_match"},
            {"calls": [READ, EDIT, READ]},
            {"calls": [READ]},
        ),
        (
            "tool_constraint",
            {"reject_tools": [{"tool": "edit", "path_pattern": "A.MD"}]},
            {"calls": [READ]},
            {"calls": [EDIT]},
        ),
        (
            "skill_invocation",
            {"required_skills": ["tea", "pot"], "mode": "in_order"},
            {"skills": ["tea", "cup", "pot"]},
            {"skills": ["pot", "tea"]},
        ),
        (
            "skill_invocation",
            {"required_skills": ["tea"], "mode": "exact_match"},
            {"skills": ["tea"]},
            {"skills": ["tea", "cup"]},
        ),
        ("trigger", {"mode": "negative", "skill_path": "SKILL.md"}, {}, {"skills": ["tea"]}),
    ],
)
def test_a_grader_gives_wazas_verdicts(tmp_path, kind, config, right, wrong):
    case = task(tmp_path, graders=[{"type": kind, "name": "g", "config": config}])
    assert (passes(case, **right), passes(case, **wrong)) == (True, False)


def test_expectations_are_checked_in_any_letter_case(tmp_path):
    expected = {
        "output_contains": ["Minutes", "(?i)t.a"],
        "output_contains_any": ["3", "three"],
        "behavior": {"max_tool_calls": 1},
        "outcomes": [{"type": "task_completed"}],
    }
    case = task(tmp_path, expected=expected)
    assert passes(case, "TEA takes Three minutes", calls=[READ])
    assert not passes(case, "TEA takes four minutes")
    assert not passes(case, "TEA takes 3 minutes", calls=[READ, READ])


@pytest.mark.parametrize(
    "assertion",
    [
        "().__class__",
        "open('a')",
        "'{0.x}'.format(re)",
        "re.enum.sys",
        "len(transcript) > 0",
        "a =",
    ],
)
def test_an_expression_reaches_only_what_it_is_given(tmp_path, assertion):
    case = task(tmp_path, graders=[{"type": "code", "config": {"assertions": [assertion]}}])
    assert case.unsupported[0].startswith("the assertion `")


def test_a_broken_or_unknown_task_is_named_and_the_rest_are_read(tmp_path):
    write(tmp_path / "tasks/broken.yaml", "inputs: [")
    write(tmp_path / "tasks/off.yaml", {"enabled": False, "inputs": {"prompt": "q"}})
    write(tmp_path / "tasks/odd.yaml", {"inputs": {"prompt": "q"}, "graders": [{"type": "odd"}]})
    write(tmp_path / "tasks/sound.yaml", {"inputs": {"prompt": "r", "follow_up_prompts": ["s"]}})
    suite = write(tmp_path / "eval.yaml", {"tasks": ["tasks/*.yaml", "more/*.yaml"]})
    cases = {case.id: case for case in read_case_file(suite).cases}
    assert "not valid YAML" in cases["broken"].unsupported[0]
    assert cases["odd"].unsupported == ("the `odd` grader",)
    assert cases["more/*.yaml"].unsupported == ("a pattern of tasks that matches no file",)
    assert (len(cases), cases["sound"].unsupported, cases["sound"].turns) == (4, (), ("s",))


def test_a_suite_in_the_skill_runs_with_its_fixtures_and_is_kept_from_the_agent(repository, check):
    skill = skill_at(repository / "tea")
    write(skill / "fixtures/pot.txt", "fixture")
    write(skill / "grade.sh", "grep -q three\n")
    graders = [{"type": "program", "config": {"command": "bash", "args": ["grade.sh"]}}]
    task(skill, inputs={"prompt": "q", "files": [{"path": "pot.txt"}]}, graders=graders)
    write(skill / "trigger_tests.yaml", TRIGGERS)

    result, given = check(skill)

    assert ([case["id"] for case in result["cases"]], result["difference"]) == (["a"], 1)
    assert given[0]["files"] == {"pot.txt": "fixture"}
    assert not [path for each in given for path in each["all"] if path.endswith(".yaml")]
    [plan] = cli("check", skill, "--dry-run")["skills"]
    assert plan["cases"] == ["a", "trigger-1", "near-miss-1"]
