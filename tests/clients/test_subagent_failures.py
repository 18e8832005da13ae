"""The main thread outlives a subagent that the provider failed, but the trial is no evidence."""

import json
import time

import pytest

from tests.clients.mock_api import Fail, Say, Shell, Stall, Use, script
from tests.clients.test_failures import INVALID, fail, usage_limit, verdict
from tests.clients.trials import load, skill
from tests.clock import SETTLE_S
from tests.support import lone_skill

WAYS = ("agent", "background", "fork", "slash", "codex")
OVERLOADED = fail(529, "overloaded_error")


def delegate(trials, way, *steps, **job):
    """A trial in which a subagent takes the steps."""
    kind, fields = "codex" if way == "codex" else "claude", "context: fork\n"
    if way == "codex":
        task = {"task_name": "look", "message": "Look.", "fork_turns": "none"}
        start = [Use("spawn_agent", task, "collaboration"), Use("wait_agent", {}, "collaboration")]
    elif way in ("fork", "slash"):
        start = [load(kind, "helper")]
    else:
        task = {"description": "Look", "prompt": "Look.", "run_in_background": way == "background"}
        start = [Use("Agent", task)]
    main, subagent = script(*start, Say("Done.")), script(*steps)

    def model(request):
        asked = request.body["input"] if kind == "codex" else request.body["messages"][0]
        return main(request) if "MAIN TASK" in json.dumps(asked) else subagent(request)

    prompt = "/helper" if way == "slash" else "MAIN TASK"
    return trials.run(
        kind, model, prompt=prompt, target=lone_skill("helper", skill("helper", fields)), **job
    )


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (OVERLOADED, "outage"),
        (fail(401, "authentication_error", "invalid x-api-key"), "lasting"),
        (fail(400, "context_length_exceeded", "prompt is too long: 9 tokens > 8"), "graded"),
    ],
)
def test_how_a_subagents_failure_counts(trials, way, step, expected):
    trials.without_retries()
    output = delegate(trials, way, step)
    assert verdict(output) == expected, output.error


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (Fail(None, {}), "outage"),
        (fail(429, "rate_limit_error"), "outage"),
        (fail(503, "api_error", "The content filter is down"), "outage"),
        (fail(403, "permission_error"), "lasting"),
        (fail(404, "not_found_error", "model"), "lasting"),
        (fail(400, INVALID, "Your credit balance is too low"), "lasting"),
        (fail(400, INVALID, "Odd"), "retry"),
        (fail(400, INVALID, "Blocked by content filtering policy"), "graded"),
        (Say("Part", stop="refusal"), "graded"),
        (Say("Part", stop="max_tokens"), "graded"),
    ],
)
def test_a_forked_skills_failure_is_told_by_its_message(trials, step, expected):
    trials.without_retries()
    output = delegate(trials, "fork", Shell("ls"), step)
    assert verdict(output) == expected, output.error


@pytest.mark.parametrize("way", WAYS)
def test_a_subagents_usage_limit_says_when_it_lifts(trials, way):
    lifts = int(time.time()) + 3600
    output = delegate(
        trials, way, usage_limit(trials, "codex" if way == "codex" else "claude", lifts)
    )
    assert (verdict(output), "usage limit" in output.error) == ("outage", True)
    assert lifts <= time.time() + output.retry_after_s <= lifts + 120


@pytest.mark.parametrize("way", WAYS)
def test_an_error_that_is_only_quoted_is_none(trials, way):
    quoted = "API Error: 529 Overloaded, unexpected status 529"
    output = delegate(trials, way, Shell(f"echo '{quoted}'; false"), Say(quoted))
    assert verdict(output) == "graded", output.error
    assert quoted in trials.api.seen


@pytest.mark.parametrize("way", ["agent", "slash", "codex"])
def test_waiting_for_a_subagents_reply_is_an_outage(trials, way, clock):
    clock.run_out_when(lambda: "listed-42" in trials.api.seen, SETTLE_S)
    output = delegate(trials, way, Shell("printf listed-%s 42"), Stall())
    assert (verdict(output), output.timed_out) == ("outage", False)


def test_a_forked_skill_whose_tool_hangs_fails_the_task(trials, clock):
    """Nothing is printed of a fork that the prompt started until it ends."""
    step = Shell("touch begun && tail -f /dev/null")
    clock.run_out_when((trials.folder / "begun").exists, SETTLE_S)
    output = delegate(trials, "slash", step, args=["--allowedTools=Bash"])
    assert (output.error, output.timed_out) == (None, True)


def test_running_out_of_time_while_a_subagent_retries_is_an_outage(trials, clock):
    step = fail(429, "rate_limit_error", headers={"retry-after": 50})
    clock.run_out_when(lambda: len(trials.api.requests) >= 2, SETTLE_S)
    assert verdict(delegate(trials, "agent", step)) == "outage"
