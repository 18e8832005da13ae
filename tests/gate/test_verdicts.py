"""Verdicts and their sentences, in the ordinary situations that are easy to get wrong."""

import html
import re

import pytest

from tests.support import GAIN, cli, codes, write_rows


def table(lab, rows, prefix="v"):
    return write_rows(
        lab.path(".csv"),
        [{"case_id": f"{prefix}{n}", "passed": 1, **row} for n, row in enumerate(rows)],
    )


def column(lab, name, values, prefix="v"):
    return table(lab, [{name: value} for value in values], prefix)


def sides(parent, candidate):
    return "--parent-results", parent, "--candidate-results", candidate


def finish(lab, *evidence):
    """The final test's result, once the reports are seen to say the same."""
    result = lab.do("finalize", "--output", lab.path(), *evidence)
    words = result["in_words"]
    assert result["summary"] == f"{words['opening']} {words['plain']} {words['figures']}"
    size = re.search(r"a change of (\S+)", words["figures"])[1]
    for suffix in (".md", ".html"):
        lab.do("report", "--output", output := lab.path(suffix))
        text = html.unescape(output.read_text())
        assert all(part in text for part in (words["opening"], words["plain"], size))
    assert result["summary"] in lab.do("ledger")["entries"][-1]["summary"]
    assert lab.do("audit")["intact"]
    return result


@pytest.mark.parametrize("trials", [(1, 1), (5, 5), (4, 5), (5, 1)])
def test_repeats_of_the_same_results_give_the_same_p_value(lab, trials):
    files = [
        write_rows(
            lab.path(".csv"),
            [
                {"case_id": n, "trial": t, "passed": int(n in passing)}
                for n in range(60)
                for t in range(times)
            ],
        )
        for passing, times in zip((range(30), range(4, 37)), trials, strict=True)
    ]
    result = cli("compare", *files)
    assert (result["verdict"], result["statistics"]["p_value"]) == ("inconclusive", 0.19384765625)


def test_scores_that_all_fall_are_worse(lab):
    high, low = (column(lab, "score", [start + n / 200 for n in range(20)]) for start in (0.7, 0.6))
    fell, rose = (
        cli("compare", *files, "--metric", "score") for files in ((high, low), (low, high))
    )
    assert (fell["verdict"], rose["verdict"]) == ("worse", "better")
    assert fell["statistics"]["bounds"]["at_most"] < 0 < rose["statistics"]["bounds"]["at_least"]
    assert "worse by 0.1 in score" in fell["summary"]


def test_a_median_is_judged_as_a_median(lab):
    before, after = (
        column(lab, "tokens", [a] * 40 + [b] * 20) for a, b in ((100, 1000), (120, 500))
    )
    result = cli("compare", before, after, "--metric", "median_tokens", "--direction", "minimize")
    assert (result["verdict"], result["statistics"]["difference"]) == ("worse", 20)
    assert "median_tokens rose from 100 to 120" in result["summary"]


def test_too_few_cases_give_a_median_no_interval(lab):
    before, after = (column(lab, "tokens", [n, 2 * n, 3 * n]) for n in (100, 50))
    result = cli("compare", before, after, "--metric", "median_tokens", "--direction", "minimize")
    assert (result["verdict"], result["statistics"]["interval"]) == ("inconclusive", None)
    assert codes(result) == ["no_interval"]


def test_one_input_under_ten_ids_is_one_case(lab):
    before, after = (
        table(lab, [{"input": f"Question {n // 10}", "passed": int(n < k)} for n in range(40)])
        for k in (0, 10)
    )
    result = cli("compare", before, after)
    assert (result["verdict"], result["statistics"]["units"]) == ("inconclusive", 4)
    assert "identical_inputs" in codes(result)
    assert "identical_inputs" in codes(lab.init("--baseline-results", before))


def test_a_dominant_family_widens_the_interval(lab):
    before, after = (
        table(lab, [{"family": f"f{max(0, n - 29)}", "passed": int(n < k)} for n in range(60)])
        for k in (0, 30)
    )
    result = cli("compare", before, after)
    assert result["statistics"]["interval"][0] <= 0
    assert "dominant_family" in codes(result)


def test_totals_of_repeats_are_tested_as_the_cases_behind_them(lab):
    lab.init_with_results()
    result = lab.attempt((35, 20, 230, 215))
    assert (result["statistics"]["units"], result["statistics"]["p_value"]) == (100, 0.19384765625)
    assert "repeats_unknown" in codes(result)
    assert lab.do("audit")["intact"]


def test_gaps_never_show_harm(lab):
    lab.init_with_results(max_infrastructure_failures=10)
    lab.attempt_with_results()
    rows = [{"passed": n % 2} for n in range(40)]
    broken = table(lab, [{"passed": "", "error": "outage"}] * 10 + rows[10:], "t")
    result = finish(lab, *sides(table(lab, rows, "t"), broken))
    assert (result["outcome"], result["gain"]) == ("inconclusive", -0.125)
    assert result["statistics"]["interval"][1] > 0.125


@pytest.mark.parametrize(
    ("metric", "values", "words"),
    [
        (
            "total_cost",
            (2, 1),
            ["-$60 (95% interval -$63.61 to -$49.17)", "at most -$54.82", "fell from $120 to $60"],
        ),
        ("median_tokens", (1000, 600), ["-400", "median_tokens fell from 1,000 to 600"]),
    ],
)
def test_a_saving_is_stated_as_a_fall(lab, metric, values, words):
    def files(prefix):
        return [column(lab, metric.partition("_")[2], [value] * 60, prefix) for value in values]

    lab.init("--baseline-results", files("v")[0], primary_metric=metric, direction="minimize")
    lab.decide(lab.stage(), *sides(*files("v")))
    assert lab.do("status")["candidates"][0]["change"] == f"{words[0].split()[0]} in {metric}"
    summary = finish(lab, *sides(*files("t")))["summary"]
    assert all(part in summary for part in [*words, "lower is better"])


@pytest.mark.parametrize(
    ("counts", "outcome"), [((14, 0, 50, 36), "inconclusive"), ((0, 2, 64, 34), "harm")]
)
def test_a_missed_floor_is_harm_only_if_the_edit_lowered_the_score(lab, counts, outcome):
    lab.init(hard_constraints=[{"metric": "task_success_rate", "op": ">=", "value": 0.65}])
    lab.attempt()
    result = finish(lab, *lab.final_report(counts))
    assert (result["passed"], result["outcome"]) == (False, outcome)
    assert "the pass rate is 64.0%, and had to be at least 65.0%" in result["summary"]
    assert "harm" not in result["summary"]


def test_a_tie_breaker_win_says_so(lab):
    lab.init(tie_breaker={"metric": "package_bytes", "margin": 0.05})
    lab.attempt((1, 1, 200, 198), files={"references/notes.md": "."})
    summary = finish(lab, *lab.final_report((0, 8, 192, 200)))["summary"]
    assert summary.index("tie-breaker: package_bytes fell") < summary.index("-2.0 points")


def test_every_imported_call_is_counted(lab):
    baseline, candidate = lab.results(extra=lambda side, n: {"cost": 0.5})[1::2]
    lab.init("--baseline-results", baseline)
    lab.decide(lab.stage(), *sides(baseline, candidate))
    finish(lab, *lab.results(GAIN, "t", lambda side, n: {"cost": 0.5}))
    assert (lab.state()["calls"], lab.state()["cost"]) == (400, 200)
    lab.do("report", "--output", output := lab.path(".md"))
    assert "$200.00 for 400 calls" in output.read_text()


def test_a_metric_whose_name_is_markup_stays_out_of_sentences(lab):
    name = "[x](y)"
    lab.init("--baseline-report", lab.baseline_report(metrics={name: 1}), primary_metric=name)
    summary = lab.attempt(parent_metrics={name: 1}, candidate_metrics={name: 2})["summary"]
    assert "the metric rose from 1 to 2" in summary
    assert name not in summary
