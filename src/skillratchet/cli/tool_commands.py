"""The commands that need no workspace."""

import re
from typing import Any, get_args

import click

import skillratchet
from skillratchet.cli import options
from skillratchet.cli.options import command_with_example
from skillratchet.contracts.objective import PASS_RATE, Direction, TestName
from skillratchet.contracts.outputs import Output


@command_with_example(
    "optimize-skill compare before.json after.json",
    "optimize-skill compare runs.csv runs.csv --parent-arm v1 --candidate-arm v2",
)
@click.argument("parent")
@click.argument("candidate")
@options.selection
@options.unit
@click.option(
    "--test",
    type=click.Choice(get_args(TestName)),
    default="mid_p",
    show_default=True,
    help="The significance test.",
)
@click.option(
    "--alpha", type=float, default=0.05, show_default=True, help="The test's one-sided level."
)
@click.option(
    "--metric",
    default=PASS_RATE,
    show_default=True,
    metavar="NAME",
    help="What to compare: the pass rate, or a numeric column.",
)
@click.option(
    "--direction",
    type=click.Choice(get_args(Direction)),
    default="maximize",
    show_default=True,
    help="Which way is better.",
)
@click.option(
    "--cases", "--manifest", metavar="FILE", help="Take families and splits from this file."
)
@options.split
def compare(**flags: Any) -> Output:
    """Pair two runs' results, and test the difference.

    Reads promptfoo, Inspect, JUnit, skill-creator, Harbor, DeepEval, SWE-bench, lm-eval and tables.
    """
    return skillratchet.compare(**flags)


@command_with_example(
    "optimize-skill plan run1.csv run2.csv --write-objective objective.json",
    "optimize-skill plan --flip-rate 0.13 --cases 40",
)
@click.argument("first", required=False)
@click.argument("second", required=False)
@click.option(
    "--flip-rate", type=float, metavar="X", help="Share of verdicts that change on a rerun."
)
@click.option("--cases", type=int, metavar="N", help="Plan for this many cases.")
@click.option("--trials", type=int, metavar="N", help="Plan for this many trials per case.")
@click.option(
    "--gain", type=float, default=0.10, show_default=True, help="A true gain to plan for."
)
@click.option("--min-delta", type=float, metavar="X", help="In place of the objective's.")
@click.option("--cost-per-call", type=float, metavar="X", help="If the results hold no cost.")
@click.option("--objective", metavar="FILE", help="Plan for this objective, not a starter one.")
@click.option(
    "--write-objective", metavar="FILE", help="Write the starter objective (.json, .yaml)."
)
@click.option("--workspace", metavar="DIR", help="Record the noise here.")
@click.option("--dry-run", is_flag=True, help="With --workspace: record nothing.")
@click.option("--manifest", metavar="FILE", help="Take families and splits from this file.")
@options.split
@options.unit
@options.selection
def plan(**flags: Any) -> Output:
    """Find out what your cases can detect, before you spend calls.

    FIRST and SECOND are two runs of the same skill. One run with repeated trials also works.
    """
    return skillratchet.plan(**flags)


@command_with_example("optimize-skill split cases.jsonl --output splits")
@click.argument("cases")
@click.option("--output", required=True, metavar="DIR", help="A new folder for the splits.")
@click.option("--ratios", default="20,40,40", show_default=True, help="Train, validation and test.")
@click.option("--seed", type=int, default=0, show_default=True, help="Another gives another split.")
def split(ratios: str, **flags: Any) -> Output:
    """Divide cases into train, validation and test, keeping families whole.

    Reads JSON Lines, JSON, YAML, CSV, skill-creator's evals.json and promptfoo test lists.
    """
    try:
        shares = [float(part) for part in re.split("[,/:]", ratios)]
    except ValueError:
        shares = []
    return skillratchet.split(ratios=shares, **flags)


@command_with_example("optimize-skill fingerprint skills/mine")
@click.argument("folder", metavar="DIR")
def fingerprint(folder: str) -> Output:
    """Print the hash by which reports name a version of a skill."""
    return skillratchet.fingerprint(folder)


@command_with_example("optimize-skill schema objective --format text > objective.schema.json")
@click.argument("name", required=False)
def schema(name: str | None) -> Output:
    """Print the JSON Schema of a file or an output, or list the names."""
    return skillratchet.schema(name)


COMMANDS = compare, plan, split, fingerprint, schema
