"""A call that a release paid for is never made again, so its key and its cases' hash are fixed."""

import json
import shutil

import pytest

from tests.support import CHECKOUT, cli_text, write

NIGHTS = sorted(CHECKOUT.glob("tests/fixtures/nights/half-finished-*.zip"))
FULL_CASE = {
    "id": "caf\u00e9",
    "input": {"question": "Where is it?"},
    "expected": ["here", 2],
    "rubric": ["Is short"],
    "files": ["data/a.txt"],
    "family": "places",
    "tags": ["easy"],
    "split": "validation",
    "expected_skill": "helper",
    "forbidden_skills": ["rival"],
}
PLAIN_CASE = {"id": "a", "input": "q", "expected": "yes"}


@pytest.mark.parametrize(
    ("agent", "fingerprint", "key"),
    [
        (
            {"kind": "command", "command": ["true"]},
            "ba74466f1f0bacad",
            "5b1ba8ee2e37aecadfa3e58d3a2b9df8",
        ),
        (
            {"kind": "python", "callable": "agent.py:answer"},
            "67f9858f214daa64",
            "bcae1b0481659d48ca1178710d6f0e1e",
        ),
        (
            {"kind": "openai", "model": "m", "api_key_env": "NOT_SET_ANYWHERE"},
            "72b2c9914d0954d8",
            "d55ddcc3d78bf0b3b63c37227feb3f58",
        ),
        (
            {"kind": "claude", "command": ["true"]},
            "126a42142b753e4a",
            "a6ef43c4792d6be11a39a9357aba0dc9",
        ),
        (
            {"kind": "codex", "command": ["true"], "model": "m", "args": ["-x"]},
            "f0cb10fb327604e1",
            "5602c6102884bca4d637c221d3296caa",
        ),
    ],
    ids=lambda value: value["kind"] if isinstance(value, dict) else "",
)
def test_call_keys(make_world, monkeypatch, agent, fingerprint, key):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    world = make_world(rows=[PLAIN_CASE], agent=agent, retries=0).begin()
    cli_text(*world.args("evaluate"))
    [call] = world.journal()
    assert (call["agent_fingerprint"], call["key"]) == (fingerprint, key)


@pytest.mark.parametrize(
    ("case", "digest"),
    [
        (PLAIN_CASE, "acb794af110bcde6e800eb597ebe4f13343114a8de115c422b737dfe1292d561"),
        (FULL_CASE, "b83be83d793205a26a8fe50178c7eaaff4732966ef9c9176014823234de89460"),
    ],
    ids=["plain", "full"],
)
def test_case_hashes(make_world, case, digest):
    world = make_world(rows=[case])
    write(world.root / "data/a.txt", "Attached")
    [start] = world.begin().do("ledger")["entries"]
    assert start["data"]["harness"]["cases"] == digest


@pytest.mark.parametrize("grader", ["exact", "command", "judge", "pairwise"])
@pytest.mark.parametrize("archive", NIGHTS, ids=lambda path: path.stem)
def test_a_released_night_resumes_with_no_call_repeated(make_world, tmp_path, archive, grader):
    """The archive holds nights that a cap cut short, and what each came to when left unbroken."""
    world = make_world(grader)
    shutil.unpack_archive(archive, tmp_path)
    unbroken = json.loads((tmp_path / "expected.json").read_text())[grader]
    paid, lines = world.journal(), world.ledger.read_bytes()
    assert world.do("status")["candidates"][-1]["status"] == "staged"

    assert world.run()["best_fingerprint"] == unbroken["best_fingerprint"]
    assert world.do("finalize", "--output", world.path())["passed"]

    journal = world.journal()
    assert sorted(call["key"] for call in journal) == unbroken["keys"]
    assert len(world.calls()) == sum(call["role"] == "agent" for call in journal[len(paid) :])
    events = [entry["data"] for entry in world.do("ledger")["entries"]]
    decisions = [event["decision"] for event in events if "decision" in event]
    for decision, expected in zip(decisions, unbroken["decisions"], strict=True):
        # The decision is made under today's rules, whose interval may differ.
        tested = {k: v for k, v in expected.pop("statistics").items() if k != "interval"}
        assert tested.items() <= decision["statistics"].items()
        assert {key: decision[key] for key in expected} == expected
    assert world.ledger.read_bytes().startswith(lines)
    assert world.do("audit")["intact"]


@pytest.mark.parametrize("archive", NIGHTS, ids=lambda path: path.stem)
def test_a_released_night_goes_on_without_the_keys_that_it_never_read(
    make_world, tmp_path, archive
):
    world = make_world("exact")
    shutil.unpack_archive(archive, tmp_path)
    rows = map(json.loads, (world.root / "cases.jsonl").read_text().splitlines())
    world.write_cases([{**row, "should_trigger": True} for row in rows])
    night = world.run()
    unbroken = json.loads((tmp_path / "expected.json").read_text())["exact"]
    assert night["best_fingerprint"] == unbroken["best_fingerprint"]
    assert any("(should_trigger)" in warning["message"] for warning in night["warnings"])
