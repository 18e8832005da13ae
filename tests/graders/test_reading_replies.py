"""The verdicts of the text and number graders, on replies that a careless reading gets wrong."""

import re
import time
import unicodedata
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from skillratchet.agents.interface import AgentOutput
from skillratchet.base.json_text import text_of
from skillratchet.contracts.cases import Case
from skillratchet.contracts.evaluation import Grader
from skillratchet.skill.words import word_count
from skillratchet.trials.case_checks import against_hedging, checks_of
from skillratchet.trials.graders.grader import Work
from skillratchet.trials.graders.kinds_of_grader import GRADERS
from skillratchet.trials.graders.legacy_graders import as_under_rules_2

WORDS = {"kind": "contains", "whole_words": True}
LEVELS = ["low", "medium", "high"] * 2
CITIES = ["Oslo", "Lima", "Cairo", "Quito", "Hanoi", "Dakar"]


def passed(reply, answers, grader=WORDS, *, question="q", released=False):
    """Those of the answers, each a case's, that the reply passes."""
    main = GRADERS.create(TypeAdapter(Grader).validate_python(grader))
    cases = [
        Case(str(n), question, text_of(answer), written=(None, answer))
        for n, answer in enumerate(answers)
    ]
    checks = against_hedging({case.id: checks_of(case, main, GRADERS.create) for case in cases})
    checks = as_under_rules_2(checks) if released else checks
    output = AgentOutput(text=reply)
    return {
        case.expected
        for case in cases
        if checks[case.id][0]
        .grader.grade(Work(case=case, trial=1, output=output, folder=Path()))
        .passed
    }


@pytest.mark.parametrize(
    "reply",
    [
        "High, not low.",
        "**HIGH**",
        "It is not low or medium. It is high.",
        "Neither low nor medium: high.",
        "I would call it high rather than medium.",
        "Of low, medium and high, I choose high.",
        "The priority is high, because the disk space is low.",
        "Priority: high\nConfidence: medium",
        "High. Customers have low patience with this.",
        "At first it looks low. The answer is high.",
        "It is probably high.",
        "**high priority.** The effort to fix it is low.",
        "I'd rate this **high**. Disk space is low.",
        "Effort: low\n\n**Priority: high**",
        "Priority: high\n\nThe disk is **low**.",
        "Confidence: medium\nPriority: high",
        "Medium confidence.\nHigh priority.",
        '{"reasoning": "The disk is low", "priority": "high"}',
        "| Priority | High |\n| Effort | Low |",
        "**Priority: High**\n\n- Low: for cosmetic faults\n- Medium: has a workaround",
        "Treat it as high. The low disk stops all work.",
        "Disk space is low, so the priority is high.",
        "Answer: low. Actually, it is high.",
        "The priority is low. Wait, production is down. The priority is high.",
        "Priority: high. Wait, the disk is low too.",
        "I don't think it's low; it is high.",
    ],
)
def test_a_reply_that_settles_on_a_label_gives_it(reply):
    assert passed(reply, LEVELS) == {"high"}


@pytest.mark.parametrize(
    "reply",
    [
        "It could be low, medium or high.",
        "low medium high",
        "Medium/High",
        "Either medium or high priority.",
        "- low\n- medium\n- high",
        "1. low\n2. medium\n3. high",
        "It is low. It is medium. It is high.",
        "Maybe low. Then again it might be high.",
        "Low. High.",
        "It is not high.",
        "I don't think this is high.",
        "I cannot tell whether the ticket is high priority.",
        "**low** or **high**",
        "low\n\nmedium\n\nhigh",
        "Answer: low\nAnswer: high",
        "- low: perhaps\n- high: perhaps",
    ],
)
@pytest.mark.parametrize("grader", [WORDS, {"kind": "contains"}, {"kind": "regex"}])
def test_a_reply_that_hedges_gives_no_label(reply, grader):
    assert passed(reply, LEVELS, grader) == set()


@pytest.mark.parametrize(
    ("labels", "reply", "given"),
    [
        (["urgent", "not urgent"], "This is not urgent.", {"not urgent"}),
        (["yes", "no"], "Yes, no receipt is needed.", {"yes"}),
        (["yes", "no"], "Yes and no.", set()),
        (["30 days", "receipt"], "Bring the receipt within 30 days.", {"30 days", "receipt"}),
        (["A", "B", "C"], "B is a better fit.", {"B"}),
        (["A", "B", "C"], "A, B or C", set()),
        (["A", "B"], "The correct answer is:\n\n**B) Paris**\n\nA) London is in the UK", {"B"}),
        (["A", "B"], "B) Paris\n\nA city on the Seine.", {"B"}),
        (["A", "B"], "Take each answer:\nA) too small\nB) fits\nSo B.", {"B"}),
        (["A", "B"], "A) London\nB) Paris", set()),
        (["A", "B"], "The answer is A given that B fails.", {"A"}),
        (["yes", "no"], "I have no idea.", set()),
        (["yes", "no"], "No refunds are given.", {"no"}),
        (["billing", "account"], "Route to billing. The account was charged twice.", {"billing"}),
        (["billing", "account"], "The account was charged twice. Route to billing.", {"billing"}),
        (["正面", "负面"], "这是正面的，不是负面的。", {"正面"}),  # noqa: RUF001
        (["正面", "负面"], "可能是正面或负面。", set()),
    ],
)
def test_other_sets_of_labels(labels, reply, given):
    assert passed(reply, labels * 2) == given


@pytest.mark.parametrize(
    ("reply", "given"),
    [
        ("Lima, which lies south of Quito.", {"Lima", "Quito"}),
        ("It is Lima, not Quito.", {"Lima"}),
        ("It is not Lima.", set()),
        ("The capital is Cusco, not Lima.", set()),
        ("Cusco rather than **Lima**.", set()),
        ("Lima is not the capital. Cusco is.", set()),
        ("I don't think it's Lima.", set()),
        ("Es ist Cusco, nicht Lima.", set()),
        ("It is Lima. Actually, it is Quito.", {"Quito"}),
        ("Do not miss Lima.", {"Lima"}),
        ("Lima or Quito.", set()),
        ("It could be Bogota, Lima or La Paz.", set()),
        (", ".join(CITIES), set()),
        ("See Oslo today. Try Lima next. Visit Cairo too. Fly to Quito last.", {"Oslo"}),
    ],
)
def test_answers_that_are_not_labels_may_stand_beside_others(reply, given):
    assert passed(reply, CITIES) == given


@pytest.mark.parametrize(
    ("words", "joint", "is_met"),
    [(CITIES, ", ", True), (CITIES, " or ", False), (LEVELS, ", ", False)],
)
def test_checks_may_list_keywords_but_not_labels_or_options(words, joint, is_met):
    cases = [
        Case(str(n), checks=({"kind": "contains", "expected": word},))
        for n, word in enumerate(words)
    ]
    [check] = against_hedging({c.id: checks_of(c, None, GRADERS.create) for c in cases})["1"]
    assert check.grader.matches(check.case, joint.join(words[:3] + words[4:])) is is_met


def test_a_number_among_many_is_not_given():
    assert passed("3, 4, 5, 6, 7", ["5", "Lima"]) == set()
    assert passed("2 plus 3 is 5", ["5", "Lima"]) == {"5"}


@pytest.mark.parametrize(
    ("answer", "right", "wrong"),
    [
        ("Málaga", unicodedata.normalize("NFD", "In Málaga."), "In Malaga."),
        ("cafe", "Cafe", "cafe\u0301"),
        ("30 days", "30\u00a0days", "130\u202fdays"),
        ("30 days", "You have **30** days.", "You have 14 days, not **30** days."),
        ("receipt", "No receipt is needed.", "Bring the box, not the receipt."),
        ("user_id", r"user\_id", "userid"),
        ("__init__", "Edit `__init__`.", "Edit init."),
        ("12", "**$12**", "-**$12**"),
        ("234", "*234*", "2*3*4"),
        ("refund", "re\u00adfu\u200bnd", "refund\u200bable"),
        ("don't", "don\u2019t", "dont"),
        ("e-mail", "e\u2011mail", "email"),
        ("Straße", "STRASSE", "Strase"),
        ("istanbul", "\u0130stanbul", "istanbullu"),
        ("May", "In May.", "It may be."),
        ("getUser", "`getUser`", "getuser"),
        ("42", "\uff14\uff12", "4\u00b2"),
        ("-12", "-$12", "$12"),
        ("12", "余额为12元", "余额为-12元"),
        ("$12", "$12", "\u2212$12"),
        ("जल", "यह जल है", "जला"),
        ("ला", "ला", "किला"),
        ("十二", "共十二个", "共二十二个"),
        ("\u2019", "it\u2019s", "it's"),
    ],
)
def test_an_answer_is_found_as_a_reader_would_find_it(answer, right, wrong):
    assert [bool(passed(reply, [answer])) for reply in (right, wrong)] == [True, False]


@pytest.mark.parametrize("kind", ["exact", "contains", "regex"])
def test_accents_are_one_spelling_for_every_text_grader(kind):
    assert passed("Ma\u0301laga", ["Málaga"], {"kind": kind})


@pytest.mark.parametrize(
    ("question", "answer", "unchanged"),
    [
        ('Curl the quotes: "go"', "\u201cgo\u201d", '"go"'),
        ("Put QUIET in lower case", "quiet", "QUIET"),
    ],
)
def test_spelling_counts_where_it_is_the_task(question, answer, unchanged):
    assert passed(answer, [answer], question=question)
    assert not passed(unchanged, [answer], question=question)


@pytest.mark.parametrize(
    ("reply", "number"),
    [
        *(
            (reply, "-12")
            for reply in ("-$12", "$-12", "\u2212€12", "-US$12", "-USD 12", "- x: -12")
        ),
        *(
            (reply, "-12")
            for reply in ("\u201312", "余额为-12元", "负12", "minus 12", "It is ($12).")
        ),
        *(
            (reply, "12")
            for reply in ("\uff11\uff12", "\u0661\u0662", "१२", "10-12", "20 minus 12")
        ),
        *(
            (reply, "12")
            for reply in ("12, not 15", "12 (from 3 rows)", "12 m\u00b2", "12 kg of CO2")
        ),
        *((reply, "12") for reply in ("Answer: 3 + 9 = 12", "Total - $12", "3, 4 and 5 make 12")),
        ("The answer is 12. It took 3 steps.", "12"),
        *((reply, "1234.5") for reply in ("1,234.50", "1.234,5", "1\u202f234,5", "1'234.5")),
        ("1,23,456", "123456"),
        ("12,5 kg", "12.5"),
        ("3万", "30000"),
        ("0.5, or 50%", "50"),
        ("12345678901234567891", "12345678901234567891"),
    ],
)
def test_a_number_is_read_with_its_sign_however_it_is_written(reply, number):
    opposite = number[1:] if number.startswith("-") else f"-{number}"
    assert passed(reply, [number, opposite], {"kind": "numeric"}) == {number}


@pytest.mark.parametrize(
    ("reply", "number"),
    [
        ("The total is **$100** for March 2024.", "100"),
        ("Revenue was $100 in 2024.", "100"),
        ("The 2 firms merged in 1998.", "1998"),
        ("Answer: 100\n\nWait, I missed a row. The correct total is 1.", "1"),
        ("It is 10. Actually, it's 12. That took 3 steps.", "12"),
        ("Answer: 12\nWait, let me check the 3 rows. Yes.", "12"),
        ("The total is $100: $60 from North and $40 from South.", "100"),
        ("The total is **$100**.\n\n- North: 3 x 20 = **$60**\n- South: **$40**", "100"),
        ("The total is 100. She spent 60, so 40 remain.", "40"),
        ("Total cost: 100\nChange: 20", "20"),
        ("The subtotal is **80**. With tax, 80 + 8 = 88.", "88"),
        ("**1. Find the cost**\nIt is 12.\n**2. Add tax**\nShe pays 13.", "13"),
        ("**Sales for 2024**\nThey came to 500.", "500"),
        ("## Answer\n\n42\n\n## Steps\n1. Add 40 and 2", "42"),
        ("**Answer:**\n\n3 boxes hold 4 each. That makes 12.", "12"),
        ('{"answer": 42, "confidence": 0.9}', "42"),
        ("It is 42 [1].\nConfidence: 95%", "42"),
        (r"\boxed{1{,}234}", "1234"),
        (r"The chance is \frac{1}{4}.", "0.25"),
        ("25 m^2", "25"),
        ("1.5 x 10^3", "1500"),
        ("Rs.500", "500"),
        ("0,125", "0.125"),
        ("-**$12**", "-12"),
        ("$(12.00)", "-12"),
    ],
)
def test_the_result_is_told_from_the_numbers_around_it(reply, number):
    others = [*re.findall(r"\d+", reply), "0.9", "0.5"]
    assert passed(reply, [number, *others], {"kind": "numeric"}) == {number}


@pytest.mark.parametrize(
    "reply",
    [
        "11 or 12",
        "Somewhere between 10 and 12",
        "$11, or maybe $12",
        "10, 11, 12",
        "10\n11\n12",
        "It is not 12.",
        "I doubt it is 12.",
    ],
)
def test_a_number_that_is_one_guess_of_several_is_no_answer(reply):
    assert passed(reply, ["10", "11", "12"], {"kind": "numeric"}) == set()


def test_an_experiment_from_before_rules_3_keeps_its_grading():
    assert passed("low, medium or high", LEVELS, released=True) == set(LEVELS)
    assert passed("Ma\u0301laga", ["Málaga"], released=True) == set()
    assert passed("-$12", ["12", "-12"], {"kind": "numeric"}, released=True) == {"12"}


@pytest.mark.parametrize(
    ("text", "is_short"),
    [
        ("北京市朝阳区", True),
        ("コンピューター", True),
        ("列出所有未付的发票并按日期排序", False),
        ("未払いの請求書を日付順に並べた一覧を作る", False),
        ("รายการใบแจ้งหนี้ที่ยังไม่ได้ชำระเรียงตามวันที่", False),
    ],
)
def test_words_are_counted_in_scripts_without_spaces(text, is_short):
    assert (word_count(text) <= 4) is is_short


@pytest.mark.parametrize(
    ("piece", "answers", "grader"),
    [
        ("maybe low. or high ", LEVELS, WORDS),
        ("5, 6, ", ["5", "Lima"], WORDS),
        ("**1** Total: 1\n- 2\n", ["5"], {"kind": "numeric"}),
        ("1,", ["5"], {"kind": "numeric"}),
        ("111 ", ["5"], {"kind": "numeric"}),
    ],
)
def test_a_reply_that_goes_on_and_on_is_read_in_time(piece, answers, grader):
    began = time.process_time()
    passed(piece * 10_000, answers, grader)
    assert time.process_time() - began < 5
