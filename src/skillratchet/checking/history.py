"""The skills of a git repository as they were at `--base`. The repository is only read."""

import os
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from skillratchet.contracts.errors import Refusal, clip
from skillratchet.evaluation.jobs import temporary_folder
from skillratchet.skill.folder import read_skill
from skillratchet.skill.frontmatter import declared_name
from skillratchet.skill.tree import ENTRY_POINT, File, Package
from skillratchet.workspace.git import git, git_line, names_in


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
        named = git_line(folder, "rev-parse", "--verify", "--end-of-options", ref + "^{commit}")
        if named is None or named.startswith("^"):
            raise Refusal(
                "usage_error",
                f"--base {clip(ref)!r} is no branch, tag or commit in {top}. Check the name with "
                "`git branch --all`, or fetch it first.",
            )
        return BaseCommit(Path(top), git_line(folder, "merge-base", named, "HEAD") or named)

    @cached_property
    def skills(self) -> list[Path]:
        """Where the folders that held a skill were."""
        listed = names_in(git(self.top, "ls-tree", "-r", "-z", "--name-only", self.commit))
        paths = map(PurePosixPath, listed)
        return [self.top / path.parent for path in paths if path.name == ENTRY_POINT]

    @cached_property
    def removed(self) -> list[Path]:
        return [skill for skill in self.skills if not os.path.lexists(skill / ENTRY_POINT)]

    def has_changed(self, skill: Path) -> bool:
        """In a commit since, or in the working tree. Files that git ignores do not count."""
        edited = git(skill, "diff", "--no-ext-diff", "--name-only", self.commit, "--", ".")
        return edited != b"" or bool(git(skill, "ls-files", "--others", "--exclude-standard"))

    def is_ignored(self, skill: Path) -> bool:
        return git(skill, "check-ignore", "--quiet", ENTRY_POINT) is not None

    def earlier_place(self, skill: Path, name: str | None) -> Path | None:
        """Its own folder, or that of a removed skill with its name. None for a new skill."""
        if skill in self.skills:
            return skill
        return next((old for old in self.removed if name and self._name_of(old) == name), None)

    def read(self, place: Path, skill: Path) -> Package:
        """As a checkout gives it. `skill` is its name in messages."""
        with temporary_folder("base-") as scratch:
            index, copy = scratch / "index", scratch / "tree" / place.relative_to(self.top)
            own = (":(literal)" + self._path_of(place),) if place != self.top else ()
            git(self.top, "read-tree", self.commit, index=index)
            names = git(self.top, "ls-files", "-z", "--", *own, index=index) or b""
            writing = ("checkout-index", "-z", "--stdin", f"--prefix={scratch}/tree/")
            if git(self.top, *writing, given=names, index=index) is None:
                raise Refusal(
                    "io_error",
                    f"git could not check {skill} out at {self.commit[:10]}. Fetch that commit "
                    "whole, or use --against DIR.",
                )
            try:
                return read_skill(copy)
            except Refusal as refusal:
                message = refusal.message.replace(str(copy), str(skill))
                raise Refusal(refusal.code, f"At {self.commit[:10]}, {message}") from None

    def ignored_in(self, skill: Path) -> list[str]:
        listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard")
        return names_in(git(skill, *listing))

    def _path_of(self, place: Path) -> str:
        return place.relative_to(self.top).as_posix()

    def _name_of(self, place: Path) -> str | None:
        text = git(self.top, "show", f"{self.commit}:{self._path_of(place / ENTRY_POINT)}")
        return declared_name(Package.of({ENTRY_POINT: File(text or b"")}))
