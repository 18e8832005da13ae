"""Two trials of one case side by side, as rows that a page or Markdown can lay out."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from skillratchet.contracts.calls import ChangedFile, Criterion
from skillratchet.contracts.errors import clip, count
from skillratchet.contracts.shown import ShownCase, ShownTrial
from skillratchet.formats.differences import Piece, marked, unmarked
from skillratchet.formats.shortening import shortened
from skillratchet.rules.metrics import format_number
from skillratchet.views.shown import call_line, written

VERDICTS = {True: "passed", False: "failed", None: "no verdict"}
_MOST_FILES, _MOST_CRITERIA, _LONGEST_CALL = 12, 40, 600


class Cell(NamedTuple):
    status: str = ""
    """A few words of ours, such as `met` or `no such file`."""
    pieces: tuple[Piece, ...] = ()


class Row(NamedTuple):
    label: str
    about: str
    """The criterion's text or the file's path."""
    before: Cell
    after: Cell

    @property
    def differs(self) -> bool:
        return self.before != self.after


def case_texts(case: ShownCase, room: int) -> list[tuple[str, list[Piece]]]:
    texts = {"Input": case.input, "Expected": case.expected, "Rubric": "\n".join(case.rubric)}
    return [(k, unmarked(_text(v), room)) for k, v in texts.items() if v not in (None, "")]


def rows_of(before: ShownTrial, after: ShownTrial, room: int) -> list[Row]:
    """`room` is how many characters an output keeps. Other texts keep fewer."""
    less = room // 2

    def row(label: str, text_of: Callable[[ShownTrial], str | None]) -> list[Row]:
        one, other = text_of(before), text_of(after)
        return [Row(label, "", *_cells(one, other, less))] * bool(one or other)

    return [
        *row("Error", lambda trial: trial.error),
        *_criteria(before.criteria, after.criteria, less),
        *row("Grader's feedback", _feedback),
        *row("Score", _score) * any(t.score not in (None, t.passed) for t in (before, after)),
        Row("Output", "", *_cells(before.output, after.output, room, absent="not kept")),
        *_files(before.files, after.files, less),
        *row("Tool calls", _tools),
        *row("Denied tool calls", lambda trial: _calls(trial.denials)),
        *row("Skills used", lambda trial: ", ".join(trial.skills_used or [])),
        *row("Note", _notes),
    ]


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


def _criteria(before: list[Criterion], after: list[Criterion], most: int) -> Iterator[Row]:
    """If they are many, those that were not met come first."""
    sides = _by_text(before), _by_text(after)
    names = list(sides[0] | sides[1])
    if len(names) > _MOST_CRITERIA:
        names.sort(key=lambda name: all(side[name].met for side in sides if name in side))
    for name in names[:_MOST_CRITERIA]:
        cells = (_judged(side.get(name), most) for side in sides)
        yield Row("Criterion", shortened(name[0], most), *cells)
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


def _files(before: list[ChangedFile], after: list[ChangedFile], most: int) -> Iterator[Row]:
    """If they are many, those that differ come first."""
    one, other = ({file.path: file for file in side} for side in (before, after))
    paths = sorted(one.keys() | other.keys(), key=lambda p: (one.get(p) == other.get(p), p))
    for path in paths[:_MOST_FILES]:
        files = one.get(path), other.get(path)
        old, new = (file.text if file else None for file in files)
        cells = _cells(old, new, most)
        shown = (Cell(_about(file), cell.pieces) for file, cell in zip(files, cells, strict=True))
        yield Row("File", clip(path, 300), *shown)
    yield from _rest(len(paths) - _MOST_FILES, "more file", "more files")


def _about(file: ChangedFile | None) -> str:
    if file is None or file.change == "deleted":
        return "deleted" if file else "not written"
    unkept = ", binary or too large to keep" * (file.text is None and file.bytes > 0)
    return f"{file.change}, {count(file.bytes, 'byte')}{unkept}"


def _rest(number: int, *names: str) -> list[Row]:
    return [Row(f"And {count(number, *names)}", "", Cell(), Cell())] * (number > 0)


def _feedback(trial: ShownTrial) -> str:
    return trial.feedback * all(trial.feedback != each.reason for each in trial.criteria)


def _score(trial: ShownTrial) -> str:
    return "" if trial.score is None else format_number(trial.score)


def _calls(calls: list[object]) -> str:
    return "\n".join(shortened(call_line(call), _LONGEST_CALL) for call in calls)


def _tools(trial: ShownTrial) -> str:
    total = trial.tool_call_count
    return _calls(trial.tool_calls) or (count(total, "call") if total else "")


def _notes(trial: ShownTrial) -> str:
    return " ".join([*["It ran out of time or turns."] * trial.timed_out, *trial.notes])
