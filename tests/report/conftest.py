"""Headless browsers, as the system installed them. A test that takes `browser` runs in each."""

import shutil
from functools import cache

import pytest

from tests.support import missing

PROGRAMS = {"chromium": ("chromium", "chromium-browser"), "firefox": ("firefox-esr", "firefox")}
OPTIONS = {
    "chromium": {},
    "firefox": {
        "channel": "moz-firefox",
        # Playwright loses a page that Back brings out of memory, so Back loads it again.
        "firefox_user_prefs": {"browser.sessionhistory.max_total_viewers": 0},
    },
}


@pytest.fixture(scope="module")
def launch():
    """Starts a browser, by name, the first time that it is asked for."""
    from playwright.sync_api import sync_playwright

    @cache
    def started(name):
        if not (path := next(filter(None, map(shutil.which, PROGRAMS[name])), None)):
            missing(f"{name} is not on PATH")
        return getattr(playwright, name).launch(executable_path=path, **OPTIONS[name])

    with sync_playwright() as playwright:
        yield started


@pytest.fixture(params=PROGRAMS)
def browser(request, launch):
    """Firefox cannot be told to prefer dark colours, so test those with `launch("chromium")`."""
    return launch(request.param)
