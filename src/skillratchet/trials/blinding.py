"""Blinding: a trial's work as a judge is shown it, with no trace of the skill."""

import os
import posixpath
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import Any

from skillratchet.agents.interface import AgentOutput
from skillratchet.agents.transcript import ToolCall, tool_name
from skillratchet.base.json_text import dig, map_strings, text_of
from skillratchet.base.shell import nodes_in, parse, source_of
from skillratchet.contracts.calls import ChangedFile
from skillratchet.skill.installation import Installation
from skillratchet.skill.legacy_text import as_text
from skillratchet.skill.target import inside
from skillratchet.skill.tree import ENTRY_POINT, File, places_down_to

Files = Mapping[str, File]
_GUIDANCE = r"(?:instructions?|guid\w+|rules?|steps|workflow|conventions?|file)"
_CODE = r"(?P<code>```(?s:.*?)```)"
_START = r"(?:^|(?<=[.!?] ))"
_USE = r"(?:us|load|read|follow|appl|invok|open|check|consult|launch)[a-z]{0,4}"
_INTENT = r"(?:I(?:['\u2019]ll| will|['\u2019]m| am)(?: going to)?|let me)"
_PURPOSE = r"(?: (?:to|for|because|since|first|now|here)\b[^.,:;!?\d\n]{0,200})?"
_ACCORDING_TO = (
    r"(?:following|using|per|as per|according to|based on|in line with|as \w+ (?:in|by))"
)

_READING_TOOL = re.compile(r"read|view|open|glob|grep|search|list|^ls$|^cat$", re.IGNORECASE)
_PLANNING_TOOL = re.compile(r"todo|^update_plan$|^Task(?:Create|Update)$", re.IGNORECASE)
_READING_COMMAND = re.compile(
    r"(?i)[\s(]*(?:read|skill|cat|sed|head|tail|nl|awk|less|more|bat|grep|rg|ls|find|tree|wc|stat|test|cd)\s"
)
_BETWEEN_COMMANDS = re.compile(rb"&&|\|\||[;\n]")
_WRITING_WORDS = re.compile(r"\s-(?:i|delete|exec)\b|\|\s*(?:ba)?sh\b")
_SKILL = re.compile(r"\bskill\b", re.IGNORECASE)
_ABOUT_MENTIONS = re.compile(
    r"(?i)\b(?:mention|name|cite|refer|say|state|tell|announce|reveal|quote).{0,40}\bskill\b"
)
_LINE_NUMBER = re.compile(r"^\s*\d+[\t:\u2192-]")
_LINES_OF_A_LEAK = 3
"""A result with this many of a skill's lines has printed it, whatever the command was."""
_SHORTEST_DISTINCTIVE_LINE = 12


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
    others: Files = field(default_factory=dict)
    """Whatever else was installed, such as a plug-in's agents or a shared file."""

    @staticmethod
    def of(
        installation: Installation, case_files: Files, task: str = "", criteria: Sequence[str] = ()
    ) -> "Blindfold":
        place, files = installation.skills_folder, installation.files
        folders = {posixpath.basename(folder): folder for folder in installation.skills.values()}
        usual = {name: f"{place}/{name}" for name in folders}
        names = [*folders, *installation.skills]
        if installation.plugin:
            names[:0] = [f"{installation.plugin_name}:{name}" for name in names]
        skills = {name: inside(files, usual[name]) if name in usual else {} for name in names}
        held = set(usual.values())
        others = {p: file for p, file in files.items() if held.isdisjoint(places_down_to(p))}
        return Blindfold(place, skills, case_files, task, criteria, others)

    def reply(self, text: str, work: Sequence[str] = ()) -> str:
        """`work` has the paths of the files that the agent was given or wrote."""
        return self._without_mentions(self._without_skill_paths(text), work)

    def output(self, output: AgentOutput, left: Files) -> AgentOutput:
        """Each tool call has its `result`, and `observations` are the results that match no call.

        `left` holds the files that the agent left, of which `output` may have only the start. A
        mere count of tool calls is left out, since loading a skill adds to it.
        """
        files, work = [], [*self.case_files]
        for file in filter(self._is_work, output.files or []):
            work.append(file.path)
            if not file.whole and file.path in left:
                text = as_text(left[file.path].content)
                file = file.model_copy(update={"text": text, "whole": True})
            files.append(ChangedFile(**self._without_skill_paths(file.model_dump())))
        reads = self._mention_pattern(work)
        transcript = output.transcript
        calls = [seen for call in transcript.calls if (seen := self._call(call, reads)) is not None]
        unmatched = (r for r in transcript.unmatched_results if tool_name(r).lower() != "skill")
        others = (self._without_skill_text(each, is_mixed=True) for each in unmatched)
        return AgentOutput(
            text=self.reply(output.text, work),
            tool_calls=calls or None,
            observations=[result for result in others if result] or None,
            files=files or None,
        )

    def files(self, left: Files) -> Files:
        return {path: file for path, file in left.items() if not self._is_installed(path)}

    def places_in(self, folder: Path) -> frozenset[str]:
        """What a judge's copy of a trial's folder lacks: the skills, and what holds only them."""
        places = {str(PurePosixPath(self.place, name)) for name in self.skills} | {*self.others}
        folders = {folder for path in self.others for folder in places_down_to(path)[:-1]}
        for parent in sorted({*self._parents, *folders}, reverse=True):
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
    def _skill_path(self) -> re.Pattern[str]:
        """A skill's folder, however it is reached."""
        names = "|".join(map(re.escape, self.skills))
        home = re.escape(PurePosixPath(self.place).name)
        return re.compile(
            rf"(?<![\w.~$/-])(?:[\w.~$-]{{0,200}}+/){{0,30}}?"
            rf"(?:{home}/(?:{names})(?![\w-])/?|(?:{names})/(?={re.escape(ENTRY_POINT)}))"
        )

    def _mention_pattern(self, work: Sequence[str]) -> re.Pattern[str]:
        """What names a skill. So do `SKILL.md` and `skills`, unless the `work` has its own."""
        patterns, paths = [self._skill_path.pattern], list(map(PurePosixPath, work))
        patterns += [rf"(?<![\w.-]){re.escape(path)}\b" for path in self.others if path not in work]
        if all(path.name != ENTRY_POINT for path in paths):
            patterns.append(re.escape(ENTRY_POINT))
        for parent in self._parents:
            if not any(path.is_relative_to(parent) for path in paths):
                patterns.append(rf"[ /\"]{re.escape(parent)}/?(?![\w./-])")
        return re.compile("|".join(patterns))

    def _without_mentions(self, reply: str, work: Sequence[str] = ()) -> str:
        if any(map(_ABOUT_MENTIONS.search, self.criteria)):
            return reply
        has_own_page = any(ENTRY_POINT in text for text in (self.task, *work))
        return without_mentions(reply, self.skills, has_own_page=has_own_page)

    @cached_property
    def _listing_line(self) -> re.Pattern[str]:
        """A line of a listing or a search that is about a skill's folder."""
        parents = "|".join(map(re.escape, self._parents))
        return re.compile(rf"^\W*?(?:{self._skill_path.pattern})|(?<![\w-])(?:{parents})/?:?\s*$")

    @cached_property
    def _skill_lines(self) -> set[str]:
        installed = (*self.skills.values(), self.others)
        pages = (f for files in installed for p, f in files.items() if p.endswith(".md"))
        texts = (as_text(page.content) or "" for page in pages)
        return {line.strip() for text in texts for line in text.splitlines()}

    def _is_installed(self, path: str) -> bool:
        folders = (Path(self.place, name) for name in self.skills)
        return path in self.others or any(map(PurePosixPath(path).is_relative_to, folders))

    def _is_work(self, file: ChangedFile) -> bool:
        """What the agent wrote into a skill's folder is its work too."""
        if self._is_installed(file.path):
            return file.change == "added" and not file.path.endswith("/")
        return file.path.rstrip("/") not in self._parents

    def _call(self, call: ToolCall, reads: re.Pattern[str]) -> Any:
        """None for a call that loads or reads a skill, or plans to. Running its script is work."""
        shown, name, command = call.reported, call.name, _command_of(call)
        written = text_of(shown)
        names_a_skill = "skill" in name.lower() and any(each in written for each in self.skills)
        if name.lower() == "skill" or (names_a_skill and command is None):
            return None
        if _PLANNING_TOOL.search(name) and self._without_mentions(written) != written:
            return None
        if is_mixed := reads.search(written) is not None:
            verb = text_of(dig(call.input, "command"))
            if command is None and _READING_TOOL.search(verb or name):
                return None
            if command is not None:
                if not (rest := _without_reads(command, reads)):
                    return None
                is_mixed = rest != command or ENTRY_POINT in rest
                shown = rest if shown == command else {"name": name, "input": {"command": rest}}
        shown = self._without_skill_paths(shown)
        if call.reported_result is None:
            return shown
        asked = shown if isinstance(shown, dict) else {"name": shown}
        result = self._without_skill_text(call.reported_result, is_mixed=is_mixed)
        return {**asked, "result": result}

    def _without_skill_text(self, result: Any, *, is_mixed: bool) -> Any:
        """Without a skill's text and its place. `is_mixed` says that it may well hold that text."""
        if not isinstance(result, str):
            return map_strings(result, partial(self._without_skill_text, is_mixed=is_mixed))
        lines = [line for line in result.split("\n") if not self._listing_line.search(line)]
        if is_mixed:
            lines = [line for line in lines if not self._announces_a_skill(line)]
        bare = [_LINE_NUMBER.sub("", line).strip() for line in lines]
        distinctive = {line for line in bare if len(line) >= _SHORTEST_DISTINCTIVE_LINE}
        if len(distinctive & self._skill_lines) >= (1 if is_mixed else _LINES_OF_A_LEAK):
            lines = [
                line for line, own in zip(lines, bare, strict=True) if own not in self._skill_lines
            ]
        return self._relative_to_skill("\n".join(lines))

    def _announces_a_skill(self, line: str) -> bool:
        """Such as `Launching skill: tea`."""
        return bool(_SKILL.search(line)) and any(name in line for name in self.skills)

    def _without_skill_paths(self, value: Any) -> Any:
        """With each path into a skill cut down to the part inside that skill."""
        return map_strings(value, self._relative_to_skill)

    def _relative_to_skill(self, text: str) -> str:
        return self._skill_path.sub("", text) if any(name in text for name in self.skills) else text


def _command_of(call: ToolCall) -> str | None:
    """The shell line that it runs, if it is such a call."""
    if isinstance(call.reported, str):
        return call.reported if " " in call.reported else None
    if isinstance(call.input, str):
        return None if _READING_TOOL.search(call.name) else call.input
    command = dig(call.input, "command")
    return command if isinstance(command, str) and "path" not in call.input else None


def _without_reads(line: str, reads: re.Pattern[str]) -> str:
    """A shell line without those of its commands that only look at a skill."""
    commands = _commands_in(line)
    kept = [
        joint + command
        for joint, command in commands
        if not (_READING_COMMAND.match(command) and reads.search(command) and not _writes(command))
    ]
    return line if len(kept) == len(commands) else "".join(kept).lstrip("&|;\n ").rstrip()


def _commands_in(line: str) -> list[tuple[str, str]]:
    """Each command, after the operator or line break that comes before it.

    A reading command stays whole, whatever its quotes hold. Other text in quotes or in a
    here-document may be a script, as for `bash -c`, and so is divided too.
    """
    source, start, joint, commands = line.encode(errors="replace"), 0, "", []
    readers = [
        range(node.start_byte, node.end_byte)
        for node in nodes_in(parse(line))
        if node.type == "command" and not node.has_error and _READING_COMMAND.match(source_of(node))
    ]
    for found in _BETWEEN_COMMANDS.finditer(source):
        if not any(found.start() in reader for reader in readers):
            commands.append((joint, source[start : found.start()].decode()))
            start, joint = found.end(), found[0].decode()
    return [*commands, (joint, source[start:].decode())]


def _writes(command: str) -> bool:
    """Whether it redirects more than its errors, edits a file or runs other programs."""
    tokens = [node for node in nodes_in(parse(command)) if not node.children]
    return bool(_WRITING_WORDS.search(command)) or any(
        not token.is_named
        and ">" in token.type
        and (before.type, before.text) != ("file_descriptor", b"2")
        for before, token in pairwise(tokens)
    )


def without_mentions(reply: str, names: Collection[str], *, has_own_page: bool) -> str:
    """The reply without the words in which an agent says that it used a skill.

    Only words that hold nothing of the answer go. Elsewhere a skill is `the instructions`. With
    `has_own_page` the work has a `SKILL.md`, so that name tells nothing.
    """
    if "skill" not in reply.lower():
        return reply
    skill = _skill_pattern(names, has_own_page)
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


def _skill_pattern(names: Collection[str], has_own_page: bool) -> str:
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
