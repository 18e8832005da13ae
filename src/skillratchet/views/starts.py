"""The terminal view of `start`."""

import math

from skillratchet.contracts.errors import count
from skillratchet.contracts.starts import NightCost, Probe, StartResult
from skillratchet.rules.metrics import dollars
from skillratchet.rules.provenance import model_labelled_sentence
from skillratchet.views.pace import spend
from skillratchet.views.pieces import GOOD, Lines, commands, facts, plain


def start(result: StartResult) -> Lines:
    splits = ", ".join(f"{size:,} {name}" for name, size in result.splits.items() if size)
    yield plain(f"Started {result.workspace}.", GOOD)
    yield facts(
        ("Cases", f"{result.case_file}: {splits}"),
        ("Objective", result.objective),
        ("Trial", _trial(result.probe, spend(result.calls, result.cost))),
        ("Why", result.probe.reason),
        ("A night", _night(result.night)),
    )
    yield ""
    yield plain("What these cases can prove", "bold")
    # A warning gives the share of model-labelled cases, split by split.
    share = model_labelled_sentence(result.power.model_labelled_cases, result.cases)
    claims = (line.partition(": ") for line in result.can_prove.split("\n") if line != share)
    yield facts(*((label, text) for label, _, text in claims))
    yield from commands(
        "Once you have edited the skill, to see whether that helped:", [result.check_step]
    )
    purpose = "To prove smaller gains" if result.splits["test"] else "For a night and a final test"
    writer = " (AGENT is a model, such as claude)" * ("--writer AGENT " in str(result.grow_steps))
    yield from commands(f"{purpose}, draft more cases and carry on{writer}:", result.grow_steps)
    yield from commands("Next:", [result.next_step], "bold")


def _trial(probe: Probe, spent: str) -> str:
    if probe.passed:
        return f"Case {probe.case_id} passed ({spent})."
    return f"Case {probe.case_id} was run and graded, and failed ({spent})."


def _night(night: NightCost) -> str:
    money = "" if night.cost is None else f", {dollars(night.cost)}"
    minutes = count(max(1, math.ceil(night.minutes)), "minute")
    lines = [
        f"{night.edits} edits take about {count(night.calls, 'call')}{money} and {minutes} with "
        f"--jobs {night.jobs}.",
        "That goes by this one trial"
        + ", which gave no price" * (night.cost is None)
        + ", and leaves out the proposer.",
    ]
    test = f"The final test takes {count(night.final_test_calls, 'call')} more."
    return "\n".join(lines + [test] * bool(night.final_test_calls))
