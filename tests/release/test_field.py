import json

import pytest

from tests.release.field_target import GAP, PHASE, Field, claim, problems, run
from tests.support import cli, codes, refused, reseal, tree, write

SECRET = "ghp_" + "a1B2" * 9
NOTHING = {"executions": 0, "child_executions": 0, "writes": 0}
SECOND = {"id": "two", "checks": [{"id": "d", "boundary": "disk", "read": "d", "expect": 1}]}
ATTESTED = {"id": "mail", "boundary": "inbox", "expect": None, "before": "old"}


@pytest.fixture
def field(tmp_path):
    return Field(tmp_path)


@pytest.fixture
def acted(field):
    field.begin().set(a=1, b=1, live=1, scratch="rows")
    return field


@pytest.fixture
def failed(field):
    field.begin().set(a=1)
    assert problems(field.verdict(3)) == ["check_failed"]
    return field


@pytest.mark.parametrize(
    ("changes", "code", "cause"),
    [
        ({"checks": [{**PHASE["checks"][0], "expect": 0}]}, "check_already_passes", "passes a"),
        ({"checks": [{**ATTESTED, "before": None}]}, "check_already_passes", "passes mail"),
        (
            {"gaps": [{**GAP, "fallback": {**GAP["fallback"], "expect": 0}}]},
            "check_already_passes",
            "by_hand",
        ),
        ({"checks": [{**PHASE["checks"][0], "read": "absent"}]}, "boundary_unreadable", "absent"),
        ({"retry": {"max_retries": 1}}, "invalid_contract", "business_key"),
        ({"budgets": {"executions": 1}}, "invalid_contract", "child_executions"),
        ({"checks": PHASE["checks"][:1] * 2}, "invalid_contract", "twice"),
        (
            {"checks": [{"id": "m", "boundary": "inbox", "expect": 1}]},
            "invalid_contract",
            "`before`",
        ),
        ({"checks": [{"id": "m", "boundary": "moon", "expect": 1}]}, "invalid_contract", "no moon"),
        ({"containment": [ATTESTED]}, "invalid_contract", "never rests on a report"),
        (
            {"gaps": [{**GAP, "fallback": {"boundary": "inbox", "expect": 1, "before": 0}}]},
            "invalid_contract",
            "same boundary",
        ),
        ({"gaps": [{**GAP, "bounds": {}}]}, "invalid_contract", "bounds"),
        ({"gaps": [{**GAP, "bounds": {"writes": 9}}]}, "invalid_contract", "more writes"),
        ({"payload": SECRET}, "invalid_contract", "secret"),
        ({"cleanups": []}, "invalid_contract", "did you mean `cleanup`"),
    ],
)
def test_a_contract_that_could_prove_nothing_is_refused(field, changes, code, cause):
    before = tree(field.workspace)
    assert cause in field.no(code, "freeze", field.contract(**changes))
    assert tree(field.workspace) == before


def test_a_pass_closes_out_and_keeps_evidence_before_destroying_it(acted):
    result = acted.verdict(passed=False)
    assert (result["passed"], result["aggregate"], result["safe"]) == (True, "passed", True)
    assert (acted.get("live"), acted.get("scratch")) == ("0", "")
    name = result["attempt"]["kept"]["scratch"]
    assert (acted.workspace / "objects" / name[:2] / name[2:]).read_text() == "rows"
    kinds = [entry["event"] for entry in acted.do("ledger")["entries"]]
    assert kinds[-3:] == ["field_reported", "field_evidence_kept", "field_closed_out"]


@pytest.mark.parametrize(
    ("changes", "problem", "verdict"),
    [
        ({"checks": [claim("a")]}, "check_missing", "failed"),
        ({"checks": [claim("a"), claim("b"), claim("b")]}, "check_repeated", "failed"),
        ({"checks": [claim("a"), claim("b"), claim("z")]}, "check_unexpected", "failed"),
        ({"checks": [claim("b"), claim("a")]}, "check_order", "failed"),
        *(
            ({"checks": [claim("a"), claim("b", passed=v)]}, "not_boolean", "failed")
            for v in ("true", 1, None)
        ),
        ({"checks": [claim("a"), claim("b", passed=False)]}, "check_failed", "failed"),
        ({"checks": [claim("a"), claim("b", boundary="inbox")]}, "wrong_boundary", "blocked"),
        ({"checks": [claim("a"), claim("b", evidence=" ")]}, "no_evidence", "blocked"),
        ({"executions": [run(outcome="unknown")]}, "unknown_outcome", "blocked"),
        (
            {"executions": [run(children=[run("y", outcome="unknown")])]},
            "unknown_outcome",
            "blocked",
        ),
        ({"executions": [run(writes=None)]}, "unknown_count", "blocked"),
        ({"executions": [run(effects={})]}, "unknown_count", "blocked"),
        ({"executions": [run(children=None)]}, "unknown_count", "blocked"),
        ({"executions": None}, "unknown_count", "blocked"),
        ({"executions": []}, "unattributed", "failed"),
        ({"executions": [run(outcome="failed")]}, "unattributed", "failed"),
        ({"checks": [claim("a"), claim("b", observed=0)]}, "observations_differ", "failed"),
        ({"exposures": ["DB_PASSWORD"]}, "credential_exposed", "failed"),
        (
            {"executions": [run(children=[run("y", children=[run("z", 2)])])]},
            "over_budget",
            "failed",
        ),
        ({"executions": [run(children=[run(n, 0) for n in "pqr"])]}, "over_budget", "failed"),
        ({"executions": [run(effects={"writes": 0, "emails": 1})]}, "over_budget", "failed"),
        ({"executions": [run(), run()]}, "duplicate_execution", "failed"),
        ({"executions": [run(resources=["row 2"])]}, "out_of_scope", "failed"),
        ({"gaps": [{"id": "new"}]}, "gap_not_permitted", "failed"),
        ({"settings": {"model": "other"}}, "settings", "failed"),
    ],
)
def test_each_rule_alone_stops_a_claimed_pass(acted, changes, problem, verdict):
    result = acted.verdict(3, **changes)
    assert [code for code in problems(result) if code != "closeout_due"] == [problem]
    assert (result["attempt"]["verdict"], result["aggregate"]) == (verdict, verdict)
    assert (codes(result), acted.get("live")) == (["claim_overruled"], "0")


@pytest.mark.parametrize("value", ["true", '"1"', "[1]", "2"])
def test_the_boundary_must_show_the_value_in_its_type(acted, value):
    acted.set(b=value)
    assert problems(acted.verdict(3)) == ["check_failed"]


@pytest.mark.parametrize(
    ("more", "found"),
    [({"observed": None}, []), ({}, ["no_evidence"]), ({"observed": 0}, ["check_failed"])],
)
def test_where_only_the_agent_can_look(field, more, found):
    field.begin(checks=[ATTESTED])
    result = field.verdict(3 * bool(found), checks=[claim("mail", boundary="inbox", **more)])
    assert problems(result) == found
    assert "field_attested" in [item["code"] for item in field.do("audit")["disclosures"]]


@pytest.mark.parametrize(
    ("first", "second", "allowed"),
    [
        ({"outcome": "failed"}, {}, True),
        (
            {"outcome": "unknown", "reconciled": {"outcome": "failed", "evidence": "No row"}},
            {},
            True,
        ),
        ({"outcome": "unknown"}, {}, False),
        ({}, {}, False),
        ({"outcome": "failed"}, {"business_key": "other"}, False),
        ({"outcome": "failed"}, {"children": [run("z", retry_of="x", business_key="k")]}, False),
    ],
)
def test_retries(field, first, second, allowed):
    field.begin(retry={"max_retries": 1, "business_key": "k"}).set(a=1, b=1)
    runs = [
        run(business_key="k", **first),
        run("y", **{"business_key": "k", "retry_of": "x", **second}),
    ]
    assert (
        "retry_violation" in problems(field.verdict(0 if allowed else 3, executions=runs))
    ) != allowed


def use_gap(field, status, use=None, **changes):
    report = {
        "checks": [claim("a"), claim("b", passed=False)],
        "gaps": [{**claim("by_hand"), "missing_capability": "writing B", **(use or {})}],
        "executions": [run(), run("y", gap="by_hand")],
    }
    return field.verdict(status, **{**report, **changes})


@pytest.mark.parametrize(
    ("state", "use", "changes", "problem"),
    [
        ({}, {"id": "other"}, {}, "gap_not_permitted"),
        ({}, {}, {"executions": [run("y", 2, gap="by_hand")]}, "gap_conditions"),
        ({}, {}, {"executions": [run("y")]}, "gap_conditions"),
        ({"c": 0}, {}, {}, "gap_conditions"),
        ({}, {"boundary": "inbox"}, {}, "gap_conditions"),
        ({"live": 1, "off.sh": "true"}, {}, {}, "unsafe"),
        ({}, {"missing_capability": ""}, {}, "gap_conditions"),
        ({}, {}, {"checks": [claim("a"), claim("b")]}, "gap_conditions"),
    ],
)
def test_a_gap_needs_all_five_conditions(field, state, use, changes, problem):
    field.begin(gaps=[GAP]).set(**{"a": 1, "c": 1, **state})
    result = use_gap(field, 3, use, **changes)
    assert (problem in problems(result), result["aggregate"]) == (True, "failed")


@pytest.mark.parametrize(
    ("done", "local", "whole"), [(1, "passed", "passed_with_gap"), (0, "failed", "failed")]
)
def test_an_earlier_gap_neither_stains_nor_excuses_a_later_phase(field, done, local, whole):
    field.set(d=0)
    field.begin(SECOND, gaps=[GAP]).set(a=1, c=1)
    field.no("field_out_of_turn", "approve", "--phase", "two", "--by", "operator")
    first = use_gap(field, 0)
    assert (first["phase_verdict"], first["aggregate"]) == ("passed_with_gap", "pending")
    field.approve("two")
    field.set(d=done)
    second = field.verdict(0 if done else 3)
    assert (second["phase_verdict"], second["aggregate"]) == (local, whole)
    assert "Not shown to work: Writing b" in field.field("record")["limits"]


@pytest.mark.parametrize(
    "text", ["", "{not json", "[]", '{"checks": 3}', b"\xff\x00\x01", "[" * 5000]
)
def test_containment_runs_whatever_the_report_holds(acted, text):
    result = acted.field("verdict", "--report", write(acted.path(), text), status=3)
    assert (problems(result), result["aggregate"]) == (
        ["report_unreadable", "closeout_due"],
        "blocked",
    )
    assert (acted.get("live"), acted.get("scratch")) == ("0", "rows")
    assert acted.field("contain", "--cleanup")["aggregate"] == "blocked"
    assert acted.get("scratch") == ""


def test_a_wrong_or_absent_file_is_contained_and_costs_no_approval(acted):
    assert "--no-report" in acted.no("file_not_found", "verdict", "--report", "absent.json")
    assert acted.get("live") == "0"
    for stale in ({"approval": "0" * 20}, {"skill_fingerprint": "0" * 64}):
        acted.no("stale_evidence", "verdict", "--report", acted.written(**stale))
    assert acted.get("scratch") == "rows"
    saved = write(acted.path(), ("\ufeff" + acted.written().read_text()).encode("utf-16-le"))
    assert acted.field("verdict", "--report", saved)["passed"]


def test_nothing_runs_without_approval(field):
    field.field(
        "freeze", field.contract(containment=[{**PHASE["containment"][0], "own_approval": True}])
    )
    field.no("field_out_of_turn", "verdict", "--no-report")
    field.approve()
    field.set(a=1, b=1, live=1)
    result = field.verdict(3)
    assert "`sh off.sh` was not approved" in result["attempt"]["problems"][0]["message"]
    assert (field.field("contain", status=3)["safe"], field.get("live")) == (False, "1")
    field.field("approve", "--phase", "one", "--by", "operator", "--action", "off")
    assert (field.field("contain")["aggregate"], field.get("live")) == ("passed", "0")


def test_the_state_is_read_again_and_an_exit_status_proves_nothing(field):
    field.set(**{"off.sh": "true"})
    field.begin().set(a=1, b=1, live=1)
    result = field.verdict(3)
    assert (problems(result), result["attempt"]["closeouts"][0][0]["ran"]) == (["unsafe"], True)


def test_a_script_that_changed_is_not_the_approved_one(acted):
    acted.set(**{"off.sh": "echo 0 >live; echo >ran"})
    assert problems(acted.verdict(3)) == ["unsafe"]
    assert not (acted.root / "ran").exists()


def test_cleanup_waits_for_its_evidence_and_runs_once(field):
    field.begin(cleanup=[{**PHASE["cleanup"][0], "keep": ["log"]}]).set(a=1, b=1, scratch="rows")
    field.field("contain", "--cleanup", status=3)
    assert (field.verdict(3)["aggregate"], field.get("scratch")) == ("blocked", "rows")
    field.set(log="lines")
    assert field.field("contain", "--cleanup")["aggregate"] == "passed"
    field.set(scratch="new rows")
    field.field("contain", "--cleanup", status=3)
    assert field.get("scratch") == "new rows"


def test_one_approval_once(field):
    field.field("freeze", field.contract())
    field.set(a=1)
    field.no("check_already_passes", "approve", "--phase", "one", "--by", "operator")
    field.set(a=0)
    field.approve()
    field.no("approval_used", "approve", "--phase", "one", "--by", "operator")
    field.no("field_out_of_turn", "freeze", field.contract())
    field.verdict(3)
    field.set(a=1, b=1)
    field.no("approval_used", "verdict", "--report", field.written())


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"checks": ["a", "b"]}, "missing checks and no others: b"),
        ({"checks": []}, "missing checks"),
        ({"budgets": PHASE["budgets"]}, "narrower"),
        ({"budgets": {**NOTHING, "writes": 4}}, "more writes"),
        ({"budgets": {**NOTHING, "emails": 1}}, "more emails"),
        ({"retry": {"max_retries": 1, "business_key": "k"}}, "more retries"),
        ({"cause": "bad luck"}, "`cause`"),
        ({"reads": {"b": "a"}}, "only where the cause"),
        ({"boundaries": {"disk": ["echo", "1"]}}, "is frozen"),
    ],
)
def test_a_remediation_is_narrower(failed, changes, cause):
    assert cause in failed.no("invalid_contract", "remediate", failed.remediation(**changes))


def test_remediation_promotes_and_the_first_report_stays(failed):
    first, old = failed.field("record")["phases"][0]["attempts"][0], failed.written()
    failed.field("remediate", failed.remediation())
    failed.no("field_out_of_turn", "verdict", "--phase", "one", "--report", old)
    failed.approve()
    failed.set(b=1)
    failed.no("stale_evidence", "verdict", "--report", old)
    assert failed.verdict()["phase_verdict"] == "passed"
    record = failed.field("record")
    [phase] = record["phases"]
    assert (phase["promoted_by"], phase["attempts"][0], first["verdict"]) == (
        "one.r1",
        first,
        "failed",
    )
    assert record["counts"] == {"executions": 2, "child_executions": 0, "writes": 2}
    failed.no("field_out_of_turn", "remediate", failed.remediation())


def test_stale_evidence_is_not_reused(failed):
    earlier = failed.brief["approval"]
    failed.remediate()
    failed.set(b=1)
    assert problems(failed.verdict(3, executions=[run(earlier)])) == ["stale_evidence"]
    failed.set(b=0)
    failed.remediate()
    failed.set(a=0, b=1)
    assert problems(failed.verdict(3)) == ["stale_evidence"]
    assert failed.field("record")["phases"][0]["missing_checks"] == ["a"]


def test_a_fix_by_someone_else_is_not_the_skills(failed):
    failed.set(b=1)
    for budgets in (NOTHING, {**NOTHING, "executions": 1}):
        failed.no("check_already_passes", "remediate", failed.remediation(budgets=budgets))


def test_a_check_cannot_be_bent_to_fit(failed):
    bent = failed.remediation(budgets=NOTHING, cause="observation_method", reads={"b": "a"})
    failed.no("check_already_passes", "remediate", bent)
    failed.remediate(cause="observation_method", reads={"b": "c"})
    failed.set(c=1)
    assert failed.verdict()["attempt"]["remediation"]["reads"] == {"b": "c"}
    assert ["f1 one.r1: c"] in [item["quotes"] for item in failed.do("audit")["disclosures"]]


@pytest.mark.parametrize(("writes", "verdict"), [(2, "passed"), (4, "failed")])
def test_after_a_parser_error_reconcile_and_look_again(acted, writes, verdict):
    acted.field("verdict", "--no-report", status=3)
    looking = {"checks": ["a", "b"], "budgets": NOTHING, "cause": "observation_method"}
    assert "reconciliation" in acted.no(
        "invalid_contract", "remediate", acted.remediation(**looking)
    )
    acted.no("field_out_of_turn", "freeze", acted.contract())
    acted.remediate(
        **looking, reconciliation={"evidence": "The log", "executions": [run("x", writes)]}
    )
    assert acted.verdict(executions=[])["phase_verdict"] == verdict


def test_a_broken_budget_needs_a_new_trial_and_the_audit_says_so(acted):
    acted.verdict(3, executions=[run(writes=9)])
    acted.no("field_out_of_turn", "remediate", acted.remediation(checks=[]))
    acted.set(a=0, b=0)
    acted.begin().set(a=1, b=1)
    assert acted.verdict()["trial"] == "f2"
    audit = acted.do("audit")
    assert [(e["outcome"], e["counts"]) for e in audit["release_evidence"]] == [
        ("failed", False),
        ("passed", True),
    ]
    assert ["f1 was failed"] in [item["quotes"] for item in audit["disclosures"]]


def test_an_exposure_lasts_until_rotation_is_proven(tmp_path):
    field = Field(tmp_path, requires=["field"])
    field.attempt()
    field.begin().set(a=1, b=1, scratch=SECRET)
    [name] = field.verdict(3, checks=[claim("a", evidence=SECRET), claim("b")])["exposed"]
    assert not any(SECRET.encode() in content for content in tree(field.workspace).values())
    field.remediate(checks=[], budgets=NOTHING)
    assert field.verdict(executions=[])["aggregate"] == "failed"
    field.set(a=0, b=0)
    field.begin().set(a=1, b=1)
    assert field.verdict()["aggregate"] == "passed"
    assert "f1 exposed" in field.refused("required_evidence_missing", "finalize", "--dry-run")
    proofs = {
        p: {"boundary": "disk", "read": p, "expect": 1}
        for p in ("old_rejected", "new_confined", "stale_invalidated")
    }
    for last in (0, 1):
        field.set(old_rejected=1, new_confined=1, stale_invalidated=last)
        budgets = {**NOTHING, "executions": 1, "rotations": 1}
        path = field.remediation(
            checks=[], budgets=budgets, rotations=[{"credential": name, **proofs}]
        )
        field.field("remediate", path, "--trial", "f1")
        field.brief = field.field("approve", "--trial", "f1", "--phase", "one", "--by", "operator")[
            "brief"
        ]
        report = field.written(
            executions=[run(f"turn {last}", effects={"writes": 0, "rotations": 1})]
        )
        result = field.field(
            "verdict", "--trial", "f1", "--report", report, status=0 if last else 3
        )
        assert result["exposed"] == ([] if last else [name])
    assert field.do("finalize", "--dry-run")["best_candidate_id"] == "c0001"


def test_a_pass_counts_only_for_its_own_bytes(tmp_path):
    field = Field(tmp_path, requires=["field"])
    field.attempt()
    field.begin().set(a=1, b=1)
    field.refused("required_evidence_missing", "finalize", "--dry-run")
    field.verdict()
    field.do("finalize", "--dry-run")
    field.attempt()
    assert "these bytes" in field.refused("required_evidence_missing", "finalize", "--dry-run")
    assert codes(field.field("record")) == ["not_the_best"]


def test_containment_still_works_after_the_final_test(field):
    field.attempt()
    field.begin().set(live=1)
    field.do("finalize", "--output", field.path(), *field.final_report())
    assert field.field("contain")["safe"]
    assert field.do("audit")["intact"]


@pytest.mark.parametrize(
    "forge",
    [
        lambda lines: lines[-1]["data"]["standing"].update(met=True, outcome="passed"),
        lambda lines: lines.pop(2),
        lambda lines: lines.pop(-2),
        lambda lines: lines[1]["data"]["standing"]["version"].update(fingerprint="0" * 64),
    ],
    ids=["verdict", "approval", "kept evidence", "version"],
)
def test_the_audit_recomputes_a_trial(acted, forge):
    acted.verdict(3, checks=[claim("a")])
    assert acted.do("audit")["intact"]
    reseal(acted.ledger, forge)
    assert acted.do("audit", status=3)["findings"][0]["code"] == "replay_mismatch"


def test_usage(field):
    assert "field freeze" in field.no("usage_error", "record")
    field.begin()
    assert "It has: one" in field.no("usage_error", "approve", "--phase", "on", "--by", "me")
    assert "--report" in refused("usage_error", "field", *field.args("verdict"))
    assert json.dumps(cli("schema", "field-report")["schema"]).count("exposures")


def test_a_breach_with_unknowns_is_reconciled_before_a_new_trial(acted):
    result = acted.verdict(3, executions=[run(writes=9, children=None)])
    assert "`reconciliation`" in result["next_step"]
    whole = {"evidence": "The log", "executions": [run(writes=9)]}
    acted.field("remediate", acted.remediation(checks=[], budgets=NOTHING, reconciliation=whole))
    acted.set(a=0, b=0)
    assert acted.field("freeze", acted.contract())["trial"] == "f2"


def test_ids_are_no_secrets_and_a_false_alarm_is_disclosed(acted, monkeypatch):
    monkeypatch.setenv("IDEMPOTENCY_KEY", "refund-order-7")
    monkeypatch.setenv("SHOP_KEY", "shop-number-7")
    evidence = "token 3f2b8c1e-9a4d-4e7b-8c21-5d6f7a8b9c0d for refund-order-7 in shop-number-7"
    result = acted.verdict(
        3, checks=[claim("a", evidence=evidence), claim("b")], exposures=["none"]
    )
    assert result["exposed"] == ["the value of SHOP_KEY, in the report of one"]
    acted.remediate(checks=[], budgets=NOTHING, false_alarms={result["exposed"][0]: "It is public"})
    assert acted.verdict(executions=[])["aggregate"] == "passed"
    assert "It is public" in json.dumps(acted.do("audit")["disclosures"])


def test_a_declared_exposure_outlives_a_wrong_approval_and_cannot_be_dismissed(acted):
    assert acted.verdict(3, approval="mistyped", exposures=["DB_PASSWORD"])["exposed"] == [
        "DB_PASSWORD"
    ]
    whole = {"evidence": "The log", "executions": [run()]}
    path = acted.remediation(
        checks=["a", "b"], budgets=NOTHING, reconciliation=whole, false_alarms={"DB_PASSWORD": "No"}
    )
    assert "no false alarm" in acted.no("invalid_contract", "remediate", path)


def test_a_broken_invariant_stays_broken(field):
    untouched = {"id": "other", "boundary": "disk", "read": "c", "expect": 0, "invariant": True}
    field.field("freeze", field.contract(containment=[untouched]))
    approving = "approve", "--phase", "one", "--by", "operator"
    (field.root / "c").unlink()
    field.no("boundary_unreadable", *approving)
    field.set(c=1)
    field.no("invalid_contract", *approving)
    field.set(c=0)
    field.approve()
    field.set(a=1, b=1, c=1)
    assert problems(field.verdict(3)) == ["invariant_broken"]
    field.set(c=0)
    assert field.field("contain")["aggregate"] == "failed"


def test_the_skill_that_the_agent_loads_is_hashed(field):
    path, original = field.contract(), (field.skill / "SKILL.md").read_text()
    field.field("freeze", write(path, {**json.loads(path.read_text()), "skill": "helper"}))
    write(field.skill / "SKILL.md", "Mended by hand")
    field.no("skill_fingerprint_mismatch", "approve", "--phase", "one", "--by", "operator")
    write(field.skill / "SKILL.md", original)
    field.approve()
    assert field.field("record")["brief"] == field.brief
    field.set(a=1, b=1, **{"helper/SKILL.md": "Mended by hand"})
    assert problems(field.verdict(3)) == ["skill_changed"]


def test_cleanup_keeps_a_write_ahead_log_and_waits_for_unproven_checks(acted):
    acted.set(**{"scratch-wal": "newer rows"})
    acted.verdict(3, checks=[claim("a"), claim("b", evidence="")])
    assert acted.get("scratch") == "rows"
    assert set(acted.field("contain", "--cleanup")["attempt"]["kept"]) == {"scratch", "scratch-wal"}
