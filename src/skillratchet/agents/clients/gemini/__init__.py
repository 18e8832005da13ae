"""Gemini CLI."""

from skillratchet.contracts.clients import ClientSpec

SPEC = ClientSpec(
    name="gemini",
    title="Gemini CLI",
    agent=f"{__name__}.gemini_cli:Gemini",
    history=f"{__name__}.history:GeminiHistory",
    npm_package="@google/gemini-cli",
    login_advice="Run `gemini` and type /auth, or set GEMINI_API_KEY",
    key_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_APPLICATION_CREDENTIALS"),
    skills_folder=".agents/skills",
    own_folders=(".agents", ".gemini"),
    personal_skills=(".agents/skills", ".gemini/skills", ".gemini/extensions"),
    tools={
        "shell": ("run_shell_command",),
        "read": ("read_file",),
        "write": ("write_file",),
        "edit": ("replace",),
        "grep": ("grep_search",),
        "glob": ("glob",),
        "fetch": ("web_fetch",),
        "skill": ("activate_skill",),
    },
    instruction_files=("gemini.md",),
    session_variables=("GEMINI_CLI", "GEMINI_CLI_NO_RELAUNCH"),
)
