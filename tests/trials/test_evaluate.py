import json
import shutil

import pytest

from tests.nights import AGENT, cases, endpoint
from tests.support import cli, codes, tree, write

FIRST = "--candidate-id", "c0001"


@pytest.fixture
def staged(world):
    world.begin().stage("Know topic2 and topic3.")
    return world


def test_a_paired_run_is_interleaved_checkpointed_and_then_decided(staged):
    result = staged.do("evaluate", *FIRST, "--output", staged.root / "out")
    assert (result["calls"], result["comparison"]["paired_outcomes"]["repairs"]) == (100, 10)
    journal, best = staged.journal(), staged.state()["best_fingerprint"]
    ids = [entry["case_id"] for entry in journal]
    assert ids[0::2] == ids[1::2] != sorted(ids[0::2])
    assert 10 < sum(entry["skill_fingerprint"] == best for entry in journal[0::2]) < 40
    assert cli("compare", *result["files"])["statistics"] == result["comparison"]["statistics"]
    decision = staged.do("decide", *FIRST)
    assert (decision["accepted"], decision["evidence"], len(staged.calls())) == (
        True,
        "measured",
        100,
    )
    assert (staged.state()["calls"], staged.do("audit")["intact"]) == (100, True)


def test_aa_records_the_noise(world):
    result = world.begin().do("evaluate", "--aa", "--jobs", 2)
    assert (result["calls"], result["plan"]["noise"]["flip_rate"]) == (100, 0)
    assert world.do("ledger", "--event", "noise_recorded")["entries"]
    assert world.do("audit")["intact"]


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("cases.jsonl", "about topic9", "no idea"),
        ("cases.jsonl", '"train"', '"validation"'),
        ("agent.py", "no idea", "about topic2"),
        ("objective.json", '"exact"', '"contains"'),
    ],
)
def test_a_change_after_init_is_refused(staged, name, old, new):
    path = staged.root / name
    text = path.read_text()
    write(path, text.replace(old, new))
    assert name in staged.do("evaluate", *FIRST, status=2)["error"]["message"]
    assert staged.calls() == []
    write(path, text.replace("\n", "\r\n"))
    assert staged.do("evaluate", "--split", "train")["calls"] == 10


def test_the_workspace_and_its_objective_can_move(staged):
    moved = staged.clone("far/away/ws")
    assert moved.do("evaluate", status=2)["error"]["code"] == "file_not_found"
    assert moved.do("evaluate", "--objective", staged.objective)["calls"] == 50
    write(staged.objective, staged.objective.read_text().replace("0.03", "0.01"))
    assert (
        moved.do("evaluate", "--objective", staged.objective, status=2)["error"]["code"]
        == "objective_drift"
    )


@pytest.mark.parametrize(
    ("on_timeout", "status", "calls"), [("fail", 0, 1), ("infrastructure", 4, 2)]
)
def test_a_time_out_fails_the_task_with_no_retry(make_world, on_timeout, status, calls):
    world = make_world(rows=cases()[10:11], timeout_s=0.3, retries=1, on_timeout=on_timeout).begin()
    world.set(sleep=30)
    result = world.do("evaluate", status=status)
    assert len(world.journal()) == calls
    assert status or result["metrics"]["task_success_rate"] == 0


def test_secrets_are_removed_after_grading(make_world, monkeypatch):
    secret, token = "open-sesame-now", "ghp_" + "a1B2" * 9
    monkeypatch.setenv("SHOP_TOKEN", secret)
    world = make_world(rows=[{"id": "a", "input": "q", "expected": f"{secret} {token}"}]).begin()
    world.set(reply={"output": f"{secret} {token}", "tool_calls": [{"command": f"curl {token}"}]})
    assert world.do("evaluate")["metrics"]["task_success_rate"] == 1
    assert not any(
        word.encode() in content
        for word in (secret, token)
        for content in tree(world.workspace).values()
    )


def test_exported_ids_are_not_formulas(make_world):
    world = make_world(rows=[{"id": "=1+1", "input": "q", "expected": "a"}]).begin()
    [path] = world.do("evaluate", "--output", world.root / "out")["files"]
    assert "\n'=1+1," in (world.root / "out/run.csv").read_text()
    assert cli("plan", path, path)["noise"]["cases"] == 1


def test_a_changed_journal_is_damage(staged):
    staged.do("evaluate", *FIRST)
    path = staged.workspace / "calls.jsonl"
    write(path, path.read_text().replace('"passed":false', '"passed":true', 1))
    assert staged.do("decide", *FIRST, status=2)["error"]["code"] == "ledger_damaged"
    assert staged.do("audit", status=3)["findings"][0]["place"] == "calls.jsonl"


def test_a_transfer_run_is_recorded_and_never_promotes(make_world):
    world = make_world(objective={"requires": ["transfer"]}).begin()
    world.decide(world.stage("Know topic2 and topic3."))
    before = world.state()
    world.refused("required_evidence_missing", "finalize", "--output", world.path())
    write(world.root / "other/second.py", AGENT.replace('"topic0", ', ""))
    agent = write(world.root / "other/agent.yaml", "kind: python\ncallable: second.py:answer\n")
    assert (
        world.do("evaluate", "--transfer", agent)["comparison"]["parent_metrics"][
            "task_success_rate"
        ]
        == 0.1
    )
    assert world.state() == {**before, "calls": 200}
    write(world.root / "other/second.py", AGENT)
    assert world.do("evaluate", "--transfer", agent)["calls"] == 100
    assert world.do("finalize", "--output", world.path())["passed"]
    assert world.do("audit")["intact"]


def test_the_final_test_is_pinned_first_and_resumes(staged):
    staged.do("decide", *FIRST)
    staged.refused("output_exists", "finalize", "--output", staged.skill)
    assert not any("final" in call for call in staged.calls())
    staged.set(dies_after=130)
    output = staged.path()
    assert (
        staged.do("finalize", "--output", output, status=4)["error"]["code"] == "agent_unavailable"
    )
    assert '"claimed"' in (staged.root / "test-custody.jsonl").read_text()
    staged.refused("experiment_not_open", "stage", *staged.stage_flags())
    rows = "case_id,passed\n" + "".join(f"{case['id']},1\n" for case in cases()[60:])
    mine = write(staged.path(".csv"), rows)
    staged.refused(
        "test_already_used",
        "finalize",
        "--output",
        output,
        "--parent-results",
        mine,
        "--candidate-results",
        write(staged.path(".csv"), rows),
    )
    staged.set()
    made = staged.do("evaluate", "--final-test")
    assert (made["calls"], made["comparison"], codes(made)) == (70, None, ["final_test_opened"])
    calls = staged.calls()
    assert staged.do("finalize", "--output", output)["passed"]
    shutil.rmtree(output)
    assert codes(staged.do("finalize", "--output", output)) == ["finalize_resumed"]
    staged.refused("test_already_used", "finalize", "--output", staged.path())
    assert (staged.calls(), staged.do("audit")["intact"]) == (calls, True)


def test_diagnose_gives_five_contrasts_from_train_alone(world):
    world.begin().stage("Know topic2, and forget topic1.")
    result = world.do("diagnose", "c0001")
    groups = {
        name: ids
        for contrast in result["diagnosis"]["contrasts"]
        for name, ids in contrast["groups"].items()
    }
    assert len(result["diagnosis"]["contrasts"]) == 5
    assert [groups[name] for name in ("repaired", "preserved", "regressed")] == [
        ["train-2-0"],
        ["train-0-0"],
        ["train-1-0"],
    ]
    assert (len(groups["unresolved"]), len(groups["low_cost"]), len(groups["hard_failure"])) == (
        7,
        1,
        8,
    )
    assert result["diagnosis"]["successes"][0] == {
        "id": "train-0-0",
        "input": "topic0 trainword0",
        "expected": "about topic0",
        "output": "about topic0",
    }
    assert all(json.loads(call)[0].startswith("train") for call in world.calls())


def test_an_objective_with_no_evaluation(started):
    assert "no `evaluation`" in json.dumps(started.do("evaluate", status=2))


def test_measured_evidence_names_stored_runs_and_no_file(world):
    world.offer("a", "Please forget topic0.")
    world.offer("b", "Know topic2 and topic3.")
    world.run()
    events = [entry["data"] for entry in world.do("ledger")["entries"] if "stage" in entry["data"]]
    assert [(e["stage"], e["evidence"]["sources"]) for e in events] == [
        ("futility", []),
        ("validation", []),
    ]
    stored = {name.removeprefix("objects/").replace("/", "") for name in tree(world.workspace)}
    assert {e["evidence"][side] for e in events for side in ("parent", "candidate")} <= stored


def test_a_cases_text_is_kept_once_it_has_run_and_a_sealed_one_only_when_all_have(staged):
    def kept():
        everything = b"".join(tree(staged.workspace).values())
        return [
            name for name in ("train", "held", "final") if f"{name}word0".encode() in everything
        ]

    staged.do("decide", *FIRST)
    assert kept() == ["held"]
    staged.do("diagnose")
    staged.do("finalize", "--output", staged.path(), "--max-calls", 90, status=4)
    assert kept() == ["train", "held"]
    staged.do("finalize", "--output", staged.path())
    assert (kept(), staged.do("audit")["intact"]) == (["train", "held", "final"], True)


def test_a_cap_on_cost_that_cannot_hold_is_said_before_the_first_call(make_world, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    with endpoint(lambda request: (401, {}, "Bad key")) as (url, _):
        world = make_world(agent={"kind": "openai", "model": "m", "base_url": url}).begin()
        world.do("evaluate", "--max-cost", 1, status=4)
    assert "The openai agent may report no cost" in world.log
