"""Finding the cases that a skill's author keeps with it."""

from pathlib import Path

from skillratchet.contracts.errors import Refusal, join_truncated

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".csv", ".tsv")
_PLACES = (
    ("evals", "evals"),
    ("evals", "cases"),
    ("evals", "promptfooconfig"),
    ("", "promptfooconfig"),
)
"""A folder of the skill and a file's name without its suffix. The first that exists is used."""


def find_own_cases(skill: Path) -> Path | None:
    for folder, stem in _PLACES:
        found = _files_at(skill / folder, stem)
        if len(found) > 1:
            raise Refusal(
                "invalid_cases",
                f"{skill / folder} holds {join_truncated(path.name for path in found)}. Say which "
                "has the cases with --cases.",
            )
        if found:
            return found[0]
    return None


def own_case_files(skill: Path) -> list[Path]:
    return [path for folder, stem in _PLACES for path in _files_at(skill / folder, stem)]


def displaced_by(path: Path, skill: Path) -> Path | None:
    """The skill's own cases that a new file at `path` would be used in place of, or clash with."""
    places = [((skill / folder).resolve(), stem) for folder, stem in _PLACES]
    place = path.parent.resolve(), path.stem.lower()
    if place not in places or path.suffix.lower() not in _SUFFIXES:
        return None
    found = [_files_at(folder, stem) for folder, stem in places]
    first = next((position for position, files in enumerate(found) if files), -1)
    return found[first][0] if first >= places.index(place) else None


def _files_at(folder: Path, stem: str) -> list[Path]:
    return [
        path
        for path in sorted(folder.glob("*"))
        if path.stem.lower() == stem and path.suffix.lower() in _SUFFIXES and path.is_file()
    ]


def own_cases(skill: Path) -> Path:
    if found := find_own_cases(skill):
        return found
    raise no_cases(skill)


def no_cases(skill: Path) -> Refusal:
    return Refusal(
        "invalid_cases",
        f"{skill} has no cases. Put some in evals/evals.json, evals/cases.yaml or "
        "promptfooconfig.yaml there, or name a file with --cases.",
    )
