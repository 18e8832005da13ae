"""Reading and writing our own format, in which each field of a `Case` is a key or a column."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from skillratchet.base.canonical import storable, well_formed
from skillratchet.base.errors import Refusal
from skillratchet.base.json_text import dig, text_of
from skillratchet.base.phrases import clip
from skillratchet.cases.readers.case_world import WORLD_KEYS, with_its_world
from skillratchet.cases.readers.reader import (
    FIELDS,
    CaseReader,
    CaseRecord,
    Listing,
    Record,
    Unsupported,
    as_list,
    items_in,
    noting,
    path_inside,
)
from skillratchet.contracts.cases import Case
from skillratchet.importers.result_format import flag, split_named, tags_of
from skillratchet.trials.attachments import is_sent, origin_of, place_of, sent_to
from skillratchet.trials.case_checks import judged_rubric, with_its_rubric

SEED_INPUT = "seed_input"
"""In a grown file, the text that `input` was built from. Earlier results know the case by it."""
FOREIGN = "the check "
"""How the phrase for a check that is not in our form starts."""
_OTHER_KEYS = (
    *("checks", "check", "hidden_files", "should_trigger", "expected_skill", "forbidden_skills"),
    *("pass_at", "timeout_s", "unsupported", SEED_INPUT),
)


class OwnReader(CaseReader):
    """Reads every record that no other format recognises."""

    takes_any_record = True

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
    listed = field["files"] if isinstance(field["files"], list) else items_in(field["files"])
    checks, others = items_in(values.get("checks")), foreign_checks(values)
    problems = [
        f"{FOREIGN}{clip(repr(check), 60)}, which is not a JSON object with a `kind`"
        for check in others
    ]
    problems += map(text_of, items_in(values.get("unsupported")))
    files, contents = files_of(listed, problems)
    case = Case(
        id=text_of(field["id"]).strip(),
        input=text_of(field["input"]),
        expected=text_of(field["expected"]),
        rubric=tuple(filter(None, (text_of(dig(item, "text") or item) for item in rubric))),
        files=files,
        contents=contents,
        family=text_of(field["family"]).strip() or None,
        tags=tags_of(field["tags"]),
        split=split_named(text_of(field["split"])),
        expected_skill=text_of(values.get("expected_skill")).strip() or None,
        forbidden_skills=tags_of(values.get("forbidden_skills")),
        written=(field["input"], field["expected"]),
        hidden_files=_hidden_files(values.get("hidden_files"), problems),
        pass_at=_amount(values, "pass_at", 1),
        timeout_s=_amount(values, "timeout_s", 86_400),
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


def files_of(
    items: list[Any], problems: list[str]
) -> tuple[tuple[str, ...], tuple[tuple[str, str], ...]]:
    """The names of those on the disk, and the path and text of each that is written out."""
    names, contents = list[str](), dict[str, str]()
    for item in items:
        with noting(problems):
            match item:
                case {"path": str(path), "content": str(text)} if len(item) == 2:
                    contents[path_inside(path)] = well_formed(text)
                case {"path": str(path), "source": str(source)} if len(item) == 2:
                    names.append(sent_to(source, path_inside(path)))
                case dict() | list():
                    raise Unsupported("`files` that are not paths")
                case _:
                    names += filter(None, [text_of(item)])
    return tuple(names), tuple(contents.items())


def _hidden_files(value: object, problems: list[str]) -> tuple[str, ...]:
    names, contents = files_of(items_in(value), problems)
    problems += ["`hidden_files` that are written out"] if contents else []
    return tuple(name.strip() for name in names)


def _amount(values: Record, key: str, most: float) -> float | None:
    if not (written := text_of(values.get(key)).strip()):
        return None
    with suppress(ValueError):
        if 0 < (amount := float(written.replace(",", "."))) <= most:
            return amount
    raise ValueError(f"its `{key}` is {clip(written, 40)}. Write a number above 0, up to {most:,}")


def _should_trigger(value: object) -> bool | None:
    try:
        return flag(text_of(value))
    except KeyError:
        raise ValueError(
            f"its `should_trigger` is {clip(repr(value), 40)}. Write true or false"
        ) from None


def record_of(case: Case, *, in_lines: bool = False) -> Record:
    """A case of any format as a record of ours, with the meaning that it had."""
    keys = {
        "id": case.id,
        **_task(case, in_lines=in_lines),
        "context": case.context,
        "turns": list(case.turns),
        "user": case.user,
        "setup": list(case.setup),
        "mocks": case.mocks,
        "checks": list(case.checks),
        "pass_at": case.pass_at,
        "files": [
            *map(_file_record, case.files),
            *({"path": path, "content": text} for path, text in case.contents),
        ],
        "hidden_files": list(map(_file_record, case.hidden_files)),
        "should_trigger": case.should_trigger,
        "expected_skill": case.expected_skill,
        "forbidden_skills": list(case.forbidden_skills),
        "family": case.family,
        "tags": list(case.tags),
        "split": case.split,
        "timeout_s": case.timeout_s,
        "unsupported": list(case.unsupported),
    }
    return {key: value for key, value in keys.items() if value not in (None, [], "")}


def _task(case: Case, *, in_lines: bool) -> dict[str, Any]:
    """An eval keeps the keys by which it is known as skill-creator's, and so read as before."""
    case = replace(case, context="")
    if case.format == "skill-creator":
        asked = replace(case, prompt=None).given
        if stated := with_its_rubric(case, is_judged=False).rubric:
            return {"input": asked, "expected": case.wanted, "expectations": list(stated)}
        if case.expected and not in_lines:
            return {"prompt": asked, "expected_output": case.wanted}
    return {
        "input": case.given,
        SEED_INPUT: None if case.prompt is None else case.input,
        "expected": case.wanted,
        "rubric": list(judged_rubric(case)),
    }


def _file_record(name: str) -> object:
    return {"source": origin_of(name), "path": place_of(name)} if is_sent(name) else name


def as_json(cases: Sequence[Case]) -> str:
    records = [storable(record_of(case)) for case in cases]
    return json.dumps({"cases": records}, ensure_ascii=False, indent=2) + "\n"


def listing_of_cases(path: Path, cases: Sequence[Case]) -> Listing:
    """For a format that lists whole cases. Any of them are written back in ours."""

    def write(stem: str, chosen: list[CaseRecord]) -> dict[str, bytes]:
        return {f"{stem}.json": as_json([entry.record for entry in chosen]).encode()}

    entries = [CaseRecord(f"{path}, case {n}", case) for n, case in enumerate(cases, 1)]
    return Listing(entries, ".json", write)


def unreadable(file: Path, refusal: Refusal) -> Case:
    """Stands for a suite's file that cannot be read, so that its other files still run."""
    cause = f"a file that cannot be read ({refusal.cause.rstrip('.')})"
    return Case(file.stem, unsupported=(cause,), sources=(str(file),))
