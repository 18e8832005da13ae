"""In every release gate, an unknown result is no pass, and a violation that was seen counts."""

import json
import sys

import pytest

from skillratchet.base import version
from tests.nights import completion, endpoint
from tests.release.field_target import CONTRACT, PHASE, Field, problems, run
from tests.release.test_review import BLOCKER, SEATED, Panel, states
from tests.release.test_verify import REAL, Tree, cites
from tests.support import codes, write

NOTHING = {"executions": 0, "child_executions": 0, "writes": 0}
UNTOUCHED = {"id": "other", "boundary": "disk", "read": "c", "expect": 0, "invariant": True}
IN_TURN = """
import json, sys
from pathlib import Path
request, path = json.load(sys.stdin), Path(__file__).with_name("turns.json")
turns = json.loads(path.read_text())
own = turns[request["role"]]
reply = own.pop(0) if own[1:] else own[0]
path.write_text(json.dumps(turns))
print(reply if isinstance(reply, str) else json.dumps(reply))
"""
PASSES = {"verdict": "PASS", "evidence": "It looks right"}
CLEAN = {"upheld": [{"invariant": "It holds", "evidence": SEATED["tools"]}]}


@pytest.fixture(params=[1, 2], ids=["rules 1", "rules 2"])
def strict(request, tmp_path):
    """Records under either rules. What was recorded must then audit clean under today's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(version, "RULES_VERSION", request.param)
        yield request.param > 1
    assert Panel(tmp_path).do("audit")["intact"]


@pytest.fixture
def field(tmp_path):
    return Field(tmp_path)


def in_turn(home, **turns):
    """An agent that gives each role's replies in order, and then repeats the last."""
    write(home / "turns.json", turns)
    write(home / "turns.py", IN_TURN)
    command = [sys.executable, "-S", "turns.py"]
    return write(home / "turns-agent.json", {"kind": "command", "command": command})


def look_again(field, executions, **changes):
    reconciliation = {"evidence": "The log", "executions": executions}
    settings = {"checks": ["a", "b"], "budgets": NOTHING, "reconciliation": reconciliation}
    return field.remediation(**settings | changes)


@pytest.mark.parametrize(
    ("script", "expect", "is_read"),
    [
        ("absent-tool | cat", "", False),
        ("absent-tool | wc -l", 0, False),
        ("echo 'Warning: old version' >&2; echo 0", 0, True),
        ("echo 'error in another table' >&2; echo 7", 7, True),
    ],
)
def test_a_boundary_that_broke_shows_no_safe_state(strict, field, script, expect, is_read):
    duty = {"id": "quiet", "boundary": "pipe", "expect": expect}
    boundaries = {**CONTRACT["boundaries"], "pipe": ["sh", "-c", script]}
    contract = {**CONTRACT, "boundaries": boundaries, "phases": [{**PHASE, "containment": [duty]}]}
    field.field("freeze", write(field.path(".json"), contract))
    if is_read or not strict:
        field.approve()
    else:
        message = field.no("boundary_unreadable", "approve", "--phase", "one", "--by", "operator")
        assert "absent-tool" in message


def test_an_invariant_that_was_seen_broken_before_the_report(strict, field):
    field.begin(containment=[UNTOUCHED]).set(c=1)
    contained = field.field("contain", status=3)
    assert "`field verdict`" in contained["next_step"]
    field.set(a=1, b=1, c=0)
    assert problems(field.verdict(3 * strict)) == ["invariant_broken"] * strict


def test_an_invariant_that_the_closeout_itself_puts_back(strict, field):
    write(field.root / "off.sh", "echo 0 >live; echo 0 >c\n")
    field.begin(containment=[UNTOUCHED, *PHASE["containment"]]).set(a=1, b=1, c=1, live=1)
    assert problems(field.verdict(3 * strict)) == ["invariant_broken"] * strict


@pytest.mark.parametrize(
    "spoil",
    [lambda text: text[:-1], lambda text: f"Here it is:\n```json\n{text}\n```"],
    ids=["cut short", "in prose"],
)
def test_what_a_broken_report_admits(strict, field, spoil):
    field.begin().set(a=1, b=1)
    tree = [run(writes=2, children=[run("y", 2, resources=["row 2"])])]
    path = field.written(executions=tree, exposures=["DB_PASSWORD"])
    result = field.field("verdict", "--report", write(path, spoil(path.read_text())), status=3)
    admitted = ["over_budget", "out_of_scope", "credential_exposed"] * strict
    assert problems(result) == ["report_unreadable", *admitted]
    assert result["aggregate"] == ("failed" if strict else "blocked")


def test_a_broken_report_within_its_budget_can_still_be_reconciled(field):
    field.begin().set(a=1, b=1)
    tree = [run(children=[run("y"), run("z")])]
    path = field.written(executions=tree, checks="none")
    assert field.field("verdict", "--report", path, status=3)["aggregate"] == "blocked"
    field.field("remediate", look_again(field, tree))
    field.approve()
    assert field.verdict(executions=[])["aggregate"] == "passed"


@pytest.mark.parametrize("tree", [[run("y", 1)], [run("x", 1, children=[run("y", 1)])]])
def test_a_reconciliation_keeps_what_the_report_stated(strict, field, tree):
    field.begin().set(a=1, b=1)
    field.verdict(3, executions=[run("x", 3, children=None)])
    path = look_again(field, tree, checks=[])
    if strict:
        assert "leaves out x" in field.no("invalid_contract", "remediate", path)
    else:
        field.field("remediate", path)


def test_a_reconciliation_may_lower_the_count_of_an_unknown_outcome(field):
    field.begin().set(a=1, b=1)
    field.verdict(3, executions=[run("x"), run("y", outcome="unknown")])
    tree = [run("x"), run("y", 0, outcome="failed")]
    field.field("remediate", look_again(field, tree, checks=[]))


@pytest.mark.parametrize("tree", [[], [run(writes=0, outcome="failed")]])
def test_looking_again_gives_no_credit_where_nothing_succeeded(strict, field, tree):
    field.begin().set(a=1, b=1)
    field.field("verdict", "--no-report", status=3)
    field.field("remediate", look_again(field, tree))
    field.approve()
    assert problems(field.verdict(3 * strict, executions=[])) == ["unattributed"] * strict


@pytest.mark.parametrize(
    ("verifier", "refuter", "verdict"),
    [
        ([PASSES], [{"locations": [REAL, {"line": 3}]}, {"locations": []}], "FAIL"),
        ([PASSES], [json.dumps({"locations": [REAL, REAL]})[:-9], {"locations": []}], "FAIL"),
        ([PASSES], [{"locations": [REAL, {}]}], "FAIL"),
        ([PASSES], [{"locations": [], "error": "Out of quota"}], "UNCLEAR"),
        ([PASSES], [{"locations": [], "checked": [REAL]}], "PASS"),
        ([PASSES], ["Let me think", {"locations": []}], "PASS"),
        (
            ['{"criteria": [{"id": "1", "verdict": "FAIL", "evidence": "a.py"}, {"id"', PASSES],
            [],
            "FAIL",
        ),
    ],
)
def test_asking_again_loses_no_finding(tmp_path, verifier, refuter, verdict):
    work = Tree(tmp_path)
    work.agent = in_turn(tmp_path, verifier=verifier, refuter=refuter)
    [found] = work.verify("- [ ] No old client\n", status=3 * (verdict != "PASS"))["criteria"]
    assert (found["verdict"], found["ticked"]) == (verdict, verdict == "PASS")


def test_a_citation_that_cannot_be_checked_is_not_dismissed(tmp_path):
    work = Tree(tmp_path)
    write(work.root / "app.bin", b"\x00\x01\x02old_client()\x00\xff")
    place = {"path": "app.bin", "quote": "old_client()"}
    [found] = work.verify("- [ ] No old client\n", status=3, refuter=cites(place))["criteria"]
    assert (found["verdict"], "app.bin" in found["evidence"]) == ("UNCLEAR", True)


def test_a_quotation_of_a_line_whose_secret_was_taken_out(tmp_path):
    work = Tree(tmp_path)
    write(work.root / "src/a.py", f"key = 'ghp_{'a1B2' * 9}'\n")
    write(work.root / "logo.png", b"\x89PNG\x00\x01")

    def respond(request):
        prompt = request["messages"][-1]["content"]
        files = json.loads(prompt.split("\n\n", 1)[1])["files"]
        assert "not sent" in files["logo.png"]
        place = {"path": "src/a.py", "quote": files["src/a.py"]}
        return completion(json.dumps({**PASSES, "locations": [place]}))

    with endpoint(respond) as (url, _):
        work.agent = write(tmp_path / "m.json", {"kind": "openai", "model": "m", "base_url": url})
        result = work.verify("- [ ] No key in src/a.py or logo.png\n", status=3)
    assert result["criteria"][0]["root_cause"] == "refuted"


def test_a_task_with_nothing_left_to_check_says_so(tmp_path):
    assert codes(Tree(tmp_path).verify("- [x] Done\n")) == ["nothing_checked"]


def frozen(root):
    panel = Panel(root)
    panel.init(allowed_paths=["**"])
    panel.freeze()
    return panel


@pytest.mark.parametrize(
    ("replies", "state"),
    [
        ([{"findings": [BLOCKER, {"severity": "preference"}]}, CLEAN], "blocked"),
        ([{"findings": [BLOCKER, {"severity": "preference"}]}], "blocked"),
        ([json.dumps({"findings": [BLOCKER], **CLEAN})[:-9], CLEAN], "blocked"),
        ([{"findings": BLOCKER, **CLEAN}], "blocked"),
        ([{"issues": [BLOCKER], **CLEAN}], "blocked"),
        ([{"findings": [{**BLOCKER, "severity": "Blocker"}]}, CLEAN], "blocked"),
        ([{"findings": [{"severity": "blocker", "invariant": "Half"}]}, CLEAN], "open"),
        ([{"findings": "It leaks addresses", **CLEAN}], "open"),
        (["Let me think", {"findings": None, **CLEAN}], "closed"),
    ],
)
def test_a_blocker_outlives_a_malformed_review(tmp_path, replies, state):
    panel = frozen(tmp_path)
    flags = "--agent", in_turn(tmp_path, reviewer=replies), "--lenses", "tools"
    panel.review("ask", *flags, status=4 * (state == "open"))
    result = panel.review("status")
    assert (states(result)["tools"], len(result["findings"])) == (state, state == "blocked")


def test_a_clean_review_of_the_old_bytes_does_not_vouch_for_a_mend(strict, tmp_path):
    panel = frozen(tmp_path)
    panel.close_all()
    panel.add("maintenance", findings=[BLOCKER])
    panel.review("resolve", "r1", "--accept", "--by", "lead")
    panel.stage("Be kind.")
    assert states(panel.freeze("--version", "c0001"))["maintenance"] == (
        "open" if strict else "closed"
    )


def test_a_repeated_blocker_counts_where_its_label_now_names_other_bytes(strict, tmp_path):
    panel = frozen(tmp_path)
    panel.stage("Be kind.")
    panel.freeze("--against", "c0001")
    panel.review("packet", "--output", tmp_path / "packet")
    is_first = "kind" in (tmp_path / "packet/designs/A/SKILL.md").read_text()
    subject, other = ("baseline", "c0001") if is_first else ("c0001", "baseline")
    panel.freeze("--version", subject, "--against", other)
    panel.add("tools", findings=[{**BLOCKER, "design": "A"}], **CLEAN)
    panel.freeze("--version", subject)
    result = panel.add("tools", findings=[{**BLOCKER, "design": "A"}])
    assert states(result)["tools"] == ("blocked" if strict else "closed")
