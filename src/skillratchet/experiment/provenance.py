"""What a claim must add: the share of cases that a model wrote, and any answers left in sight.

These are worked out when they are shown, and are no part of a recorded decision.
"""

from collections.abc import Sequence

from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.cases.provenance_notices import exposure_notices, model_labelled_notices
from skillratchet.contracts.cases import (
    LEANS_HARD,
    MODEL_LABELLED,
    CaseEntry,
    CaseSet,
    label_digest,
)
from skillratchet.contracts.runs import Split
from skillratchet.workspace.handle import Workspace

_MARKS = [
    form.encode() for tag in (MODEL_LABELLED, LEANS_HARD) for form in (tag, label_digest(tag))
]


def provenance_notices(workspace: Workspace, *splits: Split) -> list[Notice]:
    evaluation, labelled = workspace.objective.evaluation, list[Notice]()
    try:
        for split in splits if _may_have_any(workspace) else ():
            tags = (case.tags for case in _cases(workspace, split))
            is_train = split == "validation" and workspace.state.has_one_holdout
            labelled += model_labelled_notices(tags, f"{'train' if is_train else split} cases")
    except Refusal:  # damage is for `audit` to report
        labelled = []
    exposed = exposure_notices(evaluation, workspace.state.hides_answers) if evaluation else []
    return [*labelled, *exposed]


def _may_have_any(workspace: Workspace) -> bool:
    """Looking for the tag is far quicker than parsing thousands of cases that lack it."""
    state = workspace.state
    names = state.start.registry, state.first_run, state.verdict and state.verdict.test_set
    texts = (workspace.objects.get(name).lower() for name in names if name)
    return any(mark in text for text in texts for mark in _MARKS)


def _cases(workspace: Workspace, split: Split) -> Sequence[CaseEntry]:
    from skillratchet.experiment.validation import validation_cases  # slow for `status` to load

    if split == "validation":
        return validation_cases(workspace)
    if split == "train":
        return workspace.registry.train
    # A test that `init` did not seal is known from its results.
    verdict = workspace.state.verdict
    return (workspace.read(CaseSet, verdict.test_set) if verdict else workspace.registry.test).cases
