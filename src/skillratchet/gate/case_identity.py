"""Matching a run's cases to the registered ones, and giving them their families and tags.

Two cases are the same case by their id and input, never by their position.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from skillratchet.base.canonical import label_key, text_digest
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import count, join_truncated
from skillratchet.contracts.cases import CaseEntry, CaseSet, label_digest
from skillratchet.contracts.objective import Protected
from skillratchet.contracts.runs import CaseResult, Run, Split

_PARAMETER = re.compile(r"[^\[]*::[^\[]*\[(.+)\]", re.DOTALL)
Identified = CaseResult | CaseEntry


def _may_be_same(one: str | None, other: str | None) -> bool:
    return one is None or other is None or one == other


def match(left: Sequence[Identified], right: Sequence[Identified]) -> dict[int, int]:
    """Positions in `left` to positions in `right`, one to one.

    Equal ids match unless their inputs differ. What remains matches on input.
    """
    by_id = {case.id: position for position, case in enumerate(right)}
    matched = {}
    for position, case in enumerate(left):
        other = by_id.get(case.id)
        if other is not None and _may_be_same(case.input, right[other].input):
            matched[position] = other
    keys: list[Callable[[Identified], Hashable]] = [
        lambda case: (case.input, case.expected),
        lambda case: case.input,
    ]
    for key in keys:
        if len(matched) == min(len(left), len(right)):
            break
        taken = set(matched.values())
        waiting = defaultdict(list)
        for position in reversed(range(len(right))):
            if position not in taken and right[position].input:
                waiting[key(right[position])].append(position)
        for position, case in enumerate(left):
            if position not in matched and (queue := waiting.get(key(case))):
                matched[position] = queue.pop()
    return matched


def names_of(case_id: str) -> list[str]:
    """A case's id and, for a pytest id such as `tests.test_x::test_case[a1]`, its parameter."""
    found = _PARAMETER.fullmatch(case_id) if case_id.endswith("]") else None
    return [case_id, found[1]] if found else [case_id]


class CaseIndex:
    """Looks a result's case up among known entries, which may be sealed."""

    def __init__(self, entries: Sequence[CaseEntry], *, sealed: bool = False) -> None:
        self._sealed = sealed
        self._by_id = {entry.id: entry for entry in entries}
        self._by_input = defaultdict(list)
        for entry in entries:
            self._by_input[entry.input].append(entry)

    def find(self, case: Identified) -> CaseEntry | None:
        if not self._by_id:
            return None
        for name in names_of(case.id):
            entry = self._by_id.get(text_digest(name) if self._sealed else name)
            if entry and _may_be_same(entry.input, case.input):
                return entry
        # An input that several known cases share (with different files, say) identifies none.
        sharing = self._by_input.get(case.input, []) if case.input else []
        return sharing[0] if len(sharing) == 1 else None


def shared_cases(one: CaseSet, other: CaseSet) -> int:
    """How many cases two sets share; at least 1 if they are one corpus."""
    index = CaseIndex(other.cases)
    shared = sum(index.find(entry) is not None for entry in one.cases)
    return max(shared, int(one.corpus is not None and one.corpus == other.corpus))


def entry_of(case: CaseResult) -> CaseEntry:
    return CaseEntry(case.id, case.input, case.expected, case.family, case.tags, files=case.files)


def labelled(run: Run, entries: Sequence[CaseEntry]) -> Run:
    """Give each case that `entries` know their split, family and tags, and their id."""
    index = CaseIndex(entries)
    found = [index.find(case) for case in run.cases]
    uses = Counter(entry.id for entry in found if entry)
    strangers = {case.id for case, entry in zip(run.cases, found, strict=True) if not entry}
    cases = []
    for case, entry in zip(run.cases, found, strict=True):
        if entry is None:
            cases.append(case)
            continue
        # Several tests of one case keep their own ids, and count as one family.
        alone = uses[entry.id] == 1 and entry.id not in strangers
        cases.append(
            replace(
                case,
                id=entry.id if alone else case.id,
                input=case.input or (entry.input if alone else None),
                family=entry.family or case.family or (entry.id if uses[entry.id] > 1 else None),
                tags=tuple(dict.fromkeys((*entry.tags, *case.tags))),
                split=entry.split or case.split,
                files=entry.files or case.files,
            )
        )
    return replace(run, cases=cases)


def only_split(run: Run, split: Split, source: str) -> tuple[Run, list[Notice]]:
    """Leave out the cases that are marked as belonging to another split."""
    others = Counter(case.split for case in run.cases if case.split not in (None, split))
    kept = [replace(c, split=None) if c.split else c for c in run.cases if c.split in (None, split)]
    listing = " and ".join(count(n, f"{name} case") for name, n in others.items())
    if not kept:
        raise Refusal(
            "wrong_report_split",
            f"{source} holds {listing}, and no {split} case. Give the results of the {split} set.",
        )
    notices = []
    if "test" in others:
        message = (
            f"{source} also holds {listing}, which were left out. Test results seen before "
            "`finalize` weaken its claim: run those cases only then."
        )
        notices.append(Notice(code="test_cases_were_run", message=message))
    elif others:
        message = f"{source} also holds {listing}, which were left out."
        notices.append(Notice(code="other_splits_ignored", message=message))
    return replace(run, cases=kept), notices


def with_test_marked(run: Run, sealed: CaseSet) -> Run:
    index = CaseIndex(sealed.cases, sealed=True)
    return replace(run, cases=[replace(c, split="test") if index.find(c) else c for c in run.cases])


def as_registered(run: Run, registered: Sequence[CaseEntry], source: str) -> Run:
    """The run under the registered ids, families and tags. Any other case is refused."""
    matched = match(run.cases, registered)
    strangers = [case.id for n, case in enumerate(run.cases) if n not in matched]
    if strangers:
        known = {entry.id for entry in registered}
        edited = [name for name in strangers if name in known]
        number = count(len(strangers), "case")
        what = f"{number} that `init` did not register ({join_truncated(strangers)})"
        if edited:
            what = f"other inputs than at `init` for {join_truncated(edited)}"
        raise changed_identity(source, what, "corpus_fingerprint")
    cases = []
    for position, case in enumerate(run.cases):
        entry = registered[matched[position]]
        if case.expected and entry.expected and case.expected != entry.expected:
            what = f"another expected answer or rubric than at `init` for {entry.id}"
            raise changed_identity(source, what, "rubric_fingerprint")
        if case.family and entry.family and label_key(case.family) != label_key(entry.family):
            what = f"{entry.id} in family {case.family}, where `init` had {entry.family}"
            raise changed_identity(source, what, "pairing_fingerprint")
        family, tags = entry.family or case.family, entry.tags or case.tags
        cases.append(replace(case, id=entry.id, family=family, tags=tags))
    return replace(run, cases=sorted(cases, key=lambda case: case.id))


def as_sealed(run: Run, sealed: CaseSet, protected: Protected, source: str) -> Run:
    """The run with the sealed test set's families and tags, as far as their hashes can be named."""
    index = CaseIndex(sealed.cases, sealed=True)
    found = [index.find(case) for case in run.cases]
    if strangers := [case.id for case, entry in zip(run.cases, found, strict=True) if not entry]:
        what = (
            f"{count(len(strangers), 'case')} outside the sealed test set "
            f"({join_truncated(strangers)})"
        )
        raise changed_identity(source, what, "corpus_fingerprint")
    names = [name for group in protected.groups for name in (group.tag, group.family)]
    names += [name for case in run.cases for name in (case.family, *case.tags)]
    named = {label_digest(name): name for name in dict.fromkeys(names) if name}
    uses = Counter(entry.id for entry in found if entry)
    cases = []
    for case, entry in zip(run.cases, filter(None, found), strict=True):
        family = case.family or (names_of(case.id)[-1] if uses[entry.id] > 1 else None)
        if entry.family:
            family = named.get(entry.family, f"sealed-{entry.family[:8]}")
        tags = {*case.tags, *(named[tag] for tag in entry.tags if tag in named)}
        alone = uses[entry.id] == 1
        cases.append(
            replace(
                case,
                input=case.input or (entry.input if alone else None),
                family=family,
                tags=tuple(sorted(tags)),
                files=entry.files or case.files,
            )
        )
    return replace(run, cases=cases)


def changed_identity(source: str, what: str, key: str) -> Refusal:
    return Refusal(
        "evaluation_identity_mismatch",
        f"{source} has {what}. The cases, grader, model and harness are frozen: rerun with the "
        "same ones, or start a successor with `start --from` or `init --from`.",
        key=key,
    )
