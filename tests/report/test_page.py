"""The report's page, as a reader uses it in a browser."""

from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.report.reported import (
    AWKWARD,
    LONG_ID,
    draft_only,
    judged_night,
    many_candidates,
    report,
)
from tests.support import EVALUATORS

PHONE = {"width": 360, "height": 700}


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    world = judged_night(tmp_path_factory.mktemp("night"))
    return SimpleNamespace(
        plain=report(world, ".html"), full=report(world, ".html", "--include-text")
    )


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    return report(many_candidates(tmp_path_factory.mktemp("many")), ".html")


@pytest.fixture
def open_in():
    """Opens a page, and fails if it errs, fetches anything or opens an alert."""
    contexts, trouble = [], []

    def open_page(browser, path, **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        for event in ("pageerror", "dialog", "console"):
            page.on(event, lambda detail: trouble.append(str(detail)))
        page.on("request", lambda r: r.url.startswith(("file:", "data:")) or trouble.append(r.url))
        page.goto(path.as_uri())
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert trouble == []


@pytest.fixture
def visit(open_in, browser):
    return lambda path, **options: open_in(browser, path, **options)


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def is_in_view(page, selector):
    box = page.locator(selector).first.bounding_box()
    return box["y"] >= 0 and box["y"] + box["height"] <= page.viewport_size["height"]


def test_a_case_shows_both_sides_work_with_the_differences_marked(night, visit):
    page = visit(night.full)
    assert is_in_view(page, "#next .command")
    page.focus("#search")
    page.keyboard.type("held-0")
    page.select_option("#outcome", label="broken")
    assert page.locator("#grid button").count() == page.locator("#grid .regression").count() == 3
    page.focus("#column")
    for key in ("Tab", "ArrowDown", "ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    assert texts(page, "#outputs-title") == [f"{LONG_ID}held-0-2, c0002: broken"]
    assert texts(page, "#outputs h4") == ["Trial 1 of 2", "Trial 2 of 2"]
    assert texts(page, "#outputs-body > pre")[:2] == [
        f"topic0 heldword2 {AWKWARD[:-1]}\\x1b",
        "about topic0",
    ]
    trial = page.locator(".trial").first
    assert texts(trial, ".verdicts div") == ["Before (baseline): passed", "After (c0002): failed"]
    assert [each.split(":")[0] for each in texts(trial, "h5")] == [
        *("Criterion", "Criterion", "Score", "Output", "File", "Tool calls")
    ]
    criterion, _, output, file, tools = trial.locator(".sides.differs").all()
    assert texts(criterion, "b") == ["met", "not met"]
    assert texts(criterion, "pre")[1].startswith("It never names the topic. </script>")
    assert texts(output, "mark") == ["read", "about topic0", "skipped", "no idea"]
    assert all("characters cut" in each and len(each) < 1500 for each in texts(output, "pre"))
    assert (texts(file, "mark"), texts(tools, "mark")) == (
        ["about topic0", "no idea"],
        ["\nGrep topic0"],
    )
    assert page.locator("img, pre b").count() == 0

    page.keyboard.press("End")
    page.evaluate("document.getElementById('outputs-body').scrollTop = 1e6")
    page.keyboard.press("Escape")
    expect(page.get_by_label(f"{LONG_ID}held-0-2, c0002: broken").first).to_be_focused()
    page.keyboard.press("Enter")
    assert is_in_view(page, "#outputs-body > pre") and is_in_view(page, "#outputs button")

    page.keyboard.press("Escape")
    page.fill("#search", "")
    page.select_option("#outcome", label="no verdict")
    page.click("#grid .error")
    assert texts(page, ".verdicts b")[:2] == ["failed", "no verdict"]
    assert "the sandbox fell over: </script>" in page.inner_text("#outputs")


def test_the_filters_and_links_lead_where_they_say(night, visit):
    page = visit(night.plain, viewport=PHONE)
    assert AWKWARD[:-1] in page.inner_text("#c0001 summary")
    assert "over budget" in page.inner_text("#rejected")
    assert all(link.bounding_box()["height"] >= 44 for link in page.locator("nav a").all())
    assert "+40.0 points (+13.3 to +60.8)" in page.inner_text("#effects")
    for _ in range(2):
        page.click("#lineage a")
        expect(page.locator("#c0002 .add").first).to_be_visible()
        page.click("#c0002 > summary")
        expect(page.locator("#c0002 .add").first).to_be_hidden()

    page.fill("#search", "Billing")
    assert texts(page, "#grid tbody th span") == [f"{LONG_ID}held-3-{n}" for n in range(3)]
    is_clipped = "(names) => names.some((name) => name.scrollWidth > name.clientWidth)"
    assert not page.eval_on_selector_all("#grid tbody th span", is_clipped)
    page.click("#grid button")
    assert "--include-text" in page.inner_text("#outputs .command")
    assert texts(page, ".verdicts b") == ["failed", "passed"] * 2
    page.click("#outputs button")

    page.click("#c0001 > summary")
    page.click("#c0001 [data-column]")
    assert (page.input_value("#column"), page.input_value("#search")) == ("c0001", "")
    assert texts(page, "#grid tbody th span") == [f"{LONG_ID}train-2-0"]
    page.click("#grid button")
    assert "Answer: no idea" in page.inner_text("#outputs")


def test_many_candidates_are_paged_and_the_reader_keeps_their_place(many, visit, tmp_path):
    page = visit(many)
    assert texts(page, "#changed-1 :is(.add, .del)") == ["----", "--- a/old rule", "+++ b/new rule"]
    assert "Withdrawn because: </script>" in page.inner_text("#c0028 summary")
    assert "Fixed 9 cases but broke 5. That is too close" in page.inner_text("#c0002 summary")
    page.click("#right")
    page.focus("#down")
    for _ in range(6):
        page.keyboard.press("Enter")
    assert page.inner_text("#range") == "Cases 81 to 100 of 100; candidates 26 to 27 of 27."
    assert page.evaluate("[document.activeElement.id, document.activeElement.ariaDisabled]") == [
        *("down", "true")
    ]

    page.select_option("#column", "accepted")
    page.select_option("#outcome", label="broken")
    (tmp_path / "other.html").write_text("<!doctype html><meta charset=utf-8><title>Other</title>")
    page.goto((tmp_path / "other.html").as_uri())
    page.evaluate("setTimeout(() => history.back())")  # so that the call returns first
    expect(page.locator("#range")).to_have_text("Cases 1 to 2 of 2; candidates 1 to 1 of 1.")
    assert (page.input_value("#column"), page.input_value("#outcome")) == ("accepted", "-")


def test_imported_outputs_and_errors(lab, launch, open_in):
    parent, candidate = (EVALUATORS / f"promptfoo/{side}.json" for side in ("parent", "candidate"))
    lab.init("--baseline-results", parent, max_infrastructure_failures=1)
    lab.decide(lab.stage(), "--parent-results", parent, "--candidate-results", candidate)
    page = open_in(launch("chromium"), report(lab, ".html", "--include-text"))
    assert (page.locator("#grid .error").count(), page.is_disabled("#down")) == (1, True)
    assert "imported from promptfoo" in page.inner_text("#facts")
    page.get_by_label("unit-km, c0001: fixed").click()
    assert texts(page, "#outputs .differs pre")[-2:] == ["unsure", "2.5 km"]


CONTRAST = """() => {
  const light = (colour) => {
    const [r, g, b] = colour.match(/[\\d.]+/g).map((v) => ((v / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (node) => {
    const colour = getComputedStyle(node).backgroundColor;
    return colour.startsWith("rgba") ? behind(node.parentElement) : colour;
  };
  return Math.min(...[...document.querySelectorAll("main :not(option)")].map((node) => {
    const ratio = light(getComputedStyle(node).color) / light(behind(node));
    return Math.max(ratio, 1 / ratio);
  }));
}"""


def test_it_fits_and_can_be_read(night, many, make_world, launch, open_in):
    for path in (night.full, many, report(draft_only(make_world), ".html")):
        page = open_in(launch("chromium"), path, viewport=PHONE)
        assert is_in_view(page, "#next .command")
        page.evaluate("document.querySelectorAll('details').forEach((part) => (part.open = true))")
        page.click("#grid button")
        for scheme, width in (("light", 360), ("dark", 1280)):
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.eval_on_selector("#outputs-body", "(e) => e.scrollWidth <= e.clientWidth")
            assert page.evaluate(CONTRAST) >= 4.5
        assert len(set(texts(page, "#legend .cell"))) == 6
        assert page.locator("img").count() == 0
