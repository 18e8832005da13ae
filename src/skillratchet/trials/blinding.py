"""Blinding: a trial's work as a judge is shown it, with no trace of the skill."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from skillratchet.agents.interface import AgentOutput
from skillratchet.base.json_text import dig, text_of
from skillratchet.base.text import as_text
from skillratchet.contracts.calls import ChangedFile
from skillratchet.skill.tree import ENTRY_POINT
from skillratchet.trials.graders.actions import tool_name
from skillratchet.trials.jobs import Files

# A reply without the words in which an agent says that it used a skill.

_GUIDANCE = r"(?:instructions?|guid\w+|rules?|steps|workflow|conventions?|file)"
_CODE = r"(?P<code>```(?s:.*?)```)"
_START = r"(?:^|(?<=[.!?] ))"
_USE = r"(?:us|load|read|follow|appl|invok|open|check|consult|launch)[a-z]{0,4}"
_INTENT = r"(?:I(?:['\u2019]ll| will|['\u2019]m| am)(?: going to)?|let me)"
_PURPOSE = r"(?: (?:to|for|because|since|first|now|here)\b[^.,:;!?\d\n]{0,200})?"
_ACCORDING_TO = (
    r"(?:following|using|per|as per|according to|based on|in line with|as \w+ (?:in|by))"
)


def without_mentions(reply: str, names: Collection[str], *, has_own_page: bool) -> str:
    """Only words that hold nothing of the answer go. Elsewhere a skill is `the instructions`.

    With `has_own_page` the work has a `SKILL.md`, so that name tells nothing.
    """
    if "skill" not in reply.lower():
        return reply
    skill = _skill(names, has_own_page)
    announcement = (
        rf"{_START}(?:(?:first|now|ok|okay),? )?"
        rf"(?:(?:{_INTENT} (?:first |now |start by )?)?{_USE} {skill}{_PURPOSE}"
        rf"|I(?:['\u2019]ve| have)? {_USE} {skill}(?: for this)?)(?:[.!\u2026]+(?:\s+|\Z)|$\s*)"
    )
    attribution = rf"(?:{_ACCORDING_TO} {skill}|as {skill} \w+s)"
    opener = rf"{_START}{attribution}[,:]? +(?P<initial>\w?)"
    aside = rf",? \({attribution}\)|,? {attribution}(?=[.,:;!]|$)"
    pattern = rf"{_CODE}|{announcement}|{opener}|{aside}|(?P<other>{skill})"
    shown = re.sub(pattern, _replacement, reply, flags=re.IGNORECASE | re.MULTILINE)
    return reply if shown == reply else shown.strip()


def _skill(names: Collection[str], has_own_page: bool) -> str:
    """Such as `the tea skill`, `SKILL.md` and `the skill's instructions`."""
    spellings = "|".join("[-_ ]".join(map(re.escape, name.split("-"))) for name in names)
    name = rf"[`*\"'$]{{0,2}}(?:{spellings})[`*\"']{{0,2}}"
    ways = [rf"{name} skill", rf"skill:? {name}", rf"skill(?=(?:['\u2019]s)? {_GUIDANCE})"]
    page = rf"`?{re.escape(ENTRY_POINT)}`?"
    if not has_own_page:
        ways[:0] = [rf"(?:(?:{name} )?skill['\u2019]s )?{page}"]
    return (
        rf"(?<![\w/-])(?:the {_GUIDANCE} (?:in|of|from) )?(?:(?:the|my|your) )?"
        rf"(?:{'|'.join(ways)})(?![\w-])(?:(?:['\u2019]s)? {_GUIDANCE})?"
    )


def _replacement(found: re.Match[str]) -> str:
    if found["other"]:
        return "The instructions" if found["other"].startswith("The ") else "the instructions"
    return found["code"] or (found["initial"] or "").upper()


# A trial's work as a judge is shown it: with its evidence, and no trace of the skill.

_READING_TOOL = re.compile(r"read|view|open|glob|grep|search|list|^ls$|^cat$", re.IGNORECASE)
_PLANNING_TOOL = re.compile(r"todo|^update_plan$|^Task(?:Create|Update)$", re.IGNORECASE)
_READING_COMMAND = re.compile(
    r"(?i)[\s(]*(?:read|skill|cat|sed|head|tail|nl|awk|less|more|bat|grep|rg|ls|find|tree|wc|stat|test|cd)\s"
)
_BETWEEN_COMMANDS = re.compile(r"(&&|\|\||[;\n])")
_SKILL = re.compile(r"\bskill\b", re.IGNORECASE)
_ABOUT_MENTIONS = re.compile(
    r"(?i)\b(?:mention|name|cite|refer|say|state|tell|announce|reveal|quote).{0,40}\bskill\b"
)
_LINE_NUMBER = re.compile(r"^\s*\d+[\t:\u2192-]")
_TELLING_LINES = 3
"""A result with this many of a skill's lines has printed it, whatever the command was."""
_TELLING_CHARACTERS = 12


@dataclass(frozen=True)
class Blindfold:
    """Hides the skills that one trial had installed. The no-skill side has the name too."""

    place: str
    """Where skills are put, inside the trial's folder."""
    skills: Mapping[str, Files]
    case_files: Files
    task: str = ""
    criteria: Sequence[str] = ()
    """One that demands or forbids a mention of a skill has to see the reply as it is."""

    def output(self, output: AgentOutput, left: Files) -> AgentOutput:
        """Each tool call has its `result`, and `observations` are the results that match no call.

        `left` holds the files that the agent left, of which `output` may have only the start.
        """
        files = [_whole(file, left) for file in output.files or [] if self._is_work(file)]
        work = [*self.case_files, *(file.path for file in files)]
        reads = self._mention(work)
        steps, unmatched = _steps(output)
        calls = [seen for step in steps if (seen := self._step(*step, reads)) is not None]
        others = (self._result(each, is_mixed=True) for each in unmatched if not _loads(each))
        return AgentOutput(
            text=self._unmentioned(self._unplaced(output.text), work),
            tool_calls=calls or None,
            observations=[result for result in others if result] or None,
            files=[ChangedFile(**self._unplaced(file.model_dump())) for file in files] or None,
        )

    def files(self, left: Files) -> Files:
        return {path: file for path, file in left.items() if not self._is_installed(path)}

    def places_in(self, folder: Path) -> frozenset[str]:
        """What a judge's copy of a trial's folder lacks: the skills, and what holds only them."""
        places = {str(PurePosixPath(self.place, name)) for name in self.skills}
        for parent in self._parents:
            with suppress(OSError):
                if all(f"{parent}/{name}" in places for name in os.listdir(folder / parent)):
                    places.add(parent)
        return frozenset(places)

    @cached_property
    def _parents(self) -> list[str]:
        """Such as `.claude/skills` and `.claude`."""
        place = PurePosixPath(self.place)
        return [str(path) for path in (place, *place.parents) if path.name]

    @cached_property
    def _path(self) -> re.Pattern[str]:
        """A skill's folder, however it is reached."""
        names = "|".join(map(re.escape, self.skills))
        home = re.escape(PurePosixPath(self.place).name)
        return re.compile(
            rf"(?<![\w.~$/-])(?:[\w.~$-]{{0,200}}+/){{0,30}}?"
            rf"(?:{home}/(?:{names})(?![\w-])/?|(?:{names})/(?={re.escape(ENTRY_POINT)}))"
        )

    def _mention(self, work: Sequence[str]) -> re.Pattern[str]:
        """What names a skill. So do `SKILL.md` and `skills`, unless the `work` has its own."""
        patterns, paths = [self._path.pattern], list(map(PurePosixPath, work))
        if all(path.name != ENTRY_POINT for path in paths):
            patterns.append(re.escape(ENTRY_POINT))
        for parent in self._parents:
            if not any(path.is_relative_to(parent) for path in paths):
                patterns.append(rf"[ /\"]{re.escape(parent)}/?(?![\w./-])")
        return re.compile("|".join(patterns))

    def _unmentioned(self, reply: str, work: Sequence[str] = ()) -> str:
        if any(map(_ABOUT_MENTIONS.search, self.criteria)):
            return reply
        has_own_page = any(ENTRY_POINT in text for text in (self.task, *work))
        return without_mentions(reply, self.skills, has_own_page=has_own_page)

    @cached_property
    def _listed(self) -> re.Pattern[str]:
        """A line of a listing or a search that is about a skill's folder."""
        parents = "|".join(map(re.escape, self._parents))
        return re.compile(rf"^\W*?(?:{self._path.pattern})|(?<![\w-])(?:{parents})/?:?\s*$")

    @cached_property
    def _lines(self) -> set[str]:
        pages = (f for files in self.skills.values() for p, f in files.items() if p.endswith(".md"))
        texts = (as_text(page.content) or "" for page in pages)
        return {line.strip() for text in texts for line in text.splitlines()}

    def _is_installed(self, path: str) -> bool:
        return any(PurePosixPath(path).is_relative_to(Path(self.place, n)) for n in self.skills)

    def _is_work(self, file: ChangedFile) -> bool:
        """What the agent wrote into a skill's folder is its work too."""
        if self._is_installed(file.path):
            return file.change == "added" and not file.path.endswith("/")
        return file.path.rstrip("/") not in self._parents

    def _step(self, call: Any, result: Any, reads: re.Pattern[str]) -> Any:
        """None for a call that loads or reads a skill, or plans to. Running its script is work."""
        written, name, command = text_of(call), tool_name(call), _command_of(call)
        names_a_skill = "skill" in name.lower() and any(each in written for each in self.skills)
        if _loads(call) or (names_a_skill and command is None):
            return None
        if _PLANNING_TOOL.search(name) and self._unmentioned(written) != written:
            return None
        if is_mixed := reads.search(written) is not None:
            verb = text_of(dig(call, "input", "command"))
            if command is None and _READING_TOOL.search(verb or name):
                return None
            if command is not None:
                if not (rest := _without_reads(command, reads)):
                    return None
                is_mixed = rest != command or ENTRY_POINT in rest
                call = rest if call == command else {"name": name, "input": {"command": rest}}
        call = self._unplaced(call)
        if result is None:
            return call
        asked = call if isinstance(call, dict) else {"name": call}
        return {**asked, "result": self._result(result, is_mixed=is_mixed)}

    def _result(self, result: Any, *, is_mixed: bool) -> Any:
        """Without a skill's text and its place. `is_mixed` says that it may well hold that text."""
        if isinstance(result, dict):
            return {key: self._result(each, is_mixed=is_mixed) for key, each in result.items()}
        if isinstance(result, list):
            return [self._result(each, is_mixed=is_mixed) for each in result]
        if not isinstance(result, str):
            return result
        lines = [line for line in result.split("\n") if not self._listed.search(line)]
        if is_mixed:
            lines = [line for line in lines if not self._announces(line)]
        bare = [_LINE_NUMBER.sub("", line).strip() for line in lines]
        telling = {line for line in bare if len(line) >= _TELLING_CHARACTERS} & self._lines
        if len(telling) >= (1 if is_mixed else _TELLING_LINES):
            lines = [line for line, own in zip(lines, bare, strict=True) if own not in self._lines]
        return self._unplaced("\n".join(lines))

    def _announces(self, line: str) -> bool:
        """Such as `Launching skill: tea`."""
        return bool(_SKILL.search(line)) and any(name in line for name in self.skills)

    def _unplaced(self, value: Any) -> Any:
        """With each path into a skill cut down to the part inside that skill."""
        if isinstance(value, dict):
            return {key: self._unplaced(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self._unplaced, value))
        if isinstance(value, str) and any(name in value for name in self.skills):
            return self._path.sub("", value)
        return value


def _whole(file: ChangedFile, left: Files) -> ChangedFile:
    if file.whole or file.path not in left:
        return file
    return file.model_copy(update={"text": as_text(left[file.path].content), "whole": True})


def _steps(output: AgentOutput) -> tuple[list[tuple[Any, Any]], list[Any]]:
    """Each tool call with its result, and the results that cannot be matched to a call."""
    calls, results = _listed(output.tool_calls), _listed(output.observations)
    told = [step for step in _listed(output.trajectory) if dig(step, "role") == "tool"]
    if not results or (told and len(told) == len(calls)):
        results = told
    if len(calls) != len(results):
        return [(call, None) for call in calls], results
    return list(zip(calls, map(_given_back, results), strict=True)), []


def _given_back(result: Any) -> Any:
    """Without the part that repeats its call."""
    if not isinstance(result, dict) or not {"output", "content"} & result.keys():
        return result
    rest = {key: item for key, item in result.items() if key not in ("role", "name", "input")}
    return next(iter(rest.values())) if len(rest) == 1 else rest


def _listed(value: Any) -> list[Any]:
    """A mere count of tool calls is left out, since loading a skill adds to it."""
    if isinstance(value, list):
        return value
    return [value] if value and isinstance(value, dict | str) else []


def _command_of(call: Any) -> str | None:
    """The shell line that it runs, if it is such a call."""
    if isinstance(call, str):
        return call if " " in call else None
    given = dig(call, "input")
    if isinstance(given, str):
        return None if _READING_TOOL.search(tool_name(call)) else given
    command = dig(given, "command")
    return command if isinstance(command, str) and "path" not in given else None


def _loads(step: Any) -> bool:
    return tool_name(step).lower() == "skill"


def _without_reads(command: str, reads: re.Pattern[str]) -> str:
    """A shell line without those of its commands that only look at a skill."""
    parts = ["", *_BETWEEN_COMMANDS.split(command)]
    kept = [
        (joint, part)
        for joint, part in zip(parts[::2], parts[1::2], strict=True)
        if not (_READING_COMMAND.match(part) and reads.search(part) and not _writes(part))
    ]
    if 2 * len(kept) == len(parts):
        return command
    return "".join(text for pair in kept for text in pair).lstrip("&|;\n ").rstrip()


def _writes(command: str) -> bool:
    return re.search(r"(?<!2)>|\s-(?:i|delete|exec)\b|\|\s*(?:ba)?sh\b", command) is not None
