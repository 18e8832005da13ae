"""Every workspace that a release wrote opens whole, and reading it changes no byte."""

import json
import shutil

import pytest

from tests.support import CHECKOUT, cli, tree

ARCHIVES = sorted(CHECKOUT.glob("tests/fixtures/workspaces/*.zip"))


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.stem)
def test_workspaces_of_released_versions_open_whole(archive, tmp_path):
    shutil.unpack_archive(archive, tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_text())
    assert expected
    for name, was in expected.items():
        flags, before = ("--workspace", tmp_path / name), tree(tmp_path / name)
        assert cli("audit", *flags, "--expect-head", was["head"])["intact"]
        if was["state"].get("stop_reason") == "noise":  # which ends no search under rules 3
            was["state"] |= {"status": "optimizing", "stop_reason": None}
        assert was["state"].items() <= cli("status", *flags)["state"].items()
        assert cli("ledger", *flags)["entries"]
        written = cli("checkout", *flags, "--output", tmp_path / f"{name}-best")
        assert written["fingerprint"] == was["state"]["best_fingerprint"]
        assert tree(tmp_path / name) == before


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.stem)
@pytest.mark.parametrize("suffix", [".html", ".md"])
def test_workspaces_of_released_versions_have_a_report(archive, suffix, tmp_path):
    shutil.unpack_archive(archive, tmp_path)
    for name, was in json.loads((tmp_path / "expected.json").read_text()).items():
        report, before = tmp_path / f"{name}{suffix}", tree(tmp_path / name)
        cli("report", "--workspace", tmp_path / name, "--output", report, "--include-text")
        assert f"--expect-head {was['head']}" in report.read_text()
        assert tree(tmp_path / name) == before


def test_a_released_pool_keeps_its_edits_its_ablation_and_its_look(tmp_path):
    shutil.unpack_archive(CHECKOUT / "tests/fixtures/workspaces/rules-2-cf94b4a.zip", tmp_path)
    flags = ("--workspace", tmp_path / "pool")
    assert len(list(tmp_path.glob("pool/calls/*.jsonl"))) == 2
    states = [edit["state"] for edit in cli("status", *flags)["edits"]]
    assert states == ["testing", "rejected", "promoted", "promoted", "promoted"]
    events = {entry["event"]: entry["data"] for entry in cli("ledger", *flags)["entries"]}
    assert {events[name]["rules"] for name in ("round_fitted", "ablated", "finalized")} == {2}
    assert events["cases_shown"]["cases"] == ["order-24"]
    [case] = cli("show", *flags, "--case", "order-24")["cases"]
    assert case["expected"] == "shelf0"
    assert cli("audit", *flags)["intact"]
