"""A portfolio's result on one screen. The comment for a pull request shares its words."""

from rich.table import Table
from rich.text import Text

from skillratchet.base.phrases import count, join_truncated
from skillratchet.contracts.portfolios import (
    Collision,
    Finding,
    PortfolioResult,
    PortfolioSkill,
    SkillWorth,
)
from skillratchet.report.sentences.activity import spend
from skillratchet.report.sentences.check_verdicts import signed
from skillratchet.report.terminal.pieces import BAD, DOUBT, Lines, facts, paragraph, plain
from skillratchet.report.terminal.trial_views import shown_case

_MOST_COLLISIONS = 3
_MOST_IDS = 2
_WHY: dict[Finding, str] = {
    "helps": "helps",
    "heavy": "helps, but heavy",
    "harms": "harms",
    "no_gain": "too little gain",
    "in_doubt": "in doubt",
    "prompts_taken": "prompts taken",
    "rarely_loaded": "rarely loaded",
    "nothing_passed": "nothing passed",
    "use_unknown": "may not be read",
    "only_triggers": "only triggers",
    "no_cases": "no cases",
    "not_run": "not run",
}
_STYLES = {"drop": BAD, "trim": DOUBT, "keep": "green", "keep?": "yellow"}


def header(result: PortfolioResult) -> list[str]:
    other = ["other agent"] if result.against_agent else []
    return ["skill", "worth", "95% interval", "tokens", "advice", "why", *other]


def figures(skill: PortfolioSkill, result: PortfolioResult) -> list[str]:
    """The cells after the skill's name. None holds a user's text."""
    mark = "~" if skill.tokens_source == "estimated" else ""
    interval = " to ".join(map(signed, skill.interval or ()))
    cells = [
        _worth(skill),
        interval,
        f"{mark}{skill.tokens:,}",
        _advice(skill),
        _WHY[skill.finding],
    ]
    if other := skill.against_agent:
        return [*cells, f"{_worth(other):>4} {_advice(other)}"]
    return [*cells, ""] if result.against_agent else cells


def _worth(skill: SkillWorth) -> str:
    return "" if skill.worth is None else signed(skill.worth)


def _advice(skill: SkillWorth) -> str:
    return skill.advice if skill.settled else f"{skill.advice}?"


def legend(result: PortfolioResult) -> str:
    skills = result.skills
    marks = []
    if any(skill.tokens_source == "estimated" for skill in skills):
        marks.append("~ is estimated")
    if not all(skill.settled for skill in skills):
        marks.append("? is unsettled")
    sentence = "Worth is in points over no skill, and tokens are for each use"
    if marks:
        sentence += f" ({', '.join(marks)})"
    descriptions = sum(skill.description_tokens for skill in skills)
    return f"{sentence}. Descriptions add about {descriptions:,} tokens to every request."


def portfolio(result: PortfolioResult) -> Lines:
    yield paragraph(result.summary, "bold")
    yield _skill_table(result)
    yield paragraph(legend(result), "dim")
    taken = list(map(_collision, result.collisions[:_MOST_COLLISIONS]))
    if rest := len(result.collisions[_MOST_COLLISIONS:]):
        taken.append(f"and {rest:,} more, in --format json")
    misrouted = [
        f"{skill.name} ({len(skill.misrouted_cases):,})"
        for skill in result.skills
        if skill.misrouted_cases
    ]
    yield facts(
        ("Other agent", result.against_agent),
        ("Collisions", "\n".join(taken)),
        ("Triggers", f"Some failed for {join_truncated(misrouted, 3)}" if misrouted else None),
        ("Spent", spend(result.calls, result.cost)),
        ("Wrote", result.comment),
    )
    for skill in (skill for skill in result.skills if skill.failures):
        yield ""
        yield plain(f"What failed with {skill.path}", "bold")
        for case in skill.failures:
            yield ""
            yield from shown_case(case)


def _collision(collision: Collision) -> str:
    cases = f"{count(len(collision.cases), 'prompt')} of {collision.skill}"
    return f"{collision.taken_by} takes {cases} ({join_truncated(collision.cases, _MOST_IDS)})"


def _skill_table(result: PortfolioResult) -> Table:
    """Each skill has one line. Where the terminal is narrow, only its name is cut."""
    table = Table(box=None, pad_edge=False, padding=(0, 1), header_style="dim")
    for name in header(result):
        is_numeric = name in ("worth", "95% interval", "tokens")
        table.add_column(name, justify="right" if is_numeric else "left", no_wrap=name != "skill")
    names = [skill.name for skill in result.skills]
    for skill in result.skills:
        label = plain(
            " ".join((skill.name if names.count(skill.name) == 1 else skill.path).split())
        )
        label.no_wrap = True
        cells = figures(skill, result)
        table.add_row(label, *(Text(cell, _STYLES.get(cell, "")) for cell in cells))
    return table
