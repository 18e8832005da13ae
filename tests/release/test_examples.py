"""The manual's worked examples, run as written, and what audits and reports make of them."""

import contextlib
import json
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

from tests.support import CHECKOUT, cli, cli_text, write

AWKWARD = "<b>[bold]x[/nope] \x1b[2J"


def schema_of(words):
    own = f"{words[0]}-{words[1]}" in ("field-record", "review-lenses")
    return cli("schema", "-".join([*words[: 1 + own], "output"]))["schema"]


def follow(page):
    """Runs each command in this process, which is quicker, and any rest of its line in a shell."""
    text = (
        (CHECKOUT / "docs/reference" / page)
        .read_text()
        .split("## Worked example")[1]
        .split("\n## ")[0]
    )
    results = []
    for line in "".join(re.findall("```sh\n(.*?)```", text, re.DOTALL)).splitlines():
        given = ""
        if line.startswith("optimize-skill"):
            command, _, line = line.removesuffix(" || test $? = 3").partition(" | ")
            words = shlex.split(command)[1:]
            words = [
                p for w in words for p in (sorted(map(str, Path().glob(w))) if "*" in w else [w])
            ]
            results.append(cli(*words, status=3 * (f"{command} || test" in text)))
            jsonschema.validate(results[-1], schema_of(words))
            given = json.dumps(results[-1])
        subprocess.run(
            ["bash", "-ec", line.replace("python ", f"{sys.executable} ")],
            input=given,
            text=True,
            check=True,
        )
    return results


@pytest.fixture
def example(tmp_path, monkeypatch):
    def run(page):
        shutil.copytree(CHECKOUT / "examples/release", tmp_path, dirs_exist_ok=True)
        monkeypatch.chdir(tmp_path)
        return follow(page)

    return run


def reported(kind, outcome, detail):
    audit = cli("audit", "ws")
    assert [(e["kind"], e["outcome"]) for e in audit["release_evidence"]] == [(kind, outcome)]
    assert outcome in cli_text("audit", "ws", "--format", "text")[1]
    for name in ("report.md", "report.html"):
        cli("report", "--workspace", "ws", "--output", name)
        assert outcome in Path(name).read_text().split("Release evidence")[-1]
    assert detail in Path("report.html").read_text()


def test_field(example):
    *_, failed, _, _, passed, record = example("field.md")
    assert [check["result"] for check in failed["attempt"]["checks"]] == ["passed", "failed"]
    assert (passed["passed"], record["phases"][0]["promoted_by"]) == (True, "refund.r1")
    kept = failed["attempt"]["kept"]["shop.db"]
    query = (
        "select (select locked from books), (select count(*) from scratch), (select count(*) "
        "from outbox)"
    )
    for path, state in (("shop.db", (1, 0, 1)), (f"ws/objects/{kept[:2]}/{kept[2:]}", (1, 1, 0))):
        with contextlib.closing(sqlite3.connect(path)) as database:
            assert database.execute(query).fetchone() == state
    reported("field", "passed", "Promoted by refund.r1")
    assert (
        "promoted by refund.r1"
        in cli_text("field", "record", "--workspace", "ws", "--format", "text")[1]
    )


def test_verify(example):
    _, verified, answered = example("verify.md")
    assert [c["verdict"] for c in verified["criteria"]] == ["PASS", "PASS", "FAIL", "UNCLEAR"]
    assert (Path("task.md").read_text().count("[x]"), answered["questions"][0]["state"]) == (
        2,
        "implemented",
    )
    reported("verify", "failed", "Refuted at refunds/scripts/refund.py")


def test_review(example):
    *_, blocked, _, _, again = example("review.md")
    assert [lens["state"] for lens in blocked["lenses"]] == [
        "closed",
        "closed",
        "blocked",
        "closed",
    ]
    assert [lens["state"] for lens in again["lenses"]] == ["open", "open", "open", "closed"]
    reported("review", "incomplete", "Only the skill calls it")
    jsonschema.validate(cli("review", "lenses", "refunds"), schema_of(["review", "lenses"]))


def test_users_text_stays_text(example):
    example("review.md")
    write(Path("task.md"), f"- [ ] {AWKWARD}\n")
    subprocess.run([sys.executable, "make_shop.py"], check=True)
    cli("field", "freeze", "contract.yaml", "--workspace", "ws")
    for words in (
        ["review", "resolve", "r1", "--accept", "--by", AWKWARD],
        ["verify", "task.md", "--skill-root", "refunds"],
        ["questions", "q1", "--answer", AWKWARD],
        ["field", "approve", "--phase", "refund", "--by", AWKWARD],
    ):
        out = cli_text(*words, "--workspace", "ws", "--format", "text")[1]
        assert ("[bold]x[/nope]" in out, "\x1b" in out) == (True, False)
    cli("report", "--workspace", "ws", "--output", "report.html")
    page = Path("report.html").read_text()
    assert (page.count("&lt;b&gt;[bold]"), "<b>[bold]" in page) == (2, False)
