"""A portfolio's result as Markdown, for a pull request. Users' text goes in code spans."""

from collections.abc import Iterator, Sequence

from skillratchet.base.phrases import count, join_truncated
from skillratchet.contracts.portfolios import PortfolioResult
from skillratchet.report.markdown_text import cell, code, table
from skillratchet.report.sentences.activity import spend
from skillratchet.report.terminal import portfolio_view

MARK = "<!-- skillratchet portfolio -->"
_MOST_SKILLS = 150
_MOST_NOTES = 15


def comment(result: PortfolioResult) -> str:
    return "\n\n".join(_paragraphs(result)) + "\n"


def _paragraphs(result: PortfolioResult) -> Iterator[str]:
    yield f"{MARK}\n## Skill portfolio"
    yield f"**{result.summary}**"
    rows = (
        [cell(skill.path, 80), *portfolio_view.figures(skill, result)]
        for skill in result.skills[:_MOST_SKILLS]
    )
    yield table(portfolio_view.header(result), rows)
    if rest := len(result.skills[_MOST_SKILLS:]):
        yield f"The JSON result has {count(rest, 'more skill')}."
    yield portfolio_view.legend(result).replace("~", "\\~")
    notes = [f"The other agent is {code(result.against_agent)}."] if result.against_agent else []
    notes += [
        f"{code(each.taken_by, 80)} takes {count(len(each.cases), 'prompt')} of "
        f"{code(each.skill, 80)}: {code(join_truncated(each.cases))}."
        for each in result.collisions
    ]
    yield from _listed(notes)
    yield from _listed([f"Warning: {code(notice.message, 400)}" for notice in result.warnings])
    yield f"This took {spend(result.calls, result.cost)}."


def _listed(notes: Sequence[str]) -> Iterator[str]:
    lines = [f"- {note}" for note in notes[:_MOST_NOTES]]
    if rest := len(notes[_MOST_NOTES:]):
        lines.append(f"- and {rest:,} more, in the JSON result")
    if lines:
        yield "\n".join(lines)
