import json

import pytest

from skillratchet.base.tables import read_number
from tests.support import cli, codes, refused, write

IDS = ["007", "7", "NA", "1e3", "caf\u00e9"]
PARENT = "case_id,passed\n" + "".join(f"{name},0\n" for name in IDS)
CLEAN = """case_id,passed,score,tokens
007,1,0.5,1200
7,0,0.25,900
NA,1,1,1500
1e3,1,0.75,2000
caf\u00e9,,,
"""
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
RECORDS = [
    {"case_id": "007", "passed": True, "score": 0.5, "tokens": 1200},
    {"case_id": 7, "passed": 0, "score": 0.25, "tokens": 900},
    {"case_id": "NA", "passed": "yes", "score": 1, "tokens": "1500"},
    {"case_id": "1e3", "passed": 1.0, "score": 0.75, "tokens": 2000, "error": None},
    {"case_id": "caf\u00e9", "passed": False, "error": "503"},
]
SAVED = {
    "semicolons and decimal commas": GERMAN,
    "grouped thousands": GERMAN.replace("1200", "1.200").replace("1500", "1 500"),
    "quoted thousands": CLEAN.replace("1500", '"1,500"'),
    "percent": CLEAN.replace("0.5", "50%").replace("0.25", "25 %"),
    "tabs": CLEAN.replace(",", "\t"),
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CLEAN.replace("\n", "\r"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "sep hint": "sep=;\n" + GERMAN,
    "title": "Results, by case\nTest,nightly,,\n\n" + CLEAN,
    "bracketed title": "[draft] results\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n,,,\n\n"),
    "blank columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "decomposed accents": CLEAN.replace("\u00e9", "e\u0301"),
    "markdown fence": f"```csv\n{CLEAN}```\n",
    "spaces": CLEAN.replace(",", " , "),
    "repeated header": CLEAN + CLEAN.splitlines()[0],
    "total row": CLEAN + "Total,3,2.5,5600\n",
    "letter case": CLEAN.replace("case_id,passed,score", "Case ID,PASSED,Score"),
    "words": CLEAN.replace("007,1", "007,Pass")
    .replace("7,0,", "7,FAIL,")
    .replace("NA,1", "NA,TRUE")
    .replace("e3,1", "e3,1.0"),
    "json": json.dumps(RECORDS, indent=1),
    "json lines": "\r\n\r\n".join(map(json.dumps, RECORDS)).encode("utf-8-sig"),
}


def compared(tmp_path, candidate, *flags, parent=PARENT):
    return cli(
        "compare", write(tmp_path / "a.csv", parent), write(tmp_path / "b.csv", candidate), *flags
    )


@pytest.mark.parametrize("name", SAVED)
def test_a_table_however_it_was_saved(tmp_path, name):
    result = compared(tmp_path, SAVED[name])
    assert (result["repaired_cases"], result["incomplete_cases"]) == (
        ["007", "1e3", "NA"],
        ["caf\u00e9"],
    )
    assert (result["infrastructure_failures"], result["missing_pairs"]) == (1, 0)
    assert result["candidate_metrics"] == {
        "task_success_rate": 0.75, "regression_rate": 0, "score": 0.625, "median_tokens": 1350,
    }  # fmt: skip


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("case_id,passed\n", "no cases"),
        ("case_id,passed\n7,maybe\n", "line 2: `passed` is 'maybe'"),
        ("case_id,passed\n7,0.5\n", "--pass-at"),
        ("case_id,passed\n7,NaN\n", "line 2"),
        ("case_id,passed\n7,1\n7,0\n", "line 3: case 7 appears twice"),
        ("case_id,passed\n,1\n", "id is empty"),
        ("case_id,passed,cost\n7,1,inf\n", "`cost`"),
        ("case_id;passed;cost\n7;1;1,234\n", "could mean 1234 or 1.234"),
        ("case_id,passed,score\n7,1,0,5\n", "4 cells under 3"),
        ("case_id,passed,Passed\n7,1,0\n", "two columns"),
        ('case_id,passed\n"7,1\nNA,1\n', "never closes"),
        ("case_id,passed,trial\n7,1,first\n", "whole number"),
        ("case_id,note\n7,good\n", "--pass-column"),
        ("key,passed\n7,1\n", "--id-column"),
    ],
)
def test_a_bad_table_names_the_place_and_the_mend(tmp_path, content, cause):
    path = write(tmp_path / "b.csv", content)
    assert cause in refused("invalid_report", "compare", path, path)


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        ("case_id,family,old,new,note\na,f,0,1,x\nb,g,pass,pass,\n", ()),
        ("id,system,passed\na,old,0\na,new,1\nb,new,1\nb,old,1\n", ()),
        ("id,wording,passed\na,old,0\na,new,1\nb,new,1\nb,old,1\n", ("--arm-column", "wording")),
        ("key;old;new\na;0,2;0,9\nb;0,7;0,7\n", ("--id-column", "key", "--pass-at", "0.7")),
        (
            "id,arm,grade\na,old,2\na,new,9\nb,new,7\nb,old,7\n",
            ("--pass-column", "Grade", "--pass-at", "7"),
        ),
    ],
)
def test_arms_in_long_and_wide_tables(tmp_path, content, flags):
    path = write(tmp_path / "both.csv", content)
    assert sorted(cli("compare", path, path, *flags, status=2)["error"]["details"]["choices"]) == [
        "new",
        "old",
    ]
    result = cli("compare", path, path, "--parent-arm", "old", "--candidate-arm", "new", *flags)
    assert (result["repaired_cases"], result["valid_pairs"]) == (["a"], 2)
    assert "arms_look_swapped" in codes(
        cli("compare", path, path, "--parent-arm", "new", "--candidate-arm", "old", *flags)
    )


def test_spellings_of_a_family_are_one_family(tmp_path):
    table = "id,passed,family\n7,1,dates\n007,1,DATES\nNA,1,dates.\n1e3,1,dates\n"
    assert [(f["family"], f["cases"]) for f in compared(tmp_path, table)["families"]] == [
        ("dates", 4)
    ]


def test_a_key_in_an_error_message_is_not_stored(lab):
    key = "ghp_" + "a1B2" * 9
    lab.init(
        "--baseline-results",
        lab.results(extra=lambda side, n: {"error": f"401 for {key}" * (n == 0)})[1],
    )
    stored = b"".join(path.read_bytes() for path in lab.workspace.glob("objects/*/*"))
    assert b"401 for [secret]" in stored


@pytest.mark.parametrize(
    ("cell", "mark", "value"),
    [
        ("1.234,5", None, 1234.5),
        ("1,234.5", None, 1234.5),
        ("1,234", ",", 1.234),
        ("1.234", ",", 1234),
        ("0,123", None, 0.123),
        ("$0.50", None, 0.5),
        ("4,6E-05", None, 4.6e-5),
        ("\u22123", None, -3),
    ],
)
def test_numbers(cell, mark, value):
    assert read_number(cell, mark) == value


@pytest.mark.parametrize("header", ["id,failed,note", "id,timed_out,score", "id,status,score"])
def test_a_column_that_may_not_be_the_verdict_is_asked_about(tmp_path, header):
    path = write(tmp_path / "a.csv", f"{header}\na,1,0.2\nb,1,0.9\n")
    assert "--pass-column" in refused("ambiguous_results", "compare", path, path)


@pytest.mark.parametrize("column", ["prompt", "name"])
def test_numbered_rows_pair_on_what_describes_them(tmp_path, column):
    parent, candidate = (
        f"id,{column},passed\n1,alpha,1\n2,beta,0\n",
        f"id,{column},passed\n1,beta,0\n2,alpha,1\n",
    )
    result = compared(tmp_path, candidate, parent=parent)
    assert (result["valid_pairs"], result["repaired_cases"], codes(result)) == (
        2,
        [],
        ["paired_by_input"],
    )


def test_errors_skips_timestamps_and_a_case_named_average(tmp_path):
    rows = ["a,fail,503", "b,skipped,", "c,pass,0.0", "average,fail,"]
    candidate = "id,status,error_message,time\n" + "".join(f"{row},{17 * 10**17}\n" for row in rows)
    result = compared(tmp_path, candidate, parent="id,passed\na,1\nc,1\naverage,1\n")
    assert (result["regressed_cases"], result["incomplete_cases"], result["valid_pairs"]) == (
        ["average"],
        ["a"],
        2,
    )
    assert {"column_guessed", "skipped_cases"} <= set(codes(result))
