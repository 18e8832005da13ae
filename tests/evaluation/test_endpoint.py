import json
import queue
from itertools import pairwise
from types import SimpleNamespace

import pytest

from skillratchet.evaluation import scheduler
from tests.nights import cases, completion, endpoint
from tests.support import tree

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
        None,
        (200, {"Trickle": 1}, " " * 600),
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


@pytest.mark.parametrize("status", [400, 401])
def test_a_lasting_fault_is_not_retried_and_keys_are_not_stored(make_world, monkeypatch, status):
    monkeypatch.setenv("SHOP_AUTH", KEY)
    with endpoint(lambda request: (status, {}, f"Bad: {request['authorization']}")) as (
        url,
        requests,
    ):
        world = served(make_world, url)
        error = world.do("evaluate", status=4)["error"]
    assert [request["authorization"] for request in requests] == [f"Bearer {KEY}"]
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
