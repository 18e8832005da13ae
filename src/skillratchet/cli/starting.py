"""The command that takes a skill's folder to its first night."""

import sys
from typing import Any

import click

from skillratchet.cli import options
from skillratchet.contracts.outputs import Output


def _confirm(question: str) -> bool:
    from skillratchet.views.pieces import visible

    try:
        return click.confirm(visible(question), default=True, err=True)
    except click.Abort:
        click.echo(err=True)  # ends the question's line
        raise


@click.command(
    epilog=options.example(
        "optimize-skill start skills/mine --agent claude",
        "optimize-skill start skills/mine --agent claude --triggers queries.json --siblings skills",
    )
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
    from skillratchet.api.starting import command

    can_ask = sys.stdin is not None and sys.stdin.isatty()
    return command.start(confirm=_confirm if can_ask else None, **flags)


COMMANDS = [start]
