"""promptfoo's assertions as checks that give the same verdicts.

Its tables write assertions and lists in short notations, which are read here too.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

from jinja2 import Undefined

from skillratchet.base.json_text import compact_json, dig, text_of
from skillratchet.base.phrases import clip
from skillratchet.cases.readers.patterns import python_pattern
from skillratchet.cases.readers.promptfoo_references import FILE, is_script, parsed
from skillratchet.cases.readers.reader import Check, Unsupported

# A cell that opens with none of these is the whole expected answer, even if it has a colon.
_TYPES = (
    "agent-rubric", "answer-relevance", "bleu", "classifier", "i?contains(?:-all|-any)?",
    "(?:contains|is)-(?:html|json|sql|xml)", "context-(?:faithfulness|recall|relevance)",
    "conversation-relevance", "cost", "equals", "factuality", "finish-reason", "g-eval", "gleu",
    "guardrails", "is-refusal", "is-valid-(?:function|openai-function|openai-tools)-call",
    "javascript", "latency", "levenshtein", "llm-rubric", "meteor", "moderation",
    "model-graded-(?:closedqa|factuality)", "perplexity(?:-score)?", "pi", "python", "regex",
    "rouge-n", "ruby", "search-rubric", "similar", "skill-used", "starts-with", "tool-call-f1",
    "trace-(?:error-spans|span-count|span-duration)", "trajectory:[a-z-]+", "webhook", "word-count",
)  # fmt: skip
_ASSERTION = re.compile(rf"((?:not-)?(?:{'|'.join(_TYPES)}))(?:\([0-9.]+\))?(?::(.*))?", re.DOTALL)
_SHORT_TYPES = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}
_THRESHOLD = re.compile(r"__config:__expected([0-9]{0,6}):threshold")
_FIELD = re.compile(r'[\s,]*+(?:"((?:\\.|""|[^"\\])*+)"\s*(?=,|\Z)|([^",][^,]*)|\Z)', re.DOTALL)

_FACTUAL = "The response is factually consistent with this reference answer: "
_JUDGED = {
    **dict.fromkeys(("llm-rubric", "agent-rubric", "model-graded-closedqa", "g-eval"), ""),
    **dict.fromkeys(("factuality", "model-graded-factuality"), _FACTUAL),
}
"""Each type that a model grades, with the words that make its value a criterion."""
_LIMITS = {"latency": "duration_ms", "cost": "cost"}
_CONTAINS = re.compile("(i?)contains(?:-(all|any))?")
_DRAFT_7 = "http://json-schema.org/draft-07/schema#"
_UNFENCED = {"kind": "regex", "expected": r"\A```", "negate": True, "label": "has no code fence"}


def checks_of(assertion: object, filled: Callable[[dict[str, Any]], Any]) -> list[Check]:
    """The checks for one assertion. `filled` gives its value, with files and variables read."""
    if not isinstance(assertion, dict) or not isinstance(name := assertion.get("type"), str):
        raise Unsupported(f"the assertion {clip(repr(assertion))}, which has no `type`")
    kind, negate = name.removeprefix("not-"), name.startswith("not-")
    if (
        kind in _LIMITS
        and not negate
        and isinstance(most := assertion.get("threshold"), int | float)
    ):
        return [{"kind": "usage", _LIMITS[kind]: most, "label": f"{kind}: {most}"}]
    if kind not in (*_JUDGED, *_MAPPINGS, "skill-used") and not _CONTAINS.fullmatch(kind):
        raise Unsupported(f"the `{clip(name)}` assertion")
    for key in ("transform", *(("rubricPrompt",) if kind in _JUDGED else ())):
        if assertion.get(key) is not None:
            raise Unsupported(f"the `{key}` of the `{name}` assertion")
    value = filled(assertion)
    shown = compact_json(value) if isinstance(value, dict | list) else javascript_text(value)
    try:
        if kind == "skill-used":
            return _skills_used(value, negate)
        if kind in _JUDGED:
            lines = value if isinstance(value, list) and value else [value]
            criteria = [{"kind": "rubric", "expected": _JUDGED[kind] + _text(n)} for n in lines]
            return [_negated(criterion, negate) for criterion in criteria]
        check = _MAPPINGS[kind](value) if kind in _MAPPINGS else _contains(kind, value)
    except ValueError:
        what = f"the value {clip(shown)}" if shown else "no value"
        raise Unsupported(f"the `{name}` assertion with {what}") from None
    label = clip(f"{name}: {shown}", 200) if shown else name
    # Our grader reads JSON inside a Markdown fence too. promptfoo does not.
    unfenced = [dict(_UNFENCED)] if check["kind"] == "json_schema" and not negate else []
    return [{**_negated(check, negate), "label": label}, *unfenced]


def is_judged(assertion: object) -> bool:
    return str(dig(assertion, "type")).removeprefix("not-") in _JUDGED


def row_as_test(row: dict[str, Any]) -> dict[str, Any]:
    """A table's row as a test, as promptfoo's YAML has it."""
    named = {key.strip(): value for key, value in row.items()}
    special = [(key.lower(), text_of(value)) for key, value in named.items() if key[:2] == "__"]
    cells = {key: cell.strip() for key, cell in special if cell.strip()}
    assertions = [_assertion(cell) for key, cell in cells.items() if key.startswith("__expected")]
    for key, cell in cells.items():
        if setting := _THRESHOLD.fullmatch(key):
            number = int(setting[1] or 1)
            for assertion in assertions[number - 1 : number]:
                assertion["threshold"] = cell
    test: dict[str, Any] = {
        "vars": {key: value for key, value in named.items() if not key.startswith("__")},
        "assert": assertions,
        "options": {key: dict(special).get(f"__{key}") for key in ("prefix", "suffix")},
        "providerOutput": cells.get("__provideroutput"),
    }
    with suppress(KeyError, ValueError):
        test["threshold"] = float(cells["__threshold"].replace(",", "."))
    return test


def _assertion(cell: str) -> dict[str, Any]:
    short, colon, rest = cell.partition(":")
    if colon and short in _SHORT_TYPES:
        return {"type": _SHORT_TYPES[short], "value": rest.strip()}
    if cell.startswith(FILE) and is_script(cell):
        return {"type": "python" if ".py" in cell else "javascript", "value": cell}
    if not (found := _ASSERTION.fullmatch(cell)):
        return {"type": "equals", "value": cell}
    kind, value = found[1], found[2] and found[2].strip()
    if value and kind.endswith(("-all", "-any")):
        with suppress(Unsupported):  # left as text, it is named with the other assertions
            value = _comma_separated(value)
    return {"type": kind, "value": value}


def _comma_separated(text: str) -> list[str]:
    """The items of a list. One in double quotes may hold commas, and quotes that are escaped."""
    items, position = [], 0
    while position < len(text):
        if not (field := _FIELD.match(text, position)):
            raise Unsupported(f"the list {clip(text)!r}, whose quotes do not pair up")
        if field[1] is not None:
            items.append(re.sub(r'\\["\\]|""', lambda pair: pair[0][1], field[1]))
        elif field[2]:
            items.append(field[2].strip())
        position = field.end()
    return items


def _negated(check: Check, negate: bool) -> Check:
    return {**check, "negate": True} if negate else check


def _text(value: object) -> str:
    if isinstance(value, dict | list) or not (text := javascript_text(value)):
        raise ValueError
    return text


def _regex(pattern: str) -> Check:
    return {"kind": "regex", "expected": pattern}


def _equals(value: object) -> Check:
    if isinstance(value, dict | list):
        return {"kind": "json_schema", "schema": {"const": value}}
    if isinstance(value, str) and not value.strip():
        return _regex(r"\A\Z")
    return {"kind": "exact", "expected": _text(value)}


def _contains(kind: str, value: object) -> Check:
    """A `contains` check, or a pattern where ours would be laxer by trimming and folding text."""
    ignore_case, many = kind.startswith("i"), "-" in kind
    if many and isinstance(value, str):
        value = _comma_separated(value)
    parts = list(map(_text, value)) if many and isinstance(value, list) else [_text(value)]
    if not parts:
        raise ValueError
    if kind.endswith("-any") and len(parts) > 1:
        check = _regex("|".join(map(re.escape, parts)))
    elif not ignore_case and all(part == part.strip() for part in parts):
        return {"kind": "contains", "expected": parts if len(parts) > 1 else parts[0]}
    elif len(parts) == 1:
        check = _regex(re.escape(parts[0]))
    else:
        check = _regex(r"(?s)\A" + "".join(f"(?=.*{re.escape(part)})" for part in parts))
    return {**check, "ignore_case": True} if ignore_case else check


def _is_json(value: object) -> Check:
    schema = (parsed(value, "its schema") if isinstance(value, str) else value) or {}
    if not isinstance(schema, dict):
        raise ValueError
    if keyword := next(_unchecked_keywords(schema), None):
        raise Unsupported(f"`{keyword}` in the schema of an `is-json` assertion")
    return {"kind": "json_schema", "schema": {"$schema": _DRAFT_7, **schema} if schema else {}}


def _unchecked_keywords(schema: object) -> Iterator[str]:
    """The keywords of a schema that promptfoo's validator acts on, and ours does not."""
    if isinstance(schema, dict):
        if isinstance(schema.get("format"), str):
            yield "format"
        if schema.get("nullable") is True:
            yield "nullable"
        schema = [v for k, v in schema.items() if k not in ("const", "enum", "default", "examples")]
    for inner in schema if isinstance(schema, list) else ():
        yield from _unchecked_keywords(inner)


def _skills_used(value: object, negate: bool) -> list[Check]:
    """Every skill of a list must be used. With `not-`, none may be."""
    if isinstance(value, dict):
        bounds = {key: bound for key, bound in value.items() if key != "name"}
        if bounds not in ({}, {"min": 1}, {"max": 0}):
            raise ValueError
        value, negate = value.get("name"), negate or "max" in bounds
    names = value if isinstance(value, list) and value else [value]
    return [_negated({"kind": "skill_used", "name": _text(name).strip()}, negate) for name in names]


_MAPPINGS: dict[str, Callable[[Any], Check]] = {
    "equals": _equals,
    "is-json": _is_json,
    "regex": lambda value: _regex(python_pattern(_text(value))),
    "starts-with": lambda value: _regex(r"\A" + re.escape(_text(value))),
}


def javascript_text(value: object) -> str:
    """What JavaScript's `String` gives, but nothing for a missing value."""
    if value is None or isinstance(value, Undefined):
        return ""
    if isinstance(value, list):
        return ",".join(map(javascript_text, value))
    if isinstance(value, float) and (not value or 1e-6 <= abs(value) < 1e21):
        return format(Decimal(repr(value)).normalize(), "f")
    if isinstance(value, dict):
        return "[object Object]"
    return str(value).lower() if isinstance(value, bool) else str(value)
