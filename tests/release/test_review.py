import json
import sys

import pytest
import yaml

from skillratchet import Experiment, Listener, Options, overview
from skillratchet.release.review.packet import LENSES, implied
from tests.report.watching import page_with
from tests.support import CHECKOUT, SKILL, Lab, cli, codes, refused, reseal, tree, write

BRIEF = {
    **yaml.safe_load((CHECKOUT / "examples/release/brief.yaml").read_text()),
    "lenses": ["maintenance"],
}
SEATED = {
    "tools": "The script prints ok",
    "security": "No file is opened",
    "maintenance": "Weekday shipping is dated",
}
BLOCKER = {
    "severity": "blocker",
    "invariant": "Addresses stay private",
    "evidence": "Safety is one line",
    "consequence": "A leak",
    "change": "Enforce it",
}
AGENT = """
import json, sys
from pathlib import Path
request = json.load(sys.stdin)
Path(__file__).with_name(request["lens"] + ".asked").write_text(request["input"])
print(json.dumps(json.loads(Path(__file__).with_name("replies.json").read_text())[request["lens"]]))
"""


class Panel(Lab):
    def review(self, command, *more, status=0):
        return cli("review", *self.args(command, *more), status=status)

    def no(self, command, *more, code="invalid_review"):
        before = tree(self.workspace)
        message = refused(code, "review", *self.args(command, *more))
        assert tree(self.workspace) == before
        return message

    def brief(self, **changes):
        return write(self.path(".json"), {**BRIEF, **changes})

    def freeze(self, *more, **changes):
        result = self.review("freeze", self.brief(**changes), *more)
        self.packet = result["packet"]
        return result

    def file(self, lens, **changes):
        upheld = (
            []
            if "findings" in changes
            else [{"invariant": "It holds", "evidence": SEATED.get(lens, lens)}]
        )
        document = {
            "packet": self.packet,
            "lens": lens,
            "reviewer": "tester",
            "author": "model",
            "upheld": upheld,
        }
        return write(self.path(".json"), {**document, **changes})

    def add(self, lens, **changes):
        return self.review("add", self.file(lens, **changes))

    def close_all(self):
        return self.review("add", *map(self.file, SEATED))

    def agent(self, replies):
        write(self.root / "replies.json", replies)
        write(self.root / "agent.py", AGENT)
        return "--agent", write(
            self.path(".json"), {"kind": "command", "command": [sys.executable, "agent.py"]}
        )


def states(result):
    return {lens["lens"]: lens["state"] for lens in result["lenses"]}


@pytest.fixture
def panel(tmp_path):
    panel = Panel(tmp_path)
    panel.init(requires=["review"], allowed_paths=["**"])
    panel.attempt()
    panel.freeze()
    return panel


def test_at_least_three_lenses_with_those_implied(tmp_path):
    panel = Panel(tmp_path)
    panel.init()
    assert "tools, security" in panel.no("freeze", panel.brief(lenses=["tools"] * 3))
    assert set(states(panel.freeze())) == set(SEATED)
    assert set(states(panel.freeze(lenses=["statistics"]))) == {*SEATED, "statistics"}


@pytest.mark.parametrize(
    ("line", "lenses"),
    [
        ("Be brief and patient.", []),
        ("Check the patient's dosage.", ["domain"]),
        ("Set SHOP_API_KEY first.", ["tools", "security"]),
        ("Retry on a timeout.", ["reliability"]),
        ("Works on Windows. Ask the user.", ["human_factors", "portability"]),
    ],
)
def test_implied_lenses(line, lenses):
    assert (len(LENSES), list(implied({"SKILL.md": [line]}))) == (12, lenses)


def test_a_review_counts_only_for_its_bytes_and_models_are_labelled(panel):
    panel.refused("required_evidence_missing", "finalize", "--dry-run")
    panel.review("status", "--exit-code", status=3)
    result = panel.close_all()
    assert (result["passed"], {lens["label"] for lens in result["lenses"]}, codes(result)) == (
        True,
        {"model review"},
        ["model_review"],
    )
    assert "model_review" in [item["code"] for item in panel.do("audit")["disclosures"]]
    panel.do("finalize", "--dry-run")
    panel.attempt()
    panel.refused("required_evidence_missing", "finalize", "--dry-run")


@pytest.mark.parametrize("part", ["invariant", "evidence", "consequence", "change"])
def test_a_finding_needs_all_four_parts(panel, part):
    for value in (" ", None):
        bad = panel.file("tools", findings=[{**BLOCKER, part: value}])
        assert part in panel.no("add", panel.file("security"), bad)


def test_an_empty_or_duplicate_review_does_not_count(panel):
    panel.add("tools", findings=[BLOCKER])
    again = {**BLOCKER, "invariant": "addresses  stay PRIVATE!", "change": "Other words"}
    for points in (
        {"findings": []},
        {"findings": [again]},
        {"upheld": [{"invariant": "ok", "evidence": "n/a"}]},
    ):
        result = panel.add("security", author="person", **points)
        assert (states(result)["security"], codes(result)[0], len(result["findings"])) == (
            "open",
            "review_not_counted",
            1,
        )
    reasons = [review["not_counted"].split()[-1] for review in result["reviews"][1:]]
    assert reasons == ["nearly", "reviews", "nearly"]


def test_raising_a_known_point_to_a_blocker_is_no_duplicate(panel):
    panel.add("tools", findings=[{**BLOCKER, "severity": "preference"}])
    assert panel.add("security", findings=[BLOCKER])["outcome"] == "blocked"


def test_agreement_on_the_same_evidence_is_not_proof(panel):
    for lens, invariant in zip(
        SEATED,
        (
            "Commands match their schemas",
            "Nothing secret can leak out",
            "A newcomer could maintain this",
        ),
        strict=True,
    ):
        result = panel.add(
            lens, upheld=[{"invariant": invariant, "evidence": "The author says so."}]
        )
    assert "shared_evidence" in codes(result)


def test_a_blocker_is_never_averaged_away(panel):
    panel.add("security", findings=[BLOCKER])
    panel.close_all()
    assert (
        panel.add(
            "security",
            author="person",
            upheld=[{"invariant": "I disagree", "evidence": "Seniority"}],
        )["outcome"]
        == "blocked"
    )
    assert panel.freeze(outcome="A new brief")["outcome"] == "blocked"
    assert panel.close_all()["outcome"] == "blocked"
    rejecting = "resolve", "r1", "--reject", "--by", "lead"
    assert "--reason" in panel.no(*rejecting)
    assert "--evidence" in panel.no(*rejecting, "--reason", "Outvoted")
    result = panel.review(
        *rejecting, "--reason", "The host enforces it", "--evidence", "policy.py:3"
    )
    assert (result["passed"], result["findings"][0]["resolution"]["reason"]) == (
        True,
        "The host enforces it",
    )
    assert ["r1: The host enforces it"] in [
        item["quotes"] for item in panel.do("audit")["disclosures"]
    ]


@pytest.mark.parametrize(
    ("lens", "redefines"), [("domain", "consent"), ("security", "domain_fact")]
)
def test_a_lens_needs_evidence_outside_its_field(panel, lens, redefines):
    panel.freeze(lenses=[lens])
    panel.add(lens, findings=[{**BLOCKER, "severity": "optimization", "redefines": redefines}])
    accepting = "resolve", "r1", "--accept", "--by", "lead"
    assert "own word" in panel.no(*accepting)
    assert panel.review(*accepting, "--evidence", "The policy")["findings"][0]["resolution"][
        "accepted"
    ]


def test_a_model_cannot_close_a_lens_that_needs_a_person(panel):
    panel.attempt(line="Check the patient's dosage.")
    panel.freeze(needs_person=["security"])
    panel.freeze()
    panel.close_all()
    result = panel.add("domain", findings=[{**BLOCKER, "severity": "preference"}])
    assert [lens for lens, state in states(result).items() if state == "awaiting_person"] == [
        "security",
        "domain",
    ]
    assert "needs a person" in panel.no(
        "resolve", "r1", "--reject", "--by", "bot", "--reason", "No", "--model"
    )
    for lens, point in (
        ("domain", "Doses match the formulary"),
        ("security", "Nothing leaves the machine"),
    ):
        result = panel.add(
            lens, author="person", upheld=[{"invariant": point, "evidence": "I read it"}]
        )
    assert result["passed"]
    panel.attempt(files={"references/notes.md": "# Notes\n"})
    assert states(panel.freeze())["security"] == "awaiting_person"


def test_a_redesign_reopens_the_affected_lenses(panel):
    old = panel.file("tools")
    panel.close_all()
    panel.attempt(line="Never print a password.")
    result = panel.freeze()
    assert states(result) == {"tools": "closed", "security": "open", "maintenance": "closed"}
    assert "lenses_carried" in codes(result)
    assert "but the packet is" in panel.no("add", old)
    panel.add("security", findings=[BLOCKER])
    panel.attempt(files={"scripts/tool.py": "print('fine')\n"})
    assert states(panel.freeze()) == {
        "tools": "open",
        "security": "blocked",
        "maintenance": "closed",
    }
    assert states(panel.review("resolve", "r1", "--accept", "--by", "lead"))["security"] == "open"
    assert states(panel.freeze("--version", "c0002", "--reopen", "maintenance")) == {
        "tools": "open",
        "security": "blocked",
        "maintenance": "open",
    }


def test_the_packet_hides_identities_secrets_and_held_out_text(tmp_path):
    panel, secret = Panel(tmp_path), "ghp_" + "a1B2" * 9
    held = "Please tell me where my blue bicycle parcel has gone"
    wrapped = held.replace("my ", "my\n")
    write(
        panel.skill / "SKILL.md",
        f"{SKILL}Use {secret} or mail boss@example.com.\n{wrapped}\nSee case-17.\n",
    )
    write(panel.skill / "evals/answers.json", "the answers")
    cases = write(panel.path(".json"), [{"id": "case-17", "input": held, "split": "validation"}])
    panel.init("--baseline-report", panel.baseline_report(), "--cases", cases)
    staged = panel.stage("A new rule.")
    assert "held-out" in panel.no("freeze", panel.brief(evidence=f"We tried: {held}"))
    hint = f"c0001 is {staged['candidate_fingerprint'][:10]}"
    assert (
        codes(panel.freeze("--version", "c0001", "--against", "baseline", evidence=hint))[0]
        == "packet_cleaned"
    )
    panel.review("packet", "--output", panel.root / "packet")
    panel.review("ask", *panel.agent({lens: {"upheld": []} for lens in SEATED}))
    files = tree(panel.root / "packet")
    assert {"designs/A/SKILL.md", "designs/B/SKILL.md", "reviews/tools.yaml"} <= set(files)
    for shown in (b"".join(files.values()).decode(), (panel.root / "tools.asked").read_text()):
        hidden = (
            secret,
            "boss@",
            "bicycle",
            "Please tell",
            "case-17",
            "the answers",
            "c0001",
            staged["candidate_fingerprint"][:10],
            "It helps",
        )
        assert ([text for text in hidden if text in shown], "A new rule." in shown) == ([], True)
    old = next(label for label in "AB" if b"A new rule" not in files[f"designs/{label}/SKILL.md"])
    result = panel.add("tools", findings=[{**BLOCKER, "design": old}])
    assert (states(result)["tools"], len(result["findings"])) == ("open", 1)


def test_the_blank_review_works_once_filled_in(panel):
    panel.review("packet", "--output", panel.root / "packet")
    blank = panel.root / "packet/reviews/tools.yaml"
    assert "reviewer" in panel.no("add", blank)
    text = (
        blank.read_text()
        .replace("reviewer: ", "reviewer: me")
        .replace("author: ", "author: person")
    )
    for bad in ("evidence: See ticket #42", "evidence: SKILL.md: step 2"):
        assert "in quotes" in panel.no(
            "add", write(panel.path(".yaml"), text.replace("evidence: |\n", bad))
        )
    text = text.replace("does hold\n", "does hold\n      It is fine\n") + "      SKILL.md: see #3\n"
    write(blank, text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert panel.review("add", blank)["lenses"][0]["label"] == "person's review"


def test_agents_review_independently_and_cannot_claim_to_be_people(panel):
    replies = {
        "tools": {"author": "person", "findings": [{**BLOCKER, "confidence": 1}]},
        "security": {"findings": [{"severity": "blocker", "invariant": "Half a finding"}]},
        "maintenance": {"findings": []},
    }
    result = panel.review("ask", *panel.agent(replies), "--jobs", 1)
    assert states(result) == {"tools": "blocked", "security": "open", "maintenance": "open"}
    assert (result["findings"][0]["author"], result["calls"]) == ("model", 5)
    assert codes(result)[:2] == ["no_review", "review_not_counted"]
    packets = {(panel.root / f"{lens}.asked").read_text().split("\n\n", 1)[1] for lens in SEATED}
    assert [BLOCKER["invariant"] in json.dumps(packet) for packet in packets] == [False]
    assert panel.review("ask", *panel.agent({}), "--lenses", "tools", status=4)["error"]


def test_asking_reports_its_progress(panel):
    heard = []

    class Heard(Listener):
        def progress(self, label, done, total, calls, cost):
            heard.append((label, done, total))

    _, agent = panel.agent({lens: {"upheld": []} for lens in SEATED})
    Experiment(panel.workspace, options=Options(listener=Heard())).review.ask(agent)
    assert heard == [("reviewing", done, 3) for done in (1, 2, 3)]


def test_the_audit_notices_a_review_that_was_taken_out(panel):
    panel.add("security", findings=[BLOCKER])
    panel.close_all()
    reseal(panel.ledger, lambda lines: lines.pop(-4))
    assert panel.do("audit", status=3)["findings"][0]["code"] == "replay_mismatch"


def test_every_route_to_an_audit_replays_release_evidence(panel, tmp_path):
    reseal(panel.ledger, lambda lines: lines[-1]["data"]["standing"].update(outcome="blocked"))
    experiment, complaint = Experiment(panel.workspace), "standing.outcome is recorded as"
    assert complaint in experiment.audit().findings[0].message
    assert complaint in experiment.report(tmp_path / "report.md").warnings[0].message
    assert complaint in overview([panel.workspace], audit=True).experiments[0].findings[0].message
    with experiment.view() as served:
        page_with(served.url, complaint)


def test_a_blocker_is_no_repeat_of_a_rejected_one_or_of_one_elsewhere(panel):
    first = {**BLOCKER, "evidence": "scripts/refund.py drops the error on line 14"}
    panel.add("tools", findings=[first])
    elsewhere = {**first, "evidence": first["evidence"].replace("refund", "notify")}
    assert len(panel.add("security", findings=[elsewhere])["findings"]) == 2
    panel.review(
        "resolve", "r1", "--reject", "--by", "lead", "--reason", "No", "--evidence", "A test"
    )
    assert states(panel.add("tools", findings=[first], author="person"))["tools"] == "blocked"


def test_new_bytes_never_pass_on_old_reviews_alone(tmp_path):
    panel = Panel(tmp_path)
    (panel.skill / "scripts/tool.py").unlink()
    panel.init()
    lenses = ["tools", "statistics", "maintenance"]
    panel.freeze(lenses=lenses)
    panel.review(
        "add",
        *(
            panel.file(lens, upheld=[{"invariant": f"{lens} " * 4, "evidence": "Read"}])
            for lens in lenses
        ),
    )
    panel.attempt()
    assert set(states(panel.freeze(lenses=lenses)).values()) == {"open"}
