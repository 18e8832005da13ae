"""What the report says, in Markdown and in the page's source. `test_page.py` uses a browser."""

import html
import json
import re
import shlex
import shutil

import pytest
from markdown_it import MarkdownIt

from tests.nights import cases
from tests.pools import offer_topics, pool_world
from tests.report.reported import AWKWARD, draft_only, judged_night, report
from tests.support import HARM, NOISE, cli_text, codes, write

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    return judged_night(tmp_path_factory.mktemp("night"))


def words_of(source):
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", source)).replace("`", " ").split())


def first_screens(lab):
    """The page's and the Markdown's, as plain words."""
    page, summary = (report(lab, suffix).read_text() for suffix in (".html", ".md"))
    header = re.search("<header.*?</header>", page, re.DOTALL)[0].replace("&rarr;", "to")
    opening = MarkdownIt().render(summary.partition("\n###")[0].partition("\n")[2])
    return [words_of(header).lower(), words_of(opening).lower()]


def assert_first_screens(lab, *phrases):
    for screen in first_screens(lab):
        labels = ["cost", "utc", "agent", "grader", "next."]
        assert [each for each in (*phrases, *labels) if each.lower() not in screen] == [], screen


def data_of(page):
    return json.loads(re.search('type="application/json">(.*?)</script>', page.read_text())[1])


def pasted(line):
    return cli_text(*shlex.split(line)[1:])


def test_the_first_screen_from_the_start_to_a_pass(lab):
    lab.init()
    assert_first_screens(lab, "Nothing proven", "50.0%", "No edit has been tried", "checkout best")
    lab.attempt()
    assert_first_screens(
        lab,
        *("Not yet proven", "50.0% to 68.0%", "on the validation cases", "they run high"),
        *("Fixed 20 cases but broke 2", "95% interval +9.9 to +27.3", "optimize-skill finalize"),
    )
    lab.do("finalize", "--output", lab.path(), *lab.final_report((30, 0, 40, 30)))
    assert_first_screens(lab, "passed the final test", "40.0% to 70.0%", "100 held-out", "Ship it")
    assert first_screens(lab)[0].startswith("proven ")


@pytest.mark.parametrize(
    ("counts", "phrases"),
    [
        (NOISE, ["was inconclusive", "50.0% to 54.0%", "too close to tell", "+4.0 points"]),
        (HARM, ["by doing harm", "50.0% to 32.0%", "Made it 18 points worse"]),
    ],
)
def test_the_first_screen_of_a_failure_and_of_its_successor(improved, counts, phrases):
    improved.do("finalize", "--output", improved.path(), *improved.final_report(counts))
    assert_first_screens(improved, "Not proven", "optimize-skill init --from", *phrases)
    later = improved.neighbour()
    later.do("init", "--from", improved.workspace, *later.init_flags()[2:])
    earlier = "tried 1 candidate and accepted 1. The last final test"
    assert_first_screens(later, "Nothing new is proven", "50.0%", earlier)


def test_a_candidate_that_waits_is_not_said_to_have_failed(lab):
    lab.init()
    lab.attempt(NOISE)
    lab.stage("Another rule.")
    tried = "It tried 1 candidate, and none passed the gate."
    assert_first_screens(lab, f"{tried} 1 candidate waits for a decision.")


def test_a_pass_with_no_test_is_not_called_proven(lab):
    lab.init(statistics={"test": "none"})
    lab.attempt()
    lab.do("finalize", "--output", lab.path(), *lab.final_report())
    assert_first_screens(lab, "Passed, but not proven", "No test was run")


def test_the_first_screen_says_what_release_evidence_is_missing(lab):
    lab.init(requires=["review"])
    lab.attempt()
    assert_first_screens(lab, "Cannot ship", "requires review evidence", "optimize-skill review")


def test_a_damaged_copy_gives_no_claim_and_the_command_that_mends_it(improved):
    write(improved.workspace / "snapshots/best/SKILL.md", "x")
    assert_first_screens(improved, "No claim", "snapshots/best was changed", "50.0% to 68.0%")
    result = improved.do("report", "--output", summary := improved.path(".md"))
    assert (codes(result), "found damage" in result["verdict"]) == (["snapshot_drift"], True)
    assert pasted(re.search("```sh\n(.*)", summary.read_text())[1])[0] == 0
    assert improved.do("audit")["intact"]


@pytest.mark.parametrize("lost", ["calls.jsonl", "objects"])
def test_what_damage_has_made_unreadable_is_left_out(night, lab, lost):
    shutil.copytree(night.workspace, lab.workspace)
    skill = (night.workspace / "snapshots/best/SKILL.md").read_bytes()
    files = (path for path in (lab.workspace / "objects").rglob("*") if path.is_file())
    holder = next(path for path in files if path.read_bytes() == skill)
    write(holder if lost == "objects" else lab.workspace / lost, "{}\n")
    assert_first_screens(lab, "No claim", "Restore the workspace", "20.0% to 60.0%")
    assert "trainword" not in report(lab, ".html", "--include-text").read_text()


def test_a_measured_night_names_its_cost_agent_and_grader(night):
    calls = night.state()["calls"]
    cost = sum(call["reply"]["cost"] or 0 for call in night.journal())
    spent = f"${cost:.2f} for {calls} calls"
    assert_first_screens(night, spent, "agent.py:answer", "agent.py:judge, as a judge", "30 trials")


def test_a_draft_is_only_likely_and_each_edit_and_part_has_its_figures(make_world):
    world = draft_only(make_world)
    assert_first_screens(world, "Likely, not proven", "on 16 unseen train cases", "not ready")
    edits, page = world.do("status")["edits"], report(world, ".html")
    summary = report(world, ".md").read_text()
    for edit, fate in zip(edits, ["rejected", "in the draft", "in the draft"], strict=True):
        figures = "{:+.1f} points ({:+.1f} to {:+.1f})".format(
            *(100 * value for value in (edit["effect"], *edit["interval"]))
        )
        assert f"{edit['id']} {fate} {figures}" in words_of(page.read_text())
        assert re.search(rf"\| {edit['id']} .* \| {fate} \| {re.escape(figures)}", summary)
    worth = r"helps \+\d+\.\d points \(\+.{,20}\) ## Topics Know topic5"
    assert re.search(worth, words_of(page.read_text()))
    assert re.search(r"## Topics Know topic5.* \| helps \| \+", summary)
    assert ("<img" in page.read_text(), markup_in(summary)) == (False, set())
    [column] = data_of(page)["columns"]
    gained = world.do("status")["draft"]["estimated_gain"]
    assert (column["id"], column["cells"].count("+")) == ("draft", 16 * gained)


def test_a_pool_that_never_ran_the_baseline_alone_estimates_its_score(make_world):
    world = pool_world(make_world, {"min_delta": 0.9})
    offer_topics(world, *range(2, 10))
    assert world.run("--max-calls", 130)["candidates"] == []
    for screen in first_screens(world):
        before = int(re.search(r"about (\d+)%", screen)[1])
        assert ("train cases, estimated" in screen, "no evidence yet" in screen) == (True, True)
        assert before == pytest.approx(10, abs=8)  # it knows two topics in twenty


def markup_in(summary):
    tokens = MarkdownIt("commonmark").enable("table").parse(summary.partition("\n")[2])
    kinds = {each.type for token in tokens for each in (token, *(token.children or ()))}
    return kinds & {"html_block", "html_inline", "link_open", "image", "em_open"}


def test_markdown_shows_a_case_and_keeps_users_text_as_text(night):
    text = report(night, ".md", "--include-text").read_text()
    assert (markup_in(text), "\x1b" in text, "{{7*7}}" in text) == (set(), False, True)
    case = text.split("\n#### ")[1]
    for line in (
        "held-0-0 `: broken",
        "Trial 2 of 2: passed before (`-`), and failed after (`+`).",
        "\n+ (not met)\n+ It never names the topic.",
        "\n- Answer: about topic0\n",
        "\n+ Answer: no idea\n",
        "@@ File: <b>answer.md @@",
        "\n- Grep topic0\n",
    ):
        assert line in case
    assert "\n+++ b/new rule\n" in text


def test_test_cases_never_appear_and_validation_text_only_if_asked(night):
    for suffix in (".html", ".md"):
        plain, full = (report(night, suffix, *f).read_text() for f in ((), ["--include-text"]))
        assert ("heldword" in plain, "heldword" in full) == (False, True)
        assert not any(word in plain for word in ("about topic3", "fell over", "Grep topic3"))
        assert not any(word in plain + full for word in ("final-", "finalword"))


def test_the_audit_section_has_the_command_that_checks_the_head(improved):
    [line] = re.findall(".*--expect-head.*", text := report(improved, ".md").read_text())
    assert line in html.unescape(report(improved, ".html").read_text())
    assert (pasted(line)[0], "kept elsewhere" in text) == (0, True)
    write(improved.ledger, b"".join(improved.ledger.read_bytes().splitlines(True)[:-1]))
    assert pasted(line)[0] == 3


def test_a_long_change_lists_every_file_and_gives_the_command_for_the_rest(lab):
    budget = dict.fromkeys(["max_added_lines", "max_total_line_changes"], 9000)
    budget |= {"max_changed_files": 3, "max_deleted_lines": 9, "max_binary_bytes": 0}
    lab.init(edit_budget=budget)
    long = "".join(f"Rule {n}\n" for n in range(3000))
    files = {"references/a long one.md": long, "references/notes.md": "# Notes\r\n\r\nLast.\r\n"}
    lab.decide(staged := lab.stage("Short.", files), *lab.report(staged))
    for suffix in (".md", ".html"):
        text = html.unescape(report(lab, suffix).read_text())
        assert all(
            each in text for each in ("a long one.md", "new, +3,000 -0", "+Last.", "+Short.")
        )
        assert ("Rule 100" in text, "Rule 2999" in text) == (True, False)
        status, patch, _ = pasted(re.search("optimize-skill diff [^<\n]*", text)[0])
        assert (status, "+Rule 2999" in patch) == (0, True)


def test_markdown_fits_in_a_pull_request_and_says_why_an_idea_was_withdrawn(started):
    for _ in range(35):
        started.do("stage", "--candidate-root", started.edit(), "--hypothesis", "long " * 2000)
    started.do("withdraw", "--candidate-id", "c0035", "--reason", AWKWARD)
    text = report(started, ".md").read_text()
    assert (len(text) < 20_000, "the other 5" in text, markup_in(text)) == (True, True, set())
    assert re.search(r"\| withdrawn \| Withdrawn because: .*onerror", text)


def test_only_a_report_is_overwritten(improved):
    path = report(improved, ".html")
    improved.do("report", "--output", path)
    notes = write(improved.path(".md"), "# My notes")
    improved.refused("output_exists", "report", "--output", notes)
    improved.refused("usage_error", "report", "--output", improved.path(".pdf"))


def test_changed_cases_get_the_room_on_a_full_page(night, monkeypatch):
    monkeypatch.setattr("skillratchet.report.page.render.MOST_PAIRS", 38)
    data = data_of(report(night, ".html", "--include-text"))
    screened, accepted = data["columns"]
    shown = sorted(accepted["cells"][int(row)] for row in accepted["trials"])
    assert ("".join(shown), screened["trials"]) == ("!" + "+" * 15 + "---", {})
    status, out, _ = pasted(f"{screened['show']} {data['cases'][-1]['word']}")
    assert (status, len(json.loads(out)["cases"])) == (0, 1)


def test_a_pooled_parents_result_is_found_in_its_earlier_run(make_world):
    rows = [row for row in cases() if row["id"].endswith("0")]
    world = make_world(rows=rows, objective={"statistics": {"pool_parent": True}}).begin()
    for _ in range(5):
        world.do("decide", "--candidate-id", world.stage()["candidate_id"])
    page = report(world, ".html", "--include-text")
    assert ("from an earlier run" in page.read_text(), "not kept" in page.read_text()) == (
        True,
        False,
    )
