"""Public results from the Terminal-Bench (Laude Institute) and SWE-bench leaderboards."""

import csv
import itertools
import statistics

import pytest
from scipy.stats import binomtest

from benchmarks.data import TERMINAL_BENCH as TERMINAL
from benchmarks.reruns import OBJECTIVE, decide_rerun, write_runs
from skillratchet import Selection, compare, plan
from skillratchet.contracts.objective import Objective
from skillratchet.gate.evidence import evidence_of_pairing
from skillratchet.gate.noise import measured_noise
from skillratchet.gate.pairing import pair_runs
from skillratchet.gate.promotion import decide
from skillratchet.gate.thresholds import validation_thresholds
from skillratchet.gate.versions import current_rules
from skillratchet.importers.detection import read_results
from tests.support import cli, codes, reference_data

SWE = "real-results/swebench-verified-bash-only.csv"
BROKEN = "20250825_swe-agent-mini_claude-4-sonnet"


def rows_of(name):
    with reference_data(name).open(newline="") as stream:
        return list(csv.DictReader(stream))


def runs(folder, no_verdict):
    return write_runs(reference_data(TERMINAL), folder, no_verdict)


def loaded(files):
    return [read_results(path, None, Selection()).run for path in files]


def test_the_gate_promotes_at_most_six_percent_of_reruns(tmp_path):
    """`benchmarks.reruns` takes every pair through a workspace. Here only the promoted ones go."""
    thresholds = validation_thresholds(current_rules(), Objective.model_validate(OBJECTIVE))
    decisions = {}
    for files in runs(tmp_path, "0").values():
        by_file = dict(zip(files, loaded(files), strict=True))
        for parent, other in itertools.permutations(files, 2):
            evidence = evidence_of_pairing(pair_runs(by_file[parent], by_file[other]), "imported")
            decisions[parent, other] = decide(thresholds, evidence, (0, 0))
    promoted = [pair for pair, decision in decisions.items() if decision.accepted]
    assert len(decisions) == 260
    assert len(promoted) == 12 <= 0.06 * 260
    assert sum(decision.gain > 0 for decision in decisions.values()) == 115
    two_sided = [decision.statistics.two_sided for decision in decisions.values()]
    assert sum(p.exact < 0.05 for p in two_sided) == 8
    assert sum(p.mid_p < 0.05 for p in two_sided) == 14
    for pair in promoted:
        assert decide_rerun(*pair).statistics == decisions[pair].statistics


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
def test_plan_reproduces_the_flip_rates(tmp_path, empty, mean):
    every = list(runs(tmp_path, empty).values())
    systems = [
        [
            measured_noise(current_rules(), *pair, None).flip_rate
            for pair in itertools.combinations(loaded(files), 2)
        ]
        for files in every
    ]
    assert plan(*every[0][:2]).noise.flip_rate == pytest.approx(systems[0][0])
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
