"""The calls that `start` makes: one real trial of the agent, skill and grader, and the decoys."""

import os
import time
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from skillratchet.agents.interface import AgentOutput
from skillratchet.agents.named import NamedAgent
from skillratchet.base.canonical import canonical
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.cases.decoys import Screening
from skillratchet.contracts.calls import Options
from skillratchet.contracts.cases import Case
from skillratchet.contracts.suites import FirstTrial
from skillratchet.experiment.freezing import freeze
from skillratchet.skill.tree import Package
from skillratchet.trials.arms import Arm, TrialPair
from skillratchet.trials.budget import Budget, OutOfBudgetError
from skillratchet.trials.call_cache import CallCache, kept_calls
from skillratchet.trials.case_checks import why_it_failed
from skillratchet.trials.graders.actions import calls_for, is_routing
from skillratchet.trials.jobs import temporary_folder
from skillratchet.trials.measure import Harness, MeasurePlan, TrialRow, measure
from skillratchet.trials.outages import outage_refusal
from skillratchet.trials.retries import RetryPolicy
from skillratchet.trials.runner import open_runner
from skillratchet.trials.suite import EvalSuite
from skillratchet.workspace.journal import Journal

_PURPOSE = "trying one case"


def first_case(suite: EvalSuite, unseen: Collection[str]) -> Case:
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


def run_first_trial(
    suite: EvalSuite,
    case: Case,
    skill: Package,
    agent: NamedAgent,
    options: Options,
    budget: Budget,
) -> tuple[FirstTrial, list[Notice]]:
    """A failed task is a result. An error is a refusal."""
    arm = Arm.of(suite, skill, skill.version())
    suite.check_sandbox()
    policy = RetryPolicy.of(suite.evaluation)
    plan = MeasurePlan(purpose=_PURPOSE, explain=partial(outage_refusal, agent=agent))
    with (
        temporary_folder("probe-") as scratch,
        open_runner(options, policy, CallCache(Journal(scratch, None)), budget) as runner,
    ):
        harness, began = Harness(runner=runner, suite=suite), time.monotonic()
        try:
            [pair] = measure(harness, [TrialRow(case, 1, [arm])], plan)
        except OutOfBudgetError as spent:
            raise spent.cap.refusal(
                "leaves no room for one whole trial.", "Raise it. No workspace was created."
            ) from None
        seconds = time.monotonic() - began
        output, grade = runner.result_of(harness.spec(_PURPOSE, arm, case))
    passed = bool(pair.trials[0].passed)
    trial = FirstTrial(
        case_id=case.id,
        split=case.split or "validation",
        passed=passed,
        # An edit could be fitted to why a validation case failed, so that is left to `show`.
        reason=None if passed or case.split != "train" else why_it_failed(case, output, grade),
        loaded_skill=output.loaded_skill,
        seconds=round(seconds, 2),
    )
    cautions = (each for each in runner.cautions.notices() if each.code != "trials_timed_out")
    return trial, [*_notices(suite, pair, output), *cautions]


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


def try_decoys(screening: Screening, options: Options, budget: Budget) -> None:
    """Finish the screening. The judges' calls are kept until all have been made."""
    suite = screening.suite
    calls: AbstractContextManager[CallCache] = nullcontext(CallCache())
    if screening.planned_calls:
        frozen = freeze(suite, suite.folder)
        inputs = os.fsencode(suite.objective_file.name) + canonical([frozen.cases, frozen.files])
        calls = kept_calls("start", inputs, suite.folder)
    policy = RetryPolicy.of(suite.evaluation)
    with calls as cache, open_runner(options, policy, cache, budget) as runner:
        screening.finish(runner)
    screening.require_a_sound_case()
