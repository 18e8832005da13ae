"""The pairs of edits here are model-labelled."""

import pytest

from tests.support import NOISE, SKILL, codes

IDEA = (
    "When the order number is missing, do not guess it; ask the customer and retry up to 3 times."
)
SAME = [
    IDEA,
    IDEA.upper(),
    IDEA.replace("missing, ", "missing,\n").replace("ask the ", "ask the\n  "),
    f"- **{IDEA}**",
    "If the order number is missing, don't guess it. Ask the customer, then retry up to three "
    "times.",
    "When an order number is absent, never guess it; always ask the customer and retry up to 3 "
    "times.",
    "Do not guess it; ask the customer and retry up to 3 times when the order number is missing.",
]
DIFFERENT = [
    IDEA.replace("3", "5"),
    IDEA.replace("3", "3.5"),
    IDEA.replace("do not guess", "guess"),
    IDEA.replace("do not guess it; ask", "guess it; do not ask"),
    IDEA.replace("is missing", "is not missing"),
    IDEA.replace("and retry", "before you retry"),
    "When the order number is missing, look it up from the email address in the billing system.",
    "Quote prices in the customer's own currency.",
]


@pytest.fixture
def rejected(started):
    assert not started.attempt(NOISE, IDEA)["accepted"]
    return started


@pytest.mark.parametrize("line", SAME)
def test_the_same_idea_is_refused(rejected, line):
    assert "c0001" in rejected.refused("already_rejected", "stage", *rejected.stage_flags(line))


@pytest.mark.parametrize("line", DIFFERENT)
def test_another_idea_is_staged(rejected, line):
    assert rejected.stage(line)["warnings"] == []


def test_letter_case_matters_in_a_code_span_alone(started):
    line = "Mail headers write the day and the month as `%a %b`."
    started.attempt(NOISE, line)
    flags = started.stage_flags(line.replace("Mail headers", "mail HEADERS"))
    message = started.refused("already_rejected", "stage", *flags)
    assert "Fixed 9 cases but broke 5. That is too close to tell from chance." in message
    assert "significance" not in message
    assert started.stage(line.replace("%a %b", "%A %B"))["warnings"] == []
    assert started.do("audit")["intact"]


def test_on_a_newer_parent_and_in_another_place(rejected):
    assert rejected.attempt(line="Greet the customer by name.")["accepted"]
    rejected.refused("already_rejected", "stage", *rejected.stage_flags(IDEA))
    best = (rejected.workspace / "snapshots/best/SKILL.md").read_text()
    moved = {"SKILL.md": best.replace("## Style", f"{IDEA}\n\n## Style")}
    rejected.refused("already_rejected", "stage", *rejected.stage_flags(files=moved))


def test_new_evidence_lets_it_in_and_is_recorded(rejected):
    staged = rejected.stage(IDEA, None, "--new-evidence", "Five trials now")
    assert codes(staged) == ["retest"]
    [entry] = rejected.do("ledger", "search", "five", "TRIALS")["entries"]
    assert (entry["data"]["retest_of"], entry["data"]["new_evidence"]) == (
        "c0001",
        "Five trials now",
    )
    assert rejected.decide(staged, *rejected.report(staged))["accepted"]


def test_staging_twice_buys_no_second_roll(started):
    first, second = started.stage(IDEA), started.stage(IDEA)
    started.decide(first, *started.report(first, NOISE))
    started.refused(
        "already_rejected", "decide", "--candidate-id", "c0002", *started.report(second)
    )


@pytest.mark.parametrize(
    ("path", "first", "again", "other"),
    [
        (
            "SKILL.md",
            SKILL.replace("short", "long"),
            SKILL.replace("short", "LONG"),
            SKILL.replace("short", "friendly"),
        ),
        (
            "SKILL.md",
            SKILL.replace("Answer in one short paragraph.\n", ""),
            SKILL.replace("\nAnswer in one short paragraph.\n", ""),
            SKILL.replace("Never share a customer's address.\n", ""),
        ),
        (
            "SKILL.md",
            SKILL.replace("Never", "NEVER"),
            SKILL.replace("Never share", "NEVER  share"),
            SKILL.replace("short", "SHORT"),
        ),
        (
            "SKILL.md",
            SKILL + "Convert miles to km.\n",
            SKILL + "convert miles to KM\n",
            SKILL + "Convert km to miles.\n",
        ),
        (
            "SKILL.md",
            SKILL + "Pass `%d/%m` to the date parser.\n",
            SKILL + "pass `%d/%m` to the\ndate parser\n",
            SKILL + "Pass `%d.%m` to the date parser.\n",
        ),
        (
            "SKILL.md",
            SKILL + "\u91cd\u8bd5\u8bf7\u6c42\u3002\n",
            SKILL + "\u91cd\u8bd5\n\u8bf7\u6c42\n",
            SKILL + "\u4e0d\u91cd\u8bd5\u8bf7\u6c42\u3002\n",
        ),
        ("scripts/tool.py", "print(1 < 2)\n", "print( 1<2 )\n", "print(1 <= 2)\n"),
    ],
    ids=["word", "deletion", "emphasis", "swap", "code span", "chinese", "script"],
)
def test_other_kinds_of_edit(lab, path, first, again, other):
    lab.init(allowed_paths=["**"])
    lab.attempt(NOISE, files={path: first})
    lab.refused("already_rejected", "stage", *lab.stage_flags(files={path: again}))
    assert lab.stage(files={path: other})["candidate_id"] == "c0002"


def test_a_rejection_keeps_what_was_learned(lab):
    def families(side, n):
        return {"family": "lost" if n in (9, 10) else "won" if n < 2 else f"f{n}"}

    lab.init_with_results()
    lab.attempt_with_results(NOISE, IDEA, families)
    [entry] = lab.do("ledger", "--search", "guess", "--event", "rejected")["entries"]
    assert entry["hypothesis"] == "It helps"
    assert f"+{IDEA}\n" in entry["patch"]
    assert "won" in entry["repaired_families"]
    assert "lost" in entry["regressed_families"]
    decision = entry["data"]["decision"]
    assert decision["candidate_metrics"]["task_success_rate"] == 0.54
    assert decision["reasons"]
    assert decision["retry"]
    assert lab.do("ledger", "search", "unicorn")["entries"] == []


@pytest.mark.parametrize(
    ("sentence", "one", "other", "same"),
    [
        ("Format the final report as {} with one record per customer.", "JSON", "CSV", False),
        ("Flag the invoice for review if {} line items are missing.", "any", "all", False),
        ("You {} escalate billing disputes to a manager.", "must", "can", False),
        ("Work out each line's total as price {} quantity.", "*", "/", False),
        ('Separate the columns of the table with "{}".', ";", "|", False),
        ("Keep answers {} 100 words.", "under", "below", True),
        ("Sample any table larger than {} rows.", "1,000", "1000", True),
        ("{} a short summary at the top of the response.", "Include", "Add", True),
        ("Format the final report as {} with one record per customer.", "JSON", "json", True),
    ],
)
def test_one_word_can_make_another_idea(started, sentence, one, other, same):
    started.attempt(NOISE, sentence.format(one))
    result = started.do("stage", *started.stage_flags(sentence.format(other)), status=2 * same)
    assert result["ok"] or result["error"]["code"] == "already_rejected"
