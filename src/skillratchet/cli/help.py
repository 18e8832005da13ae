"""The program's `--help`: its commands grouped by job, with a newcomer's three on top."""

import click

# Each job's title, then its commands with the line that says when to reach for each.
GROUPS: dict[str, dict[str, str]] = {
    "Start here": {
        "check": "Find out whether an edit to a skill is safe, and if it helped.",
        "start": "Set up an experiment from a skill's folder.",
        "run": "Try edits unattended, and keep those that are proven to help.",
    },
    "See what happened": {
        "view": "Watch an experiment live in a browser.",
        "status": "Show the best version so far, and what to do next.",
        "report": "Write an experiment up, as one HTML page or as Markdown.",
        "show": "Show why a case failed: its input, output and grade.",
        "diff": "Show a change as a patch that `git apply` takes.",
    },
    "Ship a gain": {
        "finalize": "Test the best version once, on cases that it has never seen.",
        "audit": "Recompute every decision, and list what weakens the claim.",
    },
    "Find what to change": {
        "evaluate": "Run the agent on the cases, and score it.",
        "diagnose": "Set the cases that fail beside those that pass.",
        "ablate": "Measure what each section, bullet or file of a skill is worth.",
    },
    "Get enough cases": {
        "cases": "Have a model write more cases like the ones you have.",
        "plan": "Find out how small a gain your cases can prove.",
        "split": "Divide cases into train, validation and test.",
    },
    "Work by hand, or with your own evaluator": {
        "compare": "Find out whether two runs' results differ by more than chance.",
        "init": "Create an experiment from a skill and an objective file.",
        "checkout": "Write an editable copy of any version.",
        "stage": "Submit an edited copy as a candidate.",
        "decide": "Accept or reject a candidate on the validation cases.",
        "withdraw": "Drop a candidate without a verdict.",
        "disputes": "List or settle the comparisons on which judges disagreed.",
    },
    "Gather evidence for a release": {
        "field": "Try a skill on a real system, against checks fixed beforehand.",
        "verify": "Check a task's acceptance criteria, and tick those that pass.",
        "questions": "List what `verify` could not settle, or answer one.",
        "review": "Have a skill reviewed from several angles, such as security.",
    },
    "Get the data out": {
        "ledger": "List or search an experiment's history.",
        "export": "Write the candidates, decisions or results as CSV.",
        "fingerprint": "Print the hash by which reports name a version of a skill.",
        "schema": "Print the JSON Schema of a file or an output.",
    },
}


class ByJob(click.Group):
    """Lists its commands under the titles of `GROUPS`."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for group in GROUPS.values() for name in group if name in self.commands]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for title, group in GROUPS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(name.ljust(width), group[name]) for name in group if name in self.commands]
                )


def keep_summary_whole(command: click.Command) -> None:
    """Have a group's listing wrap this command's first paragraph, which Click would cut off."""
    command.short_help = " ".join((command.help or "").partition("\n\n")[0].split())
