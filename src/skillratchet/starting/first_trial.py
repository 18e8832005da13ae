"""One real trial, to show that the agent, the skill and the grader work together."""

import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from skillratchet.agents.interface import AgentOutput
from skillratchet.agents.named import NamedAgent
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import clip
from skillratchet.contracts.calls import Options
from skillratchet.contracts.cases import Case
from skillratchet.contracts.suites import FirstTrial
from skillratchet.skill.tree import Package
from skillratchet.trials.arms import Arm, TrialPair, TrialSpec
from skillratchet.trials.budget import Budget, OutOfBudgetError
from skillratchet.trials.call_cache import CallCache
from skillratchet.trials.cautions import Cautions
from skillratchet.trials.graders.actions import calls_for, is_routing
from skillratchet.trials.graders.grader import Grade
from skillratchet.trials.jobs import temporary_folder
from skillratchet.trials.outages import OutageError, outage_refusal
from skillratchet.trials.retries import RetryPolicy
from skillratchet.trials.runner import open_runner
from skillratchet.trials.suite import EvalSuite
from skillratchet.workspace.journal import Journal

_PURPOSE = "trying one case"


@dataclass(frozen=True, kw_only=True)
class Probed:
    probe: FirstTrial
    calls: int
    cost: float
    notices: list[Notice]


def probe_case(suite: EvalSuite, unseen: Collection[str]) -> Case:
    """Never a test case, or one of `unseen`. Train cases come first, then the most parts tried."""
    free = [case for case in suite.cases.values() if case.split != "test" and case.id not in unseen]
    if not free:
        raise Refusal(
            "invalid_cases",
            "The earlier workspace has sealed every case that could be tried. Add a new one.",
        )

    def parts(case: Case) -> tuple[bool, ...]:
        is_called_for = calls_for(case, suite.skill_name)
        return case.split == "train", is_called_for, suite.judge_calls(case) > 0, bool(case.files)

    return max(free, key=parts)


def run_probe(
    suite: EvalSuite,
    case: Case,
    skill: Package,
    agent: NamedAgent,
    options: Options,
    budget: Budget,
) -> Probed:
    """A failed task is a result. An error is a refusal."""
    arm = Arm.of(suite.skill_name, skill, skill.version(), withheld=suite.evaluation.withheld)
    suite.check_sandbox()
    policy = RetryPolicy.of(suite.evaluation)
    with (
        temporary_folder("probe-") as scratch,
        open_runner(options, policy, CallCache(Journal(scratch, None)), budget) as runner,
    ):
        began = time.monotonic()
        try:
            [pair] = runner.run_cases(suite, _PURPOSE, [arm], [case], numbers=[1])
        except OutageError as outage:
            raise outage_refusal(outage, agent) from None
        except OutOfBudgetError as spent:
            flag = f"--{spent.cap.rule.replace('_', '-')}"
            message = f"{flag} leaves no room for one whole trial. Raise it. Nothing was written."
            raise Refusal("budget_exhausted", message, rule=spent.cap.rule) from None
        seconds = time.monotonic() - began
        spec = TrialSpec(suite=suite, purpose=_PURPOSE, arm=arm, case=case, number=1)
        output, grade = runner.result_of(spec)
    passed = bool(pair.trials[0].passed)
    probe = FirstTrial(
        case_id=case.id,
        split=case.split or "validation",
        passed=passed,
        # An edit could be fitted to why a validation case failed, so that is left to `show`.
        reason=None if passed or case.split != "train" else _reason(case, output, grade),
        loaded_skill=output.loaded_skill,
        seconds=round(seconds, 2),
    )
    notices = list(_notices(suite, pair, output))
    return Probed(probe=probe, calls=runner.budget.calls, cost=runner.budget.cost, notices=notices)


def _reason(case: Case, output: AgentOutput, grade: Grade | None) -> str:
    unmet = [f"{c.text}: {c.reason}" for c in (grade.criteria if grade else []) if not c.met]
    reason = " ".join(unmet) or (grade.feedback if grade else "")
    mismatch = f"{clip(case.expected)!r} was expected, and the reply was {clip(output.text)!r}."
    return clip(reason or mismatch, 1000)


def _notices(suite: EvalSuite, pair: TrialPair, output: AgentOutput) -> Iterator[Notice]:
    case, name = pair.case, suite.skill_name
    if is_routing(case) and not pair.routing_known:
        message = (
            "The agent did not say which skills it used, and no case about triggering can be "
            'graded without that. Have it reply with {"output": ..., "skills_used": [...]}.'
        )
        yield Notice(code="skills_not_reported", message=message)
    elif output.loaded_skill is False and calls_for(case, name) and not is_routing(case):
        message = (
            f"The agent never loaded {name} in this trial, so no edit to its body could have "
            "helped. An agent chooses a skill by its `description`: make that name such tasks, or "
            "tune it with `start --triggers`."
        )
        yield Notice(code="skill_not_loaded", message=message)
    if output.timed_out:
        message = (
            "The trial ran out of time or turns before it could be graded. If the task needs "
            "longer, start again with a higher --timeout."
        )
        yield Notice(code="trials_timed_out", message=message)
    cautions = Cautions()
    cautions.note(_PURPOSE, [pair])
    yield from (notice for notice in cautions.notices() if notice.code != "trials_timed_out")
