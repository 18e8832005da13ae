"""A git repository as it was at `--base`, and what has changed in it since."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import Path, PurePosixPath

from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import clip
from skillratchet.skill.folder import read_installed
from skillratchet.skill.git import git, git_line, names_in
from skillratchet.skill.habitat import Habitat
from skillratchet.skill.project import Project
from skillratchet.skill.target import HERE, PLUGIN_MANIFEST, inside, is_within, joined, name_in
from skillratchet.skill.tree import ENTRY_POINT, File, Package, places_down_to
from skillratchet.trials.jobs import temporary_folder

_RENAMED = 0.5
"""The likeness from which git, too, takes a file for a renamed one."""
_LINK_MODE, _EXECUTABLE_MODE = "120000", "100755"
_AS_COMMITTED = ("-c", "core.autocrlf=false")


@dataclass(frozen=True)
class BaseCommit:
    """The skills of a git repository as they were at `--base`. The repository is only read."""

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
    def _modes(self) -> Mapping[str, str]:
        """Of each path in the commit."""
        listed = names_in(git(self.top, "ls-tree", "-r", "-z", self.commit))
        return {line.partition("\t")[2]: line.partition(" ")[0] for line in listed}

    @cached_property
    def skills(self) -> set[Path]:
        """Where the folders that held a skill were."""
        entries = (path for path in self._modes if f"/{path}".endswith(f"/{ENTRY_POINT}"))
        return {self.top / PurePosixPath(path).parent for path in entries}

    @cached_property
    def changed(self) -> frozenset[str]:
        """The paths that differ, in a commit since or in the working tree, as git sees them.

        So what it ignores does not count, nor line ends or modes that it is told not to mind.
        """
        options = ("--no-ext-diff", "--no-renames", "--numstat", "-z")
        if (edited := git(self.top, "diff", *options, self.commit)) is None:
            raise self._unreadable(self.top)
        added = git(self.top, "ls-files", "-z", "--others", "--exclude-standard")
        return frozenset([*(line.split("\t", 2)[2] for line in names_in(edited)), *names_in(added)])

    @cached_property
    def changed_outside_skills(self) -> list[str]:
        return [path for path in self.changed if self.skills.isdisjoint((self.top / path).parents)]

    @cached_property
    def now(self) -> Project:
        return Project(self.top)

    @cached_property
    def then(self) -> Project:
        return Project(self.top, self.changed, self._as_it_was)

    @cached_property
    def removed(self) -> list[Path]:
        """Not those that a sparse checkout leaves out."""
        absent = [
            skill for skill in sorted(self.skills) if not os.path.lexists(skill / ENTRY_POINT)
        ]
        listed = names_in(git(self.top, "ls-files", "-z", "-t")) if absent else []
        sparse = {self.top / line[2:] for line in listed if line.startswith("S")}
        return [skill for skill in absent if skill / ENTRY_POINT not in sparse]

    def had(self, path: Path) -> bool:
        return git(self.top, "rev-parse", f"{self.commit}:{self._path_of(path)}") is not None

    def changes_in(self, place: Path) -> set[str]:
        """Those of the changed paths that are in a folder, from that folder."""
        return set(inside(dict.fromkeys(self.changed, File(b"")), self._path_of(place)))

    def may_be_affected(self, place: Path) -> bool:
        """Whether a change elsewhere could reach it. It reads only the files that would tell."""
        path = self._path_of(place)
        if not self.changed or not (place / ENTRY_POINT).is_file() or path in self._with_links:
            return bool(self.changed)
        if self._is_in_a_changed_plugin(path):
            telling = self.now.files_under(path)
        elif path in self._referring:
            paths = (joined(path, ENTRY_POINT), *self._referring[path])
            telling = {each: file for each in paths if (file := self.now.file(each))}
        else:
            return False
        if telling is None:
            return True
        own = inside(telling, path)
        return Habitat.of(self.now, place, own).used != Habitat.of(self.then, place, own).used

    @cached_property
    def _referring(self) -> dict[str, list[str]]:
        """The files that may name a place outside a folder, by each folder that holds them."""
        search = ("grep", "-l", "-z", "-I", "-F", "-e", "../", "-e", "CLAUDE_PLUGIN_ROOT")
        held: dict[str, list[str]] = {}
        for path in names_in(git(self.top, *search)):
            for place in places_down_to(path):
                held.setdefault(place, []).append(path)
        return held

    @cached_property
    def _with_links(self) -> set[str]:
        links = (path for path, mode in self._modes.items() if mode == _LINK_MODE)
        return {place for path in links for place in (HERE, *places_down_to(path))}

    def _is_in_a_changed_plugin(self, path: str) -> bool:
        folders = (HERE, *places_down_to(path)[:-1])
        plugins = (f for f in folders if self.now.file(joined(f, PLUGIN_MANIFEST)))
        return any(is_within(changed, plugin) for plugin in plugins for changed in self.changed)

    def _as_it_was(self, path: str) -> File | str | None:
        if path not in self._modes:
            return None
        content, mode = self._show(self.top / path), self._modes[path]
        return (
            os.fsdecode(content) if mode == _LINK_MODE else File(content, mode == _EXECUTABLE_MODE)
        )

    def is_ignored(self, path: Path) -> bool:
        return git(self.top, "check-ignore", "--quiet", "--", self._path_of(path)) is not None

    def earlier_place(self, skill: Path) -> Path | None:
        """The folder of a removed skill with its name or its text. None for a new skill."""
        text = (skill / ENTRY_POINT).read_bytes()
        likeness = {old: _likeness(self._show(old / ENTRY_POINT), text) for old in self.removed}
        alike = [old for old in likeness if likeness[old] >= _RENAMED]
        return max(alike, key=likeness.__getitem__, default=None)

    def read(self, place: Path, skill: Path) -> Package:
        """As it was committed. `skill` is its name in messages."""
        if not self.changes_in(place) and self._path_of(place) not in self._with_links:
            return read_installed(place)
        with self.copy_of([place], skill) as top:
            copy = top / place.relative_to(self.top)
            try:
                return read_installed(copy, self.then.follower(self._path_of(place)))
            except Refusal as refusal:
                cause = refusal.cause.replace(str(copy), str(skill))
                advice = "Give another --base, or use --against."
                raise Refusal(refusal.code, f"At {self.commit[:10]}, {cause}", advice) from None

    @contextmanager
    def copy_of(self, places: Sequence[Path], name: Path) -> Iterator[Path]:
        """The top of a tree that has only these places, as they were. `name` is for messages."""
        with temporary_folder("base-") as scratch:
            index = scratch / "index"
            own = [":(literal)" + self._path_of(place) for place in places]
            git(self.top, "read-tree", self.commit, index=index)
            listing = ("ls-files", "-z", "--", *(() if self.top in places else own))
            names = git(self.top, *listing, index=index) or b""
            writing = ("checkout-index", "-z", "--stdin", f"--prefix={scratch}/tree/")
            if git(self.top, *_AS_COMMITTED, *writing, given=names, index=index) is None:
                raise self._unreadable(name)
            yield scratch / "tree"

    def touches_suite(self, source: Path) -> bool:
        """Whether a file of the folder, or one beside the file, has changed."""
        place = source.resolve()
        folder = place if place.is_dir() else place.parent
        return folder.is_relative_to(self.top) and bool(self.changes_in(folder))

    def content_of(self, path: Path) -> bytes | None:
        """A file as it was, or empty if it is new. None if this repository has no part in it."""
        if not path.is_relative_to(self.top) or self.is_ignored(path):
            return None
        return self._show(path)

    def ignored_in(self, skill: Path) -> list[str]:
        listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard")
        return names_in(git(skill, *listing)) if skill.is_dir() else []

    def _path_of(self, place: Path) -> str:
        return place.relative_to(self.top).as_posix()

    def _show(self, path: Path) -> bytes:
        return git(self.top, "show", f"{self.commit}:{self._path_of(path)}") or b""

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
    names = {name_in(old), name_in(new)}
    if len(names) == 1 and None not in names:
        return 2
    before, now = ([x for x in text.splitlines() if x.strip(b"- ")] for text in (old, new))
    return SequenceMatcher(None, before, now).quick_ratio()
