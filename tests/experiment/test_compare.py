import pytest

from tests.support import GAIN, HARM, NOISE, cli, cli_text, codes, refused, write, write_rows


@pytest.mark.parametrize(
    ("counts", "verdict", "sentence"),
    [
        (GAIN, "better", "Fixed 20 cases but broke 2. The candidate is better by 18 points"),
        (NOISE, "inconclusive", "chance alone could explain that"),
        (HARM, "worse", "The candidate is worse by 18 points"),
        ((0, 0, 5, 5), "inconclusive", "the same"),
    ],
)
def test_the_verdict_in_a_sentence(lab, counts, verdict, sentence):
    result = cli("compare", *lab.results(counts)[1::2])
    assert (result["verdict"], tuple(result["paired_outcomes"].values())) == (verdict, counts)
    assert sentence in result["summary"]


def test_the_view_has_the_table_cases_and_families(lab):
    files = lab.results(extra=lambda side, n: {"family": "dates" if n < 19 else f"f{n % 9}"})[1::2]
    _, text, _ = cli_text("compare", *files, "--format", "text")
    for part in (
        "Fixed 20 cases but broke 2.",
        "48 cases passed both times, and 30 failed both times",
        "+18.0 points (95% interval",
        "sign-flip",
        "v020, v021",
        "dates",
    ):
        assert part in text
    assert "The gain rests on one family: dates" in text


def test_an_even_gain_raises_no_family_warning(lab):
    result = cli("compare", *lab.results(extra=lambda side, n: {"family": n % 20})[1::2])
    assert (result["warnings"], len(result["families"])) == ([], 20)


def trials(path, numbers, passed):
    rows = [{"case_id": c, "trial": t, "passed": passed} for c in "abc" for t in numbers(c)]
    return write_rows(path, rows)


def test_unequal_trials_keep_the_case_as_the_unit(tmp_path):
    parent, candidate = (
        trials(tmp_path / "p", lambda c: [1, 2, 3], 0),
        trials(tmp_path / "c", lambda c: [1], 1),
    )
    result = cli("compare", parent, candidate, "--test", "exact")
    assert (result["valid_pairs"], result["missing_pairs"], codes(result)) == (3, 0, [])
    assert result["statistics"]["p_value"] == pytest.approx(1 / 2**3)


def test_a_rerun_of_chosen_cases_is_a_missing_pair(tmp_path):
    candidate = trials(tmp_path / "c", lambda c: [1, 2] if c == "a" else [1], 1)
    assert cli("compare", trials(tmp_path / "p", lambda c: [1], 0), candidate)["missing_pairs"] == 1


def test_trials_numbered_differently_pair_in_order(tmp_path):
    result = cli(
        "compare",
        trials(tmp_path / "p", lambda c: [0, 1], 0),
        trials(tmp_path / "c", lambda c: [1, 2], 1),
    )
    assert (result["valid_pairs"], result["missing_pairs"]) == (6, 0)


def test_a_metric_to_minimize(lab):
    files = lab.results(extra=lambda side, n: {"tokens": 100 + n - 7 * side})[1::2]
    result = cli("compare", *files, "--metric", "tokens", "--direction", "minimize")
    assert (result["verdict"], result["statistics"]["difference"]) == ("better", -7)
    assert "median_tokens" in refused("missing_metric", "compare", *files, "--metric", "cost")


def test_nothing_in_common(tmp_path):
    files = [write(tmp_path / name, f"id,passed\n{name},1\n") for name in ("one", "two")]
    assert "the parent has one and the candidate has two" in refused(
        "insufficient_pairs", "compare", *files
    )
