"""Which shell commands run a skill's script, and which of those a trial is allowed."""

import pytest

from skillratchet.agents.clients.invocations import invocations, may_run
from skillratchet.agents.clients.script_rights import allows
from tests.support import write

SKILL = ".claude/skills/helper"
SCRIPT = f"{SKILL}/scripts/tally.py"
RUN = f"python3 {SCRIPT}"


@pytest.fixture
def judge(tmp_path):
    folder = tmp_path.resolve() / "a trial"
    script = write(folder / SCRIPT, "pass")
    (folder / "link").symlink_to(tmp_path)

    def verdicts(command):
        runs = any(may_run(program, script) for program in invocations(command, folder)[0])
        return runs, allows(command, folder, folder, [folder / SKILL])

    return verdicts


@pytest.mark.parametrize(
    "command",
    [
        f"/usr/bin/python3.12 -Bu -W ignore {SCRIPT} --out=/tmp/a '$5' ~/b",
        f"timeout 20 env A=1 uv run --quiet {SCRIPT}",
        f'export D="$(pwd)/{SKILL}"\npython3 "${{D}}/scripts/tally.py"',
        f'PY="python3 -B"; $PY {SCRIPT} 2>&1 | sort -k2,2 | head -n 5; echo "exit: $?"',
        f'for f in *.csv; do {RUN} "$f" "${{f%.csv}}.json" >> "$f.log"; done | tee all',
        f"set -euo pipefail\n# it's so\nmkdir -p o\ncd o\npython3 ../{SCRIPT} \\\n a\nmv a ..",
        f"mkdir -p o && cd o; python3 ../{SCRIPT} < ../in.txt >/dev/null",
        f"cp {SKILL}/SKILL.md a && {RUN} a || echo failed",
        f"{RUN} <<'END'\nit's `text`\nEND\nrm -f a",
        f"PYTHONPATH={SKILL} python3 -m scripts.tally",
        f"cd {SKILL}/scripts && python3 -m tally",
        f"for n in 1 2\ndo\n  {RUN} $n\ndone\nls -la",
        f"{RUN} 2>/dev/stderr | sed -n 1,5p && python3 -m json.tool out.json",
        f"bash -c '{RUN} a'",
        f"N=$({RUN}) && ls",
        f"{RUN} | sort | head -n 1 # the least\necho a > b",
        f"{RUN} | sort | head -n 1\necho a > b",
        f"{RUN} <<END | tee out\ntext\nEND",
        f'A=1; {RUN}; echo "$A $A"',
    ],
)
def test_ordinary_forms_are_allowed(judge, command):
    assert judge(command) == (True, True)


@pytest.mark.parametrize(
    "command",
    [
        f"{RUN}; make",
        f"{RUN} & make",
        f'{RUN} "$(make)"',
        f'{RUN} "$$(make)"',
        f"{RUN} `make`",
        f"{RUN} <(make)",
        f'{RUN} "${{A:-$(make)}}"',
        f"{RUN} <<END\n$(make)\nEND",
        f"{RUN} '<<END'\nmake\nEND",
        f"{RUN} a#b; make",
        f"{RUN} <<END && make\ntext\nEND",
        f"{RUN} <<END\n  END\necho '\nEND\nmake\n'",
        f"{RUN} | sort | head\nmake > a",
        f"{RUN}\n\\make",
        f"{RUN}; cat .\\\n./a",
        f"{RUN}; cat > a ../b",
        f"{RUN}; > a; make",
        f"{RUN}; env",
        f"{RUN} | sed -n 1p -e 'w ../a'",
        f"{RUN}; cd \ud800\0; cat $A",
        f"{RUN}; echo $TOKEN",
        f"{RUN}; cat ../a",
        f"{RUN}; cat ~/a",
        f"{RUN}; ./cat a",
        f"{RUN}; rm -rf .",
        f"{RUN}; cp a {{b,..}}",
        f"{RUN}; cp -t .claude a",
        f"{RUN} | sort --compress-program=make",
        f"{RUN} | tee link/a",
        f"{RUN} | tee .git/config",
        f"{RUN} > $OUT",
        f"{RUN} >& ../a",
        f"{RUN}; cd absent; cp a ..",
        f"{RUN} && cd .claude; cp a ..",
        f"{RUN}; (cd .claude); cp a ..",
        f"{RUN}; cd .claude | true; cp a ..",
        f"{RUN}; D=..; false && D=o; cp a $D",
        f"for d in o ..; do {RUN} > $d/a; done",
        f"PATH=. {RUN}",
        f"./python3 {SCRIPT}",
        f"python3 -c 'import os' {SCRIPT}",
        f"python3 - < {SCRIPT}",
        f"if true; then {RUN}; fi",
        f"ls | xargs {RUN}",
        f"find . -name '*.csv' -exec {RUN} {{}} +",
        'python3 "$SKILL_DIR/scripts/tally.py"',
        f"python3 <<'END'\nimport sys\nsys.path.append('{SKILL}/scripts')\nimport tally\nEND",
    ],
)
def test_a_run_with_anything_else_in_it_is_left_to_the_client(judge, command):
    assert judge(command) == (True, False)


@pytest.mark.parametrize(
    "command",
    [
        "ls",
        f"cat {SCRIPT}",
        f"echo {RUN}",
        "python3 tally.py",
        "'",
        pytest.param("(" * 5000, id="deep"),
        "",
    ],
)
def test_other_commands_run_no_script(judge, command):
    assert judge(command) == (False, False)


def test_any_character_is_read_as_it_is(tmp_path):
    words = [chr(code) + "\u00e9" for code in range(0xE000, 0x110000, 3001)]
    programs, _ = invocations("\n".join(f"echo {{{word} '{word}'" for word in words), tmp_path)
    assert [program.words[-1] for program in programs] == words
