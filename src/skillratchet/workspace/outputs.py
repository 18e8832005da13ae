"""Writing where the user asks, without overwriting anything or touching a live skill."""

import os
from pathlib import Path

from skillratchet.base.errors import Refusal
from skillratchet.skill.tree import ENTRY_POINT, Package
from skillratchet.workspace import disk, ledger, objects


def overlaps(one: Path, other: Path) -> bool:
    one, other = one.resolve(), other.resolve()
    return one.is_relative_to(other) or other.is_relative_to(one)


def check_output(
    output: Path,
    *,
    folder: bool,
    workspace: Path | None = None,
    in_skill: bool = False,
    replacing: bytes | None = None,
) -> None:
    """Refuse a place that is taken, is inside a workspace or a skill, or cannot be written.

    `in_skill` is for what belongs in one, such as cases under `evals/`. A file that opens with
    the mark `replacing` is one of ours, and may be written again.
    """
    place = output.resolve()
    if output.is_symlink() or (workspace and overlaps(output, workspace)):
        what = "is a symbolic link" if output.is_symlink() else "overlaps the workspace"
        raise Refusal("unsafe_output", f"{output} {what}. Choose a new place outside it.")
    for parent in place.parents:
        is_workspace = (parent / ledger.FILE).is_file() and (parent / objects.FOLDER).is_dir()
        if is_workspace or (folder and not in_skill and (parent / ENTRY_POINT).is_file()):
            what = "workspace" if is_workspace else "skill"
            raise Refusal(
                "unsafe_output", f"{output} is inside the {what} {parent}. Choose another."
            )
    ours = False
    if replacing and place.is_file():
        with place.open("rb") as stream:
            ours = replacing in stream.read(100)
    if place.exists() and not ours and not (folder and place.is_dir() and not any(place.iterdir())):
        raise Refusal("output_exists", f"{output} already exists. Choose a new name.")
    nearest = next(parent for parent in place.parents if parent.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise Refusal(
            "unsafe_output", f"{output} cannot be made: {nearest} is not a folder you can write in."
        )


def write_folder(output: Path, package: Package) -> None:
    place = output.resolve()
    disk.place_tree(place, package, place.parent, read_only=False)
