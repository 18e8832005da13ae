"""Graders that need no call, and skill selection."""

import json
import re
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from skillratchet.contracts.calls import Reply
from skillratchet.contracts.cases import Case
from skillratchet.contracts.evaluation import Grader, NumericGrader, SchemaGrader, TextGrader
from skillratchet.formats.numbers import read_number
from skillratchet.importers.interface import text_of
from skillratchet.rules.metrics import exact
from skillratchet.skill.words import folded

Test = Callable[[str], bool]
_NUMBER = re.compile(
    r"(?:(?<!\w)[-+\u2212])?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?(?:[eE][-+]?\d{1,2})?"
)
_NOT_JSON = object()


def json_in(text: str) -> Any:
    """A reply's JSON value, with or without a Markdown fence around it."""
    fenced = re.fullmatch(r"```\w*\n(.*)```", text.strip(), re.DOTALL)
    try:
        return json.loads(fenced[1] if fenced else text)
    except (ValueError, RecursionError):
        return _NOT_JSON


def object_in(text: str) -> dict[str, Any]:
    """The last JSON object in a model's reply, whatever prose is around it. Empty if none."""
    found, position = dict[str, Any](), 0
    while (position := text.find("{", position)) >= 0:
        try:
            found, position = json.JSONDecoder().raw_decode(text, position)
        except (ValueError, RecursionError):
            position += 1
    return found


def is_routing(case: Case) -> bool:
    return bool(case.expected_skill or case.forbidden_skills)


def selection(case: Case, reply: Reply) -> tuple[bool, bool]:
    """Whether the right skill was selected, and whether a wrong one was (a collision)."""
    chosen, wanted = reply.selected_skill, case.expected_skill
    collided = chosen is not None and (
        chosen in case.forbidden_skills or wanted not in (None, chosen)
    )
    return not collided and wanted in (None, chosen), collided


def check_for(grader: Grader, case: Case) -> Test | None:
    """None for a grader that makes calls. Raises ValueError if the case cannot be graded so."""
    if not isinstance(grader, TextGrader | NumericGrader | SchemaGrader):
        return None
    if isinstance(grader, SchemaGrader) and grader.json_schema is not None:
        return _schema_test(grader.json_schema)
    if not case.expected.strip():
        if is_routing(case):
            return lambda output: True
        raise ValueError(f"it has no `expected`, which the {grader.kind} grader needs")
    if isinstance(grader, SchemaGrader):
        return _schema_test(json_in(case.wanted) if isinstance(case.wanted, str) else case.wanted)
    if isinstance(grader, NumericGrader):
        return _numeric_test(grader, case)
    return _text_test(grader, case)


def _text_test(grader: TextGrader, case: Case) -> Test:
    def plain(text: str) -> str:
        text = text.replace("\r\n", "\n").strip()
        return folded(text) if grader.ignore_case else text

    if grader.kind == "regex":
        try:
            pattern = re.compile(case.expected, re.IGNORECASE * grader.ignore_case)
        except re.error as error:
            raise ValueError(f"its `expected` is not a regular expression ({error})") from None
        return lambda output: bool(pattern.search(output.strip()))
    if grader.kind == "contains":
        parts = case.wanted if isinstance(case.wanted, list) else [case.expected]
        return lambda output: all(plain(text_of(part)) in plain(output) for part in parts)
    if isinstance(case.wanted, str):
        return lambda output: plain(output) == plain(case.expected)
    # In Python, True equals 1. As answers they differ.
    is_flag = isinstance(case.wanted, bool)
    return lambda output: (
        (value := json_in(output)) == case.wanted and isinstance(value, bool) == is_flag
    )


def _numeric_test(grader: NumericGrader, case: Case) -> Test:
    try:
        wanted = exact(read_number(case.expected.strip().removesuffix("%"), "."))
    except ValueError:
        raise ValueError("its `expected` is not a number") from None
    slack = max(exact(grader.tolerance), abs(wanted) * exact(grader.relative_tolerance))

    def test(output: str) -> bool:
        found = [text for text in _NUMBER.findall(output) if 0 < len(text) < 100]
        last = found[-1].replace(",", "").replace("\u2212", "-") if found else None
        return last is not None and abs(Fraction(last) - wanted) <= slack

    return test


def _schema_test(schema: Any) -> Test:
    import jsonschema
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    if not isinstance(schema, dict):
        raise ValueError("its `expected` is not a JSON Schema")
    kind = jsonschema.validators.validator_for(schema)
    try:
        kind.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise ValueError(f"its schema is not valid ({error.message})") from None
    # An empty registry, so that a `$ref` is never fetched from the network.
    validator = kind(schema, registry=Registry())

    def test(output: str) -> bool:
        try:
            return (value := json_in(output)) is not _NOT_JSON and validator.is_valid(value)
        except Unresolvable as error:
            raise ValueError(f"the schema refers to something outside itself ({error})") from None

    return test
