"""`sandbox: bubblewrap`: a program sees only its own folder and what it needs in order to run."""

import os
import platform
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from skillratchet.agents.process import Finished, Processes
from skillratchet.agents.sandbox.installations import VARIABLES, Installations
from skillratchet.agents.sandbox.mounts import Access, Mounts
from skillratchet.base.errors import Refusal

_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/sys"),
    *("/nix/store", "/gnu/store", "/home/linuxbrew/.linuxbrew", "/var/cache/fontconfig"),
    # These are often links to somewhere else.
    *("/etc/resolv.conf", "/etc/hosts", "/etc/ssl/certs", "/etc/ssl/ca-bundle.pem"),
)
_PERSONAL_FOLDERS = (
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_STATE_HOME",
    "XDG_RUNTIME_DIR",
)
# Root would otherwise keep the right to undo the mounts.
_ISOLATION = ("--unshare-all", "--share-net", "--cap-drop", "ALL", "--die-with-parent")
_CHECK_TIMEOUT_S = 60
_MISSED_A_FILE = re.compile(
    "No such file|No module named|Cannot find (module|package)|not found|ENOENT|Read-only file"
)
_WHAT_IT_SEES = (
    "in the sandbox, an agent reads only installed programs, its frozen scripts and the files in "
    "`evaluation.watch`, and writes only in its own folder"
)


@dataclass(frozen=True, kw_only=True)
class Sandbox:
    hidden: tuple[Path, ...] = ()
    """Folders and files, such as the cases and the workspace, that are out of sight anywhere."""
    scripts: tuple[str, ...] = ()
    """The agent's own frozen files, from its base folder. It can read them."""
    _mounts_cache: dict[object, Mounts] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def check(self) -> None:
        """Refuses if it cannot start here."""
        with tempfile.TemporaryDirectory() as name, closing(Processes()) as processes:
            folder = Path(name)
            command = replace(self, scripts=()).confined(["/bin/sh", "-c", ":"], folder, folder)
            try:
                done = processes.run(command, "", folder, _CHECK_TIMEOUT_S)
            except OSError as error:
                raise _unavailable(f"{command[0]}: {error.strerror}", "Reinstall it") from None
        if done.status != 0:
            raise _cannot_start(done.stderr.strip() or done.failure)

    def confined(
        self,
        command: Sequence[str],
        folder: Path,
        base: Path,
        env: Mapping[str, str] | None = None,
        *,
        readable: Sequence[Path] = (),
        writable: Sequence[Path] = (),
    ) -> list[str]:
        """The command that runs this one in `folder`. `env` is what is added to our environment."""
        bwrap, home, env = _bwrap(), _home(), {**os.environ, **(env or {})}
        mounts = self._shared_mounts(base, home, env).copy()
        if mounts.access(os.path.realpath(folder.parent)) == Access.READ:
            mounts.add(folder.parent, Access.HIDDEN)  # the other trials
        _show_programs(command, folder, env, mounts, Installations(mounts, home, base))
        for place in readable:
            mounts.add(place, Access.READ)
        for place in writable:
            mounts.add(place, Access.WRITE)
        mounts.add_links_to(folder)
        mounts.rules[os.path.realpath(folder)] = Access.WRITE
        return [
            *(bwrap, *_ISOLATION, "--proc", "/proc", "--dev", "/dev", *mounts.arguments(base)),
            *(() if env.get("HOME", "/") != "/" else ("--setenv", "HOME", str(home))),
            *("--chdir", str(folder), "--", *command),
        ]

    def explained(self, done: Finished) -> Finished:
        """Refuses if the program never started, so that this is never taken for its result."""
        said = done.stderr.strip()
        if done.status == 1 and not done.stdout and re.fullmatch("bwrap: .*", said):
            if missing := re.fullmatch("bwrap: execvp (.*): (.*)", said):
                raise Refusal(
                    "agent_unavailable",
                    f"{missing[1]} cannot be run inside the sandbox ({missing[2]}). Put it and its "
                    "interpreter on PATH, outside the folders of the cases and the workspace.",
                )
            raise _cannot_start(said)
        return replace(done, hint=self.hint(said)) if done.status else done

    def hint(self, error: str) -> str:
        """What to add to an error that the sandbox may have caused."""
        return _WHAT_IT_SEES if _MISSED_A_FILE.search(error) else ""

    def _shared_mounts(self, base: Path, home: Path, env: Mapping[str, str]) -> Mounts:
        key = (base, home, *map(env.get, VARIABLES))
        if key not in self._mounts_cache:
            mounts = _system_mounts(home, (*self.hidden, base))
            mounts.add_links_to(base)
            installations = Installations(mounts, home, base)
            installations.show_named_in(env)
            for script in (base / name for name in self.scripts):
                mounts.add(script, Access.READ)
                installations.show_what_runs(script)
            self._mounts_cache[key] = mounts
        return self._mounts_cache[key]


def _system_mounts(home: Path, hidden: Sequence[Path]) -> Mounts:
    mounts = Mounts()
    for name in _SYSTEM:
        mounts.add(Path(name), Access.READ)
    # A repository's history holds whatever its folders do.
    histories = {folder / ".git" for place in hidden for folder in place.resolve().parents}
    for place in (*hidden, *filter(os.path.exists, histories)):
        mounts.add(place, Access.HIDDEN)
    personal = (os.environ.get(name, "") for name in _PERSONAL_FOLDERS)
    for name in (str(home), "/tmp", "/var/tmp", tempfile.gettempdir(), *personal):
        if os.path.isabs(name):
            mounts.add(Path(name), Access.PRIVATE)
    return mounts


def _show_programs(
    command: Sequence[str],
    folder: Path,
    env: Mapping[str, str],
    mounts: Mounts,
    installations: Installations,
) -> None:
    """Those that a command names. What the trial's folder holds has no say in what is shown."""
    first = command[0] if "/" in command[0] else shutil.which(command[0], path=env.get("PATH"))
    for position, word in enumerate([first or "", *command[1:]]):
        if os.path.isabs(word) and os.path.isfile(word) and not Path(word).is_relative_to(folder):
            installations.show_program(Path(word))
            if position == 0:
                mounts.add(Path(word), Access.READ)
                installations.show_what_runs(Path(word))


def _home() -> Path:
    """A container may give `/`, which cannot be emptied."""
    home = os.path.expanduser("~")
    return Path(home if os.path.isabs(home) and home != "/" else "/home/agent")


def _bwrap() -> str:
    if platform.system() != "Linux":
        raise _unavailable(f"it needs Linux, and this is {platform.system()}", "Run on Linux")
    if (path := shutil.which("bwrap")) is None:
        raise _unavailable("bwrap is not on PATH", "Install the package `bubblewrap`")
    return os.path.abspath(path)


def _cannot_start(said: str) -> Refusal:
    return _unavailable(
        said,
        "Allow user namespaces: see the sysctls user.max_user_namespaces and "
        "kernel.apparmor_restrict_unprivileged_userns, or the container's security options",
    )


def _unavailable(cause: str, mend: str) -> Refusal:
    return Refusal(
        "sandbox_unavailable",
        f"The objective asks for bubblewrap, which cannot start on {platform.node()} "
        f"({cause}). {mend}. Nothing is run unconfined in its place.",
    )
