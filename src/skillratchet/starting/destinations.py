"""Where `start` writes: never in a skill, where a client looks for skills, or over a file."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from skillratchet.base.errors import Refusal
from skillratchet.base.shell_quoting import command, typed
from skillratchet.contracts.clients import clients
from skillratchet.experiment.init import check_place
from skillratchet.skill.target import is_instructions
from skillratchet.skill.tree import ENTRY_POINT
from skillratchet.workspace import disk, ledger, outputs
from skillratchet.workspace.layout import named

_CLIENT_FOLDERS = [folder for spec in clients().values() for folder in spec.own_folders]


@dataclass(frozen=True)
class Destinations:
    """The other files lie beside the workspace and are named after it, so they move together."""

    workspace: Path

    @property
    def folder(self) -> Path:
        return self.workspace.parent

    @property
    def objective(self) -> Path:
        return self.folder / f"{self.workspace.name}.objective.yaml"

    @property
    def manifest(self) -> Path:
        return self.folder / f"{self.workspace.name}.split.json"

    @property
    def gathered_cases(self) -> Path:
        return self.folder / f"{self.workspace.name}.cases.json"

    @property
    def grown_cases(self) -> Path:
        return self.folder / f"{self.workspace.name}.grown.json"


def skill_folder(path: Path) -> Path:
    """A SKILL.md means its folder. A `CLAUDE.md` that links to an `AGENTS.md` means that file."""
    if path.is_symlink() and all(map(is_instructions, (path.name, path.resolve().name))):
        return Path(os.path.normpath(path.parent / os.readlink(path)))
    return path.parent if path.name == ENTRY_POINT and path.is_file() else path


def default_workspace(skill: Path, name: str) -> Path:
    """Under `workspaces`, in the nearest folder from the current one up that may hold copies."""
    here = Path.cwd()
    outside = (f for f in (here, *here.parents) if not f.is_relative_to(skill.resolve()))
    home = next(
        (f for f in outside if f.name != "skills" and not _skills_around(f)),
        skill.resolve().parent,
    )
    return Path(os.path.relpath(home / "workspaces" / name))


def checked_places(workspace: Path, skill: Path, predecessor: Path | None) -> Destinations:
    workspace = named(workspace)
    try:
        check_place(workspace, [skill, *filter(None, [predecessor])])
    except Refusal as refusal:
        if refusal.code != "workspace_exists" or not (workspace / ledger.FILE).is_file():
            raise
        status = command("status", "--workspace", workspace)
        raise Refusal(
            "workspace_exists",
            f"{workspace} is started already, and `{status}` "
            "says what comes next. To carry on with other cases or another agent, start a new "
            f"workspace with `--from {typed(workspace)}`.",
            workspace=str(workspace),
        ) from None
    if around := _skills_around(workspace.resolve()):
        raise Refusal(
            "unsafe_output",
            f"{workspace} is inside {around}, where its copies of the skill would pass for live "
            "ones. Give a --workspace outside that.",
        )
    return Destinations(workspace)


def _skills_around(folder: Path) -> Path | None:
    """The skill, or the client's own folder, that this one is or lies in."""
    places = (folder, *folder.parents)
    for place, below in zip(places, (None, *places), strict=False):
        # A client's folder also holds its worktrees, which are whole projects.
        is_a_clients = place.name in _CLIENT_FOLDERS and (below is None or below.name == "skills")
        if is_a_clients or (place / ENTRY_POINT).is_file():
            return place
    return None


def unwritten(files: Mapping[Path, str]) -> dict[Path, bytes]:
    """Refuses a place that is taken, unless by these very bytes, as after a `start` was killed."""
    missing = {}
    for path, text in files.items():
        data = text.encode()
        if not path.is_file():
            outputs.check_output(path, folder=False)
            missing[path] = data
        elif path.stat().st_size != len(data) or path.read_bytes() != data:
            raise Refusal(
                "output_exists",
                f"{path} already exists, and `start` writes over nothing. Move it, or give another "
                "--workspace.",
            )
    return missing


@contextmanager
def written_for(workspace: Path, texts: Mapping[Path, str]) -> Iterator[None]:
    """Writes the files. Unless the block creates the workspace, they and their new folders go."""
    files = unwritten(texts)
    new_folders = {folder for path in files for folder in path.parents if not folder.exists()}
    try:
        for path, data in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            disk.write_file(path, data)
        yield
    finally:
        if not (workspace / ledger.FILE).is_file():
            for path in files:
                disk.remove(path)
            for folder in sorted(new_folders, reverse=True):
                with suppress(OSError):
                    folder.rmdir()
