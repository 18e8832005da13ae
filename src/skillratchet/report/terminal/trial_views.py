"""Terminal views of cases and their trials."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rich.padding import Padding
from rich.text import Text

from skillratchet.base.json_text import dig
from skillratchet.base.phrases import clip, count, dollars, format_number, join_truncated
from skillratchet.base.shortening import mark, shortened
from skillratchet.contracts.calls import ChangedFile
from skillratchet.contracts.nights import ShownCase, ShownTrial, ShowResult
from skillratchet.report.terminal import pieces
from skillratchet.report.terminal.pieces import BAD, DOUBT, GOOD, Lines, commands, plain, table

_CASES_IN_DETAIL, _CASES_LISTED = 8, 40
_VERDICTS = {True: ("passed", GOOD), False: ("failed", BAD), None: ("no verdict", DOUBT)}
_Rows = Iterator[tuple[str, Text]]


@dataclass(frozen=True, kw_only=True)
class _Limits:
    """How much of a case is printed."""

    trials: int
    items: int
    """Of criteria that were met, files and tool calls."""
    characters: int
    lines: int
    call_characters: int
    file_texts: int


_BRIEF = _Limits(trials=3, items=6, characters=600, lines=10, call_characters=160, file_texts=2)
_FULL = _Limits(
    trials=30, items=200, characters=20_000, lines=400, call_characters=2_000, file_texts=200
)


def show(result: ShowResult) -> Lines:
    yield plain(result.summary, "bold")
    cases = result.cases
    detailed = len(cases) if result.in_full else _CASES_IN_DETAIL
    for case in cases[:detailed]:
        yield ""
        yield from shown_case(case, in_full=result.in_full)
    if listed := cases[detailed:][:_CASES_LISTED]:
        rows = [[c.id, f"{c.passes} of {c.attempts}", _first_fault(c)] for c in listed]
        yield ""
        yield table(["case", "passed", "why not"], rows, (1,))
    if unlisted := len(cases[detailed + _CASES_LISTED :]):
        yield plain(f"--format json has {count(unlisted, 'more case')}.", "dim")
    if cases and not result.in_full:
        yield ""
        yield plain("--case ID shows more of one case, and --format json all that is kept.", "dim")
    if result.next_step:
        yield plain(result.next_step)
    yield from commands("To try an edit, take a copy, edit it, and run it:", result.edit_steps)


def shown_case(case: ShownCase, *, in_full: bool = False) -> Lines:
    """One case: its texts, then its trials. If they are many, the latest failures come first."""
    limits = _FULL if in_full else _BRIEF
    style = GOOD if case.passes == case.attempts else DOUBT if case.passes else BAD
    tally = f"passed {case.passes:,} of {count(case.attempts, 'trial')}"
    yield Text.assemble(plain(case.id, "bold"), "  ", (tally, style))
    yield _grid(_case_rows(case, limits), indent=2)
    trials = case.trials
    ranked = sorted(range(len(trials)), key=lambda n: (bool(trials[n].passed), -n))
    earlier: list[ShownTrial] = []
    for trial in (trials[n] for n in sorted(ranked[: limits.trials])):
        twin = next((other for other in earlier if _content(other) == _content(trial)), None)
        yield Padding(_heading(trial, twin), (0, 0, 0, 2), expand=False)
        if twin is None:
            yield _grid(_trial_rows(trial, limits), indent=4)
            earlier.append(trial)
    if rest := len(ranked[limits.trials :]):
        yield plain(f"  and {count(rest, 'more trial')}", "dim")


def _grid(rows: _Rows, indent: int) -> Padding:
    grid = pieces.facts(*rows)
    grid.columns[0].min_width = 12 - indent
    return Padding(grid, (0, 0, 0, indent), expand=False)


def _case_rows(case: ShownCase, limits: _Limits) -> _Rows:
    yield "input", plain("(not kept)", "dim") if case.input is None else _text(case.input, limits)
    if case.expected not in (None, ""):
        yield "expected", _text(case.expected, limits)
    graded = {criterion.text for trial in case.trials for criterion in trial.criteria}
    if rubric := [line for line in case.rubric if line not in graded]:
        yield "rubric", _text("\n".join(rubric), limits)


def _name(trial: ShownTrial, beside: ShownTrial | None = None) -> str:
    if beside and (beside.run, beside.arm) == (trial.run, trial.arm):
        return f"trial {trial.trial}"
    side = f", as {trial.arm}" if trial.arm and trial.arm != trial.run else ""
    return f"trial {trial.trial}" + (f" of {trial.run}" if trial.run else "") + side


def _content(trial: ShownTrial) -> dict[str, Any]:
    """What two trials share if one need not be printed again."""
    return trial.model_dump(exclude={"trial", "run", "arm", "tokens", "cost", "duration_ms"})


def _heading(trial: ShownTrial, twin: ShownTrial | None) -> Text:
    seconds = (trial.duration_ms or 0) / 1000
    details = [
        "timed out" if trial.timed_out else "",
        f"score {format_number(trial.score)}" if trial.score and trial.score != 1 else "",
        f"{seconds:.1f} s" if seconds >= 0.1 else "",
        f"cost {dollars(trial.cost)}" if trial.cost else "",
        "" if twin is None else f"the same as {_name(twin, beside=trial)}",
    ]
    rest = "".join(f", {detail}" for detail in details if detail)
    return Text.assemble(plain(f"{_name(trial)}: "), _VERDICTS[trial.passed], plain(rest, "dim"))


def _trial_rows(trial: ShownTrial, limits: _Limits) -> _Rows:
    if trial.error:
        yield "error", _text(trial.error, limits)
    for turn in trial.earlier_turns or []:
        speaker = "user" if dig(turn, "role") == "user" else "agent"
        yield speaker, _text(dig(turn, "content") if isinstance(turn, dict) else turn, limits)
    if trial.output is None:
        yield "output", plain("(not kept)", "dim")
    elif trial.output or not trial.error:
        yield "output", _text(trial.output, limits)
    yield from _criteria(trial, limits)
    yield from _files(trial.files, limits)
    for label, calls in (("tools", trial.tool_calls), ("denied", trial.denials)):
        if calls:
            lines = [shortened(call_line(call), limits.call_characters) for call in calls]
            yield label, plain("\n".join(_ends(lines, limits.items, "calls")))
    if trial.tool_call_count and not trial.tool_calls:
        yield "tools", plain(count(trial.tool_call_count, "call"))
    if trial.skills_used is not None:
        yield "skills", plain(join_truncated(trial.skills_used, limits.items) or "none")
    if trial.log.strip() and (limits is _FULL or trial.timed_out):
        yield "log", _text(trial.log, limits)
    for note in trial.notes:
        yield "note", plain(note)


def _criteria(trial: ShownTrial, limits: _Limits) -> _Rows:
    """Unmet ones get more room, since they are what the reader came for."""
    left = {True: limits.items, False: 4 * limits.items}
    for criterion in trial.criteria:
        left[criterion.met] -= 1
        if left[criterion.met] >= 0:
            line = _text(criterion.text, limits)
            line.stylize("green" if criterion.met else "red")
            if criterion.reason:
                line += Text(": ") + _text(criterion.reason, limits)
            yield "met" if criterion.met else "not met", line
    for met, spare in left.items():
        if spare < 0:
            yield "met" if met else "not met", plain(f"and {-spare:,} more", "dim")
    if trial.feedback and all(trial.feedback != c.reason for c in trial.criteria):
        yield "feedback", _text(trial.feedback, limits)


def _files(files: list[ChangedFile], limits: _Limits) -> _Rows:
    texts = 0
    for file in files[: limits.items]:
        yield "file", plain(file.path.replace("\n", "\\n")) + plain(f" ({about_file(file)})", "dim")
        if file.text and (texts := texts + 1) <= limits.file_texts:
            yield "", _text(file.text, limits)
    if rest := files[limits.items :]:
        yield "file", plain(f"and {join_truncated(file.path for file in rest)}", "dim")


def about_file(file: ChangedFile | None) -> str:
    if file is None or file.change == "deleted":
        return "deleted" if file else "not written"
    unkept = ", binary or too large to keep" if file.text is None and file.bytes > 0 else ""
    return f"{file.change}, {count(file.bytes, 'byte')}{unkept}"


def call_line(call: Any) -> str:
    """A tool call on one line, such as `Read {"file_path": "a.md"}`."""
    if isinstance(call, dict) and isinstance(call.get("name"), str):
        rest = {key: value for key, value in call.items() if key != "name"}
        given = rest["input"] if rest.keys() == {"input"} else rest
        call = f"{call['name']} {written(given) if given else ''}"
    return " ".join(written(call).split())


def written(value: Any) -> str:
    """A string as it is, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _text(value: Any, limits: _Limits) -> Text:
    """A long text keeps its start and its end."""
    text = written(value).replace("\r\n", "\n").strip("\n")
    if not text.strip():
        return plain("(empty)", "dim")
    lines = _ends(text.split("\n"), limits.lines, "lines")
    kept = "\n".join(lines)
    # One cut only, so that its mark counts all that is missing.
    if len(kept) > limits.characters:
        half = limits.lines // 2
        each = min(limits.characters // 2, len(text) // 2)
        start = "\n".join(text[:each].split("\n")[:half])
        end = "\n".join(text[-each:].split("\n")[-half:])
        kept = f"{start}\n{mark(len(text) - len(start) - len(end), 'characters')}\n{end}"
    return plain(kept)


def _ends(items: list[str], most: int, what: str) -> list[str]:
    half = most // 2
    if len(items) <= most + 1:
        return items
    return [*items[:half], mark(len(items) - 2 * half, what), *items[-half:]]


def _first_fault(case: ShownCase) -> str:
    for trial in reversed(case.trials):
        unmet = (f"{c.text}: {c.reason}" for c in trial.criteria if not c.met)
        if not trial.passed and (fault := trial.error or next(unmet, "")):
            return clip(" ".join(fault.split()), 100)
    return ""
