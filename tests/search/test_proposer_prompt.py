"""The model proposer's prompt is bounded, and keeps what matters most."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillratchet.search.proposers.model_proposer import (
    LONGEST,
    SHORTEST,
    dumped,
    fitted_by_weight,
    prompt_for,
)
from tests.nights import completion, endpoint
from tests.support import OBJECTIVE, SKILL, write

VALUES = st.recursive(
    st.none()
    | st.integers().map(lambda n: n**9)
    | st.builds(str.__mul__, st.text(max_size=3), st.integers(0, 400)),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=15,
)


@given(VALUES, st.integers(80, 2000))
def test_any_value_fits(value, room):
    short = fitted_by_weight(value, room, {"": 5})
    assert len(dumped(short)) <= room
    assert short == value if len(dumped(value)) <= room else "left out" in dumped(short)


def context(size):
    def example(name):
        met = [{"text": "Is polite", "met": True, "reason": "It is. " * 20}] * size
        return {
            "id": name,
            "input": {"rows": [{"cell": "\0" * size}] * size},
            "expected": None,
            "output": "a" * size**2,
            "trajectory": [{"tool": "Bash", "result": "b" * 10 * size}] * size,
            "criteria": [*met, {"text": "Has a total", "met": False, "reason": "No total."}],
        }

    failures = [example(f"f{n}") for n in range(size)]
    tried = [
        {"candidate_id": f"c{n}", "hypothesis": f"idea {n}.", "patch": "+" * 4000, "reasons": ["r"]}
        for n in range(size)
    ]
    return {
        "diagnosis": {
            "failures": failures,
            "successes": [example(f"s{n}") for n in range(size)],
            "unjudged": [],
            "contrasts": [{"name": "c", "groups": {"failure": [e["id"] for e in failures]}}],
        },
        "rejected": [*tried, *[{"hypothesis": "h", "code": "c", "reasons": ["r"]}] * size],
        "edit_budget": OBJECTIVE["edit_budget"],
        "allowed_paths": [f"references/{n}.md" for n in range(size**2)],
        "allow_wider_grants": False,
    }


def material(prompt):
    assert prompt.startswith("You are improving")
    return json.loads(prompt.splitlines()[-1])


def test_what_fits_is_shown_whole():
    files = {"SKILL.md": SKILL}
    shown = material(prompt_for(context(2), files, 0, LONGEST))
    assert (shown["files"], shown["rejected"]) == (files, context(2)["rejected"])
    assert (shown["left_out"], "left out" in dumped(shown)) == ({}, False)


@pytest.mark.parametrize("limit", [SHORTEST, 20_000, LONGEST])
def test_what_matters_most_is_kept(limit):
    files = {"SKILL.md": SKILL, **{f"references/{n}.md": "c" * 50_000 for n in range(200)}}
    prompt = prompt_for(context(50), files, 0, limit)
    shown = material(prompt)
    assert limit / 2 < len(prompt) <= limit
    assert (shown["files"]["SKILL.md"], shown["edit_budget"]) == (SKILL, OBJECTIVE["edit_budget"])
    failures = shown["diagnosis"]["failures"]
    assert all("No total." in dumped(failure) for failure in failures)
    assert len(failures) + shown["left_out"]["failures"] == 50
    assert "idea 49." in prompt
    later = material(prompt_for(context(50), files, 1, limit))["diagnosis"]["failures"]
    assert later[0]["id"] == f"f{len(failures)}"


def test_a_prompt_that_is_too_long_is_shortened_once(world):
    write(world.skill / "references/notes.md", "Orders ship on weekdays.\n" * 8000)
    replies = iter(['{"hypothesis": "None"}', '{"done": true}'])

    def respond(request):
        if len(request["messages"][0]["content"]) > 50_000:
            return 400, {}, json.dumps({"error": {"code": "context_length_exceeded"}})
        return completion(next(replies))

    with endpoint(respond) as (url, requests):
        night = world.do("run", *world.start, "--proposer-model", "m", "--proposer-base-url", url)
    too_long = [len(request["messages"][0]["content"]) > 50_000 for request in requests]
    assert too_long == [True, True, False, False]
    assert (night["stop_reason"], night["refused_proposals"]) == ("proposer_done", 1)
    assert world.do("audit")["intact"]


def test_a_model_that_takes_no_prompt_ends_the_run(world):
    body = json.dumps({"error": {"code": "context_length_exceeded"}})
    with endpoint(lambda request: (400, {}, body)) as (url, _):
        flags = "--proposer-model", "m", "--proposer-base-url", url
        error = world.do("run", *world.start, *flags, status=4)["error"]
    assert "context_length_exceeded" in error["message"]
