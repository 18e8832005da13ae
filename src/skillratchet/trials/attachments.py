"""What a trial's folder holds besides the skill: a case's files, and sibling skills."""

import os
import stat
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from skillratchet.base.canonical import canonical, sha256
from skillratchet.base.errors import Refusal
from skillratchet.base.text import read_bytes
from skillratchet.contracts.cases import Case
from skillratchet.skill.folder import read_folder, read_installed
from skillratchet.skill.target import split_withheld
from skillratchet.skill.tree import ENTRY_POINT, File, Package

_TO = " -> "


@dataclass(frozen=True)
class Attachment:
    """A file or a folder that a case names."""

    source: Path
    files: dict[str, File]
    """Its files, under the paths that they have in the trial's folder."""
    digest: str


def sent_to(source: str, place: str) -> str:
    """The name of a file or a folder that has another path in the trial's folder."""
    return f"{source}{_TO}{place}"


def is_sent(name: str) -> bool:
    return _TO in name


def origin_of(name: str) -> str:
    """The path that is to be found on the disk."""
    return str(PurePosixPath(name.partition(_TO)[0].replace("\\", "/")))


def rebased(name: str, case_file: Path, folder: Path) -> str:
    """A name that leads from `folder` to the same file, and gives it the same place."""
    source = source_of(name, case_file).resolve()
    place = source.name if place_of(name) == ".." else place_of(name)
    return sent_to(os.path.relpath(source, folder.resolve()), place)


def source_of(name: str, case_file: Path) -> Path:
    """Where a file that a case names is: beside the case file, or else from its skill's root."""
    beside, *above = case_file.absolute().parents
    roots = [folder for folder in above if (folder / ENTRY_POINT).is_file()]
    roots += above[:1] if beside.name == "evals" else []
    places = [folder / origin_of(name) for folder in (beside, *roots)]
    return next(filter(os.path.exists, places), places[0])


def leads_outside(name: str) -> bool:
    path = PurePosixPath(origin_of(name))
    return path.is_absolute() or ".." in path.parts


def place_of(name: str) -> str:
    """The path that a file which a case names has in a trial's folder."""
    path = PurePosixPath(name.rpartition(_TO)[2].replace("\\", "/"))
    return path.name if leads_outside(str(path)) else str(path)


def read_file(path: Path) -> File:
    return File(read_bytes(path, "invalid_objective"), bool(path.stat().st_mode & stat.S_IXUSR))


def read_attachments(cases: Iterable[Case], case_files: Sequence[Path]) -> dict[str, Attachment]:
    """The cases' files and folders, by the names that the cases give them."""
    attachments = {}
    for case in cases:
        for name in (*case.files, *case.hidden_files):
            try:
                if name not in attachments:
                    attachments[name] = _attachment(name, case_files)
            except Refusal as refusal:
                code = "invalid_cases" if refusal.code == "invalid_skill_root" else refusal.code
                message = f"Case {case.id} names {name}. {refusal.message}"
                raise Refusal(code, message, **refusal.details) from None
    return attachments


def _attachment(name: str, case_files: Sequence[Path]) -> Attachment:
    sources = [source_of(name, path) for path in case_files]
    source = next(filter(os.path.exists, sources), sources[0])
    place = PurePosixPath(place_of(name))
    if place.name == "..":
        place = PurePosixPath(source.resolve().name)
    if not source.is_dir():
        file = read_file(source)
        return Attachment(source, {str(place): file}, sha256(file.content))
    for path in case_files:
        if path.resolve().is_relative_to(source.resolve()):
            raise Refusal(
                "invalid_cases",
                f"That folder holds {path.name}, so the agent would see the answers. Name a folder "
                "with only the task's files.",
            )
    files = {str(place / path): file for path, file in read_folder(source).files().items()}
    hashes = {path: sha256(file.content) for path, file in files.items()}
    return Attachment(source, files, sha256(canonical(hashes)))


def placed(names: Iterable[str], attachments: dict[str, Attachment]) -> dict[str, File]:
    return {path: file for name in names for path, file in attachments[name].files.items()}


def given_files(case: Case, attachments: dict[str, Attachment]) -> dict[str, File]:
    """Its `files`, from the disk or from its own text."""
    written = {path: File(text.encode()) for path, text in case.contents}
    return placed(case.files, attachments) | written


def check_places(case: Case, attachments: dict[str, Attachment]) -> None:
    """Raises ValueError if one of the case's files would replace another, unless sent there."""
    seen: dict[str, tuple[str, File]] = {}
    for name in case.files:
        for path, file in attachments[name].files.items():
            other, there = seen.setdefault(path, (name, file))
            if there != file and not is_sent(name):
                raise ValueError(f"{other} and {name} would both be {path} in the trial's folder")


def runnable(package: Package) -> dict[str, File]:
    """A skill's files without `evals/`, where it keeps its own cases and their answers."""
    return split_withheld(package.files(), ())[0]


def installed_name(package: Package, folder: str) -> str:
    from skillratchet.skill.frontmatter import declared_name  # it loads YAML

    return declared_name(package) or folder


def read_siblings(names: Iterable[str], folder: Path, tested: str) -> dict[str, dict[str, File]]:
    """The files of each skill in `evaluation.skills`, but for one named as the skill under test.

    An entry may be a folder of skills.
    """
    siblings: dict[str, dict[str, File]] = {}
    for entry in names:
        root = folder / entry.replace("\\", "/")
        inside = sorted(path.parent for path in root.glob(f"*/{ENTRY_POINT}"))
        for place in [root] if (root / ENTRY_POINT).exists() or not inside else inside:
            package = read_installed(place)
            name, files = installed_name(package, place.resolve().name), runnable(package)
            if name != tested and siblings.setdefault(name, files) != files:
                raise Refusal(
                    "invalid_objective", f"`evaluation.skills` holds two skills named {name}."
                )
    return siblings
