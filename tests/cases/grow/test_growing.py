"""The command as a whole: its size, its stops, and what it says."""

import json
import os
import shlex
import signal
import subprocess
import sys

import jsonschema
import pytest

from skillratchet import Options, Refusal
from skillratchet.cases import planner
from skillratchet.cases.grow import writer
from skillratchet.contracts.cases import MODEL_LABELLED, Case
from tests.cases.grow.garden import SEEDS, WRITER, Garden, task, tasks
from tests.nights import completion, endpoint
from tests.support import CHECKOUT, cli, cli_text, codes, refused, tree, write

BATCHES = [tasks(10 * n, 10 * n + 10) for n in range(12)]


def run(*arguments, status=0):
    found, out, err = cli_text(*arguments)
    assert found == status, out + err
    return json.loads(out)


def test_a_grown_file_is_split_and_frozen_as_it_is(garden):
    garden.replies(*BATCHES)
    before = tree(garden.skill)
    result = run(*garden.flags("--to", 40))
    jsonschema.validate(result, cli("schema", "cases-grow-output")["schema"])
    counts = [result[key] for key in ("written", "cases", "families", "calls", "shortfall")]
    assert (counts, result["dropped_by_reason"], tree(garden.skill)) == (
        [37, 40, 40, 4, 0],
        {},
        before,
    )
    assert result["detectable_gain"] == planner.provable_gain(
        [Case(f"c{n}", f"task {n}") for n in range(40)]
    )
    assert result["can_prove"].startswith("If the families are all different tasks")
    assert "37 of 40 cases (92%) are model-labelled" in result["warnings"][0]["message"]
    cases = list(garden.cases().values())
    assert [MODEL_LABELLED in case.tags for case in cases] == [False] * 3 + [True] * 37
    assert len(set(garden.prompts())) == 4
    cli("split", garden.output, "--output", garden.root / "splits")
    objective = garden.objective(garden.output, grader={"kind": "contains"})
    cli(
        *("init", "--workspace", garden.root / "ws"),
        *("--skill-root", garden.skill, "--objective", objective),
    )


def test_with_no_size_it_grows_to_the_families_that_prove_the_gain(garden):
    variant = {"input": "Can I return a sofa?", "expected": "14 days"}
    result = garden.grow([variant, *BATCHES[0]], *BATCHES[1:], to=None, gain=0.4)
    assert result.families == result.target == planner.units_needed(0.4) == result.cases - 1
    assert (result.target_unit, result.variants) == ("families", 1)
    assert result.detectable_gain <= 0.4


def test_with_no_size_and_no_cap_nothing_is_spent(garden):
    with pytest.raises(Refusal, match=f"`--gain 0.1` takes {planner.units_needed(0.1)}"):
        garden.grow(*BATCHES, to=None)
    assert garden.prompts() == []
    result = garden.grow(*BATCHES, to=None, options=Options(max_calls=1))
    assert (result.target, result.written) == (planner.units_needed(0.1), 10)


def test_a_cap_does_not_hide_that_the_replies_were_useless(garden):
    with pytest.raises(Refusal, match="--max-calls was reached, and the writer's reply held no"):
        garden.grow("Sorry.", options=Options(max_calls=2))


@pytest.mark.parametrize(
    ("answer", "told"), [("30 days", "has this very text anywhere"), ("30", "one number")]
)
def test_the_writer_is_told_how_an_answer_is_matched(tmp_path, answer, told):
    garden = Garden(tmp_path, [{"input": "How long?", "expected": answer}])
    garden.sift()
    assert told in garden.prompts()[0]


def test_the_number_of_jobs_does_not_change_the_file(garden):
    garden.grow(*BATCHES, to=35, options=Options(jobs=1))
    garden.grow(*BATCHES, to=35, output=(other := garden.root / "other.yaml"))
    assert other.read_bytes() == garden.output.read_bytes()


@pytest.mark.parametrize(
    ("last", "options", "reason", "written", "cause"),
    [
        (BATCHES[0], Options(), "writer_stalled", 10, "added no case"),
        ("I cannot.", Options(), "writer_stalled", 10, "held no case"),
        (None, Options(jobs=1), "writer_unavailable", 10, "no credit"),
        (BATCHES[1], Options(max_calls=2), "max_calls", 20, "--max-calls"),
        (BATCHES[1], Options(max_cost=2.5), "max_cost", 20, "--max-cost"),
    ],
)
def test_falling_short_keeps_what_there_is_and_says_why(
    garden, last, options, reason, written, cause
):
    result = garden.grow(BATCHES[0], last, to=100, options=options)
    assert (result.stop_reason, result.written, result.shortfall) == (reason, written, 97 - written)
    assert result.calls <= 1 + writer.PATIENCE
    assert len(garden.cases()) == 3 + written
    message = result.warnings[0].message
    assert f"{97 - written} short of 100 cases" in message
    assert cause in message


@pytest.mark.parametrize(
    ("reply", "flags", "code"),
    [("Sorry.", (), "agent_unavailable"), (BATCHES[0], ("--max-calls", 0), "budget_exhausted")],
)
def test_with_no_draft_at_all_nothing_is_written(garden, reply, flags, code):
    garden.replies(reply)
    assert run(*garden.flags("--to", 9, *flags), status=4)["error"]["code"] == code
    assert not garden.output.parent.exists()


def test_a_writer_that_only_echoes_the_seeds_is_given_up_on(garden):
    result = garden.grow(SEEDS, "Sorry.")
    assert (result.written, result.calls, result.dropped_by_reason) == (
        0,
        writer.PATIENCE,
        {"duplicate": 3},
    )
    assert "last 4 replies added no case" in result.warnings[0].message
    assert "another --writer" in result.next_step


def test_ctrl_c_writes_the_cases_so_far(garden):
    hang = "if number: import time; print(open(here / 'pipe', 'w')); time.sleep(60)\nreplies ="
    write(garden.root / "writer/writer.py", WRITER.replace("replies =", hang, 1))
    os.mkfifo(pipe := garden.root / "writer/pipe")
    garden.replies(BATCHES[0])
    command = [sys.executable, CHECKOUT / "optimize_skill.py", *garden.flags("--to", "20")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        pipe.read_bytes()
        process.send_signal(signal.SIGINT)
        error = json.load(process.stdout)["error"]
    assert (process.returncode, len(garden.cases())) == (130, 13)
    assert "7 short of 20 cases" in error["message"]


def test_a_writer_at_an_endpoint_is_retried_and_asked_for_less_when_cut_off(garden, monkeypatch):
    cut = json.loads(completion(json.dumps({"cases": BATCHES[0]})[:200])[2])
    cut["choices"][0]["finish_reason"] = "length"
    fenced = f"Here:\n```json\n{json.dumps(BATCHES[1])}\n```"
    replies = [(500, {}, "oops"), (200, {}, json.dumps(cut)), completion(fenced)]
    with endpoint(lambda request: replies.pop(0)) as (url, requests):
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        flags = {"writer": "openai:small", "judge": garden.judge(), "options": Options(jobs=1)}
        result = garden.grow(to=15, **flags)
    assert (result.written, result.calls, result.dropped_by_reason) == (12, 5, {})
    asked = [request["messages"][-1]["content"][:8] for request in requests]
    assert asked == ["Write 10", "Write 10", "Write 5 "]


def test_an_outage_keeps_the_cases_so_far(garden, monkeypatch):
    replies = [completion(json.dumps(BATCHES[0])), (429, {"Retry-After": 7200}, "slow down")]
    with endpoint(lambda request: replies.pop(0)) as (url, _):
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        result = garden.grow(to=20, writer="openai:small", judge=garden.judge())
    assert (result.stop_reason, len(garden.cases())) == ("writer_unavailable", 13)
    assert "7 short of 20 cases, because the provider's limit" in result.warnings[0].message


@pytest.mark.parametrize("name", ["-shop", "~shop"])
def test_a_printed_path_passes_for_no_flag_or_home_folder(garden, monkeypatch, name):
    garden.skill.rename(garden.root / name)
    garden.skill = f"./{name}"
    monkeypatch.chdir(garden.root)
    printed = garden.grow(BATCHES[0], to=5, output=f"./{name}.json").next_step.split("`")[1]
    words = shlex.split(printed)
    assert (words[2], words[-1]) == (f"./{name}", f"./{name}.json")


def test_a_trigger_set_stays_one(tmp_path):
    garden = Garden(tmp_path, [{"query": "Can I return a lamp?", "should_trigger": True}])
    drafts = [task(1), task(2, should_trigger=False), task(3, should_trigger=True)]
    assert f"--triggers {garden.output}`" in garden.grow(drafts, to=4).next_step
    found = [(case.should_trigger, case.expected) for case in garden.cases().values()]
    assert found == [(True, ""), (True, ""), (False, ""), (True, "")]


def test_the_writer_sees_no_test_case_and_new_cases_get_a_split(tmp_path):
    splits = ("test", "validation", "train")
    seeds = [{**seed, "split": split} for seed, split in zip(SEEDS, splits, strict=True)]
    garden = Garden(tmp_path, seeds)
    sofa = {"id": "sofa", "input": "Can I return a sofa?", "expected": "14 days", "split": "train"}
    result = garden.grow([sofa, *BATCHES[0]], BATCHES[1], to=23)
    assert "in their splits" in result.can_prove
    assert [("Can I return" in text, "Norway" in text) for text in garden.prompts()] == [
        (False, True)
    ] * 2
    cases = garden.cases()
    assert (cases["sofa"].split, cases["sofa"].family) == ("test", cases["lamp"].family)
    sizes = [sum(case.split == split for case in cases.values()) for split in splits]
    assert sizes == pytest.approx([9, 9, 5], abs=1)


def test_seeds_that_are_all_validation_grow_into_three_splits(tmp_path):
    garden = Garden(tmp_path, [{**seed, "split": "validation"} for seed in SEEDS])
    garden.grow(*BATCHES, to=40)
    splits = [case.split for case in garden.cases().values()]
    assert splits[:3] == ["validation"] * 3
    sizes = [splits.count(name) for name in ("train", "validation", "test")]
    assert sizes == pytest.approx([8, 16, 16], abs=1)


def test_check_and_start_take_it_and_a_sealed_case_is_hidden(garden, monkeypatch):
    own = [task(n, files={"data.csv": f"a\n{n}\n"}) for n in range(17)]
    garden.grow([*own[:-1], {"input": "Write a poem.", "should_trigger": False}])
    write(garden.root / "agent.py", "def answer(request): return '30 days'")
    agent = write(garden.root / "agent.json", {"kind": "python", "callable": "agent.py:answer"})
    monkeypatch.chdir(garden.root / "writer")
    flags = garden.skill, "--agent", agent, "--cases", "../out/grown.yaml"
    assert "17 of 20" in json.dumps(run("check", *flags, "--against", "none", "--trials", 1))
    workspace = run("start", *flags, "--yes")["workspace"]
    result = garden.grow(BATCHES[5], to=21, cases=garden.output, output="again.json")
    assert f"--from {workspace} --cases again.json`" in result.next_step
    manifest = json.loads((garden.root / "writer" / f"{workspace}.split.json").read_text())
    splits = {case["id"]: case["split"] for case in manifest["cases"]}
    shown = {
        name for name, case in garden.cases().items() if case.input[:20] in garden.prompts()[0]
    }
    assert ([*splits.values()].count("test"), {splits[name] for name in shown}) == (13, {"train"})
    later = run("start", *flags[:-1], "again.json", "--from", workspace, "--yes")["workspace"]
    result = garden.grow(BATCHES[6], to=22, cases="again.json", output="third.json")
    assert f"--from {later} " in result.next_step


def test_a_grown_file_grows_again(garden):
    own = [task(n, files={"data.csv": f"a,b\n{n},2\n"}) for n in range(4)]
    garden.grow(own, to=7)
    again = garden.root / "elsewhere/grown.jsonl"
    result = garden.grow([*own, *tasks(4, 8)], to=11, cases=garden.output, output=again)
    assert (result.written, result.model_labelled, result.dropped_by_reason) == (
        4,
        8,
        {"duplicate": 4},
    )
    assert list(garden.cases(again).values())[:7] == list(garden.cases().values())
    assert (again.parent / "grown-files/002/data.csv").read_text() == "a,b\n1,2\n"


MISS = {"input": "Write a poem on parcels.", "should_trigger": False, "expected": "no skill"}


def test_near_misses_are_asked_for_unless_none_is_wanted(garden):
    result = garden.grow([MISS, *BATCHES[0]], to=13)
    assert "Make 1 of them near misses" in garden.prompts()[0]
    assert (result.near_misses, garden.cases()["grown-001"].expected) == (1, "")
    result = garden.grow([MISS, *BATCHES[0]], to=13, near_misses=0, output=garden.root / "b.json")
    assert result.dropped_by_reason == {"extra_near_miss": 1}
    assert "near miss" not in garden.prompts()[0]


def test_an_endpoint_runs_a_grown_file_without_its_near_misses(garden, monkeypatch):
    garden.grow([MISS, *BATCHES[0], *BATCHES[1]], to=24)
    monkeypatch.chdir(garden.root)
    flags = garden.skill, "--agent", "openai:small", "--cases", garden.output
    with endpoint(lambda request: completion("30 days")) as (url, requests):
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        checked = run("check", *flags, "--against", "none", "--trials", 1)
        started = run("start", *flags, "--yes")
        run("evaluate", "--workspace", started["workspace"])
    assert (started["cases"], "poem" in str(requests)) == (23, False)
    assert "near_misses_left_out" in codes(started)
    assert all("20 of 23 cases" in json.dumps(result) for result in (checked, started))
    init = "init", "--workspace", garden.root / "ws", "--skill-root", garden.skill, "--objective"
    settings = {"agent": {"kind": "openai", "model": "m"}, "grader": {"kind": "contains"}}
    objective = garden.objective(garden.output, **settings)
    assert "skip_near_misses: true" in refused("invalid_cases", *init, objective)
    cli(*init, garden.objective(garden.output, skip_near_misses=True, **settings))


def test_an_authors_own_near_miss_is_not_left_out_unasked(tmp_path):
    garden = Garden(tmp_path, [*SEEDS, MISS])
    flags = "--agent", "openai:small", "--workspace", tmp_path / "ws"
    assert "needs an agent with tools" in refused("invalid_cases", "start", garden.skill, *flags)


def test_seeds_of_which_only_some_name_a_split_are_placed_by_split(tmp_path):
    garden = Garden(tmp_path, [{**SEEDS[0], "split": "test"}, *SEEDS[1:]])
    garden.grow(BATCHES[0], to=13)
    objective = garden.objective(garden.output, grader={"kind": "contains"})
    init = "--workspace", tmp_path / "ws", "--skill-root", garden.skill, "--objective", objective
    assert "let `start` or `split` place them" in refused("invalid_cases", "init", *init)
    cli("split", garden.output, "--output", tmp_path / "splits")
    assert "lamp" in garden.cases(tmp_path / "splits/test.yaml")


@pytest.mark.parametrize(
    ("flags", "code", "mend"),
    [
        ({"to": 3}, "usage_error", "counts the seeds too"),
        ({"to": 10**6}, "usage_error", "5,000"),
        ({"to": None, "gain": 0.01}, "usage_error", "larger --gain"),
        ({"writer": None}, "usage_error", "Give --writer"),
        ({"output": "grown.csv"}, "usage_error", ".yaml"),
        ({"output": "shop/evals/cases.json"}, "output_exists", "new name"),
        ({"output": "shop/evals/Cases.yaml"}, "unsafe_output", "compete"),
        ({"output": "shop/evals/evals.json"}, "unsafe_output", "compete"),
        ({"output": "shop/references/more.yaml"}, "unsafe_output", "read the answers"),
    ],
)
def test_a_bad_request_is_refused_before_any_call(garden, monkeypatch, flags, code, mend):
    monkeypatch.chdir(garden.root)
    with pytest.raises(Refusal, match=mend) as caught:
        garden.grow(BATCHES[0], **flags)
    assert (caught.value.code, garden.prompts()) == (code, [])


def test_the_view_keeps_the_writers_text_as_text(garden):
    garden.replies([{"input": "[bold]x[/nope] \x1b[2J"}, *BATCHES[0]])
    status, out, _ = cli_text(*garden.flags("--to", 9, "--format", "text"))
    assert (status, "\x1b" in out, "[bold]x[/nope]" in out) == (0, False, True)
    assert "3 seeds and 6 new cases, in 9 families" in out
