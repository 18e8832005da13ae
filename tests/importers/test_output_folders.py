"""The folders that people name to an evaluator, which writes its run somewhere below."""

import shutil

import pytest

from tests.importers.test_evaluators import harbor_job
from tests.importers.test_lm_eval import lines, sample
from tests.importers.test_skill_creator import ARMS, iteration
from tests.importers.test_swe_bench import verdicts
from tests.support import cli, codes, refused, write

LOGS = "logs/run_evaluation/night.1/org__model-4.5"
REPORT = "org__model-4.5.night.1.json"
INSTANCES = {
    "x__y-1": (True, "resolved", "Result for x__y-1"),
    "x__y-2": (False, "unresolved", "Result for x__y-2"),
    "x__y-3": (False, "empty_patch", None),
    "x__y-4": (False, "error", "INFO - >>>>> Patch Apply Failed:"),
    "x__y-5": (False, "error", "Test timed out after 1800 seconds."),
    "x__y-6": (None, "error", "No space left on device"),
    "x__y-7": (None, "unresolved", "Could not resolve host"),
}
"""Each one's verdict, its list in the run's report, and its log."""


def swe_bench_run(home, report_dir="."):
    report = {"total_instances": len(INSTANCES), "infra_failure_ids": ["x__y-7"]}
    for name, (_, kind, log) in INSTANCES.items():
        report.setdefault(f"{kind}_ids", []).append(name)
        if log:
            write(home / LOGS / name / "run_instance.log", log)
        if kind.endswith("resolved"):
            own = {"patch_exists": True, "resolved": kind == "resolved"}
            write(home / LOGS / name / "report.json", {name: own})
    write(home / "logs/run_evaluation/night.1/run.json", {"split": "test"})
    return write(home / report_dir / REPORT, report)


def lm_eval_run(folder, day=1, acc=1):
    stamp = f"2026-03-0{day}T10-20-30.405060"
    for task in ("add", "take"):
        lines(folder / f"samples_{task}_{stamp}.jsonl", [sample(n, acc=acc) for n in range(2)])
    return write(folder / f"results_{stamp}.json", {"results": {}, "configs": {}, "versions": {}})


@pytest.mark.parametrize("report_dir", [".", "reports"])
@pytest.mark.parametrize("given", [".", "logs", "logs/run_evaluation/night.1", LOGS, "file", "its"])
def test_swe_benchs_report_and_logs_are_read_together(tmp_path, report_dir, given):
    report = swe_bench_run(tmp_path, report_dir)
    path = {"file": report, "its": report.parent}.get(given, tmp_path / given)
    assert verdicts(path) == {name: verdict for name, (verdict, _, _) in INSTANCES.items()}
    assert not {"errors_may_be_failures", "empty_patches_unseen"} & {
        *codes(cli("compare", path, path))
    }


def test_swe_benchs_logs_are_found_from_inside_the_report_dir(tmp_path, monkeypatch):
    report = swe_bench_run(tmp_path, "reports")
    monkeypatch.chdir(report.parent)
    assert cli("compare", REPORT, f"../reports/{REPORT}")["valid_pairs"] == 5


def test_half_of_a_swe_bench_run_leaves_gaps_and_names_the_other_half(tmp_path):
    report = swe_bench_run(tmp_path).rename(tmp_path / "org__model-4.5.another.json")
    result = cli("compare", report, tmp_path / LOGS)
    assert {"errors_may_be_failures", "empty_patches_unseen"} <= {*codes(result)}
    assert (verdicts(report)["x__y-4"], result["parent_only_cases"]) == (None, ["x__y-3"])
    assert "holds 2 runs" in refused("ambiguous_results", "compare", tmp_path, report)


def test_lm_evals_output_path(tmp_path):
    for side, acc in (("old", 0), ("new", 1)):
        lm_eval_run(tmp_path / side / "org__model", acc=acc)
    result = cli("compare", tmp_path / "old", tmp_path / "new")
    assert result["repaired_cases"] == ["add/0", "add/1", "take/0", "take/1"]


def test_lm_evals_summary_chooses_among_the_runs_in_a_folder(tmp_path):
    old, new = lm_eval_run(tmp_path / "model", 1, acc=0), lm_eval_run(tmp_path / "model", 2)
    assert "results_*.json" in refused("invalid_report", "compare", tmp_path, tmp_path)
    assert cli("compare", old, new)["paired_outcomes"]["repairs"] == 4


def test_harbors_jobs_dir(tmp_path):
    for side, reward in (("old", 0), ("new", 1)):
        job = harbor_job(tmp_path / side / "2026-03-01__10-20-30", [("a", reward, {})])
    (tmp_path / "new/latest").symlink_to(job)
    assert cli("compare", tmp_path / "old", tmp_path / "new")["repaired_cases"] == ["a"]


def test_an_older_job_is_not_taken_for_one_that_finished_no_trial(tmp_path):
    jobs = [harbor_job(tmp_path / "first", [("a", 1, {})]), harbor_job(tmp_path / "second", [])]
    error = cli("compare", tmp_path, tmp_path, status=2)["error"]
    assert (error["code"], error["details"]["choices"]) == ("ambiguous_results", [*map(str, jobs)])


def test_skill_creators_workspace(tmp_path):
    first = iteration(tmp_path / "iteration-1", 3)
    assert cli("compare", tmp_path, tmp_path, *ARMS)["valid_pairs"] == 3
    shutil.copytree(first, tmp_path / "iteration-2")
    assert "iteration-2" in refused("ambiguous_results", "compare", tmp_path, tmp_path, *ARMS)
