"""The terminal view of `ablate`."""

from collections import Counter

from skillratchet.contracts.errors import clip, count
from skillratchet.contracts.nights import AblateResult
from skillratchet.rules.verdicts import RATES, name_of, signed
from skillratchet.views.pace import spend
from skillratchet.views.pieces import Lines, commands, plain, table

_VERDICTS = {"helps": "helps", "harms": "harms", "no_effect": "no effect", "unclear": "unclear"}


def ablate(result: AblateResult) -> Lines:
    metric, counts = result.primary_metric, Counter[str](part.verdict for part in result.parts)
    tally = ", ".join(f"{words}: {counts[key]}" for key, words in _VERDICTS.items() if counts[key])
    cases = count(result.cases, "train case")
    yield plain(f"{count(len(result.parts), 'part')}, on these {cases} ({tally}).", "bold")
    rows = [
        [
            f"{part.path}:{part.lines[0]}" if part.lines else part.path,
            clip(part.name, 60) if part.lines else "",
            f"{part.bytes:,}",
            signed(part.effect, metric),
            " to ".join(signed(limit, metric) for limit in part.interval or ()),
            _VERDICTS[part.verdict],
        ]
        for part in result.parts
    ]
    yield table(["where", "part", "bytes", "adds", "interval", "verdict"], rows, (2, 3, 4))
    unit = "points" if metric in RATES else name_of(metric)
    yield plain(
        f"Figures are in {unit}, while other parts come and go. All the intervals hold together "
        "95% of the time, and say nothing of other cases. "
        f"That took {spend(result.calls, result.cost)}.",
        "dim",
    )
    if result.next_step:
        title = f"The shorter skill is staged as {result.candidate_id}. To put it to the gate:"
        yield from commands(title, [result.next_step])
