"""A trial that broke has no verdict, but keeps what was measured."""

import pytest

from skillratchet.contracts.runs import Selection
from skillratchet.importers.detection import read_results
from tests.support import write


def values(path):
    run = read_results(path, None, Selection()).run
    return {case.id: (case.trials[1].passed, case.trials[1].values) for case in run.cases}


def test_a_table_row_with_an_error_keeps_its_numbers(tmp_path):
    table = (
        "case_id,passed,error,cost,violations\n"
        "a,1,,0.5,0\nb,1,crashed,0.25,2\nc,,,0.75,1\nd,,timeout,unknown,unknown\n"
    )
    assert values(write(tmp_path / "r.csv", table)) == {
        "a": (True, {"cost": 0.5, "violations": 0}),
        "b": (None, {"cost": 0.25, "violations": 2}),
        "c": (None, {"cost": 0.75, "violations": 1}),
        "d": (None, {}),
    }


BROKEN = {
    "junit": (
        '<testsuite><testcase name="a"><error/><properties><property name="cost" value="2"/>'
        "</properties></testcase></testsuite>"
    ),
    "promptfoo": [
        {
            "success": False,
            "failureReason": 2,
            "score": 0,
            "cost": 2,
            "testCase": {"vars": {"q": 1}},
        }
    ],
    "inspect": {
        "status": "success",
        "eval": {"task": "t", "model": "m"},
        "samples": [{"id": "a", "error": "503", "model_usage": {"m": {"total_cost": 2}}}],
    },
}


@pytest.mark.parametrize("tool", BROKEN)
def test_an_evaluators_error_keeps_its_cost_and_has_no_score(tmp_path, tool):
    assert list(values(write(tmp_path / "r", BROKEN[tool])).values()) == [(None, {"cost": 2})]
