"""promptfoo's JSON, JSON Lines and CSV output. Its cases have no stable id but their variables."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

from skillratchet.formats.tables import Table
from skillratchet.importers.interface import (
    Request,
    Results,
    Row,
    choose_arm,
    choose_scorer,
    dig,
    grader_of,
    invalid,
    numbers,
    passes,
    tags_of,
    text_of,
)

_ERROR = 2
_BLOCK = re.compile(r"\[(.*?)\] (.*)", re.DOTALL)
_STATUS = {"PASS": True, "FAIL": False, "ERROR": None, "": None}
_SKILL_VARIABLE = re.compile("skill|system|instruction", re.IGNORECASE)


def is_row(record: object) -> bool:
    return isinstance(record, dict) and {"success", "testCase"} <= record.keys()


def is_document(document: object) -> bool:
    return isinstance(dig(document, "results", "results"), list)


def is_header(cells: list[str]) -> bool:
    return bool(_blocks(cells))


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


def rubric_of(assertions: object) -> tuple[str, ...]:
    """The criteria that model-graded assertions spell out."""
    return tuple(
        item["value"]
        for item in (assertions if isinstance(assertions, list) else [])
        if isinstance(dig(item, "value"), str)
        and re.search("rubric|graded|eval|fact", item["type"])
    )


def _arm_names(arms: list[tuple[str, str]]) -> list[str]:
    """The prompt's label, the provider's, or both: whichever tells the arms apart."""
    for names in ([p for _, p in arms], [p for p, _ in arms], [f"[{a}] {b}" for a, b in arms]):
        if len(set(names)) == len(arms):
            return names
    return [f"{name} #{number}" for number, name in enumerate(names, 1)]


def _chosen(arms: list[tuple[str, str]], request: Request) -> tuple[int, str]:
    names = _arm_names(arms)
    for position, (provider, prompt) in enumerate(arms):
        if request.arm == f"[{provider}] {prompt}":
            return position, names[position]
    name = choose_arm(names, request)
    return names.index(name), name


def read_rows(records: list[dict[str, Any]], document: object, request: Request) -> Results:
    first: dict[int, dict[str, Any]] = {}
    for record in records:
        first.setdefault(record.get("promptIdx", 0), record)
    indexes = sorted(first)
    arms = [
        (
            text_of(dig(first[n], "provider", "label") or dig(first[n], "provider", "id")),
            text_of(dig(first[n], "prompt", "label")),
        )
        for n in indexes
    ]
    position, arm = _chosen(arms, request)
    own = [record for record in records if record.get("promptIdx", 0) == indexes[position]]
    own.sort(key=lambda record: record.get("testIdx", 0))
    scorer = request.selection.scorer and choose_scorer(
        (name for record in own for name in record.get("namedScores") or {}), request
    )
    variables = [dig(record, "testCase", "vars") or record.get("vars") or {} for record in own]
    inputs = inputs_of(variables, dig(document, "config", "defaultTest", "vars") or ())
    return Results(
        tool="promptfoo",
        format="promptfoo",
        rows=[
            _row(record, text, scorer, request) for record, text in zip(own, inputs, strict=True)
        ],
        arm=arm,
        model=text_of(dig(own[0], "provider", "id")) or None,
        grader=grader_of(scorer or "assertions", request),
        stamp=text_of(own[0].get("id")) or None,
        repeats_unnumbered=True,
    )


def _row(record: dict[str, Any], text: str, scorer: str | None, request: Request) -> Row:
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
    if broke or (scorer and score is None):
        passed = None
    elif scorer or request.selection.pass_at is not None:
        passed = passes(score, request, place)
    assertions = test.get("assert") or []
    return Row(
        case_id=text_of(dig(test, "metadata", "id") or test.get("description")) or None,
        passed=passed,
        error=text_of(record.get("error") or "no score") if passed is None else None,
        values=numbers(
            score=None if passed is None else score,
            tokens=dig(record, "tokenUsage", "total")
            or dig(record, "response", "tokenUsage", "total"),
            duration_ms=record.get("latencyMs"),
            cost=record.get("cost"),
        ),
        input=text,
        expected=text_of(sorted(map(text_of, assertions))),
        rubric=rubric_of(assertions),
        output=text_of(dig(record, "response", "output")),
        family=text_of(dig(test, "metadata", "family")) or None,
        tags=tags_of(dig(test, "metadata", "tags")),
        place=place,
    )


def _blocks(header: list[str]) -> list[int]:
    """Where each arm's block of columns starts."""
    return [
        position
        for position, name in enumerate(header[:-1])
        if _BLOCK.fullmatch(name) and header[position + 1].casefold() == "status"
    ]


def read_table(table: Table, request: Request) -> Results:
    if request.selection.scorer or request.selection.pass_at is not None:
        raise invalid(
            request.source, "--scorer and --pass-at need promptfoo's JSON output, not CSV"
        )
    starts = _blocks(table.header)
    arms = [(m[1], m[2]) for n in starts if (m := _BLOCK.fullmatch(table.header[n]))]
    position, arm = _chosen(arms, request)
    return Results(
        tool="promptfoo",
        format="promptfoo-csv",
        rows=_table_rows(table, starts[0], starts[position], request.source),
        arm=arm,
        # The CSV shows a provider's label where it has one, and a label may name the arm.
        model=None,
        grader="assertions",
        repeats_unnumbered=True,
    )


def _table_rows(table: Table, variables_end: int, start: int, source: str) -> Iterator[Row]:
    named = table.header[0].casefold() == "description"
    names = table.header[named:variables_end]
    if twice := [name for name, n in Counter(names).items() if name and n > 1]:
        raise invalid(source, f"two variables are named {twice[0]!r}")
    inputs = inputs_of([dict(zip(names, row[named:], strict=False)) for row in table.rows])
    for line, row, text in zip(table.lines, table.rows, inputs, strict=True):
        place, status = f"{source}, line {line}", row[start + 1].upper()
        if status not in _STATUS:
            raise invalid(place, f"the status {row[start + 1]!r} is not PASS, FAIL or ERROR")
        passed = _STATUS[status]
        score = "" if passed is None else "".join(row[start + 2 : start + 3]).replace(",", ".")
        yield Row(
            case_id=(named and row[0]) or None,
            passed=passed,
            error=(row[start] or "error") if passed is None else None,
            values={"score": float(score)} if re.fullmatch(r"-?\d{1,9}(\.\d+)?", score) else None,
            input=text,
            output=row[start],
            place=place,
        )
