"""Terminal views of compare, plan and split."""

from skillratchet.contracts.analyses import CompareResult, PlanResult, Sample, SplitResult
from skillratchet.contracts.errors import count, join_truncated
from skillratchet.contracts.objective import PASS_RATE
from skillratchet.contracts.runs import Source
from skillratchet.rules.metrics import dollars, format_number
from skillratchet.rules.verdicts import Change, bound_sentence
from skillratchet.views import pieces
from skillratchet.views.pieces import (
    BAD,
    DOUBT,
    GOOD,
    Lines,
    details,
    facts,
    paragraph,
    plain,
    table,
)


def _source(source: Source) -> str:
    return f"{source.name} ({source.format}{f', {source.arm}' if source.arm else ''})"


def compare(result: CompareResult) -> Lines:
    statistics, outcomes = result.statistics, result.paired_outcomes
    unit = "trial" if outcomes.total > statistics.cases else "case"
    yield paragraph(result.summary, {"better": GOOD, "worse": BAD}.get(result.verdict, DOUBT))
    one_sided = {*result.parent_only_cases, *result.candidate_only_cases}
    yield facts(
        *pieces.case_facts(result.repaired_cases, result.regressed_cases, unit),
        (
            "No result",
            join_truncated([name for name in result.incomplete_cases if name not in one_sided], 20),
        ),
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


def _points(value: float) -> str:
    return f"{round(100 * value, 1):g} points"


def _sample(sample: Sample, result: PlanResult) -> str:
    ways = []
    if sample.cases:
        ways.append(f"{count(sample.cases, 'case')} of {count(result.trials, 'trial')}")
    if sample.trials:
        ways.append(f"{count(sample.trials, 'trial')} of these {result.cases:,} cases")
    return ", or ".join(ways) or "no practical number of cases"


def plan(result: PlanResult) -> Lines:
    noise, cost, least = result.noise, result.candidate_cost, result.needed_for_min_delta
    size = f"{count(result.cases, 'case')} of {count(result.trials, 'trial')}"
    if result.detectable_gain is None:
        yield plain(f"With {size}, no gain passes the gate 4 times in 5.", BAD)
    else:
        gain = _points(result.detectable_gain)
        yield plain(
            f"With {size}, a true gain of {gain} or more passes the gate 4 times in 5.", "bold"
        )
    spend = [count(cost.calls, "call")]
    spend += [f"{format_number(cost.tokens)} tokens"] if cost.tokens is not None else []
    spend += [dollars(cost.cost)] if cost.cost is not None else []
    yield facts(
        (
            "Noise",
            f"{noise.flip_rate:.1%} of verdicts flip; runs differ by about {_points(noise.spread)}",
        ),
        ("Flaky cases", join_truncated(result.flaky_cases, 20)),
        ("Neutral edit", f"passes {result.false_promotion_rate:.1%} of the time"),
        (
            f"Gain of {_points(result.gain)}",
            f"passes {result.power:.0%} of the time; 80% takes "
            f"{_sample(result.needed_for_gain, result)}",
        ),
        (
            "min_delta",
            least and f"telling {_points(least.gain)} from zero takes {_sample(least, result)}",
        ),
        *(
            (
                "Constraint",
                f"{r.constraint}: "
                + (
                    "not modelled"
                    if r.chance is None
                    else f"noise alone breaks it {r.chance:.1%} of the time"
                ),
            )
            for r in result.constraint_risks
        ),
        ("Per candidate", ", ".join(spend)),
        ("Wrote", result.objective_file),
        ("Experiment", result.experiment_status),
    )


def split(result: SplitResult) -> Lines:
    yield plain(f"Wrote {result.manifest} ({result.fingerprint[:12]}).", GOOD)
    yield ""
    yield table(
        ["split", "cases", "families", "file", "tags"],
        [
            [
                name,
                part.cases,
                part.families,
                part.file,
                join_truncated((f"{t} {n}" for t, n in part.tags.items()), 8),
            ]
            for name, part in result.splits.items()
        ],
        (1, 2),
    )
    if result.near_duplicates:
        yield ""
        yield table(
            ["near-duplicate", "of", "alike"],
            [
                [
                    *(f"{name} ({part})" for name, part in zip(p.ids, p.splits, strict=True)),
                    f"{p.similarity:.0%}",
                ]
                for p in result.near_duplicates[:10]
            ],
            (2,),
        )
