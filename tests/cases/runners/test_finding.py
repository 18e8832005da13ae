"""Where a skill's cases are found, and which of a shared suite's are its own."""

import pytest

from tests.cases.runners.grading import only_case, passes, skill_at
from tests.confinement import require_hiding
from tests.support import cli, codes, refused, write


def evals(name, *ids):
    cases = [
        {"id": each, "prompt": f"Ask {each}", "expectations": ["Gives a time"]} for each in ids
    ]
    return {"skill_name": name, "evals": cases}


def found(path="skills/tea"):
    return [plan["cases"] for plan in cli("check", path, "--dry-run")["skills"]]


ONE = {"skills": ["tea"], "query": "Ask a", "expected_behavior": ["Gives a time"]}


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("skills/tea/evaluations/a.json", ONE),
        ("skills/tea/evals/cases/a.yaml", ONE),
        ("skills/tea/evals/trigger_eval.json", [{"id": "a", "query": "q", "should_trigger": True}]),
        ("skills/tea/tests/evals/evals.json", evals("tea", "a")),
        ("evals/evals.json", evals("tea", "a")),
        ("evals/a.json", evals("tea", "a")),
        ("evals/tea.evals.json", evals("tea", "a")),
        ("evals/tea/evals.json", evals("tea", "a")),
        (
            "evals/suites/tea/promptfoo.yaml",
            {
                "tests": [
                    {
                        "description": "a",
                        "vars": {"prompt": "q"},
                        "assert": [{"type": "contains", "value": "tea"}],
                    }
                ]
            },
        ),
        ("testing/tea/evals/evals.json", evals("tea", "a")),
    ],
)
def test_cases_are_found_where_people_keep_them(repository, path, content):
    skill_at(repository / "skills/tea"), skill_at(repository / "skills/toast")
    write(repository / path, content)
    assert found("skills") == [["a"], []]


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("skills/tea/tests/data.json", [{"input": "1 + 1", "expected": "2"}]),
        ("skills/tea/evals/results/a.json", ONE),
        ("skills/tea/evals/grading.json", ONE),
        ("skills/tea/evals/grown.yaml", [{**ONE, "tags": ["model-labelled"]}]),
        ("skills/tea/evals/package.json", {"name": "evals"}),
        ("tests/other-plugin/tea/eval.yaml", evals("tea", "a")),
        ("evals/evals.json", evals("toast", "a")),
        ("evals/cases.json", [{"input": "q", "expected": "for the whole folder"}]),
    ],
)
def test_other_files_are_not_taken_for_them(repository, path, content):
    skill_at(repository / "skills/tea"), skill_at(repository / "skills/toast")
    write(repository / path, content)
    assert found() == [[]]


def test_a_file_that_cannot_be_read_is_left_out_by_name(repository, check):
    skill = skill_at(repository / "tea")
    write(skill / "evaluations/green.json", {**ONE, "success_criteria": ["Is brief", "Is kind"]})
    write(skill / "evaluations/black.json", '{"query": ')
    result, given = check(skill)
    assert [case["id"] for case in (*result["cases"], *result["left_out"])] == ["green", "black"]
    assert result["calls"] == 4  # one call judges all three criteria
    assert not [path for each in given for path in each["all"] if "evaluations" in path]


def test_an_experiment_takes_only_the_skills_own_cases_that_can_be_run(repository, agent):
    skill_at(repository / "skills/tea"), skill_at(repository / "skills/toast")
    suite = evals(None, "a", "b", "c", "d")
    for case, owner in zip(suite["evals"], ("tea", "tea", "tea", "toast"), strict=True):
        case["skill"] = owner
    suite["evals"][2]["setup_script"] = "make.sh"
    write(repository / "evals/evals.json", suite)

    started = cli("start", "skills/tea", "--agent", agent, "--judge", agent, "--yes")

    assert "cases_left_out" in codes(started)
    assert sum(started["splits"].values()) == 2
    assert cli("audit", "--workspace", started["workspace"])["ok"]


def test_a_trial_cannot_read_a_suite_that_lies_outside_the_skill(repository, check):
    require_hiding()
    skill = skill_at(repository / "skills/tea")
    task = write(
        repository / "tests/tea/tasks/a.yaml",
        {"id": "a", "inputs": {"prompt": "q"}, "expected": {"output_contains": ["three"]}},
    )
    write(repository / "tests/tea/eval.yaml", {"tasks": ["tasks/*.yaml"]})
    script = repository.with_name("agent") / "agent.py"
    peek = f"    assert 'three' not in subprocess.getoutput('cat {task}')\n    files = ["
    script.write_text(script.read_text().replace("    files = [", peek))
    assert check(skill)[0]["difference"] == 1


def test_a_suite_that_cannot_be_read_is_not_taken_for_none(repository):
    skill_at(repository / "skills/tea")
    write(repository / "evals/tea/eval.yaml", "scenarios: [")
    flags = "--agent", "claude", "--against", "none"
    assert "not valid YAML" in refused("invalid_cases", "check", "skills/tea", *flags)


def test_a_shared_case_that_is_for_no_skill_is_named(repository):
    skill_at(repository / "skills/tea"), skill_at(repository / "skills/toast")
    suite = evals(None, "a", "b")
    suite["evals"][0]["skill"] = "Tea"
    write(repository / "evals/evals.json", suite)
    plan = cli("check", "skills/tea", "--dry-run")
    assert (plan["skills"][0]["cases"], codes(plan)) == (["a"], ["cases_of_no_skill"])


def test_a_slip_in_the_key_of_the_input_leaves_the_case_out_by_name(repository):
    skill = skill_at(repository / "tea")
    write(skill / "evaluations/a.json", ONE)
    write(skill / "evaluations/b.json", {"promt": "Ask b", "expectations": ["Gives a time"]})
    [plan] = cli("check", skill, "--dry-run")["skills"]
    assert (plan["cases"], [case["id"] for case in plan["left_out"]]) == (["a"], ["b"])


@pytest.mark.parametrize("key", ["prompt", "query", "input"])
def test_a_ban_is_read_under_any_key_of_the_input(tmp_path, key):
    case = only_case(tmp_path / "cases.json", [{key: "q", "must_not_contain": ["Boil"]}])
    assert (passes(case, "Steep it."), passes(case, "boil it.")) == (True, False)


def test_a_module_that_a_grader_imports_is_kept_from_the_agent(repository, check):
    skill = skill_at(repository / "tea")
    write(skill / "chk/grade.sh", ". $(dirname $0)/./key.sh\ngrep -q $KEY\n")
    write(skill / "chk/key.sh", "KEY=three\n")
    command = {"kind": "command", "command": ["sh", "../chk/grade.sh"], "verdict": "exit_status"}
    write(skill / "evals/cases.json", [{"input": "q", "checks": [command]}])
    _, given = check(skill)
    assert not [path for each in given for path in each["all"] if "chk" in path]
