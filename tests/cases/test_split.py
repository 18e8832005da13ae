import csv
import json
import random

import pytest
import yaml

from skillratchet.cases import similarity
from tests.support import EVALUATORS, cli, codes, refused, tree, write, write_rows

SPLITS = ("train", "validation", "test")


def cases():
    generator = random.Random(3)
    return [
        {
            "id": f"{family:03d}-{n}",
            "input": generator.randbytes(16).hex(),
            "family": f"f{family}",
            "tags": [["a", "b", "b", "rare"][family % 4]],
        }
        for family in range(80)
        for n in range(1 + family % 3)
    ]


def jsonl(path, rows):
    return write(path, "".join(json.dumps(row) + "\n" for row in rows))


def read(folder, name):
    return [json.loads(line) for line in (folder / f"{name}.jsonl").read_text().splitlines()]


def split(source, *flags):
    folder = source.parent / f"out{len(list(source.parent.iterdir()))}"
    return folder, cli("split", source, "--output", folder, *flags)


def test_families_stay_whole_and_tags_are_balanced(tmp_path):
    folder, result = split(jsonl(tmp_path / "cases.jsonl", cases()))
    parts = [read(folder, name) for name in SPLITS]
    assert sorted((row for part in parts for row in part), key=lambda row: row["id"]) == cases()
    assert sum(len({row["family"] for row in part}) for part in parts) == 80
    for part, share in zip(parts, (0.2, 0.4, 0.4), strict=True):
        for tag in ("a", "b", "rare"):
            wanted = share * sum(tag in row["tags"] for row in cases())
            assert sum(tag in row["tags"] for row in part) == pytest.approx(wanted, abs=2)
    assert result["warnings"] == []


def test_the_split_depends_on_the_cases_and_seed_only(tmp_path):
    source = jsonl(tmp_path / "cases.jsonl", cases())
    folder, first = split(source)
    assert tree(split(source)[0]) == tree(folder)
    assert (
        split(jsonl(tmp_path / "reversed.jsonl", cases()[::-1]))[1]["fingerprint"]
        == first["fingerprint"]
    )
    assert split(source, "--seed", 1)[1]["fingerprint"] != first["fingerprint"]
    refused("output_exists", "split", source, "--output", folder)


@pytest.mark.parametrize("exhaustive", [True, False])
def test_duplicates_stay_together_and_near_ones_are_reported(tmp_path, monkeypatch, exhaustive):
    monkeypatch.setattr(similarity, "_MAX_WORK", 10**12 * exhaustive)
    question = "How do I return a lamp that arrived broken"
    rows = [
        *cases(),
        {"id": "x", "input": question, "split": "test"},
        {"id": "y", "input": f" {question.upper()}"},
        {"id": "z", "input": question.replace("a lamp", "the lamp"), "split": "train"},
    ]
    folder, result = split(jsonl(tmp_path / "cases.jsonl", rows))
    assert {"x", "y"} <= {row["id"] for row in read(folder, "test")}
    assert sorted(sorted(pair["ids"]) for pair in result["near_duplicates"]) == [
        ["x", "z"],
        ["y", "z"],
    ]
    assert ("near_duplicates_sampled" in codes(result)) != exhaustive


def test_csv_goes_back_as_csv(tmp_path):
    rows = [
        ["ID", "Input", "Note"],
        ["007", 'Caf\u00e9; "two"\nlines', "1,5"],
        ["NA", "  def f():\n    pass\n", ""],
        ["1e3", "c", ""],
    ]
    with (tmp_path / "cases.csv").open("w", newline="", encoding="cp1252") as stream:
        csv.writer(stream, delimiter=";").writerows([["My cases"], [], *rows])
    folder, _ = split(tmp_path / "cases.csv")
    parts = []
    for name in SPLITS:
        with (folder / f"{name}.csv").open(newline="", encoding="cp1252") as stream:
            parts.append(list(csv.reader(stream, delimiter=";")))
    assert [part[0] for part in parts] == [rows[0]] * 3
    assert sorted(part[1] for part in parts) == sorted(rows[1:])


def test_skill_creator_evals_go_back_as_evals_and_label_its_results(tmp_path):
    original = json.loads((EVALUATORS / "skill-creator/evals/evals.json").read_text())
    folder, result = split(write(tmp_path / "evals.json", original))
    parts = [json.loads((folder / f"{name}.json").read_text()) for name in SPLITS]
    assert {part["skill_name"] for part in parts} == {"formatting"}
    assert (
        sorted((e for part in parts for e in part["evals"]), key=lambda e: e["id"])
        == original["evals"]
    )
    runs = [EVALUATORS / "skill-creator/iteration-1"] * 2
    arms = "--parent-arm", "old_skill", "--candidate-arm", "with_skill"
    compared = cli("compare", *runs, *arms, "--manifest", result["manifest"], "--split", "train")
    assert compared["valid_pairs"] + compared["infrastructure_failures"] == len(parts[0]["evals"])


@pytest.mark.parametrize("whole_config", [False, True])
def test_promptfoo_tests_go_back_as_tests_and_label_its_results(tmp_path, whole_config):
    tests = json.loads((EVALUATORS / "promptfoo/parent.json").read_text())["config"]["tests"]
    for number, test in enumerate(tests):
        del test["description"]
        test["metadata"] = {"family": f"pair{number // 2}"}
    document = {"prompts": ["p"], "tests": tests} if whole_config else tests
    folder, result = split(write(tmp_path / "tests.yaml", yaml.safe_dump(document)))
    parts = [yaml.safe_load((folder / f"{name}.yaml").read_text()) for name in SPLITS]
    written = [test for part in parts for test in (part["tests"] if whole_config else part)]
    assert sorted(map(tests.index, written)) == list(range(12))
    runs = [EVALUATORS / f"promptfoo/{side}.csv" for side in ("parent", "candidate")]
    assert cli("compare", *runs, "--manifest", result["manifest"])["statistics"]["units"] == 6


def test_the_manifest_gives_results_their_split_and_family(lab):
    folder, result = split(jsonl(lab.root / "cases.jsonl", cases()))

    def everything(passed):
        return write_rows(
            lab.path(".csv"), [{"case_id": row["id"], "passed": passed} for row in cases()]
        )

    started = lab.init("--baseline-results", everything(0), "--manifest", result["manifest"])
    assert codes(started) == ["test_cases_were_run"]
    lab.refused("package_check_failed", "stage", *lab.stage_flags("[a](b)"))
    evidence = "--parent-results", everything(0), "--candidate-results", everything(1)
    for name, statistics in (
        ("validation", lab.decide(lab.stage(), *evidence)["statistics"]),
        ("test", lab.do("finalize", "--output", lab.path(), *evidence)["statistics"]),
    ):
        part = result["splits"][name]
        assert (statistics["cases"], statistics["units"]) == (part["cases"], part["families"])
    assert lab.do("audit")["intact"]
    for name, old, new in (
        ("test.jsonl", '"input": "', '"input": "x'),
        ("manifest.json", '"f1"', '"f2"'),
    ):
        write(folder / name, (folder / name).read_text().replace(old, new, 1))
        assert name in refused(
            "invalid_cases", "compare", *evidence[1::2], "--manifest", result["manifest"]
        )


@pytest.mark.parametrize(
    ("rows", "code", "cause"),
    [
        ([{"id": 1, "input": "a"}, {"id": "1", "input": "b"}], "invalid_cases", "the id 1"),
        ([{"id": 1}, {"note": "b"}], "invalid_cases", "line 2"),
        ([{"id": 1}, {"id": 2, "split": "later"}], "invalid_cases", "'later'"),
        (
            [{"id": n, "family": n % 2} for n in range(9)],
            "invalid_cases",
            "topics belong in `tags`",
        ),
        (
            [
                {"id": 1, "family": 0, "split": "test"},
                {"id": 2, "family": 0, "split": "validation"},
                {"id": 3},
                {"id": 4},
            ],
            "test_validation_leakage",
            "1, 2",
        ),
    ],
)
def test_bad_cases(tmp_path, rows, code, cause):
    assert cause in refused(
        code, "split", jsonl(tmp_path / "cases.jsonl", rows), "--output", tmp_path / "out"
    )
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("positives", "negatives"), [(10, 10), (5, 25), (15, 5)])
def test_each_split_gets_its_share_of_queries_that_should_trigger(
    tmp_path, seed, positives, negatives
):
    rows = [
        {"query": f"query {n}", "should_trigger": n < positives}
        for n in range(positives + negatives)
    ]
    folder, _ = split(jsonl(tmp_path / "triggers.jsonl", rows), "--seed", seed)
    for name, share in zip(SPLITS, (0.2, 0.4, 0.4), strict=True):
        answers = [row["should_trigger"] for row in read(folder, name)]
        assert (answers.count(True), answers.count(False)) == (share * positives, share * negatives)
