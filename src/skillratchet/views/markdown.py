"""The report as Markdown, short enough for a pull request's description.

Whatever a user or a model wrote goes in a code span or fence, where nothing is a link, a mention
or markup.
"""

import re
from collections.abc import Iterator

from skillratchet.audit.story import CandidateStory, Story
from skillratchet.contracts.audits import ReleaseEvidence
from skillratchet.contracts.errors import clip, count, join_truncated
from skillratchet.rules.metrics import format_number
from skillratchet.views import pool
from skillratchet.views.pieces import visible

MARK = "<!-- skillratchet report -->"
_CANDIDATES = 40
_PATCH_CHARACTERS = 20_000
_FINDINGS = 10


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def code(text: str, most: int = 160) -> str:
    text = clip(visible(" ".join(text.split())), most)
    return f"{_fence(text, 1)} {text} {_fence(text, 1)}"


def cell(text: str, most: int = 160) -> str:
    """A table splits at a bar even inside a code span, unless it is escaped."""
    return code(text, most).replace("\\|", "\\ |").replace("|", "\\|")


def _row(entry: CandidateStory, story: Story) -> str:
    decision = entry.candidate.decision
    gain = p_value = counts = ""
    if decision and entry.candidate.decided_at != "screen":
        gain, outcomes = story.verdict_on(decision).change.size(label=""), decision.paired_outcomes
        counts = f"{outcomes.repairs} / {outcomes.regressions}"
        if decision.statistics.p_value is not None and entry.candidate.decided_at == "validation":
            p_value = f"{decision.statistics.p_value:.2g}"
    hypothesis = cell(entry.candidate.staged.hypothesis)
    return f"| {entry.id} | {entry.result} | {gain} | {counts} | {p_value} | {hypothesis} |"


def _evidence(item: ReleaseEvidence) -> Iterator[str]:
    """With the first few of its rows that are anything but a pass."""
    aside = ". It does not count for the best version" * (not item.counts)
    outcome = item.outcome.replace("_", " ")
    yield f"- {item.kind} {code(item.subject)}: **{outcome}**, for {item.version}{aside}"
    notable = [row for row in item.rows if row.result not in ("passed", "PASS", "closed")]
    for row in notable[:5]:
        yield f"  - {code(row.name, 100)} is {row.result.replace('_', ' ')}: {code(row.detail)}"


def _pool(story: Story) -> Iterator[str]:
    metric = story.objective.primary_metric
    if story.draft:
        yield f"### The draft\n\n{pool.draft_sentences(story.draft, metric)}"
    if rows := pool.edit_rows(story.edits, metric):
        lines = [pool.COLUMNS, ["---"] * 5, *([*row[:-1], cell(row[-1])] for row in rows)]
        yield "### The pool\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines)
        yield pool.edit_notes(story.edits, metric, len(rows))


def _sections(story: Story) -> Iterator[str]:
    state, audit = story.state, story.audit
    yield f"{MARK}\n## {code(story.name)}: {state.status.replace('_', ' ')}"
    yield f"**{story.verdict}**"
    calls, cost = (sum(values) for values in zip((0, 0), *story.spending.values(), strict=True))
    lineage = join_truncated(
        [step.candidate_id or "baseline" for step in audit.lineage], 30
    ).replace(", ", " > ")
    yield (
        f"- Metric: {code(story.objective.primary_metric)}\n- Lineage: {lineage}\n"
        f"- Spent: {count(int(calls), 'call')}" + f", costing {format_number(cost)}" * bool(cost)
    )
    if story.patch:
        patch = visible(story.patch[:_PATCH_CHARACTERS]).rstrip("\n")
        rest = "\n\nThe patch is cut short here; `diff` gives all of it." * (
            len(story.patch) > _PATCH_CHARACTERS
        )
        yield f"### What changed\n\n{_fence(patch, 3)}diff\n{patch}\n{_fence(patch, 3)}{rest}"
    if story.entries:
        ranked = sorted(
            story.entries, key=lambda e: (e.candidate.status != "accepted", -int(e.id[1:]))
        )
        listed = sorted(ranked[:_CANDIDATES], key=lambda entry: int(entry.id[1:]))
        head = (
            "| Id | Result | Change (95% interval) | Repairs / regressions | p | Hypothesis |\n"
            + "|---" * 6
            + "|"
        )
        yield "\n".join(["### Candidates on validation\n", head, *(_row(e, story) for e in listed)])
        if more := len(ranked) - len(listed):
            yield f"The HTML report has the other {more:,}."
    yield from _pool(story)
    if audit.release_evidence:
        items = audit.release_evidence[-_FINDINGS:]
        yield "### Release evidence\n\n" + "\n".join(
            line for item in items for line in _evidence(item)
        )
    verdict = (
        f"Intact, with {count(audit.decisions_recomputed, 'decision')} recomputed."
        if audit.intact
        else "Not intact."
    )
    yield f"### Audit\n\n{verdict} Head: `{audit.head}`"
    lines = [
        f"- **Damage:** {code(finding.message, 400)}" for finding in audit.findings[:_FINDINGS]
    ]
    for item in audit.disclosures:
        names = f" ({join_truncated(item.candidates)})" if item.candidates else ""
        lines.append(" ".join([f"- {item.message}{names}", *map(code, item.quotes[:3])]))
    yield "\n".join(lines)


def markdown(story: Story) -> str:
    return "\n\n".join(_sections(story)) + "\n"
