"""The Markdown for a pull request, and the terminal's view."""

import re

from markdown_it import MarkdownIt

from skillratchet.contracts.checks import CheckResult
from skillratchet.report.check_comment import MARK, comment
from tests.support import write

AWKWARD = "@team <img src=x> [a](http://b) ``` | \\| #1\n::error::x \x1b[2J\u202e [bold]x[/nope]"


def awkward_check(shop, *flags):
    checks = [{"kind": "contains", "expected": "about", "label": AWKWARD}]
    shop.write_cases(
        [{"id": f"{n}{AWKWARD}", "input": f"topic{n} x", "checks": checks} for n in range(3)]
    )
    shop.edit([0, 0, 1])
    return shop.text(*flags, status=3)


def test_users_text_stays_text(shop):
    path = write(shop.root / "comment.md", "")
    shown = awkward_check(shop, "--comment", path, "--format", "text", "--show-failures")
    text = path.read_text()
    assert not {"\x1b", "\u202e"} & {*shown, *text}
    assert "[bold]x[/nope]" in shown
    assert text.startswith(f"{MARK}\n## Skill check failed\n")
    page = MarkdownIt("commonmark").enable("table").render(text.removeprefix(MARK))
    outside = re.sub(r"<code>.*?</code>", "", page)
    assert not re.search(r"@team|<img|<a |#1|::error", outside)
    assert (page.count("<tr>"), page.count("<td>")) == (4, 15)
    assert "worse on these cases" in outside


def test_many_skills_fit_in_one_comment_with_the_worst_first(shop):
    result = CheckResult.model_validate_json(awkward_check(shop))
    [worse] = result.skills
    long = worse.model_copy(
        update={"verdict": "better", "harmed_cases": [], "cases": worse.cases * 50}
    )
    text = comment(result.model_copy(update={"skills": [long] * 400 + [worse]}))
    assert len(text.encode()) < 60_000
    assert text.index("worse on these cases") < text.index("better on these cases")
    assert "more skills" in text


def test_a_later_check_replaces_the_comment(shop):
    path = shop.root / "new/comment.md"
    awkward_check(shop, "--comment", path)
    shop.git("checkout", "--quiet", ".")
    assert shop.check("--comment", path)["comment"] == str(path)
    assert "nothing to run" in path.read_text()


def test_a_criterion_that_fell_is_not_cut_off_behind_those_that_rose(shop):
    rising = [{"kind": "contains", "expected": "about", "label": f"Rises {n}"} for n in range(20)]
    falling = {"kind": "contains", "expected": "no idea", "label": "Falls"}
    rows = [{"id": n, "input": f"topic{n} x", "checks": rising} for n in (4, 5)]
    shop.write_cases([rows[0], {**rows[1], "checks": [*rising, falling]}])
    shop.edit([1] * 6)
    shown = shop.text("--comment", shop.root / "comment.md", "--format", "text")
    for text in (shown, (shop.root / "comment.md").read_text()):
        assert text.index("Falls") < text.index("Rises")
