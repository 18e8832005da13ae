"""JUnit files in which several tests have one name."""

import pytest

from skillratchet.contracts.runs import Selection
from skillratchet.importers.detection import read_results
from tests.support import cli, codes, refused, write

PASS, FAIL, ERROR = "", "<failure/>", "<error/>"


def suite(*bodies, tests=None):
    cases = "".join(f'<testcase classname="cart" name="works">{body}</testcase>' for body in bodies)
    return f'<testsuite tests="{tests or len(bodies)}">{cases}</testsuite>'


def verdicts(tmp_path, *suites):
    path = write(tmp_path / "r.xml", f"<testsuites>{''.join(suites)}</testsuites>")
    run = read_results(path, None, Selection()).run
    return [[trial.passed for trial in case.trials.values()] for case in run.cases]


def noted(name, value):
    return f'<properties><property name="{name}" value="{value}"/></properties>'


@pytest.mark.parametrize(
    ("suites", "expected"),
    [
        ([suite(PASS, FAIL)], [[True, False]]),
        ([suite(PASS), suite(FAIL), suite(ERROR)], [[True, False, None]]),
        ([suite(FAIL, ERROR, tests=1)], [[False]]),
        ([suite(noted("input", "a"), FAIL + noted("input", "b"))], [[True], [False]]),
        (
            [suite(PASS).replace('name="works', f'file="{n}.js" name="works') for n in "ab"],
            [[True]] * 2,
        ),
    ],
)
def test_one_name_is_one_case_unless_something_tells_its_tests_apart(tmp_path, suites, expected):
    assert verdicts(tmp_path, *suites) == expected


@pytest.mark.parametrize(("last", "verdict"), [(FAIL, False), (PASS, True), (ERROR, None)])
def test_an_attempt_that_pytest_retried_is_not_a_pass(tmp_path, last, verdict):
    assert verdicts(tmp_path, suite(PASS, PASS, last, tests=1)) == [[verdict]]


def test_a_repeated_name_is_warned_of(tmp_path):
    path = write(tmp_path / "r.xml", suite(PASS, FAIL))
    assert "repeated_names" in codes(cli("compare", path, path))


def test_one_trial_number_twice_is_refused(tmp_path):
    path = write(tmp_path / "r.xml", suite(noted("trial", 1), noted("trial", 1)))
    assert "the trial 1" in refused("invalid_report", "compare", path, path)
