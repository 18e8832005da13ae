"""What git says of a working tree, and a repository for a copy of one."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from skillratchet.contracts.errors import Refusal
from skillratchet.formats.text import as_text, lines_of
from skillratchet.release.verify.trivial import Change
from skillratchet.skill.git import git, git_line, names_in
from skillratchet.skill.tree import ENTRY_POINT

_BASES = ("origin/HEAD", "main", "master", "HEAD")


def changes(root: Path, base: str | None, wanted: Callable[[str], bool]) -> list[Change] | None:
    """The working tree, new files included, against where it branched from `base`."""
    starts = (
        git_line(root, "merge-base", "--end-of-options", name, "HEAD")
        for name in ([base] if base else _BASES)
    )
    if (start := next(filter(None, starts), None)) is None:
        if base:
            raise Refusal("usage_error", f"--base {base} is no commit that {root} branched from.")
        return None
    diff = ("diff", "--no-renames", "--no-ext-diff", "--no-textconv", "--relative", "-z")
    if (listed := git(root, *diff, "--numstat", start, "--")) is None:
        return None
    raw = names_in(git(root, *diff, "--raw", start, "--"))
    edited = {
        path
        for meta, path in zip(raw[::2], raw[1::2], strict=True)
        if meta[1:7] == meta[8:14] != "120000"
    }
    found = []
    for added, deleted, path in (row.split("\t", 2) for row in names_in(listed)):
        if not wanted(path):
            continue
        before = after = None
        if path in edited and added != "-":
            before = as_text(git(root, "show", f"{start}:./{path}") or b"")
            after = as_text((root / path).read_bytes())
        lines = 0 if added == "-" else int(added) + int(deleted)
        in_skill = any((root / folder / ENTRY_POINT).is_file() for folder in Path(path).parents)
        if lines or before is None:
            found.append(Change(path, lines, before, after, in_skill))
    for path in filter(
        wanted, names_in(git(root, "ls-files", "--others", "--exclude-standard", "-z"))
    ):
        text = as_text((root / path).read_bytes()) if (root / path).is_file() else None
        found.append(Change(path, len(lines_of(text or "")), None, None, False))
    return found


def repository_for(root: Path, folder: Path) -> Path:
    """Gives `folder` its own repository, with `root`'s history and index. Returns `root`'s place.

    It borrows the objects and has no remote, so nothing done in it reaches the real one.
    """
    top, prefix = (
        git_line(root, "rev-parse", flag) for flag in ("--show-toplevel", "--show-prefix")
    )
    place = folder / ".git"
    if (
        top is None
        or git(root, "clone", "--quiet", "--mirror", "--shared", top, str(place)) is None
    ):
        return folder
    git(place, "config", "--remove-section", "remote.origin")
    # Copying keeps a file's size and time but not its inode, so git must look only at those.
    settings = ["core.bare\nfalse", "core.checkStat\nminimal", "core.trustctime\nfalse"]
    carried = r"^(submodule\..*\.(url|active)|core\.(autocrlf|filemode|ignorecase))$"
    for setting in (
        *settings,
        *names_in(git(root, "config", "--local", "-z", "--get-regexp", carried)),
    ):
        git(place, "config", *setting.split("\n", 1))
    index, exclude = (
        root / (git_line(root, "rev-parse", "--git-path", name) or "")
        for name in ("index", "info/exclude")
    )
    sources = {place / file.name: file for file in (index, *index.parent.glob("sharedindex.*"))}
    sources[place / "info/exclude"] = exclude
    for parent in Path(prefix or "").parents:
        sources |= {
            folder / parent / n: Path(top, parent, n) for n in (".gitignore", ".gitattributes")
        }
    for target, source in sources.items():
        if source.is_file():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source, target)
    if prefix:
        absent = [n for n in names_in(git(folder, "ls-files", "-z")) if not n.startswith(prefix)]
        given = b"".join(os.fsencode(name) + b"\0" for name in absent)
        git(folder, "update-index", "--skip-worktree", "-z", "--stdin", given=given)
    return folder / (prefix or "")
