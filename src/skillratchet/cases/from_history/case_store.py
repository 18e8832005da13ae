"""The file that `cases add` puts its cases in. Whatever that holds already stays as it is."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from skillratchet.base.canonical import storable
from skillratchet.base.errors import Refusal
from skillratchet.base.json_text import dig
from skillratchet.base.text import read_bytes
from skillratchet.base.yaml_text import dump_yaml
from skillratchet.cases.finding import find_own_cases
from skillratchet.cases.grow.grown_file import check_output, eval_of, evals_file
from skillratchet.cases.grow.seeds import Seeds, first_file
from skillratchet.cases.readers.case_files import read_case_file
from skillratchet.cases.readers.own_format import record_of
from skillratchet.cases.readers.reader import CaseRecord, CaseSource
from skillratchet.contracts.cases import Case
from skillratchet.workspace import disk, outputs

_APART = "from-conversations.json"


@dataclass(frozen=True)
class CaseStore:
    path: Path
    skill_name: str
    is_its_own: bool
    """Whether `check` finds it without `--cases`."""
    usual: tuple[Path, ...]
    """The files that an earlier command may have added to."""

    @staticmethod
    def of(skill: Path, name: str, output: Path | None, *, is_frozen: bool) -> "CaseStore":
        """By default the skill's own file, unless an experiment `is_frozen` on that."""
        own, first = find_own_cases(skill), first_file(skill)
        can_take_more = own and own.parent == first.parent and own.suffix in (".json", ".jsonl")
        main, apart = own if own and can_take_more else first, first.with_name(_APART)
        path = output or (apart if own and (is_frozen or not can_take_more) else main)
        store = CaseStore(path, name, path.resolve() == (own or first).resolve(), (main, apart))
        if not path.exists():
            outputs.check_output(path, folder=False, in_skill=True)
            check_output(path, skill, Seeds.of(first, []))
        try:
            store.content_with([Case("chat-0", "?", rubric=("?",))])
        except Refusal:
            if output or not path.exists() or path.name == _APART:
                raise
            return CaseStore.of(skill, name, apart, is_frozen=True)
        return store

    def cases(self) -> list[Case]:
        return read_case_file(self.path).cases if self.path.exists() else []

    def known_ids(self) -> set[str]:
        files = filter(Path.exists, {self.path, *self.usual})
        return {case.id for file in files for case in read_case_file(file).cases}

    def add(self, cases: Sequence[Case]) -> None:
        content = self.content_with(cases)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        disk.write_file(self.path.resolve(), content)

    def content_with(self, cases: Sequence[Case]) -> bytes:
        """It is read back first, to be sure that no other case would change."""
        before = self.cases()
        content = self._extended(cases) if before else self._new(cases)
        try:
            after = read_case_file(self.path, content.decode("utf-8-sig")).cases
        except (Refusal, UnicodeError):
            after = []
        added = [(case.id, case.input) for case in after[len(before) :]]
        if after[: len(before)] != before or added != [(case.id, case.input) for case in cases]:
            raise Refusal(
                "output_exists",
                f"Cases cannot be added to {self.path} without changing its others. Name a new "
                "file with --output.",
            )
        return content

    def _new(self, cases: Sequence[Case]) -> bytes:
        if self.path.suffix == ".json":
            return evals_file(self.skill_name, list(map(eval_of, cases)))
        records = storable([record_of(case) for case in cases])
        if self.path.suffix in (".yaml", ".yml"):
            return dump_yaml(records, blocks=True).encode()
        return "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in records).encode()

    def _extended(self, cases: Sequence[Case]) -> bytes:
        """Lines and a YAML list only get longer, so their comments and layout are kept."""
        if self.path.suffix != ".json":
            old = read_bytes(self.path, "invalid_cases")
            return old + b"\n" * (not old.endswith(b"\n")) + self._new(cases)
        listing = CaseSource(self.path).listing()
        written = eval_of if dig(listing.document, "evals") else record_of
        entries = [*listing.entries, *(CaseRecord("", storable(written(case))) for case in cases)]
        return next(iter(listing.write("", entries).values()))
