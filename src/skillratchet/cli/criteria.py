"""The commands that check acceptance criteria: `verify` and `questions`."""

from typing import Any

import click

from skillratchet.cli import options
from skillratchet.cli.options import Checked, example
from skillratchet.contracts.outputs import Output

_root = click.option("--root", metavar="DIR", help="The working tree. Default: this folder.")
_log = click.option("--log", metavar="FILE", help="Where questions go, with no workspace.")


@click.command(
    epilog=example(
        "optimize-skill verify task.md --root .",
        "optimize-skill verify 12 --projects projects.yaml --agent agent.yaml --workspace ws",
    )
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
    from skillratchet.api import verifying

    result = verifying.verify(**flags)
    return Checked(result, not result.passed)


@click.command(
    epilog=example(
        "optimize-skill questions",
        'optimize-skill questions q1 --answer "Under a second" --implemented task.md:12',
    )
)
@click.argument("question", required=False)
@click.option("--answer", metavar="TEXT", help="The next verifier is shown it.")
@click.option("--implemented", metavar="PATH:LINE", help="Where the answer was acted on.")
@_root
@click.option("--workspace", metavar="DIR", help="The experiment that `verify` was given.")
@_log
def questions(**flags: Any) -> Output:
    """List what `verify` could not settle, or answer one."""
    from skillratchet.api import verifying

    return verifying.questions(**flags)


COMMANDS = [verify, questions]
