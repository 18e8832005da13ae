import pytest

from skillratchet.release.verify.enumeration import refusal
from skillratchet.release.verify.outcome import TreeChange, is_named, triviality
from skillratchet.release.verify.task import read_task, under
from tests.support import cli, refused, write

TASK = """---
todo:
  - [ ] frontmatter
---
# Task

- [ ] plain
- [x] done
    * [ ] nested
\t1. [ ] numbered, and
\t   wrapped
- [link](x)
- [ ]

```markdown
- [ ] fenced
  - enumerate: `true`
```

~~~
- [ ] fenced too
~~~

    - [ ] indented code

<!--
- [ ] commented out

- [ ] still commented out
-->

> - [ ] quoted

## Extra
<details>

- [ ] in details
</details>
"""


def test_only_real_boxes_are_criteria():
    task = read_task(TASK.encode(), "task.md")
    assert [(c.text.split()[0], c.ticked) for c in task.criteria] == [
        ("plain", False),
        ("done", True),
        ("nested", False),
        ("numbered,", False),
        ("in", False),
    ]
    assert (task.criteria[2].context, task.criteria[3].text, [n.code for n in task.notices]) == (
        ("Task", "done"),
        "numbered, and wrapped",
        ["box_ignored"],
    )
    assert (len(under(task, "extra:")), task.criteria[1].details.split()[:2]) == (
        1,
        ["*", "nested"],
    )


@pytest.mark.parametrize(
    ("text", "found", "warned"),
    [
        ("---\n\n- [ ] a\n\n---\n\n- [ ] c", "ac", False),
        ("<details>\n<!--\n- [ ] a\n-->\n</details>\n\n- [ ] c", "c", False),
        ("- [ ] a <!--\n- [ ] b\n-->\n- [ ] c `<!--`\n- [ ] d `-->`", "acd", False),
        (
            "".join(f"{'  ' * n}- [ ] {n % 10}\n" for n in range(12)) + "- [ ] c",
            "012345678901c",
            False,
        ),
        ("Criteria:\n    - [ ] a\n\n- [ ] c", "c", True),
        ("- []a\n- [ ] c", "c", True),
    ],
)
def test_no_box_is_dropped_silently(text, found, warned):
    task = read_task(text.encode(), "task.md")
    assert ("".join(c.text[0] for c in task.criteria), bool(task.notices)) == (found, warned)


def test_a_declaration_may_follow_a_wrapped_criterion():
    [found] = read_task(b"- [ ] one\n  two\n  - enumerate: `a`\n", "task.md").criteria
    assert (found.text, found.command, found.details) == ("one two", "a", "")


@pytest.mark.parametrize(
    ("below", "command", "warned"),
    [
        ("  - enumerate: `a | b`", "a | b", False),
        ("\n\n  - enumerate: `a`", "a", False),
        ("\t- enumerate: `a` (why)", "a", False),
        ("        - enumerate: `a`", "a", False),
        ("  - enumerate: `` echo `b` ``", "echo `b`", False),
        (r"  - enumerate: `grep '\.\*  x' .`", r"grep '\.\*  x' .", False),
        ("  - enumerate: `a`\n  - enumerate: `b`", "a", True),
        ("  - note\n  - enumerate: `a`", None, True),
        ("- enumerate: `a`", None, True),
        (" - enumerate: `a`", None, True),
        ("  * Enumerate: `a`", None, True),
        ("  - enumerate: a", "", False),
        ("  - enumerate: `a` `b`", "", False),
    ],
)
def test_the_declaration(below, command, warned):
    task = read_task(f"- [ ] text\n{below}\n".encode(), "task.md")
    assert [(c.text, c.command) for c in task.criteria] == [("text", command)]
    assert bool(task.notices) == warned


@pytest.mark.parametrize(
    "command",
    [
        "rm x",
        "/bin/rm -f x",
        r"\rm x",
        "'r'm x",
        "ls; rm x",
        "ls && rm x",
        "ls | xargs -n 1 rm",
        "echo $(rm x)",
        'echo "`rm x`"',
        "A=1 env B=2 timeout 5 rm x",
        r"find . -exec rm {} \;",
        "find . -delete",
        "bash -ec 'rm x'",
        "eval rm x",
        "if true; then rm x; fi",
        "git reset --hard",
        "git -C . checkout x",
        "git --no-pager stash",
        "git clean -fd",
        "pip install x",
        "python3 -m pip install x",
        "uv pip install x",
        "npm ci",
        "npm i",
        "yarn",
        "sudo apt-get -y install x",
        "ls >out",
        "ls >>out",
        "ls 2>err",
        "ls &>out",
        "ls >|out",
        'ls >"$ROOT/out"',
        "ls >/tree/out",
        "ls >/tmp/../tree/out",
        "ls | tee out",
        "git -P stash",
        "sudo -n rm x",
        "git 2>/dev/null checkout a",
        "git submodule foreach git clean -fd",
        "npm -w a install",
        "yarn --frozen-lockfile",
        "uv tool install x",
        "python3 -mpip install x",
        "npm run build",
        "sed -i s/a/b/ x",
        "sed -Ei.bak s/a/b/ x",
    ],
)
def test_forbidden_forms(command):
    assert refusal(command, "/tree")


@pytest.mark.parametrize(
    "command",
    [
        "grep -rn 'rm -rf' .",
        "grep -rn rm .",
        'grep -rn "git reset" .',
        "grep -r 'pip install' .",
        "grep '>' x",
        "awk '$1 > 2' x",
        "ls 2>/dev/null",
        "ls 2>&1",
        "echo no >&2",
        "ls >/tmp/out",
        'ls >"${TMPDIR:-/tmp}/out"',
        "sort <x",
        "git grep reset",
        "git diff -- checkout",
        "git log --format=%s",
        "ls | xargs grep rm",
        "command -v rm",
        "[[ a > b ]]",
        "sed -n /i/p x",
        "pip list",
        "test -d src || exit 2; grep -rn firm src",
        "ls # rm x",
        't=$(mktemp); sort a >"$t"',
        "sort a >/tmp/a.$$",
    ],
)
def test_forms_that_only_look_forbidden(command):
    assert refusal(command, "/tree") is None


@pytest.mark.parametrize(
    ("change", "trivial"),
    [
        (("a.py", 2, '"""Old."""\nx = 1\n', '"""New."""\nx = 1  # why\n', False), True),
        (("a.py", 10, "x = 1\n", "# note\nx = 1\n", False), True),
        (("a.py", 11, "x = 1\n", "# note\nx = 1\n", False), False),
        (("a.py", 2, "x = 1\n", "x = 2\n", False), False),
        (("a.py", 2, "x = '# a'\n", "x = '# b'\n", False), False),
        (("a.js", 2, "f(); // a\n", "/* b */\nf();\n", False), True),
        (("a.js", 2, "f();\n", "// f();\n", False), False),
        (("a.c", 2, "#define A 1\n", "#define A 2\n", False), False),
        (("a.sh", 2, "#!/bin/sh\nls\n", "#!/bin/bash\nls\n", False), False),
        (("a.yaml", 2, "a: 1 # x\n", "a: 1 # y\n", False), True),
        (("a.yaml", 2, "a:\n  b: 1\n", "a:\nb: 1\n", False), False),
        (("requirements.txt", 2, "a\n", "b\n", False), False),
        (("docs/a.md", 2, "Teh\n", "The\n", False), True),
        (("references/a.md", 2, "Teh\n", "The\n", True), False),
        (("SKILL.md", 2, "Do\n", "Do not\n", True), False),
        (("a.md", 1, None, None, False), False),
    ],
)
def test_trivial(change, trivial):
    assert triviality([TreeChange(*change)], ["The comment is right"]).trivial == trivial


def test_what_else_rules_trivial_out():
    prose = TreeChange("a.md", 2, "a", "b", False)
    for changes, criterion in (
        (None, ""),
        ([], ""),
        ([prose] * 2, ""),
        ([prose], "It shows in the browser"),
    ):
        assert not triviality(changes, [criterion]).trivial
    named = [
        is_named("src/a.py", text)
        for text in (
            "`src/a.py`.",
            "a.py,",
            "in src/ only",
            "`src`",
            "[x](../t/src/a.py)",
            "data.py",
            "src/b.py",
        )
    ]
    assert named == [True] * 5 + [False] * 2


@pytest.fixture
def projects(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    inner = {
        "match_paths": ["~/code/shop"],
        "prefix": "Shop_X",
        "prefix_in_filename": "sx",
        "number_digits": 4,
        "task_dir": "to do",
        "task_filename_template": "{prefix_lower}-{nnn}.{ID}.md",
        "notes": "Another tool's key",
    }
    write(
        tmp_path / "code/shop/to do/sx-0012.Shop_X-0012.md",
        "- [ ] inner\n  - enumerate: `test -d src || exit 2`\n",
    )
    write(tmp_path / "code/task-all-012.md", "- [ ] outer\n  - enumerate: `true`\n")
    for folder in ("shop/src", "shop-two"):
        (tmp_path / "code" / folder).mkdir()
    return write(
        tmp_path / "projects.yaml",
        {"projects": {"all": {"match_paths": ["code"], "prefix": "ALL"}, "shop": inner}},
    )


@pytest.mark.parametrize(
    ("folder", "name", "text"),
    [("shop/src", "12", "inner"), ("shop", "shop_x-012", "inner"), ("shop-two", "ALL-12", "outer")],
)
def test_a_task_id(projects, monkeypatch, folder, name, text):
    monkeypatch.chdir(projects.parent / "code" / folder)
    assert [(c["text"], c["verdict"]) for c in cli("verify", name)["criteria"]] == [(text, "PASS")]


def test_a_task_id_that_leads_nowhere(projects):
    shop = "--projects", projects, "--root", projects.parent / "code/shop"
    assert "Shop_X-0001" in refused("invalid_task", "verify", "ALL-12", *shop)
    assert "sx-0013" in refused("file_not_found", "verify", "13", *shop)
    assert "in no project" in refused("invalid_task", "verify", "12", "--root", projects.parent)
    assert "no `- [ ]`" in refused("invalid_task", "verify", projects, "--root", projects.parent)
