"""A checker written from docs/reference/workspace.md alone. It imports nothing of the tool's."""

import hashlib
import json
from fractions import Fraction
from math import comb


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def canonical(value):
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def check(root):
    """The best version's fingerprint, and how many McNemar p-values were confirmed."""

    def stored(name):
        data = (root / "objects" / name[:2] / name[2:]).read_bytes()
        assert sha256(data) == name
        return data

    def verified(version):
        files = json.loads(stored(version["manifest"]))
        stream = b"".join(f["path"].encode() + b"\0" + stored(f["sha256"]) + b"\0" for f in files)
        assert sha256(stream) == version["fingerprint"]
        return version

    previous, best, staged, confirmed = None, None, {}, 0
    for seq, text in enumerate((root / "ledger.jsonl").read_bytes().splitlines(), 1):
        line = json.loads(text)
        claimed, event, data = line.pop("hash"), line["event"], line["data"]
        assert (line["seq"], line["prev"], sha256(canonical(line))) == (seq, previous, claimed)
        previous = claimed
        if event == "initialized":
            best = verified(data["baseline"])
        elif event == "candidate_staged":
            assert data["parent"] == best
            staged[data["candidate_id"]] = verified(data["candidate"])
        elif event == "candidate_accepted":
            best = staged[data["candidate_id"]]
        elif event == "calls_charged":
            files = root / "calls.jsonl", *sorted(root.glob("calls/*.jsonl"))
            journal = b"".join(file.read_bytes() for file in files)[: data["journal_bytes"]]
            assert sha256(journal) == data["journal_sha256"]
        statistics = data.get("decision", {}).get("statistics", {})
        if statistics.get("method") == "mcnemar" and data["evidence"]["parent"]:
            parent, candidate = (
                {c["id"]: c["trials"]["1"]["passed"] for c in json.loads(stored(name))["cases"]}
                for name in (data["evidence"]["parent"], data["evidence"]["candidate"])
            )
            wins = sum(candidate[name] > parent[name] for name in parent)
            flips = sum(candidate[name] != parent[name] for name in parent)
            tail = sum(comb(flips, k) for k in range(wins, flips + 1)) - Fraction(
                comb(flips, wins), 2
            )
            assert abs(tail / 2**flips / Fraction(statistics["p_value"]) - 1) < 1e-9
            confirmed += 1
    return best["fingerprint"], confirmed
