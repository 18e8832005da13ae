"""What happened on each case of a check, and which criteria moved."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from skillratchet.checking.estimates import score_of
from skillratchet.checking.running import Trials
from skillratchet.checking.sampling import Sample
from skillratchet.contracts.calls import Criterion
from skillratchet.contracts.cases import Case
from skillratchet.contracts.checks import CheckedCase, MovedCriterion
from skillratchet.contracts.errors import clip
from skillratchet.contracts.shown import ShownCase, ShownTrial
from skillratchet.evaluation.keeping import kept_case, kept_text
from skillratchet.evaluation.shown import shown_case, shown_trial
from skillratchet.importers.interface import text_of

_LARGE_SHARE = 0.5
_TASK_CHARACTERS = 80
_WHOLE = "the expected answer"
"""The one criterion of a case that has no others. It moves as the case does."""


def checked_cases(sample: Sample, trials: Trials) -> Iterator[CheckedCase]:
    for position, case in enumerate(trials.check.cases):
        pairs, way = sample.pairs_of(position), sample.movement(position)
        parent, candidate = zip(*pairs, strict=True)
        sides = (_shown(trials, side, case, len(pairs)) for side in (0, 1))
        yield CheckedCase(
            id=case.id,
            task=clip(" ".join(kept_text(text_of(case.given)).split()), _TASK_CHARACTERS),
            trials=len(pairs),
            parent_passes=sum(bool(trial.passed) for trial in parent),
            candidate_passes=sum(bool(trial.passed) for trial in candidate),
            parent_score=round(fmean(map(score_of, parent)), 12),
            candidate_score=round(fmean(map(score_of, candidate)), 12),
            moved="up" if way > 0 else "down" if way else None,
            clear=bool(way) and sample.is_clear(position, way),
            criteria=moved_criteria(*sides, has_moved=bool(way)),
        )


def moved_criteria(
    parent: Sequence[ShownTrial], candidate: Sequence[ShownTrial], *, has_moved: bool
) -> list[MovedCriterion]:
    """Those that moved in half of the trials. Of a case that moved, at least the furthest one.

    Falls come first, so that no view cuts them off. A trial that failed before it was graded, as at
    a time-out, meets none of the case's criteria.
    """
    sides = [[_by_text(trial) for trial in side] for side in (parent, candidate)]
    met_once = (text for side in sides for found in side for text in found if found[text].met)
    criteria = []
    for text in (text for text in dict.fromkeys(met_once) if text != _WHOLE):
        met = [sum(text in found and found[text].met for found in side) for side in sides]
        if met[0] != met[1]:
            missed = (f for f in sides[met[1] < met[0]] if not (text in f and f[text].met))
            reason = _reason(next(missed), text)
            criteria.append(
                MovedCriterion(text=text, parent_met=met[0], candidate_met=met[1], reason=reason)
            )
    sizes = [abs(each.candidate_met - each.parent_met) for each in criteria]
    least = min(_LARGE_SHARE * len(parent), max(sizes, default=0) if has_moved else len(parent))
    moved = (each for each, size in zip(criteria, sizes, strict=True) if size >= least)
    return sorted(moved, key=lambda each: each.candidate_met > each.parent_met)


def failures(sample: Sample, trials: Trials) -> Iterator[ShownCase]:
    """Each case that the candidate ever failed, with those trials."""
    for position, case in enumerate(trials.check.cases):
        shown = _shown(trials, 1, case, len(sample.pairs_of(position)))
        if failed := [trial for trial in shown if not trial.passed]:
            passes = len(shown) - len(failed)
            yield shown_case(kept_case(case), failed).model_copy(update={"hidden_passes": passes})


def _shown(trials: Trials, side: int, case: Case, total: int) -> list[ShownTrial]:
    return [
        shown_trial(
            *trials.runner.result_of(trials.check.spec(side, case, number)),
            trial=number,
            grader=_WHOLE,
        )
        for number in range(1, total + 1)
    ]


def _by_text(trial: ShownTrial) -> dict[str, Criterion]:
    return {criterion.text: criterion for criterion in trial.criteria}


def _reason(criteria: dict[str, Criterion], text: str) -> str:
    found = criteria.get(text) or next(iter(criteria.values()), None)
    return found.reason if found else ""
