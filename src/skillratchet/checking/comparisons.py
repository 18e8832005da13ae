"""Which skills a check runs, and what each is set against."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import Path, PurePosixPath

from skillratchet.agents.named import NamedAgent
from skillratchet.base.canonical import well_formed
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import clip, join_truncated
from skillratchet.cases.readers.case_files import own_case_files
from skillratchet.contracts.checks import SkipReason
from skillratchet.skill.folder import read_credentials, read_installed
from skillratchet.skill.frontmatter import declared_name
from skillratchet.skill.git import git, git_line, names_in
from skillratchet.skill.tree import ENTRY_POINT, File, Package
from skillratchet.trials.attachments import installed_name
from skillratchet.trials.jobs import temporary_folder
from skillratchet.workspace import ledger

_NOT_SEARCHED = frozenset({".git", ".venv", "venv", "node_modules", "__pycache__"})

_RENAMED = 0.5
"""The likeness from which git, too, takes a file for a renamed one."""
_LINK_MODE = "120000"
_AS_COMMITTED = ("-c", "core.autocrlf=false")

NO_SKILL = "no skill"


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
        likeness = {old: _likeness(self._show(old / ENTRY_POINT), text) for old in self.removed}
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
        return self._show(path)

    def ignored_in(self, skill: Path) -> list[str]:
        listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard")
        return names_in(git(skill, *listing))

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
    names = {declared_name(Package.of({ENTRY_POINT: File(text)})) for text in (old, new)}
    if len(names) == 1 and None not in names:
        return 2
    before, now = ([x for x in text.splitlines() if x.strip(b"- ")] for text in (old, new))
    return SequenceMatcher(None, before, now).quick_ratio()


@dataclass(frozen=True)
class Side:
    name: str
    files: dict[str, File] = field(default_factory=dict)
    """All of them, its cases too. None for no skill."""
    folder: Path | None = None

    @staticmethod
    def of(folder: Path) -> "Side":
        package = read_installed(folder)
        name = installed_name(package, well_formed(folder.resolve().name))
        return Side(name, package.files(), folder)


@dataclass(frozen=True, kw_only=True)
class Comparison:
    folder: Path
    candidate: Side
    parent: Side
    against: str
    """The parent, in words."""
    parent_agent: NamedAgent | None = None
    only_if_changed: bool = False
    base: BaseCommit | None = None


@dataclass(frozen=True)
class Unchecked:
    """A skill that is not run. `refusal` says why, if it should have been."""

    folder: Path
    reason: SkipReason
    refusal: Refusal | None = None
    breakage: Sequence[Notice] = ()
    """What the change broke, and what it may have."""

    @property
    def path(self) -> str:
        return well_formed(str(self.folder))


Found = Comparison | Unchecked


def for_each(skills: Iterable[Path], compare: Callable[[Path], Found | None]) -> Iterator[Found]:
    """One skill's fault is kept to that skill."""
    for folder in skills:
        try:
            yield from filter(None, [compare(folder)])
        except Refusal as refusal:
            yield Unchecked(folder, "faulty", refusal)


def against_folder(paths: Sequence[Path], other: Path) -> Iterator[Found]:
    """`other` is one skill, or holds several, which are matched by name."""
    if not other.exists():
        raise Refusal(
            "file_not_found",
            f"--against {other} does not exist. Give a skill's folder or `none`; a git ref goes in "
            "--base.",
        )
    others, named = _skills_in([other]), [path.resolve() for path in paths]
    copies = {folder.resolve() for folder in others}.difference(named)
    skills = _skills_in(paths)
    skills = [folder for folder in skills if folder.resolve() not in copies] or skills
    names = {folder: name_of(folder) for folder in others}

    def partner(folder: Path) -> Path | None:
        name = name_of(folder)
        found = [place for place in others if names[place] == name or len(skills + others) == 2]
        if len(found) > 1 or (not found and is_skill(other)):
            listed = join_truncated(found or skills)
            raise Refusal(
                "usage_error", f"It is not clear which skills to pair ({listed}). Give one of each."
            )
        return next(iter(found), None)

    def compare(folder: Path) -> Comparison:
        candidate, found = Side.of(folder), partners[folder]
        parent = Side(candidate.name)
        if found:  # a copy often lacks the skill's `.env`, and would fail for that alone
            copy = Side.of(found)
            parent = Side(copy.name, read_credentials(folder) | copy.files)
        return Comparison(
            folder=folder,
            candidate=candidate,
            parent=parent,
            against=str(found) if found else f"{NO_SKILL}, as {other} has none of that name",
            only_if_changed=len(skills) > 1,
        )

    partners = {folder: partner(folder) for folder in skills}
    return for_each(skills, compare)


def against_nothing(paths: Sequence[Path]) -> Iterator[Found]:
    def compare(folder: Path) -> Comparison:
        side = Side.of(folder)
        return Comparison(folder=folder, candidate=side, parent=Side(side.name), against=NO_SKILL)

    return for_each(_skills_in(paths), compare)


def against_agent(paths: Sequence[Path], agent: NamedAgent) -> Iterator[Found]:
    def compare(folder: Path) -> Comparison:
        side, against = Side.of(folder), f"the same skill under {agent.name}"
        return Comparison(
            folder=folder, candidate=side, parent=side, against=against, parent_agent=agent
        )

    return for_each(_skills_in(paths), compare)


def name_of(folder: Path) -> str:
    """From its SKILL.md alone, so that a fault in another file does not matter."""
    package = Package.of({ENTRY_POINT: File((folder / ENTRY_POINT).read_bytes())})
    return installed_name(package, well_formed(folder.resolve().name))


def _skills_in(paths: Sequence[Path]) -> list[Path]:
    if skills := find_skills(paths):
        return skills
    raise no_skills(paths)


def no_skills(paths: Sequence[Path]) -> Refusal:
    return Refusal(
        "invalid_skill_root",
        f"There is no SKILL.md in or under {join_truncated(paths)}. Give a skill's folder, or one "
        "that holds skills.",
    )


def changed_since(paths: Sequence[Path], ref: str) -> Iterator[Found]:
    """Each skill against what it was at a commit. A new one is set against no skill."""
    changes = _Changes(ref, named=[path.resolve() for path in paths])
    # A path that the change deleted stands for the skill that it was in, if that is still there.
    deleted = [path for path in paths if not path.exists() and changes.had(path)]
    present = [path for path in paths if path not in deleted]
    skills = find_skills([*present, *(skill for path in deleted for skill in skill_around(path))])
    for path in present:
        changes.base_of(path)
    found = list(for_each(skills, changes.compare))
    found += changes.removed()
    if skills and not found:
        raise Refusal(
            "usage_error",
            f"git ignores {join_truncated(skills)}, so --base has nothing to compare with. Use "
            "--against DIR or --against none.",
        )
    if not found and not deleted:
        raise no_skills(paths)
    return iter(found)


@dataclass
class _Changes:
    ref: str
    named: list[Path]
    bases: dict[Path, BaseCommit] = field(default_factory=dict)
    """By the top of each repository. One inside another has its own history."""
    moved: set[Path] = field(default_factory=set)

    def base_of(self, path: Path) -> BaseCommit:
        folder = next(place for place in (path, *path.parents) if place.is_dir())
        above = (folder.resolve(), *folder.resolve().parents)
        top = next((place for place in above if (place / ".git").exists()), above[0])
        if top not in self.bases:
            self.bases[top] = BaseCommit.of(folder, self.ref)
        return self.bases[top]

    def had(self, path: Path) -> bool:
        return self.base_of(path).had(path.resolve())

    def compare(self, folder: Path) -> Found | None:
        place = folder.resolve()
        if place not in self.named and self._is_ignored(folder):
            return None
        base = self.base_of(folder)
        changed = base.changes_in(place) if place in base.skills else None
        if changed == set() and not base.lost_a_target(place):
            return Unchecked(folder, "unchanged")
        candidate = Side.of(folder)
        new_skill = Comparison(
            folder=folder,
            candidate=candidate,
            parent=Side(candidate.name),
            against=f"{NO_SKILL}, as it is new since {self.ref}",
            only_if_changed=True,
            base=base,
        )
        if (earlier := base.earlier_place(place)) is None:
            return new_skill
        self.moved.add(earlier)
        package, now = base.read(earlier, folder), candidate.files
        # What git sees as no part of the change is on both sides as it is on the disk.
        files = {path: now[path] for path in base.ignored_in(folder) if path in now}
        for path, file in package.files().items():
            is_same = path in now and path not in (changed or ()) and _is_alike(file, now[path])
            files[path] = now[path] if is_same else file
        short = base.commit[:10]
        against = short if self.ref.startswith(short[:7]) else f"{self.ref} ({short})"
        if earlier != place:
            against += f", where it was {os.path.relpath(earlier)}"
        parent = Side(installed_name(package, candidate.name), files)
        return replace(new_skill, parent=parent, against=against)

    def removed(self) -> list[Unchecked]:
        return [
            _removed(old, base)
            for base in self.bases.values()
            for old in base.removed
            if old not in self.moved and not any(map(is_skill, old.parents))
            if any(old.is_relative_to(path) or path.is_relative_to(old) for path in self.named)
        ]

    def _is_ignored(self, folder: Path) -> bool:
        """By a repository that was named, though it may be another's clone or a link to one."""
        place = folder.parent.resolve() / folder.name if folder.is_symlink() else folder.resolve()
        return any(
            base.is_ignored(place if folder.is_symlink() else place / ENTRY_POINT)
            for base in self.bases.values()
            if place.is_relative_to(base.top) and place not in base.skills
        )


def _removed(place: Path, base: BaseCommit) -> Unchecked:
    """A skill that leaves its cases or a misnamed SKILL.md behind was not removed on purpose."""
    folder = Path(os.path.relpath(place))
    misnamed = [path for path in place.glob("*") if path.stem.casefold() in ("skill", "skills")]
    left = (path for path in (*misnamed, *own_case_files(place)) if path.is_file())
    if (kept := next((path for path in left if not base.is_ignored(path)), None)) is None:
        return Unchecked(folder, "removed")
    message = (
        f"{folder} has lost its {ENTRY_POINT}, so no client will load it, but still holds "
        f"{kept.relative_to(place)}. Put {ENTRY_POINT} back, or remove the rest."
    )
    return Unchecked(folder, "faulty", Refusal("invalid_skill_root", message))


def _is_alike(one: File, other: File) -> bool:
    return one.content.replace(b"\r\n", b"\n") == other.content.replace(b"\r\n", b"\n")


def find_skills(paths: Iterable[Path]) -> list[Path]:
    """Each skill once, however many links lead to it. A path inside a skill means that skill."""
    found: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise Refusal("file_not_found", f"{path} does not exist. Give a skill's folder.")
        is_data = "evals" in path.resolve().parts and not is_skill(path)
        for skill in (is_data and skill_around(path)) or list(_under(path)) or skill_around(path):
            if skill.resolve() not in found or skill.resolve() == skill.absolute():
                found[skill.resolve()] = skill
    return sorted(found.values())


def is_skill(folder: Path) -> bool:
    return os.path.isfile(folder / ENTRY_POINT)


def _under(path: Path) -> Iterator[Path]:
    """A skill inside a skill is one of its files. Workspaces hold only copies."""
    for name, folders, files in os.walk(path):
        folder = Path(name)
        if is_skill(folder):
            yield folder
        if is_skill(folder) or ledger.FILE in files or _is_skill_creators(folder):
            folders.clear()
        folders[:] = [n for n in folders if n not in _NOT_SEARCHED and not _is_worktree(folder / n)]
        for link in filter(Path.is_symlink, (folder / each for each in folders)):
            inside = link.glob("*") if link.name == "skills" else ()
            yield from filter(is_skill, (link, *inside))


def _is_worktree(folder: Path) -> bool:
    """Another checkout that lies inside a repository, as those in `.claude/worktrees` do."""
    if not os.path.isfile(mark := folder / ".git") or b"/worktrees/" not in mark.read_bytes():
        return False
    is_submodule = b"/modules/" in mark.read_bytes().rpartition(b"/worktrees/")[2]
    return not is_submodule and any((up / ".git").exists() for up in folder.absolute().parents)


def _is_skill_creators(folder: Path) -> bool:
    """skill-creator keeps snapshots of the skill `x` in `x-workspace`, beside it."""
    skill = folder.name.removesuffix("-workspace")
    return skill != folder.name and is_skill(folder.parent / skill)


def skill_around(path: Path) -> list[Path]:
    above = [folder for folder in Path(os.path.abspath(path)).parents if is_skill(folder)][:1]
    return above if path.is_absolute() else [Path(os.path.relpath(folder)) for folder in above]
