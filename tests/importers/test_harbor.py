"""Harbor jobs whose agents crash, and whose tasks hold the skill."""

import pytest

from tests.importers.test_evaluators import harbor_job
from tests.support import Lab, cli, codes, write

BY_NAME = "--id-column", "task_name"


def raised(kind, **more):
    return {"exception_info": {"exception_type": kind, **more}}


@pytest.mark.parametrize(
    ("reward", "more", "counted"),
    [
        (0, raised("NonZeroAgentExitCodeError"), True),
        (0, raised("ContextWindowExceededError"), True),
        (0, raised("AgentSafetyRefusalError"), True),
        (0, raised("SomeAgentsOwnError"), True),
        (0, raised("ApiError", policy={"has_valid_reward": True}), True),
        (0, raised("ApiOverloadedError"), False),
        (0, raised("VerifierTimeoutError"), False),
        (0, raised("AgentTimeoutError", policy_override={"has_valid_reward": False}), False),
        (0, {**raised("NonZeroAgentExitCodeError"), "reward_valid": False}, False),
        (None, raised("NonZeroAgentExitCodeError"), False),
    ],
)
def test_a_trial_counts_where_harbor_counts_it(tmp_path, reward, more, counted):
    parent = harbor_job(tmp_path / "p", [("a", 1, {}), ("b", 1, {})])
    result = cli("compare", parent, harbor_job(tmp_path / "c", [("a", reward, more), ("b", 1, {})]))
    assert result["paired_outcomes"]["regressions"] == counted
    assert result["infrastructure_failures"] == (not counted)
    assert ("agent_errors_counted" in codes(result)) == counted


def job_holding(root, skill, reward):
    tasks = [f"t{n}" for n in range(12)]
    return harbor_job(root, [(task, reward, {"task_checksum": skill + task}) for task in tasks])


def test_compare_pairs_by_name_when_every_checksum_differs(tmp_path):
    result = cli(
        "compare", job_holding(tmp_path / "p", "v1", 0), job_holding(tmp_path / "c", "v2", 1)
    )
    assert (result["valid_pairs"], codes(result).count("paired_by_name")) == (12, 1)


@pytest.mark.parametrize(("copy", "pairs"), [("with-skill", 4), ("tasks", 2)])
def test_only_its_own_copy_explains_a_few_changed_checksums(tmp_path, copy, pairs):
    def job(name, folder, changed):
        def about(task):
            checksum = task + name if task in changed else task
            return {"task_checksum": checksum, "config": {"task": {"path": f"{folder}/{task}"}}}

        return harbor_job(tmp_path / name, [(task, 1, about(task)) for task in "abcd"])

    result = cli("compare", job("p", "tasks", ""), job("c", copy, "bd"))
    named = [w["message"][:10] for w in result["warnings"] if w["code"] == "paired_by_name"]
    assert (result["valid_pairs"], named) == (pairs, ["Tasks b, d"] if pairs == 4 else [])


def test_a_trial_killed_while_it_wrote_its_result_is_unfinished(tmp_path):
    job = harbor_job(tmp_path / "j", [("a", 1, {}), ("b", 1, {})])
    write(job / "a__j0/config.json", {})
    write(job / "a__j0/result.json", "")
    result = cli("compare", job, job)
    assert (result["valid_pairs"], result["infrastructure_failures"]) == (1, 1)


def test_a_decision_pairs_by_name_only_when_told_to(tmp_path):
    lab = Lab(tmp_path)
    parent, candidate = job_holding(tmp_path / "p", "v1", 0), job_holding(tmp_path / "c", "v2", 1)
    lab.init("--baseline-results", parent)
    staged, files = lab.stage(), ("--parent-results", parent, "--candidate-results", candidate)
    lab.refused("evaluation_identity_mismatch", "decide", "--candidate-id", "c0001", *files)
    result = lab.decide(staged, *files, *BY_NAME)
    assert (result["event"], "paired_by_name" in codes(result)) == ("candidate_accepted", True)


def test_one_agent_with_and_without_a_skill_is_two_arms(tmp_path):
    skilled = {"config": {"agent": {"skills": ["skills/helper"]}}}
    job = harbor_job(tmp_path / "j", [("a", 0, {}), ("a", 1, skilled)])
    arms = cli("compare", job, job, status=2)["error"]["details"]["choices"]
    assert arms == ["agent/model", "agent/model+skills/helper"]
    result = cli("compare", job, job, "--parent-arm", arms[0], "--candidate-arm", arms[1])
    assert (result["repaired_cases"], "identity_differs" in codes(result)) == (["a"], False)
