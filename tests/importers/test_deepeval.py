"""DeepEval's test runs."""

import pytest

from skillratchet.contracts.runs import Selection
from skillratchet.importers.detection import read_results
from tests.support import cli, codes, refused, write


def metric(name="Tone", score=0.8, **more):
    return {"name": name, "threshold": 0.5, "score": score, "success": score >= 0.5, **more}


def case(text="q", *metrics, **more):
    metrics = metrics or (metric(),)
    success = all(m["success"] for m in metrics if not m.get("flaky"))
    return {"name": "test_it", "input": text, "success": success, "metricsData": metrics, **more}


def run_of(*cases, conversations=()):
    return {"testCases": cases, "conversationalTestCases": conversations}


def trial(tmp_path, only, **selection):
    path = write(tmp_path / "r", run_of(only))
    return read_results(path, None, Selection(**selection)).run.cases[0].trials[1]


@pytest.mark.parametrize("name", ["test_it", "test_case_{}"])
def test_cases_pair_on_their_inputs(tmp_path, name):
    def side(texts, passing):
        cases = (
            case(t, metric(score=t in passing), name=name.format(n)) for n, t in enumerate(texts)
        )
        return run_of(*cases)

    parent = write(tmp_path / "p", {"testRunData": side("abc", "a")})
    outcomes = cli("compare", parent, write(tmp_path / "c", side("cab", "ab")))["paired_outcomes"]
    assert list(outcomes.values()) == [1, 0, 1, 1]


BROKEN = metric(score=0, error="503")


@pytest.mark.parametrize(
    ("only", "selection", "passed"),
    [
        (case("q", BROKEN), {}, None),
        (case("q", metric("Facts"), {**BROKEN, "flaky": True}), {}, True),
        (case("q", trace={"llmSpans": [{"metricsData": [BROKEN]}]}), {}, None),
        (case("q", success=None), {}, None),
        (case("q", metric("Facts"), BROKEN), {"scorer": "Facts"}, True),
        (case("q", metric("Facts"), metric(score=0.1)), {}, False),
        (case("q"), {"pass_at": 0.9}, False),
    ],
)
def test_verdicts(tmp_path, only, selection, passed):
    assert trial(tmp_path, only, **selection).passed is passed


def test_scores_and_the_agents_own_usage(tmp_path):
    usage = {"tokenCost": 2, "completionTime": 1.5, "inputTokenCount": 7, "outputTokenCount": 3}
    used = {"cost": 2, "duration_ms": 1500, "tokens": 10}
    found = trial(tmp_path, case(evaluationCost=9, **usage)).values
    assert found == {"tone": 0.8, "score": 0.8, **used}
    assert trial(tmp_path, case("q", BROKEN, **usage)).values == used


def test_conversations_and_images_pair(tmp_path):
    def side(key):
        turns = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": key}]
        image = case(f"[DEEPEVAL:IMAGE:{key}]", imagesMapping={key: {"url": "cat.png"}})
        return write(tmp_path / key, run_of(image, conversations=[case(None, turns=turns)]))

    assert cli("compare", side("f00d"), side("beef"))["valid_pairs"] == 2


@pytest.mark.parametrize(
    ("change", "code"),
    [({"threshold": 0.1}, "grading_changed"), ({"evaluationModel": "other"}, "identity_differs")],
)
def test_another_threshold_or_judge_shows(tmp_path, change, code):
    candidate = write(tmp_path / "c", run_of(case("q", metric(**change))))
    assert code in codes(cli("compare", write(tmp_path / "p", run_of(case())), candidate))


def test_a_link_is_no_run(tmp_path):
    path = write(tmp_path / "r", {"testRunLink": "elsewhere"})
    assert "only a link" in refused("invalid_report", "compare", path, path)
