"""Two trials of one case side by side, as rows that a page or Markdown can lay out.

Differences are marked by whole words. A long text is cut to size around those and its ends.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

from rapidfuzz.distance import Levenshtein

from skillratchet.agents.transcript import dialogue_of
from skillratchet.base.phrases import clip, count, format_number
from skillratchet.base.shortening import mark, shortened
from skillratchet.contracts.calls import ChangedFile, Criterion
from skillratchet.contracts.nights import ShownCase, ShownTrial
from skillratchet.report.terminal.trial_views import about_file, call_line, written

_Span = tuple[int, int]
_WORD = re.compile(r"\w+|\s+|.")
_CONTEXT = 60
"""Characters that are kept on each side of a difference."""
_LEAST_SAME = 4
"""A shorter match between two differences, such as a space, is part of them."""
_LEAST_CUT = 40
VERDICTS = {True: "passed", False: "failed", None: "no verdict"}
_MOST_FILES, _MOST_CRITERIA, _LONGEST_CALL = 12, 40, 600


class Piece(NamedTuple):
    kind: Literal["same", "differs", "cut"]
    text: str


class Cell(NamedTuple):
    status: str = ""
    """A few words of ours, such as `met` or `no such file`."""
    pieces: tuple[Piece, ...] = ()


class SideRow(NamedTuple):
    label: str
    about: str
    """The criterion's text or the file's path."""
    before: Cell
    after: Cell

    @property
    def differs(self) -> bool:
        return self.before != self.after


def rows_of(before: ShownTrial, after: ShownTrial, room: int) -> list[SideRow]:
    """`room` is how many characters an output keeps. Other texts keep fewer."""
    less = room // 2
    has_score = any(trial.score not in (None, trial.passed) for trial in (before, after))

    def row(label: str, text_of: Callable[[ShownTrial], str | None]) -> list[SideRow]:
        one, other = text_of(before), text_of(after)
        return [SideRow(label, "", *_cells(one, other, less))] if one or other else []

    return [
        *row("Error", lambda trial: trial.error),
        *_criteria(before.criteria, after.criteria, less),
        *row("Grader's feedback", _feedback),
        *(row("Score", _score) if has_score else []),
        SideRow(
            "Conversation" if before.earlier_turns or after.earlier_turns else "Output",
            "",
            *_cells(_said(before), _said(after), room, absent="not kept"),
        ),
        *_files(before.files, after.files, less),
        *row("Tool calls", _tools),
        *row("Denied tool calls", lambda trial: _calls(trial.denials)),
        *row("Skills used", lambda trial: ", ".join(trial.skills_used or [])),
        *row("Note", _notes),
    ]


def _said(trial: ShownTrial) -> str | None:
    return None if trial.output is None else dialogue_of(trial.earlier_turns, trial.output)


def case_texts(case: ShownCase, room: int) -> list[tuple[str, list[Piece]]]:
    texts = {"Input": case.input, "Expected": case.expected, "Rubric": "\n".join(case.rubric)}
    return [(k, unmarked(_text(v), room)) for k, v in texts.items() if v not in (None, "")]


def marked(one: str, other: str, most: int) -> tuple[list[Piece], list[Piece]]:
    """Both texts in about `most` characters each: their starts, their ends and the differences."""
    spans = _differing(one, other)
    return _pieces(one, [a for a, _ in spans], most), _pieces(other, [b for _, b in spans], most)


def unmarked(text: str, most: int) -> list[Piece]:
    return _pieces(text, [], most)


def _differing(one: str, other: str) -> list[tuple[_Span, _Span]]:
    """The spans that differ. Where one text only adds, the other has an empty span there."""
    if one == other:
        return []
    words = _WORD.findall(one), _WORD.findall(other)
    starts, other_starts = ([0, *accumulate(map(len, side))] for side in words)
    found: list[tuple[_Span, _Span]] = []
    for step in Levenshtein.opcodes(*words):
        if step.tag == "equal":
            continue
        here = starts[step.src_start], starts[step.src_end]
        there = other_starts[step.dest_start], other_starts[step.dest_end]
        if found and here[0] - found[-1][0][1] < _LEAST_SAME:
            earlier = found.pop()
            here, there = (earlier[0][0], here[1]), (earlier[1][0], there[1])
        found.append((here, there))
    return found


def _pieces(text: str, differing: Sequence[_Span], most: int) -> list[Piece]:
    pieces, done = [], 0
    for start, end in _kept(len(text), differing, most):
        if start > done:
            pieces.append(Piece("cut", mark(start - done, "characters")))
        inside = ((max(a, start), min(b, end)) for a, b in differing)
        edges = [start, *(edge for a, b in inside if a < b for edge in (a, b)), end]
        for position, (a, b) in enumerate(pairwise(edges)):
            if a < b:
                pieces.append(Piece("differs" if position % 2 else "same", text[a:b]))
        done = end
    return pieces


def _kept(size: int, differing: Sequence[_Span], most: int) -> list[_Span]:
    """The spans of a text of this size that fit in `most` characters."""
    if size <= most + _LEAST_CUT:
        return [(0, size)]
    start, end = most // 16, most // 8
    room, spans = most - start - end, []
    for a, b in _around(differing, longest=most // 4):
        a, b = max(a, start), min(b, size - end)
        if 0 < b - a <= room:
            spans.append((a, b))
            room -= b - a
    # More of what is the same on both sides would only push the differences out of sight.
    spare = 0 if differing else room // 2
    merged: list[_Span] = []
    for a, b in sorted([(0, start + spare), *spans, (size - end - spare, size)]):
        if merged and a - merged[-1][1] < _LEAST_CUT:
            merged[-1] = merged[-1][0], max(b, merged[-1][1])
        else:
            merged.append((a, b))
    return merged


def _around(differing: Sequence[_Span], longest: int) -> Iterator[_Span]:
    """The first difference, where the two part ways, and then the rest from the end backwards."""
    context = min(_CONTEXT, longest // 4)
    for start, end in (*differing[:1], *reversed(differing[1:])):
        start, end = start - context, end + context
        if end - start <= longest:
            yield start, end
        else:
            yield from ((start, start + longest // 2), (end - longest // 2, end))


def _text(value: object) -> str:
    return written(value).replace("\r\n", "\n")


def _cells(
    one: str | None, other: str | None, most: int, absent: str = "none"
) -> tuple[Cell, Cell]:
    """Differences are marked only where both sides have a text."""

    def alone(text: str | None) -> Cell:
        if text:
            return Cell("", tuple(unmarked(_text(text), most)))
        return Cell(absent if text is None else "none")

    if not (one and other):
        return alone(one), alone(other)
    first, second = marked(_text(one), _text(other), most)
    return Cell("", tuple(first)), Cell("", tuple(second))


def _criteria(before: list[Criterion], after: list[Criterion], most: int) -> Iterator[SideRow]:
    """If they are many, those that were not met come first."""
    sides = _by_text(before), _by_text(after)
    names = list(sides[0] | sides[1])
    if len(names) > _MOST_CRITERIA:
        names.sort(key=lambda name: all(side[name].met for side in sides if name in side))
    for name in names[:_MOST_CRITERIA]:
        cells = (_judged(side.get(name), most) for side in sides)
        yield SideRow("Criterion", shortened(name[0], most), *cells)
    yield from _rest(len(names) - _MOST_CRITERIA, "more criterion", "more criteria")


def _by_text(criteria: list[Criterion]) -> dict[tuple[str, int], Criterion]:
    seen, found = Counter[str](), {}
    for criterion in criteria:
        seen[criterion.text] += 1
        found[criterion.text, seen[criterion.text]] = criterion
    return found


def _judged(criterion: Criterion | None, most: int) -> Cell:
    if criterion is None:
        return Cell("not judged")
    reason = tuple(unmarked(_text(criterion.reason), most))
    return Cell("met" if criterion.met else "not met", reason)


def _files(before: list[ChangedFile], after: list[ChangedFile], most: int) -> Iterator[SideRow]:
    """If they are many, those that differ come first."""
    one, other = ({file.path: file for file in side} for side in (before, after))
    paths = sorted(one.keys() | other.keys(), key=lambda p: (one.get(p) == other.get(p), p))
    for path in paths[:_MOST_FILES]:
        files = one.get(path), other.get(path)
        old, new = (file.text if file else None for file in files)
        cells = _cells(old, new, most)
        shown = (Cell(about_file(f), cell.pieces) for f, cell in zip(files, cells, strict=True))
        yield SideRow("File", clip(path, 300), *shown)
    yield from _rest(len(paths) - _MOST_FILES, "more file", "more files")


def _rest(number: int, *names: str) -> list[SideRow]:
    return [SideRow(f"And {count(number, *names)}", "", Cell(), Cell())] if number > 0 else []


def _feedback(trial: ShownTrial) -> str:
    return trial.feedback if all(trial.feedback != each.reason for each in trial.criteria) else ""


def _score(trial: ShownTrial) -> str:
    return "" if trial.score is None else format_number(trial.score)


def _calls(calls: list[object]) -> str:
    return "\n".join(shortened(call_line(call), _LONGEST_CALL) for call in calls)


def _tools(trial: ShownTrial) -> str:
    total = trial.tool_call_count
    return _calls(trial.tool_calls) or (count(total, "call") if total else "")


def _notes(trial: ShownTrial) -> str:
    timed_out = ["It ran out of time or turns."] if trial.timed_out else []
    return " ".join([*timed_out, *trial.notes])
