"""Evidence that is about something else, or contradicts itself, is refused and changes nothing."""

import pytest

from tests.support import EVALUATORS, GAIN, IDENTITY, NOISE, codes, verdicts, write

FIRST = "--candidate-id", "c0001"


@pytest.mark.parametrize(
    ("changes", "code", "cause"),
    [
        ({"split": "test"}, "wrong_report_split", "test"),
        ({"report_type": "baseline"}, "invalid_report", "paired"),
        ({"candidate_fingerprint": "0" * 64}, "candidate_fingerprint_mismatch", "000"),
        ({"parent_fingerprint": "0" * 64}, "parent_fingerprint_mismatch", "000"),
        *(({key: "other"}, "evaluation_identity_mismatch", key) for key in IDENTITY),
        ({"model_fingerprint": " "}, "invalid_report", "model_fingerprint"),
        ({"valid_pairs": 99}, "inconsistent_report", "sum to 100"),
        ({"valid_pairs": "100"}, "invalid_report", "valid_pairs"),
        ({"infrastructure_failures": False}, "invalid_report", "infrastructure_failures"),
        ({"candidate_metrics": {"task_success_rate": 0.69}}, "inconsistent_report", "0.68"),
        (
            {"candidate_metrics": {"regression_rate": 0.001}},
            "inconsistent_report",
            "regression_rate",
        ),
        ({"parent_metrics": {"task_success_rate": 0.68}}, "inconsistent_report", "swapped"),
        ({"candidate_metrics": {"x": float("nan")}}, "invalid_json", "NaN"),
        ({"candidate_metrics": {"x": True}}, "invalid_report", "candidate_metrics.x"),
        ({"paired_outcomes": {"repairs": -1}}, "invalid_report", "repairs"),
        ({"counts": (0, 0, 0, 0)}, "insufficient_pairs", "0 valid pairs"),
        ({"counts": (5, 0, 2, 2)}, "insufficient_pairs", "needs 10"),
    ],
)
def test_a_bad_report(started, changes, code, cause):
    staged = started.stage()
    assert cause in started.refused(code, "decide", *FIRST, *started.report(staged, **changes))
    assert started.decide(staged, *started.report(staged))["accepted"]


def test_swapped_fingerprints(started):
    staged = started.stage()
    swapped = {
        "candidate_fingerprint": staged["parent_fingerprint"],
        "parent_fingerprint": staged["candidate_fingerprint"],
    }
    assert "swapped" in started.refused(
        "candidate_fingerprint_mismatch", "decide", *FIRST, *started.report(swapped)
    )


def test_a_stated_value_may_be_rounded_but_never_decides(lab):
    lab.init(min_delta=0.19)
    staged = lab.stage()
    flag, path = lab.report(staged, candidate_metrics={"task_success_rate": 0.7})
    text = path.read_text()
    lab.refused(
        "inconsistent_report", "decide", *FIRST, flag, write(path, text.replace("0.7}", "0.70}"))
    )
    result = lab.decide(staged, flag, write(path, text))
    assert (result["gain"], result["accepted"]) == (0.18, False)


def test_a_missing_metric(lab):
    started = lab.init(hard_constraints=[{"metric": "collision_rate", "op": "==", "value": 0}])
    assert codes(started) == ["missing_metric"]
    staged = lab.stage()
    assert "collision_rate" in lab.refused("missing_metric", "decide", *FIRST, *lab.report(staged))
    result = lab.decide(staged, *lab.results(extra=lambda side, n: {"collision": n == 0}))
    assert (result["candidate_metrics"]["collision_rate"], result["accepted"]) == (0.01, False)


def test_observations_in_a_report_are_checked_and_used(started):
    rows = [
        {
            "case_id": n,
            "family": f"f{n // 10}",
            "parent_passed": old,
            "candidate": {"passed": bool(new), "tokens": 5},
        }
        for n, (old, new) in enumerate(verdicts(GAIN))
    ]
    staged = started.stage()
    started.refused(
        "inconsistent_report", "decide", *FIRST, *started.report(staged, observations=rows[1:])
    )
    wrong = started.report(staged, observations=rows, candidate_metrics={"median_tokens": 4})
    started.refused("inconsistent_report", "decide", *FIRST, *wrong)
    result = started.decide(staged, *started.report(staged, observations=rows))
    assert (result["statistics"]["units"], result["accepted"]) == (10, False)
    assert started.do("audit")["intact"]


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"skill_fingerprint": "0" * 64}, "skill_fingerprint_mismatch"),
        ({"split": "train"}, "wrong_report_split"),
        ({"valid_pairs": 0}, "insufficient_pairs"),
        ({"infrastructure_failures": 1}, "infrastructure_failures"),
        ({"metrics": {}}, "missing_metric"),
        ({"metrics": {"task_success_rate": 50}}, "invalid_report"),
    ],
)
def test_a_bad_baseline_report(lab, changes, code):
    lab.refused(code, "init", *lab.init_flags("--baseline-report", lab.baseline_report(**changes)))
    assert not lab.workspace.exists()


def test_where_a_workspace_may_go(started):
    started.refused("workspace_exists", "init", *started.init_flags())
    started.neighbour("helper/ws").refused("overlapping_roots", "init", *started.init_flags())
    write(started.root / "mine/objects/notes.txt", "mine")
    started.neighbour("mine").refused("workspace_exists", "init", *started.init_flags())
    started.neighbour("mine").refused("invalid_workspace", "stage", *started.stage_flags())
    (started.root / "empty").mkdir()
    assert started.neighbour("empty").init()["event"] == "initialized"


def test_an_outage_is_logged_and_is_no_rejection(lab):
    lab.init_with_results()
    staged = lab.stage()
    outage = lab.results(extra=lambda side, n: {"passed": ""} if (side, n) == (1, 7) else {})
    error = lab.decide(staged, *outage, status=2)["error"]
    assert error["code"] == "infrastructure_failures"
    assert "v007" in error["message"]
    assert lab.state()["consecutive_rejections"] == 0
    assert lab.do("ledger")["entries"][-1]["event"] == "attempt_refused"
    assert codes(lab.decide(staged, *lab.results())) == ["after_refused_attempts"]
    assert lab.do("audit")["intact"]


def test_the_case_set_is_frozen(lab):
    lab.init_with_results()
    staged = lab.stage()
    for counts, cause in (((20, 0, 48, 30), "v098, v099"), ((21, 2, 48, 30), "v100")):
        assert cause in lab.refused(
            "evaluation_identity_mismatch", "decide", *FIRST, *lab.results(counts)
        )
    one_short = *lab.results()[:2], *lab.results((20, 2, 48, 29))[2:]
    assert lab.decide(staged, *one_short, status=2)["error"]["code"] == "infrastructure_failures"


def test_results_speak_for_one_version_only(lab):
    _, baseline, _, better = flags = lab.results()
    lab.init("--baseline-results", baseline)
    staged = lab.stage()
    swapped = "--parent-results", better, "--candidate-results", baseline
    assert "swapped" in lab.refused("candidate_fingerprint_mismatch", "decide", *FIRST, *swapped)
    assert lab.decide(staged, *flags)["accepted"]
    second = "--candidate-id", lab.stage()["candidate_id"]
    outdated = *flags[:2], *lab.results()[2:]
    assert "the baseline" in lab.refused(
        "parent_fingerprint_mismatch", "decide", *second, *outdated
    )
    lab.do("decide", *second, *(noisy := lab.results(NOISE)))
    third = "--candidate-id", lab.stage()["candidate_id"]
    header, *rows = noisy[3].read_text().splitlines()
    resaved = (
        *noisy[:3],
        write(lab.path(".csv"), "\n".join([header, *reversed(rows)]).replace(",", ";")),
    )
    assert "c0002" in lab.refused("candidate_fingerprint_mismatch", "decide", *third, *resaved)
    assert codes(lab.do("decide", *third, *resaved, "--same-results", "Deterministic")) == [
        "same_results"
    ]
    assert lab.do("audit")["intact"]


def test_results_may_name_their_skill(lab):
    lab.init_with_results()
    staged = lab.stage()
    sides = staged["parent_fingerprint"], staged["candidate_fingerprint"]
    wrong = lab.results(extra=lambda side, n: {"skill_fingerprint": sides[1 - side]})
    assert "swapped" in lab.refused("candidate_fingerprint_mismatch", "decide", *FIRST, *wrong)
    assert lab.decide(
        staged, *lab.results(extra=lambda side, n: {"skill_fingerprint": sides[side]})
    )["accepted"]


@pytest.mark.parametrize(
    ("tool", "old", "new", "cause"),
    [
        ("inspect", '"scripted/demo"', '"scripted/larger"', "model"),
        ("inspect", '"includes"', '"match"', "rubric"),
        ("inspect", "2500 m", "25 m", "other inputs"),
        ("inspect", '"XIV"', '"xiv"', "expected answer"),
        ("promptfoo", '"scripted"', '"larger"', "model"),
        ("promptfoo", '"equals"', '"contains"', "rubric"),
        ("promptfoo", "2500 m", "25 m", "unit-km"),
    ],
)
def test_identity_is_derived_from_the_file(lab, tool, old, new, cause):
    parent, candidate = (EVALUATORS / tool / f"{side}.json" for side in ("parent", "candidate"))
    lab.init("--baseline-results", parent, max_infrastructure_failures=1)
    staged = lab.stage()
    changed = write(lab.path(".json"), candidate.read_text().replace(old, new))
    flags = "--parent-results", parent, "--candidate-results"
    assert cause in lab.refused("evaluation_identity_mismatch", "decide", *FIRST, *flags, changed)
    result = lab.decide(staged, *flags, candidate)
    assert (result["evidence"], result["paired_outcomes"]["repairs"]) == ("imported", 5)


def test_the_threshold_and_the_unit_are_frozen(lab):
    def scores(side, n):
        return {"score": n / 100, "family": n // 2}

    lab.init("--baseline-results", lab.results(extra=scores)[1], "--pass-at", "0.5")
    lab.stage()
    flags = *FIRST, *lab.results(extra=scores)
    lab.refused("evaluation_identity_mismatch", "decide", *flags, "--pass-at", "0.4")
    lab.refused("objective_drift", "decide", *flags, "--pass-at", "0.5", "--unit", "case")


def test_a_parent_far_from_its_own_record_is_flagged(lab):
    lab.init_with_results()
    assert codes(lab.attempt_with_results((40, 0, 4, 56))) == ["parent_drift"]
