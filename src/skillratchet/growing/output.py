"""Where the grown file and its input files go. All is settled before any call is paid for."""

import os
import re
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from skillratchet.contracts.canonical import sha256
from skillratchet.contracts.cases import Case
from skillratchet.contracts.errors import Refusal
from skillratchet.evaluation.attachments import Attachment, read_attachments
from skillratchet.evaluation.checkpoints import Checkpoint
from skillratchet.growing import records
from skillratchet.growing.seeds import Seeds
from skillratchet.importers.attached import leads_outside, place_of, source_of
from skillratchet.importers.own_cases import displaced_by
from skillratchet.skill.folder import read_folder
from skillratchet.skill.paths import is_evaluation_data
from skillratchet.skill.tree import ENTRY_POINT, File, Package
from skillratchet.workspace import disk, outputs

_MOST_ROOM = 20_000_000


@dataclass(frozen=True)
class Destination:
    path: Path
    folder: str
    """The name of a new folder beside it, for the writer's files."""
    copies: dict[str, Attachment]
    """The seeds' files that it would not find, by their paths from it."""
    renamed: dict[str, str]
    """The seeds' paths that lead outside their folder, and what takes their place."""
    scripts: dict[str, str]
    """The same, for the words of their commands."""
    checkpoint: Checkpoint
    """It knows what an unfinished run wrote, which is replaced unless it was edited since."""

    @staticmethod
    def of(path: Path, skill: Path, seeds: Seeds, checkpoint: Checkpoint) -> "Destination":
        if not _is_unfinished(path, checkpoint):
            outputs.check_output(path, folder=False, in_skill=True)
        _check(path, skill, seeds)
        copies, renamed, moved = dict[str, Attachment](), dict[str, str](), dict[str, str]()
        for name in sorted(seeds.attachments, key=leads_outside):
            attachment = seeds.attachments[name]
            if _finds(path, name, attachment):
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
            if leads_outside(word) or not _can_copy(path, place_of(word), script, copies):
                moved[word] = str(script.source.resolve())
        for place in copies:
            outputs.check_output(path.parent / place, folder=False)
            _check_unseen(path.parent / place, skill)
        stem = re.sub(r"[^A-Za-z0-9_]+", "-", path.stem).strip("-") or "cases"
        used = {place.partition("/")[0] for place in (*copies, *map(place_of, seeds.attachments))}
        folder = _free(path.parent / f"{stem}-files", used, checkpoint).name
        return Destination(path, folder, copies, renamed, moved, checkpoint)

    def require_room(self, seeds: Seeds, cases: int) -> None:
        """For that many cases, which are taken to be twice the seeds' size, and for the copies."""
        rendered = records.render(seeds.cases, len(seeds.cases), self.path.suffix.lower())
        copied = (file.content for each in self.copies.values() for file in each.files.values())
        size = 2 * cases * len(rendered) // len(seeds.cases) + sum(map(len, copied))
        disk.require_room(nearest_folder(self.path), min(size, _MOST_ROOM))

    def write(
        self, cases: list[Case], seeds: int, made: dict[str, bytes]
    ) -> tuple[Path, list[Path]]:
        """The file, and what went beside it. A name that was taken meanwhile is left alone."""
        beside, written = self.path.parent, []
        for place, attachment in self.copies.items():
            if not os.path.lexists(beside / place):
                written.append(beside / place)
                for name, file in attachment.files.items():
                    _write_new(beside / name, file)
        if made:
            inside = {name.partition("/")[2]: File(content) for name, content in made.items()}
            self.checkpoint.note_output((files := Package.of(inside)).fingerprint())
            if _is_unfinished(beside / self.folder, self.checkpoint):
                disk.remove(beside / self.folder)
            outputs.write_folder(beside / self.folder, files)
            written.insert(0, beside / self.folder)
        path = _free(self.path, set(), self.checkpoint)
        content = records.render(list(map(self._with_its_files, cases)), seeds, path.suffix.lower())
        self.checkpoint.note_output(sha256(content))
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


def _check(path: Path, skill: Path, seeds: Seeds) -> None:
    if path.suffix.lower() not in records.SUFFIXES:
        raise Refusal("usage_error", f"--output {path} must end in .yaml, .json or .jsonl.")
    _check_unseen(path, skill)
    for name, attachment in seeds.attachments.items():
        if path.resolve().is_relative_to(attachment.source.resolve()):
            raise Refusal(
                "unsafe_output",
                f"{path} is inside {name}, which a case gives to the agent. Choose another folder.",
            )


def _check_unseen(path: Path, skill: Path) -> None:
    """Neither by an agent as a part of a skill, nor by us as its author's own cases."""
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


def nearest_folder(path: Path) -> Path:
    return next(folder for folder in path.resolve().parents if folder.is_dir())


def _is_unfinished(path: Path, checkpoint: Checkpoint) -> bool:
    """Whether it is a file or a folder just as an earlier run of this command left it."""
    if path.is_symlink() or not checkpoint.journal.entries:
        return False
    try:
        if path.is_dir():
            return checkpoint.wrote(read_folder(path).fingerprint())
        return path.is_file() and checkpoint.wrote(sha256(path.read_bytes()))
    except (OSError, Refusal):
        return False


def _free(path: Path, used: set[str], checkpoint: Checkpoint) -> Path:
    names = (path if n == 1 else path.with_stem(f"{path.stem}-{n}") for n in count(1))
    unused = (name for name in names if name.name not in used)
    return next(n for n in unused if not os.path.lexists(n) or _is_unfinished(n, checkpoint))


def _write_new(path: Path, file: File) -> None:
    if not os.path.lexists(path):
        disk.place_file(path, file.content, path.parent, 0o777 if file.executable else 0o666)
