"""The calls that make one observation, or one pair of them, as routines for the scheduler."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from skillratchet.contracts.calls import Reply, Role
from skillratchet.contracts.canonical import canonical, sha256
from skillratchet.contracts.cases import Case
from skillratchet.contracts.evaluation import (
    Agent,
    CommandAgent,
    CommandGrader,
    JudgeGrader,
    PairwiseGrader,
)
from skillratchet.contracts.events import Version
from skillratchet.contracts.nights import Dispute
from skillratchet.contracts.runs import Trial
from skillratchet.evaluation.cache import Call
from skillratchet.evaluation.graders import computed, judges
from skillratchet.evaluation.graders.judges import Preference
from skillratchet.evaluation.jobs import Files, Job
from skillratchet.evaluation.scheduler import Routine
from skillratchet.evaluation.suite import EvalSuite
from skillratchet.importers.interface import numbers

_OTHER: dict[Preference, Preference] = {"a": "b", "b": "a", "tie": "tie"}


@dataclass(frozen=True)
class Arm:
    version: Version
    files: Files
    label: str
    """Tells two runs of one version apart."""
    reused: Mapping[str, Mapping[int, Trial]] = field(default_factory=dict)
    """For a pooled parent: the cases that need no call, and their trials."""


@dataclass(frozen=True)
class TrialPair:
    """One case and trial: a result and an output for each side."""

    case: Case
    number: int
    trials: list[Trial]
    outputs: list[str]
    dispute: Dispute | None = None
    overran: bool = False
    """On every side."""

    @property
    def is_gap(self) -> bool:
        return any(trial.passed is None for trial in self.trials)

    def won_by(self, winner: Preference) -> "TrialPair":
        """`a` is the parent and `b` the candidate. In a tie, both pass."""
        verdicts = winner != "b", winner != "a"
        pairs = zip(self.trials, verdicts, strict=True)
        return replace(self, trials=[replace(t, passed=t.passed and won) for t, won in pairs])


@dataclass(frozen=True)
class Observer:
    suite: EvalSuite
    agent: Agent
    skill_name: str
    base: Path | Files
    rulings: Mapping[str, Preference]
    count_collisions: bool
    agent_base: Path | None = None
    """Where a transfer run's agent has its files."""
    agent_scripts: str = ""

    @property
    def calls_per_pair(self) -> int:
        grader = self.suite.evaluation.grader
        if isinstance(grader, PairwiseGrader):
            return 2 + 2 * len(grader.judges)
        return 4 if isinstance(grader, JudgeGrader) else 2

    def job(self, agent: Agent, request: dict[str, Any]) -> Job:
        return Job(agent, request, self.suite.evaluation.timeout_s, self.base)

    def agent_call(self, purpose: str, side: Arm, case: Case, number: int) -> Call:
        job = replace(
            self.job(self.agent, {"case_id": case.id, "trial": number, "input": case.given}),
            base=self.agent_base or self.base,
            skill=(self.skill_name, side.files),
            files=self.suite.files_of(case),
            routing=computed.is_routing(case),
        )
        slot, review = (side.version.manifest, side.label), partial(self._graded, case)
        return Call(
            job,
            "agent",
            purpose,
            slot,
            case.id,
            number,
            side.version.fingerprint,
            review,
            self.agent_scripts,
        )

    def _graded(self, case: Case, reply: Reply) -> Reply:
        """Runs before secrets are removed, so the verdict is on what the agent really said."""
        evaluation = self.suite.evaluation
        if reply.overran and evaluation.on_timeout == "infrastructure":
            return reply.model_copy(update={"error": "it ran out of time"})
        if reply.overran or not computed.selection(case, reply)[0]:
            return reply.model_copy(update={"passed": False})
        try:
            test = computed.check_for(evaluation.grader, case)
            return reply.model_copy(update={"passed": test(reply.output) if test else None})
        except ValueError as problem:
            return reply.model_copy(update={"error": f"grading failed: {problem}", "retry": False})

    def _grader_call(self, of: Call, case: Case, output: str) -> Call | None:
        grader = self.suite.evaluation.grader
        role: Role
        if isinstance(grader, CommandGrader):
            request = {
                **of.job.request,
                "expected": case.wanted,
                "rubric": case.rubric,
                "output": output,
            }
            job, role = (
                self.job(CommandAgent(kind="command", command=grader.command), request),
                "grader",
            )
            return replace(of, job=job, role=role, slot=(of.key,), review=judges.command_verdict)
        if isinstance(grader, JudgeGrader) and (
            criteria := judges.criteria_of(grader.rubric, case)
        ):
            job, role = (
                self.job(grader.judge, {"input": judges.rubric_prompt(criteria, case, output)}),
                "judge",
            )
            review = partial(judges.rubric_verdict, criteria)
            return replace(of, job=job, role=role, slot=(of.key,), review=review)
        return None

    def observe(
        self, purpose: str, sides: list[Arm], case: Case, number: int
    ) -> Routine[TrialPair]:
        if earlier := sides[0].reused.get(case.id, {}).get(number):
            alone = yield from self.observe(purpose, sides[1:], case, number)
            return TrialPair(case, number, [earlier, *alone.trials], ["", *alone.outputs])
        calls = [self.agent_call(purpose, side, case, number) for side in sides]
        # Which side goes first is a seeded coin, so that drift and load favour neither.
        step = 1 if self._coin("order", purpose, case, number) else -1
        replies = (yield calls[::step])[::step]
        grading = {
            position: call
            for position, reply in enumerate(replies)
            if reply.error is None and reply.passed is None
            if (call := self._grader_call(calls[position], case, reply.output))
        }
        verdicts = dict(zip(grading, (yield list(grading.values())), strict=True))
        trials = [
            self._trial(case, reply, verdicts.get(n, reply)) for n, reply in enumerate(replies)
        ]
        seen = TrialPair(
            case,
            number,
            trials,
            [reply.output for reply in replies],
            overran=all(reply.overran for reply in replies),
        )
        grader = self.suite.evaluation.grader
        if isinstance(grader, PairwiseGrader) and len(sides) == 2 and all(t.passed for t in trials):
            return (yield from self._preferred(grader, calls, seen))
        return seen

    def _coin(self, *parts: Any) -> bool:
        names = [part.id if isinstance(part, Case) else part for part in parts]
        return sha256(canonical([self.suite.evaluation.seed, names]))[0] < "8"

    def _trial(self, case: Case, reply: Reply, verdict: Reply) -> Trial:
        if reply.error or verdict.error:
            return Trial(None, reply.error or f"grader: {verdict.error}")
        tools = reply.tool_calls
        counted = self.count_collisions or computed.is_routing(case)
        passed = verdict.passed is not False
        values = numbers(
            score=passed if verdict.score is None else verdict.score,
            tokens=reply.tokens,
            cost=reply.cost,
            duration_ms=reply.duration_ms,
            tool_calls=len(tools) if isinstance(tools, list) else tools,
            collision=computed.selection(case, reply)[1] if counted else None,
        )
        if isinstance(self.suite.evaluation.grader, PairwiseGrader):
            del values["score"]
        return Trial(passed, None, values)

    def _preferred(
        self, grader: PairwiseGrader, of: list[Call], seen: TrialPair
    ) -> Routine[TrialPair]:
        if seen.outputs[0] == seen.outputs[1]:
            return seen
        keys = [call.key for call in of]
        calls = [
            replace(
                of[0],
                job=self.job(
                    judge,
                    {
                        "input": judges.preference_prompt(
                            grader.question, seen.case, *seen.outputs[::step]
                        )
                    },
                ),
                role="judge",
                slot=(keys, position, step),
                skill_fingerprint=None,
                review=judges.checked_preference,
            )
            for position, judge in enumerate(grader.judges)
            for step in (1, -1)
        ]
        replies = yield calls
        if error := next((reply.error for reply in replies if reply.error), None):
            return replace(seen, trials=[Trial(None, f"judge: {error}")] * 2)
        said = [judges.preference_of(reply) or "tie" for reply in replies]
        votes = {*said[0::2], *(_OTHER[vote] for vote in said[1::2])}
        if len(votes) == 1:
            return seen.won_by(votes.pop())
        name, in_order = sha256(canonical(keys))[:10], self._coin("shown", keys)
        if ruling := self.rulings.get(name):
            return seen.won_by(ruling if in_order else _OTHER[ruling])
        first, second = seen.outputs[:: 1 if in_order else -1]
        dispute = Dispute(id=name, case_id=seen.case.id, input=seen.case.input, a=first, b=second)
        return replace(seen, dispute=dispute)
