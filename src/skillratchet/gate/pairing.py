"""Two runs paired by case and trial, and the independent units that the pairs form.

A unit is a family of related cases, or else one case. A claim about other cases counts only units.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

from skillratchet.base.canonical import label_key
from skillratchet.base.errors import Refusal
from skillratchet.contracts.cases import CaseEntry
from skillratchet.contracts.objective import Unit
from skillratchet.contracts.runs import CaseResult, PairedOutcomes, Run, Trial
from skillratchet.gate.case_identity import match
from skillratchet.gate.versions import Rules

_ABSENT = Trial(None, "no result")
_VERDICT = attrgetter("passed")
UnitName = tuple[bool, str]
"""Whether the unit is a family, and that family's name or else a case's id."""


@dataclass(slots=True)
class PairedCase:
    """The first `paired` trials of each side pair up. A side that ran more has the rest after."""

    id: str
    family: str | None
    tags: tuple[str, ...]
    parent: list[Trial]
    candidate: list[Trial]
    paired: int
    input: str | None = None
    files: str | None = None

    def pairs(self) -> Iterator[tuple[Trial, Trial]]:
        return zip(self.parent[: self.paired], self.candidate, strict=False)


@dataclass(frozen=True)
class Pairing:
    cases: list[PairedCase]
    infrastructure_failures: int
    missing_pairs: int
    parent_only: list[str]
    candidate_only: list[str]
    renamed: list[str]
    """Cases that pair on their input, under different ids."""
    regraded: list[str]
    """Cases whose expected answer or assertions differ between the sides."""

    @property
    def gaps(self) -> int:
        return self.infrastructure_failures + self.missing_pairs

    def gap_ids(self) -> list[str]:
        return [case.id for case in self.cases if not _is_complete(case)] if self.gaps else []


def _is_complete(case: PairedCase) -> bool:
    return None not in map(_VERDICT, case.parent + case.candidate)


def pair_runs(parent: Run, candidate: Run) -> Pairing:
    left, right = _numbered_alike(parent.cases, candidate.cases)
    matched = match(left, right)
    both = [(left[i], right[j]) for i, j in sorted(matched.items())]
    taken = set(matched.values())
    parent_only = [case for i, case in enumerate(left) if i not in matched]
    candidate_only = [case for j, case in enumerate(right) if j not in taken]
    extra = _extra_trials(left, right)
    cases = [
        *(_paired(one, other, extra) for one, other in both),
        *(_paired(case, replace(case, trials={}), set()) for case in parent_only),
        *(_paired(replace(case, trials={}), case, set()) for case in candidate_only),
    ]
    gaps = Counter(gap for case in cases if not _is_complete(case) for gap in _gaps(case))
    return Pairing(
        cases=cases,
        infrastructure_failures=gaps["failure"],
        missing_pairs=gaps["missing"],
        parent_only=[case.id for case in parent_only],
        candidate_only=[case.id for case in candidate_only],
        renamed=[one.id for one, other in both if one.id != other.id],
        regraded=[a.id for a, b in both if a.expected and b.expected and a.expected != b.expected],
    )


def _labels(cases: list[CaseResult]) -> set[int]:
    return {label for case in cases for label in case.trials}


def _numbered_alike(*sides: list[CaseResult]) -> list[list[CaseResult]]:
    """Trials numbered 0-1 on one side and 1-2 on the other, say, pair by their order."""
    one, other = map(_labels, sides)
    if one <= other or other <= one:
        return list(sides)
    ranks = [{label: n for n, label in enumerate(sorted(labels), 1)} for labels in (one, other)]
    return [
        [replace(case, trials={rank[k]: t for k, t in case.trials.items()}) for case in cases]
        for cases, rank in zip(sides, ranks, strict=True)
    ]


def _extra_trials(left: list[CaseResult], right: list[CaseResult]) -> set[int]:
    """Trials that one side alone ran, for every case. A rerun of chosen cases is a missing pair."""
    in_left = _labels(left)
    return {
        label
        for label in in_left ^ _labels(right)
        if all(label in case.trials for case in (left if label in in_left else right))
    }


def _paired(one: CaseResult, other: CaseResult, extra: set[int]) -> PairedCase:
    own, others = one.family, other.family
    if own != others and own and others and label_key(own) != label_key(others):
        raise Refusal(
            "invalid_report",
            f"Case {one.id} is in family {own} in the parent's results and in "
            f"{others} in the candidate's. Make the two agree.",
        )
    labels = sorted((one.trials.keys() | other.trials.keys()) - extra)
    parent, candidate = [], []
    for label in labels:
        parent.append(one.trials.get(label, _ABSENT))
        candidate.append(other.trials.get(label, _ABSENT))
    if extra:
        for trials, side in ((parent, one), (candidate, other)):
            trials += [side.trials[label] for label in sorted(extra & side.trials.keys())]
    return PairedCase(
        one.id,
        own or others,
        one.tags or other.tags,
        parent,
        candidate,
        len(labels),
        one.input or other.input,
        one.files or other.files,
    )


def _gaps(case: PairedCase) -> Iterator[str]:
    for one, other in case.pairs():
        if one is _ABSENT or other is _ABSENT:
            yield "missing"
        elif one.passed is None or other.passed is None:
            yield "failure"
    for trial in (*case.parent[case.paired :], *case.candidate[case.paired :]):
        if trial.passed is None:
            yield "failure"


def without_gaps(cases: Iterable[PairedCase]) -> list[PairedCase]:
    """Only the pairs that have a verdict on both sides."""
    kept = []
    for case in cases:
        if _is_complete(case):
            kept.append(case)
        elif pairs := [p for p in case.pairs() if None not in (p[0].passed, p[1].passed)]:
            parent, candidate = (
                [pair[n] for pair in pairs]
                + [t for t in side[case.paired :] if t.passed is not None]
                for n, side in enumerate((case.parent, case.candidate))
            )
            kept.append(replace(case, parent=parent, candidate=candidate, paired=len(pairs)))
    return kept


def with_gaps_filled(
    cases: Iterable[PairedCase], parent: Trial, candidate: Trial
) -> list[PairedCase]:
    """Each trial with no verdict is replaced by its side's stand-in."""
    return [
        case
        if _is_complete(case)
        else replace(
            case,
            parent=[parent if t.passed is None else t for t in case.parent],
            candidate=[candidate if t.passed is None else t for t in case.candidate],
        )
        for case in cases
    ]


def count_outcomes(cases: Iterable[PairedCase]) -> PairedOutcomes:
    counts = Counter((one.passed, other.passed) for case in cases for one, other in case.pairs())
    return PairedOutcomes(
        repairs=counts[False, True],
        regressions=counts[True, False],
        preserved_successes=counts[True, True],
        unresolved_failures=counts[False, False],
    )


def changed_cases(cases: Iterable[PairedCase]) -> tuple[list[str], list[str]]:
    """The ids of the cases that passed more often, and of those that passed less often."""
    net = {}
    for case in cases:
        change = 0
        for one, other in case.pairs():
            if one.passed is not None and other.passed is not None:
                change += other.passed - one.passed
        net[case.id] = change
    return sorted(k for k, n in net.items() if n > 0), sorted(k for k, n in net.items() if n < 0)


Grouped = CaseEntry | CaseResult | PairedCase
"""Any form of a case. Its id, family, input and files decide the unit that it belongs to."""


def copies_of(rules: Rules, cases: Sequence[Grouped]) -> list[list[int]]:
    """Positions of the cases that ask one thing: the same input, over the same files."""
    groups: dict[object, list[int]] = defaultdict(list)
    for position, case in enumerate(cases):
        known = rules.same_input_is_one_case and case.input
        groups[(case.input, case.files) if known else position].append(position)
    return list(groups.values())


def repeated_inputs(rules: Rules, cases: Sequence[Grouped]) -> list[list[int]]:
    """The groups of `copies_of` that have more than one case."""
    if not any(case.input for case in cases):
        return []
    return [copies for copies in copies_of(rules, cases) if len(copies) > 1]


def unit_names(rules: Rules, cases: Sequence[Grouped], unit: Unit | None) -> list[UnitName]:
    """Each case's unit. Families that share an input are one unit."""
    names: list[UnitName] = []
    ids = set()
    for position, case in enumerate(cases):
        # One id with another input on each side is two cases.
        own = f"{case.id}\0{position}" if case.id in ids else case.id
        names.append((True, case.family) if unit != "case" and case.family else (False, own))
        ids.add(case.id)
    joined: dict[UnitName, UnitName] = {}

    def root(name: UnitName) -> UnitName:
        while name in joined:
            name = joined[name]
        return name

    for copies in repeated_inputs(rules, cases):
        *others, kept = sorted({root(names[position]) for position in copies})
        joined.update(dict.fromkeys(others, kept))
    return [root(name) for name in names] if joined else names


def count_units(rules: Rules, cases: Sequence[Grouped], unit: Unit | None) -> int:
    return len(set(unit_names(rules, cases, unit)))


def units_of(rules: Rules, cases: Sequence[Grouped], unit: Unit) -> list[list[int]]:
    """Positions of the cases in each unit."""
    groups = defaultdict(list)
    for position, name in enumerate(unit_names(rules, cases, unit)):
        groups[name].append(position)
    return list(groups.values())


def unit_for(cases: Sequence[Grouped], registered: Unit | None) -> Unit:
    return "family" if registered != "case" and any(case.family for case in cases) else "case"


def usable(rules: Rules, cases: list[PairedCase], unit: Unit) -> list[PairedCase]:
    """A family's sides must be able to trade places, so its unpaired trials are left out."""
    if unit == "case" or all(len(case.parent) == len(case.candidate) for case in cases):
        return cases
    if count_units(rules, cases, unit) == len(copies_of(rules, cases)):
        return cases
    return [
        replace(case, parent=case.parent[: case.paired], candidate=case.candidate[: case.paired])
        if len(case.parent) != len(case.candidate)
        else case
        for case in cases
    ]
