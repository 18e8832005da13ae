"""Crash-safe writes, file locks, and the user's cache folder.

A write that uses a `scratch` folder is built there and renamed into place, so it happens whole or
not at all.
"""

import os
import shutil
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from skillratchet.base import limits
from skillratchet.base.errors import Refusal
from skillratchet.skill.tree import File, Link, Package, places_down_to

_BINARY = getattr(os, "O_BINARY", 0)


def write_file(path: Path, data: bytes) -> None:
    """Write a whole file, which is on the disk when this returns."""
    place_file(path, data, path.parent)
    sync_folders([path.parent])


def place_file(path: Path, data: bytes, scratch: Path, mode: int = 0o666) -> None:
    """Put a whole file in place by rename. The caller syncs its folder."""
    temporary = _scratch_name(scratch, path.name[:40])
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _create(temporary, data, mode)
        os.replace(temporary, path)
    except OSError:
        remove(temporary)
        raise


def append(path: Path, data: bytes, keep: int) -> None:
    """Cut `path` to `keep` bytes and add `data`. A failed write is taken back."""
    with _opened(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND) as descriptor:
        try:
            os.ftruncate(descriptor, keep)
            _write_all(descriptor, data)
            if keep == 0:
                sync_folders([path.parent])
        except OSError:
            os.ftruncate(descriptor, keep)
            raise


def place_tree(
    target: Path,
    package: Package,
    scratch: Path,
    *,
    read_only: bool,
    twins: Mapping[str, str] | None = None,
) -> None:
    """Build a folder aside and rename it to `target`, which must be absent or empty.

    `twins` names files that hold the same already. They are linked, where the disk allows it.
    A read-only folder has plain files in place of symbolic links, so that it survives a zip.
    """
    temporary = _scratch_name(scratch, target.name[:40])
    try:
        folders, made = {temporary}, {""}
        temporary.mkdir(parents=True)
        links = set() if read_only else _make_links(temporary, package)
        for name in links:
            folders.update((temporary / name).parents[: name.count("/")])
        for name, entry in package.entries.items():
            if links and links.intersection(places_down_to(name)):
                continue
            if (parent := name.rpartition("/")[0]) not in made:
                made.add(parent)
                (temporary / parent).mkdir(parents=True, exist_ok=True)
                folders.update((temporary / name).parents[: name.count("/")])
            if not (twins and name in twins and _try_hard_link(twins[name], f"{temporary}/{name}")):
                mode = (0o777 if entry.executable else 0o666) & (0o555 if read_only else 0o777)
                _create(temporary / name, package.content(name), mode)
        sync_folders(folders)
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.is_dir():
            target.rmdir()
        os.rename(temporary, target)
        sync_folders([target.parent])
    finally:
        remove(temporary)


def replace_tree(
    path: Path, package: Package | None, scratch: Path, twins: Mapping[str, str] | None = None
) -> None:
    """Swap in a fresh copy by rename, or take the copy away."""
    fresh, old = _scratch_name(scratch), _scratch_name(scratch)
    scratch.mkdir(exist_ok=True)
    if package is not None:
        place_tree(fresh, package, scratch, read_only=True, twins=twins)
    if os.path.lexists(path):
        os.rename(path, old)
    if package is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        os.rename(fresh, path)
    remove(old)


def sync_folders(folders: Iterable[Path]) -> None:
    if os.name == "posix":
        for folder in sorted(set(folders)):
            with _opened(folder, os.O_RDONLY) as descriptor:
                os.fsync(descriptor)


def require_room(folder: Path, size: int) -> None:
    """Raises OSError unless a file of this size can be written in `folder` now."""
    trial = _scratch_name(folder)
    try:
        _create(trial, os.urandom(size), 0o600)  # zeros may take no room
    except OSError as error:
        error.filename = str(folder)
        raise
    finally:
        remove(trial)


def remove(path: Path) -> None:
    """Remove scratch material. What cannot be removed is harmless, and is left."""
    with suppress(OSError):
        if path.is_dir() and not path.is_symlink():
            if os.name == "nt":
                for file in path.rglob("*"):
                    file.chmod(stat.S_IWRITE)
            shutil.rmtree(path)
        else:
            path.unlink()


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Admit one writer at a time, by an OS lock that dies with its process."""
    from filelock import FileLock, Timeout

    timeout = limits.LOCK_WAIT_S if wait else 0
    lock = FileLock(path, timeout=timeout, fallback_to_soft=False, preserve_lock_file=True)
    try:
        lock.acquire(poll_interval=0.02)
    except Timeout:
        raise Refusal(
            "workspace_busy",
            f"Another command holds {path}. Run this one again when that one ends; the lock goes "
            "with its process.",
        ) from None
    try:
        yield
    finally:
        lock.release()


def locked_beside(path: Path) -> AbstractContextManager[None]:
    """The lock of a file that lies outside any workspace."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return locked(path.with_name(f".{path.name}.lock"))


def cache_root() -> Path:
    """The cache for calls that belong to no workspace. Trials and proposers never see it."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "skillratchet"


def make_private(folder: Path) -> None:
    """Create a folder that only its owner can enter, or close one that is there."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder.stat().st_mode & 0o077:
        folder.chmod(0o700)


def put_file(folder: Path, name: str, file: File) -> None:
    """Write over whatever an agent left there, and never through a link that it made."""
    path = cleared_place(folder, name)
    path.write_bytes(file.content)
    path.chmod(0o755 if file.executable else 0o644)


def cleared_place(folder: Path, name: str) -> Path:
    """The place for `name`, with real folders above it and nothing at it."""
    *folders, last = name.rstrip("/").split("/")
    if {"", ".", ".."} & {*folders, last}:
        raise ValueError(f"{name!r} is not a path inside the trial's folder")
    for part in folders:
        folder /= part
        if folder.is_symlink() or not folder.is_dir():
            folder.unlink(missing_ok=True)
            folder.mkdir()
    if (path := folder / last).is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    return path


def _scratch_name(folder: Path, stem: str = "") -> Path:
    return folder / f".{stem}.{os.urandom(6).hex()}.tmp"


@contextmanager
def _opened(path: Path, flags: int, mode: int = 0o666) -> Iterator[int]:
    descriptor = os.open(path, flags | _BINARY, mode)
    try:
        yield descriptor
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
    finally:
        os.close(descriptor)


def _write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]
    os.fsync(descriptor)


def _create(path: Path, data: bytes, mode: int) -> None:
    with _opened(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode) as descriptor:
        _write_all(descriptor, data)


def _try_hard_link(source: str, place: str) -> bool:
    try:
        os.link(source, place)
    except OSError:
        return False
    return True


def _make_links(root: Path, package: Package) -> set[str]:
    """Make the package's symbolic links, and return those that this disk allowed."""
    # With every folder made first, no link can be made through another.
    for name in package.links:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
    made = set()
    for name, target in package.links.items():
        with suppress(OSError):
            text = Path(Link(target).text_at(name))
            (root / name).symlink_to(text, target_is_directory=target not in package.entries)
            made.add(name)
    return made
