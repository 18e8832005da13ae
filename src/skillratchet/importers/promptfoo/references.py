"""The files that a promptfoo config's `tests` refer to."""

import glob
from pathlib import Path

from skillratchet.contracts.errors import Refusal, clip

_READABLE = (".csv", ".json", ".jsonl", ".yaml", ".yml")


def reference_in(item: object) -> str | None:
    """What an item of `tests` refers to, or None if it is a test."""
    if isinstance(item, dict) and "path" in item and item.keys() <= {"path", "config"}:
        item = item["path"]
    if not isinstance(item, str):
        return None
    return item if "://" in item or "*" in item or Path(item.partition(":")[0]).suffix else None


def files_named(reference: str, config: Path) -> list[Path]:
    """A reference is a path or a pattern, from the config's folder, with or without `file://`."""
    name = reference.removeprefix("file://").replace("\\", "/")
    path = config.parent / name
    paths = [] if "://" in name else [path]
    if paths and not path.exists():
        found = glob.glob(name, root_dir=config.parent, recursive=True)
        paths = [config.parent / each for each in sorted(found)] or paths
    if not paths or any(path.suffix.lower() not in _READABLE for path in paths):
        raise Refusal(
            "invalid_cases",
            f"{config}: its tests come from {clip(reference)}, which only promptfoo can fetch, run "
            "or open. Save them as CSV, JSON or YAML, and name that file in `tests`.",
        )
    return paths
