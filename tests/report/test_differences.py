"""Marking where two texts differ, and cutting long ones around that."""

import re

from hypothesis import given
from hypothesis import strategies as st

from skillratchet.report.side_by_side import marked, unmarked

FILLER = " ".join(f"word{n}" for n in range(3000))
TEXTS = st.lists(
    st.sampled_from(["a", "bb ", " ", "\n", "é!", "c" * 90, "d e f " * 30]), max_size=40
)


def of_kind(pieces, kind):
    return [piece.text for piece in pieces if piece.kind == kind]


def test_whole_words_are_marked_and_neighbours_are_one_mark():
    before, after = marked("Refund in 30 working days.", "Refund in 300 calendar days.", 100)
    assert of_kind(before, "differs") == ["30 working"]
    assert of_kind(after, "differs") == ["300 calendar"]


def test_a_long_text_keeps_its_start_its_end_and_a_difference_in_the_middle():
    one = f"{FILLER} Answer: 4"
    other = one.replace("word1500 ", "mistake ").replace("Answer: 4", "Answer: 5")
    before, after = marked(one, other, 1000)
    assert (of_kind(before, "differs"), of_kind(after, "differs")) == (
        ["word1500", "4"],
        ["mistake", "5"],
    )
    assert (after[0].text[:11], len(of_kind(after, "cut"))) == ("word0 word1", 2)


def test_the_side_that_lacks_a_passage_shows_the_place_where_it_would_be():
    before, after = marked(FILLER, FILLER.replace("word1500 ", "word1500 and more "), 1000)
    assert (of_kind(before, "differs"), "word1500 word1501" in before[2].text) == ([], True)
    assert "and more" in of_kind(after, "differs")[0]


def test_a_text_with_nothing_to_compare_keeps_both_ends():
    start, cut, end = unmarked(FILLER, 400)
    assert (FILLER.startswith(start.text), cut.kind, FILLER.endswith(end.text)) == (
        True,
        "cut",
        True,
    )


@given(TEXTS.map("".join), TEXTS.map("".join), st.integers(100, 2000))
def test_what_is_kept_is_the_text_itself_and_each_cut_counts_what_it_left_out(one, other, most):
    sides = marked(one, other, most)
    for text, pieces in zip((one, other), sides, strict=True):
        place = 0
        for kind, part in pieces:
            assert kind == "cut" or text.startswith(part, place)
            place += int(re.sub(r"\D", "", part)) if kind == "cut" else len(part)
        assert place == len(text)
        assert sum(len(part) for kind, part in pieces if kind != "cut") <= 3 * most
    assert (one == other) == (sides[0] == sides[1])
