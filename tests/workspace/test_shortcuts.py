"""What makes large workspaces quick must hide no damage."""

import json
import os

from skillratchet.base.canonical import canonical, sha256
from tests.support import tree, write


def test_a_large_candidate_shares_unchanged_files_and_is_still_watched(lab):
    write(lab.skill / "assets/large.bin", bytes(2 * 10**6))
    lab.init()
    staged = lab.stage()
    best, copy = lab.workspace / "snapshots/best", lab.workspace / "candidates/c0001/skill"
    assert [os.path.samefile(best / n, copy / n) for n in ("assets/large.bin", "SKILL.md")] == [
        True,
        False,
    ]
    before = tree(best), tree(copy)
    (copy / "assets/large.bin").chmod(0o644)
    (copy / "assets/large.bin").write_text("changed in place")
    lab.refused("snapshot_drift", "decide", "--candidate-id", "c0001", *lab.report(staged))
    lab.do("audit", "--repair")
    assert (tree(best), tree(copy)) == before
    assert lab.decide(staged, *lab.report(staged))["accepted"]


def test_the_audit_refuses_a_sealed_line_that_is_not_canonical(improved):
    *lines, last = improved.ledger.read_bytes().splitlines(keepends=True)
    body = json.loads(last)
    unsealed = canonical({k: v for k, v in body.items() if k != "hash"}).replace(
        b'"rules":', b'"rules":9,"rules":'
    )
    sealed = unsealed.replace(b',"prev":', b',"hash":"%s","prev":' % sha256(unsealed).encode())
    improved.ledger.write_bytes(b"".join([*lines, sealed, b"\n"]))
    improved.do("status")
    assert improved.do("audit", status=3)["findings"][0]["code"] == "ledger_damaged"
