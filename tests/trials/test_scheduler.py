"""Outages, the cap on time and interrupts, against a scripted provider on a simulated clock."""

import heapq
import queue
import random
import signal
from itertools import count, pairwise
from pathlib import Path
from types import SimpleNamespace

import pytest

from skillratchet.agents.interface import AgentOutput
from skillratchet.base.errors import Refusal
from skillratchet.contracts.calls import Listener
from skillratchet.contracts.evaluation import CommandAgent
from skillratchet.trials import budget, scheduler
from skillratchet.trials.budget import Budget, Cap, OutOfBudgetError
from skillratchet.trials.call import Call, CallKey, CallResult
from skillratchet.trials.executors import Executor
from skillratchet.trials.jobs import Job
from skillratchet.trials.retries import RetryPolicy
from skillratchet.trials.scheduler import Scheduler, make, together

FINE, DOWN = AgentOutput(text="fine"), AgentOutput(error="HTTP 503", outage=True)
HOUR = 3600


def limited(seconds):
    return AgentOutput(error="usage limit", outage=True, retry_after_s=seconds)


class Night(Listener):
    """The clock, the queue, the executor and the cache in one. `provider` gets a request."""

    def __init__(self, monkeypatch):
        self.now, self.takes, self.due, self.serial = 0.0, 1.0, [], count()
        self.sent, self.stored, self.said = [], [], []
        self.review = lambda output: None
        clock = SimpleNamespace(monotonic=lambda: self.now)
        night = self

        class Arrivals(queue.Queue):
            def get(self, timeout):
                if self.empty():
                    night.pass_time(timeout)
                return super().get(block=False)

        monkeypatch.setattr(scheduler, "time", clock)
        monkeypatch.setattr(budget, "time", clock)
        monkeypatch.setattr(
            scheduler, "queue", SimpleNamespace(SimpleQueue=Arrivals, Empty=queue.Empty)
        )

    def pass_time(self, seconds):
        self.now = min(self.now + seconds, self.due[0][0] if self.due else float("inf"))
        while self.due and self.due[0][0] <= self.now:
            _, _, deliver, output = heapq.heappop(self.due)
            deliver(output)

    def log(self, message):
        self.said.append(message)

    def model_change(self, key, output):
        return None

    def put(self, key, output, grade, attempt):
        self.stored.append((key, output))
        return CallResult(output=output)

    def call(self, case, side):
        key = CallKey(
            role="agent",
            purpose="test",
            agent_fingerprint="a",
            slot=(),
            case_id=str(case),
            skill_fingerprint=side,
        )
        agent = CommandAgent(kind="command", command=["x"])
        job = Job(agent=agent, request={"input": (case, side)}, timeout_s=1, base=Path())
        return make(Call(key, job, self.review))

    def run(self, provider, cases=20, jobs=4, minutes=None, is_new=False, **policy):
        """The errors that the routines were given, by case and side."""

        def submit(job, deliver):
            self.sent.append((self.now, job.request["input"]))
            output = provider(job.request["input"])
            takes = 0.1 if output.error else self.takes
            heapq.heappush(self.due, (self.now + takes, next(self.serial), deliver, output))

        caps = [Cap("max_minutes", minutes)] if minutes else []
        self.budget = Budget(caps, [] if is_new else [0.0])
        usual = {"retries": 0, "backoff_s": 0.5, "max_outage_s": 900, "longest_wait_s": 6 * HOUR}
        batch = Scheduler(
            Executor(submit, jobs), self, self.budget, RetryPolicy(**usual | policy), self
        )
        routines = (together(self.call(case, side) for side in "pc") for case in range(cases))
        return {
            (case, side): result.output
            for case, pair in enumerate(batch.run(routines, lambda _: False))
            for side, result in zip("pc", pair, strict=True)
            if result.output.error
        }

    def refusal(self, *arguments, **settings):
        with pytest.raises(Refusal) as raised:
            self.run(*arguments, **settings)
        assert raised.value.code == "agent_unavailable"
        return raised.value


@pytest.fixture
def night(monkeypatch):
    return Night(monkeypatch)


@pytest.mark.parametrize("jobs", [1, 8])
@pytest.mark.parametrize("lasts", [0.3, 3, 40, 880])
def test_an_outage_is_probed_by_one_call_and_costs_no_result(night, jobs, lasts):
    assert night.run(lambda _: DOWN if 2 <= night.now < 2 + lasts else FINE, jobs=jobs) == {}
    probes = [time for time, _ in night.sent if 2.2 < time < 2 + lasts]
    waits = [round(later - earlier - 0.1, 6) for earlier, later in pairwise(probes)]
    assert waits == [min(2**n, 30) for n in range(len(waits))]
    assert sum(not output.error for _, output in night.stored) == 40
    assert night.budget.calls == len(night.sent)
    assert "HTTP 503" in night.said[0]
    assert "Waiting 0.5 s, and giving up in 15 minutes" in night.said[0]


@pytest.mark.parametrize(("jobs", "cases"), [(1, 20), (8, 20), (1, 2)])
def test_an_outage_that_lasts_is_waited_out_once(night, jobs, cases):
    refusal = night.refusal(lambda _: DOWN if len(night.sent) > 3 else FINE, cases, jobs)
    assert 900 < night.now < 910
    assert "no answer for 15 minutes (HTTP 503)" in refusal.message


@pytest.mark.parametrize(
    ("settings", "within"),
    [({"is_new": True}, 21), ({"max_outage_s": 0}, 1), ({"minutes": 2}, 120)],
)
def test_a_dead_provider_is_given_up_sooner(night, settings, within):
    night.refusal(lambda _: DOWN, **settings)
    assert night.now < within


@pytest.mark.parametrize("jobs", [1, 8])
@pytest.mark.parametrize("failure", [DOWN, limited(1)])
@pytest.mark.parametrize(
    "broken",
    [{(0, "p")}, {(19, "c")}, {(7, "p"), (7, "c"), (8, "p")}, {(case, "c") for case in range(20)}],
    ids=["first", "last", "neighbours", "a side"],
)
def test_a_request_that_always_fails_is_no_outage(night, jobs, failure, broken):
    errors = night.run(lambda sent: failure if sent in broken else FINE, jobs=jobs, is_new=True)
    assert set(errors) == broken
    assert not any(output.outage or output.retry for output in errors.values())
    assert night.now < 40 + 30 * len(broken)
    assert all(output.text == "" for key, output in night.stored if key.case_id is None)


def test_a_lone_request_that_always_fails_is_no_outage(night):
    assert len(night.run(lambda sent: DOWN if sent[0] == 0 else FINE, cases=1)) == 2
    assert night.now < 60


@pytest.mark.parametrize("jobs", [1, 8])
def test_a_provider_that_fails_at_random_blames_no_request(night, jobs):
    luck = random.Random(0)
    assert night.run(lambda _: DOWN if luck.random() < 0.4 else FINE, 200, jobs) == {}


@pytest.mark.parametrize("period", [2, 5, 10, 25, 60])
def test_a_slow_rate_limit_blames_no_request(night, period):
    free = [0]

    def provider(_):
        if night.now < free[0]:
            return DOWN
        free[0] = night.now + period
        return FINE

    assert night.run(provider) == {}


def test_other_calls_do_not_wait_for_a_probe_that_is_at_work(night):
    night.takes = 300
    assert night.run(lambda _: DOWN if night.now < 0.2 else FINE, cases=2) == {}
    assert night.now < 340


def test_a_usage_limit_pauses_the_night_even_if_it_lifts_a_little_late(night):
    def provider(_):
        left = 3 * HOUR - night.now
        return limited(left) if left > 0 else DOWN if left > -5 else FINE

    assert night.run(provider, minutes=240) == {}
    assert sum(time < 3 * HOUR for time, _ in night.sent) == 4
    assert "Waiting 3 hours, until 20" in night.said[0]


@pytest.mark.parametrize(("hours", "minutes"), [(3, 170), (7, None), (1e300, None)])
def test_a_limit_that_lifts_too_late_ends_the_command_at_once(night, hours, minutes):
    refusal = night.refusal(lambda _: limited(hours * HOUR), minutes=minutes)
    assert (night.now, refusal.details) == (0.1, {"retry_after_s": hours * HOUR})
    assert f"lifts in {hours:g} hours, at 2" in refusal.message


@pytest.mark.parametrize("asked", [1, 200, HOUR])
def test_stated_waits_do_not_go_on_for_ever(night, asked):
    night.refusal(lambda _: limited(asked))
    assert 900 <= night.now <= 1000 + asked


def test_a_hiccup_at_the_cap_is_the_cap(night):
    with pytest.raises(OutOfBudgetError):
        night.run(lambda _: limited(3) if night.now > 4 else FINE, minutes=0.1)


def test_the_cap_on_time_ends_calls_in_flight_and_counts_them(night):
    night.takes = 50
    with pytest.raises(OutOfBudgetError, match="max_minutes"):
        night.run(lambda _: FINE, minutes=1)
    outcomes = [(output.error is None, output.timed_out) for _, output in night.stored]
    assert outcomes == [(True, False)] * 4 + [(False, False)] * 4
    assert (night.now, night.budget.calls) == (60, 8)


@pytest.mark.parametrize("moment", ["review", "put"])
def test_an_interrupt_loses_and_doubles_no_finished_call(night, moment):
    usual, interrupts = getattr(night, moment), [signal.SIGINT]

    def interrupted(*arguments, **named):
        if interrupts:
            signal.raise_signal(interrupts.pop())
        return usual(*arguments, **named)

    setattr(night, moment, interrupted)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            night.run(lambda _: FINE)
    finally:
        assert signal.signal(signal.SIGINT, handler) is signal.default_int_handler
    assert [output for _, output in night.stored] == [FINE] * 4
    assert len({key for key, _ in night.stored}) == night.budget.calls == 4
