"""SWE-bench's reports and log folders."""

import pytest

from skillratchet.contracts.runs import Selection
from skillratchet.importers.detection import read_results
from tests.support import refused, write


def verdicts(path):
    run = read_results(path, None, Selection()).run
    return {case.id: case.trials[1].passed for case in run.cases}


def test_a_runs_report(tmp_path):
    lists = {
        "resolved": "a",
        "unresolved": "bc",
        "empty_patch": "d",
        "error": "e",
        "infra_failure": "c",
        "completed": "abc",
        "incomplete": "f",
        "submitted": "abcdez",
    }
    report = {"total_instances": 6, **{f"{kind}_ids": list(ids) for kind, ids in lists.items()}}
    expected = {"a": True, "b": False, "c": None, "d": False, "e": None}
    assert verdicts(write(tmp_path / "r", report)) == expected
    assert verdicts(write(tmp_path / "r", {**report, "total_instances": 7})) == {
        **expected,
        "z": None,
    }


def test_instance_reports_and_their_folder(tmp_path):
    reports = {
        "x__y-1": {"patch_exists": True, "resolved": True},
        "x__y-2": {"patch_exists": True, "resolved": False},
        "x__y-3": {"patch_exists": True, "resolved": False, "infra_failure": True},
    }
    expected = {"x__y-1": True, "x__y-2": False, "x__y-3": None}
    assert verdicts(write(tmp_path / "all", reports)) == expected
    for name, report in reports.items():
        write(tmp_path / name / "report.json", {name: report})
    write(tmp_path / "x__y-4" / "run_instance.log", "INFO - >>>>> Patch Apply Failed:\n")
    write(tmp_path / "x__y-5" / "run_instance.log", "No space left on device\n")
    assert verdicts(tmp_path) == {**expected, "x__y-4": False, "x__y-5": None}
    assert read_results(tmp_path, None, Selection()).run.cases[0].tags == ("x/y",)


@pytest.mark.parametrize(
    ("more", "cause"), [({}, "not those that failed"), ({"unresolved_ids": ["a"]}, "both resolved")]
)
def test_a_report_that_cannot_be_counted(tmp_path, more, cause):
    path = write(tmp_path / "r", {"resolved_ids": ["a"], **more})
    assert cause in refused("invalid_report", "compare", path, path)
