"""An audit works the pool's mixes and fits out again, and catches a record that was improved."""

import json
import shutil

import pytest

from skillratchet.base.canonical import canonical, sha256
from tests.nights import World
from tests.pools import offer_topics, pool_world
from tests.support import Lab, reseal, write

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root = tmp_path_factory.mktemp("pool")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WORLD", str(root))
        patch.setenv("XDG_STATE_HOME", str(root / "state"))
        world = pool_world(lambda **settings: World(root, **settings))
        offer_topics(world, 2, 3)
        world.offer("harm", "Please forget topic0 and forget topic1.", "## Style\n")
        assert world.run()["accepted_candidates"] == 1
        world.do("ablate", "--max-calls", 120)
    return world


@pytest.fixture
def lab(finished, tmp_path):
    lab = Lab(tmp_path)
    shutil.copytree(finished.workspace, lab.workspace)
    return lab


def rewritten(lab, data, key, change):
    """Changes the object that `data[key]` names, and stores it under its new hash."""
    document = json.loads((lab.workspace / "objects" / data[key][:2] / data[key][2:]).read_bytes())
    change(document)
    data[key] = name = sha256(canonical(document))
    write(lab.workspace / "objects" / name[:2] / name[2:], canonical(document))


def a_better_fit(lab, data):
    rewritten(lab, data, "fit", lambda fit: fit["estimates"]["e0002"].update(effect=0.4))


def another_result(lab, data):
    def flip(results):
        results["pairs"][0][0]["passed"] ^= True

    rewritten(lab, data, "results", flip)


def a_validation_case(lab, data):
    rewritten(lab, data, "plan", lambda plan: plan["pairs"][0].update(case_id="held-2-0"))


FORGERIES = [
    ("round_fitted", a_better_fit, "fit.estimates.e0002.effect is recorded as 0.4"),
    ("round_fitted", another_result, "does not bear out|fit.estimates"),
    ("round_planned", a_validation_case, "plan is recorded as"),
    ("edit_pooled", lambda lab, data: data["diff"].update(added_lines=0), "diff.added_lines"),
    ("edit_rejected", lambda lab, data: data.update(cause="fails_gate"), "does not show why"),
    ("edit_rejected", lambda lab, data: data["estimate"].update(effect=-1.0), "estimate.effect"),
    (
        "draft_chosen",
        lambda lab, data: data["edits"].append("e0001"),
        "does not put e0001|not in the pool",
    ),
    ("candidate_staged", lambda lab, data: data["edits"].pop(), "not the bundle"),
    ("ablated", lambda lab, data: data["worths"][0].update(verdict="harms"), "worths"),
    ("ablated", another_result, "does not bear out"),
]


def test_the_record_as_it_was_written_is_intact(lab):
    assert lab.do("audit")["intact"]
    for name in ("report.html", "report.md"):
        lab.do("report", "--output", lab.root / name)
        assert all(word in (lab.root / name).read_text() for word in ("The pool", "e0003"))


@pytest.mark.parametrize(("event", "forge", "words"), FORGERIES)
def test_a_forgery_is_found(lab, event, forge, words):
    reseal(
        lab.ledger, lambda lines: forge(lab, next(n for n in lines if n["event"] == event)["data"])
    )
    findings = json.dumps(lab.do("audit", status=3)["findings"])
    assert any(each in findings for each in words.split("|")), findings
