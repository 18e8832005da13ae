"""Comparison of a recorded value with its recomputation, within rounding error."""

import math
from collections.abc import Iterator

_RELATIVE_TOLERANCE = 1e-9
_ABSOLUTE_TOLERANCE = 1e-12
_FROM_QUANTILES = frozenset({"interval", "bounds"})
_QUANTILE_TOLERANCE = 1e-7
"""SciPy's versions differ by up to 5e-9 in a quantile of t, and an interval may end near zero."""
_PROSE = frozenset({"message", "reasons", "retry", "warnings", "cases_needed"})
"""Wording and advice. A later version may put these better without changing a decision."""


def disagreements(
    recorded: object,
    computed: object,
    place: str = "",
    relative: float = _RELATIVE_TOLERANCE,
    absolute: float = _ABSOLUTE_TOLERANCE,
) -> Iterator[str]:
    """A phrase for each place at which two JSON values differ. Keys that hold prose are skipped."""
    if recorded == computed:
        return
    if isinstance(recorded, dict) and isinstance(computed, dict):
        for key in sorted((recorded.keys() | computed.keys()) - _PROSE):
            inner = f"{place}.{key}".lstrip(".")
            least = _QUANTILE_TOLERANCE if key in _FROM_QUANTILES else 0.0
            yield from disagreements(
                recorded.get(key),
                computed.get(key),
                inner,
                max(relative, least),
                max(absolute, least),
            )
    elif isinstance(recorded, list) and isinstance(computed, list):
        if len(recorded) != len(computed):
            yield f"{place} has {len(recorded)} entries but should have {len(computed)}"
        for position, (one, other) in enumerate(zip(recorded, computed, strict=False)):
            yield from disagreements(one, other, f"{place}[{position}]", relative, absolute)
    elif not (
        isinstance(recorded, float)
        and isinstance(computed, float)
        and math.isclose(recorded, computed, rel_tol=relative, abs_tol=absolute)
    ):
        yield f"{place} is recorded as {recorded!r} but works out as {computed!r}"
