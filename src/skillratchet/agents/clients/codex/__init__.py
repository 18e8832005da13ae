"""Codex."""

from skillratchet.contracts.clients import ClientSpec

SPEC = ClientSpec(
    name="codex",
    title="Codex",
    agent=f"{__name__}.codex_exec:Codex",
    history=f"{__name__}.history:CodexHistory",
    npm_package="@openai/codex",
    login_advice="Run `codex login`, or set CODEX_API_KEY or the `env_key` of your own provider",
    key_variables=("CODEX_API_KEY", "OPENAI_API_KEY"),
    skills_folder=".agents/skills",
    own_folders=(".agents", ".codex"),
    personal_skills=(".agents/skills", ".codex/skills"),
    tools={
        "shell": ("command_execution", "exec_command"),
        "write": ("file_change", "apply_patch"),
        "edit": ("file_change", "apply_patch"),
    },
    instruction_files=("agents.md", "agents.override.md"),
)
