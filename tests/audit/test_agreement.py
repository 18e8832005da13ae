"""How closely an audit must repeat a recorded number."""

from skillratchet.audit.agreement import disagreements

RECORDED, BY_AN_OLDER_SCIPY = 0.08516712930690061, 0.08516712945775949


def places(key, one, other):
    return [problem.split()[0] for problem in disagreements({key: one}, {key: other})]


def test_an_interval_from_another_scipy_agrees_and_a_changed_one_does_not():
    assert places("interval", [RECORDED, 1e-10], [BY_AN_OLDER_SCIPY, 3e-10]) == []
    assert places("interval", [RECORDED, 0.3], [0.08517, 0.3]) == ["interval[0]"]
    assert places("p_value", RECORDED, BY_AN_OLDER_SCIPY) == ["p_value"]
