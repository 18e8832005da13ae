"""Terminal views of audits, tables of experiments, reports and exports."""

from skillratchet.contracts import audits
from skillratchet.contracts.errors import count, join_truncated
from skillratchet.views.pieces import BAD, GOOD, Lines, facts, plain, table


def _disclosure(item: audits.Disclosure) -> str:
    names = f" ({join_truncated(item.candidates)})" if item.candidates else ""
    return " ".join([item.message + names, *(f'"{quote}"' for quote in item.quotes)])


def audit(result: audits.AuditResult) -> Lines:
    if result.intact:
        checked = f"{count(result.events, 'event')} and {count(result.objects, 'object')}"
        decisions = count(result.decisions_recomputed, "decision")
        yield plain(f"Intact. Checked {checked}, and recomputed {decisions}.", GOOD)
    else:
        yield plain(f"The audit failed, with {count(len(result.findings), 'finding')}.", BAD)
    passed = result.skill and result.skill.passed_final_test
    yield facts(
        *(("finding", finding.message) for finding in result.findings),
        ("skill", "It is the version that passed the final test." if passed else None),
        ("lineage", " > ".join(step.candidate_id or "baseline" for step in result.lineage)),
        *(
            (
                e.kind,
                f"{e.subject}: {e.outcome}, for {e.version}" + " (does not count)" * (not e.counts),
            )
            for e in result.release_evidence
        ),
        *(("weakness", _disclosure(item)) for item in result.disclosures),
        *(("harmless", finding.message) for finding in result.leftovers),
        *(("repaired", text) for text in result.repaired),
    )


def overview(result: audits.OverviewResult) -> Lines:
    audited = result.intact is not None
    rows = []
    for row in result.experiments:
        numbers = (row.candidates_tried, row.accepted_candidates, row.calls)
        cells: list[object] = [
            row.workspace,
            row.status or "?",
            row.best_candidate_id or "",
            row.final_test or "",
        ]
        cells += ["" if number is None else f"{number:,}" for number in numbers]
        verdict = plain("intact", GOOD) if row.intact else plain("FAILED", BAD)
        rows.append([*cells, *[verdict, len(row.disclosures)] * audited])
    header = ["workspace", "status", "best", "final test", "tried", "accepted", "calls"]
    yield table([*header, *["audit", "weaknesses"] * audited], rows, (4, 5, 6, 8))
    for row in result.experiments:
        for finding in row.findings:
            yield plain(f"{row.workspace}: {finding.message}")


def report(result: audits.ReportResult) -> Lines:
    yield plain(result.verdict, "bold")
    yield plain(f"Wrote {result.output}.")


def export(result: audits.ExportResult) -> Lines:
    yield plain(f"Wrote {count(result.rows, 'row')} of {result.table} to {result.output}.")
