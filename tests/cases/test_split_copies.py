"""The files that `split` writes still find the files that they name."""

import pytest

from skillratchet.cases.readers.case_files import read_case_file
from tests.support import cli, write

OWN = {"train.json", "validation.json", "test.json", "manifest.json"}


def split(source, output):
    """What was copied, and the warning about what was not."""
    warnings = cli("split", source, "--output", output)["warnings"]
    files = {str(path.relative_to(output)) for path in output.rglob("*") if path.is_file()}
    return files - OWN, "".join(w["message"] for w in warnings if w["code"] == "files_not_found")


def cases(path, **keys):
    return write(path, {"cases": [{"input": f"task {n}", **keys} for n in range(5)]})


def test_files_and_folders_are_copied_beside_the_splits(tmp_path):
    for name in ("in/a.txt", "in/deep/b.txt", "check.sh", "unnamed.txt"):
        write(tmp_path / name, name).chmod(0o755)
    source = cases(tmp_path / "c.json", files=["in/"], hidden_files=["check.sh"])
    assert split(source, tmp_path / "s") == ({"in/a.txt", "in/deep/b.txt", "check.sh"}, "")
    assert (tmp_path / "s/in/deep/b.txt").read_text() == "in/deep/b.txt"
    assert (tmp_path / "s/check.sh").stat().st_mode & 0o100


def test_a_path_from_the_skills_root_is_copied_only_out_of_the_skill(tmp_path):
    write(tmp_path / "tidy/SKILL.md", "Tidy.")
    write(tmp_path / "tidy/evals/files/a.txt", "a")
    source = cases(tmp_path / "tidy/evals/evals.json", files=["evals/files/a.txt"])
    assert split(source, tmp_path / "tidy/evals/splits") == (set(), "")
    assert split(source, tmp_path / "splits") == ({"evals/files/a.txt"}, "")


@pytest.mark.parametrize("name", ["../a.txt", "lost.txt", "test.json", "./"])
def test_what_cannot_be_copied_is_named(tmp_path, name):
    write(tmp_path / "a.txt", "a")
    write(tmp_path / "c/test.json", "an input")
    copied, warning = split(cases(tmp_path / "c/c.json", files=[name]), tmp_path / "c/s")
    assert not copied
    assert f"name {name}, which" in warning
    assert len(read_case_file(tmp_path / "c/s/test.json").cases) == 2


def test_a_path_that_still_leads_to_its_file_is_left_alone(tmp_path):
    source = cases(tmp_path / "c/c.json", files=["../a.txt", str(write(tmp_path / "a.txt", "a"))])
    assert split(source, tmp_path / "s") == (set(), "")


def test_a_promptfoo_split_asks_and_checks_the_same(tmp_path):
    linked = {
        "p.txt": "{{skill}} {{doc}} {{q}}",
        "default.json": {"vars": {"doc": "file://data/doc.md", "skill": "file://SKILL.md"}},
        "data/doc.md": "Returns take 30 days.",
        "want.txt": "30 days",
    }
    for name, content in {**linked, "SKILL.md": "Be brief.", "agent.py": "pass"}.items():
        write(tmp_path / name, content)
    write(
        tmp_path / "t.csv",
        "q,__expected\n" + "".join(f"{n},contains:file://want.txt\n" for n in range(5)),
    )
    config = {
        "prompts": ["p.txt"],
        "providers": ["file://agent.py:call"],
        "defaultTest": "file://default.json",
        "tests": "file://t.csv",
    }
    copied, warning = split(write(tmp_path / "c.json", config), tmp_path / "s")
    assert copied == {*linked, "train.csv", "validation.csv", "test.csv"}
    assert "name agent.py, which" in warning
    written = read_case_file(tmp_path / "s/test.json").cases
    assert all(case in read_case_file(tmp_path / "c.json").cases for case in written)
    assert written[0].given.startswith("Returns take 30 days.")
    assert written[0].checks[0]["expected"] == "30 days"


def test_a_reference_to_a_test_by_its_position_is_named(tmp_path):
    first = {"vars": {"q": "first"}, "assert": [{"type": "is-json"}]}
    rest = [{"vars": {"q": n}, "assert": {"$ref": "#/tests/0/assert"}} for n in range(4)]
    source = write(tmp_path / "c.json", {"tests": [first, *rest]})
    assert "#/tests/0/assert" in split(source, tmp_path / "s")[1]
