"""Terminal views of the commands that make calls."""

from collections import Counter

from skillratchet.contracts import nights
from skillratchet.contracts.errors import clip, count, join_truncated
from skillratchet.contracts.objective import PASS_RATE
from skillratchet.views import analyses, pieces, pool
from skillratchet.views.pace import spend
from skillratchet.views.pieces import DOUBT, GOOD, Lines, commands, facts, plain, table

_EXAMPLES = 10


def evaluate(result: nights.EvaluateResult) -> Lines:
    if result.plan:
        yield from analyses.plan(result.plan)
    elif result.comparison:
        yield from analyses.compare(result.comparison)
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
        recorded = " (the look is recorded)" * (result.split == "validation")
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
        accepted += ", judged together" * any(n > 1 for name, n in bundled.items() if name)
        yield plain(f"Accepted {accepted}. The best version is {result.best_candidate_id}.", GOOD)
    else:
        yield plain("Nothing was proven in this run.", DOUBT)
    if result.candidates:
        yield ""
        yield pieces.candidate_list(result.candidates)
    yield ""
    refused = f"{count(result.refused_proposals, 'proposal')}; `ledger` says why"
    yield facts(
        ("Draft", result.draft and pool.draft_sentences(result.draft, result.primary_metric)),
        ("Stopped", result.stop_message),
        ("Spent", spend(result.calls, result.cost)),
        ("Refused", refused if result.refused_proposals else None),
        ("Pool", pool.tally(result.edits) if result.edits else None),
    )
    if result.edits:
        yield ""
        yield from pool.edit_table(result.edits, result.primary_metric)
