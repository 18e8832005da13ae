"""Checks and conversions of the arguments that callers pass."""

import functools
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import ParamSpec, TypeVar

from skillratchet.base.canonical import well_formed
from skillratchet.base.errors import Refusal, io_refusal

PathLike = str | os.PathLike[str]
_P = ParamSpec("_P")
_R = TypeVar("_R")


def refusing(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Turn an OSError from `function` into a Refusal, so that callers see one exception type."""

    @functools.wraps(function)
    def wrapper(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        try:
            return function(*args, **kwargs)
        except OSError as error:
            raise io_refusal(error) from error

    return wrapper


def path_of(value: PathLike) -> Path:
    """The path with `~` expanded. An empty one is refused."""
    if not os.fspath(value).strip():
        raise Refusal("usage_error", "A path is empty. If it comes from a variable, set that.")
    return Path(os.path.expanduser(value))


def listed(paths: PathLike | Iterable[PathLike]) -> list[PathLike]:
    """For an argument that takes one path or several."""
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def optional_path(value: PathLike | None) -> Path | None:
    return None if value is None else path_of(value)


def words(value: str | None) -> str | None:
    """Free text as it is recorded, or None if it is blank."""
    return well_formed(value or "").strip() or None


def ids(values: str | Iterable[str]) -> list[str]:
    """Case ids from a list, or from text with commas between them."""
    parts = values.split(",") if isinstance(values, str) else values
    return list(dict.fromkeys(filter(None, map(words, parts))))


def within(flag: str, value: float | None, low: float, high: float) -> None:
    if value is not None and not low <= value <= high:
        raise Refusal("usage_error", f"{flag} must be from {low:,g} to {high:,g}, not {value:g}.")


def check_pace(jobs: int | None, timeout: float | None = None) -> None:
    """Refuse a `--jobs` or `--timeout` that is out of range."""
    within("--jobs", jobs, 1, 1024)
    within("--timeout", timeout, 0.01, 86_400)


def require_a_yes(plan: str, calls: int, confirm: Callable[[str], bool] | None) -> None:
    """Refuses unless `confirm` is there to be asked, and agrees to the plan."""
    if confirm is None:
        raise Refusal(
            "usage_error",
            f"{plan} It asks before it spends, and cannot ask here. Add --yes (in Python, "
            "`yes=True`).",
            planned_calls=calls,
        )
    if not confirm(f"{plan} Go ahead?"):
        raise Refusal("usage_error", "You said no, so nothing was spent or written.")
