"""The program. Exit status: 0 done, 1 our bug, 2 refused, 3 a check failed, 4 no evidence yet."""

import gc
import io
import os
import sys
import traceback
from collections.abc import Sequence

import click

from skillratchet.cli import (
    cases,
    checking,
    controller,
    criteria,
    field,
    inspection,
    interrupts,
    nightly,
    options,
    review,
    showing,
    starting,
    tools,
)
from skillratchet.cli.help import ByJob, keep_summary_whole
from skillratchet.cli.printing import Form, print_error, print_result, wants_json
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.outputs import Output
from skillratchet.contracts.version import TOOL_VERSION

PROGRAM = "optimize-skill"
_NO_EVIDENCE = ("agent_unavailable", "budget_exhausted", "no_signal", "rulings_needed")


@click.group(
    cls=ByJob,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=options.example("optimize-skill check skills/mine --agent claude --base HEAD"),
)
@click.version_option(TOOL_VERSION, prog_name=PROGRAM, message="%(prog)s %(version)s")
@options.output_format
def program() -> None:
    """Find out whether edits to an Agent Skill help, and keep only those that do."""


for _module in (
    checking,
    starting,
    controller,
    nightly,
    showing,
    inspection,
    field,
    criteria,
    review,
    cases,
    tools,
):
    for _command in _module.COMMANDS:
        program.add_command(options.output_format(_command))
        for _subcommand in getattr(_command, "commands", {}).values():
            options.output_format(_subcommand)
            keep_summary_whole(_subcommand)


def run(arguments: Sequence[str]) -> int:
    as_json = wants_json(arguments)
    try:
        outcome = program.main(list(arguments), PROGRAM, standalone_mode=False, obj=Form(as_json))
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
        command = error.ctx.command_path if error.ctx else PROGRAM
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
    interrupts.stop_as_on_ctrl_c()
    interrupts.outlive_the_terminal()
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
