"""`check`, which needs no objective, split or workspace."""

from typing import Any

import click

from skillratchet.cli import options
from skillratchet.cli.options import Checked, example


@click.command(
    epilog=example(
        "optimize-skill check skills --agent claude --base main",
        "optimize-skill check skills/mine --agent codex --against none",
        "optimize-skill check skills/mine --agent claude:opus --against-agent claude:sonnet",
    )
)
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--base", metavar="GIT_REF", help="Compare with that commit; run only what changed.")
@click.option("--against", metavar="DIR|none", help="Or with another copy, or with no skill.")
@click.option("--against-agent", metavar="AGENT", help="Or with the same skill under that agent.")
@options.agent_and_cases
@click.option(
    "--trials", type=int, metavar="N", help="Run each case just this often. Default: as needed."
)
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
@click.option("--comment", metavar="FILE", help="Write Markdown for a pull request.")
@click.option("--show-failures", is_flag=True, help="Add the failed trials, with their outputs.")
@click.option("--fresh", is_flag=True, help="Start again, and resume no unfinished check.")
@click.option(
    "--workspace", metavar="DIR", help="Keep the cache here, or respect this experiment's seal."
)
@options.capped
def check(**flags: Any) -> Checked:
    """Find out whether a change to a skill is safe, and whether it helped.

    Runs each skill under PATH on its own cases, several times on each side, until the answer is
    clear. Six cases take up to 120 calls to the agent, and as many to a judge if they need one. A
    loss takes some more, to confirm it.
    """
    from skillratchet.api import checking

    result = checking.check(**flags)
    return Checked(result, failed=not result.passed)


COMMANDS = [check]
