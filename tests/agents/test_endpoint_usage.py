"""What an endpoint's counts of tokens show: what it bills, and whether it cut the prompt."""

import json
from contextlib import closing
from pathlib import Path

import pytest

from skillratchet.agents.endpoint import read_reply
from skillratchet.contracts.evaluation import EndpointAgent
from skillratchet.skill.tree import File
from skillratchet.trials.jobs import Job, Worker
from tests.nights import cases, endpoint
from tests.support import SKILL, lone_skill, write

PRICES = {"input_price": 1e6, "output_price": 1e7}
PROSE = "Answer the customer in one short and friendly paragraph. "


def body(**usage):
    return json.dumps({"choices": [{"message": {"content": "about topic0"}}], "usage": usage})


def reasoning(tokens):
    return {"completion_tokens_details": {"reasoning_tokens": tokens}}


@pytest.mark.parametrize("status", [200, 500])
@pytest.mark.parametrize(
    "usage",
    [
        {"completion_tokens": 30, "total_tokens": 130, **reasoning(25)},
        {"completion_tokens": 30, **reasoning(25)},
        {"completion_tokens": 20, "total_tokens": 130, **reasoning(10)},
        {"completion_tokens": 5, "total_tokens": 130},
        {"completion_tokens": 5, "total_tokens": 105, **reasoning(25)},
        {"completion_tokens": 5, "reasoning_tokens": 25},
        {"total_tokens": 130},
    ],
)
def test_reasoning_is_charged_once(status, usage):
    agent = EndpointAgent(kind="openai", model="m", **PRICES)
    output = read_reply(agent, status, {}, body(prompt_tokens=100, **usage))
    assert (output.tokens, output.cost) == (130, 100 + 300)


def counting(count):
    """An endpoint that makes `count(system, user)` of a prompt: a number, or a whole usage."""

    def respond(request):
        *system, user = (message["content"] for message in request["messages"])
        usage = count("".join(system), user)
        return 200, {}, body(**usage if isinstance(usage, dict) else {"prompt_tokens": usage})

    return endpoint(respond)


def asked(url, skill, times=1):
    job = Job(
        agent=EndpointAgent(kind="openai", model="m", base_url=url, **PRICES),
        request={"input": "q" if skill else PROSE * 400},
        timeout_s=30,
        base=Path(),
        target=lone_skill("helper", {"SKILL.md": File(skill.encode())}) if skill else None,
    )
    with closing(Worker()) as worker:
        return [worker.perform(job) for _ in range(times)][-1]


def quarter(system, user):
    return len(system + user) // 4


@pytest.mark.parametrize(
    ("skill", "count"),
    [
        (PROSE * 300, lambda *texts: 2050 if quarter(*texts) > 4096 else quarter(*texts)),
        (PROSE * 300, lambda *texts: min(4096, quarter(*texts))),
        (PROSE * 900, lambda *texts: min(3000, quarter(*texts))),
        ("\u8bf7\u7b80\u77ed\u56de\u7b54\u3002" * 800, lambda *_: 2051),
        (PROSE * 900, lambda _, user: 9 + len(user) // 4),
    ],
    ids=["to half", "by a little", "to an odd size", "Chinese", "the system message"],
)
def test_a_cut_prompt_is_a_broken_set_up_and_is_charged(skill, count):
    with counting(count) as (url, requests):
        output = asked(url, skill)
    assert (output.broken_setup, "cut the prompt" in output.error) == (True, True)
    assert output.cost == sum(count(*(m["content"] for m in r["messages"])) for r in requests)


@pytest.mark.parametrize(
    ("skill", "count", "probes"),
    [
        (PROSE * 900, quarter, 0),
        (PROSE * 900, lambda *texts: len(" ".join(texts).split()), 1),
        ("\u8bf7\u7b80\u77ed\u56de\u7b54\u3002" * 800, lambda *texts: len("".join(texts)) // 3, 1),
        (f"| a {' ' * 200}|{'-' * 200}|\n" * 100, lambda *texts: len(" ".join(texts).split()), 0),
        ("x" * 3 + (PROSE * 300)[:16380], quarter, 1),
        (PROSE * 900, lambda *t: {"prompt_tokens": 300, "cache_read_input_tokens": quarter(*t)}, 0),
        (PROSE * 90, lambda *_: 7, 0),
        (PROSE * 900, lambda *_: 7, 1),
        (PROSE * 900, lambda *_: {}, 0),
    ],
    ids=["usual", "words", "Chinese", "spaces", "4096", "cached", "fixed", "fixed, long", "none"],
)
def test_a_whole_prompt_is_graded_and_probed_once_at_most(skill, count, probes):
    with counting(count) as (url, requests):
        output = asked(url, skill, times=3)
    assert (output.error, output.text, len(requests)) == (None, "about topic0", 3 + probes)


def test_a_proposers_cut_prompt_counts_as_too_long():
    with counting(lambda *_: 2050) as (url, _):
        assert asked(url, None).refused.startswith("context_length_exceeded")


def test_a_cut_prompt_is_never_scored_and_a_longer_context_mends_it(make_world):
    context = [2048]
    with counting(lambda *texts: min(context[0], quarter(*texts))) as (url, _):
        agent = {"kind": "openai", "model": "m", "base_url": url}
        world = make_world(
            rows=cases()[10:15], objective={"max_infrastructure_failures": 5}, agent=agent
        )
        write(world.skill / "SKILL.md", SKILL + PROSE * 200)
        assert world.begin().do("evaluate", status=4)["error"]["details"]["broken_setup"]
        context[0] = 8192
        assert world.do("evaluate")["metrics"]["task_success_rate"] == 1
