"""The interface of a case format's reader."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from skillratchet.cases.readers.records import CaseRecord, CaseSource, Listing
from skillratchet.contracts.cases import Case

SUFFIXES = (".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".csv", ".tsv")


class Links(NamedTuple):
    """What a case file refers to. Paths and patterns start from its folder."""

    files: Sequence[str] = ()
    """Files that the cases take their text from."""
    test_files: Sequence[str] = ()
    """Files that hold more of the cases."""
    by_position: Sequence[str] = ()
    """References that find a case by its position, which a subset of the cases would change."""


class CaseReader(ABC):
    """One format of cases. An instance reads that format's records in one file.

    A record's format is told by its content and never by the file's name, so that the files which
    `split` writes are read as their source was. One file may mix formats.
    """

    has_unique_ids: ClassVar[bool] = True
    """If False, a repeated id is numbered and not refused."""

    def __init__(self, path: Path, document: Any) -> None:
        self.path, self.document = path, document

    @staticmethod
    def places(skill: Path) -> list[Path]:
        """Where a skill keeps cases of this format, as paths without their suffixes."""
        return []

    @staticmethod
    def suites_at(place: Path) -> list[Path]:
        """What is there to read at one of the `places`: by default, the files of that name."""
        named = (path for path in sorted(place.parent.glob("*")) if path.stem.lower() == place.name)
        return [path for path in named if path.suffix.lower() in SUFFIXES and path.is_file()]

    @staticmethod
    def listing_of(source: CaseSource) -> Listing | None:
        """The records, if the format has a layout of its own and `source` is laid out so."""
        return None

    @abstractmethod
    def recognises(self, entry: CaseRecord) -> bool:
        """Whether the record is in this format."""

    @abstractmethod
    def case_of(self, entry: CaseRecord) -> Case:
        """The record as a case, with whatever cannot be run here named in `unsupported`.

        Raises ValueError, with the cause, for a malformed record.
        """

    def links(self) -> Links:
        """What the records that have been read refer to."""
        return Links()
