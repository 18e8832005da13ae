"""Every claim that rests on cases that a model wrote gives their share."""

import pytest

from skillratchet.cases.provenance_notices import CODE, model_labelled_sentence
from tests.nights import cases
from tests.support import GAIN, cli, write


def said(result, key="warnings"):
    return [each["message"] for each in result[key] if each["code"] == CODE]


def sentence(written, total, *cases):
    return model_labelled_sentence(
        [["model-labelled"]] * written + [[]] * (total - written), *cases
    )


VALIDATION, TEST = sentence(20, 50, "validation cases"), sentence(40, 50, "test cases")


def tagged(side, number):
    return {"tags": "Model-Labelled" if number < 25 else "own"}


@pytest.mark.parametrize(
    ("written", "total", "start"),
    [(1, 900, "1 of 900 cases (1%) is "), (899, 900, "899 of 900 cases (99%) are "), (0, 9, "")],
)
def test_rounding_hides_no_case(written, total, start):
    assert sentence(written, total).partition("model-labelled")[0] == start


def test_a_night_and_its_final_test(make_world):
    first = {"train": 0, "validation": 2, "test": 4}
    rows = [
        {**row, "tags": ["model-labelled"] * (int(row["id"][-1]) < first[row["split"]])}
        for row in cases()
    ]
    world = make_world(rows=rows)
    assert said(world.do("init", *world.start)) == said(world.do("status")) == [VALIDATION, TEST]
    assert said(world.do("evaluate")) == said(world.do("evaluate", "--aa")) == [VALIDATION]
    assert said(world.do("evaluate", "--split", "train")) == []
    assert said(world.decide(world.stage("Know topic2, topic3 and topic4."))) == [VALIDATION]
    assert said(world.run()) == [VALIDATION]
    assert VALIDATION in world.do("report", "--output", world.path(".md"))["verdict"]
    assert said(world.do("finalize", "--dry-run")) == [TEST]
    assert said(world.do("finalize", "--output", world.path())) == [TEST]
    audit = world.do("audit")
    assert (audit["intact"], said(audit, "disclosures")) == (True, [VALIDATION, TEST])
    for suffix in (".md", ".html"):
        assert TEST in world.do("report", "--output", page := world.path(suffix))["verdict"]
        assert VALIDATION in page.read_text()


def test_tags_that_only_the_results_have(lab):
    lab.init()
    assert said(lab.do("status")) == []
    decided = lab.decide(lab.stage(), *lab.results(GAIN, extra=tagged))
    assert said(decided) == [sentence(25, 100, "validation cases")]
    final = lab.do("finalize", "--output", lab.path(), *lab.results(GAIN, "t", tagged))
    assert said(final) == [sentence(25, 100, "test cases")]


@pytest.mark.parametrize(("command", "flag"), [("compare", "--cases"), ("plan", "--manifest")])
def test_with_no_workspace(lab, command, flag):
    plain, marked = lab.results()[1::2], lab.results(extra=tagged)[1::2]
    known = write(lab.path(".json"), [{"id": f"v{n:03d}", **tagged(0, n)} for n in range(100)])
    share = [sentence(25, 100)]
    assert said(cli(command, *marked)) == said(cli(command, *plain, flag, known)) == share
    assert said(cli(command, *plain)) == []
