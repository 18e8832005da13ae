"""The commands that make calls."""

from typing import Any

import click

from skillratchet.api.experiment import Experiment
from skillratchet.cli import options
from skillratchet.cli.options import example
from skillratchet.contracts.calls import Options
from skillratchet.contracts.outputs import Output


@click.command(
    epilog=example(
        "optimize-skill run --workspace workspaces/mine --proposer claude --max-calls 2000",
        "optimize-skill run --workspace workspaces/mine --skill-root skills/mine \\",
        "  --objective objective.yaml --candidates ideas --jobs 8 --max-calls 2000",
    )
)
@options.workspace
@click.option("--skill-root", metavar="DIR", help="The skill, to create the workspace from.")
@click.option(
    "--proposer",
    metavar="AGENT",
    help="Who writes the edits: claude, codex, claude:MODEL, codex:MODEL, openai:MODEL or a file.",
)
@click.option("--candidates", metavar="DIR", help="Or a folder of edited copies or patches.")
@click.option("--proposer-command", metavar="CMD", help="Or a program that edits a copy.")
@click.option(
    "--proposer-model", metavar="NAME", help="Or a model at an OpenAI-compatible endpoint."
)
@click.option("--proposer-base-url", metavar="URL", help="Its endpoint. Default: the agent's.")
@options.calling
def run(workspace: str, skill_root: str | None, calling: Options, **flags: Any) -> Output:
    """Propose, test, validate and promote edits, unattended.

    Creates the workspace if needed, and otherwise resumes it. It never spends the final test.
    """
    return Experiment(workspace, skill_root, calling).run(**flags)


@click.command(
    epilog=example(
        "optimize-skill evaluate baseline --workspace workspaces/mine",
        "optimize-skill evaluate --workspace workspaces/mine --candidate-id c0001 --jobs 8",
    )
)
@click.argument("version", default="best")
@options.workspace
@click.option(
    "--split",
    type=click.Choice(["train", "validation"]),
    default="validation",
    show_default=True,
    help="The cases to run.",
)
@click.option("--candidate-id", metavar="ID", help="Run it and its parent, without deciding.")
@click.option("--aa", is_flag=True, help="Run the best twice, and record the noise.")
@click.option("--no-record", is_flag=True, help="With --aa: give the noise, and record none.")
@click.option("--transfer", metavar="FILE", help="Run the baseline and best under this agent.")
@click.option("--final-test", is_flag=True, help="Make its calls. This spends the test.")
@click.option("--output", metavar="DIR", help="Write the results as CSV in a new folder.")
@options.calling
def evaluate(workspace: str, calling: Options, **flags: Any) -> Output:
    """Run the objective's agent on its cases."""
    return Experiment(workspace, options=calling).evaluate(**flags)


@click.command(epilog=example("optimize-skill diagnose --workspace workspaces/mine"))
@click.argument("version", default="best")
@options.workspace
@options.calling
def diagnose(workspace: str, version: str, calling: Options) -> Output:
    """Contrast a version's successes and failures on the train cases."""
    return Experiment(workspace, options=calling).diagnose(version)


@click.command(
    epilog=example(
        "optimize-skill ablate --workspace workspaces/mine --jobs 8",
        "optimize-skill ablate --workspace workspaces/mine --by bullet --stage --max-calls 3000",
    )
)
@click.argument("version", default="best")
@options.workspace
@click.option(
    "--by",
    type=click.Choice(["heading", "bullet", "file"], case_sensitive=False),
    default="heading",
    show_default=True,
    help="What counts as a part.",
)
@click.option(
    "--stage",
    is_flag=True,
    help="Run the best without all its harmful and idle parts, and stage that if it holds up.",
)
@options.calling
def ablate(workspace: str, calling: Options, **flags: Any) -> Output:
    """Measure what each section, bullet or file of a skill is worth.

    It runs train cases on mixes that lack some of the parts. With no cap, that takes about 600 to
    2,000 calls. With one, it goes on up to the cap while any part is unclear.
    """
    return Experiment(workspace, options=calling).ablate(**flags)


@click.command(
    epilog=example(
        "optimize-skill disputes --workspace workspaces/mine",
        "optimize-skill disputes 4be1c07a9f --workspace workspaces/mine --winner b",
    )
)
@click.argument("dispute", required=False)
@options.workspace
@click.option(
    "--winner", type=click.Choice(["a", "b", "tie"], case_sensitive=False), help="Your ruling."
)
@click.option("--reason", metavar="TEXT", help="Recorded with it.")
def disputes(workspace: str, **flags: Any) -> Output:
    """List the pairs that pairwise judges disagreed on, or rule on one."""
    return Experiment(workspace).disputes(**flags)


COMMANDS = [run, evaluate, diagnose, ablate, disputes]
