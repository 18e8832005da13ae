"""Cases with one input and the same files are one task, so other tasks must not look like that."""

import pytest

from skillratchet.contracts.cases import files_digest
from skillratchet.contracts.runs import Selection
from skillratchet.importers.detection import read_results
from tests.importers.test_evaluators import member, zstd_zip
from tests.support import write

HEADER = {"status": "success", "eval": {"task": "t", "model": "m"}}


def cases_of(tmp_path, content):
    return read_results(write(tmp_path / "r", content), None, Selection()).run.cases


def log(*extras, text="Sum the column.", **more):
    samples = [
        {"id": n, "input": text, "scores": {"s": {"value": "C"}}, **extra}
        for n, extra in enumerate(extras)
    ]
    return {**HEADER, "samples": samples, **more}


def junit(*files):
    test = (
        '<testcase name="{0}"><properties><property name="input" value="Sum it"/>'
        '<property name="files" value="{0}"/></properties></testcase>'
    )
    return f"<testsuite>{''.join(map(test.format, files))}</testsuite>"


def archive(document):
    samples = document["samples"]
    summaries = [{k: v for k, v in sample.items() if k != "files"} for sample in samples]
    whole = [member(f"samples/{sample['id']}_epoch_1.json", sample) for sample in samples]
    return zstd_zip([member("header.json", HEADER), member("summaries.json", summaries), *whole])


WITH_FILES = log({"files": ["a.csv"]}, {"files": ["b.csv"]})
ATTACHED = {
    "table": "case_id,input,files,passed\nx,Sum it,a.csv,1\ny,Sum it,b.csv,1\n",
    "records": [{"id": n, "input": "Sum it", "files": [f"{n}.csv"], "passed": 1} for n in "ab"],
    "junit": junit("a.csv", "b.csv"),
    "inspect": WITH_FILES,
    "inspect archive": archive(WITH_FILES),
}


@pytest.mark.parametrize("kind", ATTACHED)
def test_attached_files_are_recorded(tmp_path, kind):
    found = [case.files for case in cases_of(tmp_path, ATTACHED[kind])]
    assert found == [files_digest(["a.csv"]), files_digest(["b.csv"])]


CITIES = {"metadata": {"city": "Oslo"}}, {"metadata": {"city": "Lima"}}
TASKS = {
    "choices": (log({"choices": ["1", "2"]}, {"choices": ["3", "4"]}), 2),
    "shuffled choices": (log({"choices": ["1", "2"]}, {"choices": ["2", "1"]}), 1),
    "template as input": (log(*CITIES, text="Describe {city}."), 2),
    "template in the plan": (log(*CITIES, plan={"steps": [{"params": "{prompt} {city}"}]}), 2),
    "unused metadata": (log(*CITIES), 1),
    "template column": ("id,input,city,passed\na,See {city},Oslo,1\nb,See {city},Lima,1\n", 2),
    "bare template": ("id,input,passed\na,See {{city}},1\nb,See {{city}},1\n", 2),
    "context column": ("id,question,context,passed\na,Who?,,1\nb,Who?,Bo did,1\n", 2),
    "label for an input": ("id,name,passed\n1,dates,1\n2,dates,1\n3,units,1\n", 3),
    "copies": ("id,input,passed\na,Sum it,1\nb,Sum it,1\n", 1),
    "a count of files": ("id,input,files,passed\na,Sum it,2,1\nb,Sum it,3,1\n", 1),
}


@pytest.mark.parametrize("kind", TASKS)
def test_different_tasks_stay_apart_and_copies_do_not(tmp_path, kind):
    content, tasks = TASKS[kind]
    assert len({(case.input, case.files) for case in cases_of(tmp_path, content)}) == tasks
