"""Public results from the Terminal-Bench (Laude Institute) and SWE-bench leaderboards."""

import csv
import itertools
import statistics
from collections import defaultdict

import pytest
from scipy.stats import binomtest

from skillratchet import Experiment, Selection, compare, plan
from tests.support import OBJECTIVE, cli, codes, reference_data, write, write_rows

TERMINAL, SWE = (
    "real-results/terminal-bench-trials.csv",
    "real-results/swebench-verified-bash-only.csv",
)
BROKEN = "20250825_swe-agent-mini_claude-4-sonnet"


def rows_of(name):
    with reference_data(name).open(newline="") as stream:
        return list(csv.DictReader(stream))


def runs(folder, empty):
    """A file for each system and trial."""
    grouped, files = defaultdict(list), defaultdict(list)
    for row in rows_of(TERMINAL):
        grouped[row["system"], row["trial"]].append({**row, "passed": row["passed"] or empty})
    for (system, trial), rows in sorted(grouped.items()):
        files[system].append(write_rows(folder / f"{system}-{trial}.csv", rows))
    return files


def test_the_gate_promotes_at_most_six_percent_of_reruns(lab):
    objective, candidate = write(lab.root / "objective.json", OBJECTIVE), lab.root / "edit"
    write(
        candidate / "SKILL.md",
        (lab.skill / "SKILL.md").read_text() + "An edit that does nothing.\n",
    )
    for name in ("references/notes.md", "scripts/tool.py"):
        write(candidate / name, (lab.skill / name).read_text())
    decisions = []
    for files in runs(lab.root, "0").values():
        for parent, other in itertools.permutations(files, 2):
            experiment = Experiment(lab.path(), lab.skill)
            experiment.init(objective, baseline_results=parent)
            name = experiment.stage(candidate, "Nothing").candidate_id
            decisions.append(
                experiment.decide(name, parent_results=parent, candidate_results=other)
            )
    assert len(decisions) == 260
    assert sum(decision.accepted for decision in decisions) == 12 <= 0.06 * 260
    assert sum(decision.gain > 0 for decision in decisions) == 115
    two_sided = [decision.statistics.two_sided for decision in decisions]
    assert (sum(p.exact < 0.05 for p in two_sided), sum(p.mid_p < 0.05 for p in two_sided)) == (
        8,
        14,
    )


def test_a_broken_run_is_refused_not_rejected(lab):
    files = runs(lab.root, "")[BROKEN]
    lab.init("--baseline-results", files[0])
    error = lab.decide(
        lab.stage(), "--parent-results", files[0], "--candidate-results", files[4], status=2
    )["error"]
    assert error["code"] == "infrastructure_failures"
    assert error["details"]["infrastructure_failures"] >= 63
    assert lab.state()["rejected_candidates"] == 0


@pytest.mark.parametrize(("empty", "mean"), [("0", 0.133), ("", 0.129)])
def test_plan_reproduces_the_flip_rates(tmp_path, monkeypatch, empty, mean):
    from skillratchet.stats import power

    monkeypatch.setattr(power, "trials_for", lambda design, gain: None)  # slow, and not at issue
    systems = [
        [plan(*pair).noise.flip_rate for pair in itertools.combinations(files, 2)]
        for files in runs(tmp_path, empty).values()
    ]
    rates = [rate for system in systems for rate in system]
    assert statistics.fmean(rates) == pytest.approx(mean, abs=0.0005)
    if empty:
        means = sorted(map(statistics.fmean, systems))
        assert (means[0], means[-1]) == pytest.approx((0.068, 0.205), abs=0.00051)
        assert statistics.quantiles(rates) == pytest.approx([0.1, 0.138, 0.163], abs=0.00051)


def test_a_wide_table_with_families(lab):
    path, rows = reference_data(SWE), rows_of(SWE)
    ranked = sorted(list(rows[0])[2:], key=lambda system: sum(row[system] == "1" for row in rows))
    weak, strong = ranked[0], ranked[-1]
    wins, losses = (
        sum((r[weak], r[strong]) == pair for r in rows) for pair in (("0", "1"), ("1", "0"))
    )
    assert len(cli("compare", path, path, status=2)["error"]["details"]["choices"]) == 24
    by_case = compare(path, path, selection=Selection(weak, strong), unit="case", test="exact")
    assert by_case.statistics.p_value == pytest.approx(
        binomtest(wins, wins + losses, alternative="greater").pvalue, rel=1e-9, abs=0
    )
    lab.init("--baseline-results", path, "--parent-arm", weak)
    files = "--parent-results", path, "--candidate-results", path
    result = lab.decide(lab.stage(), *files, "--parent-arm", weak, "--candidate-arm", strong)
    assert (result["paired_outcomes"]["repairs"], result["statistics"]["units"]) == (wins, 12)
    assert result["accepted"]
    assert lab.do("audit")["intact"]


def test_a_long_table_with_trials():
    path = reference_data(TERMINAL)
    other = rows_of(TERMINAL)[0]["system"]
    result = cli("compare", path, path, "--parent-arm", BROKEN, "--candidate-arm", other)
    assert result["valid_pairs"] + result["infrastructure_failures"] == 400
    assert result["statistics"]["method"] == "sign_flip"
    assert result["statistics"]["cases"] <= 80
    assert "infrastructure_failures" in codes(result)
