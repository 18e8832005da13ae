"""dotnet/skills' `scenarios`, and Vally's `stimuli`."""

import pytest

from skillratchet.cases.readers.case_files import read_case_file
from tests.cases.runners.grading import only_case, passes, skill_at
from tests.support import cli, write


def scenario(tmp_path, **keys):
    return only_case(tmp_path / "eval.yaml", {"scenarios": [{"name": "a", "prompt": "q", **keys}]})


def stimulus(tmp_path, suite=None, **keys):
    stimuli = [{"name": "a", "prompt": "q", **keys}]
    return only_case(tmp_path / "eval.yaml", {"stimuli": stimuli, **(suite or {})})


def grader(kind, **config):
    return {"type": kind, "config": config}


@pytest.mark.parametrize(
    ("assertion", "right", "wrong"),
    [
        ({"type": "output_contains", "value": "a.b"}, {"reply": "A.B"}, {"reply": "axb"}),
        ({"type": "output_not_contains", "value": "sk-"}, {}, {"reply": "SK-1"}),
        ({"type": "output_matches", "pattern": r"(?<n>\d) min\z"}, {"reply": "3 MIN"}, {}),
        ({"type": "output_not_matches", "pattern": "(?i)a|(?i)b"}, {}, {"reply": "B"}),
        ({"type": "exit_success"}, {}, {"reply": ""}),
        (
            {"type": "file_exists", "path": "**/*-report*.md"},
            {"made": {"a/tea-report.md": ""}},
            {"made": {"report.md": ""}},
        ),
        (
            {"type": "file_contains", "path": "*.cs", "value": "Tea"},
            {"made": {"a.cs": "", "b.cs": "Tea"}},
            {"made": {"a.cs": "tea", "in/b.cs": "Tea"}},
        ),
        ({"type": "file_not_contains", "path": "*.cs", "value": "x"}, {"made": {"a.cs": ""}}, {}),
    ],
)
def test_an_assertion_gives_its_runners_verdicts(tmp_path, assertion, right, wrong):
    case = scenario(tmp_path, assertions=[assertion])
    assert (passes(case, **right), passes(case, **wrong)) == (True, False)


@pytest.mark.parametrize("tool", ["bash", "Bash", "run_shell_command", "command_execution"])
def test_a_tool_is_known_by_any_clients_name(tmp_path, tool):
    assert passes(scenario(tmp_path, expect_tools=["bash"]), calls=[(tool, {})])
    assert not passes(scenario(tmp_path, reject_tools=["bash"]), calls=[(tool, {})])
    assert not passes(scenario(tmp_path, expect_tools=["view"]), calls=[(tool, {})])


@pytest.mark.parametrize(
    "saved",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
    ],
)
def test_a_suite_is_read_as_it_was_typed_however_it_was_saved(tmp_path, saved):
    text = """scenarios:
  - name: Café
    prompt: Which version?
    expect_activation: no
    timeout: 900
    assertions: [{type: output_contains, value: 8.10}]
    rubric:
      - Says this: it is new
"""
    case = only_case(tmp_path / "eval.yaml", saved(text))
    assert (case.id, case.should_trigger, case.timeout_s) == ("Café", False, 900)
    assert case.rubric == ("Says this: it is new",)
    assert case.checks[0]["expected"] == r"(?i)8\.10"


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"assertions": [{"type": "tastes_good"}]}, "the `tastes_good` assertion"),
        ({"assertions": [{"type": "output_contains", "text": "a"}]}, "`text` in the"),
        ({"assertions": [{"type": "output_matches", "pattern": r"\p{L}"}]}, "the pattern"),
        ({"assertions": [{"type": "output_matches", "pattern": "[[:alpha:]]"}]}, "POSIX"),
        ({"setup": {"files": [{"path": "../a", "content": "b"}]}}, "not inside"),
        ({"setup": "make"}, "`setup` written as"),
        ({"timeout": "soon"}, "not a length of time"),
    ],
)
def test_what_cannot_be_run_is_named(tmp_path, keys, cause):
    [problem] = scenario(tmp_path, **keys).unsupported
    assert cause in problem


def test_files_are_laid_out_as_its_runner_would_and_the_answers_are_not(repository, check):
    skill, tests = skill_at(repository / "plugins/kitchen/skills/tea"), repository / "tests/kitchen"
    write(tests / "tea/project/pot.txt", "copied")
    write(tests / "tea/eval.vally.yaml", "stimuli: []\n")
    write(tests / "shared.txt", "from the skill")
    files = [
        {"path": "note.txt", "content": "written"},
        {"path": "in/log.txt", "source": "../../../../tests/kitchen/shared.txt"},
    ]
    whole = {"name": "whole", "prompt": "q", "rubric": ["Gives a time"]}
    scenarios = [
        {**whole, "setup": {"copy_test_files": True, "files": files, "commands": ["touch made"]}},
        {
            **whole,
            "name": "lost",
            "prompt": "r",
            "setup": {"files": [{"path": "a", "source": "b"}]},
        },
    ]
    write(tests / "tea/eval.yaml", {"scenarios": scenarios})

    result, given = check(skill)

    assert (result["difference"], [c["id"] for c in result["left_out"]]) == (
        1,
        ["lost", "eval.vally"],
    )
    assert given[0]["files"] == {
        "in/log.txt": "from the skill",
        "made": "",
        "note.txt": "written",
        "project/pot.txt": "copied",
    }


def test_a_pattern_of_files_finds_none_of_the_skills_own(repository, check):
    skill = skill_at(repository / "tea")
    assertions = [{"type": "file_exists", "path": "**/*.md"}, {"type": "exit_success"}]
    scenarios = [{"name": "a", "prompt": "q", "assertions": assertions}]
    write(skill / "tests/eval.yaml", {"scenarios": scenarios})
    flags = check(skill, status=3)[0]
    assert flags["candidate_score"] == flags["parent_score"] == 0.5


def test_a_split_keeps_what_each_case_means(tmp_path):
    write(tmp_path / "suite/pot.txt", "tea")
    setup = {"files": [{"path": "a.txt", "source": "pot.txt"}, {"path": "b", "content": "c"}]}
    scenarios = [
        {"name": f"s{n}", "prompt": f"Brew pot {n}", "setup": setup, "reject_tools": ["bash"]}
        for n in range(9)
    ]
    scenarios.append({"name": "odd", "prompt": "q", "assertions": [{"type": "odd"}]})
    suite = write(tmp_path / "suite/eval.yaml", {"scenarios": scenarios})
    assert cli("split", suite, "--output", tmp_path / "s")["warnings"][-1]["code"] == "small_split"
    parts = (
        read_case_file(tmp_path / f"s/{name}.json") for name in ("train", "validation", "test")
    )
    assert {case for part in parts for case in part.cases} == set(read_case_file(suite).cases)
    assert (tmp_path / "s/pot.txt").read_text() == "tea"


SHELL = [("Bash", {"command": "kubectl get pods"}), ("Read", {"file_path": "a.md"})]


@pytest.mark.parametrize(
    ("graders", "right", "wrong"),
    [
        ([grader("output-matches", pattern="(?i)^TEA$")], {"reply": "tea"}, {"reply": "a tea"}),
        ([grader("output-matches", pattern="tea", negate=True)], {}, {"reply": "tea"}),
        (
            [grader("output-contains", substring="T", case_sensitive=True)],
            {"reply": "T"},
            {"reply": "t"},
        ),
        (
            [grader("file-not-matches", path="*.md", pattern="(?s)a.b")],
            {"made": {"n.md": "ab"}},
            {"made": {"n.md": "a\nb"}},
        ),
        ([grader("skill-invocation", required=["tea"])], {"skills": ["tea"]}, {}),
        ([grader("skill-invocation", disallowed=["tea"])], {}, {"skills": ["tea"]}),
        (
            [grader("tool-calls", required=[{"name": "^bash$", "command": "get pods"}])],
            {"calls": SHELL},
            {},
        ),
        (
            [grader("tool-calls", disallowed=[{"name": "view", "path": r"\.md"}])],
            {},
            {"calls": SHELL},
        ),
        (
            [grader("tool-calls", sequence=["bash", "view"])],
            {"calls": SHELL},
            {"calls": SHELL[::-1]},
        ),
        ([grader("tool-call-count", max=1)], {"calls": SHELL[:1]}, {"calls": SHELL}),
        ([grader("wall-time", max="1m30s")], {"duration_ms": 90_000}, {"duration_ms": 90_001}),
    ],
)
def test_a_vally_grader_gives_its_runners_verdicts(tmp_path, graders, right, wrong):
    case = stimulus(tmp_path, graders=graders)
    assert (passes(case, **right), passes(case, **wrong)) == (True, False)


def test_a_threshold_weighs_the_graders(tmp_path):
    scoring = {"threshold": 0.7, "weights": {"output-contains": 3}}
    graders = [grader("output-contains", substring="tea"), grader("output-matches", pattern="pot")]
    case = stimulus(tmp_path, {"scoring": scoring}, graders=graders)
    assert [passes(case, reply) for reply in ("tea pot", "tea", "pot")] == [True, True, False]


def test_turns_are_sent_in_order_and_only_the_last_can_be_graded(tmp_path):
    def graded(turn):
        graders = [{**grader("output-contains", substring="a"), "turn": turn}]
        return stimulus(tmp_path, prompt=None, turns=["one", "two"], graders=graders)

    assert (graded(1).input, graded(1).turns, graded(1).unsupported) == ("one", ("two",), ())
    assert graded(0).unsupported == ("`turn` in the `output-contains` grader",)


@pytest.mark.parametrize(("prints", "score"), [("three", 1), ("four", 0.5)])
def test_a_command_is_held_to_its_status_and_its_output(repository, check, prints, score):
    command = grader(
        "run-command", command="echo three; exit 2", expected_exit_code=2, stdout_contains=prints
    )
    graders = [command, grader("output-contains", substring="three")]
    skill = skill_at(repository / "skills/tea")
    write(
        repository / "evals/tea/eval.yaml",
        {"stimuli": [{"name": "a", "prompt": "q", "graders": graders}]},
    )
    assert check(skill, status=3 * (score < 1))[0]["candidate_score"] == score
