"""The grown file means what the seeds meant, in every format and from any folder."""

import pytest

from skillratchet import Refusal
from tests.cases.grow.garden import SEEDS, Garden, meaning, task
from tests.support import tree, write

EVALS = {
    "skill_name": "shop",
    "evals": [
        {"id": 1, "prompt": "Sum it.", "files": ["evals/files/a.csv"], "expectations": ["Sums"]},
        {"id": 2, "prompt": "Plot", "files": ["evals/files/a.csv"], "expected_output": "A chart"},
        {
            "id": 3,
            "prompt": "Mail it: yes\r\n  007\x85 ",
            "files": ["evals/files"],
            "assertions": [{"type": "not_contains", "value": "TODO", "text": "It is all done"}],
        },
    ],
}
PROMPTFOO = """
prompts: ["A customer asks: {{question}}"]
defaultTest: {assert: [{type: not-icontains, value: sorry}]}
tests:
  - vars: {question: "Can I return a lamp?"}
    assert: [{type: llm-rubric, value: Is kind}, {type: not-llm-rubric, value: Promises}]
  - description: post
    vars: {question: "file://evals/files/a.csv"}
    assert: [{type: llm-rubric, value: Names a price}]
    metadata: {family: prices, tags: [money]}
"""
OURS = [
    {"id": "1.10", "input": {"a": [1]}, "expected": ["x", "y"], "hidden_files": ["files/a.csv"]},
    {"id": "no", "input": "B", "expected": "0", "files": ["../../data/b.csv"], "tags": "x"},
    {"id": "c", "input": "C", "expected_skill": "shop", "forbidden_skills": ["other"]},
]
FORMATS = {
    "evals/evals.json": EVALS,
    "promptfooconfig.yaml": PROMPTFOO,
    "evals/cases.json": OURS,
    "evals/cases.csv": "id;Question;answer\r\n007;Größe?;12\r\n".encode("utf-16"),
    "evals/cases.jsonl": '{"query": "Return this", "should_trigger": true}\n' * 2,
}


@pytest.mark.parametrize("output", ["out/grown.yaml", "shop/evals/grown.json", "grown.jsonl"])
@pytest.mark.parametrize("name", FORMATS)
def test_seeds_keep_their_meaning(tmp_path, name, output):
    garden = Garden(tmp_path, FORMATS[name], name)
    write(garden.skill / "evals/files/a.csv", "a,b")
    write(tmp_path / "data/b.csv", "c,d")
    before, files = meaning(garden.seeds), tree(garden.skill)
    drafts = [task(1, expected={"a": 1}), task(2, expected="13"), task(3, rubric=["Is right"])]
    result = garden.sift(*drafts, output=tmp_path / output)
    after = meaning(tmp_path / output)
    assert (result.written, {name: after[name] for name in before}) == (4, before)
    assert files.items() <= tree(garden.skill).items()


def test_made_up_files_go_beside_it_and_the_case_names_them(tmp_path):
    garden = Garden(tmp_path, EVALS, "evals/evals.json")
    write(garden.skill / "evals/files/a.csv", "a,b")
    edit = {"kind": "file_contains", "path": "data.csv", "expected": "total"}
    garden.sift(
        {"id": "add", "prompt": "Total data.csv.", "files": {"data.csv": "1"}, "checks": [edit]},
        task(2, id="add", files=[{"name": "data.csv", "text": "2"}, "evals/files/a.csv"]),
    )
    found = meaning(garden.output)
    assert found["add"][0][0] == "Total grown-files/001/data.csv."
    assert garden.cases()["add"].checks[0]["path"] == "grown-files/001/data.csv"
    given = {path: file.content for path, file in found["grown-001"][7].items()}
    assert given == {"evals/files/a.csv": b"a,b", "grown-files/002/data.csv": b"2"}
    assert all(path in found["grown-001"][0][0] for path in given)


def test_the_yaml_shows_where_each_case_and_the_new_ones_begin(tmp_path):
    garden = Garden(tmp_path, [{"id": name, "input": "A\nb\n\n"} for name in "ab"])
    garden.sift()
    seeds, new = garden.output.read_text().split("# The seeds end here.")
    assert (seeds.count("\n\n- id: "), new.count("\n\n- id: ")) == (2, 1)
    assert [case.given for case in garden.cases().values()][:2] == ["A\nb\n\n"] * 2


def test_a_copy_that_could_not_be_made_is_refused_before_any_call(tmp_path):
    garden = Garden(tmp_path, [{**SEEDS[0], "files": ["files/a.csv"]}])
    write(garden.skill / "evals/files/a.csv", "a,b")
    write(tmp_path / "out/files", "not a folder")
    with pytest.raises(Refusal, match="not a folder you can write in"):
        garden.sift()
    assert garden.prompts() == []


def test_nothing_beside_it_is_overwritten(tmp_path):
    garden = Garden(tmp_path, [{**SEEDS[0], "files": ["a.csv"]}])
    write(garden.skill / "evals/a.csv", "the seed's")
    write(tmp_path / "out/grown-files/001/b.csv", "mine")
    mine = write(tmp_path / "out/a.csv", "mine")
    with pytest.raises(Refusal, match="another has that name"):
        garden.sift()
    mine.unlink()
    garden.sift(task(1, files={"b.csv": "new"}))
    assert {path: text for path, text in tree(tmp_path / "out").items() if "csv" in path} == {
        "a.csv": b"the seed's",
        "grown-files/001/b.csv": b"mine",
        "grown-files-2/001/b.csv": b"new",
    }


def test_a_seed_that_cannot_be_carried_over_is_left_out_by_name(tmp_path):
    tests = "- vars: {q: Hi}\n  assert: [{type: similar, value: Hello}]\n"
    with pytest.raises(Refusal, match="the `similar` assertion"):
        Garden(tmp_path, tests, "promptfooconfig.yaml").sift()
    tests += "- vars: {q: Bye}\n  assert: [{type: contains, value: later}]\n"
    result = Garden(tmp_path, tests, "promptfooconfig.yaml").sift()
    assert (result.seeds, "cases_left_out" in [each.code for each in result.warnings]) == (1, True)
