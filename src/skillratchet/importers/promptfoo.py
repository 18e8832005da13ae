"""promptfoo's results, as JSON, JSON Lines or CSV.

An arm is a provider and a prompt, named by something short enough to type. A test's variables are
its only stable id. Two kinds of row are not ordinary trials: a copy of a reply from promptfoo's
cache, and a row whose judge gave no verdict, which promptfoo scores as 0.

The CSV has the variables, and then a block of columns for each arm.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from skillratchet.base.json_text import dig, numbers, text_of
from skillratchet.base.model import Notice
from skillratchet.base.phrases import clip, count
from skillratchet.base.tables import Table
from skillratchet.importers.result_format import Request, ResultRow, Results, invalid, tags_of

# promptfoo labels a prompt from a file `path: text`, or `label: path: text`.
_FROM_FILE = re.compile(r"(?:([^\n{]{1,80}?): )??((?:[A-Za-z]:)?[^\n:{]{1,400}\.[a-z]\w{0,5}): ")
_LONGEST = 60

# For CSV, and for versions without the `graderError` mark: how promptfoo's own reasons begin.
_NO_VERDICT = re.compile(
    r"API (?:call |response )?error\b|Moderation API error|No output$"
    r"|Could not (?:extract JSON from|perform remote grading)|Error parsing output"
    r"|Model grader produced a malformed|[\w-]+ produced malformed response"
)
_JUDGED = re.compile("rubric|graded|eval|fact|moderation|context-|relevance|similar")

_SKILL_VARIABLE = re.compile("skill|system|instruction", re.IGNORECASE)

_ERROR = 2

_BLOCK = re.compile(r"\[(.*?)\] (.*)", re.DOTALL)
_STATUS = {"PASS": True, "FAIL": False, "ERROR": None, "": None}


class _Arm(NamedTuple):
    provider: str
    prompt: str


def is_row(record: object) -> bool:
    return isinstance(record, dict) and {"success", "testCase"} <= record.keys()


def is_document(document: object) -> bool:
    return isinstance(dig(document, "results", "results"), list)


def read_rows(records: list[dict[str, Any]], document: object, request: Request) -> Results:
    first: dict[int, dict[str, Any]] = {}
    for record in records:
        first.setdefault(record.get("promptIdx", 0), record)
    indexes = sorted(first)
    position, arm = _chosen_arm([_arm_of(first[n]) for n in indexes], request)
    own = [record for record in records if record.get("promptIdx", 0) == indexes[position]]
    own.sort(key=lambda record: record.get("testIdx", 0))
    scorer = request.selection.scorer and request.choose_scorer(
        name for record in own for name in record.get("namedScores") or {}
    )
    variables = [dig(record, "testCase", "vars") or record.get("vars") or {} for record in own]
    inputs = inputs_of(variables, dig(document, "config", "defaultTest", "vars") or ())
    rows = [_row(record, text, scorer, request) for record, text in zip(own, inputs, strict=True)]
    cached = sum(map(_is_cached, own))
    copied = _copied_rows(own, rows) if cached else set()
    return Results(
        tool="promptfoo",
        rows=[row for position, row in enumerate(rows) if position not in copied],
        arm=arm,
        model=text_of(dig(own[0], "provider", "id")) or None,
        grader=request.grader(scorer or "assertions"),
        stamp=text_of(own[0].get("id")) or None,
        repeats_unnumbered=True,
        ids_are_labels=True,
        cached=cached,
        notices=[_cache_notice(request.source, cached, len(own), len(copied))] if cached else [],
    )


def _arm_of(record: dict[str, Any]) -> _Arm:
    provider = dig(record, "provider", "label") or dig(record, "provider", "id")
    return _Arm(text_of(provider), text_of(dig(record, "prompt", "label")))


def _row(record: dict[str, Any], text: str, scorer: str | None, request: Request) -> ResultRow:
    test = record["testCase"]
    place = f"{request.source}, test {record.get('testIdx', '?')}"
    if not isinstance(record["success"], bool):
        raise invalid(place, "`success` is not true or false")
    # `error` is filled for ordinary failures too. Older files have no `failureReason`.
    broke = record.get("failureReason") == _ERROR or (
        "failureReason" not in record and record.get("error") and not record.get("gradingResult")
    )
    score: Any = dig(record, "namedScores", scorer) if scorer else record.get("score")
    passed: bool | None = record["success"]
    error = text_of(record.get("error") or "no score")
    if outage := _judge_outage(record.get("gradingResult"), scorer):
        passed, error = None, f"the judge gave no verdict: {outage}"
    elif broke or (scorer and score is None):
        passed = None
    elif scorer or request.selection.pass_at is not None:
        passed = request.passes(score, place)
    assertions = test.get("assert") or []
    return ResultRow(
        case_id=text_of(dig(test, "metadata", "id") or test.get("description")) or None,
        passed=passed,
        error=error if passed is None else None,
        values=numbers(
            score=None if passed is None else score,
            tokens=dig(record, "tokenUsage", "total")
            or dig(record, "response", "tokenUsage", "total"),
            duration_ms=record.get("latencyMs"),
            cost=record.get("cost"),
        ),
        input=text,
        files=_files_of(test.get("vars") or {}, text),
        context=_context(test),
        reason="" if passed else text_of(dig(record, "gradingResult", "reason")),
        expected=text_of(sorted(map(text_of, assertions))),
        rubric=graded_criteria(assertions),
        output=text_of(dig(record, "response", "output")),
        family=text_of(dig(test, "metadata", "family")) or None,
        tags=tags_of(dig(test, "metadata", "tags")),
        place=place,
    )


def _context(test: dict[str, Any]) -> str:
    """What a test can add to the prompt, or put in the reply's place, beside its variables."""
    options = test.get("options")
    parts = [dig(options, "prefix"), dig(options, "suffix"), test.get("providerOutput")]
    return text_of(parts) if any(parts) else ""


def is_header(cells: list[str]) -> bool:
    return bool(_blocks(cells))


def read_table(table: Table, request: Request) -> Results:
    if request.names_a_score:
        raise request.invalid("--scorer and --pass-at need promptfoo's JSON output, not CSV")
    starts = _blocks(table.header)
    arms = [_Arm(m[1], m[2]) for n in starts if (m := _BLOCK.fullmatch(table.header[n]))]
    position, arm = _chosen_arm(arms, request)
    return Results(
        tool="promptfoo",
        format="promptfoo-csv",
        rows=_table_rows(table, starts[0], starts[position], request.source),
        arm=arm,
        # The CSV shows a provider's label where it has one, and a label may name the arm.
        model=None,
        grader="assertions",
        repeats_unnumbered=True,
        ids_are_labels=True,
    )


def _blocks(header: list[str]) -> list[int]:
    """Where each arm's block of columns starts."""
    return [
        position
        for position, name in enumerate(header[:-1])
        if _BLOCK.fullmatch(name) and header[position + 1].casefold() == "status"
    ]


def _table_rows(table: Table, variables_end: int, start: int, source: str) -> Iterator[ResultRow]:
    named = table.header[0].casefold() == "description"
    names = table.header[named:variables_end]
    if twice := [name for name, n in Counter(names).items() if name and n > 1]:
        raise invalid(source, f"two variables are named {twice[0]!r}")
    tests = [dict(zip(names, row[named:], strict=False)) for row in table.rows]
    reasons = [n for n, name in enumerate(table.header) if name.casefold() == "grader reason"]
    reason_at = next((n for n in reasons if n > start), None)
    for line, row, test, text in zip(table.lines, table.rows, tests, inputs_of(tests), strict=True):
        place, status = f"{source}, line {line}", row[start + 1].upper()
        if status not in _STATUS:
            raise invalid(place, f"the status {row[start + 1]!r} is not PASS, FAIL or ERROR")
        passed, error = _STATUS[status], row[start] or "error"
        if passed is False and reason_at and _NO_VERDICT.match(row[reason_at]):
            passed, error = None, f"the judge gave no verdict: {row[reason_at]}"
        score = "" if passed is None else "".join(row[start + 2 : start + 3]).replace(",", ".")
        yield ResultRow(
            case_id=(named and row[0]) or None,
            passed=passed,
            error=error if passed is None else None,
            values={"score": float(score)} if re.fullmatch(r"-?\d{1,9}(\.\d+)?", score) else None,
            input=text,
            files=_files_of(test, text),
            output=row[start],
            place=place,
        )


def inputs_of(tests: list[dict[str, Any]], shared: Collection[str] = ()) -> list[str]:
    """Each test's variables as text, less any that only carries the skill under test."""
    texts = [{name: text_of(value).strip() for name, value in test.items()} for test in tests]
    names = {name for test in texts for name in test}
    carriers = {
        name
        for name in names
        if (name in shared or _SKILL_VARIABLE.search(name))
        and len(names) > 1
        and len({test.get(name) for test in texts}) == 1
    }
    kept = [{k: v for k, v in test.items() if v and k not in carriers} for test in texts]
    return [text_of(list(test.values()) if len(test) == 1 else test) for test in kept]


def graded_criteria(assertions: object) -> tuple[str, ...]:
    """The criteria that model-graded assertions spell out."""
    return tuple(
        item["value"]
        for item in (assertions if isinstance(assertions, list) else [])
        if isinstance(dig(item, "value"), str)
        and re.search("rubric|graded|eval|fact", text_of(item.get("type")))
    )


def _files_of(variables: dict[str, Any], text: str) -> tuple[str, ...]:
    """The files that variables name. One that is not in the input `text` carries the skill."""
    return tuple(
        value.removeprefix("file://")
        for value in map(text_of, variables.values())
        if value.startswith("file://") and value in text
    )


def _chosen_arm(arms: list[_Arm], request: Request) -> tuple[int, str]:
    """The position and the name of the arm that was asked for."""
    names = _names([arm._replace(prompt=_short(arm.prompt)) for arm in arms])
    for spellings in ([f"[{arm.provider}] {arm.prompt}" for arm in arms], _names(arms), names):
        if request.arm in spellings:
            position = spellings.index(request.arm)
            return position, names[position]
    wanted = (request.arm or "").replace("file://", "").replace("\\", "/").removeprefix("./")
    fitting = [n for n, arm in enumerate(arms) if wanted and wanted in _spellings(arm)]
    position = fitting[0] if len(fitting) == 1 else names.index(request.choose_arm(names))
    return position, names[position]


def _names(arms: list[_Arm]) -> list[str]:
    """The prompt's label, the provider's, or both: whichever tells the arms apart."""
    for names in ([p for _, p in arms], [p for p, _ in arms], [f"[{a}] {b}" for a, b in arms]):
        if len(set(names)) == len(arms):
            return names
    return [f"{name} #{number}" for number, name in enumerate(names, 1)]


def _short(label: str) -> str:
    if found := _FROM_FILE.match(label):
        return found[1] or found[2]
    return clip(" ".join(label.split()), _LONGEST)


def _spellings(arm: _Arm) -> set[str]:
    """The prompt's short name and each ending of its file's path, with or without the provider."""
    names = {_short(arm.prompt)}
    if found := _FROM_FILE.match(arm.prompt):
        parts = re.split(r"[\\/]", found[2])
        names |= {"/".join(parts[start:]) for start in range(len(parts))}
    return names | {f"[{arm.provider}] {name}" for name in names}


def _is_cached(record: dict[str, Any]) -> bool:
    return dig(record, "response", "cached") is True


def _copied_rows(records: list[dict[str, Any]], rows: list[ResultRow]) -> set[int]:
    """The positions of the rows that only repeat another row's reply.

    Recent versions cache each repeat apart, and number it. Those replay separate calls.
    """
    cases = defaultdict(list)
    for position, row in enumerate(rows):
        if row.passed is not None:
            cases[row.case_id, row.input, row.expected].append(position)
    found = set()
    for positions in cases.values():
        cached = [n for n in positions if _is_cached(records[n])]
        # One entry cannot hold two replies, so this cache has an entry for each repeat.
        if len({rows[n].output for n in cached}) > 1:
            return set()
        fresh = {rows[n].output for n in positions if not _is_cached(records[n])}
        repeats = set()
        for position in cached:
            repeat = records[position].get("repeatIndex")
            if repeat in repeats or (repeat != 0 and rows[position].output in fresh):
                found.add(position)
            repeats.add(repeat)
    return found


def _cache_notice(source: str, cached: int, total: int, left_out: int) -> Notice:
    dropped = f" Left out {count(left_out, 'copy', 'copies')} of another trial." if left_out else ""
    message = (
        f"{source}: {cached:,} of {count(total, 'reply', 'replies')} came from promptfoo's cache, "
        f"and a cached reply is no measure of noise, time or cost.{dropped} Run promptfoo with "
        "--no-cache."
    )
    return Notice(code="cached_replies", message=message)


def _judge_outage(grading: object, scorer: str | None) -> str | None:
    """Why a judge gave no verdict, if one that the row's result rests on did not.

    The row has no verdict even where another assertion failed. To keep an outage's failures and
    drop its passes would make that side look worse than it is.
    """
    parts = [grading, *(dig(grading, "componentResults") or [])]
    own = [part for part in parts if scorer and _metric(part) == scorer]
    return next(filter(None, map(_outage, own or parts)), None)


def _metric(part: object) -> Any:
    return dig(part, "assertion", "metric") or dig(part, "metadata", "assertionSet", "metric")


def _outage(part: object) -> str | None:
    reason = text_of(dig(part, "reason"))
    judged = _JUDGED.search(text_of(dig(part, "assertion", "type")))
    if dig(part, "metadata", "graderError") or (
        judged and not dig(part, "pass") and _NO_VERDICT.match(reason)
    ):
        return reason or "no reason given"
    return next(filter(None, map(_outage, dig(part, "componentResults") or [])), None)
