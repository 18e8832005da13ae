"""A proposer's answer as edits: operations and patches, applied to the part that it may see."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from typing import Any

from skillratchet.base.canonical import well_formed
from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import clip
from skillratchet.base.text import encode
from skillratchet.search.evaluator import Evaluator
from skillratchet.search.pool.contents import Foundation, Pool
from skillratchet.search.proposers import proposer
from skillratchet.search.proposers.proposer import Edit, InvalidProposal, Several, malformed
from skillratchet.skill.credentials import credentials_in
from skillratchet.skill.folder import check_length
from skillratchet.skill.frontmatter import frontmatter_end
from skillratchet.skill.leaks import leak_findings, without_leaks
from skillratchet.skill.legacy_text import as_text, encoding_of
from skillratchet.skill.merge import merge
from skillratchet.skill.target import is_entry_point, split_withheld
from skillratchet.skill.tree import ENTRY_POINT, File, Package, is_evaluation_data
from skillratchet.workspace.handle import Workspace

FORMS = """\
{"op": "add", "path": "SKILL.md", "text": "new lines", "after": "existing text (omit to append)"}
{"op": "delete", "path": "SKILL.md", "text": "existing text"}
{"op": "replace", "path": "SKILL.md", "text": "existing text", "with": "new text"}
{"op": "move", "path": "SKILL.md", "text": "existing text", "to": "references/detail.md"}
{"op": "write", "path": "SKILL.md", "text": "all its new text (omit the frontmatter to keep it)"}"""
_MOST_OPERATIONS = 200
_MOST_EDITS = 50


@dataclass(frozen=True)
class VisibleSkill:
    """The part of a skill that a proposer may see."""

    foundation: Foundation
    whole: dict[str, File]
    shown: dict[str, File]
    """Without the files that hold answers, and with a mark for each line of held-out text."""

    @staticmethod
    def of_the_best(workspace: Workspace) -> "VisibleSkill":
        """The best version or the latest race's winner, with the pool's clear winners."""
        foundation, leaks = Pool.of(workspace).foundation(), workspace.leak_index
        best = foundation.package
        whole = best.files()
        shown, _ = split_withheld(whole, workspace.state.withheld)
        private = credentials_in(best)
        shown = {path: file for path, file in shown.items() if path not in private}
        for path, file in shown.items():
            if (text := best.text(path)) and any(leak_findings(path, text, leaks)):
                shown[path] = File(without_leaks(text, leaks).encode(), file.executable)
        return VisibleSkill(foundation, whole, shown)

    def restored(self, edited: Package) -> Package:
        """The edit put back into the whole skill. An edit to a marked line is a conflict."""
        files = edited.files()
        hidden = {path: file for path, file in self.whole.items() if path not in self.shown}
        marked = [path for path, file in self.shown.items() if file != self.whole[path]]
        sides = (
            Package.of({path: side[path] for path in marked if path in side})
            for side in (self.shown, self.whole, files)
        )
        return Package.of({**hidden, **files, **merge(*sides).files()})


def several_in(
    answer: dict[str, Any], skill: VisibleSkill, evaluator: Evaluator, source: str
) -> Several | None:
    """The `rewrites`, and separate edits if `edits` lists those and not the operations of one."""
    rewrites, edits = (
        listed if isinstance(listed := answer.get(key), list) else []
        for key in ("rewrites", "edits")
    )
    if not any(isinstance(each, dict) and "hypothesis" in each for each in edits):
        edits = []
    if len(rewrites) + len(edits) > _MOST_EDITS:
        raise malformed(f"`edits` has over {_MOST_EDITS} edits")
    found = [edit_in(each, skill, evaluator, source, is_rewrite=True) for each in rewrites]
    found += [edit_in(each, skill, evaluator, source) for each in edits]
    return Several(found) if found else None


def edit_in(
    answer: object,
    skill: VisibleSkill,
    evaluator: Evaluator,
    source: str,
    *,
    is_rewrite: bool = False,
) -> Edit | InvalidProposal:
    stated = answer if isinstance(answer, dict) else {}
    try:
        proposal = proposer.proposal_in(stated, evaluator, source)
        edited = _edited(Package.of(skill.shown), stated)
        return Edit(skill.restored(edited), proposal, skill.foundation, is_rewrite)
    except Refusal as refusal:
        return InvalidProposal.of(stated, source, refusal)


def _edited(shown: Package, edit: dict[str, Any]) -> Package:
    """The skill after one edit. A trip through the disk applies the usual rules on names."""
    if isinstance(patch := edit.get("patch"), str):
        if found := patched(shown, (patch.removesuffix("\n") + "\n").encode(errors="replace")):
            return found
        raise malformed("The patch does not apply to the skill")
    operations = [edit] if "op" in edit else edit.get("operations", edit.get("edits"))
    try:
        with proposer.scratch_copy("skill", apply_edits(shown, operations).files()) as copy:
            return proposer.read_copy(copy, shown.entries)
    except (FileExistsError, NotADirectoryError, IsADirectoryError):
        raise malformed("A path is used for both a file and a folder") from None


def patched(package: Package, patch: bytes) -> Package | None:
    """The package with a unified diff applied by git, or None if it does not apply."""
    git = shutil.which("git")
    if git is None:
        raise OSError("git is needed to apply a patch, and is not on PATH")
    with proposer.scratch_copy("skill", package.files()) as skill:
        env = {k: v for k, v in os.environ.items() if not k.startswith("GIT_")}
        # A patch made in a repository has the skill's folder in its paths.
        for strip in (1, 0, 2, 3, 4, 5):
            result = subprocess.run(
                [git, "-c", "core.autocrlf=false", "apply", "--whitespace=nowarn", f"-p{strip}"],
                input=patch,
                cwd=skill,
                env={**env, "GIT_CEILING_DIRECTORIES": str(skill.parent)},
                capture_output=True,
            )
            if result.returncode == 0:
                return proposer.read_copy(skill, package.entries)
    return None


def apply_edits(package: Package, edits: object) -> Package:
    """The package after add, delete, replace, move and write operations.

    Each changed file keeps its line endings and run bit, and its encoding if it can.
    """
    if not isinstance(edits, list) or not edits or not all(isinstance(e, dict) for e in edits):
        raise malformed("`edits` must be a list of operations")
    if len(edits) > _MOST_OPERATIONS:
        raise malformed(f"`edits` has over {_MOST_OPERATIONS} operations")
    texts: dict[str, str] = {}
    for edit in edits:
        op, path, text = _text(edit, "op"), _path(edit, "path"), _text(edit, "text")
        now = _current(package, texts, path)
        if op == "add":
            texts[path] = _added(now, text, edit, path)
        elif op == "write":
            texts[path] = _written(now, text, path)
        elif op in ("delete", "replace", "move"):
            start = _only_place(now, text, path)
            new = _text(edit, "with", empty=True) if op == "replace" else ""
            texts[path] = _replaced(now, start, text, new)
            if op == "move":
                to = _path(edit, "to")
                texts[to] = _added(_current(package, texts, to), text, edit, to)
        else:
            raise malformed(
                f"The op {clip(repr(op), 30)} is not add, delete, replace, move or write"
            )
    files = package.files()
    for path, text in texts.items():
        old = files.pop(path, File(b""))
        if text.strip() or path == ENTRY_POINT:
            text = text.replace("\n", "\r\n") if "\r\n" in (as_text(old.content) or "") else text
            files[path] = File(encode(text, encoding_of(old.content) or "utf-8"), old.executable)
    return Package.of(files)


def _text(edit: dict[str, Any], key: str, *, empty: bool = False) -> str:
    value = edit.get(key)
    if not isinstance(value, str) or not (value or empty):
        raise malformed(f"An edit has no `{key}`")
    if "\0" in value or well_formed(value) != value:
        raise malformed(f"An edit's `{key}` holds a NUL or half a character")
    return value.replace("\r\n", "\n")


def _path(edit: dict[str, Any], key: str) -> str:
    path = _text(edit, key).removeprefix("./")
    if {"", ".", ".."} & set(path.split("/")) or not path.isprintable() or "\\" in path:
        raise malformed(f"The path {clip(path)!r} is not a file inside the skill")
    check_length(path)
    return path


def _current(package: Package, texts: dict[str, str], path: str) -> str:
    if is_evaluation_data(path):
        raise malformed(f"{path} is evaluation data, which no edit may touch")
    text = texts[path] if path in texts else package.text(path)
    if text is None:
        raise malformed(f"{path} is not a text file")
    return text.replace("\r\n", "\n")


def _only_place(text: str, wanted: str, path: str) -> int:
    if (found := text.count(wanted)) != 1:
        raise malformed(f"{clip(wanted, 60)!r} occurs {found} times in {path}, and must occur once")
    return text.index(wanted)


def _added(now: str, text: str, edit: dict[str, Any], path: str) -> str:
    if now and not now.endswith("\n"):
        now += "\n"
    position = len(now)
    if edit.get("after"):
        anchor = _text(edit, "after")
        position = now.index("\n", _only_place(now, anchor, path) + len(anchor) - 1) + 1
    return now[:position] + text.removesuffix("\n") + "\n" + now[position:]


def _written(now: str, text: str, path: str) -> str:
    lines = now.splitlines(keepends=True)
    keeps_frontmatter = is_entry_point(path) and not frontmatter_end(text.splitlines())
    head = lines[: frontmatter_end(now.splitlines())] if keeps_frontmatter else []
    return "".join(line.removesuffix("\n") + "\n" for line in [*head, text])


def _replaced(now: str, start: int, old: str, new: str) -> str:
    """Deleting whole lines takes their last line break too."""
    before, after = now[:start], now[start + len(old) :]
    if not new and before[-1:] in ("", "\n") and not old.endswith("\n"):
        after = after.removeprefix("\n")
    return before + new + after
