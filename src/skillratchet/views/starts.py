"""The terminal view of `start`."""

import math

from skillratchet.contracts.errors import count
from skillratchet.contracts.starts import NightCost, StartResult
from skillratchet.rules.metrics import format_number
from skillratchet.views.pieces import GOOD, Lines, facts, plain


def start(result: StartResult) -> Lines:
    probe = result.probe
    splits = ", ".join(f"{size:,} {name}" for name, size in result.splits.items() if size)
    spent = count(result.calls, "call") + f", costing {format_number(result.cost)}" * bool(
        result.cost
    )
    yield plain(f"Started {result.workspace}.", GOOD)
    yield facts(
        ("Cases", f"{result.case_file}: {splits}"),
        ("Objective", result.objective),
        ("Trial", f"Case {probe.case_id} {'passed' if probe.passed else 'failed'} ({spent})."),
        ("Why", probe.reason),
        ("A night", _night(result.night)),
    )
    for line in result.can_prove.split("\n"):
        yield ""
        yield plain(line)
    yield ""
    yield plain("Next:", "bold")
    yield plain(f"  {result.next_step}")


def _night(night: NightCost) -> str:
    money = "no price was reported" if night.cost is None else f"a cost of about {night.cost:,.2f}"
    minutes = count(max(1, math.ceil(night.minutes)), "minute")
    test = f" The final test takes {count(night.final_test_calls, 'call')} more."
    return (
        f"{night.edits} edits take about {count(night.calls, 'call')}. Going by this one trial, "
        f"and without the proposer: about {minutes} with --jobs {night.jobs}, and {money}."
    ) + test * bool(night.final_test_calls)
