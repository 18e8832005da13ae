"""The terminal view of `ablate`."""

from collections import Counter

from skillratchet.contracts.errors import clip, count
from skillratchet.contracts.nights import AblateResult
from skillratchet.rules.verdicts import RATES, cut_sentence, name_of, signed, worth_in_words
from skillratchet.views.pace import spend
from skillratchet.views.pieces import Lines, commands, paragraph, table

_FINDINGS = {
    "helps": ("helps", "help"),
    "harms": ("does harm", "do harm"),
    "no_effect": ("has little or no effect", "have little or no effect"),
    "unclear": ("is unclear", "are unclear"),
}


def ablate(result: AblateResult) -> Lines:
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
    unit = "points" if metric in RATES else name_of(metric)
    yield paragraph(
        f"Figures are in {unit}, while other parts come and go. All the intervals hold together "
        "95% of the time, and say nothing of other cases. "
        f"That took {spend(result.calls, result.cost)}.",
        "dim",
    )
    if result.next_step:
        title = f"The shorter skill is staged as {result.candidate_id}. To have it decided:"
        yield from commands(title, [result.next_step])
