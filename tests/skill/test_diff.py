import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillratchet import Refusal
from skillratchet.skill.diff import file_changes, git_patch, hunks, summarise
from skillratchet.skill.folder import read_folder
from skillratchet.skill.merge import merge
from skillratchet.skill.tree import File, Package
from skillratchet.workspace.outputs import write_folder
from tests.support import needs_git


def one(content, executable=False):
    return Package.of({"a.md": File(content, executable)})


def measured(old, new):
    return summarise(file_changes(old, new))


def longest_common(old, new):
    row = [0] * (len(new) + 1)
    for item in old:
        above, row = row, [0]
        for j, other in enumerate(new):
            row.append(above[j] + 1 if item == other else max(above[j + 1], row[j]))
    return row[-1]


@given(st.text("abcdx", max_size=25), st.text("abcdy", max_size=25))
def test_the_diff_is_minimal_and_right(old, new):
    found, rebuilt = hunks(old, new), list(old)
    for hunk in reversed(found):
        rebuilt[hunk.old_start : hunk.old_end] = new[hunk.new_start : hunk.new_end]
    assert "".join(rebuilt) == new
    assert sum(h.old_end - h.old_start for h in found) == len(old) - longest_common(old, new)


@pytest.mark.parametrize(
    "saved",
    [
        b"caf\xc3\xa9\r\ntwo\r\n",
        b"caf\xc3\xa9\rtwo",
        b"caf\xe9\ntwo\n",
        "caf\u00e9\ntwo\n".encode("utf-16"),
    ],
)
def test_endings_and_encodings_change_a_file_but_no_line(saved):
    diff = measured(one("caf\u00e9\ntwo\n".encode()), one(saved))
    assert (diff.changed_files, diff.total_line_changes, diff.binary_bytes) == (1, 0, 0)


def test_binary_files_run_bits_and_long_lines():
    assert measured(one(b"\0" * 10), one(b"\0" * 7)).binary_bytes == 10
    assert measured(Package.of({}), one(b"\xff\xd8\xff\xe0")).binary_bytes == 4
    assert measured(one(b"\0"), one(b"\0", executable=True)).to_json() == {
        **dict.fromkeys(
            ("added_lines", "deleted_lines", "total_line_changes", "changed_bytes", "binary_bytes"),
            0,
        ),
        "changed_files": 1,
        "paths": ["a.md"],
    }
    long = b"word " * 5000
    assert measured(one(long + b"cat " + long), one(long + b"dog " + long)).changed_bytes == 6
    assert measured(one(b"a\n"), one(b"a\n" + long)).changed_bytes == len(long)


pieces = st.sampled_from(
    [b"a\n", b"b\n", b"c\r\n", b"\n", b"-- x\n", b"d", b"\r", b"\xc3\xa9", b"\x0c"]
)
contents = st.lists(pieces, max_size=30).map(b"".join) | st.binary(max_size=90)
names = st.sampled_from(["a.md", "d/b c.md", "d/\u00e9.md", 'q"\t.txt', "x", "x/y"])
packages = (
    st.dictionaries(names, st.builds(File, contents, st.booleans()), max_size=3)
    .filter(lambda files: not {"x", "x/y"} <= files.keys())
    .map(Package.of)
)


@needs_git
@given(packages, packages)
def test_git_apply_reproduces_the_bytes(old, new):
    with tempfile.TemporaryDirectory() as folder:
        skill = Path(folder, "skills", "s")
        write_folder(skill, old)
        if patch := git_patch(old, new, "skills/s"):
            subprocess.run(
                ["git", "apply", "--whitespace=nowarn"],
                input=patch.encode(),
                cwd=folder,
                check=True,
            )
        skill.mkdir(parents=True, exist_ok=True)
        assert read_folder(skill).entries == new.entries


@pytest.mark.parametrize(
    ("best", "edited", "merged"),
    [
        (b"A\nb\nc\n", b"a\nb\nC\n", b"A\nb\nC\n"),
        (b"0\n1\na\nb\nc\n", b"a\nc\nd\n", b"0\n1\na\nc\nd\n"),
        (b"A\nb\nc\n", b"a\nB\nc\n", b"A\nB\nc\n"),
        (b"A\nb\nc\n", b"A\nb\nC\n", b"A\nb\nC\n"),
        (b"A\nb\nc", b"a\r\nb\r\nc\r\nd\r\n", b"A\nb\nc\nd\n"),
    ],
)
def test_merge(best, edited, merged):
    assert merge(one(b"a\nb\nc\n"), one(best), one(edited, True)).file("a.md") == File(merged, True)


@pytest.mark.parametrize(
    ("edited", "cause"),
    [(one(b"a\nX\n"), "line 2"), (Package.of({}), "deleted"), (one(b"\0"), "binary")],
)
def test_merge_names_its_conflicts(edited, cause):
    with pytest.raises(Refusal, match=f"a.md .*{cause}"):
        merge(one(b"a\nb\n"), one(b"a\nB\n"), edited)
