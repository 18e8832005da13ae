"""Headless browsers, as the system installed them. A test that takes `browser` runs in each."""

import shutil
from functools import cache

import pytest

from tests.support import missing

PROGRAMS = {"chromium": ("chromium", "chromium-browser"), "firefox": ("firefox-esr", "firefox")}


@pytest.fixture(scope="module")
def launch():
    """Starts a browser, by name, the first time that it is asked for."""
    from playwright.sync_api import sync_playwright

    @cache
    def started(name):
        if not (path := next(filter(None, map(shutil.which, PROGRAMS[name])), None)):
            missing(f"{name} is not on PATH")
        channel = "moz-firefox" if name == "firefox" else None
        return getattr(playwright, name).launch(executable_path=path, channel=channel)

    with sync_playwright() as playwright:
        yield started


@pytest.fixture(params=PROGRAMS)
def browser(request, launch):
    """Firefox cannot be told to prefer dark colours, so test those with `launch("chromium")`."""
    return launch(request.param)
