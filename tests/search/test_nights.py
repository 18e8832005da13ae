import json
import signal
import subprocess
import sys
import time
from collections import Counter

import jsonschema
import pytest

from skillratchet.workspace.journal import only_caller
from tests.nights import AGENT, cases, completion, endpoint, idea, results
from tests.support import CHECKOUT, SKILL, cli, cli_text, codes, reseal, tree, write

pytestmark = pytest.mark.slow

STYLE = "## Style\n"


def mixed(world):
    world.offer("1-dud", "Be thorough.")
    world.offer("2-good", "Know topic2 and topic3.")
    world.offer("3-harm", "Please forget topic0.", STYLE)
    world.offer("4-good", "Know topic4 and topic5 too.", STYLE)
    return world


MIXED = [("rejected", "futility"), ("accepted", "validation")] * 2


def test_a_night_keeps_the_gains_and_leaves_the_test_alone(world):
    night = mixed(world).run()
    assert (results(night), night["stop_reason"]) == (MIXED, "candidates_exhausted")
    assert (night["accepted_candidates"], night["rejected_candidates"]) == (2, 2)
    assert night["calls"] == len(world.calls()) < 400
    best = (world.workspace / "snapshots/best/SKILL.md").read_text()
    assert ("topic3" in best, "topic5" in best, (world.skill / "SKILL.md").read_text()) == (
        True,
        True,
        SKILL,
    )
    assert not any("final" in call for call in world.calls())
    assert (world.run()["calls"], world.do("audit")["decisions_recomputed"]) == (0, 4)


def test_one_and_sixteen_jobs_decide_alike(make_world):
    def decisions(jobs):
        world = mixed(make_world(f"jobs{jobs}"))
        world.run("--jobs", jobs)
        found = [
            e["data"]["decision"] for e in world.do("ledger")["entries"] if "decision" in e["data"]
        ]
        return [(d["accepted"], d["paired_outcomes"], d["statistics"], d["checks"]) for d in found]

    assert decisions(1) == decisions(16) != []


def test_the_screen_saves_validation_and_is_no_part_of_the_plateau(make_world):
    world = make_world(objective={"plateau_limit": 1})
    night = world.night(
        idea("Be thorough.", repairs=["train-2-0"]),
        idea("Know topic2, but forget topic0.", repairs=["train-2-0"], protects=["train-0-0"]),
        idea("Know topic4 and topic5.", repairs=["train-4-0", "train-5-0"], protects=["train-0-0"]),
    )
    assert results(night) == [("rejected", "screen")] * 2 + [("accepted", "validation")]
    spent = Counter(entry["purpose"] for entry in world.journal())
    assert spent == {
        "train": 20,
        "c0001 screen": 6,
        "c0002 screen": 12,
        "c0003 screen": 6,
        "c0003 validation": 100,
    }
    assert (night["rejected_candidates"], night["experiment_status"]) == (2, "optimizing")
    assert world.do("audit")["intact"]


def test_a_lost_hard_constraint_stops_validation(make_world):
    world = make_world(
        objective={"hard_constraints": [{"metric": "regression_rate", "op": "<=", "value": 0}]}
    )
    world.offer(
        "a", "Know topic2 topic3 topic4 topic5 topic6, but forget topic0 and forget topic1."
    )
    assert results(world.run()) == [("rejected", "futility")]
    assert "regression_rate could at best be 6.0%" in world.log


def test_a_deletion_takes_the_tie_breakers_route(make_world):
    world = make_world(objective={"tie_breaker": {"metric": "package_bytes", "margin": 0.1}})
    world.offer("a", "")
    write(world.root / "ideas/a/SKILL.md", SKILL.replace("Answer in one short paragraph.\n", ""))
    write(world.root / "ideas/a.json", {"hypothesis": "Shorter", "repairs": ["train-9-0"]})
    night = world.run()
    assert (results(night), night["calls"]) == ([("accepted", "validation")], 100)


def test_a_forged_early_stop_is_caught(world):
    mixed(world).run()

    def forge(lines):
        accepted = next(line for line in lines if line["event"] == "candidate_accepted")
        accepted.update(event="candidate_rejected")
        accepted["data"].update(stage="futility")

    reseal(world.ledger, forge)
    assert "futility rule" in world.do("audit", status=3)["findings"][0]["message"]


@pytest.mark.parametrize("jobs", [1, 8])
@pytest.mark.parametrize(
    ("flag", "cap", "calls"),
    [("--max-calls", 37, 37), ("--max-cost", 9.3, 37), ("--max-minutes", 0, 0)],
)
def test_a_cap_is_never_passed_and_the_next_run_carries_on(world, jobs, flag, cap, calls):
    world.offer("a", "Know topic2 and topic3.")
    world.set(reply={"cost": 0.25})
    night = world.run(flag, cap, "--jobs", jobs)
    assert (night["stop_reason"], night["calls"], len(world.calls())) == (
        flag[2:].replace("-", "_"),
        calls,
        calls,
    )
    assert (
        ("budget_too_small" in codes(night))
        == ("too little" in world.log)
        == (flag == "--max-calls")
    )
    assert (results(world.run()), len(world.calls())) == ([("accepted", "validation")], 100)


def test_the_final_tests_calls_are_held_back(make_world):
    world = make_world(objective={"max_calls": 290})
    world.offer("a", "Know topic2 and topic3.")
    world.offer("b", "Know topic4 and topic5.", STYLE)
    night = world.run()
    assert (night["stop_reason"], night["experiment_status"], night["calls"]) == (
        "max_calls",
        "stopped",
        100,
    )
    assert world.do("finalize", "--output", world.path())["stop_reason"] == "max_calls"
    assert len(world.calls()) == world.state()["calls"] == 200


@pytest.mark.parametrize("lives_for", [0, 30, 31])
def test_a_dead_agent_exits_4_and_rejects_nothing(world, lives_for):
    world.offer("a", "Know topic2 and topic3.")
    world.set(dies_after=lives_for)
    for _ in range(4):
        assert "Please log in" in world.run(status=4)["error"]["message"]
    assert len(world.calls()) <= lives_for + 4 * 21  # 12 calls, a probe, and 4 spares for each
    assert (
        world.state()["rejected_candidates"],
        world.do("status")["candidates"][0]["status"],
    ) == (0, "staged")
    world.set()
    night = world.run()
    assert (results(night), night["calls"]) == ([("accepted", "validation")], 100 - lives_for)
    assert world.do("audit")["intact"]


@pytest.fixture
def guarded(make_world):
    """A world whose provider turns away any skill that says BANNED."""

    def respond(request):
        skill, question = (message["content"] for message in request["messages"])
        topic = question.split()[0]
        knows = topic in f"{skill} topic0 topic1"
        return (403, {}, "No") if "BANNED" in skill else completion(f"about {topic}" * knows)

    with endpoint(respond) as (url, _):
        yield make_world(agent={"kind": "openai", "model": "m", "base_url": url})


def test_a_candidate_that_alone_breaks_the_agent_is_withdrawn(guarded):
    world = guarded
    world.offer("a", "BANNED")
    world.offer("b", "Know topic2 and topic3.")
    night = world.run()
    assert results(night) == [("withdrawn", None), ("accepted", "validation")]
    assert (night["candidates"][0]["refused_attempts"], night["rejected_candidates"]) == (3, 0)


def test_candidates_whose_parent_was_replaced(world):
    world.begin()
    world.stage(files={"SKILL.md": SKILL.replace("# Helper", "# Know topic2 and topic3")})
    world.stage(files={"SKILL.md": SKILL.replace(STYLE, f"{STYLE}Know topic4 and topic5.\n")})
    world.stage(files={"SKILL.md": SKILL.replace("# Helper", "# Know topic6, on the same line")})
    night = world.run()
    assert [status for status, _ in results(night)] == [
        "accepted",
        "withdrawn",
        "withdrawn",
        "accepted",
    ]
    assert "could not be carried over" in world.log
    assert world.do("audit")["intact"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_resumes_and_repeats_no_finished_call(world, stop):
    world.offer("a", "Know topic2 and topic3.")
    world.set(sleep=0.05)
    command = [
        sys.executable,
        CHECKOUT / "optimize_skill.py",
        *world.args("run", *world.run_flags()),
    ]
    # A shell leaves SIGINT ignored in what it starts in the background, and Python inherits that.
    run = subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while len(world.calls()) < 20 and run.poll() is None:
        time.sleep(0.01)
    run.send_signal(stop)
    out, err = run.communicate()
    assert b"Traceback" not in err
    assert stop == signal.SIGKILL or (run.returncode, json.loads(out)["error"]["code"]) == (
        130,
        "interrupted",
    )
    finished = len(world.journal())
    world.set()
    night = world.run()
    assert (results(night), night["calls"]) == ([("accepted", "validation")], 100 - finished)
    assert len(world.calls()) <= 101
    assert (world.state()["calls"], world.do("audit")["intact"]) == (100, True)


def test_a_second_run_is_refused_but_other_commands_are_not(world):
    world.begin()
    with only_caller(world.workspace):
        assert world.run(status=2)["error"]["code"] == "workspace_busy"
        assert world.stage()["candidate_id"] == "c0001"


def test_thirty_nights(make_world):
    world = make_world(objective={"plateau_limit": 4})
    gains = {
        1: "Know topic2 and topic3.",
        5: "Know topic4 and topic5.",
        18: "Know topic6.",
        22: "Know topic7.",
    }
    statuses, spent = [], []
    for number in range(1, 31):
        if number == 13:
            assert (
                world.do("finalize", "--output", world.root / "shipped")["stop_reason"] == "plateau"
            )
            write(world.skill / "SKILL.md", (world.root / "shipped/SKILL.md").read_text())
        if number == 15:
            write(
                world.skill / "SKILL.md",
                (world.skill / "SKILL.md").read_text() + "Added by hand.\n",
            )
        if number == 17:
            old, world = world, world.neighbour()
            flags = "--from", old.workspace, "--skill-root", world.skill
            assert world.do("init", *flags, status=2)["error"]["code"] == "test_already_used"
            world.write_cases(cases("fresh"))
            assert world.do("init", *flags)["inherited_rejections"] == 7
        text = gains.get(number, f"Try harder, in way {2 if number == 17 else number}.")
        night = world.night(idea(text))
        statuses.append(night["experiment_status"])
        spent.append(night["calls"])
        assert ("live_skill_changed" in codes(night)) == (number in (15, 16))
        assert night["refused_proposals"] == (number == 17)
        assert night["experiment_status"] == "optimizing" or "init --from" in night["next_step"]
    assert (
        statuses
        == ["optimizing"] * 8
        + ["plateau"] * 4
        + ["finalized"] * 4
        + ["optimizing"] * 9
        + ["plateau"] * 5
    )
    assert spent[9:16] + spent[26:] == [0] * 11
    final = world.do("finalize", "--output", world.root / "again")
    assert (final["passed"], final["candidates_tried"], final["gain"]) == (True, 18, 0.2)
    assert all(
        word in tree(world.root / "again")["SKILL.md"]
        for word in (b"topic3", b"by hand", b"topic7")
    )
    assert old.do("audit")["intact"]
    assert world.do("audit")["intact"]


def test_outputs_match_their_schemas_and_have_views(world):
    world.offer("[red]x\x1b", "Know topic2 and topic3.")
    for name, *flags in (
        ("run", *world.run_flags()),
        ("evaluate",),
        ("evaluate", "--aa"),
        ("diagnose",),
        ("disputes",),
    ):
        status, out, err = cli_text(*world.args(name, *flags), "--format", "text")
        assert (status, "head " in out, "\x1b" in out + err) == (0, True, False)
        assert name != "run" or "[red]x" in out
        jsonschema.validate(world.do(name, *flags), cli("schema", f"{name}-output")["schema"])


def test_edits_that_break_the_agent_are_fed_back_and_end_the_run(guarded):
    world = guarded
    night = world.night(idea("BANNED"), *(idea(f"BANNED {n}" if n else "BANNED") for n in range(9)))
    assert (night["stop_reason"], night["refused_proposals"], len(night["candidates"])) == (
        "agent_breakages",
        1,
        5,
    )
    assert world.briefings()[1]["rejected"][0]["reasons"] == ["it broke the agent"]


def test_an_agent_that_only_hangs_is_dead_and_its_time_outs_are_not_kept(make_world):
    world = make_world(timeout_s=1)
    world.offer("a", "Know topic2 and topic3.")
    world.set(sleep=30)
    assert (
        "ran out of time"
        in world.run("--jobs", 16, "--max-calls", 16, status=4)["error"]["message"]
    )
    world.set()
    night = world.run()
    assert (results(night), night["calls"], world.do("audit")["intact"]) == (
        [("accepted", "validation")],
        100,
        True,
    )


def breaking_on(world, condition):
    write(world.root / "agent.py", AGENT.replace('"CRASH" in skill', condition))
    world.offer("a", "Know topic2 and topic3.")


def test_a_train_case_that_is_always_broken_blocks_nothing(world):
    breaking_on(world, 'request["case_id"] == "train-2-0"')
    write(world.root / "ideas/a.txt", "Two topics")
    write(world.root / "ideas/a.json", {"repairs": ["train-2"]})
    assert world.run()["refused_proposals"] == 1
    write(world.root / "ideas/a.json", {"repairs": ["train-2-0"]})
    assert [(c["hypothesis"], c["status"]) for c in world.run()["candidates"]] == [
        ("Two topics", "accepted")
    ]


def test_a_test_case_that_the_best_alone_breaks_counts_against_it(world):
    breaking_on(world, 'request["case_id"] == "final-0-0" and "topic2" in skill')
    world.run()
    final = world.do("finalize", "--output", world.path())
    assert (
        final["paired_outcomes"]["regressions"],
        final["valid_pairs"],
        world.do("audit")["intact"],
    ) == (1, 50, True)


def test_a_successor_tries_what_never_got_a_verdict(world):
    breaking_on(world, "True")
    assert "init --from" in world.run(status=4)["error"]["message"]
    write(world.root / "agent.py", AGENT)
    successor = world.neighbour()
    successor.do("init", "--from", world.workspace)
    assert results(successor.run()) == [("accepted", "validation")]


def test_a_decision_that_can_no_longer_fit_is_not_resumed(make_world):
    world = make_world(objective={"max_calls": 200})
    world.offer("a", "Know topic2 and topic3.")
    world.set(dies_after=0)
    world.run(status=4)
    world.set()
    assert [world.run()[key] for key in ("stop_reason", "calls")] == ["max_calls", 0]


def test_the_final_test_keeps_to_the_cost_cap_unless_a_flag_lifts_it(make_world):
    world = make_world(objective={"max_cost": 5})
    world.offer("a", "Know topic2 and topic3.")
    world.set(reply={"cost": 0.001})
    world.begin().do("evaluate")
    # One dear call does not make every later one look dear.
    world.set(reply={"cost": 0.5})
    world.do("evaluate", "--split", "train", "--max-calls", 1, status=4)
    world.set(reply={"cost": 0.001})
    assert results(world.run()) == [("accepted", "validation")]
    world.set(reply={"cost": 0.5})
    assert (
        world.do("finalize", "--output", world.path(), status=4)["error"]["code"]
        == "budget_exhausted"
    )
    assert world.state()["cost"] <= 5
    assert world.do("finalize", "--output", world.path(), "--max-cost", 50)["passed"]
