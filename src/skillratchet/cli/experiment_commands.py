"""The commands that change an experiment, or make its calls."""

from typing import Any

import click

from skillratchet.api.experiment import Experiment
from skillratchet.base.errors import Refusal
from skillratchet.cli import options
from skillratchet.cli.options import AGENT_FORMS, Checked, command_with_example
from skillratchet.contracts.calls import Options
from skillratchet.contracts.outputs import Output


@command_with_example(
    "optimize-skill init --skill-root skills/mine --workspace workspaces/mine \\",
    "  --objective objective.json --baseline-results baseline.csv",
)
@click.option("--skill-root", metavar="DIR", help="The skill to improve. It is never written.")
@options.workspace
@click.option("--objective", metavar="FILE", help="JSON or YAML. `plan` can write one.")
@click.option("--baseline-report", metavar="FILE", help="The skill's totals on validation.")
@click.option("--baseline-results", metavar="PATH", help="Or its per-case results.")
@click.option(
    "--cases", "--manifest", metavar="FILE", help="A case file, or a manifest from `split`."
)
@click.option("--from", "predecessor", metavar="DIR", help="Start a successor to this workspace.")
@click.option("--unit", type=click.Choice(["case", "family"]), help="Sets the objective's unit.")
@options.custody
@options.selection
def init(workspace: str, skill_root: str | None, **flags: Any) -> Output:
    """Start an experiment: freeze the baseline, the objective and the cases."""
    return Experiment(workspace, skill_root).init(**flags)


@command_with_example(
    "optimize-skill stage --workspace workspaces/mine --candidate-root edit \\",
    '  --hypothesis "Naming the date order stops day and month being swapped"',
)
@options.workspace
@click.option("--candidate-root", required=True, metavar="DIR", help="An edited copy of the best.")
@click.option("--hypothesis", default="", metavar="TEXT", help="What should change, and why.")
@click.option("--repairs", multiple=True, metavar="IDS", help="Train cases it should mend: a,b.")
@click.option("--protects", multiple=True, metavar="IDS", help="Train cases it must not break.")
@click.option("--rollback-if", metavar="TEXT", help="When to take it back.")
@click.option("--new-evidence", metavar="TEXT", help="Why a rejected change deserves another try.")
@click.option("--base", metavar="VERSION", help="Merge an edit made on this older version.")
@options.live_skill
def stage(
    workspace: str, skill_root: str | None, repairs: list[str], protects: list[str], **flags: Any
) -> Output:
    """Check an edit against the objective, and freeze it as a candidate."""
    experiment = Experiment(workspace, skill_root)
    return experiment.stage(repairs=",".join(repairs), protects=",".join(protects), **flags)


@command_with_example(
    "optimize-skill decide --workspace workspaces/mine --candidate-id c0001 \\",
    "  --parent-results best.csv --candidate-results c0001.csv",
)
@options.workspace
@click.option("--candidate-id", required=True, metavar="ID", help="From `stage`, such as c0001.")
@options.evidence
@click.option("--same-results", metavar="REASON", help="Let in results seen before. Recorded.")
@click.option(
    "--unit", type=click.Choice(["case", "family"]), help="Must agree with the objective's unit."
)
@options.selection
@options.live_skill
@options.calling
@options.exit_code
def decide(
    workspace: str, skill_root: str | None, exit_code: bool, calling: Options, **flags: Any
) -> Checked:
    """Accept or reject a candidate on validation evidence.

    With no evidence, an objective that has an `evaluation` measures its own.
    """
    result = Experiment(workspace, skill_root, calling).decide(**flags)
    return Checked(result, exit_code and not result.accepted)


@command_with_example("optimize-skill withdraw --workspace workspaces/mine --candidate-id c0002")
@options.workspace
@click.option("--candidate-id", required=True, metavar="ID", help="An undecided candidate.")
@click.option("--reason", metavar="TEXT", help="Recorded in the ledger.")
@options.live_skill
def withdraw(workspace: str, skill_root: str | None, **flags: Any) -> Output:
    """Drop a candidate without a verdict.

    It counts as tried, and towards the plateau if it was measured.
    """
    return Experiment(workspace, skill_root).withdraw(**flags)


@command_with_example(
    "optimize-skill finalize --workspace workspaces/mine --output improved \\",
    "  --parent-results test-baseline.csv --candidate-results test-best.csv",
)
@options.workspace
@click.option("--output", metavar="DIR", help="A new folder for the skill, if it passes.")
@options.evidence
@click.option("--dry-run", is_flag=True, help="Check that it could run, and show its power.")
@click.option(
    "--also-agent", multiple=True, metavar="AGENT", help="It takes the test too. Repeatable."
)
@options.custody
@click.option(
    "--unit",
    type=click.Choice(["case", "family"]),
    help="`case` declares a test with no families to be independent. Recorded.",
)
@options.selection
@options.live_skill
@options.calling
@options.exit_code
def finalize(
    workspace: str,
    skill_root: str | None,
    output: str | None,
    dry_run: bool,
    exit_code: bool,
    calling: Options,
    **flags: Any,
) -> Output | Checked:
    """Spend the final test, once, on the best version against the baseline.

    With no evidence, an objective that has an `evaluation` measures its own.
    """
    experiment = Experiment(workspace, skill_root, calling)
    if dry_run:
        names = ("custody", "reuse_test", "also_agent")
        return experiment.preview_finalize(output, **{name: flags[name] for name in names})
    if output is None:
        raise Refusal(
            "usage_error", "Give --output, a new folder for the skill. The test is unspent."
        )
    result = experiment.finalize(output, **flags)
    return Checked(result, exit_code and not result.passed)


@command_with_example(
    "optimize-skill run --workspace workspaces/mine --proposer claude --max-calls 2000",
    "optimize-skill run --workspace workspaces/mine --skill-root skills/mine \\",
    "  --objective objective.yaml --candidates ideas --jobs 8 --max-calls 2000",
)
@options.workspace
@click.option("--skill-root", metavar="DIR", help="The skill, to create the workspace from.")
@click.option("--proposer", metavar="AGENT", help=f"Who writes the edits: {AGENT_FORMS}.")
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


@command_with_example(
    "optimize-skill evaluate baseline --workspace workspaces/mine",
    "optimize-skill evaluate --workspace workspaces/mine --candidate-id c0001 --jobs 8",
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


@command_with_example("optimize-skill diagnose --workspace workspaces/mine")
@click.argument("version", default="best")
@options.workspace
@options.calling
def diagnose(workspace: str, version: str, calling: Options) -> Output:
    """Contrast a version's successes and failures on the train cases."""
    return Experiment(workspace, options=calling).diagnose(version)


@command_with_example(
    "optimize-skill ablate --workspace workspaces/mine --jobs 8",
    "optimize-skill ablate --workspace workspaces/mine --by bullet --stage --max-calls 3000",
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


@command_with_example(
    "optimize-skill disputes --workspace workspaces/mine",
    "optimize-skill disputes 4be1c07a9f --workspace workspaces/mine --winner b",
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


COMMANDS = init, stage, decide, withdraw, finalize, run, evaluate, diagnose, ablate, disputes
