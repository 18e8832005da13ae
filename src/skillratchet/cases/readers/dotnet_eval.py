"""The reader of the `scenarios` in dotnet/skills' `eval.yaml`."""

import re
from pathlib import Path

from skillratchet.base.json_text import dig, text_of
from skillratchet.base.phrases import clip
from skillratchet.cases.readers import case_parts as given
from skillratchet.cases.readers.case_parts import CaseParts, tool_named
from skillratchet.cases.readers.own_format import listing_of_cases
from skillratchet.cases.readers.patterns import from_go_or_dotnet
from skillratchet.cases.readers.reader import (
    CaseReader,
    CaseSource,
    Listing,
    Record,
    Unsupported,
    as_list,
)
from skillratchet.cases.skill_search import skill_for_suite
from skillratchet.contracts.cases import Case

_KEYS = (
    *("name", "prompt", "setup", "assertions", "rubric", "timeout", "expect_activation"),
    *("expect_tools", "reject_tools", "max_tokens", "description"),
)
_SETUP = ("copy_test_files", "files", "commands", "additional_required_skills")
_OF_A_COMMAND = (
    *("command_to_run", "command_arguments", "command_timeout", "expected_exit_code"),
    "expected_std_output_contains",
)


class DotnetReader(CaseReader):
    @staticmethod
    def listing_of(source: CaseSource) -> Listing | None:
        scenarios = dig(source.document, "scenarios")
        if not isinstance(scenarios, list) or not any(map(_is_a_scenario, scenarios)):
            return None
        scenarios = source.as_typed()["scenarios"]
        return listing_of_cases(source.path, [_case(each, source.path) for each in scenarios])


def _is_a_scenario(item: object) -> bool:
    """Another tool's `scenarios` with our keys are read as our own cases."""
    return isinstance(item, dict) and {"name", "prompt"} <= item.keys() and "expected" not in item


def _case(scenario: object, path: Path) -> Case:
    parts = CaseParts(text_of(dig(scenario, "name")), text_of(dig(scenario, "prompt")), path.parent)
    with parts.trying():
        record = given.mapping(scenario, "a scenario")
        parts.note_unread(record, _KEYS)
        parts.rubric = given.sentences(record, "rubric")
        parts.fields["timeout_s"] = given.seconds(record, "timeout")
        if not given.is_on(record, "expect_activation", default=True):
            parts.fields["should_trigger"] = False
        for key in ("expect_tools", "reject_tools"):
            for tool in given.texts(record, key):
                parts.calls(tool_named(tool), negate=key == "reject_tools")
        parts.limits(tokens=given.number(record, "max_tokens"))
        _set_up(parts, given.mapping(record.get("setup"), "`setup`", _SETUP), path)
        for assertion in as_list(record.get("assertions")):
            _assert(parts, given.mapping(assertion, "an assertion"))
    return parts.case()


def _set_up(parts: CaseParts, setup: Record, path: Path) -> None:
    if given.is_on(setup, "copy_test_files"):
        parts.brings(path.parent, ".")
    for item in as_list(setup.get("files")):
        file = given.mapping(item, "a file of `setup`", ("path", "content", "source"))
        if "source" in file and "content" not in file:
            source = given.text(file, "source").replace("\\", "/")
            parts.brings(_found(source, path), given.text(file, "path"))
        else:
            parts.writes(given.text(file, "path"), file.get("content"))
    parts.fields["setup"] = tuple(given.texts(setup, "commands"))


def _found(source: str, suite: Path) -> Path:
    """Its runner has looked from the skill's folder, and later from the suite's."""
    if (beside := suite.parent / source).exists() or not (skill := skill_for_suite(suite)):
        return beside
    return (skill / source).resolve()


def _assert(parts: CaseParts, assertion: Record) -> None:
    written = text_of(assertion.get("type"))
    kind, negate = written.replace("_not_", "_"), "_not_" in written
    operands = _OF_A_COMMAND if kind == "run_command_and_assert" else ("value", "pattern", "path")
    given.mapping(assertion, f"the `{clip(written)}` assertion", ("type", *operands))
    match kind:
        case "output_contains":
            parts.says(given.text(assertion, "value"), negate=negate)
        case "output_matches":
            pattern = given.text(assertion, "pattern")
            translated = from_go_or_dotnet(pattern, ignore_case=True)
            parts.matches(translated, f"matches: {pattern}", negate=negate)
        case "file_exists":
            parts.leaves(given.text(assertion, "path"), negate=negate)
        case "file_contains":
            path, value = given.text(assertion, "path"), given.text(assertion, "value")
            parts.file_matches(path, re.escape(value), value, negate=negate)
        case "exit_success":
            parts.answers()
        case "run_command_and_assert":
            words = [given.text(assertion, _OF_A_COMMAND[0]), assertion.get(_OF_A_COMMAND[1])]
            parts.runs(
                " ".join(map(text_of, words)).strip(),
                status=int(given.number(assertion, "expected_exit_code") or 0),
                prints=given.texts(assertion, "expected_std_output_contains"),
            )
        case _:
            raise Unsupported(f"the `{clip(written)}` assertion")
