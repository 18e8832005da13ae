"""An ablation laid over the skill's own text."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from skillratchet.contracts.ablation import Cut, PartKind, Parts, PartWorth
from skillratchet.contracts.events import Ablated, AblationBegun
from skillratchet.contracts.pool import RoundResults
from skillratchet.formats.text import lines_of
from skillratchet.workspace.handle import Workspace


@dataclass(frozen=True)
class Passage:
    text: str | None
    """None for a file that is not text."""
    part: PartWorth | None = None
    """None for text that stayed in every call."""


@dataclass(frozen=True, kw_only=True)
class AblationStory:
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


def ablations_of(workspace: Workspace) -> list[AblationStory]:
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


def _cut(workspace: Workspace, begun: AblationBegun, ablated: Ablated) -> Cut:
    return Cut(
        parts=[part.name for part in workspace.read(Parts, begun.parts).parts],
        pairs=len(workspace.read(RoundResults, ablated.results).pairs),
        **dict(ablated.worths[0]),
    )


def _laid_out(
    workspace: Workspace, begun: AblationBegun, ablated: Ablated, cuts: list[Cut]
) -> AblationStory:
    package, parts = workspace.package(begun.version), workspace.read(Parts, begun.parts).parts
    worths = [PartWorth(**dict(p), **dict(w)) for p, w in zip(parts, ablated.worths, strict=True)]
    pairs = len(workspace.read(RoundResults, ablated.results).pairs)
    return AblationStory(
        number=begun.number,
        version=workspace.state.name_of(begun.version),
        by=begun.by,
        cases=min(pairs, len(workspace.registry.train)),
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
        yield from _kept(lines[done : first - 1])
        yield Passage("\n".join(lines[first - 1 : last]).rstrip(), part)
        done = last
    yield from _kept(lines[done:])


def _kept(lines: list[str]) -> Iterator[Passage]:
    if text := "\n".join(lines).strip("\n").rstrip():
        yield Passage(text)
