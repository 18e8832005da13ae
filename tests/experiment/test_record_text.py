"""The texts that a stored decision carries, which the gate leaves empty."""

from skillratchet.experiment.caveats import gate_decision
from skillratchet.gate import promotion
from tests.gate.test_sentences import SIZES, evidence, thresholds
from tests.support import NOISE, verdicts

BOUND = {"metric": "task_success_rate", "op": ">="}
LIMITS = [{**BOUND, "value": 0.9}, {**BOUND, "value": 0.0, "relative_to": "parent"}]


def arguments():
    limits = thresholds(hard_constraints=LIMITS, statistics={"unit": "family"})
    return limits, evidence(verdicts(NOISE)), SIZES


def test_the_gate_gives_no_text():
    decision = promotion.decide(*arguments())
    assert not any(check.message for check in decision.checks)
    assert decision.reasons == decision.retry == decision.warnings == []


def test_each_check_is_worded_by_its_own_rule():
    decision = gate_decision(*arguments())
    assert [check.message for check in decision.checks if check.kind == "constraint"] == [
        "task_success_rate is 0.54; it must be at least 0.9, and misses by 0.36",
        "Held to the parent's, task_success_rate is 0.54 (at least 0.5 is needed)",
    ]
    names = [reason.split(": ")[0] for reason in decision.reasons]
    assert names == ["hard_constraint:task_success_rate", "significance"]
    assert (
        decision.retry[0] == "A revised edit that meets hard_constraint:task_success_rate (>= 0.9)."
    )
    assert [notice.code for notice in decision.warnings] == ["families_unknown"]
