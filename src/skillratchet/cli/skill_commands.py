"""The commands that take a skill's folder: `check`, `portfolio`, `start` and `cases`."""

import sys
from collections.abc import Callable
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
@click.option("--dry-run", is_flag=True, help="Make no call. Give the cases and the most calls.")
@click.option("--yes", "-y", is_flag=True, help="Have cases drafted for a skill that has none.")
@_cache
@options.capped
def check(**flags: Any) -> Checked:
    """Find out whether a change to a skill is safe, and whether it helped.

    Runs each skill under PATH on its own cases, several times on each side, until the answer is
    clear. Six cases take up to 120 calls to the agent, and as many to a judge if they need one. A
    loss takes some more, to confirm it.
    """
    result = skillratchet.check(confirm=_asking(), **flags)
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


def _asking() -> Callable[[str], bool] | None:
    return _confirm if sys.stdin is not None and sys.stdin.isatty() else None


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
@click.option("--yes", "-y", is_flag=True, help="Go ahead without asking.")
@options.capped
def start(**flags: Any) -> Output:
    """Set a skill up for a night, from its folder.

    Runs one case for real, writes an objective and creates the workspace. Then it says what the
    cases can prove, what a night will cost, and the next command.
    """
    return skillratchet.start(confirm=_asking(), **flags)


@click.group(cls=options.InOrder, epilog=example("optimize-skill cases grow --help"))
def cases() -> None:
    """Give a skill cases: its first, more, harder ones, or one from a real conversation."""


@cases.command(
    epilog=example(
        "optimize-skill cases grow my-skill --writer claude",
        "optimize-skill cases grow my-skill --to 60 --writer claude --harder --agent claude",
    )
)
@click.argument("skill")
@click.option("--to", type=int, metavar="N", help="The cases wanted, with yours. Up to 5,000.")
@click.option(
    "--gain", type=float, help="Or enough to prove a true gain of this size, such as 0.2."
)
@click.option("--writer", metavar="AGENT", help=f"What drafts the cases: {AGENT_FORMS}.")
@click.option(
    "--output",
    metavar="FILE",
    help="A new .yaml, .json or .jsonl file. Default: evals/grown.yaml in the skill, or "
    "evals/evals.json for its first cases.",
)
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
@click.option("--judge", metavar="AGENT", help="Vets each draft. Default: the writer's model.")
@click.option("--harder", is_flag=True, help="Run drafts, and write more of the kinds that fail.")
@click.option("--agent", metavar="AGENT", help="With --harder: what runs them.")
@options.no_sandbox
@options.grader
@options.call_timeout
@options.capped
def grow(**flags: Any) -> Output:
    """Have a model draft cases, vet them, and write them to a new file with any that you have.

    Duplicates, malformed or weak cases, and cases that copy the skill are
    dropped. Variants of one task share a family. Each new case is tagged model-labelled.
    """
    return skillratchet.grow_cases(**flags)


@cases.command(
    epilog=example(
        "optimize-skill cases add my-skill --from ~/.claude/projects --writer claude",
        'optimize-skill cases add my-skill --from chat.jsonl --writer codex --note "Wrong units"',
    )
)
@click.argument("skill")
@click.option(
    "--from", "history", metavar="PATH", help="A saved conversation, or a folder of them."
)
@click.option("--writer", metavar="AGENT", help=f"What drafts the cases: {AGENT_FORMS}.")
@click.option("--note", metavar="TEXT", help="What went wrong, in your own words.")
@click.option("--output", metavar="FILE", help="The file to add to. Default: the skill's own.")
@click.option("--agent", metavar="AGENT", help="Runs each new case once. Default: the writer.")
@click.option("--judge", metavar="AGENT", help="Grades that trial. Default: the agent.")
@click.option("--yes", "-y", is_flag=True, help="Send the conversations without showing them.")
@options.no_sandbox
@options.call_timeout
@options.capped
def add(**flags: Any) -> Output:
    """Turn a conversation that went wrong into a case, and see whether the skill fails it today.

    In a folder, it looks for those where the skill was used and corrected, or was wanted and not
    used. It removes secrets, shows you what it will send to the writer, and asks first.
    """
    return skillratchet.add_cases(confirm=_asking(), **flags)


COMMANDS = check, portfolio, start, cases
