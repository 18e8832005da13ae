"""The command that shows why cases failed."""

from typing import Any

import click

from skillratchet.api.arguments import optional_path
from skillratchet.api.experiment import Experiment
from skillratchet.cli import options
from skillratchet.cli.options import example
from skillratchet.contracts.calls import Options
from skillratchet.contracts.outputs import Output


@click.command(
    epilog=example(
        "optimize-skill show --workspace workspaces/mine --failures",
        "optimize-skill show c0002 --workspace workspaces/mine --case refund-01",
    )
)
@click.argument("version", default="best")
@options.workspace
@click.option("--failures", is_flag=True, help="Only the trials that did not pass.")
@click.option("--case", multiple=True, metavar="ID", help="Only this case, at length. Repeatable.")
@click.option(
    "--split", metavar="train|validation", help="Default: train, if the experiment has any."
)
@click.option("--objective", metavar="FILE", help="Where it is now, if cases' texts were not kept.")
def show(workspace: str, objective: str | None, **flags: Any) -> Output:
    """Show a version's inputs, outputs and grades, and so why cases failed.

    It makes no call. A look at validation cases is recorded and disclosed, and sealed test cases
    are never shown.
    """
    calling = Options(objective_file=optional_path(objective))
    return Experiment(workspace, options=calling).show(**flags)


COMMANDS = [show]
