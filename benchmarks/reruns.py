"""How often the gate promotes an edit that does nothing, on real reruns of unchanged agents.

The runs are from the Terminal-Bench leaderboard (Laude Institute). Each ordered pair of one
system's runs goes through `init`, `stage` and `decide`.
"""

import csv
import itertools
import json
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks.data import TERMINAL_BENCH, data_file
from skillratchet import Experiment
from skillratchet.contracts.outputs import DecideResult

SKILL = "---\nname: helper\ndescription: Works in a terminal.\n---\n"
OBJECTIVE = {
    "schema_version": 1,
    "primary_metric": "task_success_rate",
    "direction": "maximize",
    "min_delta": 0.03,
    "minimum_valid_pairs": 10,
    "plateau_limit": 20,
    "edit_budget": {
        "max_changed_files": 1,
        "max_added_lines": 1,
        "max_deleted_lines": 1,
        "max_total_line_changes": 1,
    },
    "allowed_paths": ["SKILL.md"],
}


def write_runs(source: Path, folder: Path, no_verdict: str = "0") -> dict[str, list[Path]]:
    """Each system's runs, a file each. `no_verdict` fills the cell of a trial that has none."""
    runs, files = defaultdict(list), defaultdict(list)
    with source.open(newline="") as stream:
        for row in csv.DictReader(stream):
            line = f"{row['case_id']},{row['passed'] or no_verdict}\n"
            runs[row["system"], row["trial"]].append(line)
    for (system, trial), lines in sorted(runs.items()):
        files[system].append(folder / f"{system}-{trial}.csv")
        files[system][-1].write_text("case_id,passed\n" + "".join(lines))
    return files


def decide_rerun(parent: Path, other: Path) -> DecideResult:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, text in (("before", SKILL), ("after", SKILL + "An edit that does nothing.\n")):
            (folder / name / "helper").mkdir(parents=True)
            (folder / name / "helper/SKILL.md").write_text(text)
        (folder / "objective.json").write_text(json.dumps(OBJECTIVE))
        experiment = Experiment(folder / "workspace", folder / "before/helper")
        experiment.init(folder / "objective.json", baseline_results=parent)
        name = experiment.stage(folder / "after/helper", "Nothing").candidate_id
        return experiment.decide(name, parent_results=parent, candidate_results=other)


def main(source: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        decisions = [
            decide_rerun(*pair)
            for files in write_runs(source, Path(folder)).values()
            for pair in itertools.permutations(files, 2)
        ]
    outcomes = [decision.paired_outcomes for decision in decisions]
    flips = statistics.fmean((each.repairs + each.regressions) / each.total for each in outcomes)
    print(f"Pairs of runs: {len(decisions)}")
    print(f"Verdicts that flip: {flips:.1%}")
    print(f"Pairs in which the score rose: {sum(decision.gain > 0 for decision in decisions)}")
    print(f"Pairs promoted: {sum(decision.accepted for decision in decisions)}")


if __name__ == "__main__":
    if not (path := data_file(TERMINAL_BENCH)).exists():
        sys.exit(f"{TERMINAL_BENCH} is not in the folder that SKILLRATCHET_TEST_DATA names.")
    main(path)
