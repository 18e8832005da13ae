"""promptfoo's thresholds, routers and shared configs, and what is handed to promptfoo itself."""

import json
import os
import shutil

import pytest

from skillratchet.cases.readers.case_files import read_case_file
from tests.cases.runners.grading import SKILL, only_case, passes, skill_at
from tests.support import cli, write

STAND_IN = """#!/usr/bin/env python3
import json, pathlib, sys
config, output = (pathlib.Path(sys.argv[sys.argv.index(flag) + 1]) for flag in ("-c", "-o"))
config, results = json.loads(config.read_text()), []
for number, test in enumerate(config["tests"]):
    if "assert" in test:
        sought = pathlib.Path(test["assert"][0]["value"][7:]).read_text().split("'")[1]
        found = sought in output.with_name("reply.txt").read_text()
        results.append({"testIdx": number, "gradingResult": {"pass": found, "reason": "So."}})
    else:
        script = pathlib.Path(config["prompts"][0][7:])
        skill = (script.parent.parent / "skills/tea/SKILL.md").read_text()
        skill = skill.replace("Steep", "Brew") if "replace" in script.read_text() else skill
        results.append({"testIdx": number, "prompt": {"raw": skill + test["vars"]["ask"]}})
output.write_text(json.dumps({"results": {"results": results}}))
"""
PROMPT = """const fs = require('fs');
const skill = fs.readFileSync(__dirname + '/../skills/tea/SKILL.md', 'utf8');
module.exports = ({vars}) => skill%s + vars.ask;
"""
RULES = "".join(f"Rule {n}: warm the pot, and then wait for the water to cool.\n" for n in range(3))


@pytest.fixture(params=["stand-in", pytest.param("real", marks=pytest.mark.slow)])
def promptfoo(request, repository):
    """The stand-in is the project's own copy, which comes before any on PATH."""
    if request.param == "stand-in":
        write(repository / "evals/node_modules/.bin/promptfoo", STAND_IN).chmod(0o755)
    elif not shutil.which("promptfoo"):
        pytest.skip("promptfoo is not on PATH")  # too large to install for every run


def contains(text, **more):
    return {"type": "contains", "value": text, **more}


def test_a_total_threshold_weighs_the_assertions(tmp_path):
    assertions = [contains("a", weight=3), contains("b"), contains("c"), contains("z", weight=0)]
    case = only_case(
        tmp_path / "t.json", [{"vars": {"prompt": "q"}, "assert": assertions, "threshold": 0.8}]
    )
    assert [passes(case, reply) for reply in ("a b", "a", "b c")] == [True, False, False]


def test_a_case_that_passes_by_its_threshold_audits_clean(repository, agent):
    skill = skill_at(repository / "tea")
    assertions = [{"type": "g-eval", "value": "Gives a time", "threshold": 0.7}, contains("kettle")]
    tests = [
        {"vars": {"prompt": f"Brew {n}"}, "assert": assertions, "threshold": 0.5} for n in "ab"
    ]
    write(skill / "promptfooconfig.yaml", {"tests": tests})
    started = cli("start", skill, "--agent", agent, "--judge", agent, "--yes")
    assert started["probe"]["passed"]
    shutil.copytree(skill, repository / "edit")
    write(repository / "edit/SKILL.md", SKILL.format("tea") + "Warm the pot.\n")
    workspace = "--workspace", started["workspace"]
    cli("stage", *workspace, "--candidate-root", "edit", "--hypothesis", "It helps.")
    cli("evaluate", *workspace)
    assert cli("audit", *workspace)["ok"]


def test_a_script_grades_the_reply_through_the_users_promptfoo(repository, check, promptfoo):
    skill_at(repository / "skills/tea")
    write(repository / "evals/has.js", "module.exports = (output) => output.includes('three');\n")
    test = {
        "vars": {"prompt": "{{ '{{' }} q"},
        "assert": [{"type": "javascript", "value": "file://has.js"}],
    }
    write(repository / "evals/promptfooconfig.yaml", {"tests": [test]})
    result, _ = check("skills/tea")
    assert (result["parent_score"], result["candidate_score"]) == (0, 1)


@pytest.mark.parametrize("rewrites", [False, True])
def test_a_prompt_script_never_gives_the_agent_the_skill(repository, promptfoo, rewrites):
    write(repository / "skills/tea/SKILL.md", SKILL.format("tea") + RULES)
    write(repository / "evals/ask.js", PROMPT % (".replace('Steep', 'Brew')" * rewrites))
    tests = [{"vars": {"ask": f"Brew pot {n}."}, "assert": [contains("three")]} for n in range(2)]
    config = write(
        repository / "evals/promptfooconfig.yaml", {"prompts": ["file://ask.js"], "tests": tests}
    )
    cases = read_case_file(config).cases
    if rewrites:
        assert {case.unsupported for case in cases} == {
            ("a prompt script that works the skill's text into the prompt",)
        }
    else:
        assert [case.given for case in cases] == ["Brew pot 0.", "Brew pot 1."]


def test_without_promptfoo_only_its_cases_are_left_out(repository, monkeypatch):
    monkeypatch.setenv("PATH", os.devnull)
    skill = skill_at(repository / "tea")
    kinds = "contains", "javascript", "similar"
    tests = [
        {"description": k, "vars": {"prompt": k}, "assert": [{"type": k, "value": "tea"}]}
        for k in kinds
    ]
    write(skill / "promptfooconfig.yaml", {"tests": tests})
    [plan] = cli("check", skill, "--dry-run")["skills"]
    reasons = json.dumps(plan["left_out"])
    assert plan["cases"] == ["contains"]
    assert "needs `promptfoo`" in reasons and "the `similar` assertion" in reasons


def test_a_folder_of_test_lists_is_read_through_their_configs(repository):
    skill_at(repository / "skills/tea"), skill_at(repository / "skills/toast")
    prompts = {"prompts": ["Please: {{prompt}}"], "tests": ["file://tests/*/quality-tests.yaml"]}
    write(repository / "evals/promptfooconfig.yaml", prompts)
    for name in ("tea", "toast"):
        test = {
            "description": name,
            "vars": {"prompt": f"Make {name}"},
            "assert": [contains("three")],
        }
        write(repository / f"evals/tests/{name}/quality-tests.yaml", [test])
    routes = [
        {
            "vars": {"prompt": f"For {name}"},
            "metadata": {"type": "trigger"},
            "assert": [{"type": "equals", "value": name}],
        }
        for name in ("toast", "none")
    ]
    write(repository / "evals/tests/tea/trigger-tests.yaml", routes)

    own, other, none = read_case_file(repository / "evals/tests/tea").cases

    assert (own.given, other.expected_skill, none.should_trigger) == (
        "Please: Make tea",
        "toast",
        False,
    )
    assert [plan["runnable"] for plan in cli("check", ".", "--dry-run")["skills"]] == [3, 1]
