"""Rewordings of one question are one family, and the cases of one label are not."""

import random

import pytest

from skillratchet.cases import similarity
from skillratchet.cases.similarity import with_shared_answers_joined
from skillratchet.cases.splits import groups_of
from skillratchet.contracts.cases import Case
from tests.cases.grow.garden import task

FACTS = ["14 days", "6.50", "three weeks", "8 pm", "by cheque", "Hull"]


def families(answers, **more):
    cases = [Case(f"c{n}", task(n)["input"], answer, **more) for n, answer in enumerate(answers)]
    return len(groups_of(with_shared_answers_joined(cases)))


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        (FACTS * 5, 6),
        ([*FACTS, "Within 14 days.", "3 weeks", "$6.50", "-6.50"], 7),
        ([*FACTS, *["yes", "no"] * 3], 12),
        ([*FACTS, *["not stocked"] * 9], 15),
        ([task(n)["expected"] for n in range(20)] * 3, 20),
        (["happy", "cross", "not sure"] * 10, 30),
        (["P1", "P2", "P3"] * 2, 6),
        (["200", "404", "503"] * 4, 12),
        (["The report is written to out.txt in 2 parts"] * 7, 7),
    ],
)
def test_one_answer_is_one_family_unless_it_is_a_label(answers, expected):
    assert families(answers) == expected


def test_a_figure_from_other_data_is_another_task():
    sums = [Case(f"s{n}", f"Add {n} and {12 - n}.", "12") for n in range(3)]
    files = [Case(f"f{n}", "Which town?", "Hull", files=(f"{n}.csv",)) for n in range(2)]
    own = [Case(f"o{n}", task(n)["input"], "14 days", family=f"own {n}") for n in range(2)]
    assert with_shared_answers_joined(cases := [*sums, *files, *own]) == cases


def test_near_duplicates_are_found_in_a_large_suite_though_both_ends_differ():
    pick = random.Random(0)
    terms = [task(n)["expected"] for n in range(3000)]
    texts = [" ".join(pick.choices(terms, k=20)) for _ in range(3000)]
    cases = [Case(f"a{n}", text, split="train") for n, text in enumerate(texts)]
    cases += [Case(f"b{n}", f"hi {texts[n]} ta", split="test") for n in range(50)]
    found = similarity.near_duplicates(cases)
    assert (found.count_found, found.exhaustive) == (50, False)


def test_under_one_label_only_the_same_words_are_one_task():
    asked = ["What is the tax rate?", "what is the tax rate", "Hi, tell me the tax rate please."]
    asked += ["What is the postage rate?", "What is the tax rate in 2024?"]
    cases = [Case(f"c{n}", text, "unknown") for n, text in enumerate(asked)]
    families = [case.family for case in with_shared_answers_joined(cases)]
    assert families == [*["answer-of-c0"] * 3, None, None]
