"""`checks`, `hidden_files` and `should_trigger`, in each of our own formats."""

import csv
import json

import pytest
import yaml

from skillratchet.cases.readers.case_files import read_case_file
from tests.support import refused, write

CHECKS = [{"kind": "contains", "expected": "30 days"}, {"kind": "file_exists", "path": "a.md"}]
CASE = {
    "id": "lamp",
    "input": "Can I return a lamp?",
    "checks": CHECKS,
    "hidden_files": ["tests/a.py", "tests/data"],
    "should_trigger": False,
}


def read(tmp_path, record, suffix=".json"):
    path = tmp_path / f"cases{suffix}"
    with path.open("w", newline="") as file:
        if suffix == ".csv":
            cells = [v if isinstance(v, str) else json.dumps(v) for v in record.values()]
            csv.writer(file).writerows([record, cells])
        elif suffix == ".yaml":
            yaml.safe_dump([record], file)
        else:
            json.dump(record if suffix == ".jsonl" else [record], file)
    return read_case_file(path).cases[0]


@pytest.mark.parametrize("suffix", [".json", ".jsonl", ".yaml", ".csv"])
def test_every_format_gives_the_same_case(tmp_path, suffix):
    case = read(tmp_path, CASE, suffix)
    assert (list(case.checks), list(case.hidden_files)) == (CHECKS, CASE["hidden_files"])
    assert (case.should_trigger, case.unsupported, case.format) == (False, (), None)
    assert case.entry() == read(tmp_path, {"id": "lamp", "input": CASE["input"]}).entry()


@pytest.mark.parametrize("suffix", [".json", ".csv"])
def test_one_item_needs_no_list_and_a_blank_is_none(tmp_path, suffix):
    case = read(tmp_path, {**CASE, "checks": CHECKS[0], "hidden_files": "[id] a.py"}, suffix)
    assert (case.checks, case.hidden_files) == ((CHECKS[0],), ("[id] a.py",))
    case = read(tmp_path, {**CASE, "checks": " ", "hidden_files": "", "should_trigger": ""}, suffix)
    assert (case.checks, case.hidden_files, case.should_trigger) == ((), (), None)


@pytest.mark.parametrize("checks", ["is polite", ["is polite"], '{"kind": "is polite"'])
def test_a_check_that_is_no_object_is_named(tmp_path, checks):
    case = read(tmp_path, {**CASE, "checks": checks})
    assert case.checks == ()
    assert "is polite" in case.unsupported[0]


@pytest.mark.parametrize(
    ("written", "meant"),
    [(word, True) for word in (True, "yes", "TRUE", " Yes ", 1, "1", "1.0", "WAHR")]
    + [(word, False) for word in (False, "no", "False", 0, "0")]
    + [(None, None)],
)
def test_should_trigger_as_people_write_it(tmp_path, written, meant):
    case = read(tmp_path, {"query": "Tidy this note", "Should trigger": written})
    assert (case.input, case.should_trigger) == ("Tidy this note", meant)


@pytest.mark.parametrize("written", ["maybe", "2", "error"])
def test_any_other_should_trigger_is_refused_with_its_place(tmp_path, written):
    path = write(tmp_path / "c.csv", f"query,should_trigger\na,yes\nb,{written}\n")
    message = refused("invalid_cases", "split", path, "--output", tmp_path / "s")
    assert f"line 3: its `should_trigger` is '{written}'" in message
