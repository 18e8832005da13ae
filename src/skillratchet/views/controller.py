"""Terminal views of the controller's results."""

import json

from skillratchet.contracts import outputs
from skillratchet.contracts.decision import Decision
from skillratchet.contracts.errors import count
from skillratchet.contracts.events import DiffSummary
from skillratchet.rules.metrics import format_number
from skillratchet.views import pieces, pool
from skillratchet.views.pieces import BAD, DOUBT, GOOD, Lines, facts, plain, table

_OUTCOMES = {"passed": GOOD, "harm": BAD, "inconclusive": DOUBT}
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
        count(power.cases, "sealed case")
        if power.sealed
        else f"{power.cases:,} cases, if it has as many as validation"
    )
    source = "as recorded" if power.flip_rate_measured else "assumed"
    return (
        f"a true {100 * power.gain:g}-point gain passes {power.power:.0%} of the time ({cases}; "
        f"flip rate {power.flip_rate:.0%}, {source})"
    )


def init(result: outputs.InitResult) -> Lines:
    yield plain(f"Started an experiment in {result.workspace}.", GOOD)
    inherited = (
        f"{count(result.inherited_candidates, 'candidate')}, {result.inherited_rejections} rejected"
    )
    yield facts(
        ("Baseline", result.baseline_fingerprint),
        (
            "Best",
            result.best_fingerprint * (result.best_fingerprint != result.baseline_fingerprint),
        ),
        ("Objective", result.objective_fingerprint),
        (
            "Metrics",
            ", ".join(f"{name} {format_number(v)}" for name, v in result.baseline_metrics.items()),
        ),
        ("Final test", _power(result.final_test_power)),
        ("Inherited", inherited if result.inherited_candidates else None),
        ("Next", "`checkout best`, edit the copy, then `stage` it."),
    )


def _size(diff: DiffSummary) -> str:
    binary = f", {diff.binary_bytes:,} binary bytes" if diff.binary_bytes else ""
    return f"+{diff.added_lines} -{diff.deleted_lines} lines{binary} in {', '.join(diff.paths)}"


def stage(result: outputs.StageResult) -> Lines:
    yield plain(f"Staged {result.candidate_id}: {_size(result.diff)}.", GOOD)
    yield facts(
        ("Candidate", result.candidate_root),
        ("", result.candidate_fingerprint),
        ("Parent", result.parent_root),
        ("", result.parent_fingerprint),
        ("Next", f"Evaluate both, then `decide --candidate-id {result.candidate_id}`."),
    )


def _decision(decision: Decision, *more: tuple[str, object]) -> Lines:
    yield ""
    yield pieces.two_by_two(decision.paired_outcomes)
    yield ""
    yield facts(
        *pieces.effect_facts(
            decision.statistics, decision.parent_metrics, decision.candidate_metrics
        ),
        ("Evidence", decision.evidence),
        *more,
    )
    yield ""
    marks = {True: plain("pass", "green"), False: plain("FAIL", BAD)}
    yield table(
        ["", "check"],
        [
            [marks[c.passed] if c.decisive else plain("n/a", "dim"), f"{c.message}."]
            for c in decision.checks
        ],
    )


def decide(result: outputs.DecideResult) -> Lines:
    if result.accepted:
        how = " on the tie-breaker" if result.route == "tie_breaker" else ""
        yield plain(f"Accepted {result.candidate_id}{how}. It is now the best version.", GOOD)
    else:
        best = result.best_candidate_id or "the baseline"
        yield plain(f"Rejected {result.candidate_id}. The best version is still {best}.", BAD)
    yield plain(result.summary)
    yield from _decision(result, *pieces.case_facts(result.repaired_cases, result.regressed_cases))
    if result.retry:
        yield ""
        yield facts(*(("To try again" * (n == 0), text) for n, text in enumerate(result.retry)))


def withdraw(result: outputs.WithdrawResult) -> Lines:
    yield plain(f"Withdrew {result.candidate_id}. It counts as tried, and may be staged again.")


def _search(tried: int, stop_reason: str) -> tuple[str, object]:
    return "Search", f"{count(tried, 'candidate')} tried; ended: {stop_reason.replace('_', ' ')}"


def finalize(result: outputs.FinalizeResult) -> Lines:
    yield plain(
        f"The final test {'passed' if result.passed else 'failed'}.", _OUTCOMES[result.outcome]
    )
    yield plain(result.summary)
    yield from _decision(
        result,
        ("Tested", f"{result.best_candidate_id} against the baseline"),
        _search(result.candidates_tried, result.stop_reason),
        ("Exported", result.output or "nothing; `checkout best` still gives the skill"),
    )


def preview(result: outputs.FinalizePreview) -> Lines:
    yield plain(
        f"The final test can be taken on {result.best_candidate_id}. Nothing was spent.", GOOD
    )
    yield facts(
        ("Best", result.best_fingerprint),
        ("Baseline", result.baseline_fingerprint),
        _search(result.candidates_tried, result.stop_reason),
        ("Power", _power(result.final_test_power)),
    )


def status(result: outputs.StatusResult) -> Lines:
    state, objective = result.state, result.objective
    decided = f"{state.accepted_candidates} accepted, {state.rejected_candidates} rejected"
    if state.accepted_earlier:
        decided += f"; earlier experiments accepted {state.accepted_earlier}"
    yield plain(f"Status: {state.status}. {state.stop_message or ''}".strip(), "bold")
    yield facts(
        (
            "Objective",
            f"{objective.direction} {objective.primary_metric} by more than "
            f"{objective.min_delta:g}",
        ),
        ("Baseline", state.baseline_fingerprint[:12]),
        ("Best", f"{state.best_fingerprint[:12]} ({state.best_candidate_id or 'the baseline'})"),
        ("Decided", decided),
        (
            "Plateau",
            f"{state.consecutive_rejections} of {objective.plateau_limit} rejections in a row",
        ),
        ("Final test", state.final_test),
        ("Pool", pool.tally(result.edits) if result.edits else None),
        ("Draft", result.draft and pool.draft_sentences(result.draft, objective.primary_metric)),
        ("Next", result.next_step),
    )
    if result.candidates:
        yield ""
        yield table(
            ["id", "status", "change", "p", "hypothesis"],
            [
                [
                    c.candidate_id,
                    c.status,
                    c.change or "",
                    "" if c.p_value is None else f"{c.p_value:.2g}",
                    c.hypothesis,
                ]
                for c in result.candidates[-_LATEST:]
            ],
            (2, 3),
        )
    if len(result.candidates) > _LATEST:
        yield plain(f"These are the latest {_LATEST}; `ledger` lists them all.", "dim")
    if result.edits:
        yield ""
        yield from pool.edit_table(result.edits, objective.primary_metric)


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
        title = [entry.seq, entry.time, entry.event, entry.candidate_id]
        yield plain("  ".join(str(part) for part in title if part), "bold")
        yield facts(
            ("  hypothesis", entry.hypothesis),
            ("  result", entry.summary),
            ("  repaired", ", ".join(entry.repaired_families)),
            ("  regressed", ", ".join(entry.regressed_families)),
        )
        if entry.patch and one_candidate:
            yield from patch_lines(entry.patch)
