"""An importer's rows, gathered into a run of cases with unique ids."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from skillratchet.base.canonical import label_key, name_of, text_digest
from skillratchet.base.model import Notice
from skillratchet.base.phrases import clip
from skillratchet.base.tables import check_rows
from skillratchet.contracts.cases import Case, files_digest, with_one_spelling
from skillratchet.contracts.runs import CaseResult, Run, Source, Trial
from skillratchet.importers.result_format import ResultRow, Results, invalid
from skillratchet.skill.secrets import redacted

_Key = tuple[str | None, str, str]


@dataclass(frozen=True)
class Imported:
    """A run that was read from another tool's results, with what else the file told."""

    run: Run
    source: Source
    texts: list[Case]
    """The cases whose text the file holds, for leak checks."""
    notices: list[Notice]
    path: Path | None = None
    cached: int = 0
    """How many replies came from the evaluator's cache."""
    seen_when_skipped: dict[str, str] = field(default_factory=dict)
    """Each column that is above zero on a row that was left out as skipped, and one such place."""
    reasons: dict[str, str] = field(default_factory=dict)
    """Why a case failed or had no verdict, by its id. Evidence does not store these."""
    task_folders: dict[str, str] = field(default_factory=dict)
    """Where the evaluator read each case from, by its id."""


def collect(results: Results, source: Source, place: str) -> Imported:
    """`place` names the file in refusals."""
    cases: dict[_Key, CaseResult] = {}
    texts: dict[_Key, Case] = {}
    contexts: dict[_Key, str] = {}
    reasons: dict[_Key, str] = {}
    for count, row in enumerate(results.rows, 1):
        check_rows(count, place)
        if not row.case_id and not row.input.strip():
            raise invalid(
                row.place or place, "this case has neither a name nor an input to pair on"
            )
        # Where ids are only labels, the input and the assertions tell cases apart.
        loose = results.ids_are_labels or not row.case_id
        name = row.case_id and name_of(row.case_id)
        key = (name, row.input, row.expected) if loose else (name, "", "")
        case = cases[key] = _merged(cases.get(key), name or "", row)
        _add_trial(case, row, results.repeats_unnumbered)
        if key not in texts and (row.input or row.rubric):
            texts[key] = Case("", row.input, row.expected, row.rubric, row.files)
        if row.reason:
            reasons[key] = clip(row.reason, 2000)
        if row.input:
            contexts.setdefault(key, row.context)
    if not cases:
        raise invalid(place, "it holds no results")
    _tell_apart(cases, contexts)
    unsettled = [key for key in cases if results.ids_are_labels or not key[0]]
    for key, name in _made_up_names(unsettled):
        cases[key] = replace(cases[key], id=name)
    run = Run(
        tool=results.tool,
        cases=with_one_spelling(list(cases.values())),
        model=results.model,
        grader=results.grader,
        stamp=results.stamp,
        skill_fingerprint=results.skill_fingerprint,
    )
    return Imported(
        run,
        source,
        [replace(case, id=cases[key].id) for key, case in texts.items()],
        results.notices,
        cached=results.cached,
        seen_when_skipped=results.seen_when_skipped,
        reasons={cases[key].id: reason for key, reason in reasons.items()},
        task_folders={name_of(name): folder for name, folder in results.task_folders.items()},
    )


def is_given_twice(runs: list[Imported]) -> bool:
    """Whether both sides are one arm of one file."""
    return (
        len(runs) == 2 and runs[0].path is not None and len({(r.path, r.source) for r in runs}) == 1
    )


def name_for(case_id: str | None, text: str) -> str:
    """An id for a case that has none, or shares one. It depends on the case alone."""
    return f"{case_id or clip(' '.join(text.split()), 40)} #{text_digest(text)[:6]}"


def _tell_apart(cases: dict[_Key, CaseResult], contexts: dict[_Key, str]) -> None:
    """Where only their contexts tell cases apart, each counts as one more attached file.

    Cases with one input and the same files are one statistical unit, and these are not.
    """
    if not any(contexts.values()):
        return
    seen = defaultdict(set)
    for key, context in contexts.items():
        seen[cases[key].input, cases[key].files].add(context)
    for key, context in contexts.items():
        case = cases[key]
        if len(seen[case.input, case.files]) > 1:
            cases[key] = replace(case, files=files_digest([case.files or "", text_digest(context)]))


def _made_up_names(keys: Iterable[_Key]) -> Iterator[tuple[_Key, str]]:
    """An id, made from its text, for each case that has no label or shares one."""
    sharing = defaultdict(list)
    for key in keys:
        sharing[key[0] or (key[1],)].append(key)
    for group in sharing.values():
        same_input = len({text for _, text, _ in group}) < len(group)
        for key in group:
            label, text, expected = key
            if not label or len(group) > 1:
                yield key, name_of(name_for(label, f"{text} {expected}" if same_input else text))


def _merged(case: CaseResult | None, name: str, row: ResultRow) -> CaseResult:
    """The case with whatever this row adds to its description. A contradiction is refused."""
    graded_on = "\n".join((row.expected, *row.rubric))
    asked = text_digest(row.input) if row.input.strip() else None
    expected = text_digest(graded_on) if graded_on.strip() else None
    files = files_digest(row.files) if row.files else None
    if case is None:
        return CaseResult(name, {}, asked, expected, row.family, row.tags, row.split, files)
    for label, now in (("input", asked), ("family", row.family), ("split", row.split)):
        was = getattr(case, label)
        if was and now and label_key(was) != label_key(now):
            raise invalid(row.place, f"case {case.id} has another {label} than on its earlier row")
    return CaseResult(
        case.id,
        case.trials,
        case.input or asked,
        case.expected or expected,
        case.family or row.family,
        case.tags or row.tags,
        case.split or row.split,
        case.files or files,
    )


def _add_trial(case: CaseResult, row: ResultRow, unnumbered: bool) -> None:
    number = row.trial if row.trial is not None else len(case.trials) + 1 if unnumbered else 1
    if number in case.trials:
        which = "" if row.trial is None else f", trial {number},"
        raise invalid(
            row.place,
            f"case {clip(row.case_id or row.input)}{which} appears twice. Number repeats in a "
            "`trial` column, or choose one arm with --arm-column",
        )
    if row.passed is None:
        # An error message can quote a key, and it is stored in a workspace that may be committed.
        error = row.error and clip(redacted(row.error[:2000]), 200)
        case.trials[number] = Trial(None, error, row.values or {})
    else:
        output = clip(row.output, 4000) if row.output else None
        case.trials[number] = Trial(row.passed, None, row.values or {}, output)
