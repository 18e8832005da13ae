import json
import os
import pty
import subprocess
import sys

import jsonschema
import pytest

import skillratchet
from skillratchet.cli.app import program
from tests.support import CHECKOUT, NOISE, OBJECTIVE, cli, cli_text, needs_git, refused, write

LAUNCHER = [sys.executable, str(CHECKOUT / "optimize_skill.py")]
AWKWARD = "[bold]x[/nope] :smile: \x1b[2J\x07 \u202e"


def a_whole_experiment(lab):
    """Every command once, with awkward text wherever a user can put any."""

    def results(counts, prefix=AWKWARD):
        return lab.results(counts, prefix, lambda side, n: {"family": f"{prefix}{n}"})

    yield "fingerprint", lab.skill
    yield (
        "split",
        write(lab.root / "cases.json", [{"id": n, "tags": AWKWARD} for n in range(5)]),
        "--output",
        lab.path(),
    )
    yield "compare", *results(NOISE)[1::2]
    yield "plan", *results(NOISE)[1::2]
    yield lab.args("init", *lab.init_flags("--baseline-results", results(NOISE)[1]))
    for number, counts in enumerate((NOISE, (30, 0, 30, 40), None), 1):
        yield lab.args("stage", "--candidate-root", lab.edit(), "--hypothesis", AWKWARD)
        evidence = results(counts) if counts else ("--reason", AWKWARD)
        yield lab.args(
            "decide" if counts else "withdraw", "--candidate-id", f"c000{number}", *evidence
        )
    yield lab.args("diff", "--output", lab.path())
    yield lab.args("checkout", "--output", lab.path())
    yield lab.args("finalize", "--dry-run")
    yield lab.args("finalize", "--output", lab.path(), *results(NOISE, "t"))
    yield lab.args("report", "--output", lab.path(".md"))
    yield "export", "decisions", lab.workspace, "--output", lab.path(".csv")
    yield from map(lab.args, ("status", "ledger", "audit"))


def test_every_output_matches_its_schema(lab):
    seen = {"schema", "run", "evaluate", "diagnose", "disputes", "ablate"}  # see tests/search
    seen |= {"check", "portfolio"}  # see tests/checking
    seen |= {"field", "verify", "questions", "review"}  # see tests/release
    seen |= {"start"}  # see tests/start
    seen |= {"view"}  # see tests/views
    seen |= {"show"}  # see tests/audit
    seen |= {"cases"}  # see tests/growing
    for command in a_whole_experiment(lab):
        name = "finalize-dry-run" if "--dry-run" in command else command[0]
        result = cli(*command)
        jsonschema.validate(result, cli("schema", f"{name}-output")["schema"])
        assert ("head" in result) == ("--workspace" in command or name == "plan")
        seen.add(command[0])
    assert seen == set(program.commands)


def test_every_view_keeps_users_text_as_text(lab):
    shown = set()
    for command in a_whole_experiment(lab):
        status, out, err = cli_text(*command, "--format", "text")
        assert (status, err) == (0, "")
        assert out.strip()
        assert not {"\x1b", "\x07", "\u202e"} & set(out)
        if "[bold]x[/nope]" in out and ":smile:" in out:
            shown.add(command[0])
    assert shown == {"split", "compare", "plan", "decide", "status", "ledger"}


GROUPS = ("field", "review", "cases")
SUBCOMMANDS = [f"{group} {name}" for group in GROUPS for name in program.commands[group].commands]


@pytest.mark.parametrize("name", [*program.commands, *SUBCOMMANDS])
def test_help_has_an_example_made_of_real_flags(name):
    status, out, _ = cli_text(*name.split(), "--help")
    usage, example = out.split("Example:")
    assert (status, f"optimize-skill {name}" in example) == (0, True)
    assert all(word in usage for word in example.split() if word.startswith("--"))


def test_input_schemas_accept_what_the_tool_does(started):
    jsonschema.validate(OBJECTIVE, cli("schema", "objective")["schema"])
    jsonschema.validate(started.do("status")["objective"], cli("schema", "objective")["schema"])
    report = json.loads(started.report(started.stage())[1].read_text())
    jsonschema.validate(
        report, json.loads(cli_text("schema", "paired-report", "--format", "text")[1])
    )
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({**OBJECTIVE, "typo": 1}, cli("schema", "objective")["schema"])


def test_usage_errors_are_refusals_too():
    assert "--workspace" in refused("usage_error", "status")
    assert "stauts" in refused("usage_error", "stauts")
    assert "empty" in refused("usage_error", "status", "--workspace", "")
    status, out, err = cli_text("--format", "text", "status", "--workspace", "absent")
    assert (status, out) == (2, "")
    assert err.startswith("error (invalid_workspace): absent does not exist.")


def test_a_terminal_gets_text_and_a_pipe_gets_json(lab):
    command = [*LAUNCHER, "fingerprint", lab.skill]
    expected = json.loads(subprocess.check_output(command))["fingerprint"]
    ours, theirs = pty.openpty()
    subprocess.run(command, stdout=theirs, check=True)
    assert os.read(ours, 200).decode().strip() == expected
    assert skillratchet.__version__ in subprocess.check_output([*LAUNCHER, "--version"], text=True)


@needs_git
def test_a_piped_text_diff_is_the_patch_itself(started):
    edited = (started.skill / "SKILL.md").read_text() + "Tab\there, caf\u00e9.\r\n" + "long " * 60
    started.attempt(files={"SKILL.md": edited})
    patch = cli_text(*started.args("diff", "--format", "text"))[1]
    subprocess.run(
        ["git", "apply", "--whitespace=nowarn"], input=patch.encode(), cwd=started.skill, check=True
    )
    assert cli("fingerprint", started.skill)["fingerprint"] == started.state()["best_fingerprint"]


def test_status_stage_and_decide_import_nothing_heavy(started):
    script = (
        "import sys; from skillratchet.cli.app import run; status = run(sys.argv[1:]);"
        "sys.exit(status or ' '.join({'numpy', 'scipy', 'rich'} & set(sys.modules)) or 0)"
    )
    for command in (
        started.args("status"),
        started.args("stage", *started.stage_flags()),
        started.args("decide", "--candidate-id", "c0001", *started.results(NOISE)),
    ):
        result = subprocess.run([sys.executable, "-c", script, *command], capture_output=True)
        assert (result.returncode, result.stderr) == (0, b"")


def test_the_library_raises_one_kind_of_error(lab):
    with pytest.raises(skillratchet.Refusal) as caught:
        skillratchet.Experiment(lab.workspace).status()
    assert caught.value.code == "invalid_workspace"
    assert all(getattr(skillratchet, name) for name in skillratchet.__all__)


def test_a_schema_states_the_limits_on_whole_numbers():
    keys = cli("schema", "objective")["schema"]["$defs"]["Evaluation"]["properties"]
    assert (keys["trials"]["maximum"], keys["retries"]["maximum"]) == (1000, 20)
