"""The program's `--help` lists every command once, by job, and cuts no summary off."""

import pytest

from skillratchet.cli.app import GROUPS, program
from tests.support import cli_text


def test_every_command_is_in_one_group():
    assert sorted(name for group in GROUPS.values() for name in group) == sorted(program.commands)


def test_each_summary_has_one_line_of_a_narrow_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    status, out, _ = cli_text("--help")
    lines = [" ".join(line.split()) for line in out.splitlines()]
    assert status == 0
    for title, group in GROUPS.items():
        first = lines.index(f"{title}:") + 1
        assert lines[first : first + len(group)] == [" ".join(row) for row in group.items()]
    assert [line.split()[0] for line in lines if line.split(" ")[0] in program.commands][:3] == [
        "check",
        "start",
        "run",
    ]


@pytest.mark.parametrize("name", [n for n, c in program.commands.items() if hasattr(c, "commands")])
def test_no_summary_of_a_subcommand_is_cut_off(name):
    listing = " ".join(cli_text(name, "--help")[1].split())
    for command in program.commands[name].commands.values():
        assert " ".join(command.help.split("\n\n")[0].split()) in listing
