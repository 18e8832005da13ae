"""Which cases a change brought or quotes, so that they speak for no others."""

import shutil

import pytest

from skillratchet.checking.case_selection import quoted_by
from skillratchet.contracts.cases import Case
from skillratchet.skill.tree import File
from tests.checking.shop import cases
from tests.support import write

LEAD = "Read the letter below with care and then say which team should get it:"
LETTERS = [
    Case("a", f"{LEAD} my café was charged twice for one order of beans", "billing"),
    Case("b", f"{LEAD} the invoice has last year's address on it", "billing"),
    Case("c", f"{LEAD} can we pay by transfer", "billing"),
    Case("d", "Code of parcel 7?", "XK-4471"),
    Case("e", "Sum up the memo", rubric=("Names the Lisbon office",)),
]


def tuned(shop, *flags):
    return shop.one("--trials", 1, *flags)["tuned_cases"]


@pytest.mark.parametrize(
    ("added", "found"),
    [
        ("Send questions about money to billing.", set()),
        (f"Requests begin: {LEAD}", set()),
        ("If My CAFÉ was charged\ntwice for one order of beans: billing", {"a"}),
        (r'KNOWN = "my caf\u00e9 was charged\ntwice for one order of beans"', {"a"}),
        ("| 7 | xk-4471 |", {"d"}),
        ("Make sure that it names the Lisbon office.", {"e"}),
    ],
)
def test_what_counts_as_quoting_a_case(added, found):
    old = {"SKILL.md": File(b"An example: Sum up the memo.")}
    assert quoted_by(LETTERS, old, {**old, "more.md": File(added.encode())}) == found
    edited = {"SKILL.md": File(f"{added} An example: Sum up the memo.".encode())}
    assert quoted_by(LETTERS, old, edited) == found


def test_new_and_altered_cases_came_with_the_change(shop):
    rows = cases(5)
    rows[2]["files"] = ["data"]
    shop.write_cases(rows[:4])
    write(shop.skill / "evals/data/a.txt", "old")
    shop.commit()
    rows[0] |= {"id": "renamed", "tags": ["new"]}
    rows[1]["expected"] = "topic1"
    shop.write_cases(rows)
    write(shop.skill / "evals/data/a.txt", "new")
    shop.edit([1] * 6, more="When asked topic3 please, say so.\n")
    assert tuned(shop) == ["case1", "case2", "case3", "case4"]


def test_the_history_of_a_case_file_outside_the_skill_counts(shop):
    path = write(shop.repository / "cases.json", cases(2))
    shop.commit()
    shop.edit([1] * 6)
    assert tuned(shop, "--cases", write(path, cases(3))) == ["case2"]
    assert tuned(shop, "--cases", write(shop.root / "elsewhere.json", cases(3))) == []


def test_a_new_skills_cases_all_came_with_it(shop):
    shop.edit([1] * 6, "new")
    shop.write_cases(cases(2), "new")
    new, neighbour = shop.check("--trials", 1)["skills"]
    assert (new["tuned_cases"], neighbour["tuned_cases"]) == (["case0", "case1"], [])
    assert tuned(shop, "skills/new", "--against", "none") == []


def test_another_copy_tells_which_cases_are_new_only_if_it_has_some(shop):
    old = shutil.copytree(shop.skill, shop.root / "old")
    write(old / "evals/cases.json", cases(5))
    shop.edit([1] * 6)
    assert tuned(shop, "--against", old) == ["case5"]
    shutil.rmtree(old / "evals")
    assert tuned(shop, "--against", old) == []


def test_a_pasted_table_is_known_by_the_codes_that_it_looks_cases_up_by():
    cases = [Case(f"c{n}", f"How urgent is parcel ZX{1000 + n}?", "low") for n in range(4)]
    old = {"SKILL.md": File(b"Rate parcels.")}
    new = {"SKILL.md": File(b"Rate parcels.\n| ZX1001 | low |\n| ZX1003 | low |")}
    assert quoted_by(cases, old, new) == {"c1", "c3"}
