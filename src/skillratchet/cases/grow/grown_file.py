"""The grown file and its input files: what they hold, and where they go.

Seeds of any format are written in ours, with the meaning that they had. Every path is settled
before any call is paid for.
"""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from skillratchet.base.canonical import sha256, storable
from skillratchet.base.errors import Refusal
from skillratchet.base.yaml_text import dump_yaml
from skillratchet.cases import planner
from skillratchet.cases.finding import displaced_by
from skillratchet.cases.grow.seeds import Seeds, first_file
from skillratchet.cases.readers.own_format import as_json, record_of
from skillratchet.cases.readers.reader import Record
from skillratchet.cases.splits import assign, groups_of
from skillratchet.contracts.cases import Case
from skillratchet.contracts.runs import Split
from skillratchet.skill.folder import read_folder
from skillratchet.skill.tree import ENTRY_POINT, File, Package, is_evaluation_data
from skillratchet.trials.attachments import (
    Attachment,
    is_sent,
    leads_outside,
    place_of,
    read_attachments,
    rebased,
    source_of,
)
from skillratchet.trials.call_cache import Checkpoint
from skillratchet.workspace import disk, outputs

_YAML, _LINES = (".yaml", ".yml"), (".jsonl", ".ndjson")
_SUFFIXES = (*_YAML, ".json", *_LINES)
_HEADER = """\
# A model wrote each case that is tagged model-labelled. Read them, mend or delete what is wrong,
# and give one `family` to any that are variants of one task.
"""
_NEW = "\n# The seeds end here. The cases below are new.\n"

_MOST_ROOM, _USUAL_CASE = 20_000_000, 2000


@dataclass(frozen=True)
class Destination:
    """Where the grown file goes, and how the seeds' files will be found from there."""

    path: Path
    folder: str
    """A new folder beside it, for the writer's files, as the cases name that."""
    copies: dict[str, Attachment]
    """The seeds' files that must be copied beside it, by their paths from it."""
    renamed: dict[str, str]
    """The seeds' paths that lead outside their folder, and what takes their place."""
    scripts: dict[str, str]
    """The same, for the words of their commands."""
    skill_name: str | None
    """Set for a skill's first cases, which are written as skill-creator's."""
    checkpoint: Checkpoint
    """Knows what an unfinished run wrote, which is replaced unless it was edited since."""

    @staticmethod
    def of(
        path: Path, skill: Path, title: str, seeds: Seeds, checkpoint: Checkpoint
    ) -> "Destination":
        skill_name = (
            title if path.resolve() == first_file(skill).resolve() and not seeds.cases else None
        )
        if not is_unfinished(path, checkpoint):
            outputs.check_output(path, folder=False, in_skill=True)
            check_output(path, skill, seeds)
        copies, renamed, moved = dict[str, Attachment](), dict[str, str](), dict[str, str]()
        for name in sorted(seeds.attachments, key=leads_outside):
            attachment = seeds.attachments[name]
            if _finds(path, name, attachment):
                continue
            if is_sent(name):
                renamed[name] = rebased(name, seeds.path, path.parent)
                continue
            # Its place in the trial's folder: for a path that leads outside, its last name.
            place = attachment.source.resolve().name if place_of(name) == ".." else place_of(name)
            is_copied = _can_copy(path, place, attachment, copies)
            if leads_outside(name):
                renamed[name] = place if is_copied else str(attachment.source.resolve())
            elif not is_copied:
                raise Refusal(
                    "output_exists",
                    f"The seeds need their {name} beside {path}, where another has that name. "
                    "Choose another folder for --output.",
                )
        for word, script in seeds.scripts.items():
            if _finds(path, word, script):
                continue
            stays = leads_outside(word) or "node_modules" in word
            if stays or not _can_copy(path, place_of(word), script, copies):
                moved[word] = str(script.source.resolve())
        for place in copies:
            outputs.check_output(path.parent / place, folder=False)
            _check_unseen(path.parent / place, skill)
        stem = re.sub(r"[^A-Za-z0-9_]+", "-", path.stem).strip("-") or "cases"
        used = {place.partition("/")[0] for place in (*copies, *map(place_of, seeds.attachments))}
        folder = _free_path(
            path.parent / ("files" if skill_name else f"{stem}-files"), used, checkpoint
        ).name
        folder = f"evals/{folder}" if skill_name else folder
        return Destination(path, folder, copies, renamed, moved, skill_name, checkpoint)

    def require_room(self, seeds: Seeds, cases: int) -> None:
        """Refuses a disk with no room for the copies and `cases` cases of twice the seeds' size."""
        rendered = _render(seeds.cases, len(seeds.cases), self.path.suffix.lower())
        copied = (file.content for each in self.copies.values() for file in each.files.values())
        each = len(rendered) // len(seeds.cases) if seeds.cases else _USUAL_CASE
        size = 2 * cases * each + sum(map(len, copied))
        disk.require_room(nearest_folder(self.path), min(size, _MOST_ROOM))

    def write(
        self, cases: list[Case], seeds: int, made: dict[str, bytes]
    ) -> tuple[Path, list[Path]]:
        """Writes the file, and gives its path and what went beside it.

        The first `seeds` cases are the seeds. A name that was taken meanwhile is left alone.
        """
        beside, written = self.path.parent, []
        for place, attachment in self.copies.items():
            if not os.path.lexists(beside / place):
                written.append(beside / place)
                for name, file in attachment.files.items():
                    if not os.path.lexists(copy := beside / name):
                        mode = 0o777 if file.executable else 0o666
                        disk.place_file(copy, file.content, copy.parent, mode)
        if made:
            folder, start = beside / Path(self.folder).name, len(self.folder) + 1
            inside = {name[start:]: File(content) for name, content in made.items()}
            self.checkpoint.note_output((files := Package.of(inside)).fingerprint())
            if is_unfinished(folder, self.checkpoint):
                disk.remove(folder)
            outputs.write_folder(folder, files)
            written.insert(0, folder)
        path = _free_path(self.path, set(), self.checkpoint)
        if self.skill_name:
            content = _as_evals(self.skill_name, cases)
        else:
            content = _render(list(map(self._with_its_files, cases)), seeds, path.suffix.lower())
        self.checkpoint.note_output(sha256(content))
        path.parent.mkdir(parents=True, exist_ok=True)
        disk.write_file(path, content)
        return path, written

    def _with_its_files(self, case: Case) -> Case:
        files, hidden = (
            tuple(self.renamed.get(name, name) for name in names)
            for names in (case.files, case.hidden_files)
        )
        checks = tuple(
            {**check, "command": [self.scripts.get(str(word), word) for word in check["command"]]}
            if isinstance(check.get("command"), list)
            else check
            for check in case.checks
        )
        return replace(case, files=files, hidden_files=hidden, checks=checks)


def with_splits(cases: list[Case], seeds: int) -> list[Case]:
    """The cases with splits for the new ones, which follow the first `seeds`.

    If the seeds all name a split, each new case gets one. Otherwise only a variant does, which is
    its seed's.
    """
    marked, groups = [case.split for case in cases[:seeds]], groups_of(cases)
    splits: dict[str, Split | None] = {}
    for group in groups:
        named = next((case.split for case in group if case.split), None)
        splits |= {case.id: named for case in group}
    if marked and all(marked) and (free := [case for case in cases if splits[case.id] is None]):
        ratios = _ratios(set(marked), len(groups))
        # Each stands alone here: seeds that share a family across splits are for `init` to report.
        placed = [Case(c.id, tags=c.tags, split=c.split or splits[c.id]) for c in cases]
        splits |= assign([*(case for case in placed if case.split), *free], ratios, seed=0)
    return [*cases[:seeds], *(replace(case, split=splits[case.id]) for case in cases[seeds:])]


def _ratios(marked: set[Split | None], families: int) -> dict[Split, float]:
    """The seeds' own splits. Validation alone is how a small suite starts, and not a choice."""
    if marked == {"validation"}:
        return dict(planner.ratios_for(families))
    if marked == {"train", "test"}:
        return planner.ratios_for(families, "single")
    shares = planner.ratios_for(planner.FEWEST_FOR_A_TEST)
    return {name: share for name, share in shares.items() if name in (*marked, "validation")}


def _render(cases: Sequence[Case], seeds: int, suffix: str) -> bytes:
    """The file's content. The first `seeds` cases are the seeds."""
    records = [storable(record_of(case, in_lines=suffix in _LINES)) for case in cases]
    if suffix in _YAML:
        parts = ["\n" + dump_yaml([record], blocks=True) for record in records]
        return "".join([_HEADER, *parts[:seeds], _NEW * bool(seeds), *parts[seeds:]]).encode()
    if suffix in _LINES:
        return "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in records).encode()
    return as_json(cases).encode()


def _as_evals(skill: str, cases: Sequence[Case]) -> bytes:
    numbered = enumerate(cases, 1)
    return evals_file(skill, [{**eval_of(case), "id": n, "name": case.id} for n, case in numbered])


def evals_file(skill: str, evals: list[Record]) -> bytes:
    document = storable({"skill_name": skill, "evals": evals})
    return (json.dumps(document, ensure_ascii=False, indent=2) + "\n").encode()


def eval_of(case: Case) -> Record:
    """A case of ours, under skill-creator's keys where it has them."""
    keys = {"input": "prompt", "expected": "expected_output", "rubric": "expectations"}
    return {keys.get(key, key): value for key, value in record_of(case).items()}


def nearest_folder(path: Path) -> Path:
    return next(folder for folder in path.resolve().parents if folder.is_dir())


def check_output(path: Path, skill: Path, seeds: Seeds) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise Refusal("usage_error", f"--output {path} must end in .yaml, .json or .jsonl.")
    _check_unseen(path, skill)
    for name, attachment in seeds.attachments.items():
        if path.resolve().is_relative_to(attachment.source.resolve()):
            raise Refusal(
                "unsafe_output",
                f"{path} is inside {name}, which a case gives to the agent. Choose another folder.",
            )


def _check_unseen(path: Path, skill: Path) -> None:
    """Refuses a path that an agent would see in a skill, or that would pass for its cases."""
    place = path.resolve()
    for root in place.parents:
        if root != skill.resolve() and not (root / ENTRY_POINT).is_file():
            continue
        if own := displaced_by(place, root):
            cause = f"would compete with {own} as the skill's own cases"
        elif root == skill.resolve() and not is_evaluation_data(place.relative_to(root).as_posix()):
            cause = "would be a part of the skill, so the agent could read the answers"
        else:
            continue
        mend = f"Choose a name such as {skill / 'evals' / 'grown.yaml'}, or one outside the skill."
        raise Refusal("unsafe_output", f"{path} {cause}. {mend}")


def _can_copy(
    path: Path, place: str, attachment: Attachment, copies: dict[str, Attachment]
) -> bool:
    """Whether `place` can lead to it from the file at `path`. A copy that it takes is noted."""
    if os.path.lexists(source_of(place, path)) or place == path.name:
        return _finds(path, place, attachment)
    return copies.setdefault(place, attachment).digest == attachment.digest


def _finds(path: Path, name: str, attachment: Attachment) -> bool:
    """Whether `name` leads from the file at `path` to the same content."""
    try:
        return read_attachments([Case("", files=(name,))], [path])[name].files == attachment.files
    except (Refusal, OSError):
        return False


def is_unfinished(path: Path, checkpoint: Checkpoint) -> bool:
    """Whether it is a file or a folder just as an earlier run of this command left it."""
    if path.is_symlink() or not checkpoint.journal.entries:
        return False
    try:
        if path.is_dir():
            return checkpoint.wrote(read_folder(path).fingerprint())
        return path.is_file() and checkpoint.wrote(sha256(path.read_bytes()))
    except (OSError, Refusal):
        return False


def _free_path(path: Path, used: set[str], checkpoint: Checkpoint) -> Path:
    names = (path if n == 1 else path.with_stem(f"{path.stem}-{n}") for n in count(1))
    unused = (name for name in names if name.name not in used)
    return next(n for n in unused if not os.path.lexists(n) or is_unfinished(n, checkpoint))
