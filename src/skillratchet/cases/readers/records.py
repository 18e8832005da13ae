"""The records of a case file as cases, whether they are ours, skill-creator's or promptfoo's."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from skillratchet.base.canonical import name_of, well_formed
from skillratchet.base.errors import Refusal
from skillratchet.base.json_text import dig, looks_like_json, parse_json, text_of
from skillratchet.base.phrases import clip, join_truncated
from skillratchet.base.tables import check_rows, column_key
from skillratchet.cases.readers import evals_json
from skillratchet.contracts.cases import Case, with_one_spelling
from skillratchet.importers.collect import name_for
from skillratchet.importers.promptfoo import inputs_of, rubric_of
from skillratchet.importers.result_format import ALIASES, find_column, flag, split_named, tags_of

if TYPE_CHECKING:
    from skillratchet.cases.readers.promptfoo_config import Config


_FIELDS = {
    **{role: ALIASES[role] for role in ("id", "family", "tags", "split")},
    "input": (*ALIASES["input"], "prompt"),
    "expected": (*ALIASES["expected"], "answer"),
    "rubric": ("rubric", "expectations", "assertions"),
    "files": ("files",),
}
SEED_INPUT = "seed_input"
"""In a grown file, the text that `input` was built from. Earlier results know the case by it."""
Record = dict[str, Any]


class CaseRecord(NamedTuple):
    place: str
    record: Any
    is_test_row: bool = False
    """Whether it is a row of a promptfoo config's table, where every column is a variable."""


@dataclass
class CaseSource:
    """A case file, and all that it holds if it is one JSON or YAML document."""

    path: Path
    document: Any = None

    @cached_property
    def promptfoo(self) -> "Config":
        from skillratchet.cases.readers.promptfoo_config import Config

        return Config(self.document, self.path.parent)


def invalid_cases(place: str, problem: str) -> Refusal:
    return Refusal("invalid_cases", f"{place}: {problem}.")


def names_a_case(keys: list[str]) -> bool:
    """Whether a record with these keys can be a case."""
    named = find_column(keys, (*_FIELDS["id"], *_FIELDS["input"])) is not None
    return named or any(key.startswith("__expected") for key in keys)


def has_input(record: object) -> bool:
    keys = list(map(str, record)) if isinstance(record, dict) else []
    return find_column(keys, (*_FIELDS["input"], "vars")) is not None


def cases_of(entries: list[CaseRecord], source: CaseSource) -> list[Case]:
    if not entries:
        raise invalid_cases(str(source.path), "it holds no cases")
    check_rows(len(entries), str(source.path))
    cases, labels_only = [], False
    for place, record, is_test_row in entries:
        if not isinstance(record, dict):
            raise invalid_cases(
                place, f"expected a case with `id` and `input`, not {clip(repr(record), 40)}"
            )
        try:
            test = _as_promptfoo_test(record, is_test_row)
            labels_only |= test is not None
            case = _plain_case(record, source.document) if test is None else _promptfoo_case(test)
        except (ValueError, KeyError, TypeError) as problem:
            raise invalid_cases(place, str(problem)) from None
        if not case.id and not case.input.strip():
            raise invalid_cases(place, "this case has neither an `id` nor an `input`")
        if test is not None:
            case = source.promptfoo.complete(case, record, is_row=test is not record)
        cases.append(replace(case, id=name_of(case.id)))
    return with_one_spelling(_named(cases, str(source.path), labels_only))


def _plain_case(record: Record, document: object) -> Case:
    values = {column_key(key): value for key, value in record.items()}
    field = {
        role: next((values[n] for n in names if n in values), None)
        for role, names in _FIELDS.items()
    }
    rubric = field["rubric"] if isinstance(field["rubric"], list) else [field["rubric"]]
    files = field["files"] if isinstance(field["files"], list) else _items(field["files"])
    checks = _items(values.get("checks"))
    others = [check for check in checks if dig(check, "kind") is None]
    case = Case(
        id=text_of(field["id"]).strip(),
        input=text_of(field["input"]),
        expected=text_of(field["expected"]),
        rubric=tuple(filter(None, (text_of(dig(item, "text") or item) for item in rubric))),
        files=tuple(filter(None, map(text_of, files))),
        family=text_of(field["family"]).strip() or None,
        tags=tags_of(field["tags"]),
        split=split_named(text_of(field["split"])),
        expected_skill=text_of(values.get("expected_skill")).strip() or None,
        forbidden_skills=tags_of(values.get("forbidden_skills")),
        written=(field["input"], field["expected"]),
        hidden_files=_names(values.get("hidden_files")),
        checks=tuple(check for check in checks if check not in others),
        should_trigger=_should_trigger(values.get("should_trigger")),
        unsupported=tuple(
            f"the check {clip(repr(check), 60)}, which is not a JSON object with a `kind`"
            for check in others
        ),
    )
    if isinstance(known_by := values.get(SEED_INPUT), str) and known_by and case.input.strip():
        case = replace(case, input=text_of(known_by), prompt=case.input)
    case = (
        evals_json.complete(case, values, others) if evals_json.is_eval(values, document) else case
    )
    if any(dig(item, "kind") for item in _items(values.get("check"))):
        slip = "the key `check` (did you mean `checks`?)"
        return replace(case, unsupported=(*case.unsupported, slip))
    return case


def _items(value: object) -> list[Any]:
    """A list, or one item alone. A table's cell holds either as JSON."""
    if isinstance(value, str) and looks_like_json(value):
        with suppress(Refusal):
            value = parse_json(value, "a cell")
    items = value if isinstance(value, list) else [value]
    return [item for item in items if item not in (None, {}) and str(item).strip()]


def _names(value: object) -> tuple[str, ...]:
    return tuple(well_formed(str(item)).strip() for item in _items(value))


def _should_trigger(value: object) -> bool | None:
    try:
        return flag(text_of(value))
    except KeyError:
        raise ValueError(
            f"its `should_trigger` is {clip(repr(value), 40)}. Write true or false"
        ) from None


def _as_promptfoo_test(record: Record, is_test_row: bool) -> Record | None:
    """A test as promptfoo's YAML has it. In its CSV, a name with `__` is not a variable."""
    if not is_test_row and ("vars" in record or "assert" in record):
        return record
    if not is_test_row and not any(key.startswith("__") for key in record):
        return None
    return {
        "description": record.get("__description"),
        "vars": {key: value for key, value in record.items() if not key.startswith("__")},
        "metadata": {
            key.removeprefix("__metadata:").removesuffix("[]"): value
            for key, value in record.items()
            if key.startswith("__metadata:")
        },
    }


def _promptfoo_case(test: Record) -> Case:
    variables = test.get("vars") or {}
    if not isinstance(variables, dict):
        raise ValueError("its `vars` are in another file. Write them in the test")
    return Case(
        id=text_of(dig(test, "metadata", "id") or test.get("description")).strip(),
        input=inputs_of([variables])[0],
        rubric=rubric_of(test.get("assert")),
        family=text_of(dig(test, "metadata", "family")).strip() or None,
        tags=tags_of(dig(test, "metadata", "tags")),
        split=split_named(text_of(dig(test, "metadata", "split"))),
    )


def _named(cases: list[Case], source: str, labels_only: bool) -> list[Case]:
    """promptfoo's descriptions need not be unique. Any other id must be."""
    uses = Counter(case.id for case in cases)
    if not labels_only and (twice := [name for name, n in uses.items() if name and n > 1]):
        raise invalid_cases(
            source, f"more than one case has the id {join_truncated(twice)}. Give each its own"
        )
    named = []
    copies: Counter[str] = Counter()
    for case in cases:
        name = case.id if case.id and uses[case.id] == 1 else name_for(case.id, case.input)
        copies[name] += 1
        named.append(replace(case, id=name if copies[name] == 1 else f"{name}-{copies[name]}"))
    return named
