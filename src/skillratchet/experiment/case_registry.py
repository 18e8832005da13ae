"""Working out an experiment's cases at `init`: which are validation, and which are sealed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import count, join_truncated
from skillratchet.cases.readers.case_files import KnownCases
from skillratchet.cases.splits import same_task
from skillratchet.contracts.cases import Case, CaseEntry, CaseSet, LeakIndex, Registry
from skillratchet.contracts.runs import Run, Split
from skillratchet.gate import case_identity
from skillratchet.gate.case_identity import CaseIndex, shared_cases
from skillratchet.importers.collect import Imported
from skillratchet.skill.leaks import build_leak_index


@dataclass(frozen=True)
class Inheritance:
    """What a successor takes over. `test` is empty if the predecessor spent its own."""

    test: CaseSet
    exposed: list[CaseSet]
    spent: list[CaseSet]
    leaks: LeakIndex


@dataclass(frozen=True)
class Registration:
    registry: Registry
    leaks: LeakIndex
    run: Run | None
    notices: list[Notice]
    texts: list[Case]
    """The cases whose inputs are known."""


def register(
    known: KnownCases,
    test_file: KnownCases,
    corpora: tuple[str | None, str | None],
    baseline: Imported | None,
    earlier: Inheritance,
) -> Registration:
    """`corpora` are the validation and test corpus fingerprints, where they are stated."""
    test_file = _test_part(test_file)
    entries: dict[Split | None, list[CaseEntry]] = defaultdict(list)
    for entry in known.entries:
        entries[entry.split].append(entry)
    tests = {entry.id: entry for entry in (*entries["test"], *test_file.entries)}
    sealed = [entry.sealed() for _, entry in sorted(tests.items())]
    test = CaseSet(corpus=corpora[1], cases=sealed)
    if not test.cases and test.corpus in (None, earlier.test.corpus):
        test = earlier.test
    texts, run = [*known.texts, *test_file.texts], None
    notices: list[Notice] = []
    validation, train = entries["validation"] or entries[None], entries["train"]
    if baseline:
        marked = case_identity.labelled(baseline.run, known.entries)
        splits = {
            old.id: new.split for old, new in zip(baseline.run.cases, marked.cases, strict=True)
        }
        texts += [replace(case, split=splits[case.id]) for case in baseline.texts]
        train = train or [
            replace(case_identity.entry_of(c), split="train")
            for c in marked.cases
            if c.split == "train"
        ]
        run, notices = case_identity.only_split(marked, "validation", baseline.source.name)
        notices += _coverage_notices(baseline, run, entries["validation"], known.entries)
        validation = [case_identity.entry_of(case) for case in run.cases]
        run = case_identity.as_registered(run, validation, baseline.source.name)
    _check_apart([*validation, *entries["validation"], *train], test, texts)
    if any(shared_cases(test, tuned) for tuned in (CaseSet(corpus=corpora[0]), *earlier.exposed)):
        raise _leakage("The test set is one that edits are, or were, chosen on")
    notices += _related_split_notices(validation, train, test)
    held_out = [case for case in texts if case.split != "train"]
    held_out += [Case(entry.id) for entry in (*validation, *tests.values())]
    registry = Registry(
        validation=[replace(entry, split=None) for entry in validation],
        train=train,
        test=test,
        splits_declared=any(entry.split for entry in known.entries),
        exposed=earlier.exposed,
        spent=earlier.spent,
    )
    leaks = build_leak_index(held_out, [c for c in texts if c.split == "train"], earlier.leaks)
    return Registration(registry, leaks, run, notices, texts)


def _test_part(file: KnownCases) -> KnownCases:
    """A file that marks splits gives its test cases. Any other is all test cases."""
    wanted = "test" if any(entry.split for entry in file.entries) else None
    entries = [entry for entry in file.entries if entry.split == wanted]
    if file.entries and not entries:
        raise Refusal("invalid_cases", "The file in `final_test.cases` marks no case as `test`.")
    texts = [case if wanted else case.in_split("test") for case in file.texts]
    return KnownCases(entries, texts)


def _coverage_notices(
    baseline: Imported, run: Run, listed: list[CaseEntry], known: list[CaseEntry]
) -> Iterator[Notice]:
    index, name = CaseIndex(known), baseline.source.name
    found = {case.id: index.find(case) for case in run.cases}
    if listed and (strangers := [case_id for case_id, entry in found.items() if entry is None]):
        raise Refusal(
            "evaluation_identity_mismatch",
            f"{name} has {count(len(strangers), 'case')} that the case file lacks, or has with "
            f"another input ({join_truncated(strangers)}). Run the baseline on the file's "
            "validation cases.",
        )
    covered = {entry.id for entry in found.values() if entry}
    if absent := join_truncated(entry.id for entry in listed if entry.id not in covered):
        message = f"{name} has no result for {absent}, so validation goes on without them."
        yield Notice(code="cases_not_run", message=message)


def _check_apart(tuned: list[CaseEntry], sealed: CaseSet, texts: list[Case]) -> None:
    # One prompt over different files is a different case, so there the files decide.
    with_files = {
        case.id: same_task(case) for case in texts if case.circumstances and case.split != "test"
    }
    tasks = {same_task(case) for case in texts if case.split == "test"}
    index, inputs = CaseIndex(sealed.cases, sealed=True), {e.input for e in sealed.cases if e.input}
    shared = {
        entry.id
        for entry in tuned
        if (
            with_files[entry.id] in tasks
            if entry.id in with_files
            else index.find(entry) or entry.input in inputs
        )
    }
    if shared:
        number, names = count(len(shared), "case"), join_truncated(sorted(shared))
        raise _leakage(f"The test set shares {number} with validation or train ({names})")


def _related_split_notices(
    validation: list[CaseEntry], train: list[CaseEntry], sealed: CaseSet
) -> Iterator[Notice]:
    """Splits that share no test case, but are still not independent of one another."""
    families = [
        {e.sealed().family: e.family for e in part if e.family} for part in (validation, train)
    ]
    tested = {entry.family for entry in sealed.cases}
    straddling = {name for part in families for key, name in part.items() if key in tested}
    straddling |= {name for key, name in families[0].items() if key in families[1]}
    inputs = {entry.input for entry in train if entry.input}
    effect = "Held-out results will run high. `split` avoids this."
    if names := join_truncated(sorted(straddling)):
        message = f"Families lie in more than one split ({names}); topics belong in `tags`."
        yield Notice(code="splits_related", message=f"{message} {effect}")
    if repeated := [entry.id for entry in validation if entry.input in inputs]:
        message = f"Validation cases repeat train inputs ({join_truncated(repeated)})."
        yield Notice(code="splits_related", message=f"{message} {effect}")


def near_duplicate_notices(texts: Iterable[Case]) -> list[Notice]:
    """A case with no split is validation's."""
    cases = {
        (c.id, c.split == "test"): c.in_split(c.split or "validation") for c in texts if c.input
    }
    if len({case.split for case in cases.values()}) < 2:
        return []
    from skillratchet.cases.similarity import near_duplicates

    if not (pairs := near_duplicates(list(cases.values())).count_found):
        return []
    message = (
        f"{count(pairs, 'pair')} of cases in different splits have nearly the same input. If "
        "they are variants of one task, give them one `family`, or gains will run high."
    )
    return [Notice(code="near_duplicates", message=message)]


def _leakage(problem: str) -> Refusal:
    return Refusal("test_validation_leakage", f"{problem}. `split` makes sets that share nothing.")
