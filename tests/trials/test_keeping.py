"""What the cache keeps of a call, and gives back on a later night."""

import json
import tracemalloc
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillratchet.agents.interface import AgentOutput
from skillratchet.base import limits
from skillratchet.base.canonical import canonical
from skillratchet.base.shortening import fitted, shortened
from skillratchet.contracts.calls import ChangedFile, Criterion
from skillratchet.trials.call import CallKey
from skillratchet.trials.call_cache import CallCache
from skillratchet.trials.graders.grader import Grade
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.journal import Journal
from tests.nights import cases
from tests.support import write

SECRET = "ghp_" + "a1B2" * 9
LONG = "start " + "word " * 30_000 + "end"
JSON = st.recursive(
    st.none() | st.integers() | st.text().map(lambda text: text * 40),
    lambda inner: st.lists(inner).map(lambda items: items * 9) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


def key(name="a", role="agent", purpose="train"):
    return CallKey(
        role=role, purpose=purpose, agent_fingerprint="", slot=(name,), skill_fingerprint="v"
    )


def added(path, text):
    return ChangedFile(path=path, change="added", bytes=len(text), text=text)


def opened(folder):
    return CallCache(Journal(folder, None))


@pytest.fixture
def kept(tmp_path):
    def keep(grade=None, **fields):
        fresh = opened(tmp_path).put(key(), AgentOutput(**fields), grade, attempt=1)
        later = opened(tmp_path).get(key())
        assert (later.output, later.grade) == (fresh.output, fresh.grade)
        assert SECRET[:12].encode() not in (tmp_path / "calls.jsonl").read_bytes()
        return later

    return keep


def test_an_ordinary_call_comes_back_as_it_was(kept):
    fields = {
        "text": "Done, with no [secret] in it.",
        "tool_calls": [{"name": "Bash", "input": {"command": "ls"}}] * 50,
        "trajectory": [{"role": "tool", "content": "line\n" * 400}] * 50,
        "skills_used": ["helper"],
        "files": [added(f"{n}.txt", "\u00e9" * 100_000) for n in range(4)],
    }
    criteria = [Criterion(text="Is short", met=False, reason="It is long.")]
    grade = Grade(passed=False, score=0.5, feedback="Too long.", criteria=criteria, undecided=True)
    result = kept(grade, **fields)
    assert (result.original, result.grade) == (AgentOutput(**fields), grade)


@pytest.mark.parametrize(
    ("fields", "is_whole"),
    [
        ({"text": "x" * 100_000}, True),
        ({"text": LONG}, False),
        ({"text": SECRET}, False),
        ({"tool_calls": [{"input": LONG[:120_000]}]}, True),
        ({"tool_calls": [{"input": LONG * 2}]}, False),
        ({"tool_calls": [{SECRET: 1}]}, False),
        ({"skills_used": [SECRET]}, False),
        ({"files": [added("a", f"key = {SECRET}")]}, False),
        ({"files": [added(SECRET, "")]}, False),
        ({"files": [added(str(n), "") for n in range(201)]}, False),
        ({"trajectory": [SECRET]}, False),
        ({"observations": LONG}, False),
        ({"log": SECRET}, True),
    ],
)
def test_the_original_is_lost_only_if_a_grader_would_see_less(kept, tmp_path, fields, is_whole):
    assert (kept(**fields).original is not None) == is_whole
    assert opened(tmp_path).has_altered_outputs != is_whole


@pytest.mark.parametrize("output", ["a [secret] b", "x" * 100_000], ids=["secret", "long"])
def test_a_released_reply_that_may_have_been_altered_is_taken_to_be(kept, tmp_path, output):
    kept(text="plain")
    line = json.loads((tmp_path / "calls.jsonl").read_bytes())
    assert "altered" not in line["reply"]
    line["reply"]["output"] = output
    write(tmp_path / "calls.jsonl", canonical(line) + b"\n")
    assert opened(tmp_path).get(key()).original is None


def test_only_a_file_that_was_altered_stops_being_whole(kept):
    files = kept(files=[added("a", "fine"), added("b", f"key = {SECRET}\n")]).output.files
    assert [(file.text, file.whole) for file in files] == [
        ("fine", True),
        ("key = [secret]\n", False),
    ]


def test_a_long_text_keeps_both_ends_and_says_how_much_is_gone():
    for text in (LONG, LONG * 5):
        start, number, end = (
            shortened(text, 100).replace(" characters cut ...]", "[... ").split("[... ")
        )
        assert (text.startswith(start), text.endswith(end), len(start) > 30) == (True, True, True)
        assert len(start) + int(number.replace(",", "")) + len(end) == len(text)


def test_no_cut_leaves_half_a_secret(kept):
    assert "cut ...]" in kept(text=f"{SECRET} " * 9000 + LONG).output.text
    for padding in (49_950, 49_970):
        kept(text=f"{'x' * padding} {SECRET} {LONG}")


def test_a_trajectory_loses_the_middle_of_its_long_results_before_any_step(kept):
    steps = [{"tool": "Read", "step": n, "result": LONG[-20_000:]} for n in range(40)]
    stored = kept(trajectory=steps).output.trajectory
    assert [(step["tool"], step["step"]) for step in stored] == [("Read", n) for n in range(40)]
    assert all(len(s["result"]) > 2000 and s["result"].endswith("word end") for s in stored)


@settings(max_examples=25)
@given(JSON, st.integers(4000, 20_000))
def test_any_json_fits_and_keeps_its_type(value, room):
    result = fitted(value, room)
    assert (type(result), len(canonical(result)) <= room) == (type(value), True)
    assert result == value or len(canonical(value)) > room


@pytest.mark.parametrize(("letter", "most"), [("x", 1.2e6), ("\U0001f600", 8e6)], ids=["x", "wide"])
def test_a_line_is_bounded_whatever_a_call_holds(kept, tmp_path, letter, most):
    text = letter * 101_000
    many = [text[:300]] * 3000
    kept(
        Grade(passed=True, feedback=text, criteria=[Criterion(text=t, met=True) for t in many]),
        **dict.fromkeys(("text", "log", "refused", "model", "selected_skill"), text),
        **dict.fromkeys(("tool_calls", "denials", "skills_used", "resources_loaded"), many),
        models=many,
        observations={str(n): n for n in range(20_000)},
        trajectory=[[many[:30]] * 10] * 10,
        files=[added(text[:900], text[: 100_000 if n < 5 else 1]) for n in range(250)],
    )
    size = (tmp_path / "calls.jsonl").stat().st_size
    assert size < most < 50e6 - limits.JOURNAL_FILE_BYTES


def test_criteria_that_are_cut_still_show_a_miss(kept):
    criteria = [Criterion(text=f"Check {n}", met=n != 2500) for n in range(5000)]
    stored = kept(Grade(passed=False, criteria=criteria)).grade.criteria
    [rest] = [criterion for criterion in stored if not criterion.met]
    assert (stored[0], stored[-1]) == (criteria[0], criteria[-1])
    assert rest.text == f"[... {5000 - len(stored) + 1:,} criteria cut ...]"


def test_tool_calls_that_are_cut_are_all_counted(make_world):
    world = make_world(rows=cases()[10:20])
    world.set(reply={"tool_calls": [{"name": "Read", "input": "x" * 40}] * 3001})
    world.offer("a", "Be calm.")
    world.run("--max-calls", 3)
    world.run()
    assert {len(call["reply"]["tool_calls"]) for call in world.journal()} == {2001}
    [decided] = world.do("ledger", "--event", "rejected")["entries"]
    run = Workspace(world.workspace).run(decided["data"]["evidence"]["parent"])
    assert {case.trials[1].values["tool_calls"] for case in run.cases} == {3001}
    assert world.do("audit")["intact"]


def test_what_the_cache_knows_of_the_calls_so_far(tmp_path):
    cache = opened(tmp_path)

    def known():
        now, later = (
            (c.has_passed(), c.has_loaded_the_skill(), c.calls_made("train"))
            for c in (cache, opened(tmp_path))
        )
        assert now == later
        return now

    for attempt in (1, 2, 1):
        cache.put(key(), AgentOutput(error="down"), attempt=attempt)
    cache.put(key("b"), AgentOutput(loaded_skill=False), Grade(passed=False), attempt=1)
    assert known() == (False, False, 1)
    cache.put(key(), AgentOutput(loaded_skill=True), Grade(passed=True), attempt=1)
    assert known() == (True, True, 2)
    cache.take_back(key(), "it hung")
    assert known() == (False, True, 2)
    one_check = replace(key("c", "grader"), skill_fingerprint=None)
    cache.put(one_check, AgentOutput(), Grade(passed=True), attempt=1)
    assert known() == (False, True, 2)
    cache.put(key(role="grader"), AgentOutput(), Grade(passed=True), attempt=1)
    assert known() == (True, True, 2)


def test_an_open_journal_holds_no_output_in_memory(tmp_path):
    opened(tmp_path).put(key(), AgentOutput(text=LONG[:20_000]), attempt=1)
    write(tmp_path / "calls.jsonl", (tmp_path / "calls.jsonl").read_bytes() * 500)
    tracemalloc.start()
    try:
        cache, (_, peak) = opened(tmp_path), tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (cache.size, peak < 10**6) == (500, True)
