"""The subcommands of `review`, from freezing a packet to resolving its findings."""

from typing import Any

import click

from skillratchet.api.experiment import Experiment
from skillratchet.cli import options
from skillratchet.cli.options import Checked, example
from skillratchet.contracts.calls import Listener, Options
from skillratchet.contracts.outputs import Output


@click.group(cls=options.InOrder, epilog=example("optimize-skill review lenses skills/mine"))
def review() -> None:
    """Have a skill reviewed through independent expert lenses."""


@review.command(epilog=example("optimize-skill review lenses skills/mine"))
@click.argument("skill_root", required=False, metavar="[SKILL]")
def lenses(skill_root: str | None) -> Output:
    """List the lenses, and those that a skill's contents imply."""
    from skillratchet.api import release

    return release.lenses(skill_root)


@review.command(epilog=example("optimize-skill review freeze brief.yaml --workspace ws"))
@click.argument("brief")
@options.workspace
@click.option("--version", default="best", metavar="VERSION", help="The skill's. Default: best.")
@click.option("--against", default="", metavar="VERSIONS", help="Show these too, unnamed.")
@click.option("--reopen", default="", metavar="LENSES", help="Have these reviewed again.")
def freeze(workspace: str, **flags: Any) -> Output:
    """Freeze the packet. After a redesign, this reopens the affected lenses."""
    return Experiment(workspace).review.freeze(**flags)


@review.command(epilog=example("optimize-skill review packet --workspace ws --output packet"))
@options.workspace
@click.option("--output", required=True, metavar="DIR", help="A new folder.")
def packet(workspace: str, output: str) -> Output:
    """Write the packet for people, with a blank review for each lens."""
    return Experiment(workspace).review.packet(output)


@review.command(epilog=example("optimize-skill review ask --workspace ws --agent agent.yaml"))
@options.workspace
@click.option("--agent", required=True, metavar="FILE", help="The reviewing agent.")
@click.option("--lenses", default="", metavar="LENSES", help="Default: those with no review.")
@options.asking
@options.with_progress
def ask(workspace: str, listener: Listener, **flags: Any) -> Output:
    """Get a model's review for each lens, independently."""
    return Experiment(workspace, options=Options(listener=listener)).review.ask(**flags)


@review.command(epilog=example("optimize-skill review add security.yaml --workspace ws"))
@click.argument("files", nargs=-1, required=True)
@options.workspace
def add(workspace: str, files: tuple[str, ...]) -> Output:
    """Record reviews from files."""
    return Experiment(workspace).review.add(*files)


@review.command(
    epilog=example('optimize-skill review resolve r2 --workspace ws --accept --by "$USER"')
)
@click.argument("finding")
@options.workspace
@click.option("--accept", is_flag=True, help="An accepted blocker blocks until the skill changes.")
@click.option("--reject", is_flag=True, help="Needs --reason, and for a blocker --evidence.")
@click.option("--by", required=True, metavar="NAME", help="Who decides.")
@click.option("--reason", metavar="TEXT", help="Recorded with it.")
@click.option("--evidence", metavar="TEXT", help="What shows that.")
@click.option("--model", is_flag=True, help="A model made this decision.")
def resolve(workspace: str, reject: bool, **flags: Any) -> Output:
    """Accept or reject a finding."""
    if reject == flags["accept"]:
        raise click.UsageError("Give either --accept or --reject.")
    return Experiment(workspace).review.resolve(**flags)


@review.command(epilog=example("optimize-skill review status --workspace ws"))
@options.workspace
@options.exit_code
def status(workspace: str, exit_code: bool) -> Checked:
    """Show the lenses, the findings and the outcome."""
    result = Experiment(workspace).review.status()
    return Checked(result, exit_code and not result.passed)


COMMANDS = [review]
