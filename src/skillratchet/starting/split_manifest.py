"""Giving each case a split. They go into a manifest, so the author's file stays as it is."""

from collections.abc import Iterator, Sequence

from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import count, join_truncated
from skillratchet.cases import planner
from skillratchet.cases.split_writer import manifest_of, manifest_text
from skillratchet.cases.splits import assign, groups_of, pinned_split
from skillratchet.contracts.cases import Case, CaseSet
from skillratchet.contracts.runs import SPLITS, Split
from skillratchet.experiment.case_registry import Inheritance
from skillratchet.gate.case_identity import CaseIndex

_FEWEST_TO_PASS = planner.FEWEST_HELD_OUT // 2


class EarlierSplits:
    """Where a predecessor's cases must stay, so that none that was tuned on becomes a test."""

    def __init__(self, earlier: Inheritance, train: CaseSet) -> None:
        sets: list[tuple[Split, list[CaseSet]]] = [
            ("train", [train, *earlier.spent]),
            ("validation", earlier.exposed),
            ("test", [earlier.test]),
        ]
        self._known = [
            (split, CaseIndex(entries, sealed=True), {e.input for e in entries if e.input})
            for split, each in sets
            for entries in [[entry for found in each for entry in found.cases]]
        ]

    def of(self, group: Sequence[Case]) -> Split | None:
        entries = [case.entry() for case in group]
        for split, index, inputs in self._known:
            if any(index.find(entry) or entry.input in inputs for entry in entries):
                return split
        return None

    def unsealed(self, cases: Sequence[Case]) -> list[str]:
        """The ids of the predecessor's unspent test cases that are test cases no longer."""
        return [case.id for case in cases if case.split != "test" and self.of([case]) == "test"]


def split_cases(cases: list[Case], earlier: EarlierSplits | None) -> list[Case]:
    """Families are shared out, not cases, because the gate counts each family once."""
    if all(case.split for case in cases):
        return cases
    groups = groups_of(cases)
    units = [_as_one(group, earlier) for group in groups]
    ratios = planner.ratios_for(len(units))
    assigned = assign(units, ratios, seed=0)
    if ratios["test"] and list(assigned.values()).count("test") < _FEWEST_TO_PASS:
        # Too few were free to move. A test that nothing could pass would waste them.
        assigned = assign(units, planner.ratios_for(planner.FEWEST_FOR_TRAIN), seed=0)
    pairs = zip(units, groups, strict=True)
    splits = {case.id: assigned[unit.id] for unit, group in pairs for case in group}
    return [case.in_split(splits[case.id]) for case in cases]


def joining(written: Sequence[Case], joined: Sequence[Case]) -> Iterator[Notice]:
    """Says which cases were given a family for sharing an answer."""
    given = [new for old, new in zip(written, joined, strict=True) if old.family != new.family]
    if given:
        families = count(len({case.family for case in given}), "family", "families")
        message = (
            f"{len(given):,} cases count as {families}, because cases with the same answer are "
            f"taken for one task ({join_truncated(case.id for case in given)}). If they are "
            "different tasks, give each a `family` of its own."
        )
        yield Notice(code="same_answer", message=message)


def require_validation(cases: Sequence[Case], source: object) -> None:
    if not any(case.split == "validation" for case in cases):
        raise Refusal(
            "invalid_cases",
            f"{source} leaves no case for validation, where edits are decided. Give some "
            "`split: validation`, or take the splits out.",
        )


def _as_one(group: list[Case], earlier: EarlierSplits | None) -> Case:
    first = min(group, key=lambda case: case.id)
    return Case(
        id=first.id,
        tags=tuple(sorted({tag for case in group for tag in case.tags})),
        should_trigger=first.should_trigger,
        split=pinned_split(group) or (earlier.of(group) if earlier else None),
    )


def manifest_for(cases: Sequence[Case]) -> str:
    ratios = {split: sum(c.split == split for c in cases) / len(cases) for split in SPLITS}
    return manifest_text(manifest_of(cases, ratios, seed=0, files={}))
