"""`--base` guards a suite that lies outside its skill, as it does one inside."""

import shutil

import pytest

from tests.support import codes, write


def task(number, sought="about topic", key="inputs"):
    expected = {"output_contains": [sought]}
    return {"id": f"t{number}", key: {"prompt": f"topic{number} please"}, "expected": expected}


@pytest.fixture
def suite(shop):
    shutil.rmtree(shop.skill / "evals")
    folder = shop.repository / "evals/shop"
    write(folder / "eval.yaml", {"tasks": ["tasks/*.yaml"]})
    for number in range(2):
        write(folder / f"tasks/t{number}.yaml", task(number))
    shop.commit()
    return folder


@pytest.mark.parametrize("edits_the_skill", [False, True])
@pytest.mark.parametrize("fault", ["broken_package", "not_checked"])
def test_breaking_or_deleting_it_is_a_fault(shop, suite, fault, edits_the_skill):
    if fault == "broken_package":
        write(suite / "tasks/t1.yaml", task(1, key="input"))
    else:
        shutil.rmtree(suite)
    if edits_the_skill:
        shop.edit([1, 1, 1, 1, 1, 0])
    result = shop.check("--trials", 1, status=3 if fault == "broken_package" else 2)
    faults = result.get("faults") or result["error"]["message"]
    assert (fault if "faults" in result else "has no cases") in str(faults)


@pytest.mark.parametrize("change", ["none", "weakened", "removed"])
def test_a_change_to_its_cases_is_told(shop, suite, change):
    write(suite / "notes.md", "No case is here.")
    if change == "weakened":
        write(suite / "tasks/t1.yaml", task(1, sought="topic"))
    elif change == "removed":
        (suite / "tasks/t1.yaml").unlink()
    [skipped] = shop.check()["skipped"]
    assert skipped["reason"] == ("unchanged" if change == "none" else "only_cases_changed")
    shop.edit([1, 1, 1, 1, 1, 0])
    assert ("cases_changed" in codes(shop.check("--trials", 1))) == (change != "none")
