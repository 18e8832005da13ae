"""The commands that read an experiment."""

from typing import Any

import click

from skillratchet.api.nightly import Experiment
from skillratchet.cli import options
from skillratchet.cli.options import Checked, example
from skillratchet.contracts.outputs import Output


@click.command(epilog=example("optimize-skill status --workspace workspaces/mine"))
@options.workspace
@options.live_skill
def status(workspace: str, skill_root: str | None) -> Output:
    """Show the best version, the candidates and the next step."""
    return Experiment(workspace, skill_root).status()


@click.command(
    epilog=example(
        "optimize-skill diff c0002 --workspace workspaces/mine",
        "optimize-skill diff --workspace workspaces/mine --prefix skills/mine \\",
        "  --format text | git apply",
    )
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

    A version is baseline, best, a candidate's id or the start of a fingerprint. NEW defaults to
    best. OLD defaults to a candidate's parent, or else the baseline.
    """
    *old, new = [*versions, *([candidate_id] if candidate_id else [])] or ["best"]
    if len(old) > 1:
        raise click.UsageError("Give at most two versions.")
    return Experiment(workspace).diff(new, against=old[0] if old else None, **flags)


@click.command(
    epilog=example("optimize-skill checkout best --workspace workspaces/mine --output edit")
)
@click.argument("version", default="best")
@options.workspace
@click.option("--output", required=True, metavar="DIR", help="A new folder.")
def checkout(workspace: str, version: str, output: str) -> Output:
    """Write an editable copy of any version.

    VERSION is baseline, best (the default), a candidate's id or the start of a fingerprint.
    """
    return Experiment(workspace).checkout(version, output)


@click.command(
    epilog=example(
        "optimize-skill ledger --workspace workspaces/mine",
        "optimize-skill ledger search retry --workspace workspaces/mine --event rejected",
    )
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


@click.command(
    epilog=example("optimize-skill audit --workspace workspaces/mine --expect-head 3f9a1c07be42")
)
@options.workspace
@click.option("--repair", is_flag=True, help="Restore the copies. History is never rewritten.")
@click.option("--expect-head", metavar="HASH", help="A head hash that you kept elsewhere.")
def audit(workspace: str, **flags: Any) -> Checked:
    """Verify the chain, objects and copies, and recompute every decision."""
    result = Experiment(workspace).audit(**flags)
    return Checked(result, not result.intact)


COMMANDS = [status, diff, checkout, ledger, audit]
