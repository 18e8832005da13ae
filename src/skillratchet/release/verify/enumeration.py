"""Running a criterion's `enumerate:` command. Each line that it prints is a violation."""

from pathlib import Path

from skillratchet.contracts.criteria import Enumeration
from skillratchet.contracts.errors import clip
from skillratchet.evaluation.process import Processes
from skillratchet.evaluation.redaction import without_secrets
from skillratchet.release.verify.refusals import refusal

_MOST_KEPT = 200


def errored(command: str, cause: str) -> Enumeration:
    return Enumeration(command=command, status="error", exit=2, count=0, violations=[], error=cause)


def enumerate_in(
    processes: Processes, command: str, copy: Path, root: Path, timeout_s: float
) -> Enumeration:
    """`copy` stands in for `root`."""
    shown = without_secrets(command)
    if not command:
        return errored(shown, "the declaration must hold one command, in one pair of backticks")
    if form := refusal(command, str(root)):
        return errored(shown, f"it was refused and not run, because it uses {form}")
    try:
        done = processes.run(
            ["bash", "-c", f"set -o pipefail; {command}"], "", copy, timeout_s, {"ROOT": str(copy)}
        )
    except OSError as error:
        return errored(shown, f"bash could not be started ({error.strerror})")

    def as_if_in_root(text: str) -> str:
        return without_secrets(clip(text.replace(str(copy), str(root)), 1000))

    if done.status is None:
        return errored(shown, f"it ran for over {timeout_s:g} s")
    if done.status not in (0, 1):
        return errored(
            shown, as_if_in_root(f"exit status {done.status}. {done.stderr.strip()}".strip(". "))
        )
    lines = [line for line in done.stdout.split("\n") if line]
    return Enumeration(
        command=shown,
        status="violations" if lines else "clean",
        exit=1 if lines else 0,
        count=len(lines),
        violations=[as_if_in_root(line.rstrip("\r")) for line in lines[:_MOST_KEPT]],
        error=None,
    )
