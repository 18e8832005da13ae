"""What a check found, as facts: each skill's claim, each case's outcome, and the warnings."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from skillratchet.base.canonical import well_formed
from skillratchet.base.errors import Refusal
from skillratchet.base.json_text import text_of
from skillratchet.base.model import Notice
from skillratchet.base.phrases import clip, count, join_truncated
from skillratchet.cases.similarity import with_shared_answers_joined
from skillratchet.checking.claims import Claim, claim_of
from skillratchet.checking.planned import PlannedCheck
from skillratchet.checking.rounds import CheckSample, score_of
from skillratchet.checking.skill_trials import SkillTrials
from skillratchet.checking.storage import CheckCache
from skillratchet.contracts.calls import Criterion
from skillratchet.contracts.cases import Case
from skillratchet.contracts.checks import (
    UNCHECKED,
    CheckedCase,
    FailOn,
    Fault,
    MovedCriterion,
    SkippedSkill,
    StopReason,
    Verdict,
)
from skillratchet.contracts.nights import ShownCase, ShownTrial
from skillratchet.trials.budget import Budget, Cap
from skillratchet.trials.graders.actions import require_no_forbidden_skills
from skillratchet.trials.outages import Signal, Silence, described
from skillratchet.trials.stored_output import kept_case, kept_text, shown_case, shown_trial

WORST_FIRST: tuple[Verdict, ...] = ("worse", "inconclusive", "no_worse", "better")
_LARGE_SHARE = 0.5
_TASK_CHARACTERS = 80
_WHOLE = "the expected answer"
"""The one criterion of a case that has no others. It moves as the case does."""


@dataclass(kw_only=True)
class SkillFindings:
    check: PlannedCheck
    claim: Claim
    cases: list[CheckedCase]
    failures: list[ShownCase]
    silences: dict[Silence, str]
    """Each way in which the trials gave no signal, with its description."""
    stop: StopReason
    calls: int
    reused_trials: int
    is_replay: bool
    age_s: float
    """Since the check began, which may be before a pause."""
    notices: list[Notice] = field(default_factory=list)
    for_harm: "SkillFindings | None" = None
    """On the cases that a decoy passes. They can show harm, but no gain there counts."""

    @property
    def path(self) -> str:
        return well_formed(str(self.check.folder))

    @property
    def harmed(self) -> list[str]:
        return [case.id for case in self.cases if case.moved == "down" and case.clear]

    @property
    def shows_harm(self) -> bool:
        elsewhere = self.for_harm and self.for_harm.shows_harm
        return self.claim.verdict == "worse" or bool(self.harmed or elsewhere)

    @property
    def deciding(self) -> "SkillFindings":
        """These, unless only the cases that a decoy passes are worse."""
        if self.for_harm and self.for_harm.claim.verdict == "worse" != self.claim.verdict:
            return self.for_harm
        return self

    @property
    def verdict(self) -> Verdict:
        verdict = self.deciding.claim.verdict
        return "inconclusive" if verdict == "no_worse" and self.shows_harm else verdict


@dataclass(kw_only=True)
class CheckFindings:
    budget: Budget
    skills: list[SkillFindings] = field(default_factory=list)
    skipped: list[SkippedSkill] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)

    @property
    def is_replay(self) -> bool:
        return any(skill.is_replay for skill in self.skills)

    @property
    def worst_verdict(self) -> Verdict | None:
        return min((skill.verdict for skill in self.skills), key=WORST_FIRST.index, default=None)

    def passes(self, fail_on: FailOn) -> bool:
        """Each setting fails on all that the one before it does."""
        if self.faults or self.worst_verdict == "worse":
            return False
        if fail_on != "harm" and any(skill.shows_harm for skill in self.skills):
            return False
        is_unchecked = any(skill.reason in UNCHECKED for skill in self.skipped)
        return fail_on != "unproven" or not (is_unchecked or self.worst_verdict == "inconclusive")


def findings_of(
    sample: CheckSample, trials: SkillTrials, cache: CheckCache, calls: int, *, show_failures: bool
) -> SkillFindings:
    """Refuses if a cap came before there was an answer that is safe to give."""
    check = trials.check
    # The cap on calls is planned for, so it can end a check without being reached.
    cap = trials.cap or Cap("max_calls", 0)
    if not any(pair.routing_known for pair in trials.pairs):
        require_no_forbidden_skills(check.cases, check.name)
    if not sample.rounds:
        raise cap.refusal(
            f"came before the first round of {check.name} was over.",
            "Raise it, or run the same command again: finished pairs are kept.",
        )
    entries = [case.entry() for case in with_shared_answers_joined(check.cases)]
    silences = [] if check.only_triggers else _silences(trials, has_moved=bool(sample.direction))
    found = SkillFindings(
        check=check,
        claim=(claim := claim_of(sample, entries, check.tuned)),
        cases=list(_checked_cases(sample, trials)),
        failures=list(failures_in(trials)) if show_failures else [],
        silences={each: described(each, trials.pairs) for each in silences},
        stop=sample.stop,
        calls=calls,
        reused_trials=trials.reused,
        is_replay=cache.is_replay,
        age_s=cache.about.age_s,
    )
    # Retries and the control for length can use up the calls that the plan gave to a later round.
    is_overdrawn = trials.cap is not None and trials.cap.rule == "max_calls"
    seems_worse = claim.unconfirmed < 0 or (is_overdrawn and claim.difference < 0)
    if sample.stop == "cap" and seems_worse and not found.harmed:
        raise Refusal(
            "budget_exhausted",
            f"{check.name} seems to be worse, and {cap.flag} came before fresh trials could "
            "confirm that.",
            "Raise it and run the command again: finished pairs are kept.",
            rule=cap.rule,
        )
    found.notices = [*check.notices, *_notices(found, sample, trials)]
    return found


def _notices(found: SkillFindings, sample: CheckSample, trials: SkillTrials) -> Iterator[Notice]:
    if (harmed := found.harmed) and found.claim.verdict != "worse":
        message = (
            f"{count(len(harmed), 'case')} clearly got worse ({join_truncated(harmed)}), though "
            "the whole did not."
        )
        yield Notice(code="case_harmed", message=message)
    if cap := trials.cap:
        left = "it had a verdict" if sample.stop == "cap" else "its rechecks were done"
        message = f"{cap.flag} stopped the check before {left}. The same command carries on."
        yield Notice(code="stopped_at_cap", message=message)
    elif sample.look.direction != sample.direction and sample.design.room <= sample.design.limit:
        message = "--max-calls limited the trials that could confirm a change. Raise it."
        yield Notice(code="fewer_trials", message=message)
    yield from trials.runner.cautions.notices()
    yield from (Notice(code=code, message=message) for code, message in found.silences.items())


def _checked_cases(sample: CheckSample, trials: SkillTrials) -> Iterator[CheckedCase]:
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
            criteria=_moved_criteria(*sides, has_moved=bool(way)),
        )


def _moved_criteria(
    parent: Sequence[ShownTrial], candidate: Sequence[ShownTrial], *, has_moved: bool
) -> list[MovedCriterion]:
    """Those that moved in half of the trials. Of a case that moved, at least the furthest one.

    Falls come first, so that no view cuts them off. A trial that failed before it was graded, as at
    a time-out, meets none of the case's criteria.
    """
    sides = [[{c.text: c for c in trial.criteria} for trial in own] for own in (parent, candidate)]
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


def failures_in(trials: SkillTrials) -> Iterator[ShownCase]:
    """Each case that the candidate ever failed, with those trials."""
    totals = Counter(pair.case.id for pair in trials.pairs)
    for case in trials.check.cases:
        shown = _shown(trials, -1, case, totals[case.id])
        if failed := [trial for trial in shown if not trial.passed]:
            passes = len(shown) - len(failed)
            yield shown_case(kept_case(case), failed).model_copy(update={"hidden_passes": passes})


def _shown(trials: SkillTrials, side: int, case: Case, total: int) -> list[ShownTrial]:
    specs = (trials.check.spec(side, case, number) for number in range(1, total + 1))
    return [
        shown_trial(*trials.runner.result_of(spec), trial=spec.number, grader=_WHOLE)
        for spec in specs
    ]


def _reason(criteria: dict[str, Criterion], text: str) -> str:
    found = criteria.get(text) or next(iter(criteria.values()), None)
    return found.reason if found else ""


def _silences(trials: SkillTrials, *, has_moved: bool) -> list[Silence]:
    """Where no trial passes, partial scores are a signal only if they show a change."""
    skill, pairs = trials.check.name, trials.pairs
    signal = Signal(skill=skill, has_passed=False, has_loaded=False, counts_scores=has_moved)
    found = [silence] if (silence := signal.in_all(pairs)) else []
    if silence == "skill_not_loaded" and signal.all_fail(pairs):
        found.append("nothing_passed")
    return found
