"""Figures with their 95% intervals, and Markdown tables of them."""

from collections.abc import Iterable

import numpy as np
from scipy.stats import binomtest, t


def mean(values, places: int = 1, sign: str = "") -> str:
    if len(values) < 2:
        return f"{np.mean(values):{sign}.{places}f}"
    margin = t.ppf(0.975, len(values) - 1) * np.std(values, ddof=1) / np.sqrt(len(values))
    return f"{np.mean(values):{sign}.{places}f} ± {margin:.{places}f}"


def share(count: int, total: int) -> str:
    if not total:
        return "none"
    low, high = binomtest(count, total).proportion_ci(method="wilson")
    return f"{count / total:.1%} ({100 * low:.1f} to {100 * high:.1f})"


def ratio(above: np.ndarray, below: np.ndarray) -> str:
    """Of two means. Seeds are resampled, with each one's two nights kept together."""
    draws = np.random.default_rng(0).integers(len(above), size=(2000, len(above)))
    ratios = above[draws].mean(1) / np.maximum(1e-9, below[draws].mean(1))
    low, high = np.percentile(ratios, [2.5, 97.5])
    return f"{above.mean() / max(1e-9, below.mean()):.2f}x ({low:.2f} to {high:.2f})"


def table(header: list[str], rows: Iterable[list[object]]) -> str:
    lines = [" | ".join(map(str, ["", *row, ""])).strip() for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]]) + "\n"
