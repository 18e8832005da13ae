"""Terminal views of audits, tables of experiments, reports and exports."""

from skillratchet.contracts import audits
from skillratchet.contracts.errors import count, join_truncated
from skillratchet.views.pieces import BAD, GOOD, Lines, details, facts, plain, table

_SEARCH = {"optimizing": "open", "plateau": "ended", "stopped": "ended"}
_TEST = {"unspent": "not taken", "opened": "begun", "harm": "did harm"}


def _disclosure(item: audits.Disclosure) -> str:
    names = f" ({join_truncated(item.candidates)})" if item.candidates else ""
    return " ".join([item.message + names, *(f'"{quote}"' for quote in item.quotes)])


def audit(result: audits.AuditResult) -> Lines:
    if result.intact:
        follows = " Every decision follows from its results." * bool(result.decisions_recomputed)
        yield plain(f"The record is intact.{follows}", GOOD)
    else:
        yield plain(f"The audit failed, with {count(len(result.findings), 'problem')}.", BAD)
    passed = result.skill and result.skill.passed_final_test
    yield facts(
        *(("Problem", finding.message) for finding in result.findings),
        ("Your skill", "It is the version that passed the final test." if passed else None),
        *(
            (
                e.kind.capitalize(),
                f"{e.subject}: {e.outcome}, for {e.version}" + " (does not count)" * (not e.counts),
            )
            for e in result.release_evidence
        ),
        *(("Harmless", finding.message) for finding in result.leftovers),
        *(("Repaired", text) for text in result.repaired),
    )
    if result.disclosures:
        yield ""
        yield plain("Before you rely on the result, bear in mind:")
        yield facts(*(("-", _disclosure(item)) for item in result.disclosures))
    if result.intact:
        checked = f"{count(result.events, 'event')} and {count(result.objects, 'stored file')}"
        yield ""
        yield details(
            ("Checked", checked),
            ("Recomputed", count(result.decisions_recomputed, "decision")),
            ("Versions", " > ".join(step.candidate_id or "baseline" for step in result.lineage)),
        )


def overview(result: audits.OverviewResult) -> Lines:
    audited = result.intact is not None
    rows = []
    for row in result.experiments:
        numbers = (row.candidates_tried, row.accepted_candidates, row.calls)
        cells: list[object] = [
            row.workspace,
            _SEARCH.get(row.status, "over") if row.status else "?",
            row.best_candidate_id or "",
            _TEST.get(row.final_test or "", row.final_test or ""),
        ]
        cells += ["" if number is None else f"{number:,}" for number in numbers]
        verdict = plain("intact", GOOD) if row.intact else plain("FAILED", BAD)
        rows.append([*cells, *[verdict, len(row.disclosures)] * audited])
    header = ["workspace", "search", "best", "final test", "tried", "accepted", "calls"]
    yield table([*header, *["audit", "caveats"] * audited], rows, (4, 5, 6, 8))
    for row in result.experiments:
        for finding in row.findings:
            yield plain(f"{row.workspace}: {finding.message}")


def report(result: audits.ReportResult) -> Lines:
    yield plain(result.verdict, "bold")
    yield plain(f"Wrote {result.output}.")


def export(result: audits.ExportResult) -> Lines:
    yield plain(f"Wrote {count(result.rows, 'row')} of {result.table} to {result.output}.")
