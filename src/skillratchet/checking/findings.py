"""One skill's result from its trials: each case's outcome, and warnings."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from skillratchet.base.canonical import well_formed
from skillratchet.base.errors import Refusal
from skillratchet.base.json_text import text_of
from skillratchet.base.model import Notice
from skillratchet.base.phrases import clip, count, join_truncated
from skillratchet.cases.provenance_notices import model_labelled_sentence
from skillratchet.cases.similarity import with_shared_answers_joined
from skillratchet.checking.claims import claim_of
from skillratchet.checking.planned import PURPOSE, CheckTrials
from skillratchet.checking.resuming import CheckCache
from skillratchet.checking.rounds import CheckSample, score_of
from skillratchet.contracts.calls import Criterion
from skillratchet.contracts.cases import Case, is_model_labelled
from skillratchet.contracts.checks import CheckedCase, MovedCriterion, SkillCheck
from skillratchet.contracts.shown import ShownCase, ShownTrial
from skillratchet.report.sentences.check_verdicts import REPLAYED, cache_sentence, claim_sentence
from skillratchet.trials.cautions import Cautions
from skillratchet.trials.shown_trials import shown_case, shown_trial
from skillratchet.trials.signal import Signal, Silence, described
from skillratchet.trials.stored_output import kept_case, kept_text

# What happened on each case of a check, and which criteria moved.

_LARGE_SHARE = 0.5
_TASK_CHARACTERS = 80
_WHOLE = "the expected answer"
"""The one criterion of a case that has no others. It moves as the case does."""


def checked_cases(sample: CheckSample, trials: CheckTrials) -> Iterator[CheckedCase]:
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


def failures(sample: CheckSample, trials: CheckTrials) -> Iterator[ShownCase]:
    """Each case that the candidate ever failed, with those trials."""
    for position, case in enumerate(trials.check.cases):
        shown = _shown(trials, 1, case, len(sample.pairs_of(position)))
        if failed := [trial for trial in shown if not trial.passed]:
            passes = len(shown) - len(failed)
            yield shown_case(kept_case(case), failed).model_copy(update={"hidden_passes": passes})


def _shown(trials: CheckTrials, side: int, case: Case, total: int) -> list[ShownTrial]:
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


# One skill's result, from its trials, and the warnings that go with it.

_AS_FLAGS = {
    "see `timeout_s` and `on_timeout`": "raise --timeout",
    "set `sandbox: bubblewrap`": "give --sandbox",
}
"""A check has flags where an experiment has the keys of an objective."""


def skill_result(
    sample: CheckSample, trials: CheckTrials, cache: CheckCache, *, calls: int, show_failures: bool
) -> tuple[SkillCheck, list[Notice]]:
    check, cases = trials.check, trials.check.cases
    if not sample.rounds:
        raise Refusal(
            "budget_exhausted",
            f"{_flag(trials)} came before the first round of {check.name} was over. Raise it, or "
            "run the same command again: finished pairs are kept.",
            rule=_rule(trials),
        )
    claim = claim_of(sample, [c.entry() for c in with_shared_answers_joined(cases)], check.tuned)
    checked = list(checked_cases(sample, trials))
    harmed = [case.id for case in checked if case.moved == "down" and case.clear]
    # Retries and the control for length can use up the calls that the plan gave to a later round.
    is_overdrawn = trials.cap is not None and trials.cap.rule == "max_calls"
    seems_worse = claim.unconfirmed < 0 or (is_overdrawn and claim.difference < 0)
    if sample.stop == "cap" and seems_worse and not harmed:
        raise Refusal(
            "budget_exhausted",
            f"{check.name} seems to be worse, and {_flag(trials)} came before fresh trials could "
            "confirm that. Raise it and run the command again: finished pairs are kept.",
            rule=_rule(trials),
        )
    written = sum(is_model_labelled(case.tags) for case in cases)
    silences = _silences(trials, has_moved=bool(sample.direction))
    sentences = [
        REPLAYED if cache.is_replay else None,
        *(described(silence, trials.pairs) for silence in silences[:1]),
        claim_sentence(claim, len(cases), len(harmed)),
        model_labelled_sentence(written, len(cases)),
    ]
    grader = check.suite.evaluation.grader
    result = SkillCheck(
        path=well_formed(str(check.folder)),
        name=check.name,
        against=well_formed(check.against),
        verdict=claim.verdict,
        scope=claim.scope,
        summary=" ".join(filter(None, sentences)),
        difference=claim.difference,
        interval=claim.interval,
        p_value=claim.p_value,
        parent_score=claim.parent,
        candidate_score=claim.candidate,
        repaired_cases=[case.id for case in checked if case.moved == "up"],
        regressed_cases=[case.id for case in checked if case.moved == "down"],
        harmed_cases=harmed,
        cases=checked,
        left_out=check.left_out,
        tuned_cases=[case.id for case in cases if case.id in check.tuned],
        model_labelled_cases=written,
        grader=grader.kind if grader else "checks",
        stop_reason=sample.stop,
        calls=calls,
        reused_trials=trials.reused,
        cache=cache_sentence(trials.reused, cache.about.age_s, is_replay=cache.is_replay),
        failures=list(failures(sample, trials)) if show_failures else [],
    )
    notices = [*check.notices, *_notices(result, sample, trials)]
    notices += (Notice(code=each, message=described(each, trials.pairs)) for each in silences)
    return result, notices


def _silences(trials: CheckTrials, *, has_moved: bool) -> list[Silence]:
    """Where no trial passes, partial scores are a signal only if they show a change."""
    skill, pairs = trials.check.name, trials.pairs
    signal = Signal(skill=skill, has_passed=False, has_loaded=False, counts_scores=has_moved)
    found = [silence] if (silence := signal.in_all(pairs)) else []
    if silence == "skill_not_loaded" and signal.all_fail(pairs):
        found.append("nothing_passed")
    return found


def _rule(trials: CheckTrials) -> str:
    """The cap on calls is planned for, so it can end a check without being reached."""
    return trials.cap.rule if trials.cap else "max_calls"


def _flag(trials: CheckTrials) -> str:
    return "--" + _rule(trials).replace("_", "-")


def _notices(result: SkillCheck, sample: CheckSample, trials: CheckTrials) -> Iterator[Notice]:
    if (harmed := result.harmed_cases) and result.verdict != "worse":
        message = (
            f"{count(len(harmed), 'case')} clearly got worse ({join_truncated(harmed)}), though "
            "the whole did not."
        )
        yield Notice(code="case_harmed", message=message)
    if trials.cap:
        left = "it had a verdict" if result.stop_reason == "cap" else "its rechecks were done"
        message = f"{_flag(trials)} stopped the check before {left}. The same command carries on."
        yield Notice(code="stopped_at_cap", message=message)
    elif sample.look.direction != sample.direction and sample.design.room <= sample.design.limit:
        message = "--max-calls limited the trials that could confirm a change. Raise it."
        yield Notice(code="fewer_trials", message=message)
    cautions = Cautions()
    cautions.note(PURPOSE, trials.pairs)
    for notice in cautions.notices():
        message = notice.message
        for keys, flag in _AS_FLAGS.items():
            message = message.replace(keys, flag)
        yield Notice(code=notice.code, message=message)
