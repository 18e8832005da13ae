"""The `optimize-skill` program: its help, its commands and its exit status.

The status is 0 for done, 1 for our bug, 2 for refused, 3 for a failed check, and 4 for no evidence
yet.
"""

import gc
import io
import math
import os
import signal
import sys
import time
import traceback
from collections.abc import Sequence
from typing import Any, TextIO

import click

from skillratchet.base.errors import Refusal
from skillratchet.base.version import TOOL_VERSION
from skillratchet.cli import (
    experiment_commands,
    options,
    reading_commands,
    release_commands,
    skill_commands,
    tool_commands,
)
from skillratchet.cli.options import print_error, print_result, wants_json
from skillratchet.contracts.outputs import Output

_STOPS = ("SIGTERM", "SIGHUP", "SIGQUIT")
_TIME_TO_STOP_S = 30

# Each job's title, then its commands with the line that says when to reach for each.
GROUPS: dict[str, dict[str, str]] = {
    "Start here": {
        "check": "Find out whether an edit to a skill is safe, and if it helped.",
        "start": "Set up an experiment from a skill's folder.",
        "run": "Try edits unattended, and keep those that are proven to help.",
        "portfolio": "Find out which of your skills still earn their place.",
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
_PROGRAM = "optimize-skill"
_NO_EVIDENCE = ("agent_unavailable", "budget_exhausted", "no_signal", "rulings_needed")


class _GroupedByJob(click.Group):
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


@click.group(
    cls=_GroupedByJob,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=options.example("optimize-skill check skills/mine --agent claude --base HEAD"),
)
@click.version_option(TOOL_VERSION, prog_name=_PROGRAM, message="%(prog)s %(version)s")
@options.output_format
def program() -> None:
    """Find out whether edits to an Agent Skill help, and keep only those that do."""


for _command in (
    *skill_commands.COMMANDS,
    *experiment_commands.COMMANDS,
    *reading_commands.COMMANDS,
    *release_commands.COMMANDS,
    *tool_commands.COMMANDS,
):
    program.add_command(options.output_format(_command))
    for _subcommand in getattr(_command, "commands", {}).values():
        options.output_format(_subcommand)
        # A group's listing then wraps the first paragraph, which Click would cut off.
        _subcommand.short_help = " ".join((_subcommand.help or "").partition("\n\n")[0].split())


def run(arguments: Sequence[str]) -> int:
    as_json = wants_json(arguments)
    try:
        outcome = program.main(list(arguments), _PROGRAM, standalone_mode=False, obj=as_json)
        result, failed = outcome if isinstance(outcome, options.Checked) else (outcome, False)
        if isinstance(result, Output):
            print_result(result, as_json=as_json)
        return 3 if failed else 0
    except Refusal as refusal:
        print_error(refusal.code, refusal.message, refusal.details, as_json=as_json)
        return 4 if refusal.code in _NO_EVIDENCE else 2
    except click.exceptions.NoArgsIsHelpError as error:
        print(error.format_message())
        return 0
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else _PROGRAM
        message = f"{error.format_message()} See `{command} --help`."
        print_error("usage_error", message, {}, as_json=as_json)
        return 2
    except click.Abort as abort:
        message = "Interrupted. Finished work is kept: run the same command to carry on."
        print_error("interrupted", str(abort.__cause__ or "") or message, {}, as_json=as_json)
        return 130
    except BrokenPipeError:
        raise
    except Exception as error:
        traceback.print_exc()
        message = f"This is a bug in skillratchet: {type(error).__name__}: {error}"
        print_error("internal_error", message, {}, as_json=as_json)
        return 1


def main() -> None:
    interrupt_on_stop_signals()
    ignore_lost_terminal()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = run(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader left, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 141
    # Frozen in a cycle, what is loaded is left for the system to reclaim, which is far quicker.
    loaded: list[object] = [
        dict(vars(m)) for n, m in list(sys.modules.items()) if n.startswith("skillratchet.")
    ]
    loaded.append(loaded)
    gc.freeze()
    sys.exit(status)


# Orderly stops at a signal or a closed terminal, so that agents end and calls are charged.


def interrupt_on_stop_signals() -> None:
    """Treat each signal that would end the process as Ctrl-C. One that `nohup` ignores stays so."""
    interrupted_at = -math.inf

    def interrupt(*_: object) -> None:
        nonlocal interrupted_at
        # A closing terminal and its shell each send one, and the second must not cut in.
        if time.monotonic() > interrupted_at + _TIME_TO_STOP_S:
            interrupted_at = time.monotonic()
            raise KeyboardInterrupt

    for stop in signal.Signals:
        if stop.name in _STOPS and signal.getsignal(stop) != signal.SIG_IGN:
            signal.signal(stop, interrupt)


def ignore_lost_terminal() -> None:
    """Drop what is written to a terminal that is gone, or to a log that nobody reads."""
    if sys.platform == "win32":  # a console there is no plain file
        return
    if sys.stdout and sys.stdout.isatty():
        sys.stdout = _lossy(sys.stdout)
    if sys.stderr:
        sys.stderr = _lossy(sys.stderr)


class _LossyFile(io.FileIO):
    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


def _lossy(stream: TextIO) -> TextIO:
    raw = _LossyFile(stream.fileno(), "w", closefd=False)
    return io.TextIOWrapper(
        io.BufferedWriter(raw), stream.encoding, stream.errors, line_buffering=True
    )
