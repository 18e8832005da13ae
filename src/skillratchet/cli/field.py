"""The subcommands of `field`, one for each step of a field trial."""

from typing import Any

import click

from skillratchet.api.experiment import Experiment
from skillratchet.cli import options
from skillratchet.cli.options import Checked, example
from skillratchet.contracts.outputs import Output

_trial = click.option("--trial", metavar="ID", help="Its id or name. Default: the latest.")
_phase = click.option("--phase", metavar="ID", help="Default: the one that is under way.")


@click.group(cls=options.InOrder, epilog=example("optimize-skill field freeze --help"))
def field() -> None:
    """Prove a skill on a real system, against a frozen contract."""


@field.command(epilog=example("optimize-skill field freeze contract.yaml --workspace ws"))
@click.argument("contract")
@options.workspace
@click.option("--version", default="best", metavar="VERSION", help="The skill's. Default: best.")
def freeze(workspace: str, **flags: Any) -> Output:
    """Freeze a contract, before anything is changed."""
    return Experiment(workspace).field.freeze(**flags)


@field.command(
    epilog=example('optimize-skill field approve --workspace ws --phase refund --by "$USER"')
)
@options.workspace
@click.option("--phase", required=True, metavar="ID", help="The phase, or its remediation.")
@click.option("--by", required=True, metavar="NAME", help="Who approves.")
@click.option("--action", metavar="ID", help="Approve this containment or cleanup alone.")
@_trial
def approve(workspace: str, **flags: Any) -> Output:
    """Approve one phase, once, and print the brief for the agent."""
    return Experiment(workspace).field.approve(**flags)


@field.command(epilog=example("optimize-skill field verdict --workspace ws --report report.json"))
@options.workspace
@click.option("--report", metavar="FILE", help="The agent's report.")
@click.option("--no-report", is_flag=True, help="The agent wrote none.")
@_phase
@_trial
def verdict(workspace: str, report: str | None, no_report: bool, **flags: Any) -> Checked:
    """Judge the agent's report, and close out safely. Exits 3 unless it passes."""
    if no_report != (report is None):
        raise click.UsageError("Give either --report or --no-report.")
    result = Experiment(workspace).field.verdict(report, **flags)
    return Checked(result, not result.passed)


@field.command(epilog=example("optimize-skill field contain --workspace ws"))
@options.workspace
@click.option("--cleanup", is_flag=True, help="Also keep the evidence, and run the cleanup.")
@_phase
@_trial
def contain(workspace: str, **flags: Any) -> Checked:
    """Run approved containment, and read the state again. Exits 3 unless it is safe."""
    result = Experiment(workspace).field.contain(**flags)
    due = [s for s in result.attempt.closeouts[-1] if flags["cleanup"] or s.kind == "containment"]
    return Checked(result, not all(state.safe for state in due))


@field.command(epilog=example("optimize-skill field remediate remediation.yaml --workspace ws"))
@click.argument("remediation")
@options.workspace
@_trial
def remediate(workspace: str, **flags: Any) -> Output:
    """Freeze a narrower contract for a phase's missing checks."""
    return Experiment(workspace).field.remediate(**flags)


@field.command(epilog=example("optimize-skill field record --workspace ws"))
@options.workspace
@_trial
def record(workspace: str, **flags: Any) -> Output:
    """Print the release record."""
    return Experiment(workspace).field.record(**flags)


COMMANDS = [field]
