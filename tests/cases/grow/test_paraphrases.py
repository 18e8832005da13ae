"""A draft in other words joins the case whose answer it has, unless that answer is a label."""

import pytest

from skillratchet import Options
from tests.cases.grow.garden import SEEDS, SKILL, Garden, task
from tests.support import write

MOODS = ["happy", "cross", "unsure"]


def test_rewordings_add_no_family_even_when_they_are_grown_again(garden):
    answers = [*(seed["expected"] for seed in SEEDS), "Within 30 days of delivery.", "at 10"]
    drafts = [task(n, expected=answer) for n, answer in enumerate(answers * 2)]
    result = garden.grow(drafts, to=13)
    assert (result.written, result.families, result.variants) == (10, 3, 10)
    assert "independent" not in result.summary + result.can_prove
    more = [task(20 + n, expected=answer) for n, answer in enumerate([*answers, "Hull", "Hull"])]
    again = garden.grow(more, cases=garden.output, output=garden.root / "again.yaml")
    assert (again.written, again.families) == (7, 4)


@pytest.mark.parametrize(
    ("answers", "line"),
    [(MOODS * 2, ""), (MOODS, "Reply happy, cross or unsure."), (MOODS, "Classify each message.")],
)
def test_the_cases_of_one_label_stay_apart(tmp_path, answers, line):
    garden = Garden(tmp_path, [task(100 + n, expected=mood) for n, mood in enumerate(answers)])
    write(garden.skill / "SKILL.md", f"{SKILL}\n{line}\n")
    drafts = [task(n, expected=mood) for n, mood in enumerate(MOODS * 4)]
    assert garden.grow(drafts, options=Options(max_calls=1)).families == len(answers) + 12
