"""Case files: ours, CSV, skill-creator's evals.json and promptfoo test lists.

Each is read together with a way to write any subset of it back in the same format.
"""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from skillratchet.contracts.canonical import name_of
from skillratchet.contracts.cases import Case, with_one_spelling
from skillratchet.contracts.errors import Refusal, clip, join_truncated
from skillratchet.formats.json_text import is_json_lines, json_lines, looks_like_json, parse_json
from skillratchet.formats.tables import check_rows, column_key, read_table, write_table
from skillratchet.formats.text import decode, encoding_of, read_bytes
from skillratchet.importers.collect import name_for
from skillratchet.importers.columns import ALIASES, find_column, split_named
from skillratchet.importers.interface import dig, tags_of, text_of
from skillratchet.importers.promptfoo.variables import inputs_of, rubric_of

_FIELDS = {
    **{role: ALIASES[role] for role in ("id", "family", "tags", "split")},
    "input": (*ALIASES["input"], "prompt"),
    "expected": (*ALIASES["expected"], "answer"),
    "rubric": ("rubric", "expectations", "assertions"),
    "files": ("files",),
}
_LISTS = ("evals", "tests", "cases")
Record = dict[str, Any]


@dataclass(frozen=True)
class CaseFile:
    cases: list[Case]
    records: list[Record]
    suffix: str
    render: Callable[[list[Record]], str]
    encoding: str = "utf-8"


def _invalid(place: str, problem: str) -> Refusal:
    return Refusal("invalid_cases", f"{place}: {problem}.")


def read_case_file(path: Path) -> CaseFile:
    data = read_bytes(path, "invalid_cases")
    file = parse_case_file(decode(data, str(path), "invalid_cases"), path)
    # The spreadsheet that saved a table expects its own encoding back. JSON and YAML are UTF-8.
    is_table = file.suffix in (".csv", ".tsv")
    return replace(file, encoding=encoding_of(data) or "utf-8") if is_table else file


def parse_case_file(text: str, path: Path) -> CaseFile:
    source, suffix = str(path), path.suffix.lower()
    if is_json_lines(text) or (suffix in (".jsonl", ".ndjson") and text.lstrip()[0] != "["):
        numbered = list(json_lines(text, source))
        return _built(
            numbered, "line", source, ".jsonl", lambda rows: "".join(_json(r) for r in rows)
        )
    if suffix not in (".yaml", ".yml") and looks_like_json(text):
        return _from_document(parse_json(text, source), source, ".json", lambda doc: _json(doc, 2))
    table = (
        None
        if suffix in (".yaml", ".yml")
        else read_table(text, source, "invalid_cases", _is_header, trim=False)
    )
    if table is not None:
        names = [name or f"column {n + 1}" for n, name in enumerate(table.header)]
        if twice := [key for key, n in Counter(map(column_key, names)).items() if n > 1]:
            raise _invalid(source, f"two columns are named {twice[0]!r}. Rename or remove one")
        records = [dict(zip(names, row, strict=True)) for row in table.rows]
        return _built(
            list(zip(table.lines, records, strict=True)),
            "line",
            source,
            ".tsv" if table.delimiter == "\t" else ".csv",
            lambda rows: write_table(
                table.header, [list(r.values()) for r in rows], table.delimiter
            ),
        )
    if suffix in (".csv", ".tsv"):
        raise _invalid(source, "found no header row with `id` or `input`")
    from skillratchet.formats.yaml_text import dump_yaml, parse_yaml

    return _from_document(parse_yaml(text, source, "invalid_cases"), source, ".yaml", dump_yaml)


def _json(value: object, indent: int | None = None) -> str:
    text = json.dumps(value, ensure_ascii=False, indent=indent) + "\n"
    return text.encode(errors="backslashreplace").decode()


def _is_header(cells: list[str]) -> bool:
    named = find_column(cells, (*_FIELDS["id"], *_FIELDS["input"])) is not None
    return named or any(cell.startswith("__expected") for cell in cells)


def _from_document(document: Any, source: str, suffix: str, dump: Callable[[Any], str]) -> CaseFile:
    if isinstance(document, list):
        return _built(list(enumerate(document, 1)), "case", source, suffix, dump)
    key = next((key for key in _LISTS if isinstance(dig(document, key), list)), None)
    if key is None:
        raise _invalid(
            source,
            "expected a list of cases, or one under `evals`, `tests` or `cases`. If the tests are "
            "in another file, give that file",
        )
    numbered = list(enumerate(document[key], 1))
    return _built(numbered, "case", source, suffix, lambda rows: dump({**document, key: rows}))


def _built(
    numbered: list[tuple[int, Any]],
    word: str,
    source: str,
    suffix: str,
    render: Callable[[list[Record]], str],
) -> CaseFile:
    if not numbered:
        raise _invalid(source, "it holds no cases")
    check_rows(len(numbered), source)
    cases, labels_only = [], False
    for number, record in numbered:
        place = f"{source}, {word} {number}"
        if not isinstance(record, dict):
            raise _invalid(
                place, f"expected a case with `id` and `input`, not {clip(repr(record), 40)}"
            )
        try:
            test = _as_promptfoo_test(record)
            labels_only |= test is not None
            case = _plain_case(record) if test is None else _promptfoo_case(test)
        except (ValueError, KeyError, TypeError) as problem:
            raise _invalid(place, str(problem)) from None
        if not case.id and not case.input.strip():
            raise _invalid(place, "this case has neither an `id` nor an `input`")
        cases.append(replace(case, id=name_of(case.id)))
    records = [record for _, record in numbered]
    return CaseFile(with_one_spelling(_named(cases, source, labels_only)), records, suffix, render)


def _plain_case(record: Record) -> Case:
    values = {column_key(key): value for key, value in record.items()}
    field = {
        role: next((values[n] for n in names if n in values), None)
        for role, names in _FIELDS.items()
    }
    rubric = field["rubric"] if isinstance(field["rubric"], list) else [field["rubric"]]
    files = field["files"] if isinstance(field["files"], list) else [field["files"]]
    return Case(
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
    )


def _as_promptfoo_test(record: Record) -> Record | None:
    """A test as promptfoo's YAML has it. In its CSV, a name with `__` is not a variable."""
    if "vars" in record or "assert" in record:
        return record
    if not any(key.startswith("__") for key in record):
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
        raise _invalid(
            source, f"more than one case has the id {join_truncated(twice)}. Give each its own"
        )
    named = []
    copies: Counter[str] = Counter()
    for case in cases:
        name = case.id if case.id and uses[case.id] == 1 else name_for(case.id, case.input)
        copies[name] += 1
        named.append(replace(case, id=name if copies[name] == 1 else f"{name}-{copies[name]}"))
    return named
