"""True gain against calls, in the world with 200 cases."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.search import tables

_CALLS = np.arange(0, 5601, 20)
_STYLES = {
    tables.SCORE_ROSE: ("#666666", ":"),
    tables.GREEDY: ("#E69F00", "--"),
    tables.SINGLY: ("#56B4E9", "-"),
    tables.SKILLOPT: ("#D55E00", "-."),
    tables.GEPA: ("#CC79A7", ":"),
}


def _at_each_call(steps: list[tuple[int, float]]) -> np.ndarray:
    curve = np.array(sorted(steps, key=lambda step: step[0]))
    return curve[np.searchsorted(curve[:, 0], _CALLS, "right") - 1, 1]


def plot(nights: tables.Nights, path: Path) -> None:
    figure, pool = Figure(figsize=(8, 4.4), layout="constrained"), nights["design", tables.POOL]
    axes = figure.subplots()
    lines = {
        "Pool: the draft": ([night.curve + night.drafts for night in pool], "#0072B2", "--"),
        "Pool: proven": ([night.curve for night in pool], "#0072B2", "-"),
    }
    for method, style in _STYLES.items():
        lines[method] = [night.curve for night in nights["design", method]], *style
    for label, (curves, colour, dashes) in lines.items():
        gains = np.array([_at_each_call(curve) for curve in curves])
        middle, margin = gains.mean(0), 1.96 * gains.std(0, ddof=1) / np.sqrt(len(gains))
        axes.plot(_CALLS, middle, dashes, color=colour, label=label, linewidth=2)
        axes.fill_between(
            _CALLS, middle - margin, middle + margin, color=colour, alpha=0.12, linewidth=0
        )
    axes.set(xlabel="Calls", ylabel="True gain, in points", xlim=(0, 5700), ylim=(0, None))
    axes.set_title("Simulated agent, 200 validation cases; mean and 95% interval", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper left")
    figure.savefig(path, dpi=110, metadata={"Software": None})
