"""What fails a check whatever the scores say."""

import shutil

import pytest

from tests.checking.shop import cases, skill_text
from tests.support import codes, write

SAME, ONCE = [1, 1, 1, 1, 0, 0], ("--trials", 1)
LINK = "See [the notes](references/notes.md), and run scripts/run.py.\n"
BREAKS = {
    "deleted": ("link_broken", lambda skill: (skill / "references/notes.md").unlink()),
    "named": ("link_broken", lambda skill: (skill / "scripts/run.py").unlink()),
    "linked": ("link_broken", lambda skill: write(skill / "references/notes.md", "[a](b.md)")),
    "script": ("package_broken", lambda skill: write(skill / "scripts/run.py", "def (")),
    "new script": ("package_broken", lambda skill: write(skill / "scripts/new.py", "def (")),
    "newer script": (
        "package_broken",
        lambda skill: write(skill / "scripts/run.py", "type Row = dict\nprint(f'{Row')"),
    ),
    "yaml": (
        "frontmatter_broken",
        lambda skill: write(skill / "SKILL.md", skill_text(SAME).replace("Knows", "Use: knows")),
    ),
    "name": ("frontmatter_broken", lambda skill: write(skill / "SKILL.md", skill_text(SAME, "b"))),
}


def faults(result):
    return {fault["path"]: fault["reason"] for fault in result["faults"]}


@pytest.mark.parametrize("what", BREAKS)
def test_a_package_check_that_the_old_side_passed_fails_the_build(shop, what):
    shop.edit(SAME, more=LINK)
    write(shop.skill / "references/notes.md", "Notes.")
    write(shop.skill / "scripts/run.py", "pass")
    shop.commit()
    code, damage = BREAKS[what]
    damage(shop.skill)
    result = shop.check(*ONCE, "--fail-on", "harm", "--comment", shop.root / "c.md", status=3)
    assert (faults(result), codes(result)) == ({"skills/shop": "broken_package"}, [code])
    assert "**The check fails, because the change broke" in (shop.root / "c.md").read_text()


def test_old_faults_templates_and_broken_fixtures_fail_nothing(shop):
    shop.edit(SAME, more=LINK)
    shop.commit()
    shop.edit(SAME, more=f"{LINK}[Its cases](evals/cases.json) are here.\n")
    write(shop.skill / "assets/template.json", "{{ body }}")
    write(shop.skill / "evals/files/broken.md", "[a](b.md)")
    assert shop.check(*ONCE)["faults"] == []
    assert shop.check(*ONCE, "--against", "none")["faults"] == []


HARMLESS = {
    "fields": ("frontmatter", skill_text(SAME).replace("name:", "version: 2\ntags: [a]\nname:")),
    "placeholder": ("link", skill_text(SAME, more="Write ![a chart](path/to/chart.png).\n")),
    "example key": ("secret", skill_text(SAME, more="A key looks like AKIAI44QH8DHBEXAMPLE.\n")),
}


@pytest.mark.parametrize("what", HARMLESS)
def test_what_is_likely_harmless_only_warns(shop, what):
    rule, text = HARMLESS[what]
    write(shop.skill / "SKILL.md", text)
    result = shop.check(*ONCE)
    assert (result["faults"], set(codes(result))) == ([], {f"package_{rule}"})


def test_scripts_for_a_newer_python_fail_nothing(shop):
    scripts = [
        "type Pair[T] = tuple[T, T]",
        "def first[T: (int, str)](rows: list[T]) -> T: ...\nclass Box[T]: ...",
        'print(f"{row["name"]} and {"\\n".join(row)}")',
        'print(f"total: {\n    sum(rows)\n}")',
        'try:\n    page = t"Hello {name}"\nexcept OSError, ValueError:\n    page = "t"',
    ]
    for number, script in enumerate(scripts):
        write(shop.skill / f"scripts/s{number}.py", script)
    assert shop.check(*ONCE)["faults"] == []


@pytest.mark.parametrize("with_an_edit", [False, True])
@pytest.mark.parametrize("what", ["answer", "file"])
def test_a_case_that_ran_before_and_cannot_now_fails(shop, what, with_an_edit):
    rows, data = cases(), write(shop.skill / "evals/data.txt", "Data.")
    rows[1]["files"] = ["data.txt"]
    shop.write_cases(rows)
    shop.commit()
    if what == "file":
        data.unlink()
    else:
        del rows[1]["expected"]
        shop.write_cases(rows)
    if with_an_edit:
        shop.edit(SAME, more="More.\n")
    result = shop.check(*ONCE, status=3)
    assert faults(result) == {"skills/shop": "broken_package"}
    assert "1 case that ran before cannot be run now (case1)" in result["warnings"][0]["message"]


def test_a_case_that_never_ran_is_only_left_out(shop):
    rows = [{"input": row["input"], "expected": row["expected"]} for row in cases()]
    rows[3]["files"] = ["absent.txt"]
    shop.write_cases(rows)
    shop.commit()
    shop.write_cases([{"input": "A draft with no answer yet"}, *rows])
    shop.edit(SAME, more="More.\n")
    result = shop.check(*ONCE)
    assert (result["faults"], len(result["skills"][0]["left_out"])) == ([], 2)


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ("evals/cases.json", "evals/cases.txt", "invalid_cases"),
        ("evals", "tests", "invalid_cases"),
        ("SKILL.md", "skill.md", "invalid_skill_root"),
        ("SKILL.md", "README.md", "invalid_skill_root"),
    ],
)
def test_a_rename_that_hides_a_skill_or_its_cases_fails(shop, old, new, code):
    (shop.skill / old).rename(shop.skill / new)
    shop.refused(code)
    shop.edit([1.0] * 5, "other")
    shop.write_cases(cases(), "other")
    assert faults(shop.check(*ONCE, status=3)) == {"skills/shop": "not_checked"}


def test_deleting_the_target_of_a_symbolic_link_fails(shop):
    target = write(shop.repository / "common/rules.md", "Rules.")
    (shop.skill / "rules.md").symlink_to("../../common/rules.md")
    shop.commit()
    target.unlink()
    assert "which does not exist" in shop.refused("symlink_not_allowed")


def test_a_new_skill_with_a_broken_link_fails_though_it_has_no_cases(shop):
    shop.edit(SAME, more="More.\n")
    shop.edit(SAME, "new", more=LINK)
    assert faults(shop.check(*ONCE, status=3)) == {"skills/new": "broken_package"}


@pytest.mark.parametrize("what", ["with its skill", "alone", "unknown check", "deleted"])
def test_a_broken_case_file_fails_beside_another_skill(shop, what):
    shop.edit(SAME, "bad")
    path = shop.write_cases(cases(), "bad")
    shop.commit()
    write(path, cases(checks=[{"kind": "regx"}]) if what == "unknown check" else '{"evals": [')
    if what in ("with its skill", "deleted"):
        shop.edit(SAME, "bad", more="More.\n")
    if what == "deleted":
        shutil.rmtree(path.parent)
    shop.check(status=2)
    shop.edit([1] * 6)
    result = shop.check(*ONCE, status=3)
    assert faults(result) == {"skills/bad": "not_checked"}
    assert [skill["path"] for skill in result["skills"]] == ["skills/shop"]


@pytest.mark.parametrize("checks", [[], [{"kind": "file_exists", "path": "note.md"}]])
def test_nothing_passing_on_either_side_fails(shop, checks):
    shop.write_cases(cases(checks=checks))
    shop.edit([0] * 6)
    shop.commit()
    shop.edit([0] * 6, more="Be kind.\n")
    result = shop.check("--margin", 0.5, status=3)
    assert (faults(result), result["verdict"]) == (
        {"skills/shop": "nothing_passed"},
        "inconclusive",
    )
    assert "Check the grader" in result["summary"]


def test_an_outage_does_not_hide_a_fault(shop):
    shop.edit(SAME, more=LINK)
    shop.set(error="Down")
    error = shop.check(status=4)["error"]
    assert error["details"]["faults"] == [{"path": "skills/shop", "reason": "broken_package"}]
