"""A crash fails its trial and is never tried again. An outage or a broken agent fails nothing."""

import json
import sys
from collections import Counter

import pytest

from skillratchet.agents.interface import AgentOutput
from skillratchet.trials.budget import Budget, Cap
from skillratchet.trials.crashes import triaged
from tests.checking.shop import Shop
from tests.nights import AGENT, cases, results
from tests.support import cli_text, codes, write

TEN = cases()[10:20]
FIRST_TRY = """
import json, os, sys
from pathlib import Path

def answer(request):
    tried = Path(os.environ["WORLD"], "tried-" + request["case_id"])
    if request["case_id"] in {cases} and not tried.exists():
        tried.touch()
        {fault}
    return {{"output": "about " + request["input"].split()[0], "cost": 1}}

if __name__ == "__main__":
    print(json.dumps(answer(json.load(sys.stdin))))
"""
PYTHON = {"kind": "python", "callable": "agent.py:answer"}
COMMAND = {"kind": "command", "command": [sys.executable, "-S", "agent.py"]}


def faulty(make_world, fault, agent=PYTHON, ids=("held-0-0", "held-1-4")):
    """The first attempt at each of these cases meets the fault, and a second would pass."""
    world = make_world(rows=TEN, agent=agent)
    write(world.root / "agent.py", FIRST_TRY.format(cases=ids, fault=fault))
    return world.begin()


def rate(result):
    return result["metrics"]["task_success_rate"]


def said(result, code):
    return next(each["message"] for each in result["warnings"] if each["code"] == code)


@pytest.mark.parametrize("jobs", [1, 4])
@pytest.mark.parametrize(
    ("agent", "fault"),
    [(PYTHON, "raise ValueError('bad reply')"), (PYTHON, "os._exit(9)"), (COMMAND, "sys.exit(2)")],
)
def test_a_crash_fails_its_trial_for_good(make_world, agent, fault, jobs):
    world = faulty(make_world, fault, agent)
    first, again = (world.do("evaluate", "--jobs", jobs) for _ in range(2))
    assert (rate(first), rate(again), again["calls"]) == (0.8, 0.8, 0)
    assert "in 2 trials" in said(first, "trials_crashed")
    assert "calls_retried" not in codes(first)
    assert world.do("audit")["intact"]


def test_a_cap_gives_a_crash_no_second_try(make_world):
    world = faulty(make_world, "raise ValueError", ids=("held-0-1", "held-0-2", "held-1-4"))
    for _ in range(4):
        world.do("evaluate", "--max-calls", 2, status=4)
    result = world.do("evaluate", "--max-calls", 2)
    assert (rate(result), world.state()["calls"]) == (0.7, 10)


def test_a_kill_gives_a_crash_no_second_try(make_world):
    world = make_world(rows=TEN).begin()
    world.set(dies_after=1)
    world.do("evaluate", "--max-calls", 2, status=4)
    world.set()
    # Neither the failure nor the charge had been written.
    for path in (world.workspace / "calls.jsonl", world.ledger):
        write(path, b"".join(path.read_bytes().splitlines(keepends=True)[:-1]))
    result = world.do("evaluate")
    assert (rate(result), result["calls"]) == (0.9, 8)


@pytest.mark.parametrize(
    ("agent", "fault"),
    [
        (PYTHON, "raise ConnectionResetError"),
        (PYTHON, "return {'output': '', 'outage': 'Busy', 'retry_after_s': 0.01}"),
        (COMMAND, "sys.exit(75)"),
        (COMMAND, "raise RuntimeError('No reply') from OSError('HTTP Error 503')"),
    ],
)
def test_an_outage_of_ones_own_agent_is_retried_and_counted(make_world, agent, fault):
    result = faulty(make_world, fault, agent).do("evaluate")
    assert (rate(result), result["calls"], "trials_crashed" in codes(result)) == (1, 12, False)
    assert said(result, "calls_retried").startswith("2 calls")


def test_what_a_crash_says_it_spent_is_charged(make_world):
    fault = """print('{"output": "", "cost": 5}'); sys.exit(1)"""
    world = faulty(make_world, fault, COMMAND, ids=("held-0-1",))
    assert world.do("evaluate")["cost"] == world.state()["cost"] == 9 + 5


@pytest.mark.parametrize("output", [{"timed_out": True}, {"error": "Odd", "crashed": True}])
def test_a_call_that_ran_and_reported_nothing_costs_the_mean(output):
    budget = Budget([Cap("max_cost", 6)])
    for each in ({"cost": 1}, {"cost": 2}, {"error": "HTTP 429", "outage": True}):
        budget.charge_for(True, AgentOutput(**each))
    assert budget.blocking(1) is None
    budget.charge_for(True, AgentOutput(**output))
    assert (budget.unreported_cost, budget.blocking(1)) == (1.5, budget.caps[0])


@pytest.mark.parametrize(("lives_for", "jobs"), [(0, 1), (0, 4), (4, 1), (9, 1)])
def test_a_broken_agent_is_refused_and_nothing_of_it_is_kept(make_world, lives_for, jobs):
    world = make_world(rows=TEN).begin()
    world.set(dies_after=lives_for)
    error = world.do("evaluate", "--jobs", jobs, status=4)["error"]
    assert (error["details"]["crashed"], "Please log in" in error["message"]) == (True, True)
    assert all(call["reply"]["passed"] is not False for call in world.journal())
    world.set()
    result = world.do("evaluate")
    assert (rate(result), result["calls"], world.do("audit")["intact"]) == (1, 10 - lives_for, True)


def test_a_broken_agent_that_meets_a_cap_is_not_scored(make_world):
    world = make_world(rows=TEN).begin()
    world.set(dies_after=0)
    world.do("evaluate", "--max-calls", 3, status=4)
    world.set()
    assert rate(world.do("evaluate")) == 1


def test_a_candidate_that_crashes_is_rejected_with_no_call_repeated(world):
    world.offer("a", "CRASH")
    world.offer("b", "Know topic2 and topic3.")
    assert results(world.run()) == [("rejected", "futility"), ("accepted", "validation")]
    assert set(Counter(call["key"] for call in world.journal() if call["attempt"]).values()) == {1}
    assert world.do("audit")["intact"]


def test_a_candidate_whose_crashes_hide_a_metric_is_withdrawn(make_world):
    limit = {"metric": "mean_tokens", "op": "<=", "value": 1000}
    world = make_world(objective={"hard_constraints": [limit]})
    write(
        world.root / "agent.py",
        AGENT.replace('"CRASH" in skill', '"CRASH" in skill and "-1" in request["case_id"]'),
    )
    world.offer("a", "CRASH, but know topic2, topic3, topic4, topic5, topic6 and topic7.")
    assert results(world.run()) == [("withdrawn", None)]


def test_an_agent_that_needs_a_skill_proves_nothing_against_none(tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD", str(tmp_path))
    shop = Shop(tmp_path)
    agent = tmp_path / "agent/agent.py"
    write(agent, agent.read_text().replace("    topic =", "    assert text\n    topic ="))
    flags = "--against", "none", "--workspace", tmp_path / "cache"
    error = shop.check(shop.skill, *flags, status=4)["error"]
    assert (error["details"]["crashed"], error["details"]["sides"]) == (True, ["old"])


def test_a_check_that_broke_off_after_spare_calls_resumes(make_world, tmp_path):
    world = make_world()
    world.set(dies_after=6)
    write(world.skill / "evals/cases.json", TEN)
    world.offer("a", "Be brief.")
    agent = write(world.root / "agent.json", PYTHON)
    command = "check", world.root / "ideas/a", "--against", world.skill, "--agent", agent
    flags = "--workspace", tmp_path / "cache", "--trials", 1, "--jobs", 1
    assert json.loads(cli_text(*command, *flags)[1])["error"]["details"]["crashed"]
    world.set()
    result = json.loads(cli_text(*command, *flags)[1])
    assert (result["calls"], "trials_crashed" in codes(result)) == (20 - 6, False)


EVALUATOR = """
import json, os, sys
from pathlib import Path

skill, output, ids = sys.argv[1:]
lines = ["case_id,passed,error"]
for name in Path(ids).read_text().split():
    tried = Path("tried-" + name)
    is_broken = "DEAD" in os.environ and len(list(Path().glob("tried-*"))) > 5
    error = json.loads(os.environ["ERRORS"]).get(name) if not tried.exists() else None
    tried.touch()
    lines.append(f"{name},,{error or 'Odd'}" if error or is_broken else f"{name},1,")
Path(output).write_text("\\n".join(lines))
"""


@pytest.fixture
def own_evaluator(make_world):
    command = [sys.executable, "-S", "evaluator.py", "{skill_dir}", "{output}", "{cases}"]
    world = make_world(rows=TEN, agent=None, grader=None, suite={"command": command})
    write(world.root / "evaluator.py", EVALUATOR)
    return world.begin()


def test_an_evaluators_case_is_retried_only_after_an_outage(own_evaluator, monkeypatch):
    monkeypatch.setenv("ERRORS", json.dumps({"held-0-1": "KeyError", "held-0-2": "HTTP 503"}))
    first, again = (own_evaluator.do("evaluate") for _ in range(2))
    assert (rate(first), rate(again), again["calls"]) == (0.9, 0.9, 0)
    assert {"trials_crashed", "calls_retried"} <= set(codes(first))
    assert own_evaluator.do("audit")["intact"]


def test_an_evaluator_that_dies_in_a_batch_fails_nothing(own_evaluator, monkeypatch):
    monkeypatch.setenv("ERRORS", "{}")
    monkeypatch.setenv("DEAD", "1")
    assert own_evaluator.do("evaluate", status=4)["error"]["details"]["crashed"]
    monkeypatch.delenv("DEAD")
    assert rate(own_evaluator.do("evaluate")) == 1


TRACEBACK = (
    'Traceback (most recent call last):\n  File "a.py", line 503, in ask\n    rate_limited()\n'
)
NODE = """TypeError: fetch failed
    at main (a.js:1) {
  [cause]: Error: read ECONNRESET
}

Node.js v22.1.0
"""


@pytest.mark.parametrize(
    ("log", "is_outage"),
    [
        (TRACEBACK + "openai.RateLimitError: Error code: 429 - {'error': 'Slow down'}", True),
        (TRACEBACK + "anthropic.APIStatusError: {'type': 'overloaded_error'}", True),
        (
            TRACEBACK
            + "httpx.HTTPStatusError: Server error '502 Bad Gateway'\nFor more, see a page",
            True,
        ),
        (TRACEBACK + "requests.exceptions.HTTPError: 500 Server Error: for url", True),
        (TRACEBACK + "openai.APIConnectionError: Connection error.", True),
        ("curl: (22) The requested URL returned error: 503", True),
        ("You have hit your usage limit", True),
        (NODE, True),
        (TRACEBACK + "httpx.HTTPStatusError: Server error '529 ' for url", True),
        (TRACEBACK + "google.api_core.exceptions.DeadlineExceeded: 504 Deadline Exceeded", True),
        (TRACEBACK + "aiohttp.ClientConnectorError: Cannot connect to host localhost:80", True),
        (TRACEBACK + "RuntimeError: The model is overloaded. Try again later.", True),
        (TRACEBACK + "RuntimeError: no JSON in: That method is overloaded.", False),
        (TRACEBACK + "chain.OutputParserException: Could not parse `HTTP 429 means wait`", False),
        (TRACEBACK + "RuntimeError: expected 500 rows", False),
        (TRACEBACK + "ValueError: bad reply: 'Tell them: HTTP 429, rate limit exceeded'", False),
        (TRACEBACK + "openai.RateLimitError: Error code: 429 - insufficient_quota", False),
        (TRACEBACK + "TimeoutError: the model took too long", False),
        ("HTTP 429, trying again\nThe reply failed validation", False),
        ("Error: no answer\n    at rateLimited (a.js:503)\n\nNode.js v22.1.0\n", False),
        ("", False),
    ],
)
def test_which_last_words_name_an_outage(log, is_outage):
    output = triaged(AgentOutput(error="exit status 1", log=log))
    assert (output.outage, output.crashed) == (is_outage, not is_outage)
