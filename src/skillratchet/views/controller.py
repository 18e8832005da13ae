"""Terminal views of the controller's results."""

import json

from skillratchet.contracts import outputs
from skillratchet.contracts.decision import Decision
from skillratchet.contracts.errors import count
from skillratchet.contracts.events import DiffSummary
from skillratchet.contracts.objective import PASS_RATE, Objective
from skillratchet.rules.verdicts import name_of, size_of
from skillratchet.views import pieces, pool
from skillratchet.views.pace import spend
from skillratchet.views.pieces import BAD, DOUBT, GOOD, Lines, details, facts, paragraph, plain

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


def fingerprint(result: outputs.FingerprintResult) -> Lines:
    yield plain(result.fingerprint)


def schema(result: outputs.SchemaResult) -> Lines:
    yield plain(
        json.dumps(result.json_schema, indent=2) if result.name else "\n".join(result.names)
    )


def _power(power: outputs.TestPower | None) -> str | None:
    if power is None:
        return None
    cases = (
        f"With its {count(power.cases, 'case')}"
        if power.sealed
        else f"If it has {count(power.cases, 'case')}, as validation does"
    )
    source = "as was measured" if power.flip_rate_measured else "which is a guess"
    return (
        f"{cases}, the final test would pass a real gain of {100 * power.gain:g} points "
        f"{power.power:.0%} of the time. That is if {power.flip_rate:.0%} of results change from "
        f"run to run, {source}."
    )


def init(result: outputs.InitResult) -> Lines:
    yield plain(f"Started an experiment in {result.workspace}.", GOOD)
    rate, tried = result.baseline_metrics.get(PASS_RATE), result.inherited_candidates
    sentences = [
        None if rate is None else f"The pass rate to beat is {rate:.1%}.",
        f"Earlier experiments tried {count(tried, 'candidate')}, and rejected "
        f"{result.inherited_rejections:,}." * bool(tried),
        _power(result.final_test_power),
    ]
    yield from (paragraph(sentence) for sentence in sentences if sentence)
    yield ""
    is_carried = result.best_fingerprint != result.baseline_fingerprint
    yield details(
        ("Metrics", pieces.metric_list(result.baseline_metrics)),
        ("Baseline", result.baseline_fingerprint),
        ("Best", result.best_fingerprint * is_carried),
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
    is_whole = any(check.kind == "primary" for check in decision.checks)
    yield ""
    yield paragraph(words.figures, "dim")
    yield details(
        pieces.unchanged(decision.paired_outcomes, words.unit),
        *[pieces.test_fact(decision.statistics)] * is_whole,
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
    ending = _ENDINGS.get(stop_reason)
    return "Search", f"It tried {count(tried, 'candidate')}{f', until {ending}' * bool(ending)}."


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
    if power := _power(result.final_test_power):
        yield paragraph(power)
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
        yield paragraph(
            f"The best version is {state.best_candidate_id}. It passed validation, and {test} the "
            "final test.",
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
        yield paragraph("Its latest edit: " * is_one_of_several + words.plain)
        yield paragraph(words.figures, "dim")


def _aim(objective: Objective) -> str:
    metric, way = (
        objective.primary_metric,
        "Raise" if objective.direction == "maximize" else "Lower",
    )
    least = size_of(objective.min_delta, metric).removesuffix(f" in {name_of(metric)}")
    name = name_of(metric) if metric == PASS_RATE else metric
    return f"{way} {name}{f' by more than {least}' * bool(objective.min_delta)}."


def _progress(result: outputs.StatusResult) -> str:
    state = result.state
    if state.status in ("finalized", "test_failed"):
        return "It is over, because the final test is spent."
    if state.stop_message:
        return f"It has ended. {state.stop_message}"
    limit, so_far = result.objective.plateau_limit, state.consecutive_rejections
    ending = f"It ends after {count(limit, 'rejection')} in a row"
    return f"It is open. {ending}{f', and has had {so_far:,}' * bool(so_far)}."


def status(result: outputs.StatusResult) -> Lines:
    state, metric = result.state, result.objective.primary_metric
    yield from _standing(result)
    yield ""
    decided = f"{state.accepted_candidates:,} accepted, {state.rejected_candidates:,} rejected"
    if state.accepted_earlier:
        decided += f"; earlier experiments accepted {state.accepted_earlier}"
    yield facts(
        ("Draft", result.draft and pool.draft_sentences(result.draft, metric)),
        ("Aim", _aim(result.objective)),
        ("Search", _progress(result)),
        ("Candidates", decided if state.candidates_tried else None),
        ("Pool", pool.tally(result.edits) if result.edits else None),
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
    if result.edits:
        yield ""
        yield from pool.edit_table(result.edits, metric)


def patch_lines(patch: str) -> Lines:
    styles = {"+": "green", "-": "red", "@": "cyan"}
    for line in patch.removesuffix("\n").split("\n"):
        yield plain(line, styles.get(line[:1], ""))


def diff(result: outputs.DiffResult) -> Lines:
    if not result.patch:
        yield plain("The two versions are the same.")
    elif result.output:
        yield plain(f"Wrote {result.output}: {_size(result.diff)}.")
    else:
        yield from patch_lines(result.patch)


def checkout(result: outputs.CheckoutResult) -> Lines:
    yield plain(f"Wrote version {result.fingerprint[:12]} to {result.output}.")


def ledger(result: outputs.LedgerResult) -> Lines:
    if not result.entries:
        yield plain("No event matches.")
    one_candidate = len({entry.candidate_id for entry in result.entries}) == 1
    for entry in result.entries:
        what = entry.event.replace("_", " ").capitalize() + f": {entry.candidate_id}" * bool(
            entry.candidate_id
        )
        when = f"  (event {entry.seq}, {entry.time})" * bool(entry.seq)
        yield plain(what, "bold") + plain(when, "dim")
        yield facts(
            ("  idea", entry.hypothesis),
            ("  result", entry.summary.removesuffix(entry.figures).strip()),
            ("  fixed in", ", ".join(entry.repaired_families)),
            ("  broke in", ", ".join(entry.regressed_families)),
            ("  figures", entry.figures and plain(entry.figures, "dim")),
        )
        if entry.patch and one_candidate:
            yield from patch_lines(entry.patch)
