"""What can still be read from JSON that is cut short or wrapped in prose."""

from skillratchet.base.model_output import objects_at_any_depth, objects_in, values_of

CUT_SHORT = 'Here: {"found": [{"kind": "leak", "at": {"line": 3}}, {"note": "a\nb"}, {"kind": "x'


def test_whole_objects_are_found_inside_one_that_is_cut_short():
    leak = {"kind": "leak", "at": {"line": 3}}
    assert list(objects_in(CUT_SHORT)) == [leak]
    assert list(objects_at_any_depth(CUT_SHORT)) == [leak, {"line": 3}, {"note": "a\nb"}]


def test_only_a_keys_whole_values_are_found():
    assert list(values_of("kind", CUT_SHORT)) == ["leak"]
