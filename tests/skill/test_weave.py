"""Making any mix of many edits."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillratchet.base.errors import Refusal
from skillratchet.skill.tree import File, Package
from skillratchet.skill.weave import Weave

HEAD = "---\nname: a\ndescription: A skill.\n---\n"
BODY = "# Title\n- one\n- two\n- three\n"


def skill(body=BODY, head=HEAD, encoding="utf-8", **others):
    files = {name: File(content) for name, content in others.items()}
    return Package.of({"SKILL.md": File((head + body).encode(encoding)), **files})


def woven(*edits, origin=None):
    """The edits are called a, b, c and so on, and each is made on the origin."""
    weave = Weave(origin := origin or skill())
    for name, edited in zip("abcdef", edits, strict=False):
        weave = weave.with_edit(name, origin, edited, [])
    return weave


def body(weave, names):
    return weave.package(names).text("SKILL.md").removeprefix(HEAD)


def test_insertions_at_one_place_all_go_in_and_in_one_order():
    weave = woven(skill(BODY + "- a\n"), skill(BODY + "- b\n"), skill(BODY + "- c\n"))
    assert (body(weave, "ca"), body(weave, "")) == (BODY + "- a\n- c\n", BODY)
    assert not any(weave.rivals.values())


def test_a_line_stays_under_the_heading_that_its_author_saw():
    added = "\n## New\nText.\n", "- four\n", "  - under three\n", "\n### Small\nText.\n"
    weave = woven(*(skill(BODY + text) for text in added))
    assert body(weave, "abcd") == BODY + "".join(added[n] for n in (2, 1, 3, 0))


@pytest.mark.parametrize(
    ("one", "other", "are_rivals"),
    [
        (skill(BODY.replace("two", "2")), skill(BODY.replace("two", "II")), True),
        (skill(BODY.replace("two", "2")), skill(BODY.replace("- two\n", "")), True),
        (skill(BODY.replace("two", "2")), skill(BODY.replace("three", "3")), False),
        (skill("# Title\n- three\n"), skill(BODY.replace("one\n", "one\n- between\n")), True),
        (skill("# Title\n- three\n"), skill(BODY.replace("two\n", "two\n- after\n")), False),
        (skill(head=HEAD.replace("A skill", "B")), skill(head=HEAD.replace(": a", ": b")), True),
        (skill(head=HEAD.replace("A skill", "B")), skill("Lead.\n" + BODY), False),
        (skill(notes=b"One.\n"), skill(notes=b"Two.\n"), True),
        (skill(notes=b"One.\n"), skill(**{"NOTES/a.md": b"Two.\n"}), True),
        (skill(notes=b"One.\n"), skill(more=b"\0\1"), False),
    ],
)
def test_edits_that_rewrite_the_same_text_are_rivals(one, other, are_rivals):
    for weave in (woven(one, other), woven(other, one)):
        assert (weave.rivals["a"], weave.rivals["b"]) == (
            ({"b"}, {"a"}) if are_rivals else (set(),) * 2
        )


def test_deleting_a_file_is_a_rival_of_editing_it():
    weave = woven(skill(), skill(notes=b"One.\nTwo.\n"), origin=skill(notes=b"One.\n"))
    assert (weave.rivals["a"], list(weave.package("a").entries)) == ({"b"}, ["SKILL.md"])


@pytest.mark.parametrize(
    ("later", "needs"),
    [("- A\n- aa\n", {"a"}), ("- a\n- within\n- aa\n", {"a"}), ("- a\n- aa\n- after\n", set())],
)
def test_an_edit_to_another_edits_lines_needs_it(later, needs):
    weave = woven(first := skill(BODY + "- a\n- aa\n")).with_edit(
        "b", first, skill(BODY + later), "a"
    )
    assert (weave.needs["b"], weave.rivals["b"], body(weave, "ab")) == (needs, set(), BODY + later)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_mix_keeps_the_files_encoding_and_line_endings(encoding):
    def saved(text):
        return Package.of({"SKILL.md": File(text.replace("\n", "\r\n").encode(encoding))})

    text = f"{HEAD}{BODY}- café, with no line ending"
    edits = skill(text.replace("one", "1"), ""), saved(f"{text}\n- last\n")
    mix = woven(*edits, origin=saved(text)).package("ab")
    assert mix.version() == saved(text.replace("one", "1") + "\n- last\n").version()


def test_an_edit_made_on_an_older_version_goes_in_unless_its_text_has_changed():
    weave = Weave(skill(newer := "Lead.\n" + BODY.replace("one", "1") + "- four\n"))
    moved = weave.with_edit("a", skill(), skill(BODY.replace("three", "3")), [])
    assert body(moved, "a") == newer.replace("three", "3")
    assert weave.with_edit("a", skill(), skill(BODY + "- four\n"), []).changes_nothing("a")
    with pytest.raises(Refusal, match=r"text in SKILL\.md that the best version has changed"):
        weave.with_edit("a", skill(), skill(BODY.replace("one", "I")), [])


LINES = [f"line {n}\n" for n in range(8)]
CHANGES = st.lists(st.tuples(st.integers(0, 8), st.integers(0, 2), st.integers(0, 2)), max_size=5)


@given(CHANGES)
def test_each_edit_alone_is_itself_and_a_mix_has_just_its_edits_lines(changes):
    texts = [
        [*LINES[:at], *(f"edit {e} adds {n}\n" for n in range(added)), *LINES[at + removed :]]
        for e, (at, removed, added) in enumerate(changes)
    ]
    weave, mix = woven(*(skill("".join(t)) for t in texts), origin=skill("".join(LINES))), {}
    for name, text in zip("abcdef", texts, strict=False):
        assert body(weave, name) == "".join(text)
        mix |= {name: text} if weave.rivals[name].isdisjoint(mix) else {}
    kept = [line for line in LINES if all(line in text for text in mix.values())]
    added = {line for text in mix.values() for line in text} - {*LINES}
    found = body(weave, mix).splitlines(keepends=True)
    assert ([line for line in found if line in LINES], {*found} - {*LINES}) == (kept, added)
