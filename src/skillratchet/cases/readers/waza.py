"""The reader of waza's `eval.yaml`, with its tasks and the trigger tests beside it."""

import glob
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from skillratchet.base.errors import Refusal
from skillratchet.base.json_text import dig, text_of
from skillratchet.base.phrases import clip
from skillratchet.cases.readers import case_parts as given
from skillratchet.cases.readers.case_parts import CaseParts
from skillratchet.cases.readers.own_format import listing_of_cases, unreadable
from skillratchet.cases.readers.patterns import from_go_or_dotnet
from skillratchet.cases.readers.reader import (
    CaseReader,
    CaseSource,
    Listing,
    Record,
    Unsupported,
    as_list,
)
from skillratchet.cases.readers.waza_graders import behave, grade
from skillratchet.contracts.cases import Case

TRIGGER_FILE = "trigger_tests.yaml"
_TRIGGERS = {"should_trigger_prompts": True, "should_not_trigger_prompts": False}
_KEYS = (
    *("id", "name", "description", "tags", "enabled", "context_dir", "timeout_seconds", "inputs"),
    *("expected", "graders", "prompt", "validators"),
)
_INPUTS = ("prompt", "prompt_file", "context", "files", "follow_up_prompts")
_EXPECTED = (
    *("output_contains", "output_not_contains", "output_contains_any", "should_trigger"),
    *("outcomes", "behavior"),
)


class WazaReader(CaseReader):
    @staticmethod
    def listing_of(source: CaseSource) -> Listing | None:
        suite, path = source.document, source.path
        if any(dig(suite, key) for key in _TRIGGERS):
            return listing_of_cases(path, list(_triggers(source)))
        tasks = as_list(dig(suite, "tasks"))
        names_files = any(isinstance(task, str) and task.endswith("ml") for task in tasks)
        if not (names_files or (tasks and dig(suite, "skill")) or dig(suite, "tasks_from")):
            return None
        cases = list(_tasks(source.as_typed(), path))
        if (beside := path.with_name(TRIGGER_FILE)).is_file():
            cases += _triggers(CaseSource(beside))
        owners = tuple(filter(None, [text_of(suite.get("skill"))]))
        return listing_of_cases(path, [replace(case, owners=owners) for case in cases])


def _triggers(source: CaseSource) -> Iterator[Case]:
    try:
        tests = source.as_typed()
    except Refusal as refusal:
        yield unreadable(source.path, refusal)
        return
    for key, should in _TRIGGERS.items():
        for number, test in enumerate(as_list(dig(tests, key)), 1):
            prompt = text_of(dig(test, "prompt") if isinstance(test, dict) else test)
            name = f"{'trigger' if should else 'near-miss'}-{number}"
            fields = {"should_trigger": should, "sources": (str(source.path),)}
            yield CaseParts(name, prompt, source.path.parent, fields).case()


def _tasks(suite: Record, path: Path) -> Iterator[Case]:
    if table := suite.get("tasks_from"):
        yield Case(text_of(table), unsupported=("tasks that are made from a table's rows",))
    seen = Counter[Path]()
    for item in as_list(suite.get("tasks")):
        if not isinstance(item, str):
            yield from _task(item, suite, path, path)
            continue
        if not (names := sorted(glob.glob(item.replace("\\", "/"), root_dir=path.parent))):
            yield Case(item, unsupported=("a pattern of tasks that matches no file",))
        for file in (path.parent / name for name in names):
            seen[file] += 1
            try:
                if seen[file] == 1:
                    yield from _task(CaseSource(file).as_typed(), suite, path, file)
            except Refusal as refusal:
                yield unreadable(file, refusal)


def _task(task: object, suite: Record, path: Path, file: Path) -> Iterator[Case]:
    """Gives nothing for one that is switched off."""
    prompt = text_of(dig(task, "inputs", "prompt") or dig(task, "prompt"))
    parts = CaseParts(text_of(dig(task, "id")) or file.stem, prompt, path.parent)
    parts.fields["sources"] = (str(file),)
    with parts.trying():
        record = given.mapping(task, "a task")
        if not given.is_on(record, "enabled", default=True):
            return
        parts.note_unread(record, _KEYS)
        config = given.mapping(suite.get("config"), "`config`")
        parts.problems += [
            f"`{key}`" for key in ("hooks", "mcp_servers") if (suite | config).get(key)
        ]
        parts.fields["tags"] = tuple(given.texts(record, "tags"))
        parts.fields["timeout_s"] = given.seconds(config | record, "timeout_seconds")
        _set_up(parts, record, file)
        _expect(parts, record.get("expected"))
        for holder in (suite.get("graders"), record.get("graders"), record.get("validators")):
            for grader in as_list(holder):
                grade(parts, given.mapping(grader, "a grader"))
    yield parts.case()


def _set_up(parts: CaseParts, task: Record, file: Path) -> None:
    """waza gives `inputs.context` to no agent, so it is only a note."""
    inputs = given.mapping(task.get("inputs"), "`inputs`", _INPUTS)
    if "prompt_file" in inputs:
        prompt = file.parent / given.text(inputs, "prompt_file")
        parts.input, parts.fields["sources"] = (
            CaseSource(prompt).plain_text,
            (str(file), str(prompt)),
        )
    parts.fields["turns"] = tuple(given.texts(inputs, "follow_up_prompts"))
    fixtures = parts.folder / text_of(task.get("context_dir") or "fixtures")
    for item in as_list(inputs.get("files")):
        entry = given.mapping(item, "a file of `inputs`", ("path", "content"))
        if "content" in entry:
            parts.writes(given.text(entry, "path"), entry["content"])
        else:
            parts.brings(fixtures / (place := given.text(entry, "path").replace("\\", "/")), place)


def _expect(parts: CaseParts, written: object) -> None:
    if isinstance(written, str):
        return  # a note for people
    expected = given.mapping(written, "`expected`", _EXPECTED)
    for key in ("output_contains", "output_not_contains"):
        for value in given.texts(expected, key):
            parts.matches(_sought(value), f"contains: {value}", negate="_not_" in key)
    if values := given.texts(expected, "output_contains_any"):
        either = "|".join(_sought(value).removeprefix("(?i)") for value in values)
        parts.matches(f"(?i){either}", f"contains one of: {', '.join(values)}")
    if "should_trigger" in expected:
        parts.fields["should_trigger"] = given.is_on(expected, "should_trigger")
    for outcome in as_list(expected.get("outcomes")):
        if dig(outcome, "type") != "task_completed":  # any trial that is graded has done that
            raise Unsupported(f"the outcome {clip(repr(outcome), 60)}")
    behave(parts, expected.get("behavior"))


def _sought(value: str) -> str:
    """Text in any letter case. One that opens with `(?i)` can only be meant as a pattern."""
    return from_go_or_dotnet(value) if value.startswith("(?i)") else f"(?i){re.escape(value)}"
