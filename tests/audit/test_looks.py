"""A look at validation cases is recorded and disclosed, and none is ever had at the test's."""

import errno
import json
import shutil

import pytest

from skillratchet import Experiment, Listener, Options, Refusal
from skillratchet.workspace import disk
from tests.nights import cases
from tests.support import cli, cli_text, codes, refused

SHOWN = "validation_cases_shown"
GOOD = "Know topic2 and topic3."
SMALL = [row for row in cases() if row["id"].split("-")[1] in "0234"]


@pytest.fixture
def measured(make_world):
    world = make_world(rows=SMALL).begin()
    world.do("evaluate")
    return world


def looks(world):
    return [e["data"]["cases"] for e in world.do("ledger", "--event", "cases_shown")["entries"]]


def disclosure(workspace):
    audit = cli("audit", "--workspace", workspace)
    assert audit["intact"], audit["findings"]
    return next((d for d in audit["disclosures"] if d["code"] == SHOWN), None)


def test_validation_cases_are_shown_only_on_purpose(measured):
    result = measured.do("show")
    assert (result["cases"], looks(measured), disclosure(measured.workspace)) == ([], [], None)
    assert "--split validation" in result["next_step"]
    result = measured.do("show", "--case", "held-2-0")
    assert (codes(result), looks(measured)) == (["look_recorded"], [["held-2-0"]])
    assert result["head"] == measured.do("status")["head"]
    failing = measured.do("show", "--split", "validation", "--failures")["cases"]
    measured.do("show", "--case", "held-2-0")
    assert looks(measured) == [["held-2-0"], sorted(case["id"] for case in failing)]
    assert "15 validation cases" in disclosure(measured.workspace)["message"]


def test_with_no_train_case_the_default_is_validation(make_world):
    world = make_world(rows=[row for row in SMALL if row["split"] == "validation"][:6]).begin()
    world.do("evaluate")
    assert (len(world.do("show")["cases"]), len(looks(world)[0])) == (6, 6)


def test_only_edits_staged_after_a_look_are_doubted(measured):
    measured.stage(GOOD)
    measured.do("show", "--case", "held-4-0")
    first = measured.do("decide", "--candidate-id", "c0001")
    assert (first["accepted"], SHOWN in codes(first)) == (True, False)
    assert disclosure(measured.workspace)["candidates"] == []
    measured.offer("a", "Know topic4.")
    night = measured.run()
    assert (night["accepted_candidates"], SHOWN in codes(night)) == (1, True)
    found = disclosure(measured.workspace)
    assert found["candidates"] == ["c0002"]
    for suffix in (".md", ".html"):
        measured.do("report", "--output", report := measured.path(suffix))
        assert "may be tuned to them" in report.read_text()


@pytest.mark.parametrize("version", ["c0001", "fingerprint", "baseline"])
def test_a_staged_candidates_results_cannot_be_seen_for_free(make_world, version):
    world = make_world(rows=SMALL).begin()
    staged = world.stage(GOOD)
    world.do("decide", "--candidate-id", "c0001", "--max-calls", 10, status=4)
    name = staged["candidate_fingerprint"] if version == "fingerprint" else version
    assert "candidate_measured" in codes(world.do("show", name, "--split", "validation"))
    assert codes(world.do("withdraw", "--candidate-id", "c0001")) == ["look_counted"]
    assert disclosure(world.workspace)


def test_a_look_during_a_night(make_world):
    world, seen = make_world(rows=SMALL).begin(), []
    world.offer("a", GOOD)

    class Looker(Listener):
        def progress(self, label, done, total, calls, cost):
            if (label, done) == ("c0001 validation", 3):
                seen.extend(Experiment(world.workspace).show("c0001", split="validation").cases)

    night = Experiment(world.workspace, options=Options(listener=Looker()))
    assert night.run(candidates=world.root / "ideas").accepted_candidates == 1
    assert [case.input.startswith("topic") for case in seen] == [True] * 3
    assert "3 validation cases" in disclosure(world.workspace)["message"]


def test_nothing_is_shown_if_the_look_cannot_be_recorded(measured, monkeypatch):
    measured.do("evaluate", "--split", "train")
    archive = shutil.make_archive(str(measured.root / "sent"), "zip", measured.workspace)
    assert len(cli("show", "--workspace", archive)["cases"]) == 4
    assert "Unpack" in refused("usage_error", "show", "--workspace", archive, "--case", "held-2-0")

    def read_only(*arguments):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(disk, "append", read_only)
    assert "Nothing was shown" in measured.refused("io_error", "show", "--split", "validation")
    assert len(measured.do("show")["cases"]) == 4


def test_sealed_cases_stay_sealed_and_a_successor_inherits_the_looks(make_world):
    world = make_world(rows=SMALL).begin()
    world.offer("a", GOOD)
    world.run()
    unknown = world.refused("usage_error", "show", "--case", "absent")
    assert world.refused("usage_error", "show", "--case", "final-2-0") == unknown
    head = world.do("finalize", "--output", world.path())["head"]
    assert world.refused("usage_error", "show", "--case", "final-2-0") == unknown
    assert "never shown" in world.refused("usage_error", "show", "--split", "test")
    with pytest.raises(Refusal):
        Experiment(world.workspace).show(split="test")
    assert world.do("show")["head"] == head
    assert codes(world.do("show", "--case", "held-4-0")) == ["look_recorded", "head_moved"]
    assert disclosure(world.workspace)

    renamed = [{**row, "id": f"new-{row['id']}"} for row in cases("fresh")]
    heir = make_world("heir", rows=renamed)
    heir.do("init", "--objective", heir.objective, "--from", world.workspace)
    heir.stage("Know topic4 and topic5.")
    assert SHOWN in codes(heir.do("decide", "--candidate-id", "c0002"))
    assert "1 validation case, here or in an earlier" in disclosure(heir.workspace)["message"]

    for version in ("baseline", "best"):
        for split in ("train", "validation"):
            for form in ("json", "text"):
                flags = version, "--split", split, "--format", form
                status, out, err = cli_text(*world.args("show", *flags))
                assert status == 0
                assert not any(mark in out + err for mark in ("final-", "finalword", "final test"))


def test_an_imported_final_test_is_not_shown(lab):
    lab.init_with_results()
    lab.stage()
    lab.do("decide", "--candidate-id", "c0001", *lab.results())
    lab.do("finalize", "--output", lab.path(), *lab.results(prefix="sealed"))
    result = lab.do("show")
    assert (len(result["cases"]), "sealed" in json.dumps(result)) == (100, False)
    lab.refused("usage_error", "show", "--case", "sealed000")


@pytest.mark.parametrize("case", ["held-4-0", "held-4-1"])
def test_the_final_verdict_warns_only_of_a_look_at_a_test_cases_family(make_world, case):
    related = ("held-4-0", "final-4-0")
    rows = [{**row, "family": "one" if row["id"] in related else row["id"]} for row in SMALL]
    world = make_world(rows=rows).begin()
    world.do("evaluate")
    world.do("show", "--case", case)
    world.offer("a", GOOD)
    world.run()
    assert (SHOWN in codes(world.do("finalize", "--output", world.path()))) == (case in related)
    assert disclosure(world.workspace)["candidates"] == ["c0001"]
