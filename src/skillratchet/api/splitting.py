"""Dividing a case file, and writing its splits and their manifest into a folder."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from skillratchet.analysis.near_duplicates import NearDuplicates, near_duplicates
from skillratchet.analysis.split import assign, groups_of
from skillratchet.api.arguments import PathLike, path_of, refusing
from skillratchet.api.split_copies import copies_for
from skillratchet.contracts import limits
from skillratchet.contracts.analyses import SplitPart, SplitResult
from skillratchet.contracts.cases import Manifest
from skillratchet.contracts.errors import Refusal, count, join_truncated
from skillratchet.contracts.model import Notice
from skillratchet.contracts.runs import SPLITS, Split
from skillratchet.importers.case_files import read_case_file
from skillratchet.importers.documents import manifest_fingerprint
from skillratchet.skill.tree import File, Package
from skillratchet.workspace import outputs

_MANIFEST = "manifest.json"
_FEW_UNITS = 20
_OFF_TARGET = 0.1


@refusing
def split(
    cases: PathLike, output: PathLike, *, ratios: Sequence[float] = (20, 40, 40), seed: int = 0
) -> SplitResult:
    """Write train, validation and test files and a manifest into the new folder `output`."""
    if len(ratios) != 3 or not all(0 <= r <= limits.MAGNITUDE for r in ratios) or not sum(ratios):
        raise Refusal(
            "usage_error", "--ratios takes three shares (train, validation, test): 20,40,40."
        )
    shares = {name: ratio / sum(ratios) for name, ratio in zip(SPLITS, ratios, strict=True)}
    folder = path_of(output)
    outputs.check_output(folder, folder=True, in_skill=True)
    source = read_case_file(path_of(cases))
    assigned = assign(source.cases, shares, seed)
    placed = [case.in_split(assigned[case.id]) for case in source.cases]
    names = {name: name + source.suffix for name in SPLITS if name in assigned.values()}
    files, parts = {}, {}
    for name, file_name in names.items():
        own = [case for case in placed if case.split == name]
        for written, data in source.subset(name, {case.id for case in own}).items():
            files[written] = File(data)
        parts[name] = SplitPart(
            file=str(folder / file_name),
            cases=len(own),
            families=len(groups_of(own)),
            tags=dict(sorted(Counter(tag for case in own for tag in case.tags).items())),
        )
    entries = sorted((case.entry() for case in placed), key=lambda entry: entry.id)
    manifest = Manifest(
        schema_version=1,
        kind="split_manifest",
        fingerprint=manifest_fingerprint(entries),
        seed=seed,
        ratios=shares,
        files=names,
        cases=entries,
    )
    files[_MANIFEST] = File(json.dumps(manifest.to_json(), indent=1).encode() + b"\n")
    near = near_duplicates(placed)
    blank = [case.id for case in placed if not case.input.strip()]
    unseen = Notice(
        code="no_input", message=f"No `input` to check for duplicates in {join_truncated(blank)}."
    )
    copies = copies_for(source, path_of(cases), folder, taken=files)
    outputs.write_folder(folder, Package.of(copies.files | files))
    return SplitResult(
        event="split",
        warnings=[*_notices(parts, shares, near), *[unseen] * bool(blank), *copies.notices],
        manifest=str(folder / _MANIFEST),
        fingerprint=manifest.fingerprint,
        splits=parts,
        near_duplicate_count=near.count_found,
        near_duplicates=near.closest,
    )


def _notices(
    parts: Mapping[Split, SplitPart], shares: Mapping[Split, float], near: NearDuplicates
) -> Iterator[Notice]:
    if near.count_found:
        message = (
            f"{count(near.count_found, 'pair')} of cases in different splits have nearly the same "
            "input. If they are variants of one task, give them one `family` and split again."
        )
        yield Notice(code="near_duplicates", message=message)
    if not near.exhaustive:
        message = (
            "The file is large, so only inputs that start, end or are worded alike were compared."
        )
        yield Notice(code="near_duplicates_sampled", message=message)
    total = sum(part.cases for part in parts.values())
    for name, part in parts.items():
        if abs(part.cases / total - shares[name]) > _OFF_TARGET:
            message = (
                f"The {name} split has {part.cases / total:.0%} of the cases, not "
                f"{shares[name]:.0%}, because families stay whole and a `split` that a case names "
                "is kept."
            )
            yield Notice(code="unbalanced_split", message=message)
        if name != "train" and part.families < _FEW_UNITS:
            message = (
                f"The {name} split has {count(part.families, 'independent unit')}, so only a very "
                "large gain can show. `plan` says how many you need."
            )
            yield Notice(code="small_split", message=message)
