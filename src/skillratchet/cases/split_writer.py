"""`split`: dividing a case file, and writing its splits and their manifest into a folder."""

import glob
import json
import os
import stat
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from skillratchet.base import limits
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import count, join_truncated
from skillratchet.base.text import read_bytes
from skillratchet.cases.readers.case_files import CaseFile, manifest_fingerprint, read_case_file
from skillratchet.cases.readers.promptfoo_references import is_script, is_skill
from skillratchet.cases.similarity import NearDuplicates, near_duplicates
from skillratchet.cases.splits import assign, groups_of
from skillratchet.contracts.cases import Case, Manifest
from skillratchet.contracts.runs import SPLITS, Split
from skillratchet.contracts.suites import SplitPart, SplitResult
from skillratchet.skill.folder import read_folder
from skillratchet.skill.tree import File, Package
from skillratchet.trials.attachments import leads_outside, origin_of, source_of
from skillratchet.workspace import outputs

_MANIFEST = "manifest.json"
_FEW_UNITS = 20
_OFF_TARGET = 0.1


def manifest_of(
    cases: Sequence[Case], ratios: dict[Split, float], seed: int, files: dict[Split, str]
) -> Manifest:
    entries = sorted((case.entry() for case in cases), key=lambda entry: entry.id)
    return Manifest(
        schema_version=1,
        kind="split_manifest",
        fingerprint=manifest_fingerprint(entries),
        seed=seed,
        ratios=ratios,
        files=files,
        cases=entries,
    )


def manifest_text(manifest: Manifest) -> str:
    return json.dumps(manifest.to_json(), indent=1) + "\n"


def write_splits(
    case_file: Path, folder: Path, shares: dict[Split, float], seed: int
) -> SplitResult:
    outputs.check_output(folder, folder=True, in_skill=True)
    source = read_case_file(case_file)
    assigned = assign(source.cases, shares, seed)
    placed = [case.in_split(assigned[case.id]) for case in source.cases]
    names = {name: name + source.suffix for name in SPLITS if name in assigned.values()}
    files, parts = {}, {}
    for name, file_name in names.items():
        own = [case for case in placed if case.split == name]
        for written, data in source.subset(name, {case.id for case in own}).items():
            files[written] = File(data)
        parts[name] = SplitPart(
            file=str(folder / file_name),
            cases=len(own),
            families=len(groups_of(own)),
            tags=dict(sorted(Counter(tag for case in own for tag in case.tags).items())),
        )
    manifest = manifest_of(placed, shares, seed, names)
    files[_MANIFEST] = File(manifest_text(manifest).encode())
    near = near_duplicates(placed)
    notices = list(_notices(parts, shares, near))
    if blank := [case.id for case in placed if not case.input.strip()]:
        message = f"No `input` to check for duplicates in {join_truncated(blank)}."
        notices.append(Notice(code="no_input", message=message))
    copies, lost = copies_for(source, case_file, folder, taken=files)
    if lost:
        message = (
            f"The files in {folder} name {join_truncated(lost)}, which they will not find from "
            "there. Put each in its place, or mend the path and split again."
        )
        notices.append(Notice(code="files_not_found", message=message))
    outputs.write_folder(folder, Package.of(copies | files))
    return SplitResult(
        event="split",
        warnings=notices,
        manifest=str(folder / _MANIFEST),
        fingerprint=manifest.fingerprint,
        splits=parts,
        near_duplicate_count=near.count_found,
        near_duplicates=near.closest,
    )


def _notices(
    parts: Mapping[Split, SplitPart], shares: Mapping[Split, float], near: NearDuplicates
) -> Iterator[Notice]:
    if near.count_found:
        message = (
            f"{count(near.count_found, 'pair')} of cases in different splits have nearly the same "
            "input. If they are variants of one task, give them one `family` and split again."
        )
        yield Notice(code="near_duplicates", message=message)
    if not near.exhaustive:
        message = (
            "The file is large, so only inputs that start, end or are worded alike were compared."
        )
        yield Notice(code="near_duplicates_sampled", message=message)
    total = sum(part.cases for part in parts.values())
    for name, part in parts.items():
        if abs(part.cases / total - shares[name]) > _OFF_TARGET:
            message = (
                f"The {name} split has {part.cases / total:.0%} of the cases, not "
                f"{shares[name]:.0%}, because families stay whole and a `split` that a case names "
                "is kept."
            )
            yield Notice(code="unbalanced_split", message=message)
        if name != "train" and part.families < _FEW_UNITS:
            message = (
                f"The {name} split has {count(part.families, 'independent unit')}, so only a very "
                "large gain can show. `plan` says how many you need."
            )
            yield Notice(code="small_split", message=message)


def copies_for(
    cases: CaseFile, path: Path, folder: Path, taken: Collection[str]
) -> tuple[dict[str, File], list[str]]:
    """The files to copy beside the splits, which are `taken`, and the names that will be lost.

    The paths are not rewritten, because a case is known by its input and by its files' names.
    """
    attached = {name for case in cases.cases for name in (*case.files, *case.hidden_files)}
    linked = set(_linked(cases, path))
    copies, lost, room = dict[str, File](), cases.links_by_position(), limits.PACKAGE_BYTES
    for name in sorted(attached | linked):
        if name in attached:
            source, found = source_of(name, path), source_of(name, folder.resolve() / path.name)
        else:
            source, found = path.parent / name, folder / name
        is_taken = origin_of(name).partition("/")[0] in taken and not leads_outside(name)
        if not is_taken and os.path.exists(source) and _real(found) == _real(source):
            continue
        # A copy of the skill would go stale, and one of a script would miss what it imports.
        stays = leads_outside(name) or is_skill(name) or (name not in attached and is_script(name))
        files = {} if stays or is_taken else _files_at(source, origin_of(name), path, room)
        room -= sum(len(file.content) for file in files.values())
        copies |= files
        if not files:
            lost.append(name)
    return copies, lost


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
