"""Objectives and reports, however they were saved, and however they are wrong."""

import json
import os

import pytest
import yaml

from skillratchet.base.yaml_text import dump_yaml, parse_yaml
from tests.support import OBJECTIVE, write

TEXT = json.dumps(OBJECTIVE, indent=2)
BOMB = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 9)}]\n"
    for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)


def flags(lab, objective):
    return (
        "--skill-root",
        lab.skill,
        "--objective",
        objective,
        "--baseline-report",
        lab.baseline_report(),
    )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("o.json", TEXT.encode("utf-8-sig")),
        ("o.json", TEXT.replace("\n", "\r\n").encode()),
        ("o.json", TEXT.encode("utf-16")),
        ("o.json", TEXT.encode("utf-16-be")),
        ("o.json", TEXT.replace(": 20", ": 20.0")),
        ("o.yaml", yaml.safe_dump(OBJECTIVE).replace("0.03", "3e-2")),
        ("o.yml", yaml.safe_dump(OBJECTIVE).encode("utf-16")),
        ("objective", yaml.safe_dump(OBJECTIVE)),
        ("o.json", TEXT.replace("references/", "references\\\\")),
    ],
)
def test_one_objective_saved_many_ways(lab, name, content):
    expected = lab.neighbour().init()["objective_fingerprint"]
    assert (
        lab.do("init", *flags(lab, write(lab.root / name, content)))["objective_fingerprint"]
        == expected
    )


@pytest.mark.parametrize(
    ("name", "content", "code", "cause"),
    [
        ("o.json", TEXT.replace("0.03", "NaN"), "invalid_json", "NaN"),
        ("o.json", TEXT.replace("0.03", "1e999"), "invalid_objective", "finite"),
        (
            "o.json",
            TEXT.replace("{", '{"min_delta": 0,', 1),
            "invalid_json",
            "'min_delta' appears twice",
        ),
        ("o.json", TEXT[:90], "invalid_json", "cut short"),
        ("o.json", TEXT.replace("\n}", ",\n}"), "invalid_json", "comma"),
        ("o.json", "", "invalid_json", "empty"),
        ("o.json", "[]", "invalid_objective", "object"),
        ("o.json", TEXT.replace("0.03", '"0.03"'), "invalid_objective", "min_delta"),
        ("o.json", TEXT.replace(": 20", ": true"), "invalid_objective", "plateau_limit"),
        ("o.json", TEXT.replace("0.03", "-1"), "invalid_objective", "min_delta"),
        (
            "o.json",
            TEXT.replace("min_delta", "min_detla"),
            "invalid_objective",
            "did you mean `min_delta`",
        ),
        (
            "o.json",
            TEXT.replace("max_added_lines", "max_add_lines"),
            "invalid_objective",
            "mean `max_added_lines`",
        ),
        ("o.json", TEXT.replace("SKILL.md", "../x"), "invalid_objective", "relative to the skill"),
        ("o.json", "[" * 200 + "]" * 200, "limit_exceeded", "nested"),
        ("o.json", "[" * 200_000, "limit_exceeded", "nested"),
        ("o.json", " " * 2**21, "limit_exceeded", "MiB"),
        ("o.yaml", "min_delta: 1\nmin_delta: 2\n", "invalid_objective", "line 2"),
        (
            "o.yaml",
            yaml.safe_dump(OBJECTIVE).replace("0.03", ".nan"),
            "invalid_objective",
            "min_delta",
        ),
        ("o.yaml", "a: !!python/name:os.getcwd\n", "invalid_objective", "not valid YAML"),
        ("o.yaml", BOMB, "limit_exceeded", "aliases"),
        ("o.yaml", "a: &a [*a]\n", "limit_exceeded", "aliases"),
        ("o.yaml", "[" * 5000, "limit_exceeded", "nested"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_a_bad_objective_is_refused_with_its_cause(lab, name, content, code, cause):
    message = lab.refused(code, "init", *flags(lab, write(lab.root / name, content)))
    assert name in message
    assert cause in message
    assert not lab.workspace.exists()


def test_a_missing_file_a_folder_and_a_pipe(lab):
    os.mkfifo(lab.root / "pipe")
    lab.refused("file_not_found", "init", *flags(lab, lab.root / "absent.json"))
    assert "folder" in lab.refused("invalid_objective", "init", *flags(lab, lab.skill))
    assert "pipe" in lab.refused("invalid_objective", "init", *flags(lab, lab.root / "pipe"))


def test_a_report_in_utf16_with_unknown_keys_is_read_and_kept(started):
    staged = started.stage()
    flag, path = started.report(staged, lab_notes="caf\u00e9")
    write(path, path.read_text().encode("utf-16"))
    assert started.decide(staged, flag, path)["accepted"]
    assert any(b"lab_notes" in p.read_bytes() for p in started.workspace.glob("objects/*/*"))


def test_yaml_scalars_stay_text_both_ways():
    text = "- {id: 007, a: no, b: 2024-01-01, c: 1:30}\n- {id: 1e3, a: 1e3}\n"
    parsed = parse_yaml(text, "x", "invalid_cases")
    assert parsed == [
        {"id": "007", "a": "no", "b": "2024-01-01", "c": "1:30"},
        {"id": "1e3", "a": 1000},
    ]
    assert (
        yaml.safe_load(dump_yaml(parsed))
        == parse_yaml(dump_yaml(parsed), "x", "invalid_cases")
        == parsed
    )
