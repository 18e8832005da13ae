"""The reader of our own format, in which each field of a `Case` is a key or a column."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from skillratchet.base.canonical import well_formed
from skillratchet.base.json_text import dig, text_of
from skillratchet.base.phrases import clip
from skillratchet.cases.readers.case_world import WORLD_KEYS, with_its_world
from skillratchet.cases.readers.reader import (
    FIELDS,
    CaseReader,
    CaseRecord,
    Record,
    as_list,
    items_in,
)
from skillratchet.contracts.cases import Case
from skillratchet.importers.result_format import flag, split_named, tags_of

SEED_INPUT = "seed_input"
"""In a grown file, the text that `input` was built from. Earlier results know the case by it."""
FOREIGN = "the check "
"""How the phrase for a check that is not in our form starts."""
_OTHER_KEYS = (
    *("checks", "check", "hidden_files", "should_trigger", "expected_skill", "forbidden_skills"),
    SEED_INPUT,
)


class OwnReader(CaseReader):
    """Reads every record that no other format recognises."""

    @staticmethod
    def places(skill: Path) -> list[Path]:
        return [skill / "evals" / "cases"]

    def recognises(self, entry: CaseRecord) -> bool:
        return True

    def case_of(self, entry: CaseRecord) -> Case:
        return own_case(entry.values)


def own_case(values: Record) -> Case:
    """The case that a record's keys give. They must be in one spelling."""
    field = {
        role: next((values[n] for n in names if n in values), None)
        for role, names in FIELDS.items()
    }
    rubric = as_list(field["rubric"])
    files = field["files"] if isinstance(field["files"], list) else items_in(field["files"])
    checks, others = items_in(values.get("checks")), foreign_checks(values)
    problems = [
        f"{FOREIGN}{clip(repr(check), 60)}, which is not a JSON object with a `kind`"
        for check in others
    ]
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
        unsupported=(*problems, *misspelled_keys(values)),
        unread=_unread_keys(values),
    )
    case = with_its_world(case, values)
    if isinstance(known_by := values.get(SEED_INPUT), str) and known_by and case.input.strip():
        return replace(case, input=text_of(known_by), prompt=case.input)
    return case


def foreign_checks(values: Record) -> list[Any]:
    """The items of a record's `checks` that are not in our form."""
    return [check for check in items_in(values.get("checks")) if dig(check, "kind") is None]


def misspelled_keys(values: Record) -> list[str]:
    """A phrase for each key that would silently be ignored, though it was meant to grade."""
    if any(dig(item, "kind") for item in items_in(values.get("check"))):
        return ["the key `check` (did you mean `checks`?)"]
    return []


def _unread_keys(values: Record) -> tuple[str, ...]:
    """Of two keys for one field, the second is not read, unless it only names the case again."""
    firsts = (next((name for name in names if name in values), "") for names in FIELDS.values())
    read = {*firsts, *FIELDS["id"], *_OTHER_KEYS, *WORLD_KEYS}
    return tuple(key for key, value in values.items() if key not in read and text_of(value).strip())


def _names(value: object) -> tuple[str, ...]:
    return tuple(well_formed(str(item)).strip() for item in items_in(value))


def _should_trigger(value: object) -> bool | None:
    try:
        return flag(text_of(value))
    except KeyError:
        raise ValueError(
            f"its `should_trigger` is {clip(repr(value), 40)}. Write true or false"
        ) from None
