"""Fitting a run to the registered cases: which to keep, and their names, families and tags."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from skillratchet.contracts.canonical import label_key
from skillratchet.contracts.cases import CaseEntry, CaseSet, label_digest
from skillratchet.contracts.errors import Refusal, count, join_truncated
from skillratchet.contracts.model import Notice
from skillratchet.contracts.objective import Protected
from skillratchet.contracts.runs import CaseResult, Run, Split
from skillratchet.rules.matching import CaseIndex, match, names_of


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
        what = (
            f"other inputs than at `init` for {join_truncated(edited)}"
            if edited
            else (
                f"{count(len(strangers), 'case')} that `init` did not register "
                f"({join_truncated(strangers)})"
            )
        )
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
