"""A finished night, audited by a stranger."""

import csv
import json
import shutil

import pytest

import skillratchet
from skillratchet.base.canonical import canonical, sha256
from tests.audit.independent_checker import check
from tests.nights import World, idea
from tests.support import GAIN, NOISE, cli, cli_text, refused, reseal, tree, write

FORMULA = "=HYPERLINK(1), caf\u00e9"
HARMLESS = (".gitattributes", ".gitignore", ".lock", ".run.lock")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("night"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WORLD", str(world.root))
        world.night(
            idea("Be thorough.", repairs=["train-2-0"]),
            {**idea("Be calm."), "hypothesis": FORMULA},
            idea("Know topic2 and topic3.", repairs=["train-2-0"]),
        )
        world.head = world.do("finalize", "--output", world.root / "shipped")["head"]
    return world


@pytest.fixture
def night(original, tmp_path):
    """A copy with no agent, cases or custody file anywhere near it."""
    return original.clone(tmp_path / "elsewhere" / "ws")


def is_caught(night):
    status, out, _ = cli_text(*night.args("audit", "--expect-head", night.head))
    assert status in (0, 3), out
    return status == 3 and all(f["place"] and f["message"] for f in json.loads(out)["findings"])


def test_each_file_changed_removed_or_swapped(night):
    files = tree(night.workspace)
    assert len(files) > 30
    names = list(files)
    for position, (name, content) in enumerate(files.items()):
        path, matters = night.workspace / name, name not in HARMLESS
        middle = len(content) // 2
        write(path, content[:middle] + b"Z" + content[middle:])
        assert is_caught(night) == matters, name
        path.unlink()
        assert is_caught(night) == (matters and name != "objective.json"), name
        other = next(
            n for n in names[position:] + names if files[n] != content and n not in HARMLESS
        )
        write(path, files[other])
        write(night.workspace / other, content)
        assert is_caught(night), (name, other)
        write(path, content)
        write(night.workspace / other, files[other])
    assert not is_caught(night)


def test_each_ledger_line_changed_removed_or_swapped(night):
    lines = night.ledger.read_bytes().splitlines(keepends=True)
    for n, line in enumerate(lines):
        swapped = [*lines[: n - 1], line, lines[n - 1]] if n else [lines[1], line, *lines[2:]]
        for start in (
            [*lines[:n], line.replace(b'"data":{', b'"data":{"a":1,')],
            lines[:n],
            swapped,
        ):
            night.ledger.write_bytes(
                b"".join(start + (lines[n + 1 :] if len(start) <= n + 1 else []))
            )
            assert is_caught(night), n


def test_forged_results_are_caught_by_the_journal(night):
    """The forger trades two cases' verdicts, which leaves every figure as it was."""

    def forge(lines):
        evidence = next(line for line in lines if line["event"] == "candidate_accepted")["data"][
            "evidence"
        ]
        name = evidence["candidate"]
        run = json.loads((night.workspace / "objects" / name[:2] / name[2:]).read_bytes())
        for case in run["cases"]:
            if case["id"] in ("held-2-0", "held-9-0"):
                case["trials"]["1"]["passed"] ^= True
                case["trials"]["1"]["values"]["score"] = float(case["trials"]["1"]["passed"])
        name = evidence["candidate"] = sha256(canonical(run))
        write(night.workspace / "objects" / name[:2] / name[2:], canonical(run))

    reseal(night.ledger, forge)
    [finding] = night.do("audit", status=3)["findings"]
    assert "held-2-0, held-9-0" in finding["message"]


def test_a_forged_charge_is_caught(night):
    reseal(
        night.ledger,
        lambda lines: next(x for x in lines if x["event"] == "calls_charged")["data"].update(
            calls=1
        ),
    )
    assert "other calls" in night.do("audit", status=3)["findings"][0]["message"]


def test_a_zip_and_a_read_only_copy(night, tmp_path):
    archive = shutil.make_archive(tmp_path / "sent", "zip", night.workspace.parent)
    for path in (*night.workspace.rglob("*"), night.workspace):
        path.chmod(0o555 if path.is_dir() else 0o444)
    before = tree(night.workspace)
    direct = night.do("audit")
    assert cli("audit", "--workspace", archive) == direct
    assert (direct["intact"], direct["leftovers"], tree(night.workspace)) == (True, [], before)
    assert [step["candidate_id"] for step in direct["lineage"]] == [None, "c0003"]
    refused("invalid_workspace", "audit", "--workspace", write(tmp_path / "bad.zip", "no"))


def test_the_documented_format_is_enough_for_another_checker(night):
    assert check(night.workspace) == (night.state()["best_fingerprint"], 3)


def test_is_what_we_deploy_the_thing_that_passed(night, tmp_path):
    deployed = shutil.copytree(night.root / "shipped", tmp_path / "deployed")
    assert night.do("audit", "--skill", deployed)["skill"]["passed_final_test"]
    write(deployed / "references/notes.md", "Edited in production.")
    for folder, version, cause in (
        (deployed, None, "references/notes.md"),
        (night.skill, "baseline", "SKILL.md"),
    ):
        result = night.do("audit", "--skill", folder, status=3)
        assert (result["skill"]["version"], result["skill"]["passed_final_test"]) == (
            version,
            False,
        )
        assert cause in result["findings"][0]["message"]


def test_an_untested_best_has_not_passed(improved):
    result = improved.do("audit", "--skill", improved.workspace / "snapshots/best", status=3)
    assert "has not taken the final test" in result["findings"][0]["message"]


def disclosed(lab):
    return {
        item["code"]: item["candidates"] + item["quotes"] for item in lab.do("audit")["disclosures"]
    }


def test_a_nights_disclosures(night):
    assert disclosed(night) == {
        "candidates_tried": [],
        "no_declared_repairs": ["c0002"],
        "command_proposer": ["c0001", "c0002", "c0003"],
        "validation_vs_test": [],
    }


def test_a_weak_experiments_disclosures_survive_a_forger(lab):
    lab.init(statistics={"test": "none"})
    lab.attempt((1, 1, 49, 49), "An idea that fails.")
    staged = lab.stage("An idea that fails.", None, "--new-evidence", "A hunch", "--repairs", "a")
    lab.decide(staged, *lab.report(staged, infrastructure_failures=1), status=2)
    lab.decide(staged, *lab.results(GAIN, extra=lambda side, n: {"family": "big" if n < 19 else n}))
    lab.do("withdraw", "--candidate-id", lab.stage(None, None, "--repairs", "a")["candidate_id"])
    reseal(
        lab.ledger,
        lambda lines: [
            x["data"]["decision"].update(warnings=[]) for x in lines if "decision" in x["data"]
        ],
    )
    assert disclosed(lab) == {
        **{code: ["c0001"] for code in ("declared_evidence", "no_declared_repairs")},
        **{
            code: ["c0002"]
            for code in (
                "imported_evidence",
                "untested_gain",
                "gain_in_one_family",
                "identity_unverified",
                "refused_attempts",
            )
        },
        "retest": ["c0002", "A hunch"],
        "withdrawn": ["c0003"],
        "candidates_tried": [],
        "final_test_unspent": [],
    }


def test_overrides_are_disclosed(lab):
    for each in (lab, lab.neighbour()):
        each.init_with_results()
        flags = each.results(NOISE)
        for _ in range(2):
            each.decide(each.stage(), *flags, "--same-results", "Deterministic")
        each.attempt_with_results()
        each.do(
            "finalize",
            "--output",
            each.path(),
            *each.results(prefix="t"),
            "--reuse-test",
            "No others",
        )
    assert "test_reused" not in disclosed(lab)
    assert (disclosed(each)["same_results"], disclosed(each)["test_reused"]) == (
        ["c0002", "Deterministic"],
        ["No others"],
    )


def test_several_workspaces_make_one_table(night, improved):
    broken = improved.clone("broken")
    write(broken.ledger, "junk\n")
    paths = (
        night.workspace,
        improved.workspace,
        broken.workspace,
        write(improved.root / "README.md", "x"),
    )
    rows = cli("status", *paths)["experiments"]
    assert [(row["status"], bool(row["error"])) for row in rows] == [
        ("finalized", False),
        ("optimizing", False),
        (None, True),
    ]
    assert [row["intact"] for row in cli("audit", *paths, status=3)["experiments"]] == [
        True,
        True,
        False,
    ]
    assert cli("audit", "--workspace", paths[0], "--workspace", paths[1])["intact"]
    assert "FAILED" in cli_text("audit", *paths, "--format", "text")[1]


def test_tables_as_csv_and_data_frames(night, improved, tmp_path):
    both = [night.workspace, improved.workspace]
    for name, rows in (("candidates", 4), ("decisions", 5), ("observations", 3 + 40 + 50 + 50)):
        path = tmp_path / f"{name}.csv"
        frame = skillratchet.table(name, both)
        assert cli("export", name, *both, "--output", path)["rows"] == len(frame) == rows
        with path.open(encoding="utf-8-sig", newline="") as stream:
            written = list(csv.DictReader(stream))
        assert list(written[0]) == list(frame.columns)
        if name == "candidates":
            assert (frame.hypothesis[1], written[1]["hypothesis"]) == (FORMULA, f"'{FORMULA}")
    experiment = skillratchet.Experiment(night.workspace)
    decisions, observations = experiment.table("decisions"), experiment.table("observations")
    assert list(decisions.stage) == ["screen", "futility", "validation", "final_test"]
    assert (observations.outcome == "repair").sum() == decisions.repairs.sum() == 20
