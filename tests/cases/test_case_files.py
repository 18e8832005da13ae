"""Case files whose cases are under other keys, or in other files."""

import json
import subprocess
import sys

import pytest

from skillratchet.cases.finding import own_cases
from skillratchet.cases.readers import case_files
from skillratchet.cases.readers.case_files import read_case_file, read_known_cases
from skillratchet.cases.readers.reader import CaseReader, CaseRecord, Listing
from tests.support import cli, refused, write

CASES = [{"query": f"Where is parcel {n}?"} for n in range(10)]


@pytest.mark.parametrize(
    "around",
    [
        lambda cases: {"skill": "helper", "queries": cases},
        lambda cases: {"models": [{"id": "m"}], "tags": ["a"], "test_cases": cases},
        lambda cases: {"suite": {"name": "s", "scenarios": cases}},
    ],
)
def test_the_one_list_of_cases_is_split_and_written_back_in_place(tmp_path, around):
    cli("split", write(tmp_path / "c.json", around(CASES)), "--output", tmp_path / "s")
    written = tmp_path / "s" / "validation.json"
    own = [{"query": case.input} for case in read_case_file(written).cases]
    assert (len(own), json.loads(written.read_text())) == (4, around(own))


@pytest.mark.parametrize(
    ("document", "code", "cause"),
    [
        ({"easy": CASES, "hard": CASES}, "invalid_cases", "`easy`, `hard`"),
        ({"providers": [{"id": "echo"}]}, "invalid_cases", "no list of cases"),
        ({"tests": "file://make.py:tests"}, "invalid_cases", "make.py"),
        ({"tests": {"path": "file://make.js"}}, "invalid_cases", "make.js"),
        ({"tests": ["huggingface://datasets/a/b.csv"]}, "invalid_cases", "only promptfoo"),
        ({"tests": "file://lost/*.csv"}, "file_not_found", "lost"),
        ({"tests": "file://c.json"}, "invalid_cases", "no list of cases"),
    ],
)
def test_what_cannot_be_told_is_refused(tmp_path, document, code, cause):
    path = write(tmp_path / "c.json", document)
    assert cause in refused(code, "split", path, "--output", tmp_path / "s")


@pytest.mark.parametrize(
    ("tests", "total"),
    [
        ("t/a.csv", 5),
        ("file://t/b.csv", 5),
        ("file://t/*.csv", 10),
        (["file://t/c.yaml", "file://t/d.jsonl"], 6),
        (["file://t/*", {"vars": {"town": "Inline"}}], 17),
    ],
)
def test_a_promptfoo_config_is_split_with_the_tests_that_it_refers_to(tmp_path, tests, total):
    rows = "".join(f"A{n},ok\n" for n in range(5))
    write(tmp_path / "t/a.csv", f"Our towns,\ntown,__expected\n{rows}")
    write(tmp_path / "t/b.csv", "town\n" + "".join(f"B{n};x;y\n" for n in range(5)))
    write(tmp_path / "t/c.yaml", "vars: {town: C}\n")
    write(tmp_path / "t/d.jsonl", "".join(f'{{"vars": {{"town": "D{n}"}}}}\n' for n in range(5)))
    config = write(tmp_path / "config.yaml", {"providers": [{"id": "echo"}], "tests": tests})
    result = cli("split", config, "--output", tmp_path / "s")
    assert sum(part["cases"] for part in result["splits"].values()) == total
    inputs = sorted(case.input for case in read_known_cases(tmp_path / "s/manifest.json").texts)
    assert inputs == sorted(case.input for case in read_case_file(config).cases)
    assert "echo" in (tmp_path / "s/test.yaml").read_text()
    if tests == "t/a.csv":
        assert (tmp_path / "s/test.csv").read_text().count(",ok") == 2


def test_a_format_kept_as_a_folder_needs_only_a_reader(tmp_path, monkeypatch):
    class FolderReader(CaseReader):
        @staticmethod
        def places(skill):
            return [skill / "prompts"]

        @staticmethod
        def suites_at(place):
            return [place] if place.is_dir() else []

        @staticmethod
        def listing_of(source):
            files = sorted(source.path.glob("*.md"))
            records = [CaseRecord(str(f), {"id": f.stem, "input": f.read_text()}) for f in files]
            return Listing(records, "", lambda stem, chosen: {}) if files else None

    monkeypatch.setattr(case_files, "READERS", (*case_files.READERS, FolderReader))
    (tmp_path / "prompts").mkdir()
    (tmp_path / "prompts/green.md").write_text("How long for green tea?")

    [case] = case_files.read_case_file(own_cases(tmp_path)).cases

    assert (case.id, case.input) == ("green", "How long for green tea?")


def test_a_json_file_is_read_without_jinja_or_yaml(tmp_path):
    (path := tmp_path / "cases.json").write_text('[{"input": "a"}]')
    script = (
        "import pathlib, sys\n"
        "from skillratchet.cases.readers.case_files import read_case_file\n"
        "read_case_file(pathlib.Path(sys.argv[1]))\n"
        "assert not {'jinja2', 'yaml'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script, path], check=True)
