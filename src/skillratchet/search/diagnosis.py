"""What a version gets right and wrong on train cases, set out as five contrasts."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

from skillratchet.base.json_text import text_of
from skillratchet.base.phrases import clip
from skillratchet.contracts.cases import Case, LeakIndex
from skillratchet.contracts.events import Version
from skillratchet.contracts.nights import Cause, Contrast, Diagnosis, Example
from skillratchet.contracts.runs import Trial
from skillratchet.search.evaluator import Evaluator
from skillratchet.skill.leaks import HELD_OUT, mentioned_ids, without_leaks
from skillratchet.skill.words import similarity
from skillratchet.trials.arms import TrialSpec
from skillratchet.trials.measure import TRAIN, MeasurePlan, measure

_NEAR = 0.5
_LONGEST_LABEL, _MOST_CAUSES = 40, 25
_DEAD_AFTER = 5
_WORK = {
    "files",
    "tool_calls",
    "skills_used",
    "resources_loaded",
    "observations",
    "trajectory",
    "earlier_turns",
    "denials",
}


@dataclass(frozen=True)
class TrainResult:
    """One trial of a train case. What the agent did is read from the journal when it is needed."""

    evaluator: Evaluator
    spec: TrialSpec
    trial: Trial

    @cached_property
    def example(self) -> Example:
        case, (output, grade) = self.spec.case, self.evaluator.runner.result_of(self.spec)
        work = output.model_dump(mode="json", include=_WORK)
        if grade:
            work["feedback"] = self._reason(grade.feedback, output.text)
            work["criteria"] = [
                {**criterion.to_json(), "reason": self._reason(criterion.reason, output.text)}
                for criterion in grade.criteria
            ]
        # An agent with no sandbox can come across the case file, and so quote held-out cases.
        index = self.evaluator.workspace.leak_index
        shown = {name: _cleared(value, index) for name, value in work.items() if value}
        text = _cleared(output.text, index)
        return Example(id=case.id, input=case.given, expected=case.wanted, output=text, **shown)

    def _reason(self, text: str, reply: str) -> str:
        """A grader's words, less any line with a held-out answer from a file that cases share."""
        index, answers = self.evaluator.workspace.leak_index, self.evaluator.suite.held_out_answers
        case, shared = self.spec.case, self.evaluator.shared_answers
        own = "\n".join([case.id, case.input, case.expected, reply])

        def gives_away(line: str) -> bool:
            has_answer = any(answer in line for answer in answers) or shared.are_in(line, own)
            return has_answer or bool(mentioned_ids(line, index))

        return "\n".join(HELD_OUT if gives_away(line) else line for line in text.split("\n"))

    @property
    def causes(self) -> list[str]:
        """Why it failed, in words that other cases can share."""
        example = self.example
        if self.trial.passed:
            return []
        if len(example.criteria or ()) > 1 or not isinstance(example.expected, str):
            unmet = (criterion.text for criterion in example.criteria or () if not criterion.met)
            if found := [f"Not met: {_in_general(text)}" for text in unmet]:
                return list(dict.fromkeys(found))
        if 0 < len(expected := text_of(example.expected).strip()) <= _LONGEST_LABEL:
            is_short = len(output := example.output.strip()) <= _LONGEST_LABEL
            return [f"Expected {expected}, got {output if is_short else 'a long reply'}"]
        reasons = [example.feedback, *(c.text for c in example.criteria or () if not c.met)]
        return [_in_general(next(filter(None, reasons), "No reason was given"))]

    @property
    def closeness(self) -> float:
        """The grader's partial score, or else how alike the output and the expected text are."""
        expected = self.spec.case.expected
        return self.trial.values.get("score", 0) or (
            similarity(self.example.output, expected) if expected else 0
        )

    @property
    def cost(self) -> tuple[float, str]:
        return self.trial.values.get("tokens", len(self.example.output)), self.example.id


def run_train_cases(
    evaluator: Evaluator, version: Version, some: list[Case] | None = None
) -> list[TrainResult]:
    """One trial of each train case, or of `some`. A case with no verdict is left out."""
    objective, allowed = evaluator.workspace.objective, {c.id for c in evaluator.search_cases}
    cases = some or [case for case in evaluator.suite.split("train") if case.id in allowed]
    tolerated = max(objective.max_infrastructure_failures, min(_DEAD_AFTER, len(cases) // 4))
    arm = evaluator.arm(version)
    plan = MeasurePlan(purpose=TRAIN, tolerated=tolerated, gives_up_cases=True)
    pairs = measure(evaluator, evaluator.rows([arm], cases, [1]), plan)
    return [
        TrainResult(evaluator, evaluator.spec(TRAIN, arm, pair.case), pair.trials[0])
        for pair in pairs
        if not pair.is_gap
    ]


def has_run_train_cases(evaluator: Evaluator, version: Version) -> bool:
    arm, cases = evaluator.arm(version), evaluator.search_cases
    return all(evaluator.runner.cache.get(evaluator.spec(TRAIN, arm, case).key) for case in cases)


def commonest_causes(results: Iterable[TrainResult], most: int = _MOST_CAUSES) -> list[Cause]:
    counts = Counter(cause for each in results for cause in each.causes)
    return [Cause(cause=cause, cases=cases) for cause, cases in counts.most_common(most)]


def mean_score(results: Iterable[TrainResult]) -> float | None:
    scores = [each.trial.values["score"] for each in results if "score" in each.trial.values]
    return round(fmean(scores), 3) if scores else None


def _in_general(text: str) -> str:
    """Without the quotations and numbers that belong to one case."""
    return clip(re.sub(r"\d+", "N", re.sub(r'"[^"]*"|“[^”]*”|`[^`]*`', '"..."', text)), 200)


def diagnose(
    seen: list[TrainResult],
    before: list[TrainResult],
    *,
    judged: bool,
    every: list[TrainResult] | None = None,
) -> Diagnosis:
    """Sets out the results `seen`. Two contrasts need an earlier version's results, `before`.

    The totals are of `every` result, if only some are to be shown.
    """
    if not judged:
        unjudged = [each.example for each in seen]
        return Diagnosis(failures=[], successes=[], unjudged=unjudged, contrasts=[])
    earlier = {each.spec.case.id: each.trial.passed for each in before}
    successes = [each for each in seen if each.trial.passed]
    failures = [each for each in seen if not each.trial.passed]
    by_cost = sorted(successes, key=lambda each: each.cost)
    half = len(by_cost) // 2

    def that_had(verdict: bool, group: list[TrainResult]) -> list[TrainResult]:
        return [each for each in group if earlier.get(each.example.id) is verdict]

    contrasts = [
        {"success": successes, "failure": failures},
        {"repaired": that_had(False, successes), "unresolved": that_had(False, failures)},
        {"preserved": that_had(True, successes), "regressed": that_had(True, failures)},
        {"low_cost": by_cost[:half], "high_cost": by_cost[len(by_cost) - half :]},
        {
            "near_success": [each for each in failures if each.closeness >= _NEAR],
            "hard_failure": [each for each in failures if each.closeness < _NEAR],
        },
    ]
    return Diagnosis(
        cases=len(every or seen),
        passed=sum(bool(each.trial.passed) for each in every or seen),
        score=mean_score(every or seen),
        causes=commonest_causes(every or seen),
        failures=[each.example for each in failures],
        successes=[each.example for each in successes],
        contrasts=[
            Contrast(
                name="_vs_".join(contrast),
                groups={name: [e.example.id for e in group] for name, group in contrast.items()},
            )
            for contrast in contrasts
        ],
    )


def _cleared(value: Any, index: LeakIndex) -> Any:
    if isinstance(value, dict):
        return {_cleared(name, index): _cleared(item, index) for name, item in value.items()}
    if isinstance(value, list):
        return [_cleared(item, index) for item in value]
    return without_leaks(value, index) if isinstance(value, str) else value
