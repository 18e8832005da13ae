"""A few cases in Markdown. What differs is in `diff` fences: `-` is before, and `+` is after."""

from collections.abc import Iterator, Sequence

from skillratchet.audit.story import Story
from skillratchet.audit.story.cases import Comparison
from skillratchet.contracts.errors import count, join_truncated
from skillratchet.formats.differences import Piece
from skillratchet.formats.shell import command
from skillratchet.skill.align import hunks
from skillratchet.views import report_words, sides
from skillratchet.views.markdown_text import block, code

_OUTCOMES = {"regression": "broken", "error": "no verdict", "repair": "fixed"}
_MOST_CASES, _MOST_TRIALS, _MOST_NAMES = 3, 2, 12
_ROOM, _CHARACTERS = 800, 12_000


def case_sections(story: Story) -> Iterator[str]:
    """Of the candidate that matters most: the latest accepted one, or else the latest."""
    ranked = sorted(story.cases.comparisons, key=lambda each: each.result == "accepted")
    if not ranked:
        return
    comparison = ranked[-1]
    changed = {
        outcome: [case for case, found in comparison.outcomes.items() if found == outcome]
        for outcome in _OUTCOMES
    }
    lists = [
        f"- {count(len(ids), 'case')} {'with ' * (outcome == 'error')}{_OUTCOMES[outcome]}: "
        + join_truncated((code(case, 80) for case in ids), _MOST_NAMES)
        for outcome, ids in changed.items()
        if ids
    ]
    if not lists:
        return
    yield f"### Cases that changed under {comparison.id}"
    yield "\n".join(lists)
    ids = [case for cases in changed.values() for case in cases]
    readable = [case for case in ids if story.cases.is_readable(case)]
    if any(not story.cases.rows[case].is_train for case in readable):
        yield report_words.HOLDS_VALIDATION_TEXT
    room, shown = _CHARACTERS, 0
    for case in readable[:_MOST_CASES]:
        text = "\n\n".join(_case(story, comparison, case))
        if len(text) <= room:
            room, shown = room - len(text), shown + 1
            yield text
    if shown < len(ids) and not story.is_damaged:
        flags = ["--include-text"] * (story.with_text or len(readable) < len(ids))
        yield f"The page shows every case{', validation text included' * bool(flags)}:"
        again = command("report", "--workspace", story.path, "--output", "report.html", *flags)
        yield block(again, "sh")


def _case(story: Story, comparison: Comparison, case: str) -> Iterator[str]:
    yield f"#### {code(case, 200)}: {_OUTCOMES[comparison.outcomes[case]]}"
    for label, pieces in sides.case_texts(story.cases.case(case), _ROOM):
        yield f"{label}:\n\n{block(_joined(pieces))}"
    trials = list(enumerate(story.cases.trials(comparison, case), 1))
    telling = sorted(trials, key=lambda each: each[1][0].passed == each[1][1].passed)
    for number, (before, after) in sorted(telling[:_MOST_TRIALS], key=lambda each: each[0]):
        was, now = (sides.VERDICTS[trial.passed] for trial in (before, after))
        yield f"Trial {number} of {len(trials)}: {was} before (`-`), and {now} after (`+`)."
        rows = sides.rows_of(before, after, _ROOM)
        yield block("\n".join(line for row in rows for line in _row(row)), "diff")


def _joined(pieces: Sequence[Piece]) -> str:
    return "".join(f"\n{text}\n" if kind == "cut" else text for kind, text in pieces)


def _row(row: sides.Row) -> Iterator[str]:
    yield f"@@ {' '.join(': '.join(filter(None, [row.label, row.about])).split())} @@"
    before, after = (
        [*[f"({cell.status})"] * bool(cell.status), *_joined(cell.pieces).splitlines()]
        for cell in (row.before, row.after)
    )
    done = 0
    for hunk in hunks(before, after):
        yield from (f"  {line}" for line in before[done : hunk.old_start])
        yield from (f"- {line}" for line in before[hunk.old_start : hunk.old_end])
        yield from (f"+ {line}" for line in after[hunk.new_start : hunk.new_end])
        done = hunk.old_end
    yield from (f"  {line}" for line in before[done:])
