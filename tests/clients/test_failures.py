"""What the provider does wrong is never a failed task, unless it refuses that very request."""

import os
import time
from datetime import UTC, datetime

import pytest

from tests.clients.mock_api import TOKENS, Fail, Say, Shell, Stall
from tests.clients.trials import both_clients, load
from tests.clock import SETTLE_S


def fail(status, code, message="No.", headers=(), **more):
    return Fail(status, {"type": code, "code": code, "message": message, **more}, dict(headers))


def verdict(output):
    if output.error:
        return "outage" if output.outage else "retry" if output.retry else "lasting"
    return "refused" if output.refused else "truncated" if output.truncated else "graded"


def usage_limit(trials, kind, lifts):
    if kind == "codex":
        return fail(429, "usage_limit_reached", resets_at=lifts)
    del os.environ["ANTHROPIC_API_KEY"]
    trials.log_in_to_claude()
    limit = {"status": "rejected", "reset": lifts, "representative-claim": "five_hour"}
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in limit.items()}
    return fail(429, "rate_limit_error", headers=headers)


INVALID = "invalid_request_error"


@pytest.mark.parametrize(
    ("kind", "step", "expected", "said"),
    [
        ("claude", fail(529, "overloaded_error"), "outage", "529"),
        ("claude", fail(500, "api_error"), "outage", "500"),
        ("claude", fail(200, "overloaded_error", "Overloaded"), "outage", "busy"),
        ("claude", fail(429, "rate_limit_error"), "outage", "429"),
        ("claude", Fail(None, {}), "outage", "busy or down"),
        ("claude", fail(403, "permission_error"), "lasting", "403"),
        ("claude", fail(400, INVALID, "Your credit balance is too low"), "lasting", "Credit"),
        ("claude", fail(400, INVALID, "Odd"), "retry", "Odd"),
        ("claude", fail(400, INVALID, "prompt is too long: 9 tokens > 8"), "refused", "too long"),
        ("claude", fail(400, INVALID, "Blocked by content filtering policy"), "refused", "filter"),
        ("claude", fail(503, "api_error", "The content filter is down"), "outage", "503"),
        ("claude", fail(503, "api_error", "Cannot check the x-api-key"), "outage", "503"),
        ("claude", fail(429, "rate_limit_error", "retry_policy=None"), "outage", "429"),
        ("claude", fail(403, "permission_error", "organization_policy"), "lasting", "403"),
        ("claude", Say("Part", stop="refusal"), "refused", "safeguards"),
        ("claude", Say("Part", stop="max_tokens"), "truncated", "Part"),
        ("codex", fail(503, "server_is_overloaded"), "outage", "capacity"),
        ("codex", fail(500, "server_error"), "outage", "busy"),
        ("codex", fail(502, "bad_gateway"), "outage", "502"),
        ("codex", fail(429, "rate_limit_exceeded"), "outage", "429"),
        ("codex", fail(200, "rate_limit_exceeded"), "outage", "rate limit"),
        ("codex", Fail(None, {}), "outage", "busy or down"),
        ("codex", fail(429, "insufficient_quota"), "lasting", "Quota"),
        ("codex", fail(404, "model_not_found", "No such model"), "lasting", "No such model"),
        ("codex", fail(400, INVALID, "Odd"), "retry", "Odd"),
        ("codex", fail(400, "context_length_exceeded"), "refused", "context window"),
        ("codex", fail(400, "content_filter"), "refused", "content_filter"),
        ("codex", fail(200, "cyber_policy", "Flagged"), "refused", "Flagged"),
        ("codex", fail(503, "api_error", "The content filter is down"), "outage", "503"),
        ("codex", fail(200, "rate_limit_exceeded", "retry_policy=None"), "outage", "rate limit"),
        ("codex", fail(403, "permission_error", "organization_policy"), "lasting", "403"),
        ("codex", Say("Part", stop="content_filter"), "refused", "content_filter"),
        ("codex", Say("Part", stop="max_output_tokens"), "truncated", "Part"),
    ],
)
def test_how_a_failure_counts(trials, kind, step, expected, said):
    trials.without_retries()
    output = trials.run(kind, step)
    message = output.error or output.refused or output.text
    assert (verdict(output), output.timed_out) == (expected, False), message
    assert said in message


@both_clients
def test_a_bad_key_is_named_after_a_few_requests(trials, kind):
    output = trials.run(kind, fail(401, "authentication_error", "invalid x-api-key"))
    assert (verdict(output), "key or login was not accepted" in output.error) == ("lasting", True)
    assert len(trials.api.requests) <= 6


@pytest.mark.parametrize(("kind", "said"), [("claude", "Not logged in"), ("codex", "SCRIPTED_KEY")])
def test_a_missing_key_is_named(trials, kind, said):
    del os.environ["ANTHROPIC_API_KEY"], os.environ["SCRIPTED_KEY"]
    output = trials.run(kind, Say("Done."))
    assert (verdict(output), said in output.error) == ("lasting", True)


@both_clients
@pytest.mark.parametrize("hours", [1, 100])
def test_a_usage_limit_says_when_it_lifts(trials, kind, hours):
    lifts = int(time.time()) + 3600 * hours
    output = trials.run(kind, load(kind, "helper"), usage_limit(trials, kind, lifts))
    assert (verdict(output), "usage limit" in output.error) == ("outage", True)
    assert lifts <= time.time() + output.retry_after_s <= lifts + 120
    assert output.tokens == TOKENS


def test_a_spending_limit_says_when_it_lifts(trials):
    lifts = datetime(datetime.now().year + 2, 1, 1, tzinfo=UTC)
    said = f"You have reached your limits. You will regain access on {lifts:%F at %R} UTC."
    output = trials.run("claude", fail(400, INVALID, said))
    assert time.time() + output.retry_after_s == pytest.approx(lifts.timestamp(), abs=60)


@both_clients
def test_running_out_of_time_while_retrying_is_an_outage(trials, kind, clock):
    step = fail(429, "rate_limit_error", headers={"retry-after": 50})
    clock.run_out_when(lambda: trials.api.requests, SETTLE_S)
    output = trials.run(kind, step)
    assert (verdict(output), output.timed_out) == ("outage", False)


@pytest.mark.parametrize(
    ("kind", "steps"),
    [
        ("claude", [Stall()]),
        ("claude", [Shell("ls"), Stall()]),
        ("codex", [Stall()]),
        ("codex", [Shell("ls"), Stall("start")]),
    ],
)
def test_running_out_of_time_on_a_silent_provider_is_an_outage(trials, kind, steps, clock):
    clock.run_out_when(lambda: len(trials.api.requests) >= len(steps), SETTLE_S)
    output = trials.run(kind, *steps)
    assert (verdict(output), output.timed_out) == ("outage", False)


def test_a_reply_that_breaks_off_is_an_outage(trials):
    """The deadline is real here, since Claude Code gives up on the reply by its own clock."""
    output = trials.run("claude", Shell("ls"), Stall("start"), timeout_s=16)
    assert (verdict(output), output.timed_out) == ("outage", False)


def slow_step(_):
    time.sleep(1)
    return Shell("ls")


@pytest.mark.parametrize(
    ("kind", "step"), [("claude", slow_step), ("codex", slow_step), ("claude", Stall("text"))]
)
def test_a_model_that_never_finishes_fails_the_task(trials, kind, step):
    """The deadline is real here, since a clock that jumped would make the model seem silent."""
    output = trials.run(kind, step, timeout_s=8)
    assert (output.error, output.timed_out) == (None, True)


@both_clients
def test_running_out_of_time_at_work_fails_the_task_and_keeps_the_record(trials, kind, clock):
    steps = [load(kind, "helper"), Shell("touch begun && tail -f /dev/null")]
    clock.run_out_when((trials.folder / "begun").exists, SETTLE_S)
    args = ["--allowedTools=Bash"] if kind == "claude" else []
    output = trials.run(kind, *steps, args=args)
    assert (output.error, output.timed_out, output.skills_used) == (None, True, ["helper"])
    assert output.tokens > 0


@both_clients
def test_a_mistyped_flag_is_named(trials, kind):
    output = trials.run(kind, Say("Done."), args=["--modle=a"])
    assert (verdict(output), "--modle" in output.error) == ("lasting", True)


def test_running_out_of_turns_fails_the_task(trials):
    output = trials.run("claude", Shell("ls"), args=["--max-turns", "1"])
    assert (output.error, output.timed_out, output.cost > 0) == (None, True, True)


def test_codex_without_its_own_sandbox_is_an_error(trials):
    """As in a container that allows no user namespace."""
    command = [
        "bwrap",
        "--dev-bind",
        "/",
        "/",
        "--unshare-user",
        "--disable-userns",
        "--cap-drop",
        "ALL",
        "codex",
    ]
    output = trials.run("codex", Shell("touch a.txt"), Say("I could not."), command=command)
    assert (verdict(output), "own sandbox cannot start" in output.error) == ("lasting", True)
