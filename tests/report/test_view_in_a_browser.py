"""`view` in real browsers, while a real night runs as far as each step of a test lets it."""

from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest

from skillratchet import view
from skillratchet.report.live import watcher
from skillratchet.report.sentences import activity
from tests.report.watching import MARKUP, PATIENCE_S, gated_world, night_in
from tests.support import SKILL

PLACE = """() => ({
    isAtTheCases: Math.abs(document.getElementById("cases").getBoundingClientRect().top) < 3,
    selected: getSelection().toString(),
    focused: document.activeElement.id || document.activeElement.textContent,
    open: ["live-edits", "c0001", "outputs"].filter((id) => document.getElementById(id).open),
    search: document.getElementById("search").value,
    rows: document.getElementById("range").textContent.split(";")[0],
    isTheSamePage: window.isTheSamePage,
})"""


@pytest.fixture(autouse=True)
def _little_waiting(monkeypatch):
    monkeypatch.setattr(watcher, "REST_PER_WORK", 1)
    monkeypatch.setattr(activity, "_FRESH_S", 0)


@contextmanager
def tab_in(browser, url):
    errors, tab = [], browser.new_page(viewport={"width": 1000, "height": 600})
    tab.on("pageerror", lambda error: errors.append(error))
    tab.goto(url)
    yield tab
    tab.close()
    assert errors == []


def shows(tab, selector, words):
    """It waits, through a reload too."""
    tab.locator(selector, has_text=words).first.wait_for(timeout=1000 * PATIENCE_S)


def test_a_night_goes_by_and_the_reader_keeps_their_place(browser, make_world):
    world = gated_world(make_world).begin()
    world.stage(files={"SKILL.md": SKILL + "Know topic17, topic18 and topic19.\n"})
    with (
        night_in(world, "--max-calls", 640, "--max-cost", 20) as night,
        view(world.workspace) as served,
        tab_in(browser, served.url) as tab,
    ):
        night.run_to(10)
        shows(tab, "#live", "10 of 640 calls")
        said = tab.inner_text("#live")
        for words in ("Running", "c0001", "This step: 5 of", "$0.10 of $20.00", "to the cap"):
            assert words in said

        night.run_to(300)
        shows(tab, "#live-edits", "after 2 rounds")
        assert "Best so far: c0001, 10.0% to 25.0%" in tab.inner_text("#live")
        assert MARKUP in tab.text_content("#live-edits")
        assert tab.locator("#live-edits [aria-label^=rising]").count() > 0
        assert tab.locator("#live-edits [aria-label^=falling]").count() > 0

        tab.evaluate("window.isTheSamePage = true")
        tab.click("#live-edits summary")
        tab.click("#c0001 > summary")
        tab.fill("#search", "held")
        tab.click("#down")
        tab.evaluate("""() => {
            const text = document.querySelector("#cases h2").firstChild;
            getSelection().setBaseAndExtent(text, 1, text, 4);
            document.getElementById("cases").scrollIntoView();
            document.body.style.overflowAnchor = "none";
        }""")
        place = tab.evaluate(PLACE)
        assert (place["open"], place["focused"], len(place["selected"])) == (["c0001"], "down", 3)
        assert (place["rows"], place["isAtTheCases"]) == ("Cases 21 to 40 of 60", True)
        night.run_to(370)
        shows(tab, "#live-edits", "after 3 rounds")
        assert tab.evaluate(PLACE) == place

        tab.locator("#grid button").first.evaluate("(cell) => cell.click()")
        place, dialog = tab.evaluate(PLACE), tab.inner_text("#outputs")
        assert ("outputs" in place["open"], place["isAtTheCases"]) == (True, True)
        night.finish()
        shows(tab, "#live", "No run is active")
        shows(tab, "nav", "Audit: intact")
        assert (tab.evaluate(PLACE), tab.inner_text("#outputs")) == (place, dialog)
        assert "c0002" in tab.text_content("#grid thead")
        assert tab.locator("img").count() == 0
        as_updated = tab.text_content("#candidates"), tab.text_content("#top"), tab.title()
        tab.reload()
        assert (
            tab.text_content("#candidates"),
            tab.text_content("#top"),
            tab.title(),
        ) == as_updated


def test_a_table_follows_a_night_from_before_its_start_to_its_death(launch, make_world, improved):
    world = gated_world(make_world)
    roots = [improved.clone("<img src=x>").workspace, world.workspace]
    with view(roots) as first:
        tab = launch("chromium").new_page()
        tab.goto(first.url)
        shows(tab, "#workspace-2", "Not there yet")
        shows(tab, "#workspace-1", "No run is active")
        assert "<img src=x>" in tab.inner_text("#workspace-1")
        tab.click("#workspace-2 a")
        shows(tab, "#live-notice", "once it is there")
        with night_in(world) as night:
            night.run_to(4)
            shows(tab, "nav", "Candidates")
            tab.click("#live-back")
            shows(tab, "#workspace-2", "4 calls, $0.04 spent")
            assert "Testing the pool's edits, round 1" in tab.inner_text("#workspace-2")
        shows(tab, "#workspace-2", "The last run died")
    shows(tab, "#live-lost", "The server cannot be reached")
    with view(roots, port=urlsplit(first.url).port) as second:
        assert tab.goto(first.url).status == 403
        tab.goto(second.url)
        tab.click("#workspace-2 a")
        shows(tab, "#live", "after 4 calls, and did not finish")
    tab.close()
