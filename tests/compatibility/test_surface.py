"""Programs written against a release keep working: its surface may grow, and never shrink."""

import pytest

from tests.compatibility.surface import facts
from tests.support import CHECKOUT

RELEASES = sorted(CHECKOUT.glob("tests/fixtures/surface/*.txt"))


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_nothing_released_is_removed_or_changed(release):
    released = set(release.read_text().splitlines())
    assert "command optimize-skill run --jobs: option integer nargs=1" in released
    assert sorted(released - facts()) == []
