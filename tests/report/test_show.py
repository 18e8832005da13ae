"""`show`: what it prints for each kind of grader and each kind of workspace."""

import json
import shutil
import zipfile

import jsonschema
import pytest

from skillratchet import Experiment
from skillratchet.contracts.events import Judged
from skillratchet.report.exports import cases_behind, verdicts
from skillratchet.workspace.handle import Workspace
from tests.graders.test_graders import JUDGE, judge
from tests.nights import cases
from tests.support import CHECKOUT, GAIN, cli, cli_text, codes, tree, write
from tests.trials.test_suite import COMMAND, EVALUATOR

WRITER = """
import sys, time
from pathlib import Path

def answer(request):
    if request["input"] == "hang":
        time.sleep(30)
    if request["input"] == "crash":
        raise RuntimeError("Please log in")
    Path("notes.md").write_text("Refunds take 30 days.")
    Path("chart.png").write_bytes(b"\\x89PNG\\0\\0\\xff")
    lines = ["\\x1b[2J[bold]first", *(f"line {n}" for n in range(100)), "last \\u202e"]
    calls = [{"name": "Write", "input": {"path": "notes.md"}}]
    return {"output": "\\n".join(lines), "tool_calls": calls, "skills_used": ["helper"]}
"""
FEW = [row for row in cases() if row["id"].endswith("-0") and row["id"][-3] in "0123"]


def text(world, *flags):
    status, out, err = cli_text(*world.args("show", *flags, "--format", "text"))
    assert (status, err) == (0, "")
    return out


def criteria(case):
    return [(c["text"], c["met"], c["reason"]) for c in case["trials"][0]["criteria"]]


def by_id(result):
    return {case["id"]: case for case in result["cases"]}


def evaluated(make_world, rows, agent=None, **evaluation):
    world = make_world(rows=[{**row, "split": "validation"} for row in rows], **evaluation)
    write(world.root / "judge.py", JUDGE)
    if agent:
        write(world.root / "agent.py", agent)
    cli_text(*world.begin().args("evaluate"))
    return world


def test_it_names_the_command_to_run_and_then_needs_only_the_workspace(make_world):
    world = make_world(rows=FEW, trials=2).begin()
    empty = world.do("show")
    assert empty["cases"] == []
    cli(*empty["next_step"].split("`")[1].split()[1:])
    calls, moved = world.calls(), shutil.move(world.workspace, world.root.parent / "moved")
    (world.root / "cases.jsonl").unlink()
    before, result = tree(moved), cli("show", "--workspace", moved)
    jsonschema.validate(result, cli("schema", "show-output")["schema"])
    assert (world.calls(), tree(moved), result["warnings"]) == (calls, before, [])
    assert result["summary"] == "baseline failed a trial on 2 of 4 train cases."
    assert list(by_id(result)) == ["train-2-0", "train-3-0", "train-0-0", "train-1-0"]
    case = result["cases"][0]
    assert (case["input"], case["expected"]) == ("topic2 trainword0", "about topic2")
    assert [(t["trial"], t["run"], t["passed"], t["output"]) for t in case["trials"]] == [
        (1, "train", False, "no idea"),
        (2, "train", False, "no idea"),
    ]
    assert criteria(case) == [("the exact grader", False, "The work does not match.")]
    failures = Experiment(moved).show(failures=True)
    assert [case.id for case in failures.cases] == ["train-2-0", "train-3-0"]


def test_checks_files_and_tool_calls(make_world):
    checks = [
        {"kind": "file_contains", "path": "notes.md", "expected": "30 days"},
        {"kind": "tool_used", "name": "Bash"},
        {"kind": "command", "command": ["test", "-f", "chart.png"], "verdict": "exit_status"},
    ]
    world = evaluated(make_world, [{"id": "a", "input": "write", "checks": checks}], WRITER)
    [case] = world.do("show")["cases"]
    assert [met for _, met, _ in criteria(case)] == [True, False, True]
    assert criteria(case)[1][2] == "It did not call Bash. It called Write."
    [trial] = case["trials"]
    assert [(f["path"], f.get("text")) for f in trial["files"]] == [
        ("chart.png", None),
        ("notes.md", "Refunds take 30 days."),
    ]
    assert trial["tool_calls"] == [{"name": "Write", "input": {"path": "notes.md"}}]
    brief, full = text(world), text(world, "--case", "a")
    for out in (brief, full):
        assert not {"\x1b", "\u202e"} & set(out)
        for part in ("\\x1b[2J[bold]first", "last", "chart.png (added, 7 bytes, binary", "Write {"):
            assert part in out
    assert ("line 50" in brief, "92 lines cut" in brief, "line 50" in full) == (False, True, True)


def test_a_judge_and_a_program_give_their_reasons(make_world):
    grader = {"kind": "judge", "judge": judge("rubric"), "rubric": ["Right", "Short"]}
    [case] = evaluated(make_world, FEW[2:3], grader=grader).do("show")["cases"]
    assert [(name, met) for name, met, _ in criteria(case)] == [("Right", False), ("Short", True)]
    assert all(reason for _, _, reason in criteria(case))
    grader = {"kind": "command", "command": ["echo", '{"passed": false, "feedback": "Too vague"}']}
    [case] = evaluated(make_world, FEW[2:3], name="other", grader=grader).do("show")["cases"]
    assert criteria(case) == [("the command grader", False, "Too vague")]


def test_routing(make_world):
    rows = [{"id": f"{w}", "input": f"{w}", "should_trigger": w} for w in (True, False)]
    shown = by_id(evaluated(make_world, rows, WRITER).do("show"))
    assert criteria(shown["True"]) == [("the choice of skill", True, "It used helper.")]
    assert criteria(shown["False"]) == [
        ("the choice of skill", False, "It must not use helper. It used helper.")
    ]


def test_time_outs_and_errors(make_world):
    rows = [{"id": name, "input": name, "expected": "x"} for name in ("hang", "crash")]
    shown = {}
    for row in rows:
        world = evaluated(make_world, [row], WRITER, name=row["id"], timeout_s=1, retries=0)
        [shown[row["id"]]] = world.do("show", "--failures")["cases"][0]["trials"]
    assert (shown["hang"]["passed"], shown["hang"]["timed_out"]) == (False, True)
    assert shown["crash"]["passed"] is None
    assert "Please log in" in shown["crash"]["error"]


@pytest.mark.parametrize("checks", [[], [{"kind": "contains", "expected": "about"}]])
def test_a_broken_grader_leaves_the_output_and_no_verdict(make_world, checks):
    grader = {"kind": "command", "command": ["echo", "Hmm"]}
    world = evaluated(make_world, [{**FEW[0], "checks": checks}], grader=grader, retries=0)
    [trial] = world.do("show")["cases"][0]["trials"]
    assert (trial["passed"], trial["output"]) == (None, "about topic0")
    assert trial["error"].startswith("The grader gave no verdict: the grader printed no")


def test_a_run_that_was_set_aside_can_still_be_read(make_world):
    world = make_world()
    world.set(reply={"output": "Not logged in"})
    world.offer("a", "Know topic2.")
    assert world.run(status=4)["error"]["code"] == "no_signal"
    [trial] = world.do("show", "c0001", "--split", "validation")["cases"][0]["trials"]
    assert (trial["passed"], trial["output"]) == (False, "Not logged in")
    assert trial["notes"][0].startswith("It counts for nothing")


def recorded_and_shown(workspace):
    """Each verdict in the ledger's measured decisions, and the same as `show` gives it."""
    handle, recorded, shown = Workspace(workspace), {}, {}
    for event in verdicts(handle):
        if not isinstance(event, Judged):
            continue
        staged = handle.state.candidates[event.candidate_id].staged
        split = "train" if event.stage == "screen" else "validation"
        run = f"{staged.measured_as} {'screen' if split == 'train' else split}"
        for case in cases_behind(handle, event):
            for number, (_, trial) in enumerate(case.pairs(), 1):
                recorded[run, case.id, number] = trial.passed
        for case in Experiment(workspace).show(event.candidate_id, split=split).cases:
            own = (trial for trial in case.trials if trial.arm == "candidate")
            shown |= {(t.run.removesuffix(" (imported)"), case.id, t.trial): t.passed for t in own}
    return recorded, {key: shown.get(key, "absent") for key in recorded}


def test_pairwise_votes_disputes_and_rulings(make_world):
    judges = [judge("fair"), judge("first")]
    world = make_world(grader={"kind": "pairwise", "judges": judges, "question": "Which helps?"})
    write(world.root / "judge.py", JUDGE)
    world.offer("a", "Know topic2.")
    assert world.run()["stop_reason"] == "rulings_needed"
    shown = by_id(world.do("show", "baseline", "--split", "validation"))
    assert "identical" in criteria(shown["held-0-0"])[0][2]
    assert [met for _, met, _ in criteria(shown["held-2-0"])] == [False, False, True, False]
    assert "no ruling" in shown["held-2-0"]["trials"][0]["notes"][0]
    for dispute in world.do("disputes")["disputes"]:
        world.do("disputes", dispute["id"], "--winner", "b" if dispute["a"] == "no idea" else "a")
    assert world.run()["accepted_candidates"] == 1
    lost = world.do("show", "baseline", "--split", "validation", "--failures")
    assert sorted(by_id(lost)) == [f"held-2-{n}" for n in range(5)]
    assert world.do("show", "--split", "validation", "--failures")["cases"] == []


def test_an_evaluator_of_ones_own(make_world, monkeypatch):
    world = make_world(rows=FEW, agent=None, grader=None, suite={"command": COMMAND})
    write(world.root / "evaluator.py", EVALUATOR)
    world.begin().do("evaluate", "--split", "train")
    assert criteria(world.do("show")["cases"][0])[0][:2] == ("the evaluator", False)

    monkeypatch.setenv("FAULT", "crash")
    suite = {"command": COMMAND[:-1]}
    whole = make_world("whole", rows=FEW, agent=None, grader=None, suite=suite, retries=0)
    write(whole.root / "evaluator.py", EVALUATOR)
    assert (
        "No key" in whole.begin().do("evaluate", "--split", "train", status=4)["error"]["message"]
    )
    assert "No key" not in json.dumps(whole.do("show"))


def test_imported_results(lab):
    def results():
        return lab.results(GAIN, extra=lambda side, n: {"output": f"side {side} said {n}"})

    lab.init("--baseline-results", results()[1])
    lab.stage()
    assert "import" in lab.do("show", "c0001")["next_step"]
    lab.do("decide", "--candidate-id", "c0001", *results())
    result = lab.do("show", "baseline", "--case", "v000")
    assert codes(result) == ["case_text_unavailable", "imported_results", "look_recorded"]
    [case] = result["cases"]
    assert [(t["run"], t["passed"], t["output"]) for t in case["trials"]] == [
        ("baseline (imported)", False, "side 0 said 0"),
        ("c0001 validation (imported)", False, "side 0 said 0"),
    ]
    assert lab.do("show", "--case", "v000")["cases"][0]["trials"][0]["output"] == "side 1 said 0"
    out = text(lab)
    assert len(out.splitlines()) < 120
    assert "--format json has 52 more cases." in out


@pytest.mark.parametrize(
    ("archive", "name"),
    [
        *(("nights/half-finished-0.1.0", f"{n}/ws") for n in ("command", "judge", "pairwise")),
        *(("workspaces/format-1", name) for name in ("night", "pooled", "results")),
    ],
)
def test_released_workspaces_show_the_verdicts_that_they_recorded(tmp_path, archive, name):
    zipfile.ZipFile(CHECKOUT / f"tests/fixtures/{archive}.zip").extractall(tmp_path)
    recorded, shown = recorded_and_shown(tmp_path / name)
    assert recorded
    assert shown == recorded
    assert cli("audit", "--workspace", tmp_path / name)["intact"]


def test_texts_that_were_not_kept_come_from_the_frozen_file(tmp_path):
    zipfile.ZipFile(CHECKOUT / "tests/fixtures/nights/half-finished-0.1.0.zip").extractall(tmp_path)
    flags = "show", "baseline", "--workspace", tmp_path / "exact/ws", "--case", "held-2-0"
    assert cli(*flags)["cases"][0]["expected"] == "about topic2"
    shutil.copytree(tmp_path / "exact", tmp_path / "moved")
    (tmp_path / "exact/cases.jsonl").unlink()
    result = cli(*flags)
    assert (result["cases"][0]["input"], codes(result)[0]) == (None, "case_text_unavailable")
    found = cli(*flags, "--objective", tmp_path / "moved/objective.json")
    assert found["cases"][0]["expected"] == "about topic2"


def test_a_released_judges_reasons_are_read_from_its_reply(tmp_path):
    zipfile.ZipFile(CHECKOUT / "tests/fixtures/nights/half-finished-0.1.0.zip").extractall(tmp_path)
    written = json.loads((tmp_path / "judge/objective.json").read_text())
    result = cli("show", "baseline", "--workspace", tmp_path / "judge/ws", "--case", "held-2-0")
    found = criteria(result["cases"][0])
    assert [text for text, _, _ in found] == written["evaluation"]["grader"]["rubric"]
    assert (found[0][1], all(reason for _, _, reason in found)) == (False, True)
