"""The steps of action.yml: `prepare`, `install`, `check` and `report`.

They use only the standard library of Python 3.9, so that a failed install is still reported. They
share one folder, in which `result.json` holds either `check`'s result or the reason for none.
"""

from __future__ import annotations

import json
import os
import shutil
import sys
import tempfile
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError

from base_commit import find_base
from comments import Thread, marker
from events import Event
from outcome import Outcome, broken, finished
from runner import (
    Refusal,
    add_summary,
    annotate,
    is_on,
    list_input,
    run_untrusted,
    set_output,
    text_input,
)

_FLAGS = (
    *("base", "against", "against-agent", "fail-on", "judge", "cases", "grader", "siblings"),
    *("timeout", "trials", "jobs", "max-calls", "max-cost", "max-minutes", "workspace", "agent"),
    *("margin", "user"),
)
_SWITCHES = ("sandbox", "fresh", "no-sandbox")


def prepare(folder: Path) -> None:
    event = Event.current()
    event.require_allowed()
    for name in ("comment", "fail-unchecked", *_SWITCHES):
        if text_input(name).lower() not in ("true", "false"):
            raise Refusal("usage_error", f"The input `{name}` must be true or false.")
    _enter_checkout()
    if text_input("base") or not (text_input("against") or text_input("against-agent")):
        set_output("base", find_base(event, text_input("base")))


def install(folder: Path) -> None:
    _enter_checkout()
    python = text_input("python")
    project = os.environ["GITHUB_ACTION_PATH"]
    if not shutil.which(python) or run_untrusted([python, "-Im", "venv", str(folder / "env")]):
        raise Refusal(
            "usage_error",
            f"`{python}` could not make an environment. Set the input `python` to a Python 3.11 "
            "or newer that has the venv module.",
        )
    pip = [str(folder / "env/bin/python"), "-Im", "pip", "--disable-pip-version-check", "install"]
    if run_untrusted([*pip, "--quiet", "--no-compile", "--", project, *list_input("packages")]):
        raise Refusal(
            "io_error",
            "pip could not install skillratchet, and the log says why. If the Python is older "
            "than 3.11, name a newer one with the input `python`.",
        )


def check(folder: Path) -> None:
    """The exit status is left to `report`, which first writes the comment."""
    _enter_checkout()
    # The environment stays off PATH, so agents and scripts get the job's own Python.
    command = [
        *(str(folder / "env/bin/python"), "-I", str(folder / "env/bin/optimize-skill"), "check"),
        *("--format=json", f"--comment={folder / 'check.md'}"),
        *(f"--{name}={text_input(name)}" for name in _FLAGS if text_input(name)),
        *(f"--{name}" for name in _SWITCHES if is_on(name)),
        *("--", *list_input("paths")),
    ]
    with (folder / "result.json").open("wb") as result:
        set_output("status", run_untrusted(command, result))


def report(folder: Path) -> None:
    event = Event.current()
    outcome = _outcome(folder, event)
    body = f"{marker(text_input('comment-key'))}\n{outcome.markdown}\n{_footer(event)}\n"
    body = body.encode(errors="replace").decode()  # a file's name need not be UTF-8
    (folder / "comment.md").write_text(body, "utf-8")
    add_summary(body)
    set_output("verdict", outcome.verdict)
    set_output("json", folder / "result.json")
    set_output("markdown", folder / "comment.md")
    if is_on("comment") and event.takes_comments:
        has_news = outcome.verdict != "nothing_to_run" and _has_finished()
        _comment(Thread(event, text_input("token")), body, may_open=has_news)
    annotate(outcome.level, outcome.message)
    sys.exit(outcome.level == "error")


def _enter_checkout() -> None:
    place = text_input("working-directory") or "."
    if not os.path.isdir(place):
        raise Refusal("file_not_found", f"{place} is no folder. Correct `working-directory`.")
    os.chdir(place)


def _has_finished() -> bool:
    """`check` has a result if it passed or failed, and else only an error."""
    return os.environ["CHECK_STATUS"] in ("0", "3")


def _outcome(folder: Path, event: Event) -> Outcome:
    is_strict = is_on("fail-unchecked") or text_input("fail-on") == "unproven"
    try:
        result = json.loads((folder / "result.json").read_bytes())
        if _has_finished():
            return finished(result, (folder / "check.md").read_text("utf-8"), is_strict=is_strict)
        error = result["error"]
    except (OSError, ValueError, KeyError):
        cause = "The run was cancelled, or broke before it had a result. See its log."
        error = _record(folder, Refusal("io_error", cause))
    return broken(error, lacks_secrets=event.lacks_secrets, is_strict=is_strict)


def _record(folder: Path, refusal: Refusal) -> dict[str, Any]:
    error = {"code": refusal.code, "message": str(refusal), "details": {}}
    (folder / "result.json").write_text(json.dumps({"ok": False, "error": error}))
    return error


def _footer(event: Event) -> str:
    server, number = os.environ["GITHUB_SERVER_URL"], os.environ["GITHUB_RUN_ID"]
    run = f"{server}/{event.repository}/actions/runs/{number}"
    commit = event.field("pull_request.head.sha") or event.sha
    return f"For commit {commit[:7]}, from [this run]({run})."


def _comment(thread: Thread, body: str, *, may_open: bool) -> None:
    try:
        thread.publish(body, may_open=may_open)
    except (OSError, HTTPException, ValueError, LookupError, TypeError) as error:
        is_denied = isinstance(error, HTTPError) and error.code in (401, 403, 404)
        mend = "Give the job `pull-requests: write`, or set `comment: false`. " if is_denied else ""
        annotate(
            "warning",
            f"The comment could not be written ({error}), so an earlier one may be out of date. "
            f"{mend}The result is in the job's summary.",
        )


def main(step: str) -> None:
    if step == "prepare" or not (folder := os.environ["ACTION_FOLDER"]):
        folder = tempfile.mkdtemp(prefix="skillratchet-", dir=os.environ["RUNNER_TEMP"])
        set_output("folder", folder)
    steps = {"prepare": prepare, "install": install, "check": check, "report": report}
    try:
        steps[step](Path(folder))
    except Refusal as refusal:
        _record(Path(folder), refusal)
        sys.exit("This step could not finish. The last step says why.")
    except KeyboardInterrupt:  # how the runner cancels a step
        sys.exit(130)


main(sys.argv[1])
