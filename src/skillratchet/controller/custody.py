"""Refusing a test set that another experiment has spent."""

import os
from pathlib import Path

from skillratchet.contracts.cases import CaseSet
from skillratchet.contracts.errors import Refusal
from skillratchet.rules.matching import shared_cases
from skillratchet.workspace.custody import DEFAULT_NAME, Custody


def custody_path(root: Path, recorded: str | None) -> Path:
    return Path(os.path.normpath(root.resolve() / (recorded or f"../{DEFAULT_NAME}")))


def from_workspace(root: Path, place: Path) -> str:
    """A path that stays right when the workspace moves along with its neighbours."""
    try:
        return Path(os.path.relpath(place.resolve(), root.resolve())).as_posix()
    except ValueError:  # on another Windows drive
        return place.resolve().as_posix()


def check_unspent(
    test_set: CaseSet,
    custody: Custody,
    inherited: list[CaseSet],
    experiment: str | None,
    reuse_test: str | None,
) -> str | None:
    """Returns the reason to record if the set was spent and the user overrides that."""
    spenders = [("an earlier experiment in this line", earlier) for earlier in inherited]
    # An experiment's own claim does not block it; its own verdict does, even in a copy of it.
    spenders += [
        (f"the experiment in {entry.workspace} ({entry.time}; see {custody.path})", entry.test_set)
        for entry in custody.entries()
        if entry.experiment != experiment or entry.state == "spent"
    ]
    for who, earlier in spenders:
        if shared := shared_cases(test_set, earlier):
            if reuse_test:
                return reuse_test
            what = f"{shared:,} of these test cases were" if shared > 1 else "This test set was"
            raise Refusal(
                "test_already_used",
                f"{what} spent by {who}. Use fresh cases, or go ahead with --reuse-test REASON, "
                "which is recorded.",
            )
    return None
