"""A skill's files in memory: their fingerprint and manifest, and what differs between two."""

import hashlib
import json
import posixpath
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cache
from itertools import combinations
from typing import NamedTuple

from skillratchet.base.canonical import canonical, sha256
from skillratchet.base.model import Notice
from skillratchet.contracts.events import Version
from skillratchet.skill.legacy_text import as_text

_EVALS = "evals"
_ALWAYS_FORBIDDEN = f"{_EVALS}/**"
_TOKEN = re.compile(r"(?:\*\*/)+|\*{2,}|\*|\?|\[!?[^\]/]+\]|.", re.DOTALL)

ENTRY_POINT = "SKILL.md"


class Entry(NamedTuple):
    """A file as the manifest lists it."""

    sha256: str
    size: int
    executable: bool


class File(NamedTuple):
    content: bytes
    executable: bool = False


class Link(NamedTuple):
    """A symbolic link to a file or folder of the same skill."""

    target: str
    """A path from the skill's root."""

    def text_at(self, path: str) -> str:
        """What the link holds on a disk, when it lies at `path`."""
        return posixpath.relpath(f"/{self.target}", posixpath.dirname(f"/{path}"))


@dataclass(frozen=True)
class Package:
    """Files by relative POSIX path. `load` gives the content for a hash.

    `entries` is what a reader of the folder sees, so it lists a file again under each link that
    leads to it. `links` gives each link's target, as a path from the skill's root.
    """

    entries: Mapping[str, Entry]
    load: Callable[[str], bytes]
    links: Mapping[str, str] = field(default_factory=dict)

    @staticmethod
    def of(files: Mapping[str, File]) -> "Package":
        entries, contents = {}, {}
        for path in sorted(files):
            content, executable = files[path]
            entries[path] = Entry(sha256(content), len(content), executable)
            contents[entries[path].sha256] = content
        return Package(entries, contents.__getitem__)

    @staticmethod
    def from_manifest(manifest: bytes, load: Callable[[str], bytes]) -> "Package":
        rows = json.loads(manifest)
        files = (row for row in rows if "link" not in row)
        return Package(
            {row["path"]: Entry(row["sha256"], row["size"], row["executable"]) for row in files},
            load,
            {row["path"]: row["link"] for row in rows if "link" in row},
        )

    def content(self, path: str) -> bytes:
        """A file's bytes; none for a file that is not there."""
        return self.load(self.entries[path].sha256) if path in self.entries else b""

    def file(self, path: str) -> File | None:
        entry = self.entries.get(path)
        return None if entry is None else File(self.load(entry.sha256), entry.executable)

    def files(self) -> dict[str, File]:
        return {p: File(self.load(e.sha256), e.executable) for p, e in self.entries.items()}

    def origin(self, path: str) -> str:
        """Where `path` leads once every link on the way is followed."""
        for _ in self.links:
            link = next(filter(self.links.__contains__, places_down_to(path)), None)
            if link is None:
                break
            path = self.links[link] + path.removeprefix(link)
        return path

    def stored_at(self, path: str) -> File | Link | None:
        """What the folder itself holds at `path`. It holds nothing behind a link."""
        if path in self.links:
            return Link(self.links[path])
        return self.file(path) if self.origin(path) == path else None

    def stored(self) -> dict[str, File | Link]:
        """Every file and link that the folder itself holds."""
        paths = (*self.entries, *self.links)
        return {path: item for path in paths if (item := self.stored_at(path))}

    def text(self, path: str) -> str | None:
        """A file's text, or None if it is binary."""
        return as_text(self.content(path))

    @property
    def size(self) -> int:
        return sum(entry.size for entry in self.entries.values())

    def manifest(self) -> bytes:
        files = [{"path": p, **self.entries[p]._asdict()} for p in sorted(self.entries)]
        return canonical(
            [*files, *({"path": p, "link": self.links[p]} for p in sorted(self.links))]
        )

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for path in sorted(self.entries):
            for part in (path.encode(), b"\0", self.content(path), b"\0"):
                digest.update(part)
        return digest.hexdigest()

    def version(self) -> Version:
        return Version(
            fingerprint=self.fingerprint(), manifest=sha256(self.manifest()), bytes=self.size
        )


@dataclass(frozen=True)
class PackageFinding:
    """A problem in a package. Two are equal if they are one problem, wherever it has moved."""

    rule: str
    subject: str
    message: str = field(compare=False)
    advice: str | None = field(default=None, compare=False)
    """What to do about a finding that is only ever a warning. A fault has none."""
    skill: str = ""
    """Its skill's folder, in a package of several."""

    def in_skill(self, folder: str) -> "PackageFinding":
        """For a finding about a SKILL.md, whose message starts with that name."""
        if folder == ".":
            return self
        return replace(self, message=f"{folder}/{self.message}", skill=folder)

    def notice(self, remark: str) -> Notice:
        """`remark` says why a fault blocks nothing this time."""
        message = f"{self.message}. {self.advice or remark}"
        return Notice(code=f"package_{self.rule}", message=message)


def changed_paths(before: Package, after: Package) -> list[str]:
    """Every path that reads differently, through a link or not."""
    paths = before.entries.keys() | after.entries.keys()
    return sorted(path for path in paths if before.entries.get(path) != after.entries.get(path))


def edited_paths(before: Package, after: Package) -> list[str]:
    """The files that changed, and the paths that a link newly leads from.

    A path that only shows another file's change, through a link that was there, is not among them.
    """
    behind_links = {
        path for path in {*before.entries, *after.entries} if after.origin(path) != path
    }
    relinked = {path for path in behind_links if before.origin(path) != after.origin(path)}
    return sorted({*changed_paths(before, after)} - behind_links | relinked)


def changed_on_disk(before: Package, after: Package) -> list[str]:
    """The paths at which the two folders hold another file or link, as git would list them."""
    links = {path for path, _ in before.links.items() ^ after.links.items()}
    behind = {p for p in (*before.entries, *after.entries) if links.intersection(places_down_to(p))}
    paths = sorted({*changed_paths(before, after), *links, *behind})
    return [path for path in paths if before.stored_at(path) != after.stored_at(path)]


@cache
def _compiled(pattern: str, flags: int = 0) -> re.Pattern[str]:
    if pattern.endswith("/"):
        pattern += "**"
    return re.compile("".join(map(_translate, _TOKEN.findall(pattern))), flags | re.DOTALL)


def _translate(token: str) -> str:
    if token.startswith("**"):
        return "(?:.*/)?" if token.endswith("/") else ".*"
    if len(token) > 2:
        members = re.sub(r"[^\w-]", lambda m: "\\" + m[0], token[1:-1].removeprefix("!"))
        group = f"[^/{members}]" if token[1] == "!" else f"[{members}]"
        try:
            return f"(?:{re.compile(group).pattern}|{re.escape(token)})"
        except re.error:
            return re.escape(token)
    return {"*": "[^/]*", "?": "[^/]"}.get(token, re.escape(token))


def places_down_to(path: str) -> list[str]:
    """The folders above `path`, outermost first, and then `path` itself."""
    parts = path.split("/")
    return ["/".join(parts[:depth]) for depth in range(1, len(parts) + 1)]


def is_allowed(path: str, patterns: Iterable[str]) -> bool:
    """Whether one of the patterns matches the whole path.

    A pattern is anchored at the skill's root, `*` stays in a folder, and `**` crosses folders.
    """
    return any(_compiled(pattern).fullmatch(path) for pattern in patterns)


def is_evaluation_data(path: str) -> bool:
    return forbidden_by(path, ()) is not None


def forbidden_by(path: str, patterns: Iterable[str]) -> str | None:
    """The pattern that covers `path` or a folder above it, in any letter case."""
    places = places_down_to(path)
    for pattern in (_ALWAYS_FORBIDDEN, *patterns):
        if any(map(_compiled(pattern, re.IGNORECASE).fullmatch, places)):
            return pattern
    return None


def forbidden_at_any_depth_by(path: str, patterns: Iterable[str]) -> str | None:
    """Like `forbidden_by`, but in the widest sense, so that a doubt counts for protection.

    A match may start in any folder, and `*` may cross folders.
    """
    parts = path.split("/")
    stretches = [parts[start:end] for start, end in combinations(range(len(parts) + 1), 2)]
    for pattern in (_ALWAYS_FORBIDDEN, _EVALS, *patterns):
        if any(_could_mean(pattern, stretch) for stretch in stretches):
            return pattern
    return None


def _could_mean(pattern: str, names: list[str]) -> bool:
    """Whether `pattern` matches by our rules, as one shell pattern, or one name at a time."""
    path = "/".join(names)
    steps = [step for step in pattern.split("/") if step not in ("", ".")]
    return bool(
        _compiled(pattern, re.IGNORECASE).fullmatch(path)
        or _shell_match(path, pattern)
        or (len(steps) == len(names) and all(map(_shell_match, names, steps)))
    )


def _shell_match(text: str, pattern: str) -> bool:
    # Both are tried, because `[!a]` matches `A` only as it is written.
    return fnmatchcase(text, pattern) or fnmatchcase(text.lower(), pattern.lower())
