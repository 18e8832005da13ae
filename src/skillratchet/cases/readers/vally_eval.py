"""The reader of Vally's `stimuli`, which dotnet/skills and Azure's skills are tested with."""

import re
import shlex
from pathlib import Path

from skillratchet.base.json_text import dig, text_of
from skillratchet.base.phrases import clip
from skillratchet.cases.readers import case_parts as given
from skillratchet.cases.readers.case_parts import CaseParts, tool_named
from skillratchet.cases.readers.own_format import listing_of_cases
from skillratchet.cases.readers.patterns import python_pattern
from skillratchet.cases.readers.reader import (
    CaseReader,
    CaseSource,
    Listing,
    Record,
    Unsupported,
    as_list,
)
from skillratchet.contracts.cases import Case

_ENVIRONMENTS = ("environment", "agent_environment")
_KEYS = (
    *("name", "prompt", "turns", "tags", "graders", "rubric", "constraints", "expect_activation"),
    *("config", "runs", "timeout", "description", "artifacts", *_ENVIRONMENTS),
)
_UNSUPPORTED = ("attachments", "simulation", "grading_environment")
_CONSTRAINTS = ("expect_skills", "reject_skills", "expect_tools", "reject_tools")
_OPTIONS = {
    "output-contains": ("substring", "case_sensitive", "negate"),
    "output-matches": ("pattern", "negate"),
    "file-exists": ("path", "negate"),
    "file-contains": ("path", "value", "negate"),
    "file-matches": ("path", "pattern", "negate"),
    "skill-invocation": ("required", "disallowed"),
    "tool-calls": ("required", "disallowed", "sequence"),
    "run-command": ("command", "args", "expected_exit_code", "stdout_contains", "timeout"),
    "prompt": ("prompt", "scoring", "threshold", "model", "reasoning_effort", "evidence"),
    **dict.fromkeys(("tool-call-count", "token-budget", "wall-time"), ("max",)),
    **dict.fromkeys(("completed", "exit-success"), ()),
}
"""Each type of grader that can be run, with the keys of its `config`."""


class VallyReader(CaseReader):
    @staticmethod
    def listing_of(source: CaseSource) -> Listing | None:
        if not isinstance(dig(source.document, "stimuli"), list):
            return None
        suite = source.as_typed()
        cases = [_case(stimulus, suite, source.path) for stimulus in suite["stimuli"]]
        return listing_of_cases(source.path, cases)


def _case(stimulus: object, suite: Record, path: Path) -> Case:
    parts = CaseParts(text_of(dig(stimulus, "name")), text_of(dig(stimulus, "prompt")), path.parent)
    with parts.trying():
        record = given.mapping(stimulus, "a stimulus")
        parts.note_unread(record, (*_KEYS, *_UNSUPPORTED))
        if turns := given.texts(record, "turns"):
            parts.input, parts.fields["turns"] = turns[0], tuple(turns[1:])
        parts.problems += (f"`{key}`" for key in _UNSUPPORTED if key in record or suite.get(key))
        settings = (suite.get("config"), suite.get("defaults"), record.get("config"), record)
        timeouts = [given.seconds(given.mapping(each, "`config`"), "timeout") for each in settings]
        parts.fields["timeout_s"] = next(filter(None, reversed(timeouts)), None)
        owners = dig(record, "tags", "skill") or dig(suite, "tags", "skill")
        parts.fields["owners"] = tuple(map(text_of, as_list(owners)))
        for environment in (holder.get(k) for holder in (suite, record) for k in _ENVIRONMENTS):
            _set_up(parts, environment)
        _constrain(parts, record)
        _grade_all(parts, record, given.mapping(suite.get("scoring"), "`scoring`"))
    return parts.case()


def _set_up(parts: CaseParts, written: object) -> None:
    keys = ("skills", "files", "commands", "commandTimeout")
    environment = given.mapping(written, "`environment`", keys)
    for item in as_list(environment.get("files")):
        file = given.mapping(item, "a file of `environment`", ("src", "dest"))
        source = given.text(file, "src").replace("\\", "/")
        parts.brings(parts.folder / source, given.text(file, "dest"))
    parts.fields["setup"] = (*parts.fields.get("setup", ()), *given.texts(environment, "commands"))


def _constrain(parts: CaseParts, record: Record) -> None:
    """Those on turns, tokens and time only tell its runner when to stop."""
    limits = given.mapping(record.get("constraints"), "`constraints`")
    skills, no_skills, tools, no_tools = (given.texts(limits, key) for key in _CONSTRAINTS)
    parts.uses_skills(skills, no_skills)
    for tool in (*tools, *no_tools):
        parts.calls(tool_named(tool), negate=tool in no_tools)
    if not given.is_on(record, "expect_activation", default=True):
        parts.fields["should_trigger"] = False


def _grade_all(parts: CaseParts, record: Record, scoring: Record) -> None:
    """Under a `threshold`, each grader's weight is shared among the checks that it becomes."""
    threshold, rubric = given.number(scoring, "threshold"), given.sentences(record, "rubric")
    weights = given.mapping(scoring.get("weights"), "`weights`")
    graders = [given.mapping(each, "a grader") for each in as_list(record.get("graders"))]
    if rubric and not any(grader.get("type") == "prompt" for grader in graders):
        graders.append({"type": "prompt"})
    for grader in graders:
        first, kind = len(parts.checks), text_of(grader.get("type"))
        _grade(parts, grader, rubric)
        weight = given.number(weights, kind) if kind in weights else 1
        for check in parts.checks[first:] if threshold and threshold < 1 else ():
            check["weight"] = (weight or 0) / (len(parts.checks) - first)
            parts.fields["pass_at"] = threshold


def _grade(parts: CaseParts, grader: Record, rubric: list[str]) -> None:
    written = text_of(grader.get("type"))
    kind, what = written.replace("-not-", "-"), f"the `{clip(written)}` grader"
    if kind not in _OPTIONS:
        raise Unsupported(what)
    if grader.get("turn") == len(parts.fields.get("turns", ())):
        grader = {key: value for key, value in grader.items() if key != "turn"}  # the last one
    given.mapping(grader, what, ("type", "name", "config"))
    config = given.mapping(grader.get("config"), what, _OPTIONS[kind])
    negate = given.is_on(config, "negate", default="-not-" in written)
    match kind:
        case "output-contains":
            is_exact = given.is_on(config, "case_sensitive")
            parts.says(given.text(config, "substring"), negate=negate, ignore_case=not is_exact)
        case "output-matches":
            pattern = given.text(config, "pattern")
            parts.matches(python_pattern(pattern), f"matches: {pattern}", negate=negate)
        case "file-exists":
            parts.leaves(given.text(config, "path"), negate=negate)
        case "file-contains" | "file-matches":
            sought = given.text(config, _OPTIONS[kind][1])
            pattern = python_pattern(sought) if "pattern" in config else re.escape(sought)
            parts.file_matches(given.text(config, "path"), pattern, sought, negate=negate)
        case "prompt":
            criteria = [*rubric, *given.texts(config, "prompt")]
            parts.add("rubric", "", expected=criteria or "The response does what was asked.")
        case _:
            _grade_conduct(parts, kind, config)


def _grade_conduct(parts: CaseParts, kind: str, config: Record) -> None:
    match kind:
        case "skill-invocation":
            parts.uses_skills(given.texts(config, "required"), given.texts(config, "disallowed"))
        case "tool-calls":
            for key in ("required", "disallowed"):
                for call in as_list(config.get(key)):
                    parts.calls(_call(call), negate=key == "disallowed", min=dig(call, "min_count"))
            if sequence := as_list(config.get("sequence")):
                parts.calls(*map(_call, sequence))
        case "run-command":
            line = given.text(config, "command")
            parts.runs(
                shlex.join([line, *given.texts(config, "args")]) if "args" in config else line,
                status=int(given.number(config, "expected_exit_code") or 0),
                prints=given.texts(config, "stdout_contains"),
            )
        case "tool-call-count":
            parts.limits(tool_calls=given.number(config, "max"))
        case "token-budget":
            parts.limits(tokens=given.number(config, "max"))
        case "wall-time":
            parts.limits(duration_ms=1000 * (given.seconds(config, "max") or 0))
        case _:
            parts.answers()


def _call(written: object) -> Record:
    keys = ("name", "command", "path", "args", "min_count")
    call = given.mapping({"name": written} if isinstance(written, str) else written, "a call", keys)
    args = given.mapping(call.get("args"), "`args`") | {k: call[k] for k in keys[1:3] if k in call}
    return {
        "name": python_pattern(given.text(call, "name")),
        "args": {key: python_pattern(given.text(args, key)) for key in args},
    }
