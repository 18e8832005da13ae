"""`sandbox: bubblewrap`: a program sees only its own folder and what it needs in order to run."""

import os
import platform
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import IntEnum
from itertools import takewhile
from pathlib import Path

from skillratchet.agents.process import Finished, run_briefly
from skillratchet.base.errors import Refusal

_MOST_LINKS = 40

_PROGRAM_FOLDERS = ("bin", "sbin", "condabin")
_CODE = (*_PROGRAM_FOLDERS, "lib", "lib64", "libexec")
_ENVIRONMENT = (*_CODE, "pyvenv.cfg", "conda-meta", "include", "share", "ssl", "etc")
_SIGNS_OF_AN_ENVIRONMENT = (
    "pyvenv.cfg",
    "conda-meta",
    "lib/python3*/os.py",
    "include/node/node.h",
)
_SIGNS_OF_A_PROJECT = ("pyproject.toml", "setup.py", "setup.cfg", ".git")
_PLACES_IN_VARIABLES = (
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "AWS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "LD_LIBRARY_PATH",
    "NODE_PATH",
)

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
_MISSED_A_FILE = re.compile(
    "No such file|No module named|Cannot find (module|package)|not found|ENOENT|Read-only file"
)
_WHAT_IT_SEES = (
    "in the sandbox, an agent reads only installed programs, its frozen scripts and the files in "
    "`evaluation.watch`, and writes only in its own folder"
)


class Access(IntEnum):
    """Of two rules for one path, the higher holds."""

    READ = 1
    WRITE = 2
    HIDDEN = 3
    PRIVATE = 4
    """An empty folder that it can write in, and that goes when it ends."""


_SHOWN = (Access.READ, Access.WRITE)


@dataclass
class Mounts:
    """What a confined program sees of each path, as arguments for bubblewrap.

    The rule for the nearest folder decides, and a path under no rule is not there. Rules are about
    real paths, and everything is mounted at its real path, so no link leads round one.
    """

    rules: dict[str, Access] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    """The links on the way to those paths, each with its target."""

    def add(self, path: Path, access: Access) -> None:
        if access in _SHOWN and not os.path.exists(path):
            return
        real = os.path.realpath(path)
        self.rules[real] = max(access, self.rules.get(real, access))
        if access != Access.HIDDEN:
            self.add_links_to(path)

    def add_links_to(self, path: Path) -> None:
        self.links.update(links_to(path))

    def ruling(self, real: str) -> str | None:
        """The path whose rule decides about this one."""
        while real not in self.rules:
            if real == (real := os.path.dirname(real)):
                return None
        return real

    def access(self, real: str) -> Access | None:
        return self.rules.get(self.ruling(real) or "")

    def arguments(self, present: Path) -> list[str]:
        """`present` is a folder that must be there, even if nothing in it is shown."""
        words, masks = [], []
        for path, access in sorted(self.rules.items()):  # each folder before what it holds
            around = self.access(os.path.dirname(path))
            if path == "/" or (around in _SHOWN and not os.path.exists(path)):
                continue
            if access == Access.PRIVATE:
                words += ["--tmpfs", path]
            elif access in _SHOWN and access != around:
                words += ["--bind" if access == Access.WRITE else "--ro-bind", path, path]
            elif access == Access.HIDDEN and around in _SHOWN:
                if os.path.isdir(path):
                    words += ["--tmpfs", path]
                    masks += ["--remount-ro", path]
                else:
                    words += ["--ro-bind", os.devnull, path]
        for link, target in self.links.items():
            if self.access(os.path.dirname(link)) not in _SHOWN:
                words += ["--symlink", target, link]
        return [*words, "--dir", os.path.realpath(present), *masks, "--remount-ro", "/"]


def links_to(path: Path) -> Iterator[tuple[str, str]]:
    """Each link that opening a path goes through, and its target."""
    here, ahead, followed = "/", list(path.absolute().parts), 0
    while ahead and followed < _MOST_LINKS:
        step = os.path.normpath(os.path.join(here, ahead.pop(0)))
        if os.path.islink(step):
            yield step, (target := os.readlink(step))
            ahead[:0], followed = Path(target).parts, followed + 1
        else:
            here = step


class Installations:
    """Shows the files that installed programs need in order to run, and not what lies beside them.

    `mounts` must have its hidden and private places already. Inside a hidden folder it shows only
    what is known to be installed code: an environment, `node_modules`, or an editable package.
    """

    def __init__(self, mounts: Mounts, home: Path, base: Path) -> None:
        self._mounts, self._home, self._base = mounts, _real(home), _real(base)
        self._seen: set[Path] = set()

    def show_named_in(self, env: Mapping[str, str]) -> None:
        for folder in _paths_in(env.get("PATH", os.defpath)):
            self._show_folder_on_the_path(folder)
        for name in _PLACES_IN_VARIABLES:
            for place in _paths_in(env.get(name, "")):
                self._show(place)
        for place in _paths_in(env.get("PYTHONPATH", "")):
            if not self._holds_more_than_code(place):
                self._show(place)
            elif _real(place) not in (self._base, self._home):
                for code in _importable_in(place):
                    self._show(code)
        for packages in self._home.glob(".local/lib/python3*/site-packages"):
            self._show(packages)
            self._show_editable_installs(packages)

    def show_command(self, command: Sequence[str], folder: Path, path: str | None) -> None:
        """The programs that it names. What the trial's folder holds has no say in what is shown."""
        first = command[0] if "/" in command[0] else shutil.which(command[0], path=path)
        for position, word in enumerate([first or "", *command[1:]]):
            place = Path(word)
            if os.path.isabs(word) and os.path.isfile(word) and not place.is_relative_to(folder):
                self.show_program(place)
                if position == 0:
                    self._mounts.add(place, Access.READ)
                    self.show_what_runs(place)

    def show_program(self, program: Path) -> None:
        """The file, and the installation that it or any link on the way to it is part of."""
        if not os.path.isfile(program) or not os.access(program, os.X_OK):
            return
        links = (Path(link) for link, _ in links_to(program) if os.path.isfile(link))
        for place in (*links, _real(program)):
            self._show_installation_around(place.parent)
        self._show(program)

    def show_what_runs(self, script: Path) -> None:
        """The interpreter on its first line, and the packages that node or Python would find."""
        with suppress(OSError), script.open("rb") as stream:
            if named := re.match(rb"#!\s*(/[^\s\0]+)", stream.read(512)):
                self.show_program(Path(os.fsdecode(named[1])))
        script = _real(script)
        self._show_installation_around(script.parent, only_packages=True)
        if script.suffix == ".py":
            for folder in takewhile(lambda f: os.path.isfile(f / "__init__.py"), script.parents):
                self._show(folder / "__init__.py", installed=True)
        elif script.suffix in (".js", ".mjs", ".cjs", ".ts"):
            for folder in script.parents:
                self._show(folder / "node_modules", installed=True)
                self._show(folder / "package.json", installed=True)

    def _show(self, path: Path, *, installed: bool = False) -> None:
        real = _real(path)
        is_hidden = self._mounts.access(str(real)) == Access.HIDDEN
        # Only the place itself is vouched for, not somewhere else that it is a link to.
        if is_hidden and not (installed and not os.path.islink(path)):
            return
        if not self._home.is_relative_to(real):
            self._mounts.add(path, Access.READ)

    def _show_folder_on_the_path(self, folder: Path) -> None:
        real = _real(folder)
        if str(real) in ("/usr/bin", "/usr/sbin", "/bin", "/sbin"):
            return  # shown already, and their many links lead nowhere new
        self._show_installation_around(real)
        if real.name == "shims":
            self._show_version_manager(real.parent)
        is_personal = real.is_relative_to(self._home) or self._home.is_relative_to(real)
        if not is_personal:
            self._show(real)
        if self._mounts.access(str(real)) == Access.HIDDEN:
            return
        self._mounts.add_links_to(folder)
        is_shown = self._mounts.access(str(real)) == Access.READ
        with suppress(OSError), os.scandir(real) as entries:
            for entry in entries:
                if not is_shown or (entry.is_symlink() and "/" in os.readlink(entry)):
                    self.show_program(Path(entry))

    def _show_installation_around(self, folder: Path, *, only_packages: bool = False) -> None:
        if "node_modules" in folder.parts:
            outermost = Path(*folder.parts[: folder.parts.index("node_modules") + 1])
            self._show(outermost, installed=True)
        elif folder.name in _PROGRAM_FOLDERS and not only_packages:
            self._show_prefix(folder.parent)

    def _show_prefix(self, prefix: Path) -> None:
        """Only its usual parts, because people keep their own files in such a folder too."""
        if prefix in self._seen:
            return
        self._seen.add(prefix)
        if not any(any(prefix.glob(sign)) for sign in _SIGNS_OF_AN_ENVIRONMENT):
            for name in _PROGRAM_FOLDERS if prefix == self._home else _CODE:
                self._show(prefix / name)
            return
        is_personal = prefix in (self._home, self._home / ".local")
        for name in (*_CODE, "pyvenv.cfg") if is_personal else _ENVIRONMENT:
            self._show(prefix / name, installed=True)
        for line in _lines(prefix / "pyvenv.cfg"):
            key, _, value = map(str.strip, line.partition("="))
            if key == "home":
                self._mounts.add_links_to(Path(value))
                self._show_installation_around(_real(Path(value)))
        for packages in prefix.glob("lib/python3*/site-packages"):
            self._show_editable_installs(packages)

    def _show_version_manager(self, root: Path) -> None:
        """Such as pyenv, whose shims choose among the versions under its root."""
        if not any(os.path.isdir(root / name) for name in ("versions", "installs")):
            return
        self._show(root)
        self._show(self._home / ".tool-versions")
        for version in root.glob("versions/*"):
            self._show_prefix(_real(version))

    def _show_editable_installs(self, packages: Path) -> None:
        for record, place in _editable_installs(packages):
            ruling = self._mounts.ruling(str(_real(place))) or "/"
            # Code in the objective's folder may be the agent's. In the live skill's, it is not.
            is_own = any(own.is_relative_to(ruling) for own in (self._base, packages))
            if not self._holds_more_than_code(place):
                self._show(place, installed=is_own)
                continue
            # Its tests and graders can be imported too, so only the package of that name is shown.
            words = f"_{re.sub(r'[^a-z0-9]', '_', record.stem.lower())}_"
            for code in _importable_in(place):
                if f"_{code.stem.lower()}_" in words:
                    self._show(code, installed=is_own)

    def _holds_more_than_code(self, place: Path) -> bool:
        is_project = any(os.path.exists(place / sign) for sign in _SIGNS_OF_A_PROJECT)
        return is_project or _real(place) in (self._base, self._home)


def _importable_in(folder: Path) -> list[Path]:
    return [*folder.glob("*.py"), *(file.parent for file in folder.glob("*/__init__.py"))]


def _editable_installs(packages: Path) -> Iterator[tuple[Path, Path]]:
    """Each file that adds a place for Python to import from, and that place."""
    for record in packages.glob("*.pth"):
        for line in _lines(record):
            if line.strip() and not line.startswith(("#", "import ", "import\t")):
                yield record, packages / line.rstrip()
    for record in packages.glob("__editable__*_finder.py"):  # as setuptools writes them
        for line in _lines(record):
            for place in re.findall(r"'(/[^']+)'", line) if line.startswith("MAPPING") else ():
                yield record, Path(place if os.path.isdir(place) else f"{place}.py")


def _paths_in(value: str) -> list[Path]:
    """A relative one is inside the trial's folder."""
    return [Path(part) for part in value.split(os.pathsep) if os.path.isabs(part)]


def _lines(path: Path) -> list[str]:
    try:
        return os.fsdecode(path.read_bytes()).splitlines()
    except OSError:
        return []


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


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
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            command = replace(self, scripts=()).confined(["/bin/sh", "-c", ":"], folder, folder)
            try:
                done = run_briefly(command, folder)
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
        shared = self._shared_mounts(base, home, env)
        mounts = Mounts(dict(shared.rules), dict(shared.links))
        if mounts.access(os.path.realpath(folder.parent)) == Access.READ:
            mounts.add(folder.parent, Access.HIDDEN)  # the other trials
        Installations(mounts, home, base).show_command(command, folder, env.get("PATH"))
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
        key = (base, home, *map(env.get, ("PATH", "PYTHONPATH", *_PLACES_IN_VARIABLES)))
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
