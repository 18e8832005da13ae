"""Claude Code."""

from skillratchet.contracts.clients import ClientSpec

SPEC = ClientSpec(
    name="claude",
    title="Claude Code",
    agent=f"{__name__}.claude_code:ClaudeCode",
    history=f"{__name__}.history:ClaudeHistory",
    npm_package="@anthropic-ai/claude-code",
    login_advice="Run `claude` and type /login, or set ANTHROPIC_API_KEY",
    key_variables=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
    skills_folder=".claude/skills",
    own_folders=(".claude",),
    personal_skills=(".claude/skills", ".claude/plugins"),
    tools={
        "shell": ("Bash",),
        "read": ("Read",),
        "write": ("Write",),
        "edit": ("Edit", "MultiEdit"),
        "grep": ("Grep",),
        "glob": ("Glob",),
        "fetch": ("WebFetch",),
        "skill": ("Skill",),
        "subagent": ("Agent", "Task"),
    },
    instruction_files=("claude.md", "claude.local.md"),
    session_variables=("CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_SSE_PORT"),
    reports_cost=True,
    can_stop_after_turns=True,
)
