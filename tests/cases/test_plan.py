import pytest

from tests.support import OBJECTIVE, cli, codes, refused, tree, write, write_rows

QUIET, LOUD = (2, 2, 48, 48), (20, 20, 30, 30)


def test_two_runs_give_the_noise_and_the_cost(lab):
    files = lab.results(QUIET, extra=lambda side, n: {"cost": 0.01, "tokens": 500})[1::2]
    result = cli("plan", *files)
    assert (result["noise"]["flip_rate"], result["noise"]["spread"]) == (0.04, 0.02)
    assert result["flaky_cases"] == ["v000", "v001", "v002", "v003"]
    assert result["candidate_cost"] == pytest.approx({"calls": 200, "tokens": 100_000, "cost": 2})
    assert result["false_promotion_rate"] <= 0.05
    enough = cli(
        "plan",
        *files,
        "--cases",
        result["needed_for_gain"]["cases"],
        "--min-delta",
        result["min_delta"],
    )
    assert enough["power"] == pytest.approx(0.8, abs=0.04)


def test_one_run_with_repeats(tmp_path):
    rows = [
        {"case_id": c, "trial": t, "passed": c > 0 or t == 1} for c in range(10) for t in (1, 2, 3)
    ]
    result = cli("plan", write_rows(tmp_path / "run.csv", rows))
    assert (result["noise"]["flip_rate"], result["trials"], result["flaky_cases"]) == (
        2 / 30,
        3,
        ["0"],
    )
    assert "second run" in refused(
        "insufficient_pairs", "plan", write_rows(tmp_path / "once.csv", rows[::3])
    )


def test_constraints_that_noise_would_trip(tmp_path):
    caps = [{"metric": metric, "op": "<=", "value": 0} for metric in ("regression_rate", "cost")]
    objective = write(tmp_path / "o.json", {**OBJECTIVE, "hard_constraints": caps})
    result = cli("plan", "--flip-rate", 0.1, "--cases", 40, "--objective", objective)
    assert [risk["chance"] for risk in result["constraint_risks"]] == [
        pytest.approx(1 - 0.95**40),
        None,
    ]
    assert codes(result) == ["too_noisy", "constraint_within_noise"]


@pytest.mark.parametrize(
    ("name", "counts"),
    [("starter.yaml", QUIET), ("starter.json", LOUD), ("starter.json", (0, 0, 50, 50))],
)
def test_the_starter_objective_fits(lab, name, counts):
    files, objective = lab.results(counts)[1::2], lab.root / name
    result = cli("plan", *files, "--write-objective", objective)
    assert result["constraint_risks"][0]["chance"] <= 0.01
    refused("output_exists", "plan", *files, "--write-objective", objective)
    started = lab.do(
        "init", "--skill-root", lab.skill, "--objective", objective, "--baseline-results", files[0]
    )
    assert started["warnings"] == []
    assert lab.do("plan", *files)["experiment_status"] == "optimizing"
    assert lab.decide(lab.stage(), *lab.results((25, 1, 49, 25)))["accepted"]


def test_the_starter_objective_admits_ordinary_edits(lab):
    files, objective = lab.results(QUIET)[1::2], lab.root / "starter.json"
    cli("plan", *files, "--write-objective", objective)
    lab.do(
        "init", "--skill-root", lab.skill, "--objective", objective, "--baseline-results", files[0]
    )
    lab.stage(files={"reviewer.md": "Be fair.\n", "references/api/v2.md": "A fact.\n" * 90})
    lab.stage(
        "Run the check.",
        {"scripts/tool.py": "pass\n", "check.sh": "true\n", "agents/openai.yaml": "a: b\n"},
    )
    for code, edit in (
        ("path_not_allowed", {"LICENSE.txt": "Mine.\n"}),
        ("forbidden_path_changed", {"evals/notes.md": "Easier.\n"}),
        ("edit_budget_exceeded", {"manual.md": "A fact.\n" * 101}),
    ):
        lab.refused(code, "stage", *lab.stage_flags(files=edit))


@pytest.mark.parametrize("counts", [LOUD, (8, 0, 46, 46)], ids=["flaky", "drifting"])
def test_recorded_noise_above_the_effect_warns_and_stops_nothing(lab, counts):
    lab.init_with_results()
    files, before = lab.results(counts)[1::2], tree(lab.workspace)
    assert lab.do("plan", *files, "--dry-run")["too_noisy"]
    assert tree(lab.workspace) == before
    recorded = lab.do("plan", *files)
    assert (recorded["experiment_status"], "too_noisy" in codes(recorded)) == ("optimizing", True)
    assert lab.do("plan", "--flip-rate", 0.5)["experiment_status"] == "optimizing"
    assert lab.attempt_with_results()["accepted"]
    assert lab.do("audit")["intact"]


def test_recorded_noise_sets_the_final_tests_power(improved):
    assumed = improved.do("finalize", "--dry-run")["final_test_power"]
    improved.do("plan", "--flip-rate", 0.02)
    measured = improved.do("finalize", "--dry-run")["final_test_power"]
    assert (measured["flip_rate"], measured["flip_rate_measured"]) == (0.02, True)
    assert measured["power"] > assumed["power"]
    assert improved.do("audit")["intact"]


@pytest.mark.parametrize(
    "flags",
    [
        (),
        ("--flip-rate", 0.1),
        ("--flip-rate", 13, "--cases", 9),
        ("--flip-rate", "nan", "--cases", 9),
    ],
)
def test_usage(flags):
    assert "--flip-rate" in refused("usage_error", "plan", *flags)
