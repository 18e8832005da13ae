"""The commands for release evidence: `field`, `verify`, `questions` and `review`."""

from typing import Any

import click

import skillratchet
from skillratchet.api.experiment import Experiment
from skillratchet.cli import options
from skillratchet.cli.options import Checked, command_with_example, example
from skillratchet.contracts.calls import Listener, Options
from skillratchet.contracts.outputs import Output

_version = click.option(
    "--version", default="best", metavar="VERSION", help="The skill's. Default: best."
)
_trial = click.option("--trial", metavar="ID", help="Its id or name. Default: the latest.")
_phase = click.option("--phase", metavar="ID", help="Default: the one that is under way.")
_root = click.option("--root", metavar="DIR", help="The working tree. Default: this folder.")
_log = click.option("--log", metavar="FILE", help="Where questions go, with no workspace.")


@click.group(cls=options.InOrder, epilog=example("optimize-skill field freeze --help"))
def field() -> None:
    """Prove a skill on a real system, against a frozen contract."""


@field.command(epilog=example("optimize-skill field freeze contract.yaml --workspace ws"))
@click.argument("contract")
@options.workspace
@_version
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


@command_with_example(
    "optimize-skill verify task.md --root .",
    "optimize-skill verify 12 --projects projects.yaml --agent agent.yaml --workspace ws",
)
@click.argument("task")
@_root
@click.option("--agent", metavar="FILE", help="The verifier. With none, nothing is ticked.")
@click.option("--refuter", metavar="FILE", help="Another agent to refute passes.")
@click.option("--projects", metavar="FILE", help="Resolves a task id to its file.")
@click.option("--section", metavar="HEADING", help="Only the criteria under this heading.")
@click.option("--recheck", is_flag=True, help="Check the ticked criteria too.")
@click.option("--base", metavar="REF", help="What the change is against. Default: the main branch.")
@click.option("--exclude", multiple=True, metavar="PATH", help="Leave this out of the copies.")
@click.option("--workspace", metavar="DIR", help="Record the result in this experiment.")
@click.option("--skill-root", metavar="DIR", help="The skill in the tree, if it holds several.")
@_log
@options.asking
@options.with_progress
def verify(**flags: Any) -> Checked:
    """Check a task's acceptance criteria, and tick those that pass.

    TASK is a Markdown file or a task id. Exits 3 unless all pass.
    """
    result = skillratchet.verify(**flags)
    return Checked(result, not result.passed)


@command_with_example(
    "optimize-skill questions",
    'optimize-skill questions q1 --answer "Under a second" --implemented task.md:12',
)
@click.argument("question", required=False)
@click.option("--answer", metavar="TEXT", help="The next verifier is shown it.")
@click.option("--implemented", metavar="PATH:LINE", help="Where the answer was acted on.")
@_root
@click.option("--workspace", metavar="DIR", help="The experiment that `verify` was given.")
@_log
def questions(**flags: Any) -> Output:
    """List what `verify` could not settle, or answer one."""
    return skillratchet.questions(**flags)


@click.group(cls=options.InOrder, epilog=example("optimize-skill review lenses skills/mine"))
def review() -> None:
    """Have a skill reviewed through independent expert lenses."""


@review.command(epilog=example("optimize-skill review lenses skills/mine"))
@click.argument("skill_root", required=False, metavar="[SKILL]")
def lenses(skill_root: str | None) -> Output:
    """List the lenses, and those that a skill's contents imply."""
    return skillratchet.lenses(skill_root)


@review.command("freeze", epilog=example("optimize-skill review freeze brief.yaml --workspace ws"))
@click.argument("brief")
@options.workspace
@_version
@click.option("--against", default="", metavar="VERSIONS", help="Show these too, unnamed.")
@click.option("--reopen", default="", metavar="LENSES", help="Have these reviewed again.")
def freeze_packet(workspace: str, **flags: Any) -> Output:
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


COMMANDS = field, verify, questions, review
