"""A portfolio's findings as its result. No summary or reason holds a user's text."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from skillratchet.base.model import Notice
from skillratchet.base.phrases import count, join_truncated, points
from skillratchet.base.shell_quoting import command, given
from skillratchet.checking.portfolio.advice import advice_for
from skillratchet.checking.portfolio.standings import Measurement, PortfolioFindings, Standing
from skillratchet.checking.run_check import CheckRequest
from skillratchet.contracts.outputs import NextStep
from skillratchet.contracts.portfolios import (
    Advice,
    Finding,
    PortfolioFailOn,
    PortfolioResult,
    PortfolioSkill,
    SkillWorth,
)
from skillratchet.report.sentences.check_verdicts import percent
from skillratchet.report.step_arguments import agent_flags
from skillratchet.starting.destinations import default_workspace

_SETTLED: tuple[Finding, ...] = ("harms", "no_gain", "heavy", "helps")
_REASONS: dict[Finding, str] = {
    "harms": "It harms: the score is {with_it} with it, and {without} without.",
    "no_gain": "A worth of {margin} is ruled out: the score is {with_it} with it, and {without} "
    "without.",
    "heavy": "It helps, but takes many tokens for that. `ablate` finds the parts that can go.",
    "helps": "It helps: the score is {with_it} with it, and {without} without.",
    "in_doubt": "Unsettled: {trials} of each case neither showed a gain nor ruled one out.",
    "prompts_taken": "Unsettled: another skill takes its prompts, which may hide its worth.",
    "rarely_loaded": "Unsettled: the agent loaded it in under half of its trials. Check its "
    "description.",
    "nothing_passed": "Unsettled: nothing passed with it or without. Check the grader, and that "
    "the agent can do the task.",
    "use_unknown": "Unsettled: no skill made a difference, and the agent never said that it used "
    "one. Check that it reads them.",
    "only_triggers": "Unsettled: its cases ask only whether it is loaded. Add some that check the "
    "work.",
    "no_cases": "Unsettled: it has no cases. Add some in evals/.",
    "not_run": "Unsettled: a fault kept it from being run, and a warning names that.",
}
_ADVICE_ORDER: tuple[Advice, ...] = ("drop", "trim", "keep")
_MOST_NAMES = 3


def portfolio_result(
    found: PortfolioFindings, request: CheckRequest, fail_on: PortfolioFailOn
) -> PortfolioResult:
    skills = sorted((_skill(each, found.margin) for each in found.standings), key=_rank)
    return PortfolioResult(
        event="portfolio_measured",
        warnings=[*dict.fromkeys(found.notices), *_folded(skills), *_stop(found, request)],
        passed=found.passes(fail_on),
        summary=_summary(skills, found),
        skills=skills,
        collisions=found.collisions,
        margin=found.margin,
        against_agent=request.other_agent.name if request.other_agent else None,
        capped=found.cap is not None,
        calls=found.budget.calls,
        cost=round(found.budget.cost, 9),
        reused_trials=found.reused_trials,
        comment=str(request.comment) if request.comment else None,
        next_steps=_next_steps(skills, found, request),
    )


def _skill(standing: Standing, margin: float) -> PortfolioSkill:
    member, other = standing.member, standing.other
    return PortfolioSkill(
        **dict(_worth(standing.main, member.text.page, margin)),
        path=member.path,
        name=member.name,
        description_tokens=member.text.description,
        against_agent=_worth(other, member.text.page, margin) if other else None,
        misrouted_cases=standing.misrouted,
        warnings=standing.notices,
        failures=standing.failures,
    )


def _worth(own: Measurement, estimated_tokens: int, margin: float) -> SkillWorth:
    estimate, words = own.estimate, {"margin": points(margin), "trials": count(own.trials, "trial")}
    if estimate:
        words.update(with_it=percent(estimate.with_skill), without=percent(estimate.without_skill))
    return SkillWorth(
        worth=estimate.worth if estimate else None,
        interval=estimate.interval if estimate else None,
        tokens=estimated_tokens if own.extra_tokens is None else own.extra_tokens,
        tokens_source="estimated" if own.extra_tokens is None else "measured",
        advice=advice_for(own.finding),
        settled=own.finding in _SETTLED,
        finding=own.finding,
        reason=_REASONS[own.finding].format(**words),
        score_with=estimate.with_skill if estimate else None,
        score_without=estimate.without_skill if estimate else None,
        cases=own.cases,
        trials=own.trials,
    )


def _rank(skill: PortfolioSkill) -> tuple[int, bool, bool, float]:
    return _ADVICE_ORDER.index(skill.advice), skill.settled, skill.worth is None, skill.worth or 0


def _summary(skills: Sequence[PortfolioSkill], found: PortfolioFindings) -> str:
    advised = Counter(skill.advice for skill in skills)
    parts = [f"{advice} {advised[advice]:,}" for advice in _ADVICE_ORDER if advised[advice]]
    sentence = f"Of {count(len(skills), 'skill')}, on their own cases: {', '.join(parts)}"
    if len(skills) == 1:
        sentence = f"On its own cases, the advice is to {skills[0].advice} it. {skills[0].reason}"
    elif unsettled := sum(not skill.settled for skill in skills):
        sentence += f" ({unsettled:,} unsettled)."
    else:
        sentence += "."
    if found.is_replay:
        return f"{sentence} This shows the last run again."
    if found.reused_trials:
        return f"{sentence} It was resumed, with {count(found.reused_trials, 'earlier trial')}."
    return sentence


def _folded(skills: Sequence[PortfolioSkill]) -> Iterator[Notice]:
    """One warning for each code, in the words of the first skill that has it."""
    by_code: dict[str, dict[str, str]] = defaultdict(dict)
    for skill in skills:
        for notice in skill.warnings:
            by_code[notice.code].setdefault(skill.name, notice.message)
    for code, messages in by_code.items():
        (name, message), *others = messages.items()
        if code == "skills_not_reported":
            yield Notice(code=code, message=message)
        elif len(set(messages.values())) == 1:
            yield Notice(code=code, message=f"{join_truncated(messages, _MOST_NAMES)}: {message}")
        else:
            names = join_truncated((other for other, _ in others), _MOST_NAMES)
            yield Notice(code=code, message=f"{name}: {message} Likewise for {names}.")


def _stop(found: PortfolioFindings, request: CheckRequest) -> Iterator[Notice]:
    if not found.cap or found.is_replay:
        return
    is_default = found.cap.rule == "max_calls" and request.options.max_calls is None
    cap = "the default cap" if is_default else found.cap.flag
    message = f"It stopped at {cap}. The same command carries on."
    yield Notice(code="stopped_at_cap", message=message)


def _next_steps(
    skills: Sequence[PortfolioSkill], found: PortfolioFindings, request: CheckRequest
) -> list[NextStep]:
    """Collisions come first, since mending them changes what the skills are worth."""
    flags = [*agent_flags(request.setup), *given({"--cases": request.case_file})]
    if found.collisions:
        purpose = "Tune the descriptions together, so that each skill gets its prompts."
        return [NextStep(purpose=purpose, commands=[command("start", found.path, *flags)])]
    heavy = [skill for skill in skills if skill.advice == "trim"]
    if not heavy:
        return []
    heaviest = max(heavy, key=lambda skill: skill.tokens)
    folder = Path(heaviest.path)
    commands = [
        command("start", folder, *flags),
        command("ablate", "--workspace", default_workspace(folder, heaviest.name)),
    ]
    return [
        NextStep(purpose="Find the parts of the heaviest skill that can go.", commands=commands)
    ]
