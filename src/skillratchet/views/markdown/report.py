"""The Markdown report's sections. Each has a limit, so that a pull request can hold them all."""

from collections.abc import Iterator

from skillratchet.audit.story import CandidateStory, Story
from skillratchet.audit.story.changes import Diff
from skillratchet.contracts.audits import ReleaseEvidence
from skillratchet.contracts.errors import count, join_truncated
from skillratchet.contracts.events import ProposalRefused
from skillratchet.views import pool, report_words
from skillratchet.views.headline import Fact, headline
from skillratchet.views.markdown.cases import case_sections
from skillratchet.views.markdown_text import block, cell, code, table

MARK = "<!-- skillratchet report -->"
_CANDIDATES, _EDITS, _PARTS, _FILES, _ITEMS = 30, 25, 25, 30, 10
_PATCH_LINES, _PATCH_CHARACTERS = 400, 12_000


def _fact(fact: Fact) -> str:
    said = [fact.text, fact.quoted and code(fact.quoted, 400)]
    return f"- **{fact.label}:** {' '.join(filter(None, said))}"


def _first_screen(story: Story) -> Iterator[str]:
    top = headline(story)
    yield f"{MARK}\n## {code(story.name)}: {top.claim.lower()}"
    yield f"**{top.title}**"
    yield f"{top.measure}{f': **{top.score}**' * bool(top.score)}. {top.sure}"
    yield "\n".join(map(_fact, (*top.warnings, *top.facts)))
    for step in top.steps[:1]:
        yield f"**Next.** {step.purpose}"
        yield from [block("\n".join(step.commands), "sh")] * bool(step.commands)


def _others(number: int) -> list[str]:
    return [f"The HTML report has the other {number:,}."] * (number > 0)


def _diff(diff: Diff, characters: int) -> Iterator[str]:
    shown = Diff(diff.files[:_FILES], diff.command).within(_PATCH_LINES, characters)
    listed = [f"- {code(file.path)} ({file.size})" for file in shown.files]
    unlisted = len(diff.files) - len(listed)
    yield "\n".join([*listed, *[f"- and {count(unlisted, 'more file')}"] * bool(unlisted)])
    lines = [
        line
        for file in shown.files
        if file.lines
        for line in (
            f"diff {' '.join(file.path.split())}",
            *(text for _, text in file.lines),
            *["\\ This file is cut short here."] * file.is_cut,
        )
    ]
    if lines:
        yield block("\n".join(lines), "diff")
    if shown.is_cut or unlisted:
        yield "Part of this change is left out. This prints all of it:"
        yield block(diff.command, "sh")


def _changes(story: Story) -> Iterator[str]:
    characters = _PATCH_CHARACTERS // (2 if story.change and story.draft_change else 1)
    if story.change:
        yield "### The whole change"
        steps = (
            [step.candidate_id or "baseline" for step in story.audit.lineage] if story.audit else []
        )
        yield from [f"Lineage: {join_truncated(steps, 30).replace(', ', ' > ')}"] * bool(steps)
        yield from _diff(story.change, characters)
    if story.draft and story.draft_change:
        yield "### What the draft would add"
        yield pool.draft_sentences(story.draft, story.objective.primary_metric)
        yield from _diff(story.draft_change, characters)


def _candidate(entry: CandidateStory) -> list[str]:
    is_whole = entry.candidate.decided_at == "validation"
    change = entry.verdict.change.size(label="") if entry.verdict and is_whole else ""
    reason = entry.candidate.withdrawn_for
    why = f"Withdrawn because: {cell(reason)}" if reason else report_words.fate_of(entry)
    return [entry.id, cell(entry.candidate.staged.hypothesis, 120), entry.result, why, change]


def _candidates(story: Story) -> Iterator[str]:
    ranked = sorted(story.entries, key=lambda entry: entry.result == "accepted")[::-1]
    if listed := sorted(ranked[:_CANDIDATES], key=lambda entry: int(entry.id[1:])):
        yield "### Candidates"
        yield table(
            ["Id", "Idea", "Result", "Why", "Change (95% interval)"], map(_candidate, listed)
        )
        yield from _others(len(ranked) - len(listed))
    if refused := story.state.noted(ProposalRefused):
        yield f"{count(len(refused), 'idea')} never reached a test:"
        yield "\n".join(
            f"- {code(each.hypothesis or each.source, 100)}: {code(each.message, 200)}"
            for each in refused[-5:]
        )
        yield from _others(len(refused) - 5)


def _pool(story: Story) -> Iterator[str]:
    metric, rows = story.objective.primary_metric, []
    for edit in (each.summary for each in report_words.ranked(story)[:_EDITS]):
        change = report_words.effect_of(edit, metric)
        size = change.size(label="") + "\\*" * edit.in_sample if change else "not tested yet"
        rows.append([edit.id, cell(edit.hypothesis, 120), pool.FATES[edit.state], size])
    if rows:
        yield "### Edits in the pool"
        yield table(["Edit", "Idea", "Fate", "Effect (95% interval)"], rows)
        yield pool.edit_notes(story.edits, metric, len(story.edits))
        yield from _others(len(story.edits) - len(rows))


def _ablation(story: Story) -> Iterator[str]:
    for ablation in story.ablations[:1]:
        rows = [
            [
                cell(path, 60),
                cell(passage.text or passage.part.name, 160),
                report_words.verdict_on(passage.part),
                report_words.worth_of(passage.part, story.objective.primary_metric).size(label=""),
            ]
            for path, passages in ablation.files.items()
            for passage in passages
            if passage.part
        ]
        yield "### What each part of the skill is worth"
        yield report_words.about_ablation(ablation)
        yield table(["File", "Text", "Verdict", "It adds (interval)"], rows[:_PARTS])
        yield from _others(len(rows) - _PARTS)


def _evidence(item: ReleaseEvidence) -> Iterator[str]:
    """With the first few of its rows that are anything but a pass."""
    aside = ". It does not count for the best version" * (not item.counts)
    outcome = item.outcome.replace("_", " ")
    yield f"- {item.kind} {code(item.subject)}: **{outcome}**, for {item.version}{aside}"
    notable = [row for row in item.rows if row.result not in ("passed", "PASS", "closed")]
    for row in notable[:5]:
        yield f"  - {code(row.name, 100)} is {row.result.replace('_', ' ')}: {code(row.detail)}"


def _audit(story: Story) -> Iterator[str]:
    audit, lines = story.audit, []
    if audit and audit.release_evidence:
        yield "### Release evidence"
        yield "\n".join(line for e in audit.release_evidence[-_ITEMS:] for line in _evidence(e))
    yield "### Audit"
    yield report_words.about_the_audit(story)
    if audit:
        lines = [f"- **Damage:** {code(each.message, 400)}" for each in audit.findings[:_ITEMS]]
        for item in audit.disclosures:
            names = f" ({join_truncated(item.candidates)})" if item.candidates else ""
            lines.append(" ".join([f"- {item.message}{names}", *map(code, item.quotes[:3])]))
    yield from ["\n".join(lines)] * bool(lines)
    yield report_words.WHY_KEEP_THE_HEAD
    yield block(report_words.head_command(story), "sh")


def markdown(story: Story) -> str:
    parts = _first_screen, _changes, _candidates, _pool, _ablation, case_sections, _audit
    return "\n\n".join(section for part in parts for section in part(story)) + "\n"
