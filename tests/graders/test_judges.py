"""What a judge is shown, and what is kept from it."""

import json

import pytest

from skillratchet.agents.interface import AgentOutput
from skillratchet.agents.program import Program
from skillratchet.release.panel import Panelist, open_panel
from skillratchet.trials.outages import OutageError
from tests.judging import PAGE, PAIRWISE, PROGRAM, RUBRIC, Court, said
from tests.support import write

TESTS = {"name": "Bash", "input": {"command": "make test"}}
OUTCOME = "2 failed, 9 passed"
SKILL = "/home/me/.claude/skills/ledgers"
NUMBERED = "".join(f"{n:6}\t{line}\n" for n, line in enumerate(PAGE.splitlines(), 1))


@pytest.fixture
def court(tmp_path, monkeypatch):
    return Court(tmp_path, monkeypatch)


def passing(material, folder):
    return said(True) if "criteria" in material else '{"winner": "tie"}'


def shell(command):
    return {"name": "Bash", "input": {"command": command}}


def told(*steps):
    """As a coding client reports them: a call with no result has no observation."""
    return {
        "text": "Done.",
        "tool_calls": [call for call, _ in steps],
        "observations": [{"name": call["name"], "output": out} for call, out in steps if out],
        "trajectory": [{"role": "tool", **call, "output": out} for call, out in steps],
    }


@pytest.mark.parametrize(
    ("grader", "case"),
    [
        ({"kind": "contains"}, {"expected": "42"}),
        ({"kind": "numeric"}, {"expected": 42}),
        (None, {"checks": [{"kind": "regex", "expected": "4."}]}),
        (RUBRIC, {}),
    ],
)
def test_no_grader_takes_reasoning_for_the_answer(court, grader, case):
    def agent(has_skill, task):
        return "Nothing.\n<think>Or 42" if has_skill else "<think>7?</think>42"

    def judge(material, folder):
        return said("42" in material["response"])

    assert court.run(agent, judge, grader, case=case) == [(True, False)]


def test_a_check_that_names_the_tag_sees_it(court):
    case = {"checks": [{"kind": "contains", "expected": "<think>", "negate": True}]}
    replies = "Yes", "<think>Hm</think>Yes"
    assert court.run(lambda new, _: replies[new], None, None, case=case) == [(True, False)]


def test_replies_that_differ_only_in_reasoning_need_no_vote(court):
    assert court.run(lambda new, _: f"<think>{new}</think>Yes", None, PAIRWISE) == [(True, True)]


@pytest.mark.parametrize("flag", ["truncated", "timed_out"])
@pytest.mark.parametrize("grader", [RUBRIC, PAIRWISE], ids=["rubric", "pairwise"])
def test_a_reply_that_was_cut_off_is_no_verdict(court, grader, flag):
    with pytest.raises(OutageError):
        court.run(
            lambda new, _: str(new), lambda *seen: {"text": passing(*seen), flag: True}, grader
        )


@pytest.mark.parametrize("grader", [RUBRIC, PAIRWISE], ids=["rubric", "pairwise"])
def test_an_unclear_reply_is_asked_for_again_in_other_words(court, grader):
    def judge(material, folder):
        is_reminded = "no clear verdict" in court.prompts[-1]
        return passing(material, folder) + ("" if is_reminded else " Wait, no.")

    assert court.run(lambda new, _: str(new), judge, grader) == [(True, True)]
    assert len(set(court.prompts)) == 4


@pytest.mark.parametrize(
    ("case", "is_shown"),
    [({}, False), ({"input": "Give an analysis"}, True), ({"rubric": ["Analysis is sound"]}, True)],
)
def test_it_sees_an_analysis_that_the_case_asks_for(court, case, is_shown):
    reply = "<think>Hm</think><analysis>Full</analysis>Empty it."
    grader = {**RUBRIC, "rubric": []} if "rubric" in case else RUBRIC
    court.run(lambda *_: reply, passing, grader, case=case)
    assert court.shown[0]["response"] == "<analysis>Full</analysis>" * is_shown + "Empty it."


@pytest.mark.parametrize(
    ("reply", "shown"),
    [
        ("I'll use the ledgers skill for this. Following SKILL.md, it is 7.", "It is 7."),
        ("I\u2019m using the `ledgers` skill to add these up.\n\nIt is 7.", "It is 7."),
        ("Let me read SKILL.md first.\nIt is 7. I used the **Ledgers** skill.", "It is 7."),
        ("Using the ledgers skill, I found 7.", "I found 7."),
        ("It is 7 (per the skill's instructions).", "It is 7."),
        ("It is 7, as the ledgers skill says.", "It is 7."),
        ("The ledgers skill gives 7.", "The instructions gives 7."),
        ("I used the ledgers skill to get Oslo.", "I used the instructions to get Oslo."),
        ("Keeping ledgers is a skill. Practise the skill daily.\n", None),
        ("Run:\n```\ncat SKILL.md\n```", None),
    ],
)
def test_a_reply_loses_its_mentions_of_the_skill_and_none_of_its_answer(court, reply, shown):
    court.run(lambda *_: reply, passing, {**RUBRIC, "rubric": ["Follows the skill's format"]})
    assert court.shown[0]["response"] == (shown or reply)


@pytest.mark.parametrize("case", [{"input": "Fix my SKILL.md"}, {"rubric": ["Names the skill"]}])
def test_a_case_about_skills_keeps_those_mentions(court, case):
    grader = {**RUBRIC, "rubric": []} if "rubric" in case else RUBRIC
    court.run(lambda *_: "I read SKILL.md.", passing, grader, case=case)
    assert court.shown[0]["response"] == "I read SKILL.md."


@pytest.mark.parametrize(
    "work",
    [
        {"tool_calls": [TESTS], "observations": [OUTCOME]},
        {"tool_calls": ["ls", TESTS], "observations": OUTCOME},
        {"tool_calls": [TESTS], "trajectory": [{"role": "tool", "content": OUTCOME}]},
        told((shell("mkdir out"), ""), (TESTS, OUTCOME)),
        told(*[(shell("ls"), "a b " * 900)] * 500, (TESTS, "." * 90_000 + OUTCOME)),
        told((shell(f"cat {SKILL}/SKILL.md && make test"), PAGE + OUTCOME)),
    ],
    ids=["matched", "unmatched", "trajectory", "client", "long", "after a read"],
)
@pytest.mark.parametrize("grader", [RUBRIC, PAIRWISE], ids=["rubric", "pairwise"])
def test_it_sees_the_last_call_and_its_result(court, grader, work):
    court.run(lambda new, _: {**work, "text": str(new)}, passing, grader)
    shown = json.dumps(court.shown[0])
    assert ("make test" in shown, OUTCOME in shown, len(shown) < 200_000) == (True, True, True)


@pytest.mark.parametrize("rows", [30_000, 200_000])
@pytest.mark.parametrize("grader", [RUBRIC, PAIRWISE], ids=["rubric", "pairwise"])
def test_it_sees_both_ends_of_every_long_file(court, grader, rows):
    def agent(has_skill, task):
        for name in "abcdef":
            write(task.folder / name, f"top of {name}\n" + "row\n" * rows + f"end of {name}")
        return str(has_skill)

    court.run(agent, passing, grader)
    shown = json.dumps(court.shown[0])
    assert all(f"{end} of {name}" in shown for name in "abcdef" for end in ("top", "end"))


@pytest.mark.parametrize(
    "step",
    [
        ({"name": "Skill", "input": {"skill": "ledgers"}}, "Launching skill: ledgers"),
        (shell(f"sed -n '1,5p;9p' {SKILL}/SKILL.md"), PAGE),
        (shell(f"awk 'NR>1' {SKILL}/SKILL.md"), PAGE),
        ({"name": "activate_skill", "input": {"name": "ledgers"}}, PAGE),
        ({"name": "Read", "input": {"file_path": f"{SKILL}/SKILL.md"}}, NUMBERED),
        ({"name": "Read", "input": {"file_path": "skills/ledgers/scripts/add.py"}}, "pass"),
        ({"name": "read_file", "input": {"path": "SKILL.md"}}, PAGE),
        (shell("cd skills/ledgers && sed -n 1,80p SKILL.md | head"), PAGE),
        (shell(f"ls -R {SKILL}"), "SKILL.md\nscripts"),
        (shell("ls skills/"), "ledgers"),
        ({"name": "TodoWrite", "input": {"todos": ["Read the ledgers skill"]}}, "ok"),
        ({"name": "Bash", "input": "cat skills/ledgers/scripts/add.py"}, "pass"),
        ({"name": "editor", "input": {"command": "view", "path": f"{SKILL}/SKILL.md"}}, PAGE),
    ],
)
def test_a_side_that_loads_the_skill_looks_like_one_that_has_none(court, step):
    def agent(has_skill, task):
        steps = [step, (TESTS, OUTCOME)] if has_skill else [(TESTS, OUTCOME)]
        return {**told(*steps), "skills_used": ["ledgers"] if has_skill else []}

    court.run(agent, passing)
    assert court.shown[0] == court.shown[1]
    assert court.shown[0]["tool_calls"] == [{**TESTS, "result": OUTCOME}]


def test_the_rest_of_a_call_stays_without_the_skills_text_and_place(court):
    work = told(
        (shell(f"python {SKILL}/scripts/add.py in.csv"), f'File "{SKILL}/scripts/add.py": 7'),
        (shell("cat skills/ledgers/SKILL.md; rm -r data"), PAGE),
        (shell("find ."), "./in.csv\n./skills\n./skills/ledgers\n./skills/ledgers/SKILL.md"),
        (shell("cat */*/*.md notes"), PAGE + "A note"),
    )
    court.run(lambda *_: {**work, "text": f"I ran {SKILL}/scripts/add.py."}, passing)
    [shown] = [seen for seen in court.shown if "twice" not in json.dumps(seen)]
    assert shown["response"] == "I ran scripts/add.py."
    assert [(call["input"]["command"], call["result"]) for call in shown["tool_calls"]] == [
        ("python scripts/add.py in.csv", 'File "scripts/add.py": 7'),
        ("rm -r data", ""),
        ("find .", "./in.csv"),
        ("cat */*/*.md notes", "A note"),
    ]


def test_results_that_match_no_call_lose_the_skill_too(court):
    calls = [{"name": "Skill", "input": "ledgers"}, shell("mkdir out"), TESTS]
    results = ["Launching skill: ledgers\n" + PAGE, OUTCOME]
    court.run(lambda new, _: {"tool_calls": calls, "observations": results[not new :]}, passing)
    assert [shown["tool_results"] for shown in court.shown] == [[OUTCOME]] * 2


def test_a_call_that_only_speaks_of_the_skill_stays(court):
    mail = {"name": "send_mail", "input": {"text": "As SKILL.md says"}}
    court.run(lambda *_: told((mail, "Sent")), passing)
    assert court.shown[0]["tool_calls"] == [{**mail, "result": "Sent"}]


def test_a_skill_that_the_agent_writes_is_its_work(court):
    def agent(has_skill, task):
        write(task.folder / "skills/new/SKILL.md", "Be brief.")
        return told(({"name": "Read", "input": {"file_path": "skills/new/SKILL.md"}}, "Be brief."))

    court.run(agent, passing)
    for shown in court.shown:
        assert shown["files_left"] == {"skills/new/SKILL.md": "Be brief."}
        assert shown["tool_calls"][0]["result"] == "Be brief."


@pytest.mark.parametrize(
    ("grader", "held"), [(RUBRIC, ["out"]), (PAIRWISE, ["a", "a/out", "b", "b/out"])]
)
def test_its_folder_holds_the_work_and_no_skill(court, grader, held):
    def agent(has_skill, task):
        write(task.folder / "out", str(has_skill))
        if has_skill:
            write(task.skill_dir / "SKILL.md", "Changed")
        return "Saved."

    def judge(material, folder):
        listed.append(sorted(str(path.relative_to(folder)) for path in folder.rglob("*")))
        return passing(material, folder)

    listed = []
    court.run(agent, judge, grader)
    assert listed == [held] * 2
    assert "ledgers" not in json.dumps(court.shown)


def test_an_experiment_that_a_release_began_keeps_its_grading(court):
    def agent(has_skill, task):
        return {**told((TESTS, OUTCOME)), "text": "<think>Hm</think>" + "Yes. " * 99 * has_skill}

    def judge(material, folder):
        return said(False) + said("Yes" in material["response"])

    assert (court.run(agent, judge, released=True), court.calls) == ([(False, True)], 4)
    assert all(
        s["response"].startswith("<think>") and s["tool_calls"] == [TESTS] for s in court.shown
    )


@pytest.mark.parametrize(
    "first", [{"text": "<think>PASS</think>"}, {"text": "PASS", "truncated": True}]
)
def test_a_verifiers_reasoning_or_unfinished_reply_is_no_opinion(tmp_path, monkeypatch, first):
    replies = iter([first, {"text": "<think>PASS?</think>FAIL"}])
    monkeypatch.setattr(Program, "run", lambda *_: AgentOutput(**next(replies)))
    verifier = Panelist.of(write(tmp_path / "verifier.json", PROGRAM), 10)
    with open_panel(1) as runner:
        assert runner.run([verifier.ask({"input": "Is it so?"}, ["FAIL", "PASS"].index)]) == [0]
