"""An output that cannot be digested fails its task, with a reason, and holds nothing up."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillratchet.agents.interface import AgentOutput
from skillratchet.base.model_output import NOT_JSON, json_in, json_values, object_in
from skillratchet.cases.readers.case_files import read_case_file
from skillratchet.contracts.evaluation import SchemaGrader, TextGrader
from skillratchet.trials.graders import matching
from skillratchet.trials.graders.grader import Work
from skillratchet.trials.graders.kinds_of_grader import GRADERS
from tests.support import write

BACKTRACKS, SENTENCE = r"^(\w+\s?)+$", "a sentence that is long enough to keep it busy for years!"
NESTED = {"type": "array", "items": {"$ref": "#"}}


@pytest.fixture
def grade(tmp_path, monkeypatch):
    monkeypatch.setattr(matching, "LIMIT_S", 0.3)

    def graded(expected, text):
        rows = write(tmp_path / "cases.json", [{"id": "a", "input": "q", "expected": expected}])
        [case] = read_case_file(rows).cases
        is_regex = isinstance(expected, str)
        settings = TextGrader(kind="regex") if is_regex else SchemaGrader(kind="json_schema")
        work = Work(case=case, trial=1, output=AgentOutput(text=text), folder=Path())
        return GRADERS.create(settings).grade(work)

    return graded


@pytest.mark.parametrize(
    ("expected", "text", "reason"),
    [
        (BACKTRACKS, SENTENCE, "took over"),
        (".*x", "a" * 4_000_000, "took over"),
        ({"pattern": BACKTRACKS}, json.dumps(SENTENCE), "took over"),
        ({"patternProperties": {BACKTRACKS: {}}}, json.dumps({SENTENCE: 1}), "took over"),
        (NESTED, "[" * 400 + "]" * 400, "recursion"),
        (NESTED, "[" * 99_999 + "]" * 99_999, "too deep"),
        ({"multipleOf": 0.01}, "1" + "0" * 400, "too large"),
        ({"type": "number"}, "1" * 5000, "too long a number"),
    ],
    ids=range(8),
)
def test_it_fails_undecided_on_any_thread(grade, expected, text, reason):
    with ThreadPoolExecutor(1) as threads:
        found = threads.submit(grade, expected, text).result()
    assert (found.passed, found.undecided) == (False, True)
    assert reason in found.feedback
    assert grade(BACKTRACKS, "plain words").passed


@pytest.mark.parametrize("text", ["NaN", "[Infinity]", '{"a": -Infinity}'])
def test_what_only_python_takes_for_json_fits_no_schema(grade, text):
    found = grade({"minimum": 0}, text)
    assert (found.passed, found.undecided, json_in(text)) == (False, False, NOT_JSON)
    assert "not JSON" in found.feedback


def test_a_misfit_says_where_even_with_half_an_emoji(grade):
    found = grade({"additionalProperties": {"type": "number"}}, r'{"a\ud83c": "b"}')
    assert found.feedback.encode().endswith(b"'b' is not of type 'number'")


def last_object(text):
    """By trying every brace in turn."""
    found, position = {}, 0
    while (position := text.find("{", position)) >= 0:
        try:
            found, position = json.JSONDecoder().raw_decode(text, position)
        except ValueError:
            position += 1
    return found


PIECES = ["{", "}", '"', "\\", "\n", " ", "[", "]", ",", '{"a":', '{"b": 1}', '"}"', '"\\""', "2"]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=14).map("".join), min_size=30))
def test_the_last_object_is_found_among_broken_ones(texts):
    assert list(map(object_in, texts)) == list(map(last_object, texts))


@pytest.mark.parametrize("piece", ["{", '{"', '{"a":', '{"a":[', '{"a":"\\"', '{"a" x}', "y\n"])
def test_hostile_text_hides_no_reply(piece):
    """Most would take minutes if the time grew with the square of the length."""
    text = piece * (500_000 // len(piece)) + '\n{"output": 1}\r\n'
    assert (object_in(text), json_values(text)) == ({"output": 1}, [{"output": 1}])
