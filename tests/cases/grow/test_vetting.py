"""Which drafts are read, which are dropped, and which share a family."""

import json
import sys

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from skillratchet.cases.grow.writer import records_in
from tests.cases.grow.garden import SEEDS, Garden, meaning, task, tasks
from tests.support import tree, write

TWO = [{"input": "One {", "checks": [{"kind": "tool_used", "input": "x"}]}, {"prompt": "```Two"}]
LINES = "\n".join(map(json.dumps, TWO))


@pytest.mark.parametrize(
    "reply",
    [
        json.dumps(TWO),
        json.dumps({"cases": TWO}, indent=1),
        json.dumps({"skill_name": "shop", "evals": TWO}),
        json.dumps({"result": {"tasks": TWO[:1], "near_misses": TWO[1:]}}),
        f"\ufeffSure [1]:\r\n```json\r\n{json.dumps(TWO, indent=1)}\r\n```\r\nAny {{more}}?",
        f"Here they are: {json.dumps(TWO)} Enjoy.",
        "\n".join(f"Next:\n```\n{json.dumps(case)}\n```" for case in TWO),
        LINES,
        f"```jsonl\n{LINES}\n```",
        f"```yaml\n{yaml.safe_dump(TWO)}```",
        json.dumps(TWO)[:-1] + ",]",
        json.dumps({"cases": [*TWO, TWO[0]]})[:-4],
    ],
)
def test_a_reply_is_read_in_any_usual_shape(reply):
    assert records_in(reply) == TWO


@given(st.text('{}[]":,\n`- inputcases1'))
def test_no_reply_breaks_the_reader(reply):
    assert isinstance(records_in(reply), list)


KEYS = (
    *("id", "input", "prompt", "expected", "expectations", "rubric", "checks", "files", "kind"),
    *("hidden_files", "path", "content", "tags", "family", "should_trigger", "schema", "negate"),
)
WORDS = ("contains", "regex", "numeric", "json_schema", "file_exists", "rubric", "a.csv", "a\n\n")
VALUES = st.recursive(
    st.one_of(st.none(), st.booleans(), st.integers(), st.floats(), st.text(max_size=5))
    | st.sampled_from((*WORDS, "\ud83d", "a\x85\nb ", " \n\tx")),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=6,
)


@settings(max_examples=4)
@given(st.lists(st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=3), min_size=30))
def test_whatever_is_kept_is_taken_by_init(tmp_path_factory, oddities):
    garden = Garden(tmp_path_factory.mktemp("odd"))
    with pytest.MonkeyPatch.context() as patch:  # or it would carry on from the last example
        patch.setenv("XDG_CACHE_HOME", str(garden.root / "cache"))
        result = garden.sift(*(task(number, **odd) for number, odd in enumerate(oddities, 1)))
    assert result.written + sum(result.dropped_by_reason.values()) == len(oddities) + 1
    assert len(meaning(garden.output)) == result.cases


def checked(number, *checks, **more):
    return {"input": task(number)["input"], "checks": list(checks), **more}


def with_file(number, path, content="text"):
    return task(number, files=[{"path": path, "content": content}])


ABSENT = {"kind": "contains", "expected": "sorry", "negate": True}
DROPS = {
    "duplicate": [SEEDS[0], {"input": "  CAN I return a lamp!", "expected": "other"}],
    "near_duplicate": [
        {"input": "Hi, could I please return the lamp?", "expected": "a month"},
        {"input": "How much is postgae to Norway?", "expected": "9 euros"},
    ],
    "malformed": [
        "a sentence",
        {"expected": "no input"},
        {"input": " ", "expected": "x"},
        {"input": task(1)["input"]},
        checked(2, {"kind": "regex", "expected": "("}),
        checked(3, {"kind": "vibes"}),
        checked(4, {"kind": ["contains"]}),
        checked(5, {"kind": "file_exists", "path": "../x"}),
        checked(6, "be good"),
        checked(7, {"kind": "json_schema", "schema": {"type": 3}}),
        task(8, should_trigger="perhaps"),
        task(9, files=["missing.csv"]),
        task(10, files=["cases.json"]),
        task(11, files={"a": "x", "A/b": "y"}),
        with_file(12, "report.pdf"),
        with_file(13, "rows.csv", [{"a": 1}]),
        task(14, files=[{"path": "a.csv", "content": "YSxi", "encoding": "base64"}]),
        {"vars": {"question": "file://cases.json"}},
    ],
    "unsafe": [
        *(
            with_file(20, path)
            for path in ("../x", "a/../../x", "/x", "C:\\x", "~/x", ".claude/x", "CLAUDE.md", "a\0")
        ),
        task(21, files=["../SKILL.md"]),
        task(22, hidden_files=["../SKILL.md"]),
        task(22, setup=["touch ran"]),
        checked(23, {"kind": "command", "command": ["touch", "ran"]}),
        checked(24, {"kind": "judge", "judge": {"kind": "command", "command": ["touch", "ran"]}}),
        with_file(25, "key.txt", "a-secret-of-the-user-1234"),
    ],
    "too_large": [
        with_file(30, "big.txt", "x" * 100_001),
        task(31, files={f"{n}.txt": "x" for n in range(11)}),
        task(32, expected="long " * 5000),
    ],
    "empty_answer_passes": [
        checked(40, ABSENT),
        checked(41, {"kind": "regex", "expected": ".*"}),
        checked(42, {"kind": "regex", "expected": r"\w+"}, ABSENT),
        checked(43, {"kind": "file_exists", "path": "in.csv"}, files={"in.csv": "a"}),
        checked(44, {"kind": "file_contains", "path": "./a", "expected": "b"}, files={"a": "b"}),
        checked(45, {"kind": "file_exists", "path": "out.csv", "negate": True}),
        checked(46, ABSENT, should_trigger=True),
        {"input": task(47)["input"], "rubric": ["The reply does not swear", "Never lies"]},
    ],
    "copies_skill": [
        {"input": "Where do I post my parcel back to?", "expected": "Leeds"},
        task(50, input="Is it so that goods may be sent back within 30 days of DELIVERY, or not?"),
        task(51, expected="sent back within 30 days of delivery, provided that they are unused"),
    ],
}


@pytest.mark.parametrize("reason", DROPS)
def test_each_drop_is_counted_under_its_reason(garden, monkeypatch, reason):
    monkeypatch.setenv("SHOP_TOKEN", "a-secret-of-the-user-1234")
    result = garden.sift(*DROPS[reason])
    assert [case.reason for case in result.dropped_cases] == [reason] * len(DROPS[reason])
    assert (result.dropped_by_reason, result.written) == ({reason: len(DROPS[reason])}, 1)
    assert result.dropped == len(DROPS[reason])
    assert list(tree(garden.output.parent)) == ["grown.yaml"]
    assert "a-secret" not in result.model_dump_json()


def test_sound_cases_that_look_like_those_are_kept(garden):
    drafts = [
        checked(1, ABSENT, {"kind": "contains", "expected": "30 days"}),
        checked(2, {"kind": "file_exists", "path": "out.csv"}, files={"in.csv": "a"}),
        checked(3, {"kind": "file_contains", "path": "a.md", "expected": "b"}, files={"a.md": "a"}),
        {"input": task(4)["input"], "rubric": ["Does not refund, but offers a repair"]},
        {"query": task(5)["input"], "should_trigger": "no"},
        {"input": "What is 6 + 7?", "expected": "13"},
        {"input": "What is 6 * 7?", "expected": "42"},
        task(6, expected="within 30 days of delivery"),
    ]
    assert (garden.sift(*drafts).dropped_cases, len(garden.cases())) == ([], 12)


def test_a_file_is_read_in_any_usual_shape(garden):
    shapes = [
        {"files": {"d.csv": "a\nb\n"}},
        {"files": [{"d.csv": "a\nb\n"}]},
        {"files": {"d.csv": {"content": "a\nb\n"}}},
        {"files": ["d.csv"], "file_contents": {"d.csv": "a\nb\n"}},
        {"input_files": [{"file_name": "d.csv", "contents": "a\nb\n"}]},
        {"attachments": [{"path": "d.csv", "content": ["a", "b"]}]},
        {"files": [{"path": "evals/files/d.csv", "content": "a\nb\n"}]},
    ]
    garden.sift(*(task(number, **shape) for number, shape in enumerate(shapes, 1)))
    made = {f"{number:03d}/d.csv": b"a\nb\n" for number in range(1, len(shapes) + 1)}
    assert tree(garden.output.parent / "grown-files") == made


def test_skill_creators_checks_become_ours(garden):
    garden.sift(
        checked(1, {"type": "contains", "value": "30"}, ABSENT),
        checked(2, {"kind": "contains", "value": "30"}),
        checked(3, {"type": "file_exists", "value": "a.md"}, tags=["Hand-labelled", "files"]),
    )
    cases, thirty = list(garden.cases().values())[3:6], {"kind": "contains", "expected": "30"}
    exists = {"kind": "file_exists", "path": "a.md"}
    assert [case.checks for case in cases] == [(ABSENT, thirty), (thirty,), (exists,)]
    assert [case.rubric for case in cases] == [()] * 3
    assert cases[2].tags == ("model-labelled", "files")


def test_only_a_seeds_command_is_run_and_never_on_the_writers_files(tmp_path):
    log = tmp_path / "log"
    script = f"import json, os, sys\nprint(os.listdir(), file=open({str(log)!r}, 'a'))\n"
    script += "print(json.dumps({'passed': json.load(sys.stdin)['expected'] == 'anything'}))"
    check = {"kind": "command", "command": [sys.executable, "grade.py"]}
    garden = Garden(tmp_path, [{"input": "Sort it.", "checks": [check]}])
    write(garden.skill / "evals/grade.py", script)
    other = {**check, "command": [*check["command"], "--more"]}
    result = garden.sift(
        checked(1, check, expected="sorted", files={"conftest.py": "boom"}),
        checked(2, check, expected="anything"),
        checked(3, other),
    )
    assert (result.written, result.dropped_by_reason) == (
        2,
        {"empty_answer_passes": 1, "unsafe": 1},
    )
    assert log.read_text() == "[]\n[]\n"
    assert (garden.output.parent / "grade.py").read_text() == script


def test_a_judge_tries_criteria_on_an_empty_answer(tmp_path):
    garden = Garden(tmp_path, [{"input": "Greet me.", "rubric": ["Greets"]}])
    agent = garden.judge()
    drafts = [task(1, rubric=["Is brief"]), task(2, rubric=["Names a price"])]
    result = garden.grow(drafts, to=2, judge=agent)
    assert (result.written, result.dropped_by_reason, result.calls) == (
        1,
        {"empty_answer_passes": 1},
        4,
    )
    write(tmp_path / "judge.py", "def judge(request): return 'Hm.'")
    result = garden.grow(drafts, to=3, judge=agent, output=tmp_path / "again.json")
    assert (result.written, result.calls, result.warnings[-2].code) == (2, 3, "judge_failed")


def test_variants_share_a_family_whatever_the_writer_says(garden):
    drafts = {
        "fill": {"input": "Can I return a garden hose?", "family": "brand-new"},
        "reworded": {"input": "I bought a lamp and wish to return it."},
        "padded": {"input": "My neighbour lives far away, and never shops. Can I return a lamp?"},
        "declared": task(1, variant_of="post"),
        "first": {"input": "Order 1841 for Ada Byron never came. Trace it.", "family": "one"},
        "second": {"input": "Order 77 for Alan Mathison Turing never came. Find it."},
        "apart": {"input": "Do gift cards expire?"},
        "named": task(2, family="twins"),
        "twin": task(3, family="Twins"),
    }
    result = garden.sift(*({"id": name, "expected": name, **d} for name, d in drafts.items()))
    families = {name: case.family for name, case in garden.cases().items()}
    assert families == {
        **dict.fromkeys(("lamp", "fill", "reworded", "padded"), "lamp"),
        **dict.fromkeys(("post", "declared"), "post"),
        **dict.fromkeys(("first", "second"), "first"),
        **dict.fromkeys(("named", "twin"), "named"),
        "hours": None,
        "apart": "apart",
        "grown-001": "grown-001",
    }
    assert (result.families, result.variants) == (7, 6)


def test_a_seed_may_be_named_in_any_usual_way(garden):
    ways = [{"seed": SEEDS[0]}, {"seed": SEEDS[0]["input"]}, {"variant_of": ["lamp"]}]
    result = garden.sift(*(task(n, **way) for n, way in enumerate([*ways, {"parent": "Lamp"}], 1)))
    assert (result.written, result.families) == (5, 4)


def test_like_requests_are_apart_if_their_files_and_criteria_are(garden):
    def report(name, criterion):
        asked = f"Make an expense report from my {name} card export."
        return {"id": name, "input": asked, "files": {"a.csv": name}, "rubric": [criterion]}

    garden.sift(
        report("Vienna", "report.md has the total 10.50"),
        report("holiday", "report.md has the total 7.25"),
        report("unlabelled company", "The reply says that a column is missing"),
    )
    families = [case.family for case in garden.cases().values()][3:6]
    assert families[0] == families[1] != families[2]


def test_one_figure_from_one_file_is_one_task(tmp_path):
    garden = Garden(tmp_path, [task(9, id="trip", files=["a.csv"], expected="Total: 69.65")])
    write(garden.skill / "evals/a.csv", "69.65")
    garden.sift(*(task(n, files=["a.csv"], expected=x) for n, x in ((1, "69.65"), (2, "12 rows"))))
    families = [case.family for case in garden.cases().values()]
    assert families[:3] == ["trip", "trip", "grown-002"]


def test_a_prompt_that_every_seed_shares_makes_no_family(tmp_path):
    opening = "You work at the help desk of a small shop, and answer briefly. A customer asks: "
    garden = Garden(tmp_path, [{**seed, "input": opening + seed["input"]} for seed in SEEDS])
    drafts = [{**draft, "input": opening + draft["input"]} for draft in tasks(1, 6)]
    assert garden.sift(*drafts).families == 9
