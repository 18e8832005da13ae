"""The sentences below a report's first screen, and those on the pool's edits and its draft.

A draft is called likely only after a run of it, whole, on cases that did not choose it.
"""

from collections import Counter
from collections.abc import Sequence

from skillratchet.base.phrases import count
from skillratchet.base.shell_quoting import command
from skillratchet.contracts.pool import DraftSummary, EditSummary, PartWorth
from skillratchet.experiment.metric_text import signed, size_of, unit_of
from skillratchet.report.change_model import AblationModel
from skillratchet.report.report_model import CandidateModel, EditModel, ReportModel
from skillratchet.report.sentences.changes import Change, cut_sentence
from skillratchet.report.sentences.decisions import UNDECIDED

FATES = {
    "promoted": "promoted",
    "in_draft": "in the draft",
    "testing": "still in doubt",
    "rejected": "rejected",
    "shelved": "shelved",
}
_MOST_ROWS = 25
WHY_KEEP_THE_HEAD = (
    "Keep this command outside the workspace, such as in the pull request. Its hash is the head of "
    "the record so far. Whoever can write the workspace can cut that record short or rewrite it "
    "whole, and only a hash that was kept elsewhere shows it."
)
HOLDS_VALIDATION_TEXT = (
    "This report shows validation text, and the ledger does not record that. An edit that is "
    "written after reading it may fit these cases and no others."
)
_PURPOSES = {
    "pool": "Testing edits together",
    "draft": "Trying the draft",
    "screen": "Screening on train cases",
    "train": "Running train cases, and races",
}


def draft_sentences(draft: DraftSummary, metric: str) -> str:
    edits, chance = count(len(draft.edits), "edit"), f"about {draft.chance_of_passing:.0%}"
    over = "" if draft.against == "baseline" else f" against {draft.against}"
    if draft.interval is None or draft.estimated_gain is None:
        sentences = [
            f"No evidence yet: the draft has {edits}, and has not been run on cases that did not "
            "choose it."
        ]
    else:
        low, high = (signed(limit, metric) for limit in draft.interval)
        kind = "validation case" if draft.measured_on == "validation" else "unseen train case"
        sentences = [
            f"{'Likely, but not proven' if draft.likely else 'No evidence yet'}: on "
            f"{count(draft.cases, kind)}, the draft's {edits} "
            f"{'gained' if draft.estimated_gain >= 0 else 'lost'} "
            f"{size_of(draft.estimated_gain, metric)}{over} (95% interval {low} to {high})."
        ]
    if draft.likely and draft.prepared and draft.measured_on == "train":
        sentences.append("That runs high if whoever prepared the edits had read those cases.")
    chance += " against the baseline" if over and draft.holdout == "single" else ""
    if draft.candidate_id:
        sentences.append(f"It is ready for the final test, where its chance is {chance}.")
    elif draft.missed_a_limit:
        sentences.append("It did harm or missed a limit there, so it is not ready for the test.")
    elif draft.holdout == "single":
        sentences.append(f"It is not ready for the final test, where its chance is {chance}.")
    elif draft.measured_on:
        sentences.append("It has failed validation, and is tried again once it has more edits.")
    else:
        sentences.append(f"Its chance of passing validation is {chance}.")
    if draft.cases_needed and not draft.candidate_id:
        kind = "sealed case" if draft.holdout == "single" else "validation case"
        sentences.append(f"Proving such a gain takes about {count(draft.cases_needed, kind)}.")
    if draft.tries > 1:
        sentences.append(f"{count(draft.tries, 'draft')} have been tried against this best.")
    return " ".join(sentences)


def tally(edits: Sequence[EditSummary]) -> str:
    counts = Counter[str](edit.state for edit in edits)
    fates = ", ".join(f"{counts[key]:,} {words}" for key, words in FATES.items() if counts[key])
    return f"{count(len(edits), 'edit')}: {fates}"


def _rank_of(edit: EditSummary) -> tuple[int, float]:
    """Kept edits go first. Of one fate, the largest effects do."""
    return list(FATES).index(edit.state), -abs(edit.effect or 0)


def edit_rows(edits: Sequence[EditSummary], metric: str) -> list[list[str]]:
    """Every kept edit, and then others up to a limit."""
    ranked = sorted(edits, key=_rank_of)
    kept = sum(edit.state in ("promoted", "in_draft") for edit in edits)
    return [
        [
            edit.id,
            FATES[edit.state],
            _starred_effect(edit, metric),
            " to ".join(signed(limit, metric) for limit in edit.interval or ()),
            edit.hypothesis,
        ]
        for edit in ranked[: max(_MOST_ROWS, kept)]
    ]


def _starred_effect(edit: EditSummary, metric: str) -> str:
    if edit.effect is None:
        return ""
    return signed(edit.effect, metric) + ("*" if edit.in_sample else "")


def edit_notes(edits: Sequence[EditSummary], metric: str, shown: int) -> str:
    unit = unit_of(metric)
    notes = [f"Effects are estimates in {unit}, on train cases and among the other edits."]
    if any(edit.raced for edit in edits):
        notes.append("A rewrite's is against the version that it raced.")
    if any(edit.in_sample for edit in edits):
        notes.append("A star marks one that was also tested on the cases it came from.")
    if shown < len(edits):
        notes.append(f"`status --format json` has the other {len(edits) - shown:,}.")
    return " ".join(notes)


def purpose(name: str) -> str:
    return _PURPOSES.get(name, name.capitalize())


def ranked(story: ReportModel) -> list[EditModel]:
    return sorted(story.pool, key=lambda edit: _rank_of(edit.summary))


def effect_of(edit: EditSummary, metric: str) -> Change | None:
    return None if edit.effect is None else Change(metric, 0, edit.effect, edit.interval)


def worth_of(part: PartWorth, metric: str) -> Change:
    return Change(metric, 0, part.effect, part.interval)


def about_ablation(ablation: AblationModel) -> str:
    about = (
        f"On these cases: each figure is what one part of {ablation.version} adds on "
        f"{count(ablation.cases, 'train case')}, while other parts come and go. All the intervals "
        "hold together 95% of the time, and say nothing of other cases. Small effects add up."
    )
    return " ".join([about, *(cut_sentence(cut, ablation.metric) for cut in ablation.cuts)])


def about_the_audit(story: ReportModel) -> str:
    if (audit := story.audit) is None:
        return "Not audited yet, since a command is still writing to the workspace."
    checked = f"{count(audit.events, 'event')} and {count(audit.objects, 'stored file')}"
    decisions = count(audit.decisions_recomputed, "decision")
    opening = "Intact" if audit.intact else "Not intact"
    return f"{opening}. The audit checked {checked}, and worked out {decisions} again."


def head_command(story: ReportModel) -> str:
    return command("audit", "--workspace", story.path, "--expect-head", story.head)


def fate_of(entry: CandidateModel) -> str:
    """What became of a candidate. Where a withdrawal has a reason, callers show that instead."""
    return entry.verdict.plain if entry.verdict else UNDECIDED[entry.candidate.status]
