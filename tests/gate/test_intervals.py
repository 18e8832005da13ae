"""Intervals are printed as their method gives them, beside the test's one-sided bound."""

import csv
import html
import json

import pytest

from skillratchet.base import version
from skillratchet.stats.mcnemar import tango_interval
from tests.support import cli, cli_text, reference_data, write_rows

NARROW_WIN = (9, 3, 10, 10)
INTERVAL = "+18.8 points (95% interval -2.7 to +39.0)"
BOUND = "The test is one-sided: with 95% confidence, the change is at least +1.0 points."


def compared(lab, counts, *flags):
    return cli("compare", *lab.results(counts)[1::2], *flags)


def as_text(*arguments):
    return " ".join(cli_text(*arguments, "--format", "text")[1].split())


def reports(lab):
    for suffix in (".md", ".html"):
        lab.do("report", "--output", output := lab.path(suffix))
        yield html.unescape(output.read_text())


def exported(lab):
    cli("export", "decisions", lab.workspace, "--output", output := lab.path(".csv"))
    return list(csv.DictReader(output.read_text(encoding="utf-8-sig").splitlines()))


def test_a_narrow_win_keeps_tangos_interval(lab):
    result = compared(lab, NARROW_WIN)
    assert result["verdict"] == "better"
    assert result["statistics"]["interval"] == pytest.approx((-0.027, 0.390), abs=5e-4)
    text = as_text("compare", *lab.results(NARROW_WIN)[1::2])
    assert INTERVAL in text
    assert BOUND in text


def test_a_narrow_loss_is_its_mirror_image(lab):
    text = as_text("compare", *lab.results((3, 9, 10, 10))[1::2])
    assert "95% interval -39.0 to +2.7" in text
    assert "the change is at most -1.0 points" in text


def test_compare_gives_the_published_intervals(lab):
    published = json.loads(reference_data("reference-values/paired-binary.json").read_text())
    rows = [row for row in published["paired"] if row["method"] == "tango_score"]
    assert rows
    for row in rows:
        counts = [row["table"][cell] for cell in ("n12", "n21", "n11", "n22")]
        assert compared(lab, counts)["statistics"]["interval"] == pytest.approx(
            [row["recomputed"]["lower"], row["recomputed"]["upper"]], rel=1e-7
        )


def test_the_bound_is_at_the_level_of_the_test(lab):
    bounds = compared(lab, NARROW_WIN, "--alpha", 0.01)["statistics"]["bounds"]
    assert bounds["confidence"] == 0.99
    assert (bounds["at_least"], bounds["at_most"]) == pytest.approx(tango_interval(9, 3, 32, 0.98))
    assert "bounds" not in compared(lab, NARROW_WIN, "--test", "none")["statistics"]


def test_a_bound_claims_no_gain_that_the_test_did_not_show(lab):
    text = as_text("compare", *lab.results((3, 0, 10, 10))[1::2])
    assert "at least" not in text
    assert "it is approximate, and the test's p-value of 0.0625 decides" in text


def test_every_view_of_a_decision_gives_both(lab):
    lab.init()
    said = [lab.attempt(NARROW_WIN)["summary"], *reports(lab)]
    final = lab.do("finalize", "--output", lab.path(), *lab.final_report(NARROW_WIN))
    said += [final["summary"], as_text(*lab.args("ledger")), *reports(lab)]
    for text in said:
        assert INTERVAL in text
        assert BOUND in text
    for row in exported(lab):
        assert float(row["interval_low"]) < 0 < float(row["bound_at_least"])
    assert lab.do("audit")["intact"]


def test_an_interval_that_rules_2_cut_is_not_called_95_percent(lab, monkeypatch):
    with monkeypatch.context() as released:
        released.setattr(version, "RULES_VERSION", 2)
        lab.init()
        assert lab.attempt(NARROW_WIN)["statistics"]["interval"][0] == 0
    assert lab.do("audit")["intact"]
    for text in reports(lab):
        assert "+0.0 to +39.0, which rules 2 cut at zero" in text
        assert "95% interval +0.0" not in text
    assert exported(lab)[0]["interval_clipped"].lower() == "true"


def test_a_few_scores_that_did_not_move_rule_out_no_loss(lab):
    rows = [{"case_id": n, "passed": 1, "score": 0.5} for n in range(5)]
    files = [write_rows(lab.path(".csv"), rows) for _ in range(2)]
    assert cli("compare", *files, "--metric", "score")["statistics"]["bounds"]["at_least"] < -0.3
