"""Many edits to one skill, held so that any mix of them can be made at once.

As in SCCS, each file is one list of every line that any edit has. A mix keeps the lines that its
edits add, and leaves out those that they remove. Three things follow:

- Insertions at one place all go in, in a fixed order.
- Edits that rewrite the same text are rivals. A mix may hold only one of them.
- An edit that rewrites another's lines needs that one.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from skillratchet.base.errors import Refusal
from skillratchet.base.text import encode, lines_with_endings
from skillratchet.skill.diff import Hunk, hunks
from skillratchet.skill.frontmatter import frontmatter_end
from skillratchet.skill.legacy_text import encoding_of
from skillratchet.skill.links import linked
from skillratchet.skill.markdown import blocks, is_markdown
from skillratchet.skill.merge import holds
from skillratchet.skill.tree import (
    ENTRY_POINT,
    File,
    Link,
    Package,
    changed_on_disk,
    places_down_to,
)

_Stored = File | Link | None
_Key = tuple[str, str | None, int]
"""A line's path, the edit that added it, and its number among that edit's or the origin's."""
_Rank = tuple[int, int]
_FIRST: _Rank = (-99, 0)


class _Line(NamedTuple):
    key: _Key
    text: str
    ending: str
    rank: _Rank
    """Of two runs that are inserted at one place, the lower goes first."""


class _Text(NamedTuple):
    lines: tuple[_Line, ...]
    encoding: str
    ending: str


@dataclass
class _WovenEdit:
    paths: set[str] = field(default_factory=set)
    removes: set[_Key] = field(default_factory=set)
    gaps: set[tuple[_Key, _Key]] = field(default_factory=set)
    """The lines on either side of each insertion."""
    files: dict[str, _Stored] = field(default_factory=dict)
    """Those that it adds, deletes or replaces whole."""
    in_frontmatter: bool = False
    needs: set[str] = field(default_factory=set)

    def clashes_with(self, other: "_WovenEdit") -> bool:
        """Fields can undo or repeat one another, so the frontmatter counts as one line."""
        return (
            (self.in_frontmatter and other.in_frontmatter)
            or not self.removes.isdisjoint(other.removes)
            or self._displaces(other)
            or other._displaces(self)
        )

    def _displaces(self, other: "_WovenEdit") -> bool:
        if self.removes and any(self.removes.issuperset(gap) for gap in other.gaps):
            return True
        return any(
            path.casefold() in places_down_to(theirs.casefold())
            or theirs.casefold() in places_down_to(path.casefold())
            for path in self.files
            for theirs in other.paths
        )


@dataclass(frozen=True)
class Weave:
    """An origin and the edits that were woven into it, by name."""

    origin: Package
    rivals: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """Every edit is a key."""
    _edits: Mapping[str, _WovenEdit] = field(default_factory=dict)
    _texts: Mapping[str, _Text] = field(default_factory=dict)

    def __contains__(self, name: str) -> bool:
        return name in self._edits

    @cached_property
    def needs(self) -> Mapping[str, frozenset[str]]:
        """What each edit cannot go in without, directly or through another."""
        return {name: frozenset(edit.needs) for name, edit in self._edits.items()}

    def package(self, names: Collection[str]) -> Package:
        """The origin with these edits. They must hold what they need, and no two rivals."""
        items = {**self._stored, **self._changed(set(names))}
        return linked({path: item for path, item in items.items() if item is not None})

    def with_edit(self, name: str, base: Package, edited: Package, on: Iterable[str]) -> "Weave":
        """Add the change from `base` to `edited`. `on` names the woven edits that `base` has.

        The origin may differ from the base, but not in the text that the edit rewrites.
        """
        under = {other for other in on if other in self}
        edit, texts, now = _WovenEdit(), dict(self._texts), self._changed(under)
        for path in changed_on_disk(base, edited):
            old, new = base.stored_at(path), edited.stored_at(path)
            present = now[path] if path in now else self._stored.get(path)
            is_whole = any(path in self._edits[other].files for other in under)
            text = None if is_whole else texts.get(path) or _text_of(path, self._stored.get(path))
            before, after = (_text_of(path, item) for item in (old, new))
            if text and before and after and _is_executable(old) == _is_executable(new):
                shown = self._shown(text, under)
                texts[path] = _FileWeaver(name, path, edit, text, shown).weave(before, after)
            elif present not in (old, new):
                raise _conflict(path)
            elif present != new:
                edit.files[path] = new
                edit.paths.add(path)
        clashing = {other for other, each in self._edits.items() if each.clashes_with(edit)}
        edit.needs |= clashing & under
        edit.needs |= {need for other in edit.needs for need in self._edits[other].needs}
        own = frozenset(clashing - edit.needs)
        rivals = {**self.rivals, **{other: self.rivals[other] | {name} for other in own}, name: own}
        return replace(self, rivals=rivals, _edits={**self._edits, name: edit}, _texts=texts)

    def changes_nothing(self, name: str) -> bool:
        return not self._edits[name].paths

    @cached_property
    def _stored(self) -> dict[str, File | Link]:
        return self.origin.stored()

    def _shown(self, text: _Text, names: set[str]) -> list[_Line]:
        gone = {key for name in names for key in self._edits[name].removes}
        return [
            line
            for line in text.lines
            if (line.key[1] is None or line.key[1] in names) and line.key not in gone
        ]

    def _changed(self, names: set[str]) -> dict[str, _Stored]:
        edits = [edit for name, edit in self._edits.items() if name in names]
        whole = {path: item for edit in edits for path, item in edit.files.items()}
        paths = {path for edit in edits for path in edit.paths} - whole.keys()
        return {**{path: self._file(path, names) for path in paths}, **whole}

    def _file(self, path: str, names: set[str]) -> File:
        text = self._texts[path]
        lines = self._shown(text, names)
        body = [line.text + (line.ending or text.ending) for line in lines[:-1]]
        content = "".join([*body, *(line.text + line.ending for line in lines[-1:])])
        return File(encode(content, text.encoding), _is_executable(self._stored[path]))


class _FileWeaver:
    """Puts one edit's changes to a file among that file's lines, and records them."""

    def __init__(self, name: str, path: str, edit: _WovenEdit, text: _Text, shown: list[_Line]):
        self._name, self._path, self._edit, self._text = name, path, edit, text
        self._shown, self._lines = shown, list(text.lines)

    def weave(self, before: _Text, after: _Text) -> _Text:
        old, new = ([line.text for line in side.lines] for side in (before, after))
        places = _places(old, [line.text for line in self._shown])
        for hunk in hunks(old, new):
            if hunk.old_end > hunk.old_start:
                at, rank = self._remove(places[hunk.old_start : hunk.old_end]), _FIRST
            elif found := self._gap(places, hunk, new[hunk.new_start : hunk.new_end]):
                at, rank = found
            else:
                continue
            self._lines[at:at] = [
                _Line((self._path, self._name, n), new[n], self._text.ending, rank)
                for n in range(hunk.new_start, hunk.new_end)
            ]
            self._edit.paths.add(self._path)
            if self._path.rpartition("/")[2] == ENTRY_POINT:
                self._edit.in_frontmatter |= hunk.old_start < frontmatter_end(old)
                self._edit.in_frontmatter |= hunk.new_start < frontmatter_end(new)
        return self._text._replace(lines=tuple(self._lines))

    def _remove(self, places: Sequence[int | None]) -> int:
        """Record the removal of these lines, and return where their replacement goes."""
        known = [place for place in places if place is not None]
        if len(known) < len(places) or known[-1] - known[0] >= len(known):
            raise _conflict(self._path)
        lines = [self._shown[place] for place in known]
        self._edit.removes.update(line.key for line in lines)
        self._edit.needs.update(filter(None, (line.key[1] for line in lines)))
        return self._lines.index(lines[-1]) + 1

    def _gap(
        self, places: Sequence[int | None], hunk: Hunk, added: Sequence[str]
    ) -> tuple[int, _Rank] | None:
        """Where an insertion goes, and its rank. None if those lines are there already."""
        if 0 < hunk.old_start < len(places) and {*places[hunk.old_start - 1 :][:2]} == {None}:
            raise _conflict(self._path)
        above = max((p for p in places[: hunk.old_start] if p is not None), default=-1)
        below = min((p for p in places[hunk.old_start :] if p is not None), default=None)
        if (between := self._shown[above + 1 : below]) and holds([b.text for b in between], added):
            return None
        start = self._lines.index(self._shown[above]) + 1 if above >= 0 else 0
        at = len(self._lines) if below is None else self._lines.index(self._shown[below])
        rank = _rank(self._path, added)
        if above >= 0 and below is not None:
            first, second = self._shown[above], self._shown[below]
            self._edit.gaps.add((first.key, second.key))
            if (host := first.key[1]) and host == second.key[1]:
                self._edit.needs.add(host)
                return at, first.rank
        while at > start and self._lines[at - 1].rank > rank:
            at -= 1
        return at, rank


def _places(old: Sequence[str], shown: Sequence[str]) -> list[int | None]:
    """Where each line of `old` is in `shown`, if it is there."""
    places: list[int | None] = []
    shift = 0
    for hunk in hunks(old, shown):
        places += range(len(places) + shift, hunk.old_start + shift)
        places += [None] * (hunk.old_end - hunk.old_start)
        shift = hunk.new_end - hunk.old_end
    return [*places, *range(len(places) + shift, len(old) + shift)]


def _rank(path: str, lines: Sequence[str]) -> _Rank:
    """An insertion's rank. What continues the text above goes first, under its own heading."""
    has_heading = is_markdown(path) and any(line.lstrip().startswith("#") for line in lines)
    levels = [block.level for block in blocks(lines) if block.level] if has_heading else []
    first = next((line for line in lines if line.strip()), "")
    return -min(levels, default=9), len(first.lstrip()) - len(first)


def _text_of(path: str, item: _Stored) -> _Text | None:
    if not isinstance(item, File) or not (encoding := encoding_of(item.content)):
        return None
    lines = tuple(
        _Line((path, None, number), text := line.rstrip("\r\n"), line[len(text) :], _FIRST)
        for number, line in enumerate(lines_with_endings(item.content.decode(encoding)))
    )
    return _Text(lines, encoding, (lines[0].ending if lines else "") or "\n")


def _is_executable(item: _Stored) -> bool:
    return isinstance(item, File) and item.executable


def _conflict(path: str) -> Refusal:
    return Refusal(
        "merge_conflict",
        f"The edit changes text in {path} that the best version has changed since.",
        conflicts=[path],
    )
