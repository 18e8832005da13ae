"""OpenCode."""

from skillratchet.contracts.clients import ClientSpec

SPEC = ClientSpec(
    name="opencode",
    title="OpenCode",
    agent=f"{__name__}.opencode_run:OpenCode",
    history=f"{__name__}.history:OpenCodeHistory",
    npm_package="opencode-ai",
    login_advice="Run `opencode auth login`, or set the variable for your provider's key",
    key_variables=(
        *("OPENCODE_API_KEY", "ANTHROPIC_API_KEY", "OPENAI_API_KEY", "OPENROUTER_API_KEY"),
        *("GOOGLE_GENERATIVE_AI_API_KEY", "GEMINI_API_KEY", "OPENCODE_AUTH_CONTENT"),
    ),
    skills_folder=".agents/skills",
    own_folders=(".agents", ".claude", ".opencode"),
    personal_skills=(".agents/skills", ".config/opencode/skills", ".opencode/skills"),
    tools={
        "shell": ("bash",),
        "read": ("read",),
        "write": ("write",),
        "edit": ("edit",),
        "grep": ("grep",),
        "glob": ("glob",),
        "fetch": ("webfetch",),
        "skill": ("skill",),
        "subagent": ("task",),
    },
    instruction_files=("agents.md", "claude.md"),
    session_variables=("OPENCODE",),
    reports_cost=True,
)
