"""Dividing cases into train, validation and test, whole families at a time."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping

from skillratchet.base.canonical import text_digest
from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import count, join_truncated
from skillratchet.contracts.cases import Case
from skillratchet.contracts.runs import Split

_Label = str | bool | None
_ALL = None


def _labels(case: Case) -> tuple[_Label, ...]:
    """What is shared out: all cases, each tag, and each answer to `should_trigger`."""
    trigger = () if case.should_trigger is None else (case.should_trigger,)
    return (_ALL, *case.tags, *trigger)


def same_task(case: Case) -> Hashable:
    """A key that is equal for cases that put the same question, whatever their ids."""
    text = " ".join(case.input.casefold().split())
    return (text, case.circumstances) if text else case.id


def groups_of(cases: list[Case]) -> list[list[Case]]:
    """Cases that must stay together: those of one family, and those with one input."""
    leader = list(range(len(cases)))

    def find(position: int) -> int:
        while leader[position] != position:
            leader[position] = position = leader[leader[position]]
        return position

    first: dict[Hashable, int] = {}
    for position, case in enumerate(cases):
        for key in (("task", same_task(case)), ("family", case.family or position)):
            leader[find(position)] = find(first.setdefault(key, position))
    groups = defaultdict(list)
    for position, case in enumerate(cases):
        groups[find(position)].append(case)
    return list(groups.values())


def assign(cases: list[Case], ratios: Mapping[Split, float], seed: int) -> dict[str, Split]:
    """A split for each id. It depends on the cases and the seed, not on their order.

    Large groups and rare tags go first, each to the split furthest behind its share of the
    group's labels and of all cases. A split that a case already names is kept.
    """
    totals = Counter(label for case in cases for label in _labels(case))
    filled: dict[Split, Counter[_Label]] = {split: Counter() for split in ratios}
    open_splits = [split for split, ratio in ratios.items() if ratio > 0]
    groups = groups_of(cases)
    if len(groups) < len(open_splits):
        raise Refusal(
            "invalid_cases",
            f"The cases form {count(len(groups), 'family', 'families')}, too few for "
            f"{len(open_splits)} splits. A family is one task's paraphrases; topics belong in "
            "`tags`.",
        )

    def turn(group: list[Case]) -> tuple[object, ...]:
        rarest = min((totals[label], str(label or "")) for case in group for label in _labels(case))
        name = min(case.id for case in group)
        return pinned_split(group) is None, -len(group), rarest, text_digest(f"{seed} {name}")

    def fullness(split: Split, labels: Counter[_Label]) -> float:
        shares = sorted(
            n * (filled[split][label] + n / 2) / totals[label] ** 0.5 for label, n in labels.items()
        )
        return sum(shares) / ratios[split]

    assigned = {}
    for position, group in enumerate(sorted(groups, key=turn)):
        labels = Counter(label for case in group for label in _labels(case))
        empty = [split for split in open_splits if not filled[split]]
        choices = empty if len(groups) - position <= len(empty) else open_splits
        split = pinned_split(group) or min(choices, key=lambda split: fullness(split, labels))
        filled[split].update(labels)
        assigned.update({case.id: split for case in group})
    return assigned


def pinned_split(group: list[Case]) -> Split | None:
    """The split that a group's cases name, if any. Refuses a group that names two."""
    named = {case.split for case in group if case.split}
    if len(named) > 1:
        raise Refusal(
            "test_validation_leakage" if {"test", "validation"} <= named else "invalid_cases",
            f"{join_truncated(case.id for case in group if case.split)} share a family or an "
            f"input, but are marked {' and '.join(sorted(named))}. Give them one `split`, or none.",
        )
    return next(iter(named), None)
