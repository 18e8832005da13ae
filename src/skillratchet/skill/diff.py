"""What an edit changes, measured for the edit budget."""

from dataclasses import dataclass

from skillratchet.contracts.events import DiffSummary
from skillratchet.formats.text import lines_of
from skillratchet.skill.align import Hunk, common_ends, hunks
from skillratchet.skill.tree import Package, edited_paths


@dataclass(frozen=True)
class FileChange:
    """A changed file. Lines are decoded and carry no endings; a binary side has none."""

    path: str
    old: list[str]
    new: list[str]
    hunks: list[Hunk]
    binary_bytes: int

    @property
    def deleted(self) -> list[str]:
        return [line for h in self.hunks for line in self.old[h.old_start : h.old_end]]

    @property
    def added(self) -> list[str]:
        return [line for h in self.hunks for line in self.new[h.new_start : h.new_end]]

    @property
    def changed_bytes(self) -> int:
        """Bytes removed and added, less what each hunk keeps at its start and end."""
        total = 0
        for hunk in self.hunks:
            old = "\n".join(self.old[hunk.old_start : hunk.old_end]).encode()
            new = "\n".join(self.new[hunk.new_start : hunk.new_end]).encode()
            total += len(old) + len(new) - 2 * sum(common_ends(old, new))
        return total


def file_changes(before: Package, after: Package) -> list[FileChange]:
    changes = []
    for path in edited_paths(before, after):
        if before.content(path) == after.content(path):
            changes.append(FileChange(path, [], [], [], 0))
            continue
        texts = before.text(path), after.text(path)
        old, new = (lines_of(text or "") for text in texts)
        sizes = [
            len(side.content(path))
            for side, text in zip((before, after), texts, strict=True)
            if text is None
        ]
        changes.append(FileChange(path, old, new, hunks(old, new), max(sizes, default=0)))
    return changes


def summarise(changes: list[FileChange]) -> DiffSummary:
    added = sum(len(change.added) for change in changes)
    deleted = sum(len(change.deleted) for change in changes)
    return DiffSummary(
        changed_files=len(changes),
        added_lines=added,
        deleted_lines=deleted,
        total_line_changes=added + deleted,
        changed_bytes=sum(change.changed_bytes for change in changes),
        binary_bytes=sum(change.binary_bytes for change in changes),
        paths=[change.path for change in changes],
    )
