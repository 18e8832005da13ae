"""`check` with a judge, where one side's replies are much longer."""

import pytest

from tests.checking.shop import cases
from tests.graders.test_length_control import WORDY_AGENT, WORDY_JUDGE
from tests.support import write


@pytest.fixture
def flags(shop):
    """The committed skill names the fee, in a long reply."""
    write(shop.root / "agent/agent.py", WORDY_AGENT)
    write(shop.root / "agent/judge.py", WORDY_JUDGE)
    shop.write_cases(cases(rubric=["Names the fee"]))
    shop.edit([], more="Name the fee.")
    shop.commit()
    judge = {"kind": "python", "callable": "judge.py:judge"}
    return "--judge", write(shop.root / "agent/judge.json", judge)


def test_the_loss_of_words_that_were_needed_is_worse(shop, flags):
    shop.edit([], more="Be brief.")
    assert shop.one(*flags, status=3)["verdict"] == "worse"


def test_a_cap_that_the_control_uses_up_leaves_no_loss_green(shop, flags):
    shop.edit([], more="Be brief.")
    said = shop.refused("budget_exhausted", *flags, "--max-calls", 60, status=4)
    assert "seems to be worse" in said
