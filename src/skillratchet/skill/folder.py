"""Reading a skill, or any other target, from the disk, refusing what a package cannot hold."""

import errno
import os
import stat
import unicodedata
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping
from pathlib import Path

from skillratchet.base import limits
from skillratchet.base.canonical import well_formed
from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import clip
from skillratchet.base.text import check_size, read_bytes
from skillratchet.skill.credentials import credentials_in, with_credentials_of, without
from skillratchet.skill.links import linked
from skillratchet.skill.target import (
    PLUGIN_MANIFEST,
    TargetKind,
    is_instructions,
    is_within,
    kind_of,
    skill_folders,
)
from skillratchet.skill.tree import ENTRY_POINT, File, Link, Package

LEFT_OUT = frozenset({".git", ".venv", "__pycache__", "node_modules", ".DS_Store", "Thumbs.db"})
_OPEN = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
_NAME_BYTES, _PATH_BYTES = 255, 512
_NOUNS = {"skills": "folder of skills", "plugin": "plug-in", "instructions": "instructions"}

FollowLink = Callable[[str], Mapping[str, File]]
"""From the path of a link that leaves a folder, to the files that it stands for."""


def is_target(path: Path) -> bool:
    """Whether it is a skill, a plug-in, a folder of skills or a file of instructions."""
    if not path.is_dir():
        return is_instructions(path.name) and path.is_file()
    own = (path / ENTRY_POINT, path / PLUGIN_MANIFEST)
    return any(map(os.path.isfile, (*own, *path.glob(f"*/{ENTRY_POINT}"))))


def read_skill(root: Path, recorded: Container[str] = ()) -> Package:
    """The skill as a version holds it, which is without its credential files.

    Release 0.1.0 stored those too, so they stay if the whole has a `recorded` fingerprint.
    """
    whole, private = _read_whole(root)
    return whole if private and whole.fingerprint() in recorded else without(whole, private)


def read_edit(edited: Path | Package, parent: Package, private: Iterable[str]) -> Package:
    """An edited copy of `parent`, whose credential files are no part of the edit.

    `private` names the live skill's, since git may not ignore them where the copy lies.
    """
    if isinstance(edited, Package):
        return with_credentials_of(parent, edited, private)
    whole, own = _read_whole(edited, kind=kind_of(parent.entries))
    return with_credentials_of(parent, whole, {*private, *own})


def read_copy_of(kind: TargetKind, copy: Path) -> Package:
    """A proposer's edited copy of a target of this kind, without any credential files."""
    return without(*_read_whole(copy, kind=kind))


def read_installed(root: Path, follow: FollowLink | None = None) -> Package:
    """The skill with its credential files, as a trial needs it. The result must never be stored."""
    return _read_whole(root, follow)[0]


def read_credentials(root: Path, follow: FollowLink | None = None) -> dict[str, File]:
    """The files that `read_skill` leaves out."""
    whole, private = _read_whole(root, follow)
    return {path: file for path, file in whole.files().items() if path in private}


def read_folder(root: Path, follow: FollowLink | None = None) -> Package:
    """The files and links under `root`, which need not be a skill."""
    if not root.is_dir():
        what = "is a file" if root.exists() else "does not exist"
        raise Refusal(
            "invalid_skill_root",
            f"{root} {what}.",
            f"Give the folder that holds {ENTRY_POINT}.",
            path=str(root),
        )
    found, size = [], 0
    for path, entry in _walk(str(root), ""):
        found.append((path, entry))
        size += entry.stat(follow_symlinks=False).st_size
        check_size(size, limits.PACKAGE_BYTES, str(root))
        if len(found) > limits.PACKAGE_FILES:
            raise Refusal(
                "limit_exceeded",
                f"{root} holds more than {limits.PACKAGE_FILES:,} files.",
                "Is it the skill's folder?",
            )
    items: dict[str, File | Link] = {}
    for path, entry in found:
        if not entry.is_symlink():
            items[path] = _read(entry.path)
        elif follow and _leaves(root, path) and (files := follow(path)):
            items |= files
        else:
            items[path] = _link(root, path)
    return linked(items)


def read_regular(place: str, flags: int = 0) -> File | None:
    """The file at `place`, or None if that is not a regular file. A pipe is not waited for."""
    descriptor = os.open(place, _OPEN | flags)
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            return None
        content = os.read(descriptor, status.st_size + 1)
        while len(content) != status.st_size and (more := os.read(descriptor, limits.MIB)):
            content += more
        return File(content, bool(status.st_mode & stat.S_IXUSR))
    finally:
        os.close(descriptor)


def check_length(path: str) -> None:
    """Refuse a new path that might not fit under a workspace or a trial on some disk."""
    encoded = path.encode()
    if len(encoded) > _PATH_BYTES or max(map(len, encoded.split(b"/"))) > _NAME_BYTES:
        raise Refusal(
            "limit_exceeded",
            f"The path {clip(path, 60)} is too long. The limit is {_PATH_BYTES} bytes, and "
            f"{_NAME_BYTES} for each name in it.",
        )


def _read_whole(
    root: Path, follow: FollowLink | None = None, kind: TargetKind | None = None
) -> tuple[Package, set[str]]:
    """All of a target's files, and the paths of the credential files among them.

    An edit must be of its parent's `kind`.
    """
    if is_instructions(root.name) and root.is_file():
        return Package.of({root.name: File(read_bytes(root, "invalid_skill_root"))}), set()
    package = read_folder(root, follow)
    if not _is_whole(package.entries, kind):
        if kind not in (None, "skill"):
            message = f"{root} is not a copy of the {_NOUNS[kind]} that this experiment is on."
            raise Refusal("invalid_skill_root", message, "Check the path.", path=str(root))
        near = [path for path in package.entries if path.casefold().endswith("skill.md")]
        mend = f"It holds {near[0]}; the name and place must match" if near else "Check the path"
        raise Refusal(
            "invalid_skill_root", f"{root} has no {ENTRY_POINT}.", f"{mend}.", path=str(root)
        )
    return package, credentials_in(package, root)


def _is_whole(paths: Collection[str], kind: TargetKind | None) -> bool:
    """A folder that holds one skill and nothing else is likelier a wrong path than a set."""
    if kind == "skill":
        return ENTRY_POINT in paths
    if kind:
        return kind_of(paths) == kind
    own = [folder for folder in skill_folders(paths) if "/" not in folder]
    if kind_of(paths) == "skills":
        return bool(own) and not all(is_within(path, own[0]) for path in paths)
    if kind_of(paths) == "instructions":  # a copy that `checkout` made
        return len(paths) == 1
    return ENTRY_POINT in paths or PLUGIN_MANIFEST in paths


def _leaves(root: Path, path: str) -> bool:
    return not Path(os.path.realpath(root / path)).is_relative_to(root.resolve())


def _walk(folder: str, prefix: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
    if prefix.count("/") > limits.PACKAGE_DEPTH:
        raise Refusal("limit_exceeded", f"{folder} is over {limits.PACKAGE_DEPTH} folders deep.")
    with os.scandir(folder) as listing:
        entries = sorted((e for e in listing if e.name not in LEFT_OUT), key=lambda e: e.name)
    seen: dict[str, str] = {}
    for entry in entries:
        path = prefix + entry.name
        _check_name(entry, path, seen)
        if entry.is_dir(follow_symlinks=False):
            yield from _walk(entry.path, path + "/")
        elif not (entry.is_symlink() or entry.is_file()):
            raise _not_regular(entry.path)
        elif not entry.name.endswith(".pyc"):
            yield path, entry


def _check_name(entry: os.DirEntry[str], path: str, seen: dict[str, str]) -> None:
    try:
        path.encode()
    except UnicodeEncodeError:
        raise Refusal(
            "invalid_skill_root",
            f"The name {os.fsencode(entry.path)!r} is not UTF-8.",
            "Rename it.",
        ) from None
    twin = seen.setdefault(unicodedata.normalize("NFC", entry.name).casefold(), path)
    if twin != path:
        raise Refusal(
            "invalid_skill_root",
            f"{entry.path}: {twin} and {path} differ only in letter case or accent encoding, so "
            "they are one path on macOS and Windows.",
            "Rename one.",
            paths=[twin, path],
        )


def _link(root: Path, path: str) -> Link:
    """Where the link at `path` ends, if that is in the skill. Its target is not opened."""

    def refusal(fault: str, advice: str) -> Refusal:
        message = f"{root / path} is a symbolic link to {os.readlink(root / path)}, which {fault}."
        return Refusal("symlink_not_allowed", well_formed(message), advice, path=path)

    try:
        end = Path(os.path.realpath(root / path, strict=True))
    except OSError as error:
        faults = {errno.ELOOP: "leads round in a loop", errno.ENOENT: "does not exist"}
        fault = faults.get(error.errno or 0, f"cannot be reached ({error.strerror})")
        raise refusal(fault, "Mend the link or remove it.") from None
    if not end.is_relative_to(root.resolve()):
        raise refusal(
            "is outside the skill and so cannot be frozen with it",
            "Give the folder of skills or the plug-in that holds both, or a copy of the skill that "
            "`cp -RL` made.",
        )
    target = end.relative_to(root.resolve())
    if LEFT_OUT.intersection(target.parts) or target.suffix == ".pyc":
        raise refusal("is left out of a skill", "Remove the link, or replace it with a copy.")
    return Link(target.as_posix())


def _read(place: str) -> File:
    # If a file is swapped for a link after the walk, the link is not followed.
    if (file := read_regular(place, getattr(os, "O_NOFOLLOW", 0))) is None:
        raise _not_regular(place)
    return file


def _not_regular(place: str) -> Refusal:
    return Refusal(
        "invalid_skill_root",
        f"{place} is a pipe (FIFO), socket or device.",
        "A skill holds only regular files: remove it.",
        path=place,
    )
