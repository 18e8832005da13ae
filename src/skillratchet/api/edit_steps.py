"""The commands that `show` offers for trying an edit."""

import itertools
from pathlib import Path

from skillratchet.formats.shell import command


def edit_steps(workspace: Path) -> list[str]:
    """Copy the best version to a new folder beside the workspace, and try what it then holds."""
    named = workspace.resolve() if workspace.name in ("", "..") else workspace
    ideas = named.with_name(f"{named.name}.ideas")
    copies = (ideas / f"edit-{n}" for n in itertools.count(1))
    copy = next(place for place in copies if not place.exists())
    return [
        command("checkout", "best", "--workspace", workspace, "--output", copy),
        command("run", "--workspace", workspace, "--candidates", ideas),
    ]
