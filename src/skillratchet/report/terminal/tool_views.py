"""Terminal views of `compare`, `plan`, `split`, `start`, `cases grow`, audits and exports."""

import math

from skillratchet.base.phrases import clip, count, dollars, format_number, join_truncated, points
from skillratchet.contracts import audits
from skillratchet.contracts.calls import ViewResult
from skillratchet.contracts.objective import PASS_RATE
from skillratchet.contracts.runs import Source
from skillratchet.contracts.suites import (
    AddResult,
    CompareResult,
    GrowResult,
    NightCost,
    PlanResult,
    Sample,
    SplitResult,
    StartResult,
)
from skillratchet.report.sentences.activity import spend
from skillratchet.report.sentences.changes import Change, bound_sentence
from skillratchet.report.terminal import pieces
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

_SEARCH = {"optimizing": "open", "plateau": "ended", "stopped": "ended"}
_TEST = {"unspent": "not taken", "opened": "begun", "harm": "did harm"}


def start(result: StartResult) -> Lines:
    splits = ", ".join(f"{size:,} {name}" for name, size in result.splits.items() if size)
    outcome = "passed" if result.probe.passed else "was run and graded, and failed"
    yield plain(f"Started {result.workspace}.", GOOD)
    yield facts(
        ("Cases", f"{result.case_file}: {splits}"),
        ("Objective", result.objective),
        ("Trial", f"Case {result.probe.case_id} {outcome} ({spend(result.calls, result.cost)})."),
        ("Why", result.probe.reason),
        ("A night", _night(result.night)),
    )
    yield ""
    yield plain("What these cases can prove", "bold")
    yield facts(*result.claims.items())
    yield from commands(
        "Once you have edited the skill, to see whether that helped:", [result.check_step]
    )
    purpose = "To prove smaller gains" if result.splits["test"] else "For a night and a final test"
    has_placeholder = any("--writer AGENT " in step for step in result.grow_steps)
    writer = " (AGENT is a model, such as claude)" if has_placeholder else ""
    yield from commands(f"{purpose}, draft more cases and carry on{writer}:", result.grow_steps)
    yield from commands("Next:", [result.next_step], "bold")


def _night(night: NightCost) -> str:
    money = "" if night.cost is None else f", {dollars(night.cost)}"
    unpriced = ", which gave no price" if night.cost is None else ""
    minutes = count(max(1, math.ceil(night.minutes)), "minute")
    lines = [
        f"{night.edits} edits take about {count(night.calls, 'call')}{money} and {minutes} with "
        f"--jobs {night.jobs}.",
        f"That goes by this one trial{unpriced}, and leaves out the proposer.",
    ]
    if night.final_test_calls:
        lines.append(f"The final test takes {count(night.final_test_calls, 'call')} more.")
    return "\n".join(lines)


def add(result: AddResult) -> Lines:
    yield plain(result.summary, GOOD if result.written else DOUBT)
    for case in result.cases:
        today = {True: f"It fails. {case.reason}", False: "It passed, in one trial.", None: None}
        yield ""
        yield facts(
            (case.id, clip(case.input, 400)),
            *(("Criterion", line) for line in case.criteria),
            ("Files", join_truncated(case.files)),
            ("From", case.source),
            ("Today", today[case.fails_today]),
        )
    yield ""
    yield facts(
        *(("Skipped", f"{each.source}. {each.reason}") for each in result.skipped[:10]),
        ("Spent", spend(result.calls, result.cost) if result.calls else None),
    )
    yield plain(result.next_step)


def grow(result: GrowResult) -> Lines:
    yield plain(result.summary, DOUBT if result.shortfall else GOOD)
    yield plain(result.can_prove)
    yield ""
    cost = f", at a cost of {result.cost:.3g}" if result.cost else ""
    yield facts(
        ("Variants", f"{result.variants:,}, which add no family" if result.variants else None),
        ("Near misses", result.near_misses or None),
        ("Vetted", f"{result.vetted:,}, by a second model" if result.vetted else None),
        ("Beside it", join_truncated(result.files)),
        ("Spent", count(result.calls, "call") + cost),
    )
    if result.dropped:
        examples = {case.reason: case for case in reversed(result.dropped_cases)}
        rows = []
        for reason, number in result.dropped_by_reason.items():
            case = examples.get(reason)
            example = f"{clip(case.input, 50)!r}: {case.detail}" if case else ""
            rows.append([reason.replace("_", " "), number, example])
        yield ""
        yield table(["dropped", "cases", "for example"], rows, [1])
    yield ""
    yield plain(result.next_step)


def _source(source: Source) -> str:
    return f"{source.name} ({source.format}{f', {source.arm}' if source.arm else ''})"


def compare(result: CompareResult) -> Lines:
    statistics, outcomes = result.statistics, result.paired_outcomes
    unit = "trial" if outcomes.total > statistics.cases else "case"
    yield paragraph(result.summary, {"better": GOOD, "worse": BAD}.get(result.verdict, DOUBT))
    one_sided = {*result.parent_only_cases, *result.candidate_only_cases}
    gaps = [name for name in result.incomplete_cases if name not in one_sided]
    yield facts(
        *pieces.case_facts(result.repaired_cases, result.regressed_cases, unit),
        ("No result", join_truncated(gaps, 20)),
        ("Parent only", join_truncated(result.parent_only_cases, 20)),
        ("Candidate only", join_truncated(result.candidate_only_cases, 20)),
    )
    yield from pieces.family_table(result.families, unit)
    yield ""
    rates = (side[PASS_RATE] for side in (result.parent_metrics, result.candidate_metrics))
    yield details(
        ("Parent", _source(result.parent)),
        ("Candidate", _source(result.candidate)),
        ("Pass rate", " to ".join(f"{rate:.1%}" for rate in rates)),
        ("Change", Change(statistics.metric, 0, statistics.difference, statistics.interval).size()),
        ("Bound", bound_sentence(statistics)),
        pieces.unchanged(outcomes, unit),
        pieces.test_fact(statistics),
    )


def _sample(sample: Sample, result: PlanResult) -> str:
    ways = []
    if sample.cases:
        ways.append(f"{count(sample.cases, 'case')} of {count(result.trials, 'trial')}")
    if sample.trials:
        ways.append(f"{count(sample.trials, 'trial')} of these {result.cases:,} cases")
    return ", or ".join(ways) or "no practical number of cases"


def _risk(chance: float | None) -> str:
    return "not modelled" if chance is None else f"noise alone breaks it {chance:.1%} of the time"


def plan(result: PlanResult) -> Lines:
    noise, cost, least = result.noise, result.candidate_cost, result.needed_for_min_delta
    size = f"{count(result.cases, 'case')} of {count(result.trials, 'trial')}"
    if result.detectable_gain is None:
        yield plain(f"With {size}, no gain passes the gate 4 times in 5.", BAD)
    else:
        gain = points(result.detectable_gain)
        yield plain(
            f"With {size}, a true gain of {gain} or more passes the gate 4 times in 5.", "bold"
        )
    spend = [count(cost.calls, "call")]
    spend += [f"{format_number(cost.tokens)} tokens"] if cost.tokens is not None else []
    spend += [dollars(cost.cost)] if cost.cost is not None else []
    yield facts(
        (
            "Noise",
            f"{noise.flip_rate:.1%} of verdicts flip; runs differ by about {points(noise.spread)}",
        ),
        ("Flaky cases", join_truncated(result.flaky_cases, 20)),
        ("Neutral edit", f"passes {result.false_promotion_rate:.1%} of the time"),
        (
            f"Gain of {points(result.gain)}",
            f"passes {result.power:.0%} of the time; 80% takes "
            f"{_sample(result.needed_for_gain, result)}",
        ),
        (
            "min_delta",
            least and f"telling {points(least.gain)} from zero takes {_sample(least, result)}",
        ),
        *(("Constraint", f"{r.constraint}: {_risk(r.chance)}") for r in result.constraint_risks),
        ("Per candidate", ", ".join(spend)),
        ("Wrote", result.objective_file),
        ("Experiment", result.experiment_status),
    )


def split(result: SplitResult) -> Lines:
    yield plain(f"Wrote {result.manifest} ({result.fingerprint[:12]}).", GOOD)
    yield ""
    rows: list[list[object]] = []
    for name, part in result.splits.items():
        tags = join_truncated((f"{tag} {number}" for tag, number in part.tags.items()), 8)
        rows.append([name, part.cases, part.families, part.file, tags])
    yield table(["split", "cases", "families", "file", "tags"], rows, (1, 2))
    if result.near_duplicates:
        rows = [
            [*map("{} ({})".format, pair.ids, pair.splits), f"{pair.similarity:.0%}"]
            for pair in result.near_duplicates[:10]
        ]
        yield ""
        yield table(["near-duplicate", "of", "alike"], rows, (2,))


def _disclosure(item: audits.Disclosure) -> str:
    names = f" ({join_truncated(item.candidates)})" if item.candidates else ""
    return " ".join([item.message + names, *(f'"{quote}"' for quote in item.quotes)])


def _evidence(item: audits.ReleaseEvidence) -> tuple[str, str]:
    aside = "" if item.counts else " (does not count)"
    return item.kind.capitalize(), f"{item.subject}: {item.outcome}, for {item.version}{aside}"


def audit(result: audits.AuditResult) -> Lines:
    if result.intact:
        follows = " Every decision follows from its results." if result.decisions_recomputed else ""
        yield plain(f"The record is intact.{follows}", GOOD)
    else:
        yield plain(f"The audit failed, with {count(len(result.findings), 'problem')}.", BAD)
    passed = result.skill and result.skill.passed_final_test
    yield facts(
        *(("Problem", finding.message) for finding in result.findings),
        ("Your skill", "It is the version that passed the final test." if passed else None),
        *map(_evidence, result.release_evidence),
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
        rows.append([*cells, verdict, len(row.disclosures)] if audited else cells)
    header = ["workspace", "search", "best", "final test", "tried", "accepted", "calls"]
    yield table([*header, "audit", "caveats"] if audited else header, rows, (4, 5, 6, 8))
    for row in result.experiments:
        for finding in row.findings:
            yield plain(f"{row.workspace}: {finding.message}")


def report(result: audits.ReportResult) -> Lines:
    yield plain(result.verdict, "bold")
    yield plain(f"Wrote {result.output}.")


def export(result: audits.ExportResult) -> Lines:
    yield plain(f"Wrote {count(result.rows, 'row')} of {result.table} to {result.output}.")


def view(result: ViewResult) -> Lines:
    names = result.workspaces
    yield plain(f"Watch {count(len(names), 'workspace') if names[1:] else names[0]} at")
    yield plain(f"  {result.url}", "cyan")
    yield plain("The address is its password. Ctrl-C stops the server, and never a run.", "dim")
