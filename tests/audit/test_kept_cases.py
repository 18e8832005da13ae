"""The texts of cases: kept once with a charge, checked by the audit, and shown by no report."""

from dataclasses import replace

import pytest

from skillratchet.agents.interface import AgentOutput
from skillratchet.base import limits
from skillratchet.contracts.events import CallsCharged
from skillratchet.experiment.freezing import verified_suite
from skillratchet.trials.call import CallKey
from skillratchet.trials.call_cache import CallCache
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.objects import place_of
from tests.nights import cases
from tests.support import reseal, tree

SECRET = "ghp_" + "a1B2" * 9
ODD = [
    {"id": "json", "input": {"ask": ["caf\u00e9"]}, "expected": [1, 2], "rubric": ["Is short"]},
    {"id": "secret", "input": f"topic1 {SECRET}", "expected": "no"},
    {"id": "long", "input": "start " + "word " * 30_000 + "end", "expected": "no"},
]
ROWS = [row for row in cases() if row["id"].endswith(("-0", "-1"))]


@pytest.fixture
def world(make_world):
    return make_world(rows=[*ROWS, *({**row, "split": "train"} for row in ODD)]).begin()


def case(world, name):
    return verified_suite(Workspace(world.workspace), None).cases[name]


def keep(world, *kept, calls=1):
    workspace = Workspace(world.workspace)
    journal = workspace.journal()
    cache = CallCache(journal)
    cache.keep_cases(case(world, each) if isinstance(each, str) else each for each in kept)
    for _ in range(calls):
        key = CallKey(role="proposer", purpose="proposal", agent_fingerprint="", slot=(cache.size,))
        cache.put(key, AgentOutput(), attempt=1)
    workspace.charge(journal)
    return workspace.state.noted(CallsCharged)


def texts(world):
    return Workspace(world.workspace).kept_cases()


def complaint(world):
    [finding] = world.do("audit", status=3)["findings"]
    return finding["message"]


def test_cases_are_read_back_by_id_without_secrets_and_within_the_limit(world):
    rendered = replace(case(world, "train-0-0"), prompt="Please see to topic0.")
    keep(world, "json", "secret", "long", "held-1-0", rendered)
    kept = texts(world)
    assert kept["json"].to_json() == {**ODD[0], "split": "train", "whole": True, "rendered": False}
    assert (kept["secret"].input, kept["secret"].whole) == ("topic1 [secret]", False)
    long = kept["long"].input
    assert (long[:5], long[-3:], "cut ...]" in long) == ("start", "end", True)
    assert len(long) < limits.KEPT_CASE_BYTES["input"]
    assert (kept["held-1-0"].split, kept["held-1-0"].expected) == ("validation", "about topic1")
    assert kept["train-0-0"].input == "Please see to topic0."
    assert not any(SECRET.encode() in content for content in tree(world.workspace).values())
    assert world.do("audit")["intact"]


def test_a_case_is_kept_once_and_makes_no_event_of_its_own(world, monkeypatch):
    monkeypatch.setattr(limits, "KEPT_CASES_OBJECT_BYTES", 300)
    assert keep(world, "json", calls=0) == []
    keep(world, "json", "json", "held-1-0", "held-2-0")
    keep(world, "json")
    charges = keep(world, "json", "held-3-0")
    assert [len(charge.to_json().get("cases", [])) for charge in charges] == [2, 0, 1]
    assert list(texts(world)) == ["json", "held-1-0", "held-2-0", "held-3-0"]
    assert world.do("audit")["intact"]


@pytest.mark.parametrize(
    ("name", "change", "fault"),
    [
        ("held-1-0", {"input": "other", "written": (None, None)}, "not one that `init` registered"),
        ("held-1-0", {"split": "train"}, "not one that `init` registered"),
        ("secret", {"id": "invented"}, "not one that `init` registered"),
        ("final-1-0", {}, "before the final test was opened"),
        ("final-1-0", {"split": "validation"}, "before the final test was opened"),
    ],
)
def test_the_audit_finds_a_case_that_does_not_belong(world, name, change, fault):
    keep(world, replace(case(world, name), **change))
    assert fault in complaint(world)
    assert "final-1-0" not in complaint(world)


def test_the_audit_finds_a_text_that_is_replaced_or_lost(world):
    keep(world, "json")
    [name] = keep(world)[0].cases
    reseal(world.ledger, lambda events: events[-1]["data"].update(cases=[name]))
    assert "a second time" in complaint(world)
    (world.workspace / place_of(name)).unlink()
    assert f"{place_of(name)} is missing" in complaint(world)


def test_only_a_report_that_is_asked_shows_a_validation_text_and_nothing_a_test_text(world):
    world.offer("a", "Know topic2, topic3, topic4, topic5 and topic6.")
    world.run()
    world.do("finalize", "--output", world.path())
    keep(world, "held-1-0", "final-1-0")
    assert [texts(world)[name].input for name in ("held-1-0", "final-1-0")] == [
        "topic1 heldword0",
        "topic1 finalword0",
    ]
    page, summary, full, table = map(world.path, (".html", ".md", ".html", ".csv"))
    world.do("report", "--output", page)
    world.do("report", "--output", summary)
    world.do("report", "--output", full, "--include-text")
    world.do("export", "observations", "--output", table)
    shown = [path.read_text() for path in (page, summary, table)]
    shown += [str(world.do(command)) for command in ("ledger", "status", "audit")]
    assert not any(word in text for text in shown for word in ("heldword", "finalword"))
    assert ("heldword" in full.read_text(), "finalword" in full.read_text()) == (True, False)
