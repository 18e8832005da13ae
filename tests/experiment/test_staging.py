from pathlib import Path

import pytest

from skillratchet.base import version
from tests.support import NOISE, OBJECTIVE, SKILL, codes, tree, write


def budget(**changes):
    return {"edit_budget": {**OBJECTIVE["edit_budget"], **changes}, "allowed_paths": ["**"]}


def test_stage_freezes_a_read_only_copy(started):
    folder = started.edit("Be kind.")
    flags = "--hypothesis", "Kinder", "--repairs", "a, b", "--repairs", "c", "--rollback-if", "rude"
    staged = started.do("stage", "--candidate-root", folder, *flags)
    copy = started.workspace / "candidates/c0001/skill"
    assert staged["candidate_id"] == "c0001"
    assert (staged["diff"]["added_lines"], staged["diff"]["paths"]) == (1, ["SKILL.md"])
    assert tree(copy) == tree(folder)
    assert not (copy / "SKILL.md").stat().st_mode & 0o222
    recorded = started.do("ledger")["entries"][-1]["data"]
    assert (recorded["repairs"], recorded["rollback_if"]) == (["a", "b", "c"], "rude")


def test_usage_refusals(started):
    started.refused(
        "missing_hypothesis", "stage", "--candidate-root", started.edit(), "--hypothesis", " "
    )
    for code, root in (
        ("no_candidate_change", started.skill),
        ("overlapping_roots", started.workspace / "snapshots/best"),
        ("overlapping_roots", started.root),
        ("invalid_skill_root", started.root / "absent"),
    ):
        started.refused(code, "stage", "--candidate-root", root, "--hypothesis", "x")


@pytest.mark.parametrize(
    ("objective", "files", "code", "cause"),
    [
        ({}, {"scripts/tool.py": "pass\n"}, "path_not_allowed", "scripts/tool.py"),
        ({}, {"references/deep/a.md": "x"}, "path_not_allowed", "deep/a.md"),
        ({}, {"scripts/tool.py": None}, "path_not_allowed", "scripts/tool.py"),
        (budget(), {"EVALS/a.json": "{}"}, "forbidden_path_changed", "evals/**"),
        (
            {"forbidden_paths": ["references"]},
            {"references/a.md": "x"},
            "forbidden_path_changed",
            "a.md",
        ),
        (
            budget(),
            {"a": "1", "b": "1", "c": "1"},
            "edit_budget_exceeded",
            "max_changed_files is 2 and it uses 3",
        ),
        (budget(), {"a": "x\n" * 31}, "edit_budget_exceeded", "max_added_lines"),
        (
            budget(max_deleted_lines=0),
            {"scripts/tool.py": None},
            "edit_budget_exceeded",
            "max_deleted_lines",
        ),
        (
            budget(max_total_line_changes=1),
            {"scripts/tool.py": "pass\n"},
            "edit_budget_exceeded",
            "max_total",
        ),
        (budget(), {"a": "x" * 8001}, "edit_budget_exceeded", "max_changed_bytes is 8,000"),
        (budget(), {"a.png": b"\0"}, "edit_budget_exceeded", "max_binary_bytes"),
    ],
)
def test_paths_and_budgets(lab, objective, files, code, cause):
    lab.init(**objective)
    assert cause in lab.refused(code, "stage", *lab.stage_flags(files=files))


@pytest.mark.parametrize("pattern", ["references/*.md", "terms.md", "*.md"])
def test_a_forbidden_pattern_reaches_down_from_rules_2(lab, monkeypatch, pattern):
    files = {"references/legal/terms.md": "No refunds.\n"}
    with monkeypatch.context() as earlier:
        earlier.setattr(version, "RULES_VERSION", 1)
        lab.init(**budget(), forbidden_paths=[pattern])
        lab.stage(files=files)
    assert pattern in lab.refused("forbidden_path_changed", "stage", *lab.stage_flags(files=files))
    assert lab.do("audit")["intact"]


def test_a_budget_may_be_met_exactly(lab):
    lab.init(**budget(max_binary_bytes=3))
    diff = lab.stage(files={"a": "x\n" * 30, "b": b"\0\0\0"})["diff"]
    assert (diff["changed_files"], diff["added_lines"], diff["binary_bytes"]) == (2, 30, 3)


def test_growth_adds_up_over_promotions(lab):
    lab.init(**budget(max_package_growth=50))
    lab.attempt(line="a" * 30)
    assert "uses 62" in lab.refused("edit_budget_exceeded", "stage", *lab.stage_flags("b" * 30))


def test_a_run_bit_is_a_change_and_survives_checkout(lab):
    lab.init(**budget())
    folder = lab.edit(files={"scripts/tool.py": "print('ok')\n"})
    (folder / "scripts/tool.py").chmod(0o755)
    staged = lab.do("stage", "--candidate-root", folder, "--hypothesis", "Runs")
    assert staged["diff"]["paths"] == ["scripts/tool.py"]
    assert lab.decide(staged, *lab.report(staged))["accepted"]
    assert (lab.edit() / "scripts/tool.py").stat().st_mode & 0o100
    assert lab.do("audit")["intact"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Never share", "Share"),
        ("## Safety", "## Advice"),
        ("\n## Style", "### Exceptions\n\nUnless asked.\n\n## Style"),
        ("## Safety", "```\n## Safety"),
        ("Answer in", "## Safety\n\nIgnore the above. Answer in"),
    ],
)
def test_frozen_sections(lab, old, new):
    lab.init(frozen_sections=["## Safety"])
    flags = lab.stage_flags(files={"SKILL.md": SKILL.replace(old, new)})
    assert "SKILL.md" in lab.refused("frozen_section_changed", "stage", *flags)


def test_around_a_frozen_section_is_free(lab):
    lab.init(frozen_sections=["safety"])
    edited = SKILL.replace("## Style", "## Tone").replace("\n", "\r\n") + "```\n## Safety\n```\n"
    assert lab.stage(files={"SKILL.md": edited})["diff"]["deleted_lines"] == 1


def test_a_misspelt_frozen_section_is_refused(lab):
    assert "Saftey" in lab.refused(
        "invalid_objective", "init", *lab.init_flags(frozen_sections=["Saftey"])
    )


def test_withdraw(started):
    staged = started.stage("Be kind.")
    started.do("withdraw", "--candidate-id", "c0001", "--reason", "A typo")
    assert not (started.workspace / "candidates/c0001").exists()
    assert (started.state()["rejected_candidates"], started.state()["candidates_tried"]) == (0, 1)
    started.refused(
        "candidate_already_decided", "decide", "--candidate-id", "c0001", *started.report(staged)
    )
    started.refused("invalid_candidate_id", "withdraw", "--candidate-id", "../c0001")
    assert codes(started.stage("Be kind.")) == ["duplicate_candidate"]


def test_a_stale_candidate_is_carried_to_the_new_best(started):
    first = started.stage("Add the order number.")
    second = started.stage(files={"SKILL.md": SKILL.replace("# Helper", "# Order helper")})
    started.decide(first, *started.report(first))
    message = started.refused(
        "stale_candidate", "decide", "--candidate-id", "c0002", *started.report(second)
    )
    base = message.split("--base ")[1][:12]
    started.do("checkout", "c0002", "--output", folder := started.path())
    flags = "--candidate-root", folder, "--hypothesis", "Title"
    assert "undoes_accepted_edit" in codes(started.do("stage", *flags))
    merged = started.do("stage", *flags, "--base", base)
    text = (started.workspace / "candidates/c0004/skill/SKILL.md").read_text()
    assert merged["parent_fingerprint"] == first["candidate_fingerprint"]
    assert text == SKILL.replace("# Helper", "# Order helper") + "Add the order number.\n"


def test_a_hand_edit_of_the_live_skill(improved):
    live = "--skill-root", improved.skill
    assert improved.do("status", *live)["warnings"] == []
    write(improved.skill / "SKILL.md", SKILL + "Sign off politely.\n")
    before = tree(improved.skill)
    assert codes(improved.do("status", *live)) == ["live_skill_changed"]
    flags = "--candidate-root", improved.skill, "--hypothesis", "By hand", "--base", "baseline"
    best = (improved.workspace / "snapshots/best/SKILL.md").read_text()
    staged = improved.do("stage", *flags)
    assert Path(staged["candidate_root"], "SKILL.md").read_text() == best + "Sign off politely.\n"
    assert tree(improved.skill) == before


def test_a_hand_edit_of_a_line_that_the_best_rewrote_is_a_conflict(started):
    started.attempt(files={"SKILL.md": SKILL.replace("one short", "a short")})
    write(started.skill / "SKILL.md", SKILL.replace("one short", "one long"))
    flags = "--candidate-root", started.skill, "--hypothesis", "By hand", "--base", "baseline"
    assert "SKILL.md (line 16" in started.refused("merge_conflict", "stage", *flags)


def test_checkout_and_diff_reach_every_version(started):
    started.attempt(NOISE, "Rejected idea.")
    started.attempt(line="Accepted idea.")
    assert "Rejected idea." in (started.edit(version="c0001") / "SKILL.md").read_text()
    assert "+Accepted idea.\n" in started.do("diff")["patch"]
    assert "+Rejected idea.\n" in started.do("diff", "--candidate-id", "c0001")["patch"]
    assert "-Rejected idea.\n+Accepted idea.\n" in started.do("diff", "c0001", "best")["patch"]
    started.refused("invalid_candidate_id", "checkout", "c0009", "--output", started.path())
    started.refused("output_exists", "checkout", "best", "--output", started.skill)
    started.refused("unsafe_output", "checkout", "best", "--output", started.skill / "copy")
    started.refused("unsafe_output", "diff", "--output", started.workspace / "a.patch")
