"""The pool's edits and its draft, in words. The draft is only ever called likely."""

from collections import Counter
from collections.abc import Sequence

from skillratchet.contracts.errors import count
from skillratchet.contracts.pool import DraftSummary, EditSummary
from skillratchet.rules.verdicts import RATES, name_of, signed, size_of
from skillratchet.views.pieces import Lines, paragraph, table

FATES = {
    "promoted": "promoted",
    "in_draft": "in the draft",
    "testing": "still in doubt",
    "rejected": "rejected",
    "shelved": "shelved",
}
_MOST_ROWS = 25
COLUMNS = ["edit", "fate", "effect", "95% interval", "hypothesis"]
_BASIS = {
    "validation": "That allows for its run on the validation cases.",
    "train": "That allows for a fresh run on train cases.",
    None: "That adds up its edits' effects; the draft itself has not been run.",
}


def draft_sentences(draft: DraftSummary, metric: str) -> str:
    low, high = (signed(limit, metric) for limit in draft.interval)
    way = "gain" if draft.estimated_gain >= 0 else "lose"
    chance = f"Its chance of passing validation is about {draft.chance_of_passing:.0%}."
    if draft.measured_on == "validation":
        chance = "It has failed validation, and is tried again once it has more edits."
    proof = "That gain is too small to count, so it needs more edits that help."
    if draft.cases_needed:
        proof = f"Proving that gain takes about {count(draft.cases_needed, 'validation case')}."
    sentences = [
        f"Likely, but not proven: {count(len(draft.edits), 'more edit')} would {way} about "
        f"{size_of(draft.estimated_gain, metric)} over the best version (95% interval {low} to "
        f"{high}).",
        _BASIS[draft.measured_on],
        "It may run high, as edits were tested on the cases they came from." * draft.in_sample,
        proof,
        chance,
        f"{count(draft.tries, 'draft')} have been tried against this best." * (draft.tries > 1),
    ]
    return " ".join(filter(None, sentences))


def tally(edits: Sequence[EditSummary]) -> str:
    counts = Counter[str](edit.state for edit in edits)
    fates = ", ".join(f"{counts[key]:,} {words}" for key, words in FATES.items() if counts[key])
    return f"{count(len(edits), 'edit')}: {fates}"


def rank_of(edit: EditSummary) -> tuple[int, float]:
    """Kept edits go first. Of one fate, the largest effects do."""
    return list(FATES).index(edit.state), -abs(edit.effect or 0)


def edit_rows(edits: Sequence[EditSummary], metric: str, most: int = _MOST_ROWS) -> list[list[str]]:
    """Every kept edit, and then others up to `most`."""
    ranked = sorted(edits, key=rank_of)
    kept = sum(edit.state in ("promoted", "in_draft") for edit in edits)
    return [
        [
            edit.id,
            FATES[edit.state],
            "" if edit.effect is None else signed(edit.effect, metric) + "*" * edit.in_sample,
            " to ".join(signed(limit, metric) for limit in edit.interval or ()),
            edit.hypothesis,
        ]
        for edit in ranked[: max(most, kept)]
    ]


def edit_notes(edits: Sequence[EditSummary], metric: str, shown: int) -> str:
    unit = "points" if metric in RATES else name_of(metric)
    notes = [
        f"Effects are estimates in {unit}, on train cases and among the other edits.",
        "A star marks one that was also tested on the cases it came from."
        * any(edit.in_sample for edit in edits),
        f"`status --format json` has the other {len(edits) - shown:,}." * (shown < len(edits)),
    ]
    return " ".join(filter(None, notes))


def edit_table(edits: Sequence[EditSummary], metric: str) -> Lines:
    rows = edit_rows(edits, metric)
    yield table(COLUMNS, rows, (2, 3))
    yield paragraph(edit_notes(edits, metric, len(rows)), "dim")
