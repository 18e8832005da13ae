"""The files that cases name, copied beside their splits so that each path still leads to them.

The paths are not rewritten, because a case is known by its input and by its files' names.
"""

import glob
import os
import stat
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from skillratchet.base import limits
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import join_truncated
from skillratchet.base.text import read_bytes
from skillratchet.cases.readers.case_files import CaseFile
from skillratchet.cases.readers.promptfoo_references import is_script, is_skill
from skillratchet.skill.folder import read_folder
from skillratchet.skill.tree import File
from skillratchet.trials.attachments import leads_outside, place_of, source_of


@dataclass
class SplitFiles:
    files: dict[str, File] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)


def copies_for(cases: CaseFile, path: Path, folder: Path, taken: Collection[str]) -> SplitFiles:
    """The files to copy for the cases at `path`, whose splits go in `folder` as `taken`."""
    attached = {name for case in cases.cases for name in (*case.files, *case.hidden_files)}
    linked = set(_linked(cases, path))
    copies, lost, room = SplitFiles(), cases.links_by_position(), limits.PACKAGE_BYTES
    for name in sorted(attached | linked):
        if name in attached:
            source, found = source_of(name, path), source_of(name, folder.resolve() / path.name)
        else:
            source, found = path.parent / name, folder / name
        is_taken = place_of(name).partition("/")[0] in taken and not leads_outside(name)
        if not is_taken and os.path.exists(source) and _real(found) == _real(source):
            continue
        # A copy of the skill would go stale, and one of a script would miss what it imports.
        stays = leads_outside(name) or is_skill(name) or (name not in attached and is_script(name))
        files = {} if stays or is_taken else _files_at(source, place_of(name), path, room)
        room -= sum(len(file.content) for file in files.values())
        copies.files |= files
        if not files:
            lost.append(name)
    if lost:
        message = (
            f"The files in {folder} name {join_truncated(lost)}, which they will not find from "
            "there. Put each in its place, or mend the path and split again."
        )
        copies.notices.append(Notice(code="files_not_found", message=message))
    return copies


def _linked(cases: CaseFile, path: Path) -> Iterator[str]:
    for name in cases.linked_files():
        is_pattern = "*" in name and not leads_outside(name)
        matches = glob.glob(name, root_dir=path.parent, recursive=True) if is_pattern else []
        yield from matches or [name]


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _files_at(source: Path, place: str, case_file: Path, room: int) -> dict[str, File]:
    """The files to copy. None are, if they are missing, too large, or hold the case file."""
    try:
        if _real(case_file).is_relative_to(_real(source)):
            return {}
        if source.is_dir():
            package = read_folder(source)
            inside = package.files() if package.size <= room else {}
            return {f"{place}/{name}": file for name, file in inside.items()}
        content = read_bytes(source, "invalid_cases", room)
        return {place: File(content, bool(source.stat().st_mode & stat.S_IXUSR))}
    except (Refusal, OSError, ValueError):
        return {}
