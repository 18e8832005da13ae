"""An agent that runs a line of shell, and a grader that reads a file which the agent wrote."""

from skillratchet.plugins import Agent, AgentOutput, AgentTask, Case, Grade, Grader, Settings, Work


class ShellSettings(Settings):
    script: str


class Shell(Agent):
    """The case's input comes on stdin, and `$SKILL_DIR` is the skill's folder."""

    settings: ShellSettings

    def run(self, task: AgentTask) -> AgentOutput:
        command = ["sh", "-c", self.settings.script]
        done = task.run(command, task.prompt, {"SKILL_DIR": str(task.skill_dir or "")})
        if done.status is None:
            return AgentOutput(timed_out=True)
        if done.status != 0:
            return AgentOutput(error=done.failure)
        return AgentOutput(text=done.stdout.strip(), log=done.stderr)


class FileSettings(Settings):
    path: str


class FileEquals(Grader):
    """Passes if the file at `path` holds the case's `expected`."""

    settings: FileSettings

    def check_case(self, case: Case) -> None:
        if not case.expected:
            raise ValueError("it has no `expected`, which the file_equals grader needs")

    def grade(self, work: Work) -> Grade:
        file = work.folder / self.settings.path
        written = file.read_text(errors="replace").strip() if file.is_file() else None
        return Grade(passed=written == work.case.expected)
