"""Terminal views of the commands that work on an experiment."""

import json
from collections import Counter

from skillratchet.base.phrases import clip, count, join_truncated, points
from skillratchet.contracts import nights, outputs
from skillratchet.contracts.decision import Decision
from skillratchet.contracts.events import DiffSummary
from skillratchet.contracts.objective import PASS_RATE, Objective
from skillratchet.contracts.pool import EditSummary
from skillratchet.experiment.metric_text import name_of, signed, size_of, unit_of
from skillratchet.report.sentences import sections
from skillratchet.report.sentences.activity import spend
from skillratchet.report.sentences.changes import cut_sentence, worth_in_words
from skillratchet.report.sentences.decisions import ran_in_full
from skillratchet.report.terminal import pieces, tool_views
from skillratchet.report.terminal.pieces import (
    BAD,
    DOUBT,
    GOOD,
    Lines,
    commands,
    details,
    facts,
    paragraph,
    plain,
    table,
)

_OUTCOMES = {"passed": GOOD, "harm": BAD, "inconclusive": DOUBT}
_ORIGINS = {
    "measured": "measured by this tool",
    "imported": "imported from your files",
    "declared": "totals from your report",
}
_ENDINGS = {
    "plateau": "too many in a row were rejected",
    "max_candidates": "it reached its limit on those",
    "max_calls": "it reached its limit on calls",
    "max_cost": "it reached its limit on cost",
    "max_family_share": "too much of the gain came from one family of cases",
    "max_growth_per_point": "the skill had grown too much for its gain",
    "proposer_done": "the proposer had nothing more to offer",
}
_LATEST = 30
_EXAMPLES = 10
_FINDINGS = {
    "helps": ("helps", "help"),
    "harms": ("does harm", "do harm"),
    "no_effect": ("has little or no effect", "have little or no effect"),
    "unclear": ("is unclear", "are unclear"),
}


def fingerprint(result: outputs.FingerprintResult) -> Lines:
    yield plain(result.fingerprint)


def schema(result: outputs.SchemaResult) -> Lines:
    yield plain(
        json.dumps(result.json_schema, indent=2) if result.name else "\n".join(result.names)
    )


def _power(power: outputs.TestPower) -> str:
    cases = count(power.cases, "case")
    size = f"With its {cases}" if power.sealed else f"If it has {cases}, as validation does"
    source = "as was measured" if power.flip_rate_measured else "which is a guess"
    return (
        f"{size}, the final test would pass a real gain of {points(power.gain)} "
        f"{power.power:.0%} of the time. That is if {power.flip_rate:.0%} of results change from "
        f"run to run, {source}."
    )


def init(result: outputs.InitResult) -> Lines:
    yield plain(f"Started an experiment in {result.workspace}.", GOOD)
    rate, tried = result.baseline_metrics.get(PASS_RATE), result.inherited_candidates
    if rate is not None:
        yield paragraph(f"The pass rate to beat is {rate:.1%}.")
    if tried:
        yield paragraph(
            f"Earlier experiments tried {count(tried, 'candidate')}, and rejected "
            f"{result.inherited_rejections:,}."
        )
    if result.final_test_power:
        yield paragraph(_power(result.final_test_power))
    yield ""
    is_carried = result.best_fingerprint != result.baseline_fingerprint
    yield details(
        ("Metrics", pieces.metric_list(result.baseline_metrics)),
        ("Baseline", result.baseline_fingerprint),
        ("Best", result.best_fingerprint if is_carried else None),
        ("Objective", result.objective_fingerprint),
    )


def _size(diff: DiffSummary) -> str:
    binary = f", {diff.binary_bytes:,} binary bytes" if diff.binary_bytes else ""
    return f"+{diff.added_lines} -{diff.deleted_lines} lines{binary} in {', '.join(diff.paths)}"


def stage(result: outputs.StageResult) -> Lines:
    yield paragraph(f"Staged {result.candidate_id}: {_size(result.diff)}.", GOOD)
    yield details(
        ("Candidate", result.candidate_root),
        ("", result.candidate_fingerprint),
        ("Parent", result.parent_root),
        ("", result.parent_fingerprint),
    )


def _statistics(decision: Decision, words: outputs.InWords, *more: tuple[str, object]) -> Lines:
    """No p-value holds for a run that stopped early, so it is given only for a whole one."""
    is_whole = ran_in_full(decision)
    yield ""
    yield paragraph(words.figures, "dim")
    yield details(
        pieces.unchanged(decision.paired_outcomes, words.unit),
        *([pieces.test_fact(decision.statistics)] if is_whole else []),
        *(("Met" if check.passed else "Missed", check.text) for check in words.checks),
        ("Results", _ORIGINS[decision.evidence]),
        *more,
    )


def decide(result: outputs.DecideResult) -> Lines:
    if result.accepted:
        yield plain(f"Accepted {result.candidate_id}. It is now the best version.", GOOD)
    else:
        best = result.best_candidate_id or "the baseline"
        yield plain(f"Rejected {result.candidate_id}. The best version is still {best}.", BAD)
    if words := result.in_words:
        yield paragraph(words.plain)
        yield facts(
            *pieces.case_facts(result.repaired_cases, result.regressed_cases, words.unit),
            ("To try again", "\n".join(words.retry)),
        )
        yield from _statistics(result, words)


def withdraw(result: outputs.WithdrawResult) -> Lines:
    yield plain(f"Withdrew {result.candidate_id}. It counts as tried, and may be staged again.")


def _search(tried: int, stop_reason: str) -> tuple[str, object]:
    ending = f", until {_ENDINGS[stop_reason]}" if stop_reason in _ENDINGS else ""
    return "Search", f"It tried {count(tried, 'candidate')}{ending}."


def finalize(result: outputs.FinalizeResult) -> Lines:
    if not (words := result.in_words):
        return
    yield plain(words.opening, _OUTCOMES[result.outcome])
    yield paragraph(words.plain)
    if result.output:
        yield plain(f"The improved skill is in {result.output}.")
    else:
        yield paragraph("Nothing was written out, though `checkout best` still gives the skill.")
    yield from _statistics(
        result,
        words,
        ("Tested", f"{result.best_candidate_id} against the baseline"),
        _search(result.candidates_tried, result.stop_reason),
    )


def preview(result: outputs.FinalizePreview) -> Lines:
    yield plain(
        f"The final test can be taken on {result.best_candidate_id}. Nothing was spent.", GOOD
    )
    if shipping := result.shipping:
        repeats = f", each run {shipping.trials} times," if shipping.trials > 1 else ""
        yield paragraph(
            f"The search puts its gain at {size_of(shipping.gain, shipping.metric)}. On "
            f"{count(shipping.cases, 'sealed case')}{repeats} its chance of shipping is about "
            f"{shipping.chance:.0%}."
        )
    elif result.final_test_power:
        yield paragraph(_power(result.final_test_power))
    yield ""
    yield details(
        _search(result.candidates_tried, result.stop_reason),
        ("Best", result.best_fingerprint),
        ("Baseline", result.baseline_fingerprint),
    )


def _standing(result: outputs.StatusResult) -> Lines:
    state, words = result.state, result.in_words
    if words and words.opening:
        yield plain(words.opening, _OUTCOMES[state.final_test])
    elif state.best_candidate_id:
        test = "has begun" if state.final_test == "opened" else "has not taken"
        passed = "passed validation, and " if result.objective.holdout == "double" else ""
        yield paragraph(
            f"The best version is {state.best_candidate_id}. It {passed}{test} the final test.",
            GOOD,
        )
    elif result.candidates or result.edits:
        yield plain("Nothing is proven, so the best version is still the baseline.", DOUBT)
    else:
        yield plain("No edit has been tried in this experiment yet.", "bold")
    if words:
        # The latest accepted candidate was measured against the one before it.
        is_one_of_several = (
            not words.opening and state.accepted_candidates + state.accepted_earlier > 1
        )
        yield paragraph(f"Its latest edit: {words.plain}" if is_one_of_several else words.plain)
        yield paragraph(words.figures, "dim")


def _aim(objective: Objective) -> str:
    metric = objective.primary_metric
    way = "Raise" if objective.direction == "maximize" else "Lower"
    least = size_of(objective.min_delta, metric).removesuffix(f" in {name_of(metric)}")
    name = name_of(metric) if metric == PASS_RATE else metric
    return f"{way} {name} by more than {least}." if objective.min_delta else f"{way} {name}."


def _progress(result: outputs.StatusResult) -> str:
    state = result.state
    if state.status in ("finalized", "test_failed"):
        return "It is over, because the final test is spent."
    if state.stop_message:
        return f"It has ended. {state.stop_message}"
    limit, so_far = result.objective.plateau_limit, state.consecutive_rejections
    had = f", and has had {so_far:,}" if so_far else ""
    return f"It is open. It ends after {count(limit, 'rejection')} in a row{had}."


def status(result: outputs.StatusResult) -> Lines:
    state, metric = result.state, result.objective.primary_metric
    yield from _standing(result)
    yield ""
    decided = f"{state.accepted_candidates:,} accepted, {state.rejected_candidates:,} rejected"
    if state.accepted_earlier:
        decided += f"; earlier experiments accepted {state.accepted_earlier}"
    yield facts(
        ("Draft", result.draft and sections.draft_sentences(result.draft, metric)),
        ("Aim", _aim(result.objective)),
        ("Search", _progress(result)),
        ("Candidates", decided if state.candidates_tried else None),
        ("Pool", sections.tally(result.edits) if result.edits else None),
        ("Spent", spend(state.calls, state.cost) if state.calls else None),
        (
            "Versions",
            f"baseline {state.baseline_fingerprint[:12]}, best {state.best_fingerprint[:12]}",
        ),
    )
    if result.candidates:
        yield ""
        yield pieces.candidate_list(result.candidates[-_LATEST:])
    if len(result.candidates) > _LATEST:
        yield plain(f"These are the latest {_LATEST}; `ledger` lists them all.", "dim")
    yield from _edit_table(result.edits, metric)


def _edit_table(edits: list[EditSummary], metric: str) -> Lines:
    if rows := sections.edit_rows(edits, metric):
        yield ""
        yield table(["edit", "fate", "effect", "95% interval", "hypothesis"], rows, (2, 3))
        yield paragraph(sections.edit_notes(edits, metric, len(rows)), "dim")


def _patch_lines(patch: str) -> Lines:
    styles = {"+": "green", "-": "red", "@": "cyan"}
    for line in patch.removesuffix("\n").split("\n"):
        yield plain(line, styles.get(line[:1], ""))


def diff(result: outputs.DiffResult) -> Lines:
    if not result.patch:
        yield plain("The two versions are the same.")
    elif result.output:
        yield plain(f"Wrote {result.output}: {_size(result.diff)}.")
    else:
        yield from _patch_lines(result.patch)


def checkout(result: outputs.CheckoutResult) -> Lines:
    yield plain(f"Wrote version {result.fingerprint[:12]} to {result.output}.")


def ledger(result: outputs.LedgerResult) -> Lines:
    if not result.entries:
        yield plain("No event matches.")
    one_candidate = len({entry.candidate_id for entry in result.entries}) == 1
    for entry in result.entries:
        what = entry.event.replace("_", " ").capitalize()
        if entry.candidate_id:
            what += f": {entry.candidate_id}"
        when = f"  (event {entry.seq}, {entry.time})" if entry.seq else ""
        yield plain(what, "bold") + plain(when, "dim")
        yield facts(
            ("  idea", entry.hypothesis),
            ("  result", entry.summary.removesuffix(entry.figures).strip()),
            ("  fixed in", ", ".join(entry.repaired_families)),
            ("  broke in", ", ".join(entry.regressed_families)),
            ("  figures", entry.figures and plain(entry.figures, "dim")),
        )
        if entry.patch and one_candidate:
            yield from _patch_lines(entry.patch)


def evaluate(result: nights.EvaluateResult) -> Lines:
    if result.plan:
        yield from tool_views.plan(result.plan)
    elif result.comparison:
        yield from tool_views.compare(result.comparison)
    cases, metrics = count(result.cases, f"{result.split} case"), result.metrics or {}
    if PASS_RATE in metrics:
        yield plain(f"On {cases}, the pass rate is {metrics[PASS_RATE]:.1%}.", "bold")
    yield facts(
        ("Ran", f"{cases}; {spend(result.calls, result.cost)}"),
        ("Metrics", pieces.metric_list(metrics)),
        ("Disputes", f"{result.disputes}; see `disputes`" if result.disputes else None),
        ("Wrote", ", ".join(result.files)),
    )
    if result.next_step:
        recorded = " (the look is recorded)" if result.split == "validation" else ""
        yield from commands(f"To see why cases failed{recorded}:", [result.next_step])


def diagnose(result: nights.DiagnoseResult) -> Lines:
    found = result.diagnosis
    total = len(found.failures) + len(found.successes) + len(found.unjudged)
    yield plain(f"{len(found.failures)} of {count(total, 'train case')} fail.", "bold")
    yield facts(
        *(
            (name.replace("_", " "), f"{len(ids)}: {join_truncated(ids, 8)}" if ids else "none")
            for contrast in found.contrasts
            for name, ids in contrast.groups.items()
        )
    )
    if examples := (found.failures or found.unjudged)[:_EXAMPLES]:
        yield ""
        rows = [
            [e.id, *(clip(str(text)) for text in (e.input, e.expected, e.output))] for e in examples
        ]
        yield table(["case", "input", "expected", "output"], rows)
    if reasons := [(e.id, clip(reason, 300)) for e in examples for reason in _reasons(e)]:
        yield ""
        yield facts(*reasons)


def _reasons(example: nights.Example) -> list[str]:
    unmet = [f"{c.text}: {c.reason}" for c in example.criteria or [] if not c.met]
    return unmet or list(filter(None, [example.feedback]))


def disputes(result: nights.DisputesResult) -> Lines:
    waiting = [dispute for dispute in result.disputes if dispute.ruling is None]
    yield plain(
        f"{count(len(waiting), 'open dispute')}, {len(result.disputes) - len(waiting)} ruled.",
        "bold",
    )
    for dispute in waiting:
        yield ""
        yield facts(
            ("id", dispute.id), ("input", dispute.input), ("a", dispute.a), ("b", dispute.b)
        )


def run(result: nights.RunResult) -> Lines:
    bundled = Counter(edit.candidate_id for edit in result.edits)
    if result.accepted_candidates:
        promoted = (c.candidate_id for c in result.candidates if c.status == "accepted")
        accepted = count(sum(bundled[name] or 1 for name in promoted), "edit")
        if any(n > 1 for name, n in bundled.items() if name):
            accepted += ", judged together"
        yield plain(f"Accepted {accepted}. The best version is {result.best_candidate_id}.", GOOD)
    elif any(candidate.status == "nominated" for candidate in result.candidates):
        yield plain(f"{result.best_candidate_id} is ready for the final test to prove.", GOOD)
    else:
        yield plain("Nothing was proven in this run.", DOUBT)
    if result.candidates:
        yield ""
        yield pieces.candidate_list(result.candidates)
    yield ""
    refused = f"{count(result.refused_proposals, 'proposal')}; `ledger` says why"
    yield facts(
        ("Draft", result.draft and sections.draft_sentences(result.draft, result.primary_metric)),
        ("Stopped", result.stop_message),
        ("Spent", spend(result.calls, result.cost)),
        ("Refused", refused if result.refused_proposals else None),
        ("Pool", sections.tally(result.edits) if result.edits else None),
    )
    yield from _edit_table(result.edits, result.primary_metric)


def ablate(result: nights.AblateResult) -> Lines:
    metric, counts = result.primary_metric, Counter[str](part.verdict for part in result.parts)
    found = [
        f"{counts[key]:,} {one if counts[key] == 1 else several}"
        for key, (one, several) in _FINDINGS.items()
        if counts[key]
    ]
    tally = " and ".join(filter(None, [", ".join(found[:-1]), *found[-1:]]))
    cases, parts = count(result.cases, "train case"), count(len(result.parts), "part")
    yield paragraph(f"On these {cases}, of the skill's {parts}, {tally}.", "bold")
    rows = [
        [
            clip(part.name, 60) if part.lines else "the whole file",
            worth_in_words(part),
            signed(part.effect, metric),
            " to ".join(signed(limit, metric) for limit in part.interval or ()),
            f"{part.path}:{part.lines[0]}" if part.lines else part.path,
            f"{part.bytes:,}",
        ]
        for part in result.parts
    ]
    yield table(["part", "verdict", "adds", "interval", "where", "bytes"], rows, (2, 3, 5))
    yield from (paragraph(cut_sentence(cut, metric)) for cut in result.cuts)
    if counts["no_effect"] > 1 and not result.cuts:
        yield paragraph(
            "Each verdict is about one part, and small effects add up. Before you take out "
            "several, have --stage run the skill without them all."
        )
    unit = unit_of(metric)
    yield paragraph(
        f"Figures are in {unit}, while other parts come and go. All the intervals hold together "
        "95% of the time, and say nothing of other cases. "
        f"That took {spend(result.calls, result.cost)}.",
        "dim",
    )
    if result.next_step:
        title = f"The shorter skill is staged as {result.candidate_id}. To have it decided:"
        yield from commands(title, [result.next_step])
