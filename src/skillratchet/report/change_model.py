"""The skill's text in a report: the diff between two versions, and ablations laid over it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from skillratchet.base.phrases import clip
from skillratchet.base.shell_quoting import command
from skillratchet.base.text import lines_of
from skillratchet.contracts.events import Ablated, AblationBegun, Version
from skillratchet.contracts.pool import Cut, PartKind, Parts, PartWorth, RoundResults
from skillratchet.skill.diff import file_patches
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


@dataclass(frozen=True)
class Passage:
    text: str | None
    """None for a file that is not text."""
    part: PartWorth | None = None
    """None for text that stayed in every call."""


@dataclass(frozen=True, kw_only=True)
class AblationModel:
    number: int
    version: str
    by: PartKind
    cases: int
    metric: str
    files: dict[str, list[Passage]]
    cuts: list[Cut]

    @property
    def parts(self) -> list[PartWorth]:
        return [each.part for passages in self.files.values() for each in passages if each.part]


def diff_between(workspace: Workspace, path: Path, old: Version, new: Version) -> Diff:
    patches = file_patches(workspace.package(old), workspace.package(new))
    names = (_lasting_name(workspace, version) for version in (old, new))
    return Diff(
        [_file_diff(*each) for each in patches],
        command("diff", *names, "--workspace", path, "--format", "text"),
    )


def ablations_of(workspace: Workspace) -> list[AblationModel]:
    """The newest first. One that was run again with more calls has only its last result."""
    begun = {event.number: event for event in workspace.state.noted(AblationBegun)}
    latest = {event.number: event for event in workspace.state.noted(Ablated)}
    cuts = defaultdict[int, list[Cut]](list)
    for number, ablated in latest.items():
        if origin := begun[number].cut_of:
            cuts[origin].append(_cut(workspace, begun[number], ablated))
    return [
        _laid_out(workspace, begun[number], latest[number], cuts[number])
        for number in sorted(latest, reverse=True)
        if not begun[number].cut_of
    ]


def _lasting_name(workspace: Workspace, version: Version) -> str:
    """A name that still means this version after the best or the draft has moved on."""
    name = workspace.state.name_of(version)
    is_lasting = name != "draft" and (name != "baseline" or version == workspace.state.baseline)
    return name if is_lasting else version.fingerprint[:12]


def _file_diff(path: str, patch: str) -> FileDiff:
    header, found, body = patch.partition("\n@@ ")
    said = header.split("\n")
    notes = [note for start, note in _NOTES.items() if any(s.startswith(start) for s in said)]
    lines = list(_lines(f"@@ {body}")) if found else []
    added, deleted = (sum(kind == wanted for kind, _ in lines) for wanted in ("add", "del"))
    if lines:
        notes.append(f"+{added:,} -{deleted:,}")
    return FileDiff(path=path, size=", ".join(notes), lines=lines)


def _lines(body: str) -> Iterator[tuple[LineKind, str]]:
    """Carriage returns are left out where every line has one, and so none is the change."""
    lines = [(_KINDS.get(line[:1], "same"), line) for line in body.removesuffix("\n").split("\n")]
    is_crlf = all(line.endswith("\r") for kind, line in lines if kind != "hunk")
    return ((kind, line.removesuffix("\r") if is_crlf else line) for kind, line in lines)


def _cut(workspace: Workspace, begun: AblationBegun, ablated: Ablated) -> Cut:
    return Cut(
        parts=[part.name for part in workspace.read(Parts, begun.parts).parts],
        pairs=len(workspace.read(RoundResults, ablated.results).pairs),
        **dict(ablated.worths[0]),
    )


def _laid_out(
    workspace: Workspace, begun: AblationBegun, ablated: Ablated, cuts: list[Cut]
) -> AblationModel:
    package, parts = workspace.package(begun.version), workspace.read(Parts, begun.parts).parts
    worths = [PartWorth(**dict(p), **dict(w)) for p, w in zip(parts, ablated.worths, strict=True)]
    pairs = len(workspace.read(RoundResults, ablated.results).pairs)
    return AblationModel(
        number=begun.number,
        version=workspace.state.name_of(begun.version),
        by=begun.by,
        cases=min(pairs, len(workspace.registry.for_the_search)),
        metric=workspace.objective.primary_metric,
        cuts=cuts,
        files={
            path: list(_passages(package.text(path), [w for w in worths if w.path == path]))
            for path in dict.fromkeys(part.path for part in parts)
        },
    )


def _passages(text: str | None, parts: list[PartWorth]) -> Iterator[Passage]:
    lines, done = lines_of(text or ""), 0
    for part in parts:
        if part.lines is None:
            yield Passage(text, part)
            return
        first, last = part.lines
        yield from _untested(lines[done : first - 1])
        yield Passage("\n".join(lines[first - 1 : last]).rstrip(), part)
        done = last
    yield from _untested(lines[done:])


def _untested(lines: list[str]) -> Iterator[Passage]:
    if text := "\n".join(lines).strip("\n").rstrip():
        yield Passage(text)
