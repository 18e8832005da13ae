"""What the report says in both HTML and Markdown, below its first screen."""

from skillratchet.audit.story import CandidateStory, EditStory, Story
from skillratchet.audit.story.ablations import AblationStory
from skillratchet.contracts.ablation import PartWorth
from skillratchet.contracts.errors import count
from skillratchet.contracts.pool import EditSummary
from skillratchet.formats.shell import command
from skillratchet.formats.shortening import shortened
from skillratchet.rules.sentences import UNDECIDED
from skillratchet.rules.verdicts import Change, cut_sentence, worth_in_words
from skillratchet.views.pool import rank_of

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
    "train": "Running train cases",
}


def purpose(name: str) -> str:
    return _PURPOSES.get(name, name.capitalize())


def ranked(story: Story) -> list[EditStory]:
    return sorted(story.pool, key=lambda edit: rank_of(edit.summary))


def effect_of(edit: EditSummary, metric: str) -> Change | None:
    return None if edit.effect is None else Change(metric, 0, edit.effect, edit.interval)


def worth_of(part: PartWorth, metric: str) -> Change:
    return Change(metric, 0, part.effect, part.interval)


def verdict_on(part: PartWorth) -> str:
    return worth_in_words(part)


def about_ablation(ablation: AblationStory) -> str:
    about = (
        f"On these cases: each figure is what one part of {ablation.version} adds on "
        f"{count(ablation.cases, 'train case')}, while other parts come and go. All the intervals "
        "hold together 95% of the time, and say nothing of other cases. Small effects add up."
    )
    return " ".join([about, *(cut_sentence(cut, ablation.metric) for cut in ablation.cuts)])


def about_the_audit(story: Story) -> str:
    if (audit := story.audit) is None:
        return "Not audited yet, since a command is still writing to the workspace."
    checked = f"{count(audit.events, 'event')} and {count(audit.objects, 'stored file')}"
    decisions = count(audit.decisions_recomputed, "decision")
    opening = "Intact" if audit.intact else "Not intact"
    return f"{opening}. The audit checked {checked}, and worked out {decisions} again."


def head_command(story: Story) -> str:
    return command("audit", "--workspace", story.path, "--expect-head", story.head)


def fate_of(entry: CandidateStory) -> str:
    """For a withdrawn one that was given a reason, show that instead."""
    return entry.verdict.plain if entry.verdict else UNDECIDED[entry.candidate.status]


def passage_text(text: str, most: int = 6_000) -> str:
    return shortened(text, most)
