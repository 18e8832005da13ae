"""The reader of `claude plugin eval` suites: a folder for each case, with its graders."""

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from skillratchet.agents.mcp.servers import without_plugin
from skillratchet.base.json_text import compact_json, dig, text_of
from skillratchet.base.phrases import clip
from skillratchet.cases.readers import case_parts as given
from skillratchet.cases.readers.case_parts import CaseParts, tool_named
from skillratchet.cases.readers.own_format import listing_of_cases
from skillratchet.cases.readers.patterns import python_pattern
from skillratchet.cases.readers.plugin_eval_world import (
    DEFINITIONS,
    add_mocks,
    add_scaffold,
    page_at,
)
from skillratchet.cases.readers.reader import (
    CaseReader,
    CaseSource,
    Listing,
    Record,
    Unsupported,
    as_list,
)
from skillratchet.cases.skill_search import name_of, plugin_around, skills_under
from skillratchet.contracts.cases import Case
from skillratchet.skill.target import PLUGIN_MANIFEST
from skillratchet.trials.graders.conduct import SKILL_TOOL

_NO_CASES_IN = ("results", "mocks", "node_modules", "fixtures")
_KEYS = (
    *("schema_version", "name", "description", "tags", "plugins", "runs", "expected_outcome"),
    *("execution", "context", "graders", "prompt", "model", "max_turns", "timeout_seconds"),
    *("allowed_tools", "append_system_prompt", "env"),
)
_OPTIONS = {
    "regex": ("pattern", "flags", "match", "target"),
    "tool_used": ("tool", "input_match", "min", "max"),
    "tool_order": ("before", "after"),
    "file_exists": ("path", "exists"),
    "llm": ("criteria", "focus"),
}
"""Each type of grader that can be run, with its own keys."""
_RECORDS = {"trace": "messages", "files": "new_files", "mock_calls": "mcp_calls"}
_FOCUSES = {
    "files": "Judge only the names of the files that were created. ",
    "mock_calls": "Judge only the calls to MCP tools. ",
}


class PluginEvalReader(CaseReader):
    @staticmethod
    def listing_of(source: CaseSource) -> Listing | None:
        """Of the suite's folder, of one case's, or of the file that defines one case."""
        path = source.path
        folder = path.parent if path.name in DEFINITIONS[:2] and source.text is None else path
        if not (folders := list(case_folders(folder))):
            return None
        suite = _Suite(path, folder.parent if folders == [folder] else folder)
        return listing_of_cases(path, [suite.case_in(each) for each in folders])


def case_folders(suite: Path) -> Iterator[Path]:
    for name, folders, _ in os.walk(suite):
        folders[:] = sorted(n for n in folders if n not in _NO_CASES_IN and n[0] != ".")
        if is_a_case(Path(name)):
            folders.clear()
            yield Path(name)


def is_a_case(folder: Path) -> bool:
    """A misnamed file counts, so that its case is left out by name."""
    names = {name.lower() for name in glob.glob("*", root_dir=folder)}
    return bool(names & {"case.yaml", "case.yml"}) or names >= {"prompt.md", "graders"}


def _misnamed_in(folder: Path) -> Iterator[str]:
    """Files that look like a part of the case, and that its runner would not read."""
    for path in sorted(folder.iterdir()):
        if path.name not in DEFINITIONS and path.name.lower() in (*DEFINITIONS, "case.yml"):
            yield path.name
    for path in sorted(folder.glob("graders/[!.]*")):
        if path.suffix != ".md" and path.suffix.lower() in (".md", ".markdown", ".yaml", ".yml"):
            yield f"graders/{path.name}"


@dataclass(frozen=True)
class _Suite:
    source: Path
    folder: Path

    @cached_property
    def plugin(self) -> Path:
        return plugin_around(self.folder) or self.folder.resolve().parent

    @cached_property
    def calls_by_skill(self) -> dict[str, list[str]]:
        """The ways in which the `Skill` tool's input can name each of the plug-in's skills."""
        manifest = self.plugin / PLUGIN_MANIFEST
        plugin = dig(CaseSource(manifest).document, "name") if manifest.is_file() else "plugin"
        return {
            name: [compact_json({"skill": each}) for each in (name, f"{plugin}:{name}")]
            for name in map(name_of, skills_under(self.plugin))
        }

    def case_in(self, folder: Path) -> Case:
        parts = CaseParts(folder.resolve().name, "", self.source.parent)
        parts.fields["sources"] = tuple(
            str(folder / n) for n in DEFINITIONS if (folder / n).exists()
        )
        with parts.trying():
            parts.problems += (f"the misnamed file {name}" for name in _misnamed_in(folder))
            record = self._record_in(folder)
            parts.id = text_of(record.get("name")) or parts.id
            parts.input = text_of(record.get("prompt")).strip()
            parts.note_unread(record, _KEYS)
            parts.problems += ["`env`"] if record.get("env") else []
            parts.fields["tags"] = tuple(given.texts(record, "tags"))
            parts.fields["context"] = text_of(record.get("append_system_prompt")).strip()
            parts.fields["timeout_s"] = given.seconds(record, "timeout_seconds")
            for grader in record["graders"]:
                self._grade(parts, given.mapping(grader, "a grader"))
            keys = ("scaffold_script", "add_dirs")
            context = given.mapping(record.get("context"), "`context`", keys)
            for name in given.texts(context, "add_dirs"):
                parts.brings(folder / name, name)
            for script in given.texts(context, "scaffold_script"):
                add_scaffold(parts, folder, script, self.plugin)
            add_mocks(parts, [self.folder / "mocks", folder / "mocks"], self.plugin)
        return parts.case()

    def _record_in(self, folder: Path) -> Record:
        """`prompt.md` wins over `case.yaml`, and `graders/` adds to it."""
        record: Record = {}
        if (file := folder / "case.yaml").exists():
            record = given.mapping(CaseSource(file).as_typed(), file.name)
            record |= given.mapping(record.get("execution"), "`execution`")
        if (file := folder / "prompt.md").exists():
            fields, body = page_at(file)
            record |= {**fields, **({"prompt": body} if body else {})}
        graders = as_list(record.get("graders"))
        for file in sorted(folder.glob("graders/[!.]*.md")):
            fields, body = page_at(file)
            key = {"llm": "criteria", "regex": "pattern"}.get(text_of(fields.get("type")))
            graders += [{**({key: body} if key else {}), **fields}] if fields else []
        return {**record, "graders": graders}

    def _grade(self, parts: CaseParts, grader: Record) -> None:
        kind, first = text_of(grader.get("type")), len(parts.checks)
        what = f"the `{clip(kind)}` grader"
        if kind not in _OPTIONS:
            raise Unsupported(what)
        given.mapping(grader, what, ("type", "name", "weight", "arm", *_OPTIONS[kind]))
        is_for_the_plugin = grader.get("tool") == SKILL_TOOL or "mock_calls" in grader.values()
        match kind:
            case "regex":
                _regex(parts, grader)
            case "tool_used":
                self._tool_used(parts, grader)
            case "tool_order":
                parts.calls(*(_call(grader.get(key)) for key in _OPTIONS[kind]), by_first_use=True)
            case "file_exists":
                exists = given.is_on(grader, "exists", default=True)
                parts.leaves(given.text(grader, "path"), negate=not exists, new=True)
            case _:
                path, focus = dig(grader, "focus", "path"), text_of(grader.get("focus"))
                opening = f"Judge only the file {path}. " if path else _FOCUSES.get(focus, "")
                parts.add("rubric", "", expected=opening + given.text(grader, "criteria").strip())
        arm = grader.get("arm", "with-only" if is_for_the_plugin else "both")
        for check in parts.checks[first:] if arm == "with-only" else ():
            check["with_skill_only"] = True

    def _tool_used(self, parts: CaseParts, grader: Record) -> None:
        """A demand about one of the plug-in's skills holds for any client, however it loads one."""
        call, least, most = _call(grader), given.number(grader, "min"), given.number(grader, "max")
        least = 1 if least is None else least
        names = [
            name
            for name, inputs in (
                self.calls_by_skill if grader["tool"] == SKILL_TOOL else {}
            ).items()
            if any(re.search(call.get("input", ""), each) for each in inputs)
        ]
        if names and most == 0:
            parts.uses_skills([], names if "input" in call else ["*"])
        elif len(names) == 1 and (least, most) == (1, None):
            parts.uses_skills(names, [])
        elif most == 0:
            parts.calls(call, negate=True)
        else:
            parts.calls(call, min=least, max=most)
            parts.fields["owners"] = (*parts.fields.get("owners", ()), *names)


def _call(written: object) -> Record:
    tool = given.mapping({"tool": written} if isinstance(written, str) else written, "a tool")
    call = tool_named(without_plugin(given.text(tool, "tool")))
    if "input_match" in tool:
        call["input"] = python_pattern(given.text(tool, "input_match"))
    return call


def _regex(parts: CaseParts, grader: Record) -> None:
    written, mode = given.text(grader, "pattern"), text_of(grader.get("match")) or "contains"
    pattern = python_pattern(written, text_of(grader.get("flags")))
    if times := re.fullmatch(r"count: ?(\d{1,4})", mode):
        pattern, written = _counted(pattern, times[1]), f"{written}, {times[1]} times"
    elif mode not in ("contains", "not_contains"):
        raise Unsupported(f"`match: {clip(mode)}`")
    target, negate = grader.get("target", "last_message"), mode == "not_contains"
    if isinstance(target, dict):
        parts.file_matches(given.text(target, "path"), pattern, written, negate=negate)
    elif target == "last_message":
        parts.matches(pattern, f"matches: {written}", negate=negate)
    elif of := _RECORDS.get(text_of(target)):
        parts.add("trace", f"{target} has: {written}", of=of, expected=pattern, negate=negate)
    else:
        raise Unsupported(f"`target: {clip(text_of(target))}`")


def _counted(pattern: str, times: str) -> str:
    """A pattern that matches a text with just so many matches of this one."""
    flags, inner = re.match(r"(?s)(\(\?[ims]+\))?(.*)", pattern).groups("")  # type: ignore[union-attr]
    if re.search(r"\(\?(?:P<|\()", inner):
        raise Unsupported("a count of a pattern that refers to its own groups")
    return rf"{flags}\A(?>[\s\S]*?(?:{inner})){{{times}}}(?![\s\S]*?(?:{inner}))"
