"""The commands that read an experiment."""

import os
import sys
import time
from contextlib import suppress
from typing import Any

import click

import skillratchet
from skillratchet.api.experiment import Experiment
from skillratchet.base.arguments import optional_path
from skillratchet.cli import options
from skillratchet.cli.options import Checked, command_with_example, print_result
from skillratchet.contracts.calls import Options
from skillratchet.contracts.outputs import Output

_NICENESS = 10


@command_with_example(
    "optimize-skill show --workspace workspaces/mine --failures",
    "optimize-skill show c0002 --workspace workspaces/mine --case refund-01",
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


@command_with_example(
    "optimize-skill status --workspace workspaces/mine", "optimize-skill status workspaces/*"
)
@options.workspaces
@options.live_skill
def status(workspaces: list[str], several: bool, skill_root: str | None) -> Output:
    """Show the best version, the candidates and the next step; or a table of experiments."""
    if not several:
        return Experiment(workspaces[0], skill_root).status()
    if skill_root:
        raise click.UsageError("--skill-root goes with one --workspace.")
    return skillratchet.overview(workspaces)


@command_with_example(
    "optimize-skill diff c0002 --workspace workspaces/mine",
    "optimize-skill diff --workspace workspaces/mine --prefix skills/mine \\",
    "  --format text | git apply",
)
@click.argument("versions", nargs=-1, metavar="[[OLD] NEW]")
@options.workspace
@click.option("--candidate-id", metavar="ID", help="The same as giving it as NEW.")
@click.option("--prefix", default="", metavar="DIR", help="The skill's folder in your repository.")
@click.option("--output", metavar="FILE", help="Write the patch to a new file.")
def diff(
    workspace: str, versions: tuple[str, ...], candidate_id: str | None, **flags: Any
) -> Output:
    """Show a change as a patch that `git apply` takes.

    A version is baseline, best, draft, a candidate's id or the start of a fingerprint. NEW defaults
    to best. OLD defaults to a candidate's parent, or else the baseline.
    """
    *old, new = [*versions, *([candidate_id] if candidate_id else [])] or ["best"]
    if len(old) > 1:
        raise click.UsageError("Give at most two versions.")
    return Experiment(workspace).diff(new, against=old[0] if old else None, **flags)


@command_with_example("optimize-skill checkout best --workspace workspaces/mine --output edit")
@click.argument("version", default="best")
@options.workspace
@click.option("--output", required=True, metavar="DIR", help="A new folder.")
def checkout(workspace: str, version: str, output: str) -> Output:
    """Write an editable copy of any version.

    VERSION is baseline, best (the default), draft, a candidate's id or the start of a fingerprint.
    """
    return Experiment(workspace).checkout(version, output)


@command_with_example(
    "optimize-skill ledger --workspace workspaces/mine",
    "optimize-skill ledger search retry --workspace workspaces/mine --event rejected",
)
@click.argument("action", type=click.Choice(["list", "search"]), default="list")
@click.argument("words", nargs=-1)
@options.workspace
@click.option("--search", metavar="TEXT", help="The same as `search TEXT`.")
@click.option("--event", metavar="NAME", help="Only this event, such as rejected.")
@click.option("--candidate-id", metavar="ID", help="Only this candidate's events.")
@click.option("--last", type=click.IntRange(min=1), metavar="N", help="Only the latest N.")
def ledger(
    workspace: str, action: str, words: tuple[str, ...], search: str | None, **flags: Any
) -> Output:
    """List the events, or search hypotheses, reasons, families and rejected patches."""
    if (action == "search") != bool(words) and not search:
        raise click.UsageError("Use `ledger list`, or `ledger search WORDS`.")
    return Experiment(workspace).ledger(" ".join([*words, search or ""]), **flags)


@command_with_example(
    "optimize-skill audit --workspace workspaces/mine --skill skills/mine",
    "optimize-skill audit workspaces/* sent-to-me.zip",
)
@options.workspaces
@click.option("--repair", is_flag=True, help="Restore the copies. History is never rewritten.")
@click.option("--expect-head", metavar="HASH", help="A head hash that you kept elsewhere.")
@click.option("--skill", metavar="DIR", help="Check that this is the version that passed.")
def audit(workspaces: list[str], several: bool, repair: bool, **flags: Any) -> Checked:
    """Recompute every decision, verify every file, and disclose what weakens the claim."""
    if not several:
        result = Experiment(workspaces[0]).audit(repair=repair, **flags)
        return Checked(result, not result.intact)
    if any(flags.values()):
        raise click.UsageError("--expect-head and --skill go with one --workspace.")
    table = skillratchet.overview(workspaces, audit=True, repair=repair)
    return Checked(table, not table.intact)


@command_with_example("optimize-skill report --workspace workspaces/mine --output night.html")
@options.workspace
@click.option("--output", required=True, metavar="FILE", help="A name that ends in .html or .md.")
@click.option("--include-text", is_flag=True, help="Add the outputs on validation cases.")
def report(workspace: str, **flags: Any) -> Output:
    """Write the experiment up, as one HTML page or as Markdown."""
    return Experiment(workspace).report(**flags)


@command_with_example("optimize-skill export decisions workspaces/* --output decisions.csv")
@click.argument("table", type=click.Choice(["candidates", "decisions", "observations"]))
@options.workspaces
@click.option("--output", required=True, metavar="FILE", help="A new CSV file.")
def export(table: Any, workspaces: list[str], several: bool, output: str) -> Output:
    """Write the candidates, decisions or observations of experiments as CSV."""
    return skillratchet.export(table, workspaces, output)


@command_with_example(
    "optimize-skill view --workspace workspaces/mine",
    "optimize-skill view workspaces/* --port 8000",
)
@options.workspaces
@click.option("--port", type=int, default=0, metavar="N", help="Default: any that is free.")
@click.option("--include-text", is_flag=True, help="Add the text of validation cases.")
@click.option("--wait", is_flag=True, help="Serve even if `run` has yet to create the workspace.")
@click.pass_obj
def view(as_json: bool, /, workspaces: list[str], several: bool, **flags: Any) -> None:
    """Watch an experiment live in a browser, or a table of several.

    It prints an address on this machine, and serves the report there until you interrupt it. It
    only reads, and a run never waits for it.
    """
    # Before the server starts, since a thread takes its priority from the one that made it.
    with suppress(AttributeError, OSError):
        os.nice(_NICENESS)
    with skillratchet.view(workspaces, **flags) as result, suppress(KeyboardInterrupt):
        print_result(result, as_json=as_json)
        sys.stdout.flush()
        while True:
            time.sleep(3600)


COMMANDS = show, status, diff, checkout, ledger, audit, report, view, export
