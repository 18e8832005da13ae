"""The skills of a git repository as they were at `--base`. The repository is only read."""

import os
import shutil
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import Path, PurePosixPath

from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import clip
from skillratchet.skill.folder import read_installed
from skillratchet.skill.frontmatter import declared_name
from skillratchet.skill.git import git, git_line, names_in
from skillratchet.skill.tree import ENTRY_POINT, File, Package
from skillratchet.trials.jobs import temporary_folder

_RENAMED = 0.5
"""The likeness from which git, too, takes a file for a renamed one."""
_LINK_MODE = "120000"
_AS_COMMITTED = ("-c", "core.autocrlf=false")


@dataclass(frozen=True)
class BaseCommit:
    top: Path
    commit: str

    @staticmethod
    def of(folder: Path, ref: str) -> "BaseCommit":
        """Where HEAD branched from `ref`, so that later commits there are not taken for ours.

        A shallow clone may not reach that far back, and then it is `ref` itself.
        """
        if not shutil.which("git"):
            raise Refusal("usage_error", "--base needs git. Install it, or use --against DIR.")
        if (top := git_line(folder, "rev-parse", "--show-toplevel")) is None:
            raise Refusal(
                "usage_error",
                f"{folder} is not in a git repository that git will open, so --base has nothing to "
                "compare with. Use --against DIR or --against none.",
            )
        if commit := _pinned_commit(Path(top), ref):
            return BaseCommit(Path(top), commit)
        named = git_line(folder, "rev-parse", "--verify", "--end-of-options", ref + "^{commit}")
        if named is None or named.startswith("^"):
            raise _unknown(ref, Path(top))
        return BaseCommit(Path(top), git_line(folder, "merge-base", named, "HEAD") or named)

    @cached_property
    def skills(self) -> list[Path]:
        """Where the folders that held a skill were."""
        listed = names_in(git(self.top, "ls-tree", "-r", "-z", "--name-only", self.commit))
        paths = map(PurePosixPath, listed)
        return [self.top / path.parent for path in paths if path.name == ENTRY_POINT]

    @cached_property
    def removed(self) -> list[Path]:
        """Not those that a sparse checkout leaves out."""
        absent = [skill for skill in self.skills if not os.path.lexists(skill / ENTRY_POINT)]
        listed = names_in(git(self.top, "ls-files", "-z", "-t")) if absent else []
        sparse = {self.top / line[2:] for line in listed if line.startswith("S")}
        return [skill for skill in absent if skill / ENTRY_POINT not in sparse]

    def had(self, path: Path) -> bool:
        return git(self.top, "rev-parse", f"{self.commit}:{self._path_of(path)}") is not None

    def changes_in(self, skill: Path) -> set[str]:
        """The paths that differ, in a commit since or in the working tree, as git sees them.

        So what it ignores does not count, nor line ends or modes that it is told not to mind.
        """
        options = ("--no-ext-diff", "--no-renames", "--relative", "--numstat", "-z")
        if (edited := git(skill, "diff", *options, self.commit, "--", ".")) is None:
            raise self._unreadable(skill)
        added = git(skill, "ls-files", "-z", "--others", "--exclude-standard")
        return {*(line.split("\t", 2)[2] for line in names_in(edited)), *names_in(added)}

    def lost_a_target(self, skill: Path) -> bool:
        """Whether one of its symbolic links leads to something that has been deleted since."""
        listed = names_in(git(skill, "ls-files", "-z", "--stage"))
        links = (skill / line.split("\t", 1)[1] for line in listed if line.startswith(_LINK_MODE))
        ends = (Path(os.path.realpath(link)) for link in links if not os.path.exists(link))
        return any(end.is_relative_to(self.top) and self.had(end) for end in ends)

    def is_ignored(self, path: Path) -> bool:
        return git(self.top, "check-ignore", "--quiet", "--", self._path_of(path)) is not None

    def earlier_place(self, skill: Path) -> Path | None:
        """Its own folder, or a removed skill's with its name or its text. None for a new skill."""
        if skill in self.skills:
            return skill
        text = (skill / ENTRY_POINT).read_bytes()
        likeness = {old: _likeness(self._text_of(old), text) for old in self.removed}
        alike = [old for old in likeness if likeness[old] >= _RENAMED]
        return max(alike, key=likeness.__getitem__, default=None)

    def read(self, place: Path, skill: Path) -> Package:
        """As it was committed. `skill` is its name in messages."""
        with temporary_folder("base-") as scratch:
            index, copy = scratch / "index", scratch / "tree" / place.relative_to(self.top)
            own = (":(literal)" + self._path_of(place),) if place != self.top else ()
            git(self.top, "read-tree", self.commit, index=index)
            names = git(self.top, "ls-files", "-z", "--", *own, index=index) or b""
            writing = ("checkout-index", "-z", "--stdin", f"--prefix={scratch}/tree/")
            if git(self.top, *_AS_COMMITTED, *writing, given=names, index=index) is None:
                raise self._unreadable(skill)
            try:
                return read_installed(copy)
            except Refusal as refusal:
                cause = refusal.cause.replace(str(copy), str(skill))
                advice = "Give another --base, or use --against."
                raise Refusal(refusal.code, f"At {self.commit[:10]}, {cause}", advice) from None

    def content_of(self, path: Path) -> bytes | None:
        """A file as it was, or empty if it is new. None if this repository has no part in it."""
        if not path.is_relative_to(self.top) or self.is_ignored(path):
            return None
        return git(self.top, "show", f"{self.commit}:{self._path_of(path)}") or b""

    def ignored_in(self, skill: Path) -> list[str]:
        listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard")
        return names_in(git(skill, *listing))

    def _path_of(self, place: Path) -> str:
        return place.relative_to(self.top).as_posix()

    def _text_of(self, place: Path) -> bytes:
        return git(self.top, "show", f"{self.commit}:{self._path_of(place / ENTRY_POINT)}") or b""

    def _unreadable(self, skill: Path) -> Refusal:
        return Refusal(
            "io_error",
            f"git could not read {skill} at {self.commit[:10]}. Fetch that commit whole, or use "
            "--against DIR.",
        )


def _pinned_commit(top: Path, ref: str) -> str | None:
    """Seen from the repository that has `top` as a submodule, `ref` is that one's."""
    outer = git_line(top, "rev-parse", "--show-superproject-working-tree")
    if not outer or not Path.cwd().is_relative_to(outer) or Path.cwd().is_relative_to(top):
        return None
    pin = f"{BaseCommit.of(Path(outer), ref).commit}:{top.relative_to(outer).as_posix()}"
    empty_tree = git_line(top, "hash-object", "-t", "tree", "--stdin")
    return git_line(Path(outer), "rev-parse", "--verify", pin) or empty_tree


def _unknown(ref: str, top: Path) -> Refusal:
    if not git(top, "rev-list", "--all", "--max-count=1"):
        message = f"{top} has no commit yet. Commit the skill first, or use --against none."
    elif ".." in ref:
        message = f"--base takes one commit, and {clip(ref)!r} is a range. Give its first half."
    else:
        message = (
            f"--base {clip(ref)!r} is no branch, tag or commit in {top}. Check the name with "
            "`git branch --all`, or fetch it first."
        )
    return Refusal("usage_error", message)


def _likeness(old: bytes, new: bytes) -> float:
    """The share of their lines that two SKILL.md files have in common. One name counts for more."""
    names = {declared_name(Package.of({ENTRY_POINT: File(text)})) for text in (old, new)}
    if len(names) == 1 and None not in names:
        return 2
    before, now = ([x for x in text.splitlines() if x.strip(b"- ")] for text in (old, new))
    return SequenceMatcher(None, before, now).quick_ratio()
