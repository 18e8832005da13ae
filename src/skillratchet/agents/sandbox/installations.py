"""The files that installed programs need in order to run, without what lies beside them."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from skillratchet.agents.sandbox.mounts import Access, Mounts, links_to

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
VARIABLES = ("PATH", "PYTHONPATH", *_PLACES_IN_VARIABLES)
"""Those that `Installations.show_named_in` reads."""


class Installations:
    """Adds read-only rules to `mounts`, which must have its hidden and private places already.

    Inside a hidden folder it shows only what is known to be installed code: an environment,
    `node_modules`, or the package of an editable install.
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
