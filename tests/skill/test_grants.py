import pytest

from skillratchet.skill.grants import covers, widenings
from skillratchet.skill.tree import File, Package
from tests.support import SKILL, codes

ALLOW, DENY = "allowed-tools: ", "disallowed-tools: "
HOOK = "{matcher: Bash, hooks: [{type: command, command: ./scripts/check.sh}]}"
PLUGIN = {".claude-plugin/plugin.json": '{"name": "a"}'}


def skill(fields):
    return f"---\nname: a\n{fields}\n---\nBody.\n"


def wider(before, after):
    sides = ({path: File(text.encode()) for path, text in side.items()} for side in (before, after))
    return " ".join(finding.message for finding in widenings(*map(Package.of, sides)))


@pytest.mark.parametrize(
    ("wide", "narrow"),
    [
        ("Bash", "Bash(git *)"),
        ("Bash(git *)", "Bash(git add:*)"),
        ("Bash(git:*)", "Bash(git)"),
        ("Bash(ls*)", "Bash(ls *)"),
        ("Bash(git *)", "Bash(git * main)"),
        ("Bash(git * main)", "Bash(git push main)"),
        ("Edit(src/**)", "Edit(src/*.py)"),
        ("mcp__jira", "mcp__jira__search"),
        ("mcp__jira__*", "mcp__jira__search"),
        ("WebFetch", "WebFetch(domain:example.com)"),
    ],
)
def test_a_rule_covers_a_narrower_one(wide, narrow):
    assert (covers(wide, narrow), covers(narrow, wide)) == (True, False)


@pytest.mark.parametrize(
    ("wide", "other"),
    [
        ("Bash(git *)", "Bash(gitk)"),
        ("Bash(git *)", "Bash(git status && make)"),
        ("Bash(git *)", "Bash()"),
        ("Bash(git *)", "PowerShell(git *)"),
        ("Bash(npm run test:*)", "Bash(npm run test:unit)"),
        ("Bash(cat ?)", "Bash(cat *)"),
        ("Bash(git * *)", "Bash(git add *)"),
        ("Edit(src/**)", "Edit(src/../a)"),
        ("Read(/**)", "Read(//etc/**)"),
        ("mcp__jira", "mcp__jira2__search"),
        ("mcp__jira__search", "mcp__jira__search__all"),
        ("*", "Bash"),
    ],
)
def test_a_rule_covers_no_other(wide, other):
    assert not covers(wide, other)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (ALLOW + "Read, Bash(git add:*)", "'allowed-tools':\n- Bash(git add *)\n- Read"),
        (ALLOW + "Read Bash(*)", ALLOW + "[Bash, Read]"),
        (ALLOW + "Read Grep", ALLOW + ">\n  Grep\n  Read"),
        (ALLOW + "mcp__jira__*", ALLOW + "mcp__jira"),
        (ALLOW + "Read", ""),
        (DENY + "Bash(rm *)", DENY + "Write Bash"),
        (f"hooks: {{Stop: [{HOOK}]}}", f"hooks:\n  Stop:\n  - {HOOK}"),
        (f"hooks: {{Stop: [{HOOK}]}}", ""),
        ("", "context: fork\nagent: Explore"),
        (ALLOW + "Read\ndescription: Use when: x", ALLOW + "Read\ndescription: Use when: y"),
        (ALLOW + "Read", ALLOW + "Read\nargument-hint: [file] [format]"),
        ("description: a", "description: a --- b"),
    ],
)
def test_no_wider(before, after):
    assert (
        wider({"SKILL.md": skill(before)}, {"SKILL.md": skill(after).replace("\n", "\r\n")}) == ""
    )


@pytest.mark.parametrize(
    ("before", "after", "cause"),
    [
        ("", ALLOW + "Read", "gains Read"),
        (ALLOW + "Bash(git add *)", ALLOW + "Bash(git *)", "gains Bash(git *)"),
        (ALLOW + "Bash(git *)", ALLOW + "Bash(git (x) Bash y)", "Bash, y)"),
        ("", '"allowed\\x2dtools": Bash', "gains Bash"),
        ("metadata:\n  " + ALLOW + "Bash", "metadata: {}\n" + ALLOW + "Bash", "gains Bash"),
        (f'license: "a\n{ALLOW}Bash\n#"', f"license: a\n{ALLOW}Bash", "gains Bash"),
        (ALLOW + "Read", f"{ALLOW}Bash\n{ALLOW}Read", "repeats a key"),
        ("", "<<: {allowed-tools: Bash}", "merge key"),
        (f"license: &x Read\n{ALLOW}*x", f"license: &x Bash\n{ALLOW}*x", "anchor"),
        ("", f"license: a\u2028{ALLOW}Bash", "line break"),
        (DENY + "Write Bash", DENY + "Write", "loses Bash"),
        (DENY + "Bash", DENY + "Bash(rm *)", "loses Bash"),
        (DENY + "Write Bash", DENY + "|\n  Write\n  Bash", "loses Write, Bash"),
        (DENY + "Bash", f"license: a --- b\n{DENY}Bash", "stops reading"),
        (DENY + "Bash", f"argument-hint: [a] [b]\n{DENY}Bash", "needs quotes"),
        ("", f"hooks: {{Stop: [{HOOK}]}}", "new on Stop"),
        (f"hooks: {{PreToolUse: [{HOOK}]}}", "", "loses a check on PreToolUse"),
        ("context: fork\nagent: Explore", "agent: Explore", "more tools"),
        ("context: fork", "context: fork\nagent: deployer", "more tools"),
    ],
)
def test_wider(before, after, cause):
    assert cause in wider({"SKILL.md": skill(before)}, {"SKILL.md": skill(after)})


def test_frontmatter_where_there_was_none():
    before = {"SKILL.md": "Body.\n"}
    assert "gains Bash" in wider(before, {"SKILL.md": "---\n{allowed-tools: Bash}\n---\n"})
    assert "clients may differ" in wider(before, {"SKILL.md": f"---\n{ALLOW}Bash\n----\n"})


def test_the_body_under_doubtful_frontmatter_may_change():
    text = skill(f"{ALLOW}Read\n{ALLOW}Bash")
    assert wider({"SKILL.md": text}, {"SKILL.md": f"{text}More.\n"}) == ""


@pytest.mark.parametrize(
    ("others", "path", "text", "is_wider"),
    [
        ({}, ".mcp.json", "{}", True),
        ({}, "references/.Claude/settings.json", "{}", True),
        ({}, ".claude-plugin/plugin.json", "{}", True),
        ({}, "references/more/SKILL.md", skill(ALLOW + "Bash"), True),
        ({}, "references/example.md", skill(ALLOW + "Bash"), False),
        ({}, "agents/openai.yaml", "dependencies: {tools: [{type: mcp}]}", True),
        ({}, "agents/openai.yaml", "interface: {display_name: A}", False),
        ({}, "hooks/hooks.json", "{}", False),
        (PLUGIN, "hooks/hooks.json", "{}", True),
        (PLUGIN, "agents/a.md", skill("tools: Bash"), True),
        ({"SKILL.md": skill(f"hooks: {{Stop: [{HOOK}]}}")}, "scripts/check.sh", "true", True),
        ({"SKILL.md": skill(f"hooks: {{Stop: [{HOOK}]}}")}, "scripts/k.sh", "true", False),
    ],
)
def test_other_files(others, path, text, is_wider):
    assert bool(wider(others, {**others, path: text})) == is_wider


GRANTING = {"SKILL.md": SKILL.replace("name: helper\n", "name: helper\nallowed-tools: Bash\n")}


def test_stage_refuses_wider_grants(started):
    message = started.refused("package_check_failed", "stage", *started.stage_flags(None, GRANTING))
    assert "`allow_wider_grants: true`" in message
    assert "allow_wider_grants" not in (started.workspace / "objective.json").read_text()


def test_the_objective_may_allow_them(lab):
    lab.init(allow_wider_grants=True)
    assert codes(lab.stage(None, GRANTING)) == ["package_frontmatter"]
    assert lab.do("audit")["intact"]


def test_a_proposer_is_held_to_the_limit_and_told_of_it(world):
    world.offer("a", "allowed-tools: Bash", old="name: helper\n")
    assert (world.run()["refused_proposals"], world.calls()) == (1, [])
    world.night()
    [told] = world.briefings()
    assert told["allow_wider_grants"] is False
    assert "`allowed-tools` gains Bash" in told["rejected"][0]["reasons"][0]
