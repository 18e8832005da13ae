"""A check's findings as its result. No sentence holds a user's text, so any view can show it."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from skillratchet.base.canonical import well_formed
from skillratchet.base.phrases import count, points
from skillratchet.cases.provenance_notices import model_labelled_sentence
from skillratchet.checking.claims import Claim
from skillratchet.checking.dry_run import DryRun
from skillratchet.checking.findings import WORST_FIRST, CheckFindings, SkillFindings
from skillratchet.contracts.cases import is_model_labelled
from skillratchet.contracts.checks import (
    CheckPlan,
    CheckResult,
    FailOn,
    Fault,
    FaultReason,
    LeftOutCase,
    SkillCheck,
    SkippedSkill,
    SkipReason,
    Verdict,
)

SKIPPED: dict[SkipReason, str] = {
    "unchanged": "it has not changed",
    "only_cases_changed": "only its cases changed",
    "removed": "it was removed",
    "no_visible_change": "no agent would see what changed",
    "no_cases": "it has no cases to run",
    "faulty": "it has a fault, which a warning names",
}
TITLES: dict[Verdict, str] = {
    "better": "better",
    "worse": "worse",
    "inconclusive": "no clear change",
    "no_worse": "no worse",
}
_REPLAYED = "This shows the last check again, and is no new verdict."
_FAULTS: dict[FaultReason, str] = {
    "broken_package": "the change broke the files of {}",
    "not_checked": "a fault kept {} from being checked",
    "nothing_passed": "nothing passed on either side of {}",
}
_HIDDEN_FALL = 0.1
"""How much further than the score the pass rate must fall, to be mentioned."""


def check_result(found: CheckFindings, fail_on: FailOn, comment: Path | None) -> CheckResult:
    skills = list(map(_skill_result, found.skills))
    return CheckResult(
        event="checked",
        warnings=list(dict.fromkeys(found.notices)),
        verdict=found.worst_verdict,
        passed=found.passes(fail_on),
        summary=_overall_sentence(skills, found.skipped, found.faults, is_replay=found.is_replay),
        skills=skills,
        faults=found.faults,
        skipped=found.skipped,
        calls=found.budget.calls,
        cost=round(found.budget.cost, 9),
        comment=comment and str(comment),
    )


def plan_result(run: DryRun) -> CheckPlan:
    found, cap = run.found, run.max_calls or math.inf
    planned = int(min(cap, sum(skill.planned_calls for skill in run.skills)))
    most = int(min(cap, sum(skill.most_calls for skill in run.skills)))
    cases = sum(skill.runnable for skill in run.skills)
    left_out = sum(len(skill.left_out) for skill in run.skills)
    sentences = [
        faults_sentence(found.faults) if found.faults else "",
        f"No call was made. The check would run {count(cases, 'case')}",
        f"and leave out {left_out:,}." if left_out else "and leave out none.",
        f"Its rounds take up to {count(planned, 'call')}." if cases else "",
        f"With every confirmation and control it could take {most:,}." if most > planned else "",
    ]
    return CheckPlan(
        event="check_planned",
        warnings=list(dict.fromkeys(found.notices)),
        passed=not found.faults,
        summary=" ".join(filter(None, sentences)),
        skills=run.skills,
        skipped=found.skipped,
        faults=found.faults,
        planned_calls=planned,
        most_calls=most,
    )


def _skill_result(own: SkillFindings) -> SkillCheck:
    """The cases that a decoy passes are part of it only if they show harm."""
    check, lead, other = own.check, own.deciding, own.for_harm
    claim, grader = lead.claim, check.suite.evaluation.grader
    summary, cases, failures = _summary(own), own.cases, own.failures
    if other and (lead is other or other.harmed):
        cases = [*cases, *(case for case in other.cases if case.moved == "down")]
        failures = [*failures, *other.failures]
        if lead is other:
            opening = "The cases that a decoy passes can still show harm, and did."
            summary = f"{opening} {_summary(other)} The other cases: {summary}"
        else:
            fallen = count(len(other.harmed), "case")
            summary += f" Of those left out of the score, {fallen} clearly got worse."
    return SkillCheck(
        path=own.path,
        name=check.name,
        against=well_formed(check.against),
        verdict=own.verdict,
        scope=None if own.verdict == "inconclusive" else claim.scope,
        summary=summary,
        difference=claim.difference,
        interval=claim.interval,
        p_value=claim.p_value,
        parent_score=claim.parent,
        candidate_score=claim.candidate,
        repaired_cases=[case.id for case in cases if case.moved == "up"],
        regressed_cases=[case.id for case in cases if case.moved == "down"],
        harmed_cases=[case.id for case in cases if case.moved == "down" and case.clear],
        cases=cases,
        left_out=LeftOutCase.each_of(check.left_out),
        tuned_cases=[case.id for case in check.cases if case.id in check.tuned],
        model_labelled_cases=_model_labelled(lead),
        grader=grader.kind if grader else "checks",
        stop_reason=lead.stop,
        calls=own.calls + (other.calls if other else 0),
        reused_trials=own.reused_trials + (other.reused_trials if other else 0),
        cache=_cache_sentence(lead.reused_trials, lead.age_s, is_replay=lead.is_replay),
        failures=failures,
    )


def _model_labelled(found: SkillFindings) -> int:
    return sum(is_model_labelled(case.tags) for case in found.check.cases)


def _summary(found: SkillFindings) -> str:
    sentences = [
        _REPLAYED if found.is_replay else None,
        next(iter(found.silences.values()), None),
        claim_sentence(found.claim, len(found.cases), len(found.harmed)),
        model_labelled_sentence(case.tags for case in found.check.cases),
    ]
    return " ".join(filter(None, sentences))


def percent(score: float) -> str:
    return f"{score:.0%}"


def signed(difference: float) -> str:
    """With a decimal only where rounding would hide that it is not zero."""
    value = 100 * difference
    return "0" if abs(value) < 0.05 else f"{value:+.1f}" if abs(value) < 1 else f"{value:+.0f}"


def _from_to(before: float, after: float) -> str:
    """With decimals only where rounding would hide the change."""
    for digits in range(3):
        if (one := f"{before:.{digits}%}") != (other := f"{after:.{digits}%}"):
            return f"went from {one} to {other}"
    return f"stayed at {percent(after)}"


def claim_sentence(claim: Claim, cases: int, harmed: int) -> str:
    if claim.scope == "cases_like_these":
        sentence = _on_cases_like_these(claim, cases)
    else:
        these = "this case" if cases == 1 else f"these {cases:,} cases"
        score = f"the score {_from_to(claim.parent, claim.candidate)} ({_size(claim)})"
        meaning = _shown(claim) if claim.verdict in ("better", "worse") else _not_shown(claim)
        sentence = f"{TITLES[claim.verdict].capitalize()} on {these}: {score}. {meaning}"
    if claim.verdict != "worse" and _hides_lost_passes(claim):
        sentence += f" But the share of trials that passed {_from_to(*claim.pass_rates)}."
    if not harmed:
        return sentence
    opening = "" if claim.verdict == "worse" else "Even so, "
    return f"{sentence} {opening}{count(harmed, 'case')} clearly got worse."


def _size(claim: Claim) -> str:
    return f"95% interval for the change: {' to '.join(map(signed, claim.interval))} points"


def _on_cases_like_these(claim: Claim, cases: int) -> str:
    opening = f"{claim.verdict.capitalize()} on cases like these"
    score = f"the score {_from_to(claim.parent, claim.candidate)}"
    is_plain = claim.units == cases - claim.tuned
    units = count(claim.units, "independent case" if is_plain else "independent task")
    if not claim.tuned:
        return (
            f"{opening}: {score} ({_size(claim)}). Across {units}, that is more than chance would "
            "explain."
        )
    return (
        f"{opening}: {score}. Without {count(claim.tuned, 'case')} that the change brought or "
        f"quotes, {units} still moved by more than chance would explain ({_size(claim)})."
    )


def _shown(claim: Claim) -> str:
    low, high = claim.interval
    if low > 0 or high < 0:
        sentence = "That is more than chance would explain, but it says nothing of other cases."
    else:
        sentence = (
            "The exact test shows that direction, though the approximate interval includes zero. "
            "It says nothing of other cases."
        )
    if claim.tuned and claim.verdict == "better":
        sentence += f" The change brought or quotes {count(claim.tuned, 'case')}."
    return sentence


def _not_shown(claim: Claim) -> str:
    (low, high), parts = claim.interval, []
    if claim.unconfirmed:
        move = "gain" if claim.unconfirmed > 0 else "loss"
        parts.append(f"The first trials showed a {move}, but no fresh ones confirmed it.")
    elif claim.is_lead_too_small:
        parts.append(
            "The new side led in many trials, but rare failures could undo so small a gain."
        )
    elif low > 0 or high < 0:
        parts.append("The interval is approximate, and the exact test showed no change.")
    if claim.verdict == "no_worse":
        parts.append(
            f"A loss of {points(claim.margin or 0, 4)} or more is ruled out, but that says "
            "nothing of other cases."
        )
    elif low < 0:
        loss = points(max(0.001, round(-low, 3 if low > -0.01 else 2)))
        parts.append(f"A loss of up to {loss} is not ruled out.")
    if claim.verdict == "inconclusive" and claim.margin and low <= -claim.margin < high:
        parts.append("More --trials would narrow that towards the margin.")
    return " ".join(parts) or "A gain inside that interval may have been missed."


def _hides_lost_passes(claim: Claim) -> bool:
    before, after = claim.pass_rates
    return after - before <= min(0.0, claim.difference) - _HIDDEN_FALL + 1e-9


def _cache_sentence(reused: int, age_s: float, *, is_replay: bool) -> str:
    if not reused:
        return "Both sides were run afresh."
    minutes = max(1, round(age_s / 60))
    age = count(minutes, "minute") if minutes < 90 else count(round(minutes / 60), "hour")
    if is_replay:
        return f"These are the trials of the last check, which began {age} ago."
    return (
        f"Resumed a check that began {age} ago, and kept {count(reused, 'trial')}. --fresh starts "
        "it again."
    )


def faults_sentence(faults: Sequence[Fault]) -> str:
    found = Counter(fault.reason for fault in faults)
    causes = [
        text.format(count(found[why], "skill")) for why, text in _FAULTS.items() if found[why]
    ]
    return f"The check fails, because {' and '.join(causes)}."


def _overall_sentence(
    skills: Sequence[SkillCheck],
    skipped: Sequence[SkippedSkill],
    faults: Sequence[Fault],
    *,
    is_replay: bool,
) -> str:
    sentences = [faults_sentence(faults)] if faults else []
    if is_replay and len(skills) > 1:  # a single skill's own summary says so
        sentences.append(_REPLAYED)
    without = sum(skill.reason == "no_cases" for skill in skipped)
    if skills or not without:
        sentences.append(_verdicts_sentence(skills))
    if not is_replay and (kept := sum(skill.reused_trials for skill in skills)):
        sentences.append(f"This check was resumed, with {count(kept, 'earlier trial')}.")
    if without:
        sentences.append(
            f"{count(without, 'skill')} could not be run for lack of cases, so only the files were "
            "checked there."
        )
    return " ".join(sentences)


def _verdicts_sentence(skills: Sequence[SkillCheck]) -> str:
    if not skills:
        return (
            "No skill has a change to run, so no call was made. `--against none` checks a skill as "
            "it is."
        )
    if len(skills) == 1:
        return skills[0].summary
    found = Counter((skill.verdict, skill.scope) for skill in skills)
    scopes = {"these_cases": "on their own cases", "cases_like_these": "on cases like their own"}
    parts = [
        f"{number:,} {TITLES[verdict]} {scopes[scope]}"
        if scope
        else f"{number:,} with no clear change"
        for worst in WORST_FIRST
        for (verdict, scope), number in found.items()
        if verdict == worst
    ]
    harmed = sum(len(skill.harmed_cases) for skill in skills)
    harm = f" {count(harmed, 'case')} clearly got worse." if harmed else ""
    return f"Checked {len(skills):,} skills: {', '.join(parts)}.{harm}"
