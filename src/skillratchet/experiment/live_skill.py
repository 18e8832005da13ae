"""A warning that the skill which people use was edited outside the experiment."""

from pathlib import Path

from skillratchet.base.model import Notice
from skillratchet.contracts.events import Version
from skillratchet.skill.folder import read_skill
from skillratchet.workspace.state import State


def live_notices(state: State, live: Path | None, *also: Version) -> list[Notice]:
    """A warning, unless the folder `live` holds a recorded version or one of `also`."""
    if live is None:
        return []
    known = {version.fingerprint for version in (*state.versions(), *also)}
    if read_skill(live, known).fingerprint() in known:
        return []
    message = (
        f"{live} matches no recorded version, so it was edited by hand. Stage it with --base "
        "and the version that it came from, or start a successor from it."
    )
    return [Notice(code="live_skill_changed", message=message)]
