"""The cache of `check` holds the agents' work, so other users cannot enter it."""

import stat

from skillratchet.workspace.disk import cache_root


def test_only_its_owner_can_enter_it(shop):
    shop.edit([1, 1, 1, 1, 1, 0])
    shop.one("--trials", 1)
    [folder] = (cache_root() / "checks").iterdir()
    assert (stat.S_IMODE(folder.stat().st_mode), any(folder.rglob("calls.jsonl"))) == (0o700, True)
