"""A check's verdict in words. They hold no user's text, so any view can show them as they are."""

from collections import Counter
from collections.abc import Sequence

from skillratchet.checking.claims import Claim
from skillratchet.contracts.checks import (
    UNCHECKED,
    FailOn,
    SkillCheck,
    SkippedSkill,
    SkipReason,
    Verdict,
)
from skillratchet.contracts.errors import count

SKIPPED: dict[SkipReason, str] = {
    "unchanged": "it has not changed",
    "only_cases_changed": "only its cases changed",
    "removed": "it was removed",
    "no_cases": "it has no cases to run",
    "faulty": "it has a fault, which a warning names",
}
_HIDDEN_FALL = 0.1
"""How much further than the score the pass rate must fall, to be mentioned."""
_SIDES = ("old side", "new side")
_WORST_FIRST: tuple[Verdict, ...] = ("worse", "inconclusive", "better")


def percent(score: float) -> str:
    return f"{score:.0%}"


def points(difference: float) -> str:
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
    these = "this case" if cases == 1 else f"these {cases:,} cases"
    moved = _from_to(claim.parent, claim.candidate)
    size = f"95% interval for the change: {' to '.join(map(points, claim.interval))} points"
    score, verdict = f"the score {moved} ({size})", claim.verdict.capitalize()
    if claim.scope == "cases_like_these":
        units = count(
            claim.units, "independent case" if claim.units == cases else "independent task"
        )
        sentence = (
            f"{verdict} on cases like these: {score}. Across {units}, that is more than chance "
            "would explain."
        )
    elif claim.scope:
        sentence = (
            f"{verdict} on {these}: {score}. That is more than chance would explain, but it says "
            "nothing of other cases."
        )
    else:
        sentence = (
            f"No clear change on {these}: {score}. A change inside that interval may have been "
            "missed."
        )
    if claim.verdict != "worse" and _hides_lost_passes(claim):
        sentence += f" But the share of trials that passed {_from_to(*claim.pass_rates)}."
    if not harmed:
        return sentence
    opening = "" if claim.verdict == "worse" else "Even so, "
    return f"{sentence} {opening}{count(harmed, 'case')} clearly got worse."


def _hides_lost_passes(claim: Claim) -> bool:
    before, after = claim.pass_rates
    return after - before <= min(0.0, claim.difference) - _HIDDEN_FALL + 1e-9


def cache_sentence(reused: Sequence[int], age_s: float, why_not: str | None) -> str:
    if not any(reused):
        reason = f" Earlier results were not used, because {why_not}." if why_not else ""
        return f"Both sides were run afresh.{reason}"
    minutes = max(1, round(age_s / 60))
    age = count(minutes, "minute") if minutes < 90 else count(round(minutes / 60), "hour")
    sides = [
        f"{count(n, 'trial')} of the {side}" for n, side in zip(reused, _SIDES, strict=True) if n
    ]
    return f"Reused {' and '.join(sides)}, up to {age} old. --fresh runs them again."


def worst_verdict(skills: Sequence[SkillCheck]) -> Verdict | None:
    return next((v for v in _WORST_FIRST if any(skill.verdict == v for skill in skills)), None)


def passes(fail_on: FailOn, skills: Sequence[SkillCheck], skipped: Sequence[SkippedSkill]) -> bool:
    """Each setting fails on all that the one before it does."""
    if worst_verdict(skills) == "worse":
        return False
    if fail_on != "harm" and any(skill.harmed_cases for skill in skills):
        return False
    is_unchecked = any(skill.reason in UNCHECKED for skill in skipped)
    return fail_on != "unproven" or not (is_unchecked or worst_verdict(skills) == "inconclusive")


def overall_sentence(skills: Sequence[SkillCheck], skipped: Sequence[SkippedSkill]) -> str:
    unchecked = sum(skill.reason in UNCHECKED for skill in skipped)
    rest = f" {count(unchecked, 'skill')} could not be checked." * bool(unchecked)
    if not skills:
        return (
            "No skill has a change to run, so no call was made. `--against none` checks a skill as "
            "it is."
        )
    if len(skills) == 1:
        return skills[0].summary + rest
    found = Counter((skill.verdict, skill.scope) for skill in skills)
    scopes = {"these_cases": "on their own cases", "cases_like_these": "on cases like their own"}
    parts = [
        f"{number:,} {verdict} {scopes[scope]}" if scope else f"{number:,} with no clear change"
        for worst in _WORST_FIRST
        for (verdict, scope), number in found.items()
        if verdict == worst
    ]
    harmed = sum(len(skill.harmed_cases) for skill in skills)
    harm = f" {count(harmed, 'case')} clearly got worse." * bool(harmed)
    return f"Checked {len(skills):,} skills: {', '.join(parts)}.{harm}{rest}"
