"""The commands that take a skill's folder: `check`, `portfolio`, `start` and `cases`."""

import sys
from typing import Any

import click

import skillratchet
from skillratchet.cli import options
from skillratchet.cli.options import AGENT_FORMS, Checked, command_with_example, example
from skillratchet.contracts.outputs import Output

_trials = click.option(
    "--trials", type=int, metavar="N", help="Run each case just this often. Default: as needed."
)
_comment = click.option("--comment", metavar="FILE", help="Write Markdown for a pull request.")
_show_failures = click.option(
    "--show-failures", is_flag=True, help="Add the failed trials, with their outputs."
)
_cache = click.option(
    "--workspace", metavar="DIR", help="Keep the cache here, or respect this experiment's seal."
)


@command_with_example(
    "optimize-skill check skills --agent claude --base main",
    "optimize-skill check skills/mine --agent codex --against none",
    "optimize-skill check skills/mine --agent claude:opus --against-agent claude:sonnet",
)
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--base", metavar="GIT_REF", help="Compare with that commit; run only what changed.")
@click.option("--against", metavar="DIR|none", help="Or with another copy, or with no skill.")
@click.option("--against-agent", metavar="AGENT", help="Or with the same skill under that agent.")
@options.agent_and_cases
@_trials
@click.option(
    "--margin",
    type=float,
    metavar="X",
    help="Say no_worse if this loss is ruled out; 0.1 is 10 points.",
)
@click.option(
    "--fail-on",
    type=click.Choice(["harm", "case-harm", "unproven"]),
    default="case-harm",
    show_default=True,
    help="Exit 3 if worse; also if one case is clearly worse; or also if inconclusive.",
)
@_comment
@_show_failures
@click.option("--fresh", is_flag=True, help="Start again, and resume no unfinished check.")
@_cache
@options.capped
def check(**flags: Any) -> Checked:
    """Find out whether a change to a skill is safe, and whether it helped.

    Runs each skill under PATH on its own cases, several times on each side, until the answer is
    clear. Six cases take up to 120 calls to the agent, and as many to a judge if they need one. A
    loss takes some more, to confirm it.
    """
    result = skillratchet.check(**flags)
    return Checked(result, failed=not result.passed)


@command_with_example(
    "optimize-skill portfolio skills --agent claude",
    "optimize-skill portfolio my-plugin --agent claude:opus --against-agent claude:sonnet",
)
@click.argument("path")
@click.option("--against-agent", metavar="AGENT", help="Measure each skill under that agent too.")
@options.agent_and_cases
@_trials
@click.option(
    "--margin",
    type=float,
    metavar="X",
    help="Say drop if this much worth is ruled out. Default: 0.15, or 15 points.",
)
@click.option(
    "--fail-on",
    type=click.Choice(["never", "harm", "drop", "unproven"]),
    default="never",
    show_default=True,
    help="Exit 3 if a skill harms; also if one should be dropped; or also if one is unsettled.",
)
@_comment
@_show_failures
@click.option("--fresh", is_flag=True, help="Start again, and resume no unfinished run.")
@_cache
@options.capped
def portfolio(**flags: Any) -> Checked:
    """Find out which skills still earn their place, and who takes whose prompts.

    Runs each skill under PATH on its own cases, with and without it, and says keep, trim or drop.
    After a first look, only the skills in doubt get more calls. Twenty skills of six cases take up
    to 840 calls to the agent, and as many to a judge if they need one.
    """
    result = skillratchet.portfolio(**flags)
    return Checked(result, failed=not result.passed)


def _confirm(question: str) -> bool:
    from skillratchet.report.terminal.pieces import visible

    try:
        return click.confirm(visible(question), default=True, err=True)
    except click.Abort:
        click.echo(err=True)  # ends the question's line
        raise


@command_with_example(
    "optimize-skill start skills/mine --agent claude",
    "optimize-skill start skills/mine --agent claude --triggers queries.json --siblings skills",
)
@click.argument("skill")
@options.agent_and_cases
@click.option("--triggers", metavar="FILE", help="Queries, to tune only the description on.")
@click.option("--workspace", metavar="DIR", help="A new folder. Default: workspaces/NAME.")
@click.option("--from", "predecessor", metavar="DIR", help="A workspace to carry on from.")
@click.option("--yes", "-y", is_flag=True, help="Make the trial call without asking.")
@options.capped
def start(**flags: Any) -> Output:
    """Set a skill up for a night, from its folder.

    Runs one case for real, writes an objective and creates the workspace. Then it says what the
    cases can prove, what a night will cost, and the next command.
    """
    can_ask = sys.stdin is not None and sys.stdin.isatty()
    return skillratchet.start(confirm=_confirm if can_ask else None, **flags)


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
@options.grader
@options.call_timeout
@options.capped
def grow(**flags: Any) -> Output:
    """Have a model draft more cases, vet them, and write them with the seeds to a new file.

    Duplicates, malformed cases, cases that an empty answer passes and cases that copy the skill are
    dropped. Variants of one task share a family. Each new case is tagged model-labelled.
    """
    return skillratchet.grow_cases(**flags)


COMMANDS = check, portfolio, start, cases
