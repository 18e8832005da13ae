"""A program that follows a release's manual keeps working, but for the changes listed here."""

import pytest

from tests.compatibility.surface import facts
from tests.support import CHECKOUT

RELEASES = sorted(CHECKOUT.glob("tests/fixtures/surface/*.txt"))
CHANGED = {
    "command optimize-skill check --fail-on defaults to 'harm'": "--fail-on",
    "python check(fail_on = 'harm') at KEYWORD_ONLY": "--fail-on",
    "command optimize-skill cases grow --output: option text nargs=1 required": "--output",
    "python grow_cases(output) at KEYWORD_ONLY": "--output",
    'schema objective .evaluation.sandbox defaults to "none"': "evaluation.sandbox",
    'schema objective .search.strategy defaults to "one_at_a_time"': "search.strategy",
}
"""Each fact that was changed on purpose, and the name under which CHANGELOG.md explains it."""


@pytest.fixture(scope="module")
def today():
    return facts()


def promises(release):
    """The first release also listed the modules of `contracts`, which no manual has shown."""
    return {fact for fact in release.read_text().splitlines() if not fact.startswith("contract ")}


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_nothing_released_is_removed_or_changed(release, today):
    released = promises(release)
    assert "command optimize-skill run --jobs: option integer nargs=1" in released
    assert sorted(released - today - CHANGED.keys()) == []


def test_each_deliberate_change_has_an_upgrade_step(today):
    assert CHANGED.keys() <= {fact for release in RELEASES for fact in promises(release)}
    for fact in CHANGED.keys() - today:
        assert CHANGED[fact] in (CHECKOUT / "CHANGELOG.md").read_text(), fact
