"""The change between two versions, file by file."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from skillratchet.contracts.errors import clip
from skillratchet.contracts.events import Version
from skillratchet.formats.shell import command
from skillratchet.skill.patch import file_patches
from skillratchet.workspace.handle import Workspace

LineKind = Literal["add", "del", "hunk", "same"]
_KINDS: dict[str, LineKind] = {"+": "add", "-": "del", "@": "hunk", "\\": "hunk"}
_LEAST_LINE = 20
_NOTES = {
    "new file mode": "new",
    "deleted file mode": "deleted",
    "new mode": "mode changed",
    "GIT binary patch": "binary",
}


@dataclass(frozen=True, kw_only=True)
class FileDiff:
    path: str
    size: str
    """For example, "new, +12 -0"."""
    lines: list[tuple[LineKind, str]]
    """From the first hunk on, so a line that starts with `---` is the file's own."""
    is_cut: bool = False

    def within(self, lines: int, characters: int) -> "FileDiff":
        kept = []
        for kind, line in self.lines[:lines]:
            if characters <= 0:
                break
            kept.append((kind, clip(line, max(characters, _LEAST_LINE))))
            characters -= len(line) + 1
        return replace(self, lines=kept, is_cut=kept != self.lines)


@dataclass(frozen=True)
class Diff:
    files: list[FileDiff]
    command: str
    """It prints the whole patch."""

    @property
    def is_cut(self) -> bool:
        return any(file.is_cut for file in self.files)

    def within(self, lines: int, characters: int) -> "Diff":
        """Every file stays listed. Short ones are whole, and long ones share what room is left."""
        kept = {}
        by_size = sorted(enumerate(self.files), key=lambda each: len(each[1].lines))
        for done, (position, file) in enumerate(by_size):
            left = len(by_size) - done
            kept[position] = cut = file.within(lines // left, characters // left)
            lines -= len(cut.lines)
            characters -= sum(len(line) + 1 for _, line in cut.lines)
        return replace(self, files=[kept[position] for position in sorted(kept)])


def diff_between(workspace: Workspace, path: Path, old: Version, new: Version) -> Diff:
    patches = file_patches(workspace.package(old), workspace.package(new))
    names = (_name(workspace, version) for version in (old, new))
    return Diff(
        [file_diff(*each) for each in patches],
        command("diff", *names, "--workspace", path, "--format", "text"),
    )


def _name(workspace: Workspace, version: Version) -> str:
    """One that still means this version after the best or the draft has moved on."""
    name = workspace.state.name_of(version)
    is_lasting = name != "draft" and (name != "baseline" or version == workspace.state.baseline)
    return name if is_lasting else version.fingerprint[:12]


def file_diff(path: str, patch: str) -> FileDiff:
    header, found, body = patch.partition("\n@@ ")
    said = header.split("\n")
    notes = [note for start, note in _NOTES.items() if any(s.startswith(start) for s in said)]
    lines = list(_lines(f"@@ {body}")) if found else []
    added, deleted = (sum(kind == wanted for kind, _ in lines) for wanted in ("add", "del"))
    notes += [f"+{added:,} -{deleted:,}"] * bool(lines)
    return FileDiff(path=path, size=", ".join(notes), lines=lines)


def _lines(body: str) -> Iterator[tuple[LineKind, str]]:
    """Carriage returns are left out where every line has one, and so none is the change."""
    lines = [(_KINDS.get(line[:1], "same"), line) for line in body.removesuffix("\n").split("\n")]
    is_crlf = all(line.endswith("\r") for kind, line in lines if kind != "hunk")
    return ((kind, line.removesuffix("\r") if is_crlf else line) for kind, line in lines)
