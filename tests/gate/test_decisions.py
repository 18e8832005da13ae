import pytest

from tests.support import GAIN, HARM, NOISE, SKILL, codes, tree, write_rows


def failed(result):
    return [c["name"] for c in result["checks"] if c["decisive"] and not c["passed"]]


def test_a_real_gain_is_promoted(started):
    baseline = tree(started.workspace / "snapshots/baseline")
    result = started.attempt(line="Be kind.")
    assert (result["event"], result["best_candidate_id"], result["reasons"]) == (
        "candidate_accepted",
        "c0001",
        [],
    )
    assert result["statistics"]["difference"] == 0.18
    assert result["statistics"]["p_value"] == pytest.approx((1 + 22 + 231 / 2) / 2**22)
    assert result["evidence"] == "declared"
    assert (started.workspace / "snapshots/best/SKILL.md").read_text() == SKILL + "Be kind.\n"
    assert tree(started.workspace / "snapshots/baseline") == baseline == tree(started.skill)


def test_an_uncertain_gain_says_how_many_cases_it_needs(started):
    staged = started.stage()
    result = started.decide(staged, *started.report(staged, NOISE), "--exit-code", status=3)
    assert failed(result) == ["significance"]
    assert "misses by 0.1009" in result["reasons"][0]
    assert result["cases_needed"] == 550
    assert "about 550 cases" in result["retry"][0]
    assert started.state()["best_candidate_id"] is None


@pytest.mark.parametrize(("min_delta", "accepted"), [(0.05, False), (0.0499, True)])
def test_the_gain_must_be_strictly_above_min_delta(lab, min_delta, accepted):
    lab.init(min_delta=min_delta, statistics={"test": "none"})
    result = lab.attempt((1, 0, 7, 12))
    assert result["accepted"] == accepted
    assert "untested_gain" in codes(result)


@pytest.mark.parametrize(
    ("objective", "accepted"),
    [
        ({}, True),
        ({"statistics": {"test": "exact"}}, False),
        ({"statistics": {"test": "asymptotic"}}, True),
        ({"statistics": {"alpha": 0.01}}, False),
        ({"statistics": {"alpha_scope": "experiment"}, "max_candidates": 2}, False),
    ],
)
def test_the_registered_test_decides(lab, objective, accepted):
    lab.init(**objective)
    assert lab.attempt((4, 0, 48, 48))["accepted"] == accepted


def test_every_check_is_reported_in_order_and_none_makes_up_for_another(lab):
    lab.init(
        hard_constraints=[{"metric": "regression_rate", "op": "<", "value": 0.02}],
        protected={"min_retention": 0.97},
        secondary_metrics=[
            {
                "metric": "median_tokens",
                "direction": "minimize",
                "max_relative_regression": 0.1,
                "max_absolute_regression": 5,
            },
            {"metric": "quality", "direction": "maximize", "max_relative_regression": 0.1},
        ],
    )
    result = lab.attempt(
        parent_metrics={"median_tokens": 100, "quality": 3},
        candidate_metrics={"median_tokens": 115, "quality": 2.6},
    )
    assert [c["kind"] for c in result["checks"]] == [
        "validity", "validity", "constraint", "primary", "uncertainty", "protected", "cost", "cost",
    ]  # fmt: skip
    assert failed(result) == [
        "hard_constraint:regression_rate",
        "min_retention",
        "secondary:quality",
    ]
    assert [(c["limit"], c["margin"]) for c in result["checks"][-2:]] == [(115, 0), (2.7, -0.1)]
    assert len(result["retry"]) == 3


def test_a_stated_metric_is_decided_on_thresholds_with_a_warning(lab):
    lab.init(
        "--baseline-report",
        lab.baseline_report(metrics={"loss": 0.35}),
        primary_metric="loss",
        direction="minimize",
        min_delta=0.05,
    )
    for loss, accepted in ((0.3, False), (0.29, True)):
        result = lab.attempt(NOISE, parent_metrics={"loss": 0.35}, candidate_metrics={"loss": loss})
        assert (result["accepted"], codes(result)) == (accepted, ["untested_gain"])
        assert result["statistics"]["p_value"] is None


def test_scores_are_tested_per_case(lab):
    def scores(side, n):
        return {"score": round(0.3 + side * (0.1 if n % 5 else -0.1), 1)}

    lab.init("--baseline-results", lab.results(extra=scores)[1], primary_metric="score")
    result = lab.attempt_with_results(NOISE, extra=scores)
    assert result["accepted"]
    assert (result["gain"], result["statistics"]["method"]) == (0.06, "sign_flip")


def test_five_repeats_of_eight_cases_are_eight_units(lab):
    def run(mended):
        rows = [
            {"case_id": c, "trial": t, "passed": c < mended} for c in range(8) for t in range(5)
        ]
        return write_rows(lab.path(".csv"), rows)

    lab.init("--baseline-results", run(0))
    result = lab.decide(lab.stage(), "--parent-results", run(0), "--candidate-results", run(3))
    assert result["paired_outcomes"]["repairs"] == 15
    assert (result["statistics"]["cases"], result["statistics"]["p_value"]) == (8, 1 / 16)
    assert not result["accepted"]


@pytest.mark.parametrize(("unit", "accepted"), [(None, False), ("case", True)])
def test_families_are_units_even_if_later_files_drop_the_column(lab, unit, accepted):
    baseline = lab.results(extra=lambda side, n: {"family": f"f{n // 10}"})[1]
    lab.init("--baseline-results", baseline, statistics={"unit": unit})
    result = lab.attempt_with_results((10, 0, 45, 45))
    assert result["accepted"] == accepted
    assert "gain_in_one_family" in codes(result)
    assert result["statistics"]["units"] == (100 if accepted else 10)


@pytest.mark.parametrize(
    ("group", "broken"),
    [
        ({"tag": "safety", "max_regressions": 1}, ["protected_regressions:tag safety"]),
        ({"tag": "safety", "max_regressions": 2, "min_pass_rate": 0.8}, []),
        ({"family": "f20", "min_pass_rate": 0.5}, ["protected_pass_rate:family f20"]),
        ({"ids": ["v021", "v022"], "max_regressions": 0}, ["protected_regressions:ids v021, v022"]),
    ],
)
def test_protected_groups(lab, group, broken):
    baseline = lab.results(
        extra=lambda side, n: {"family": f"f{n}", "tags": "safety;x" * (20 <= n < 30)}
    )[1]
    lab.init("--baseline-results", baseline, protected={"groups": [group]})
    assert failed(lab.attempt_with_results()) == broken


def test_a_protected_group_is_never_skipped_silently(lab):
    protected = {"groups": [{"tag": "safety", "max_regressions": 0}]}
    lab.refused(
        "invalid_objective",
        "init",
        *lab.init_flags("--baseline-results", lab.results()[1], protected=protected),
    )
    lab.init(protected=protected)
    lab.refused("missing_metric", "decide", "--candidate-id", "c0001", *lab.report(lab.stage()))


SHORTER = {"SKILL.md": SKILL.replace("Answer in one short paragraph.\n", "")}


@pytest.mark.parametrize(
    ("counts", "files", "blocked_by"),
    [
        ((1, 1, 58, 40), SHORTER, None),
        ((9, 9, 50, 32), SHORTER, "non_inferiority"),
        ((1, 1, 58, 40), None, "tie_breaker:package_bytes"),
    ],
)
def test_a_tie_breaker_admits_a_harmless_deletion(lab, counts, files, blocked_by):
    lab.init(tie_breaker={"metric": "package_bytes", "min_absolute_gain": 10, "margin": 0.05})
    result = lab.attempt(counts, files=files)
    assert result["route"] == (None if blocked_by else "tie_breaker")
    assert failed(result) == (["min_delta", "significance", blocked_by] if blocked_by else [])
    if not blocked_by:
        final = lab.do("finalize", "--output", lab.path(), *lab.final_report(counts))
        assert (final["passed"], final["route"]) == (True, "tie_breaker")


@pytest.mark.parametrize(("worse", "accepted"), [(10, True), (45, False)])
def test_a_noisy_tie_breaker_needs_its_own_test(lab, worse, accepted):
    lab.init_with_results(
        tie_breaker={"metric": "median_tokens", "min_relative_gain": 0.1, "margin": 0.05}
    )
    result = lab.attempt_with_results(
        (0, 0, 60, 40), extra=lambda side, n: {"tokens": 100 + side * (20 if n < worse else -20)}
    )
    assert result["accepted"] == accepted
    assert ("tie_breaker_significance" in failed(result)) != accepted


def test_tolerated_gaps_count_against_the_candidate(lab):
    lab.init_with_results(max_infrastructure_failures=3)
    result = lab.attempt_with_results(
        (6, 0, 54, 40), extra=lambda side, n: {"error": "503" * (side == 1 and 10 <= n < 13)}
    )
    assert (result["valid_pairs"], result["charged_pairs"], result["gain"]) == (97, 3, 0.03)
    assert result["paired_outcomes"]["regressions"] == 0
    assert not result["accepted"]


def test_gaps_in_a_summary_count_as_regressions(lab):
    lab.init(max_infrastructure_failures=2)
    assert lab.attempt(GAIN, infrastructure_failures=2)["gain"] == 16 / 102


def test_plateau_counts_rejections_in_a_row(lab):
    lab.init(plateau_limit=2)
    statuses = [lab.attempt(counts)["experiment_status"] for counts in (NOISE, GAIN, HARM, NOISE)]
    assert statuses == ["optimizing", "optimizing", "optimizing", "plateau"]
    assert "finalize" in lab.refused("experiment_not_open", "stage", *lab.stage_flags())
    final = lab.do("finalize", "--output", lab.path(), *lab.final_report())
    assert (final["candidates_tried"], final["stop_reason"]) == (4, "plateau")


@pytest.mark.parametrize(
    ("rule", "stops", "allows"),
    [
        ("max_candidates", 1, 2),
        ("max_calls", 200, 201),
        ("max_cost", 2, 2.01),
        ("max_family_share", 0.4, 0.5),
        ("max_growth_per_point", 1, 2),
    ],
)
def test_stop_rules(lab, rule, stops, allows):
    def extra(side, n):
        return {"cost": 0.01, "family": "big" if n < 9 else f"f{n}"}

    for each, limit, reason in ((lab, stops, rule), (lab.neighbour(), allows, None)):
        each.init_with_results(**{rule: limit})
        result = each.attempt_with_results(line="x" * 30, extra=extra)
        assert result["accepted"]
        assert (result["experiment_status"], result["stop_reason"]) == (
            "stopped" if reason else "optimizing",
            reason,
        )


def test_the_last_allowed_candidate_can_still_be_decided(lab):
    lab.init(max_candidates=1)
    staged = lab.stage()
    lab.refused("experiment_not_open", "stage", *lab.stage_flags())
    assert lab.decide(staged, *lab.report(staged))["accepted"]


@pytest.mark.parametrize(
    ("counts", "objective", "family", "cause"),
    [
        ((0, 0, 98, 2), {}, None, "no gain can be above"),
        ((0, 0, 17, 3), {}, None, "too little to repair"),
        ((0, 0, 4, 4), {}, None, "minimum_valid_pairs"),
        ((0, 0, 30, 30), {}, 3, "topics belong in `tags`"),
        ((0, 0, 30, 30), {"min_delta": 3}, None, "0.03 means 3 points"),
        (
            (0, 0, 30, 30),
            {"hard_constraints": [{"metric": "task_success_rate", "op": ">=", "value": 80}]},
            None,
            "between 0 and 1",
        ),
    ],
)
def test_init_says_when_the_objective_is_out_of_reach(lab, counts, objective, family, cause):
    baseline = lab.results(counts, extra=lambda side, n: {"family": family and n % family})[1]
    [warning] = lab.init("--baseline-results", baseline, **objective)["warnings"]
    assert warning["code"] == "objective_unreachable"
    assert cause in warning["message"]
