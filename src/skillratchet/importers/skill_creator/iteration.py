"""The evals in an iteration's folder, each once, though models often leave copies of them."""

import json
import os
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from skillratchet.contracts.errors import Refusal
from skillratchet.importers.folders import Folder
from skillratchet.importers.interface import dig, invalid, text_of
from skillratchet.importers.skill_creator.gradings import read_grading

_GRADINGS = ("grading.json", "outputs/grading.json")
_METADATA = "eval_metadata.json"
_RUN = re.compile(r"run[-_]?([0-9]+)")
_NUMBERED = re.compile(r"eval-[0-9]+")


@dataclass(frozen=True)
class RunFiles:
    grading: Any = None
    timing: Any = None
    fault: Refusal | None = None
    """Why a file could not be read. It matters only if this run's arm is chosen."""


@dataclass(frozen=True)
class Eval:
    id: str
    path: Path
    about: dict[str, Any]
    runs: dict[tuple[str, int], RunFiles]
    """By configuration and run number."""
    copies: tuple[str, ...] = ()
    """The other folders that hold this eval."""

    @property
    def prompt(self) -> str:
        return text_of(self.about.get("prompt"))

    @property
    def gradings(self) -> dict[tuple[str, int], Any]:
        return {key: run.grading for key, run in self.runs.items() if run.grading is not None}


def eval_folders(root: Path) -> list[Path]:
    """Each eval's folder holds a folder per configuration, with or without a `run-N` level.

    `root` can be any folder that holds a `benchmark.json`, so what cannot be opened is passed over.
    """
    for parent in (root / "runs", root):
        found = [
            path
            for path in sorted(parent.glob("*"))
            if os.path.exists(path / _METADATA)
            or any(_grading_in(run) for arm in path.glob("*") for run in _run_folders(arm).values())
        ]
        if found:
            break
    return found


def read_evals(folder: Folder, *, strict: bool = True) -> list[Eval]:
    """Copies of an eval that disagree are refused. Unless `strict`, the first one is used."""
    by_id = defaultdict(list)
    for found in _with_copies_renamed([_read(folder, path) for path in eval_folders(folder.root)]):
        by_id[found.id].append(found)
    evals = []
    for sharing in by_id.values():
        if len({found.prompt for found in sharing} - {""}) > 1:
            # These are different evals that were given one id.
            evals += [replace(found, id=found.path.name) for found in sharing]
        else:
            evals.append(_merged(sharing, strict))
    return evals


def _grading_in(run: Path) -> Path | None:
    return next((run / name for name in _GRADINGS if os.path.exists(run / name)), None)


def _run_folders(arm: Path) -> dict[int, Path]:
    numbered = {
        int(found[1]): path
        for path in sorted(arm.glob("run*"))
        if (found := _RUN.fullmatch(path.name))
    }
    if len(numbered) < 2 and _grading_in(arm) and not any(map(_grading_in, numbered.values())):
        return {1: arm}
    return numbered or {1: arm}


def _read(folder: Folder, path: Path) -> Eval:
    about = folder.json(path / _METADATA) or {}
    runs = {
        (arm.name, number): _run_files(folder, run)
        for arm in sorted(path.iterdir())
        if arm.is_dir()
        for number, run in _run_folders(arm).items()
    }
    return Eval(text_of(about.get("eval_id")) or path.name.removeprefix("eval-"), path, about, runs)


def _run_files(folder: Folder, run: Path) -> RunFiles:
    try:
        grading = _grading_in(run)
        return RunFiles(grading and folder.json(grading), folder.json(run / "timing.json"))
    except Refusal as fault:
        return RunFiles(fault=fault)


def _with_copies_renamed(evals: list[Eval]) -> list[Eval]:
    """Gives a folder with no `eval_id` the id of the one folder that it is a copy of.

    The aggregator reads only `eval-N`, so models copy each named folder to one. Two evals can have
    equal gradings too, so the match must be the only one, and be across the two kinds of name.
    """
    kinds = defaultdict(list)
    for found in evals:
        if content := [[*key, grading] for key, grading in sorted(found.gradings.items())]:
            kinds[json.dumps(content, sort_keys=True)].append(found)
    ids = {}
    for alike in kinds.values():
        numbered = Counter(bool(_NUMBERED.fullmatch(found.path.name)) for found in alike)
        if numbered != {True: 1, False: 1} or len({found.prompt for found in alike} - {""}) > 1:
            continue
        first, second = sorted(
            alike, key=lambda e: ("eval_id" not in e.about, not _NUMBERED.fullmatch(e.path.name))
        )
        if "eval_id" not in second.about:
            ids[second.path] = first.id
    return [replace(found, id=ids.get(found.path, found.id)) for found in evals]


def _merged(sharing: list[Eval], strict: bool) -> Eval:
    first, *others = sharing
    runs, about = dict(first.runs), first.about
    for other in others:
        about = {**other.about, **{key: value for key, value in about.items() if value}}
        for (arm, number), run in other.runs.items():
            kept = runs.get((arm, number), run)
            graded = [each.grading for each in (kept, run) if each.grading is not None]
            if strict and graded[1:] and _outcome(graded[0], first) != _outcome(graded[1], other):
                raise invalid(
                    str(first.path.parent),
                    f"{first.path.name} and {other.path.name} are both eval {first.id}, but grade "
                    f"run {number} of {arm} differently. Remove the folder that is out of date",
                )
            grading = run.grading if kept.grading is None else kept.grading
            runs[arm, number] = RunFiles(
                grading, kept.timing or run.timing, kept.fault or run.fault
            )
    return Eval(first.id, first.path, about, runs, tuple(other.path.name for other in others))


def _outcome(grading: object, owner: Eval) -> object:
    read = read_grading(grading, dig(grading, "summary"), str(owner.path))
    return read.score, read.wording
