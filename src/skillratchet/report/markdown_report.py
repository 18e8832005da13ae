"""The report as Markdown. Each section has a limit, so that a pull request can hold them all."""

from collections.abc import Iterator, Sequence

from skillratchet.base.phrases import count, join_truncated
from skillratchet.base.shell_quoting import command
from skillratchet.contracts.audits import ReleaseEvidence
from skillratchet.contracts.events import ProposalRefused
from skillratchet.report import side_by_side
from skillratchet.report.case_model import CaseComparison
from skillratchet.report.change_model import Diff
from skillratchet.report.markdown_text import block, cell, code, table
from skillratchet.report.report_model import CandidateModel, ReportModel
from skillratchet.report.sentences import sections
from skillratchet.report.sentences.changes import worth_in_words
from skillratchet.report.sentences.headline import Fact, headline
from skillratchet.report.side_by_side import Piece
from skillratchet.skill.diff import hunks

_OUTCOMES = {"regression": "broken", "error": "no verdict", "repair": "fixed"}
_MOST_CASES, _MOST_TRIALS, _MOST_NAMES = 3, 2, 12
_ROOM, _CHARACTERS = 800, 12_000
MARK = "<!-- skillratchet report -->"
_CANDIDATES, _EDITS, _PARTS, _FILES, _ITEMS = 30, 25, 25, 30, 10
_PATCH_LINES, _PATCH_CHARACTERS = 400, 12_000


def markdown(model: ReportModel) -> str:
    parts = _first_screen, _changes, _candidates, _pool, _ablation, _changed_cases, _audit
    return "\n\n".join(section for part in parts for section in part(model)) + "\n"


def _first_screen(model: ReportModel) -> Iterator[str]:
    top = headline(model)
    yield f"{MARK}\n## {code(model.name)}: {top.claim.lower()}"
    yield f"**{top.title}**"
    score = f": **{top.score}**" if top.score else ""
    yield f"{top.measure}{score}. {top.sure}"
    yield "\n".join(map(_fact, (*top.warnings, *top.facts)))
    for step in top.steps[:1]:
        yield f"**Next.** {step.purpose}"
        if step.commands:
            yield block("\n".join(step.commands), "sh")


def _fact(fact: Fact) -> str:
    said = [fact.text, fact.quoted and code(fact.quoted, 400)]
    return f"- **{fact.label}:** {' '.join(filter(None, said))}"


def _changes(model: ReportModel) -> Iterator[str]:
    characters = _PATCH_CHARACTERS // (2 if model.change and model.draft_change else 1)
    if model.change:
        yield "### The whole change"
        if model.audit and model.audit.lineage:
            steps = (step.candidate_id or "baseline" for step in model.audit.lineage)
            yield f"Lineage: {join_truncated(steps, 30).replace(', ', ' > ')}"
        yield from _diff(model.change, characters)
    if model.draft and model.draft_change:
        yield "### What the draft would add"
        yield sections.draft_sentences(model.draft, model.objective.primary_metric)
        yield from _diff(model.draft_change, characters)


def _diff(diff: Diff, characters: int) -> Iterator[str]:
    shown = Diff(diff.files[:_FILES], diff.command).within(_PATCH_LINES, characters)
    listed = [f"- {code(file.path)} ({file.size})" for file in shown.files]
    if unlisted := len(diff.files) - len(listed):
        listed.append(f"- and {count(unlisted, 'more file')}")
    yield "\n".join(listed)
    lines = []
    for file in (file for file in shown.files if file.lines):
        lines += [f"diff {' '.join(file.path.split())}", *(text for _, text in file.lines)]
        if file.is_cut:
            lines.append("\\ This file is cut short here.")
    if lines:
        yield block("\n".join(lines), "diff")
    if shown.is_cut or unlisted:
        yield "Part of this change is left out. This prints all of it:"
        yield block(diff.command, "sh")


def _candidates(model: ReportModel) -> Iterator[str]:
    ranked = sorted(model.entries, key=lambda entry: entry.result == "accepted")[::-1]
    if listed := sorted(ranked[:_CANDIDATES], key=lambda entry: int(entry.id[1:])):
        yield "### Candidates"
        yield table(
            ["Id", "Idea", "Result", "Why", "Change (95% interval)"], map(_candidate, listed)
        )
        yield from _others(len(ranked) - len(listed))
    if refused := model.state.noted(ProposalRefused):
        yield f"{count(len(refused), 'idea')} never reached a test:"
        yield "\n".join(
            f"- {code(each.hypothesis or each.source, 100)}: {code(each.message, 200)}"
            for each in refused[-5:]
        )
        yield from _others(len(refused) - 5)


def _candidate(entry: CandidateModel) -> list[str]:
    is_whole = entry.candidate.decided_at == "validation"
    change = entry.verdict.change.size(label="") if entry.verdict and is_whole else ""
    reason = entry.candidate.withdrawn_for
    why = f"Withdrawn because: {cell(reason)}" if reason else sections.fate_of(entry)
    return [entry.id, cell(entry.candidate.staged.hypothesis, 120), entry.result, why, change]


def _pool(model: ReportModel) -> Iterator[str]:
    metric, rows = model.objective.primary_metric, []
    for edit in (each.summary for each in sections.ranked(model)[:_EDITS]):
        change = sections.effect_of(edit, metric)
        star = "\\*" if edit.in_sample else ""
        size = change.size(label="") + star if change else "not tested yet"
        rows.append([edit.id, cell(edit.hypothesis, 120), sections.FATES[edit.state], size])
    if rows:
        yield "### Edits in the pool"
        yield table(["Edit", "Idea", "Fate", "Effect (95% interval)"], rows)
        yield sections.edit_notes(model.edits, metric, len(model.edits))
        yield from _others(len(model.edits) - len(rows))


def _ablation(model: ReportModel) -> Iterator[str]:
    for ablation in model.ablations[:1]:
        rows = [
            [
                cell(path, 60),
                cell(passage.text or passage.part.name, 160),
                worth_in_words(passage.part),
                sections.worth_of(passage.part, model.objective.primary_metric).size(label=""),
            ]
            for path, passages in ablation.files.items()
            for passage in passages
            if passage.part
        ]
        yield "### What each part of the skill is worth"
        yield sections.about_ablation(ablation)
        yield table(["File", "Text", "Verdict", "It adds (interval)"], rows[:_PARTS])
        yield from _others(len(rows) - _PARTS)


def _changed_cases(model: ReportModel) -> Iterator[str]:
    """A few cases that changed under the latest accepted candidate, or else the latest."""
    ranked = sorted(model.cases.comparisons, key=lambda each: each.result == "accepted")
    if not ranked:
        return
    comparison = ranked[-1]
    changed = {
        outcome: [case for case, found in comparison.outcomes.items() if found == outcome]
        for outcome in _OUTCOMES
    }
    lists = [
        f"- {count(len(ids), 'case')} {'with ' if outcome == 'error' else ''}{_OUTCOMES[outcome]}: "
        + join_truncated((code(case, 80) for case in ids), _MOST_NAMES)
        for outcome, ids in changed.items()
        if ids
    ]
    if not lists:
        return
    yield f"### Cases that changed under {comparison.id}"
    yield "\n".join(lists)
    ids = [case for cases in changed.values() for case in cases]
    readable = [case for case in ids if model.cases.is_readable(case)]
    if any(not model.cases.rows[case].is_train for case in readable):
        yield sections.HOLDS_VALIDATION_TEXT
    room, shown = _CHARACTERS, 0
    for case in readable[:_MOST_CASES]:
        text = "\n\n".join(_case(model, comparison, case))
        if len(text) <= room:
            room, shown = room - len(text), shown + 1
            yield text
    if shown < len(ids) and not model.is_damaged:
        flags = ["--include-text"] if model.with_text or len(readable) < len(ids) else []
        yield f"The page shows every case{', validation text included' if flags else ''}:"
        again = command("report", "--workspace", model.path, "--output", "report.html", *flags)
        yield block(again, "sh")


def _case(model: ReportModel, comparison: CaseComparison, case: str) -> Iterator[str]:
    yield f"#### {code(case, 200)}: {_OUTCOMES[comparison.outcomes[case]]}"
    for label, pieces in side_by_side.case_texts(model.cases.case(case), _ROOM):
        yield f"{label}:\n\n{block(_joined(pieces))}"
    trials = list(enumerate(model.cases.trials(comparison, case), 1))
    changed_first = sorted(trials, key=lambda each: each[1][0].passed == each[1][1].passed)
    for number, (before, after) in sorted(changed_first[:_MOST_TRIALS], key=lambda each: each[0]):
        was, now = (side_by_side.VERDICTS[trial.passed] for trial in (before, after))
        yield f"Trial {number} of {len(trials)}: {was} before (`-`), and {now} after (`+`)."
        rows = side_by_side.rows_of(before, after, _ROOM)
        yield block("\n".join(line for row in rows for line in _row(row)), "diff")


def _joined(pieces: Sequence[Piece]) -> str:
    return "".join(f"\n{text}\n" if kind == "cut" else text for kind, text in pieces)


def _row(row: side_by_side.SideRow) -> Iterator[str]:
    """The lines of a `diff` fence, in which `-` is before and `+` is after."""
    yield f"@@ {' '.join(': '.join(filter(None, [row.label, row.about])).split())} @@"
    before, after = (
        ([f"({cell.status})"] if cell.status else []) + _joined(cell.pieces).splitlines()
        for cell in (row.before, row.after)
    )
    done = 0
    for hunk in hunks(before, after):
        yield from (f"  {line}" for line in before[done : hunk.old_start])
        yield from (f"- {line}" for line in before[hunk.old_start : hunk.old_end])
        yield from (f"+ {line}" for line in after[hunk.new_start : hunk.new_end])
        done = hunk.old_end
    yield from (f"  {line}" for line in before[done:])


def _others(number: int) -> list[str]:
    return [f"The HTML report has the other {number:,}."] if number > 0 else []


def _evidence(item: ReleaseEvidence) -> Iterator[str]:
    """One item of release evidence, with its first few rows that are anything but a pass."""
    aside = "" if item.counts else ". It does not count for the best version"
    outcome = item.outcome.replace("_", " ")
    yield f"- {item.kind} {code(item.subject)}: **{outcome}**, for {item.version}{aside}"
    notable = [row for row in item.rows if row.result not in ("passed", "PASS", "closed")]
    for row in notable[:5]:
        yield f"  - {code(row.name, 100)} is {row.result.replace('_', ' ')}: {code(row.detail)}"


def _audit(model: ReportModel) -> Iterator[str]:
    audit, lines = model.audit, []
    if audit and audit.release_evidence:
        yield "### Release evidence"
        yield "\n".join(line for e in audit.release_evidence[-_ITEMS:] for line in _evidence(e))
    yield "### Audit"
    yield sections.about_the_audit(model)
    if audit:
        lines = [f"- **Damage:** {code(each.message, 400)}" for each in audit.findings[:_ITEMS]]
        for item in audit.disclosures:
            names = f" ({join_truncated(item.candidates)})" if item.candidates else ""
            lines.append(" ".join([f"- {item.message}{names}", *map(code, item.quotes[:3])]))
    if lines:
        yield "\n".join(lines)
    yield sections.WHY_KEEP_THE_HEAD
    yield block(sections.head_command(model), "sh")
