"""The methods that the product is measured against, on real tasks and in simulated worlds.

GEPA and SkillOpt's gate run by their own code. None of them holds calls or cases back for a proof.
"""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any, NamedTuple, Protocol

import gepa
from gepa.core.adapter import EvaluationBatch
from skillopt.evaluation.gate import evaluate_gate

BUNDLE, MINIBATCH = 4, 3


class Result(NamedTuple):
    case: Any
    score: float
    reply: str = ""
    feedback: str = ""


class Edit(NamedTuple):
    apply: Callable[[str], str]
    targets: list[Result]
    """The failures that it was written from."""


class Arena(Protocol):
    """One night on one task. It counts every call, a proposer's too."""

    seed: int
    start: str
    train: Sequence[Any]
    validation: Sequence[Any]

    def affords(self, calls: int) -> bool:
        """Whether one more proposal fits, and these calls after it."""

    def run(self, skill: str, cases: Sequence[Any]) -> list[Result]: ...

    def edits(self, skill: str, most: int) -> list[Edit]:
        """Find failures on train cases, and ask the proposer for separate edits."""

    def gepa_settings(self) -> dict[str, Any]:
        """The arguments of `gepa.optimize` that connect the proposer."""

    def keep(self, skill: str) -> None:
        """Record that this is the method's answer from now on."""


def _score(arena: Arena, skill: str) -> float:
    return fmean(result.score for result in arena.run(skill, arena.validation))


def _with(skill: str, edits: Sequence[Edit]) -> str:
    for edit in edits:
        skill = edit.apply(skill)
    return skill


def skillopt(arena: Arena) -> None:
    """Several edits at once, kept if SkillOpt's gate takes them."""
    best, bar = arena.start, _score(arena, arena.start)
    while arena.affords(len(arena.validation)):
        if (skill := _with(best, arena.edits(best, BUNDLE))) != best:
            verdict = evaluate_gate(skill, _score(arena, skill), best, bar, best, bar, 0, 0)
            if verdict.action != "reject":
                best, bar = skill, verdict.best_score
                arena.keep(best)


def screen_and_bundle(arena: Arena) -> None:
    """Screen each edit on its own failures, bundle four, and keep them if the score rose."""
    best, bar, bundle = arena.start, _score(arena, arena.start), []

    def affords_more() -> bool:
        return arena.affords(BUNDLE * MINIBATCH + len(arena.validation))

    def mends_half(edit: Edit) -> bool:
        before = edit.targets[:MINIBATCH]
        after = arena.run(edit.apply(best), [result.case for result in before])
        mended = sum(new.score > old.score for old, new in zip(before, after, strict=True))
        return 2 * mended >= len(before)

    while affords_more():
        bundle += filter(mends_half, arena.edits(best, BUNDLE))
        if len(bundle) >= BUNDLE or (bundle and not affords_more()):
            skill, bundle = _with(best, bundle[:BUNDLE]), bundle[BUNDLE:]
            if skill != best and (score := _score(arena, skill)) > bar:
                best, bar = skill, score
                arena.keep(best)


class _GepaAdapter:
    """It is also GEPA's logger, and says nothing."""

    propose_new_texts = None

    def __init__(self, arena: Arena) -> None:
        self.arena, self.scores = arena, []

    def evaluate(self, batch, candidate, capture_traces=False):
        results = self.arena.run(candidate["skill"], batch)
        scores = [result.score for result in results]
        if batch[0] in self.arena.validation:
            if self.scores and fmean(scores) > max(self.scores):
                self.arena.keep(candidate["skill"])
            self.scores.append(fmean(scores))
        return EvaluationBatch(results, scores, results if capture_traces else None)

    def make_reflective_dataset(self, candidate, eval_batch, components_to_update):
        return {"skill": [_Record(result) for result in eval_batch.trajectories]}

    def log(self, message):
        pass


class _Record(dict):
    """A row of GEPA's prompt. A scripted proposer reads `result` instead."""

    def __init__(self, result: Result) -> None:
        shown = {"Inputs": str(result.case), "Generated Outputs": result.reply}
        super().__init__(shown, Feedback=result.feedback)
        self.result = result


def _gepa(arena: Arena, selection: str) -> None:
    adapter, step = _GepaAdapter(arena), 2 * MINIBATCH + len(arena.validation)
    gepa.optimize(
        {"skill": arena.start},
        list(arena.train),
        list(arena.validation),
        adapter=adapter,
        candidate_selection_strategy=selection,
        stop_callbacks=lambda state: not arena.affords(step),
        logger=adapter,
        seed=arena.seed,
        **arena.gepa_settings(),
    )


RIVALS: dict[str, Callable[[Arena], None]] = {
    "greedy-gepa": lambda arena: _gepa(arena, "current_best"),
    "gepa": lambda arena: _gepa(arena, "pareto"),
    "skillopt": skillopt,
    "screen": screen_and_bundle,
}
TITLES = {
    "greedy-gepa": "Greedy GEPA",
    "gepa": "GEPA",
    "skillopt": "SkillOpt's gate",
    "screen": "Screen and bundle",
}
