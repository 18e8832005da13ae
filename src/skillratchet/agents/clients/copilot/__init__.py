"""Copilot CLI."""

from skillratchet.contracts.clients import ClientSpec

SPEC = ClientSpec(
    name="copilot",
    title="Copilot CLI",
    agent=f"{__name__}.copilot_cli:Copilot",
    history=f"{__name__}.history:CopilotHistory",
    npm_package="@github/copilot",
    login_advice="Run `copilot login`, or set COPILOT_GITHUB_TOKEN or your own provider's key",
    key_variables=(
        *("COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN"),
        *("COPILOT_PROVIDER_API_KEY", "COPILOT_PROVIDER_BEARER_TOKEN"),
    ),
    skills_folder=".agents/skills",
    own_folders=(".agents", ".claude", ".copilot", ".github"),
    personal_skills=(".agents/skills", ".copilot/skills", ".copilot/installed-plugins"),
    tools={
        "shell": ("bash",),
        "read": ("view",),
        "write": ("create",),
        "edit": ("edit",),
        "grep": ("grep", "rg"),
        "glob": ("glob",),
        "fetch": ("web_fetch",),
        "skill": ("skill",),
        "subagent": ("task",),
    },
    instruction_files=("agents.md", "claude.md", "gemini.md"),
    session_variables=("COPILOT_CLI", "COPILOT_CLI_BINARY_VERSION"),
)
