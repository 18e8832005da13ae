"""The commands that work on a skill's cases."""

from typing import Any

import click

from skillratchet.cli import options
from skillratchet.cli.options import AGENT_FORMS, example
from skillratchet.contracts.outputs import Output


@click.group(cls=options.InOrder, epilog=example("optimize-skill cases grow --help"))
def cases() -> None:
    """Grow a skill's few cases into as many as a claim needs."""


@cases.command(
    epilog=example("optimize-skill cases grow my-skill --to 60 --writer claude --output grown.yaml")
)
@click.argument("skill")
@click.option("--to", type=int, metavar="N", help="The cases wanted, with yours. Up to 5,000.")
@click.option(
    "--gain", type=float, help="Or enough to prove a true gain of this size, such as 0.2."
)
@click.option("--writer", metavar="AGENT", help=f"What drafts the cases: {AGENT_FORMS}.")
@click.option("--output", required=True, metavar="FILE", help="A new .yaml, .json or .jsonl file.")
@click.option("--cases", metavar="FILE", help="Your cases (the seeds). Default: the skill's own.")
@click.option(
    "--workspace",
    metavar="DIR",
    help="The writer is not shown its sealed test cases. Default: the one that `start` made.",
)
@click.option(
    "--near-misses",
    type=float,
    metavar="SHARE",
    help="Of the new cases, those that must not trigger the skill. Default: 0.1, or 0.5 if the "
    "seeds are a trigger set.",
)
@click.option("--judge", metavar="AGENT", help="Tries criteria in words on an empty answer.")
@click.option(
    "--grader",
    type=click.Choice(["exact", "contains", "regex", "numeric", "json_schema"]),
    help="For cases that have only an `expected`. Default: chosen from those.",
)
@click.option("--timeout", type=float, metavar="S", help="For each call. Default: 300.")
@options.capped
def grow(**flags: Any) -> Output:
    """Have a model draft more cases, vet them, and write them with the seeds to a new file.

    Duplicates, malformed cases, cases that an empty answer passes and cases that copy the skill are
    dropped. Variants of one task share a family. Each new case is tagged model-labelled.
    """
    from skillratchet.api import growing

    return growing.grow_cases(**flags)


COMMANDS = [cases]
