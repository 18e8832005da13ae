"""The endings that Gemini CLI, OpenCode and Copilot CLI take long to reach.

The events are cut from what the real clients wrote.
"""

from types import SimpleNamespace

import pytest

from skillratchet.agents.clients import client_events, home_folder
from skillratchet.agents.clients.copilot import stream
from skillratchet.agents.clients.gemini import requests
from skillratchet.agents.clients.opencode import sessions
from skillratchet.agents.clients.project_root import as_repository
from skillratchet.agents.transcript import Message
from tests.support import write

CALL = SimpleNamespace(previous=None, task=SimpleNamespace(timeout_s=60))


def verdict(ending):
    if "error" not in ending:
        return next((key for key in ("refused", "timed_out") if ending.get(key)), "graded")
    return "outage" if ending.get("outage") else "crash" if ending.get("retry", True) else "lasting"


@pytest.mark.parametrize(
    ("said", "status", "expected"),
    [
        ("connection closed", None, "outage"),
        ("The content filter is down", 503, "outage"),
        ("Slow down", 429, "outage"),
        ('{"code": "insufficient_quota"}', 429, "lasting"),
        ('{"code": "model_not_supported"}', 400, "lasting"),
        ("Nothing here", 404, "lasting"),
        ('{"code": "content_filter"}', 400, "refused"),
        ("This model's maximum context length is 8 tokens", 400, "refused"),
        ("Something else", 400, "crash"),
    ],
)
def test_a_failed_request(said, status, expected):
    assert verdict(client_events.provider_failure("toy", said, status)) == expected


def record(end, **fields):
    return {"event.name": f"gemini_cli.api_{end}", "role": "main", **fields}


@pytest.mark.parametrize(
    ("notice", "reason", "expected"),
    [
        ("Model stream ended without a finish reason.", "stop", "outage"),
        ("The model returned an empty response with no text or thoughts.", "stop", "graded"),
        ("The model response was blocked due to other policy settings.", "stop", "refused"),
        ("Model stream ended with malformed function call.", "error", "crash"),
        ("Loop detected, stopping execution", "stop", "timed_out"),
    ],
)
def test_gemini_gives_up_on_a_reply(notice, reason, expected):
    events = [{"type": "error", "message": notice}, {"type": "result", "status": "error"}]
    ending = requests.ending_of(events, [record("response", finish_reasons=[reason])], [])
    assert verdict(ending) == expected


def test_gemini_loses_its_connection_or_sends_nothing():
    error = {"message": "[API Error: exception TypeError: fetch failed sending request]"}
    failed = {"type": "result", "status": "error", "error": error}
    assert verdict(requests.ending_of([failed], [record("error")], [])) == "outage"
    assert (
        verdict(requests.ending_of([{"type": "result", "status": "success"}], [], [])) == "refused"
    )
    retried = requests.failure_before_timeout(CALL, [], [record("error", error="slow")])
    assert retried["error"].endswith("after retrying: slow")


def test_geminis_answer_leaves_out_a_reply_that_it_retried():
    pieces = [{"type": "message", "role": "assistant", "content": text} for text in ("Ha", "Whole")]
    events = [*pieces, {"type": "result", "status": "success"}]
    ending = requests.ending_of(events, [record("response")], [Message(text="Whole")])
    assert ending["text"] == "Whole"


@pytest.mark.parametrize(
    ("name", "said", "expected"),
    [
        ("APIError", "Cannot connect to API: ECONNRESET", "outage"),
        ("UnknownError", '{"message":"weird"}', "outage"),
        ("ContextOverflowError", "Session too large to compact", "refused"),
    ],
)
def test_opencode_gives_up_on_a_request(name, said, expected):
    reply = sessions.Reply(info={"error": {"name": name, "data": {"message": said}}})
    assert verdict(sessions.ending_of([reply], [])) == expected


def test_opencode_runs_out_of_time_on_retries():
    log = 'level=ERROR message="stream error" agent=build error.error="AI_APICallError: slow"'
    assert sessions.failure_before_timeout(CALL, [], log)["error"].endswith("APICallError: slow")
    broken = sessions.Reply(info={"finish": "unknown"})
    assert verdict(sessions.failure_before_timeout(CALL, [broken], "")) == "outage"


def event(kind, **data):
    return {"type": kind, "data": data}


@pytest.mark.parametrize(
    ("words", "said", "status", "expected"),
    [
        ('"connection closed"', "Last error: connection closed", None, "outage"),
        ('{"message":"x","code":"content_filter"}', "400 x", 400, "refused"),
        (None, "No response was returned. Send your message again to retry.", None, "graded"),
    ],
)
def test_copilot_gives_up_on_a_request(words, said, status, expected):
    failures = [event("model.call_failure", errorMessage=words)] if words else []
    error = event("session.error", errorType="query", message=said, statusCode=status)
    events = [event("model.call_start"), *failures, error, {"type": "result", "sessionId": "a"}]
    assert verdict(stream.ending_of(events, [])) == expected


def test_copilot_has_no_login_or_cannot_check_it():
    ending = stream.startup_failure("Error: No authentication information found.\n")
    assert ending["rejected_key"] == "copilot"
    offline = (
        "Error: Authentication token found but could not be validated.\n\n"
        "  Failed to fetch OAuth user login: network fetch failed: request failed\n"
    )
    assert verdict(stream.startup_failure(offline)) == "outage"


def test_settings_may_have_comments_and_only_some_are_kept():
    text = '{/* a */ "a": {"url": "http://b//c,]", "d": 1,}, // e\n "f": 2}'
    kept = home_folder.only(home_folder.commented_json(text), ["a.url", "f.g", "h"])
    assert kept == {"a": {"url": "http://b//c,]"}}


def test_a_repository_that_marks_the_project_stays_only_if_the_agent_used_it(tmp_path):
    write(tmp_path / ".git/HEAD", "ref: refs/heads/main")
    (folder := tmp_path / "task").mkdir()
    with as_repository(folder):
        assert (folder / ".git/HEAD").is_file()
    assert not any(folder.iterdir())
    with as_repository(folder):
        index = write(folder / ".git/index", "staged")
    assert index.exists()
