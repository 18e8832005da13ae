"""What an evaluation was made with, and whether two evaluations are the same one."""

import re
from collections.abc import Iterator, Mapping

from skillratchet.contracts.canonical import canonical, sha256
from skillratchet.contracts.errors import clip
from skillratchet.contracts.model import Notice
from skillratchet.contracts.runs import Run, Source
from skillratchet.rules.labels import changed_identity

Identity = dict[str, str]


def corpus_of(run: Run) -> str:
    return sha256(canonical(sorted(case.input or case.id for case in run.cases)))


def identity_of(run: Run) -> Identity:
    """The parts of a run's identity that its file holds, but for its cases."""
    parts = {
        "harness_fingerprint": run.tool,
        "model_fingerprint": run.model,
        "rubric_fingerprint": run.grader,
    }
    return {key: value for key, value in parts.items() if value}


def differences(one: Mapping[str, str], other: Mapping[str, str]) -> list[str]:
    """The keys that both state, with different values."""
    return [key for key in one if key in other and one[key] != other[key]]


def require_same(
    found: Mapping[str, str], frozen: Mapping[str, str], source: str, than: str
) -> None:
    for key in differences(found, frozen):
        what = f"the {key.removesuffix('_fingerprint')} {clip(found[key])!r}"
        raise changed_identity(
            source, f"{what} ({key}), where {than} has {clip(frozen[key])!r}", key
        )


def name_notices(parent: Source, candidate: Source) -> Iterator[Notice]:
    """Nothing in most result files says which skill was run, but their names often hint at it."""
    old, new = (
        {"parent", "baseline", "old", "before", "without"},
        {"candidate", "best", "new", "after", "with"},
    )
    one, other = (
        set(re.findall("[a-z]+", f"{s.name} {s.arm}".lower())) for s in (parent, candidate)
    )
    if (one - other) & new and (other - one) & old:
        names = [
            source.name if parent.name != candidate.name else source.arm
            for source in (parent, candidate)
        ]
        message = f"The parent is {names[0]} and the candidate is {names[1]}. Are they swapped?"
        yield Notice(code="arms_look_swapped", message=message)
