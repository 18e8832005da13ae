"""waza's graders, as checks that give the same verdicts."""

import re
from collections import Counter
from collections.abc import Callable

from skillratchet.base.json_text import dig, text_of
from skillratchet.base.phrases import clip
from skillratchet.cases.readers import case_parts as given
from skillratchet.cases.readers.case_parts import CaseParts, tool_named
from skillratchet.cases.readers.patterns import from_go_or_dotnet
from skillratchet.cases.readers.reader import CaseSource, Record, Unsupported, as_list
from skillratchet.trials.graders.conduct import SKILL_TOOL
from skillratchet.trials.graders.expression import require_an_expression

_TEXTS = ("contains", "not_contains", "contains_cs", "not_contains_cs")
_PATTERNS = ("regex_match", "regex_not_match", "must_match", "must_not_match")
_BEHAVIOR = (
    *("max_tool_calls", "max_tokens", "max_duration_ms", "max_response_time_ms", "required_tools"),
    *("forbidden_tools", "max_iterations"),
)
_ARGUMENTS = {"command_pattern": "command", "path_pattern": "path", "skill_pattern": "skill"}
_VERDICT_TOOLS = {"set_waza_grade_pass": "`met: true`", "set_waza_grade_fail": "`met: false`"}
_WITH_THE_REPLY = (
    'python3 -c \'import json, sys; print(json.load(sys.stdin)["output"], end="")\' | '
    'WAZA_WORKSPACE_DIR=$PWD "$@" || exit 1'
)
"""waza's programs read the bare reply, and any status but 0 is a failure."""


def grade(parts: CaseParts, grader: Record) -> None:
    kind = text_of(grader.get("type"))
    what = f"the `{clip(kind)}` grader"
    if kind not in _GRADERS:
        raise Unsupported(what)
    translate, keys = _GRADERS[kind]
    beside = {key: grader[key] for key in ("assertions", "rubric") if key in grader}
    translate(parts, given.mapping(beside | given.mapping(grader.get("config"), what), what, keys))


def behave(parts: CaseParts, written: object) -> None:
    rules = given.mapping(written, "`behavior`", _BEHAVIOR)
    calls, tokens, duration, response = (given.number(rules, key) or None for key in _BEHAVIOR[:4])
    parts.limits(tool_calls=calls, tokens=tokens, duration_ms=duration or response)
    for key in ("required_tools", "forbidden_tools"):
        for tool in given.texts(rules, key):
            parts.calls(tool_named(tool), negate=key == "forbidden_tools")
    parts.note_unread(rules, _BEHAVIOR[:-1])


def _text(parts: CaseParts, config: Record) -> None:
    for key in _TEXTS:
        for text in given.texts(config, key):
            parts.says(text, negate="not_" in key, ignore_case=not key.endswith("_cs"))
    for key in _PATTERNS:
        for pattern in given.texts(config, key):
            parts.matches(from_go_or_dotnet(pattern), f"matches: {pattern}", negate="not_" in key)


def _code(parts: CaseParts, config: Record) -> None:
    if (language := text_of(config.get("language")) or "python") != "python":
        raise Unsupported(f"a `code` grader in {clip(language)}")
    for assertion in given.texts(config, "assertions"):
        try:
            require_an_expression(assertion)
        except ValueError as problem:
            raise Unsupported(f"the assertion `{clip(assertion, 60)}` ({problem})") from None
        parts.add("expression", assertion, expected=assertion)


def _files(parts: CaseParts, config: Record) -> None:
    for key in ("must_exist", "must_not_exist"):
        for path in given.texts(config, key):
            parts.leaves(path, negate="not_" in key)
    for item in as_list(config.get("content_patterns")):
        file = given.mapping(item, "`content_patterns`", ("path", *_PATTERNS[2:]))
        for key in _PATTERNS[2:]:
            for pattern in given.texts(file, key):
                path, translated = given.text(file, "path"), from_go_or_dotnet(pattern)
                parts.file_matches(path, translated, pattern, negate="not_" in key)


def _diffs(parts: CaseParts, config: Record) -> None:
    for file in as_list(config.get("expected_files")):
        _diff(parts, given.mapping(file, "a `diff`", ("path", "snapshot", "contains")), config)


def _diff(parts: CaseParts, file: Record, config: Record) -> None:
    path = given.text(file, "path")
    if "snapshot" in file:
        name = f"{text_of(config.get('context_dir')) or '.'}/{given.text(file, 'snapshot')}"
        starts = (parts.folder / "fixtures", parts.folder, *parts.folder.absolute().parents)
        snapshot = next((s / name for s in starts if (s / name).is_file()), parts.folder / name)
        whole = r"\r?\n".join(map(re.escape, CaseSource(snapshot).plain_text.split("\n")))
        parts.file_matches(path, rf"\A{whole}\Z", f"the text of {snapshot.name}")
    for fragment in given.texts(file, "contains"):
        text = fragment[1:].strip() if fragment[0] in "+-" else fragment.strip()
        parts.file_matches(path, re.escape(text), text, negate=fragment[0] == "-")


def _schema(parts: CaseParts, config: Record) -> None:
    schema = config.get("schema")
    schema = schema or CaseSource(parts.folder / given.text(config, "schema_file")).document
    parts.add("json_schema", "fits its schema", schema=given.mapping(schema, "a schema"))


def _sequence(parts: CaseParts, config: Record) -> None:
    tools, mode = given.texts(config, "expected_actions"), config.get("matching_mode")
    if mode == "any_order_match":
        for tool, times in Counter(tools).items():
            parts.calls(tool_named(tool), min=times)
    elif mode in ("in_order_match", "exact_match"):
        parts.calls(*map(tool_named, tools))
        parts.limits(tool_calls=len(tools) if mode == "exact_match" else None)
    else:
        raise Unsupported(f"the `matching_mode` {clip(repr(mode))}")


def _tools(parts: CaseParts, config: Record) -> None:
    for key in ("expect_tools", "reject_tools"):
        for tool in as_list(config.get(key)):
            parts.calls(_call(tool), negate=key == "reject_tools")


def _call(written: object) -> Record:
    tool = {"tool": written} if isinstance(written, str) else written
    tool = given.mapping(tool, "a tool", ("tool", *_ARGUMENTS))
    patterns = {key: from_go_or_dotnet(given.text(tool, key), ignore_case=True) for key in tool}
    args = {name: patterns[key] for key, name in _ARGUMENTS.items() if key in patterns}
    return {"name": dig(patterns, "tool") or "", "args": args}


def _skills(parts: CaseParts, config: Record) -> None:
    required = given.texts(config, "required_skills")
    parts.uses_skills(required, given.texts(config, "forbidden_skills"))
    loads = [{**tool_named(SKILL_TOOL), "args": {"skill": f"{re.escape(n)}$"}} for n in required]
    if len(required) > 1 and config.get("mode") in ("in_order", "exact_match"):
        parts.calls(*loads, with_skill_only=True)
    if required and config.get("mode") == "exact_match":
        others = f"^(?!(?:.*:)?(?:{'|'.join(map(re.escape, required))})$)"
        other = {**tool_named(SKILL_TOOL), "args": {"skill": others}}
        parts.add("tool_calls", "uses another skill", calls=[other], negate=True)


def _trigger(parts: CaseParts, config: Record) -> None:
    """waza guesses from keywords. We see whether the agent loads the skill."""
    parts.fields["should_trigger"] = text_of(config.get("mode")).lower() != "negative"


def _program(parts: CaseParts, config: Record) -> None:
    words = [given.text(config, "command"), *given.texts(config, "args")]
    command = ["bash", "-c", _WITH_THE_REPLY, "-", *words]
    parts.add("command", f"runs {' '.join(words)}", command=command, verdict="exit_status")


def _judged(parts: CaseParts, config: Record) -> None:
    criterion = given.text(config, "prompt" if "prompt" in config else "rubric").strip()
    for tool, verdict in _VERDICT_TOOLS.items():
        criterion = re.sub(f"(?i)(?:call )?`?{tool}`?", f"answer {verdict}", criterion)
    parts.rubric.append(criterion)


_OF_A_JUDGE = ("prompt", "rubric", "model", "continue_session", "mode")
_GRADERS: dict[str, tuple[Callable[[CaseParts, Record], None], tuple[str, ...]]] = {
    "text": (_text, (*_TEXTS, *_PATTERNS)),
    "regex": (_text, _PATTERNS),
    "code": (_code, ("assertions", "language")),
    "file": (_files, ("must_exist", "must_not_exist", "content_patterns")),
    "diff": (_diffs, ("expected_files", "context_dir", "update_snapshots")),
    "json_schema": (_schema, ("schema", "schema_file")),
    "behavior": (behave, _BEHAVIOR),
    "action_sequence": (_sequence, ("expected_actions", "matching_mode")),
    "tool_constraint": (_tools, ("expect_tools", "reject_tools")),
    "skill_invocation": (_skills, ("required_skills", "forbidden_skills", "mode", "allow_extra")),
    "trigger": (_trigger, ("mode", "skill_path", "threshold")),
    "program": (_program, ("command", "args", "timeout")),
    "prompt": (_judged, _OF_A_JUDGE),
    "llm": (_judged, _OF_A_JUDGE),
}
"""Each type of grader that can be run, with the keys of its `config`."""
