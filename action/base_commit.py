"""Finds and fetches the commit that differs from the checkout by this change alone."""

from __future__ import annotations

import base64
import os
import subprocess

from events import Event
from runner import Refusal


def find_base(event: Event, named: str) -> str:
    head = _commit("HEAD")
    if not head:
        raise Refusal(
            "usage_error",
            "No repository is checked out here. Run actions/checkout first, and if you give it a "
            "`path`, give this action the same as `working-directory`.",
        )
    if named:
        return _merge_base(named)
    if event.name == "pull_request":
        return _pull_request_base(event, head)
    if event.name == "merge_group":
        return _fetched(event.field("merge_group.base_sha"))
    # A branch's previous tip will not do: a rebase or a merge brings in other people's commits.
    default = event.field("repository.default_branch")
    if default and event.ref != f"refs/heads/{default}":
        return _merge_base(f"refs/heads/{default}")
    if event.name == "push" and event.field("before").strip("0"):
        return _fetched(event.field("before"))
    raise Refusal(
        "usage_error",
        f"This {event.name} has no earlier commit to compare with. Set the input `base`, "
        "`against` or `against-agent`.",
    )


def _pull_request_base(event: Event, head: str) -> str:
    """The event's `base.sha` can be older than the commit that GitHub merged the change into."""
    tip = event.field("pull_request.head.sha")
    # In a shallow clone, only the raw commit still names its parents.
    header = _git("cat-file", "commit", head).partition("\n\n")[0].split("\n")
    parents = [line.split()[1] for line in header if line.startswith("parent ")]
    if len(parents) == 2 and head != tip and (head == event.sha or parents[1] == tip):
        return _fetched(parents[0])
    base = _merge_base("refs/heads/" + event.field("pull_request.base.ref"))
    if base != head:
        return base
    # The checkout is part of the base branch: it was merged, or it is not the pull request.
    base = _merge_base(event.field("pull_request.base.sha"))
    if head in (tip, event.sha):
        return base
    raise Refusal(
        "usage_error",
        "The checkout does not hold this pull request. Give actions/checkout no `ref`.",
    )


def _merge_base(ref: str) -> str:
    """With part of the history missing, git can name an older ancestor, so all is fetched."""
    if _is_shallow():
        _fetch(os.environ["GITHUB_SHA"], "--unshallow")
    return _git("merge-base", _fetched(ref), "HEAD")


def _fetched(ref: str) -> str:
    if found := _commit(ref):
        return found
    _fetch(ref.removeprefix("origin/"), *(["--depth=1"] if _is_shallow() else []))
    return _git("rev-parse", "FETCH_HEAD^{commit}")


def _commit(ref: str) -> str:
    try:
        return _git("rev-parse", "--verify", "--end-of-options", ref + "^{commit}")
    except Refusal:
        return ""


def _is_shallow() -> bool:
    return _git("rev-parse", "--is-shallow-repository") == "true"


def _fetch(ref: str, *flags: str) -> None:
    """The token is in this one command's environment, and is sent only to GitHub's server."""
    if not ref or set(ref) & set(":*"):
        raise Refusal("usage_error", f"{ref!r} is no branch, tag or commit. Correct `base`.")
    header = f"http.{os.environ['GITHUB_SERVER_URL']}/.extraheader"
    login = base64.b64encode(f"x-access-token:{os.environ['JOB_TOKEN']}".encode()).decode()
    first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    env = {"GIT_CONFIG_COUNT": str(first + 2), "GIT_TERMINAL_PROMPT": "0"}
    # The empty value drops a header that the checkout stored, which would otherwise be sent too.
    for index, value in enumerate(["", f"Authorization: Basic {login}"], first):
        env.update({f"GIT_CONFIG_KEY_{index}": header, f"GIT_CONFIG_VALUE_{index}": value})
    try:
        _git("fetch", "--no-tags", "--no-recurse-submodules", *flags, "--", "origin", ref, **env)
    except Refusal as error:
        raise Refusal(
            "io_error",
            f"{ref} could not be fetched. Give the job `contents: read`, or set `base` to a ref "
            f"that exists. {error}",
        ) from None


def _git(*words: str, **env: str) -> str:
    done = subprocess.run(
        ["git", *words],
        env={**os.environ, **env},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        cause = " ".join(done.stderr.split()) or "it found nothing"
        raise Refusal("io_error", f"`git {words[0]}` failed: {cause}")
    return done.stdout.strip()
