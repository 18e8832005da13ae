import json
import queue
import socket
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import pytest

from skillratchet.agents.endpoint import read_reply
from skillratchet.agents.kinds import AGENTS
from skillratchet.contracts.evaluation import EndpointAgent
from skillratchet.skill.tree import File
from skillratchet.trials import scheduler
from skillratchet.trials.jobs import Job, Worker
from tests.nights import cases, completion, endpoint
from tests.support import lone_skill, tree

KEY = "an-ordinary-looking-key"


def served(make_world, url, **more):
    agent = {
        "kind": "openai",
        "model": "m",
        "base_url": url,
        "api_key_env": "SHOP_AUTH",
        "input_price": 1000,
        "output_price": 0,
    }
    return make_world(rows=cases()[10:20], agent=agent, **more).begin()


@pytest.mark.parametrize(
    "fault",
    [
        (429, {}, "slow down"),
        (500, {}, "oops"),
        (503, {}, "loading"),
        (200, {}, "<html>"),
        (200, {}, '{"choices": []}'),
        (200, {}, '{"choices": [{"message": {"content": 3}}]}'),
        (200, {"Content-Length": 99}, "{"),
    ],
    ids=lambda fault: str(fault)[:40],
)
def test_a_passing_fault_is_retried_counted_and_never_scored(make_world, fault):
    def respond(request):
        return (
            fault
            if len(requests) == 2
            else completion("about " + request["messages"][1]["content"][:6])
        )

    with endpoint(respond) as (url, requests):
        world = served(make_world, url, timeout_s=3)
        result = world.do("evaluate")
        assert (result["calls"], len(requests), result["metrics"]["task_success_rate"]) == (
            11,
            11,
            1,
        )
        assert result["cost"] == pytest.approx(0.07)
        assert [entry["attempt"] for entry in world.journal()[:3]] == [1, 1, 2]
        assert world.do("evaluate")["calls"] == 0


@pytest.mark.parametrize(
    ("fault", "on_timeout", "calls", "rate"),
    [
        (None, "fail", 10, 0.9),
        ((200, {"Trickle": 1}, " " * 600), "infrastructure", 11, 1),
        ((400, {}, '{"error": {"code": "json_validate_failed"}}'), "fail", 10, 0.9),
    ],
    ids=["hang", "excused trickle", "bad generation"],
)
def test_a_fault_that_the_model_may_have_caused_fails_the_trial(
    make_world, fault, on_timeout, calls, rate
):
    def respond(request):
        topic = request["messages"][1]["content"][:6]
        return fault if len(requests) == 2 else completion(f"about {topic}")

    with endpoint(respond) as (url, requests):
        result = served(make_world, url, timeout_s=3, on_timeout=on_timeout).do("evaluate")
    assert (len(requests), result["metrics"]["task_success_rate"]) == (calls, rate)


def test_waits_double_and_honour_retry_after(make_world, monkeypatch):
    class Clock:
        """Runs a second on at each look, so that waits are seen but not sat through."""

        now = 0

        def monotonic(self):
            self.now += 1
            return self.now

    faults = [(500, {}, ""), (500, {}, ""), (429, {"Retry-After": 400}, "")]
    clock, times = Clock(), []
    monkeypatch.setattr(scheduler, "time", clock)

    class Impatient(queue.SimpleQueue):
        def get(self, timeout):
            return super().get(timeout=0.001 if timeout > 1 else timeout)

    monkeypatch.setattr(
        scheduler, "queue", SimpleNamespace(SimpleQueue=Impatient, Empty=queue.Empty)
    )

    def respond(request):
        times.append(clock.now)
        return faults.pop(0) if faults else completion("x")

    with endpoint(respond) as (url, _):
        served(make_world, url, backoff_s=50, retries=3).do("evaluate")
    waits = [later - earlier for earlier, later in pairwise(times[:4])]
    assert all(wait >= least for wait, least in zip(waits, (50, 100, 400), strict=True))


@pytest.mark.parametrize("status", [401, 404])
def test_a_lasting_fault_is_not_retried_and_keys_are_not_stored(make_world, monkeypatch, status):
    monkeypatch.setenv("SHOP_AUTH", KEY)
    with endpoint(lambda request: (status, {}, f"Bad: {request['authorization']}")) as (
        url,
        requests,
    ):
        world = served(make_world, url)
        error = world.do("evaluate", status=4)["error"]
    # The second is another case, which shows that the first is not the one at fault.
    assert [request["authorization"] for request in requests] == [f"Bearer {KEY}"] * 2
    assert requests[0]["messages"] != requests[1]["messages"]
    assert f"HTTP {status}" in error["message"]
    assert KEY not in json.dumps(error)
    assert not any(KEY.encode() in content for content in tree(world.workspace).values())


def test_a_change_of_the_reported_model_is_refused(make_world):
    with endpoint(lambda request: completion("x", "old" if len(requests) < 4 else "new")) as (
        url,
        requests,
    ):
        world = served(make_world, url)
        for _ in range(2):
            error = world.do("evaluate", status=2)["error"]
            assert (error["code"], "'new'" in error["message"]) == (
                "evaluation_identity_mismatch",
                True,
            )
    assert len(requests) == 5


def settings(**more):
    return EndpointAgent(kind="openai", model="m", **more)


def read(status, document, headers=None, **more):
    return read_reply(settings(**more), status, headers or {}, json.dumps(document))


def choice(content, reason="stop", **more):
    message = {"message": {"content": content}, "finish_reason": reason, **more}
    return {"choices": [message], "usage": {"prompt_tokens": 1000, "completion_tokens": 10}}


def complaint(message="", **more):
    return {"error": {"message": message, **more}}


def kind_of(output):
    if output.error is not None:
        return "outage" if output.outage else "passing" if output.retry else "lasting"
    if output.refused:
        return output.refused.partition(":")[0]
    return f"{'cut off' if output.truncated else 'said'} {output.text}"


PARTS = [
    {"type": "reasoning", "text": "Hm."},
    {"type": "text", "text": "a"},
    {"type": "image_url"},
    {"type": "text", "text": "b"},
]
TOO_LONG = "context_length_exceeded"


@pytest.mark.parametrize(
    ("status", "document", "kind"),
    [
        (200, choice(PARTS), "said ab"),
        (200, choice(None), "said "),
        (200, choice("half", "length"), "cut off half"),
        (200, choice("\n", "length"), "lasting"),
        (200, choice(None, "length"), "lasting"),
        (200, choice(None, "content_filter"), "content_filter"),
        (200, choice("half", "error"), "passing"),
        (200, choice("half", "error", error={"code": 502}), "outage"),
        (200, complaint(code=429), "outage"),
        (200, complaint("odd"), "passing"),
        (400, complaint(code="content_filter"), "content_filter"),
        (400, complaint(code="invalid_prompt"), "content_filter"),
        (403, complaint("Your input was flagged"), "content_filter"),
        (400, complaint(code=TOO_LONG), TOO_LONG),
        (400, {"message": "This model's maximum context length is 4096 tokens"}, TOO_LONG),
        (400, complaint(type="exceed_context_size_error"), TOO_LONG),
        (400, [complaint("prompt is too long: 9 tokens > 8 maximum")], TOO_LONG),
        (413, "", TOO_LONG),
        (429, complaint("Request too large for m on tokens per min"), TOO_LONG),
        (400, complaint("Unknown parameter", input="my context length"), "lasting"),
        (403, complaint("No access to this model"), "lasting"),
        (404, "", "lasting"),
        (429, complaint(code="insufficient_quota"), "lasting"),
        (429, complaint("Slow down"), "outage"),
        (501, "", "lasting"),
        (529, "", "outage"),
    ],
)
def test_what_a_reply_means(status, document, kind):
    assert kind_of(read(status, document)) == kind


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after-ms": "1500", "retry-after": "2"}, 1.5),
        ({"retry-after-ms": "nan", "retry-after": "2"}, 2),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        ({"retry-after": "-1"}, None),
        ({"retry-after": "soon"}, None),
    ],
)
def test_a_stated_wait_is_read(headers, seconds):
    assert read(429, "", headers).retry_after_s == seconds


def test_cached_tokens_have_their_own_price():
    document = choice("x")
    document["usage"]["prompt_tokens_details"] = {"cached_tokens": 900}
    prices = {"input_price": 1000, "output_price": 5000}
    assert read(200, document, **prices).cost == pytest.approx(1.05)
    assert read(200, document, **prices, cached_input_price=100).cost == pytest.approx(0.24)
    assert AGENTS.create(settings(**prices)).reports_cost()
    assert not AGENTS.create(settings()).reports_cost()


def test_failed_calls_count_towards_the_cap_on_cost(make_world):
    with endpoint(lambda _: (200, {}, json.dumps(choice("x", "error")))) as (url, requests):
        error = served(make_world, url, retries=9).do("evaluate", "--max-cost", 3.5, status=4)
    assert (error["error"]["code"], len(requests)) == ("budget_exhausted", 3)


def test_a_reply_with_no_room_for_an_answer_names_the_setting(make_world):
    with endpoint(lambda _: (200, {}, json.dumps(choice("", "length")))) as (url, requests):
        error = served(make_world, url).do("evaluate", status=4)["error"]
    assert "`max_tokens`" in error["message"]
    assert len({json.dumps(request) for request in requests}) == len(requests)


def job(url, agent=None, **more):
    agent = settings(base_url=url, **agent or {})
    return Job(agent=agent, request={"input": "q"}, timeout_s=30, base=Path(), **more)


@pytest.mark.parametrize(("name", "refused"), [("max_tokens", 1), ("max_completion_tokens", 0)])
def test_a_reasoning_model_gets_its_limit_under_its_own_name(name, refused):
    def respond(request):
        said = complaint("'max_tokens' is not supported here. Use 'max_completion_tokens'.")
        return (400, {}, json.dumps(said)) if "max_tokens" in request else completion("x")

    with endpoint(respond) as (url, requests), closing(Worker()) as worker:
        assert [worker.perform(job(url, {name: 9})).text for _ in range(2)] == ["x", "x"]
    assert [r.get("max_completion_tokens") for r in requests] == [None] * refused + [9, 9]


def test_other_skills_and_a_judges_folder_are_not_sent():
    files = {"a.txt": File(b"Attached"), "skills/list/b.txt": File(b"Listed")}
    skills = {
        "target": lone_skill("helper", {"SKILL.md": File(b"Rules")}),
        "siblings": {"other": {"SKILL.md": File(b"Rival"), "notes.md": File(b"Rival")}},
    }
    with endpoint(lambda _: completion("x")) as (url, requests), closing(Worker()) as worker:
        worker.perform(job(url, files=files, **skills))
        worker.perform(job(url, files=files))
    trial, judge = ([m["content"] for m in request["messages"]] for request in requests)
    assert (trial[0], judge) == ("Rules", ["q"])
    assert [word in trial[1] for word in ("Attached", "Listed", "Rival")] == [True, True, False]


def test_a_lost_connection_is_an_outage_only_once_the_address_has_answered():
    with closing(Worker()) as worker:
        with socket.socket() as silent:
            silent.bind(("127.0.0.1", 0))
            wrong = job(f"http://127.0.0.1:{silent.getsockname()[1]}/v1")
            assert kind_of(worker.perform(wrong)) == "passing"
        replies = [(200, {"Content-Length": 99}, "{"), completion("x")]
        with endpoint(lambda _: replies.pop()) as (url, _):
            assert [kind_of(worker.perform(job(url))) for _ in range(2)] == ["said x", "outage"]


def test_a_night_outlasts_an_outage_and_then_a_request_that_always_fails(make_world):
    def respond(request):
        question = request["messages"][1]["content"]
        # The last case to be asked, so that no needed call is left to show that others work.
        asked = list(dict.fromkeys(each["messages"][1]["content"] for each in requests))
        is_down = 3 <= len(requests) < 8 or question in asked[9:]
        return (503, {}, "busy") if is_down else completion(f"about {question[:6]}")

    with endpoint(respond) as (url, requests):
        world = served(make_world, url, retries=0, objective={"max_infrastructure_failures": 1})
        result = world.do("evaluate")
    assert (result["calls"], result["metrics"]["task_success_rate"]) == (len(requests), 1)
    assert "HTTP 503: busy" in world.log
    assert sum(entry["purpose"] == "outage" for entry in world.journal()) == 5
    assert world.do("audit")["intact"]
