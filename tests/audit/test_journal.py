"""The ledger and the journal, rewritten with sound hashes so that they contradict each other."""

import json
import sys
from copy import deepcopy

import pytest

from skillratchet.audit import workspace_audit
from skillratchet.base.canonical import canonical, sha256
from skillratchet.base.version import RULES_VERSION
from skillratchet.trials.outages import NO_SIGNAL
from tests.nights import World, cases, idea
from tests.support import reseal, write

pytestmark = pytest.mark.slow

ROWS = [row for row in cases() if row["id"].endswith(("-0", "-1", "-2"))]
GOOD = "Know topic2, topic3, topic4 and topic5."
GRADER = """
import json, sys
request = json.load(sys.stdin)
right = request["output"] == request["expected"]
print(json.dumps({"passed": right, "score": 0.9 if right else 0.2}))
"""
JUDGE = """
import json, sys
material = json.loads(json.load(sys.stdin)["input"].split("\\n\\n", 1)[1])
better = "a" if material["a"].startswith("about") else "b"
print(json.dumps({"winner": "a" if material["task"] == "topic2 heldword0" else better}))
"""


def finished(root, **evaluation):
    """An acceptance, a rejection, a transfer run, a noise run and the final test."""
    world = World(root, rows=ROWS, objective={"minimum_valid_pairs": 10}, **evaluation)
    write(root / "grader.py", GRADER)
    write(root / "judge.py", JUDGE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WORLD", str(root))
        world.set(reply={"model": "small", "cost": 0.25, "tool_calls": ["read"]})
        world.begin()
        for name, line in (("1-good", GOOD), ("2-dud", "Be calm.")):
            best = (world.workspace / "snapshots/best/SKILL.md").read_text()
            staged = world.do("stage", *world.stage_flags(None, {"SKILL.md": f"{best}{line}\n"}))
            decided = world.do("decide", "--candidate-id", staged["candidate_id"])
            assert decided["accepted"] == (name == "1-good")
        write(root / "other.py", (root / "agent.py").read_text())
        other = write(root / "other.json", {"kind": "python", "callable": "other.py:answer"})
        world.do("evaluate", "--transfer", other)
        world.do("evaluate", "--aa")
        world.do("finalize", "--output", root / "shipped")
    return world


def program(name):
    return {"kind": "command", "command": [sys.executable, "-S", name]}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return finished(tmp_path_factory.mktemp("exact"))


@pytest.fixture
def books(original, tmp_path):
    return Books(original.clone(tmp_path / "ws"))


class Books:
    """A workspace's events and calls. Each call is kept with the charge that covers it."""

    def __init__(self, lab):
        self.lab = lab
        self.events = [json.loads(line) for line in lab.ledger.read_bytes().splitlines()]
        data, start = (lab.workspace / "calls.jsonl").read_bytes(), 0
        for event in self.of("calls_charged"):
            end = event["data"]["journal_bytes"]
            event["calls"], start = list(map(json.loads, data[start:end].splitlines())), end

    def of(self, kind):
        return [event for event in self.events if event["event"] == kind]

    def calls(self, purpose, **fields):
        every = (call for event in self.of("calls_charged") for call in event["calls"])
        return [c for c in every if c["purpose"] == purpose and fields.items() <= c.items()]

    def candidate_calls(self, purpose="c0001 validation", **fields):
        fingerprint = self.of("candidate_staged")[0]["data"]["candidate"]["fingerprint"]
        return self.calls(purpose, skill_fingerprint=fingerprint, **fields)

    def add_after(self, call, *more):
        [charge] = [e for e in self.of("calls_charged") if any(c is call for c in e["calls"])]
        position = charge["calls"].index(call) + 1
        charge["calls"][position:position] = more

    def change_run(self, kind, side, change):
        evidence, objects = self.of(kind)[0]["data"]["evidence"], self.lab.workspace / "objects"
        run = json.loads((objects / evidence[side][:2] / evidence[side][2:]).read_bytes())
        change(run["cases"])
        name = evidence[side] = sha256(canonical(run))
        write(objects / name[:2] / name[2:], canonical(run))

    def audit(self, status=3):
        journal, events = b"", deepcopy(self.events)
        for event in events:
            if (calls := event.pop("calls", None)) is not None:
                journal += b"".join(canonical(call) + b"\n" for call in calls)
                event["data"].update(
                    calls=sum(call["metered"] for call in calls),
                    cost=sum(call["reply"]["cost"] or 0 for call in calls),
                    journal_bytes=len(journal),
                    journal_sha256=sha256(journal),
                )
        write(self.lab.workspace / "calls.jsonl", journal)
        reseal(self.lab.ledger, lambda lines: lines.__setitem__(slice(None), events))
        return self.lab.do("audit", status=status)

    def complaints(self):
        return " ".join(finding["message"] for finding in self.audit()["findings"])


def again(call, attempt=1, **reply):
    return {
        **call,
        "attempt": attempt,
        "metered": attempt > 0 and call["metered"],
        "reply": {**call["reply"], **reply},
    }


def test_honest_books_that_are_written_again_are_intact(books):
    result = books.audit(0)
    assert "transfer_unrecorded" not in [item["code"] for item in result["disclosures"]]


@pytest.mark.parametrize("purpose", ["c0001 validation", "transfer", "noise 1", "final test"])
@pytest.mark.parametrize(
    "reply",
    [
        {"passed": False},
        {"passed": None},
        {"score": 0.5},
        {"tokens": 1.0},
        {"tokens": None},
        {"cost": 9.0},
        {"duration_ms": 99999.0},
        {"tool_calls": ["read", "write"]},
        {"error": "down"},
    ],
    ids=str,
)
def test_every_measured_result_must_be_its_calls(books, purpose, reply):
    call = next(c for c in books.candidate_calls(purpose) if c["reply"]["output"] != "no idea")
    call["reply"].update(reply)
    complaints = books.complaints()
    assert "does not bear out" in complaints
    assert "final-" not in complaints


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"agent_fingerprint": "0" * 16}, "another agent than the objective's"),
        ({"harness_fingerprint": "0" * 64}, "than `init` froze"),
        ({"skill_fingerprint": "0" * 64}, "neither it nor its parent"),
        ({"metered": False}, "left out of the count"),
        ({"attempt": 0}, "no call was made"),
        ({"key": "0" * 32}, "does not bear out"),
    ],
)
def test_calls_are_the_frozen_harnesses(books, change, cause):
    for call in books.candidate_calls():
        call.update(change)
    assert cause in books.complaints()


def test_one_arm_on_a_bigger_model(books):
    for call in books.candidate_calls():
        call["reply"]["model"] = "big"
    [finding] = books.audit()["findings"]
    assert (finding["code"], "another model" in finding["message"]) == ("journal_mismatch", True)
    assert finding["place"].startswith("calls.jsonl, line ")


def test_a_candidate_that_was_dropped_from_the_ledger(books):
    books.events = [e for e in books.events if e["data"].get("candidate_id") != "c0002"]
    books.events[-1]["data"]["candidates_tried"] = 1
    assert "c0002, which the ledger had not staged" in books.complaints()


def test_calls_after_a_candidate_was_closed(books):
    books.add_after(books.calls("transfer")[0], {**books.candidate_calls()[0], "key": "1" * 32})
    assert "after the ledger had closed it" in books.complaints()


def test_results_whose_calls_came_later(books):
    first, *_, last = books.of("calls_charged")
    last["calls"].append(first["calls"].pop())
    assert "does not bear out" in books.complaints()


@pytest.mark.parametrize("purpose", ["c0001 validation", "final test"])
@pytest.mark.parametrize(
    ("between", "cause"),
    [
        ([], "repeats a call"),
        ([{"attempt": 1, "error": "down"}], "repeats a call"),
        ([{"attempt": 0, "error": "taken back", "passed": None}], "takes back"),
    ],
)
def test_a_trial_that_was_run_again(books, purpose, between, cause):
    call = books.candidate_calls(purpose)[0]
    books.add_after(call, *(again(call, **reply) for reply in between), again(call))
    assert cause in books.complaints()


@pytest.mark.parametrize("change", [{"key": "1" * 32}, {"purpose": "validation", "key": "1" * 32}])
def test_a_second_final_test_under_another_name(books, change):
    call = books.calls("final test")[0]
    books.add_after(call, {**call, **change})
    assert "final-" not in books.complaints()


def test_a_final_test_that_was_taken_out_of_the_ledger(books):
    books.events = [e for e in books.events if e["event"] not in ("final_test_opened", "finalized")]
    assert "had not opened" in books.complaints()


def test_uncharged_calls_show_a_cut_tail(original, tmp_path, monkeypatch):
    lab = original.clone(tmp_path / "ws")
    lines = lab.ledger.read_bytes().splitlines(keepends=True)
    cut = next(n for n, line in enumerate(lines) if b"final_test_opened" in line)
    write(lab.ledger, b"".join(lines[:cut]))
    assert "had not opened" in lab.do("audit", status=3)["findings"][0]["message"]

    # The same sight is innocent if a night wrote those lines while the audit was reading.
    survey = workspace_audit._Audit._read_journal
    monkeypatch.setattr(
        workspace_audit._Audit,
        "_read_journal",
        lambda *given: write(lab.ledger, b"".join(lines)) and survey(*given),
    )
    assert lab.do("audit")["intact"]


def test_trials_that_were_run_and_left_out(books):
    for side in ("parent", "candidate"):
        books.change_run("transfer_recorded", side, lambda found: found.pop())
    assert "does not bear out its results for held-9-2" in books.complaints()


def test_a_gap_needs_a_call_that_failed_for_good(books):
    call = books.candidate_calls("noise 1", case_id="held-9-2")[0]
    failed = again(call, error="down", passed=None)
    books.add_after(call, again(call, 2))
    call.update(failed)
    assert books.audit(0)["intact"]
    for side in ("parent", "candidate"):
        books.change_run(
            "noise_recorded", side, lambda found: found[-1].update(trials={"1": {"passed": None}})
        )
    assert "results for held-9-2" in books.complaints()


def test_a_collision_with_no_skill_named(books):
    books.change_run(
        "noise_recorded",
        "parent",
        lambda run: run[0]["trials"]["1"]["values"].update(collision=1.0),
    )
    assert "results for held-0-0" in books.complaints()


@pytest.mark.parametrize(
    ("kind", "data", "cause"),
    [
        ("dispute_ruled", {"dispute": "abc", "winner": "a", "reason": None}, "no such dispute"),
        (
            "attempt_refused",
            {
                "rules": RULES_VERSION,
                "candidate_id": "c0001",
                "evidence": {"origin": "measured"},
                "gaps": 3,
            },
            "no failed call",
        ),
    ],
)
def test_an_event_that_no_call_gave_rise_to(books, kind, data, cause):
    books.events.insert(2, {**books.events[1], "event": kind, "data": data})
    assert cause in books.complaints()


def test_a_transfer_run_with_no_verdict_is_disclosed(books):
    books.events.remove(books.of("transfer_recorded")[0])
    assert "transfer_unrecorded" in [item["code"] for item in books.audit(0)["disclosures"]]


def test_a_graders_verdicts(tmp_path):
    world = finished(tmp_path, grader=program("grader.py"))
    assert world.do("audit")["intact"]
    for number, (change, cause) in enumerate(
        [
            (lambda books, call: call["reply"].update(score=0.5), "does not bear out"),
            (lambda books, call: call.update(key="1" * 32), "does not bear out"),
            (lambda books, call: call.update(agent_fingerprint="0" * 16), "another grader"),
            (lambda books, call: books.add_after(call, again(call)), "repeats a call"),
        ]
    ):
        books = Books(world.clone(f"copy{number}"))
        change(books, books.candidate_calls(role="grader")[0])
        assert cause in books.complaints()


def test_a_pairwise_winner_follows_from_the_votes(tmp_path):
    grader = {"kind": "pairwise", "judges": [program("judge.py")], "question": "Which is better?"}
    world = finished(tmp_path, grader=grader)
    assert world.do("audit")["intact"]
    books = Books(world)
    for vote in books.calls("c0001 validation", role="judge", case_id="held-3-0"):
        score = 1 - vote["reply"]["score"]
        vote["reply"].update(score=score, passed=score > 0)
    assert "results for held-3-0." in books.complaints()


def test_a_killed_night_with_gaps_and_restaged_bytes_is_intact(make_world):
    world = make_world(rows=ROWS, objective={"minimum_valid_pairs": 10}, retries=1)
    world.set(dies_after=25)
    world.night(idea(GOOD), status=4)
    # A kill leaves no charge.
    lines = world.ledger.read_bytes().splitlines(keepends=True)
    write(world.ledger, b"".join(lines[:-1]))
    assert [item["code"] for item in world.do("audit")["leftovers"]] == ["calls_uncharged"]
    world.set()
    world.do("checkout", "c0001", "--output", world.root / "same")
    world.do("withdraw", "--candidate-id", "c0001")
    world.do("stage", "--candidate-root", world.root / "same", "--hypothesis", "Once more")
    assert world.do("decide", "--candidate-id", "c0002")["accepted"]
    assert {call["purpose"] for call in world.journal()} == {
        "train",
        "c0001 validation",
        "c0001 probe",
        "outage",
    }
    assert world.do("audit")["intact"]


@pytest.mark.parametrize("claim", [{}, {"loaded_skill": False}])
def test_one_result_cannot_be_drawn_again_as_if_its_run_had_no_signal(books, claim):
    for call in books.calls("c0001 validation"):
        call["reply"]["loaded_skill"] = True
    failure = next(c for c in reversed(books.candidate_calls()) if not c["reply"]["passed"])
    failure["reply"].update(claim)
    books.add_after(failure, again(failure, 0, error=NO_SIGNAL), again(failure))
    assert "takes back a result that had its grade" in books.complaints()


@pytest.mark.parametrize("forgery", ["a check failed", "no check was called", "another program"])
def test_an_overall_pass_rests_on_the_calls_for_its_checks(make_world, forgery):
    world = make_world(rows=[{**row, "checks": [program("grader.py")]} for row in ROWS])
    write(world.root / "grader.py", GRADER)
    world.offer("a", GOOD)
    world.run()
    books = Books(world)
    books.audit(0)
    checks = books.calls("c0001 validation", role="grader", attempt=1)
    passed = next(call for call in checks if call["reply"]["passed"])
    if forgery == "a check failed":
        passed["reply"]["passed"] = False
    elif forgery == "no check was called":
        passed["attempt"] = 0
    else:
        passed["agent_fingerprint"] = "0" * 16
    assert "does not bear out" in books.complaints()
