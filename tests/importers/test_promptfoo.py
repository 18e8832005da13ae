"""promptfoo's results as they come after an outage, from its cache, and with prompts in files."""

import pytest

from skillratchet.contracts.cases import files_digest
from skillratchet.contracts.runs import Selection
from skillratchet.importers.detection import read_results
from tests.support import cli, codes, refused, write

DOWN = {"pass": False, "reason": "socket hang up", "metadata": {"graderError": True}}
WRONG = {"pass": False, "reason": "No greeting", "assertion": {"type": "regex", "metric": "greets"}}


def row(question, passed=True, *, parts=(), reply="hi", cached=False, **more):
    return {
        "testCase": {"vars": {"question": question}},
        "success": passed,
        "failureReason": int(not passed),
        "gradingResult": {"componentResults": list(parts)},
        "response": {"output": reply, "cached": cached},
        **more,
    }


def verdicts(tmp_path, content, **selection):
    run = read_results(write(tmp_path / "r", content), None, Selection(**selection)).run
    return [[trial.passed for trial in case.trials.values()] for case in run.cases]


def judged(reason, kind="llm-rubric"):
    return {"pass": False, "reason": reason, "assertion": {"type": kind}}


@pytest.mark.parametrize(
    ("parts", "verdict"),
    [
        ([DOWN], None),
        ([WRONG, DOWN], None),
        ([{"pass": False, "componentResults": [DOWN]}], None),
        ([judged("API call error: 503")], None),
        ([judged("Could not extract JSON from llm-rubric response")], None),
        ([judged("The reply only reports an API error")], False),
        ([judged("API error was not handled", "javascript")], False),
        ([WRONG], False),
    ],
)
def test_a_judges_outage_is_no_failure(tmp_path, parts, verdict):
    assert verdicts(tmp_path, [row("q", False, parts=parts)]) == [[verdict]]


def test_an_outage_makes_no_winner(tmp_path):
    parent = [row(f"q{n}", n > 7, parts=[DOWN] if n <= 7 else []) for n in range(10)]
    candidate = [row(f"q{n}") for n in range(10)]
    result = cli("compare", write(tmp_path / "p", parent), write(tmp_path / "c", candidate))
    assert (result["verdict"], result["infrastructure_failures"]) == ("inconclusive", 8)


@pytest.mark.parametrize(("scorer", "verdict"), [("greets", False), ("tone", None)])
def test_an_outage_voids_only_the_scorer_that_it_touches(tmp_path, scorer, verdict):
    group = {"componentResults": [DOWN], "metadata": {"assertionSet": {"metric": "tone"}}}
    rows = [row("q", False, parts=[group, DOWN, WRONG], namedScores={"greets": 0, "tone": 0})]
    assert verdicts(tmp_path, rows, scorer=scorer) == [[verdict]]


def test_an_outage_in_csv_is_told_by_its_reason(tmp_path):
    table = "q,[m] p,Status,Score,Grader Reason\na,hi,FAIL,0,API error: 429\nb,hi,FAIL,0,Rude\n"
    assert verdicts(tmp_path, table) == [[None], [False]]


@pytest.mark.parametrize(
    ("repeats", "trials"),
    [
        ([{}, {"cached": True}, {"cached": True}], 1),
        ([{"cached": True}, {}], 1),
        ([{"cached": True}] * 3, 1),
        ([{}, {}, {"cached": True}], 2),
        ([{"repeatIndex": 0}, {"repeatIndex": 1, "cached": True}], 1),
        ([{"cached": True, "repeatIndex": n} for n in range(3)], 3),
        ([{"cached": True, "reply": reply} for reply in "aab"], 3),
        ([{}, {}], 2),
    ],
)
def test_a_cached_copy_is_not_a_trial(tmp_path, repeats, trials):
    assert verdicts(tmp_path, [row("q", **repeat) for repeat in repeats]) == [[True] * trials]


def test_plan_takes_no_noise_from_a_cache(tmp_path):
    fresh = [row(f"q{n}", n % 2 == 0) for n in range(6)]
    replay = [row(f"q{n}", n % 2 == 0, cached=True) for n in range(6)]
    other = [row(f"q{n}", n > 1, reply="hello") for n in range(6)]
    first, second = write(tmp_path / "a", fresh), write(tmp_path / "b", replay)
    assert "cache" in refused("insufficient_pairs", "plan", write(tmp_path / "c", fresh + replay))
    assert "cache" in refused("insufficient_pairs", "plan", first, second)
    assert "cached_replies" in codes(cli("plan", second, write(tmp_path / "d", other)))
    assert "cached_replies" in codes(cli("compare", first, second))


def two_prompts(tmp_path, *labels):
    rows = [
        row("q", bool(n), promptIdx=n, prompt={"label": label}, provider={"id": "m"})
        for n, label in enumerate(labels)
    ]
    return write(tmp_path / "r", rows)


@pytest.mark.parametrize(
    ("label", "name"),
    [
        ("texts/v2.txt: Be kind.\nSee a.md: it helps. {{question}}", "texts/v2.txt"),
        ("texts/v2.txt: Be kind.", "v2.txt"),
        ("texts/v2.txt: Be kind.", "file://texts/v2.txt"),
        ("texts/v2.txt: Be kind.", "[m] texts/v2.txt"),
        ("texts/v2.txt: Be kind.", "texts/v2.txt: Be kind."),
        ("C:\\work\\texts\\v2.md: # Rules: be kind...", "texts/v2.md"),
        ("kinder: texts/v2.txt: Be kind.", "kinder"),
        ("Be kind.\n" + "x" * 90, "Be kind. " + "x" * 48 + "..."),
    ],
)
def test_a_prompt_from_a_file_goes_by_the_files_name(tmp_path, label, name):
    path = two_prompts(tmp_path, "texts/v1.txt: Be brief.\n{{question}}", label)
    result = cli("compare", path, path, "--parent-arm", "texts/v1.txt", "--candidate-arm", name)
    assert result["paired_outcomes"]["repairs"] == 1


def test_a_name_that_fits_two_prompts_is_refused(tmp_path):
    path = two_prompts(tmp_path, "old/p.txt: Be brief.", "new/p.txt: Be kind.")
    error = cli("compare", path, path, "--parent-arm", "p.txt", status=2)["error"]
    assert error["details"]["choices"] == ["old/p.txt", "new/p.txt"]


def test_files_are_recorded_but_for_the_skills(tmp_path):
    tests = [{"vars": {"skill": "file://SKILL.md", "doc": f"file://{n}.pdf"}} for n in "ab"]
    path = write(tmp_path / "r", [row("", testCase=test) for test in tests])
    cases = read_results(path, None, Selection()).run.cases
    assert [case.files for case in cases] == [files_digest(["a.pdf"]), files_digest(["b.pdf"])]
