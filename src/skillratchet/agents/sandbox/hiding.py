"""`sandbox: answers`: a program sees the whole machine, but for the places that hold answers.

On Linux, bubblewrap, a mount namespace or Landlock does the hiding: the first that passes a canary.
On macOS, Seatbelt does.
"""

import errno
import os
import platform
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from skillratchet.agents.process import Finished, run_briefly
from skillratchet.agents.sandbox import launcher
from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import clip
from skillratchet.workspace.disk import cache_root

Wrapper = Callable[[list[str]], list[str]]
"""From the hidden places to the words that go before a command."""

_SEATBELT = "/usr/bin/sandbox-exec"
_HIDDEN = "hidden"
# It reads a file that it may read, and then tries each of the others. It needs no other program.
_CANARY = f"""
read -r line <"$1" && [ "$line" ] || {{ echo "it hides $1 too" >&2; exit 1; }}
shift
for file; do
  line=
  if read -r line 2>/dev/null <"$file" || [ "$line" ]; then echo "$file can be read" >&2; exit 1; fi
done
echo {_HIDDEN}
"""
_WRAPPER_PREFIX = "(bwrap|namespace|landlock|sandbox-exec): "
_NOT_STARTED = re.compile(f"{_WRAPPER_PREFIX}.*")
_NOT_RUN = re.compile(
    _WRAPPER_PREFIX + r"execvp(\(\) of)? '?(?P<program>.*?)(' failed)?: (?P<cause>[^:]*)"
)
_OUT_OF_SIGHT = re.compile("Permission denied|Operation not permitted|No such file|EACCES|ENOENT")
_HINT = "cases, answers, workspaces and the `.git` that holds them are hidden from it"
_LANDLOCK_HINT = (
    "under Landlock, it cannot read a new file in a folder above the cases or the workspace: keep "
    "such files in a folder of their own"
)


def grading_area() -> Path:
    """A hidden folder, for the working folders that hold a case's `hidden_files`."""
    with suppress(OSError):
        (area := cache_root() / "grading").mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(area, os.W_OK):
            return area
    area = Path(tempfile.gettempdir(), f"skillratchet-grading-{os.getuid()}")
    area.mkdir(mode=0o700, exist_ok=True)
    if area.lstat().st_uid != os.getuid():
        raise Refusal("io_error", f"{area} is another user's. Set TMPDIR to a folder of your own.")
    return area


@dataclass(frozen=True)
class Hiding:
    """Files and folders that a program cannot read, rename or remove."""

    places: tuple[Path, ...] = ()

    def __or__(self, more: Iterable[Path]) -> "Hiding":
        real = (Path(os.path.realpath(place)) for place in more)
        return Hiding(tuple(dict.fromkeys([*self.places, *real])))

    def check(self) -> None:
        """Refuses unless a canary shows that the places can be hidden on this machine."""
        self._wrapper()

    @property
    def allows_nesting(self) -> bool:
        """Whether a confined program can start a sandbox of its own."""
        with suppress(Refusal):
            return self._wrapper() in (_bubblewrap, _namespace)
        return False

    def confined(self, command: Sequence[str]) -> list[str]:
        return [*self._wrapper()(list(map(str, self.present()))), *command]

    def present(self) -> list[Path]:
        """The places that exist now, and our own. None lies inside another."""
        own = map(os.path.realpath, (grading_area(), cache_root()))
        found = {*filter(os.path.exists, (*self.places, *map(Path, own)))}
        return sorted(place for place in found if found.isdisjoint(place.parents))

    def explained(self, done: Finished) -> Finished:
        """Raises if the program never started, so that this is never taken for its result."""
        said = done.stderr.strip() if done.status and not done.stdout else ""
        if missing := _NOT_RUN.fullmatch(said):  # as if it had been started with no sandbox
            raise FileNotFoundError(errno.ENOENT, missing["cause"], missing["program"])
        if _NOT_STARTED.fullmatch(said):
            raise _unavailable([said])
        return replace(done, hint=self.hint(done.stderr)) if done.status else done

    def hint(self, error: str) -> str:
        """What to add to an error that the hiding may have caused."""
        if "not a git repository" in error:
            return _HINT
        if not _OUT_OF_SIGHT.search(error):
            return ""
        if any(str(place) in error for place in self.places):
            return _HINT
        is_denied = os.strerror(errno.EACCES) in error and self._wrapper() is _landlock
        return _LANDLOCK_HINT if is_denied else ""

    def canary_fault(self, run: Callable[[list[str]], Finished]) -> str | None:
        """What is wrong, if a command that `run` confines can read a place, or nothing."""
        with (
            tempfile.NamedTemporaryFile("w", prefix="canary-", dir=grading_area()) as secret,
            tempfile.TemporaryDirectory(prefix="canary-") as folder,
        ):
            print("secret", file=secret, flush=True)
            (control := Path(folder, "control")).write_text("control\n")
            files = [secret.name, *(str(place) for place in self.places if place.is_file())]
            files.append(f"/proc/{os.getpid()}/root{os.path.realpath(secret.name)}")
            try:
                done = run(["/bin/sh", "-c", _CANARY, "canary", str(control), *files])
            except OSError as error:
                return f"{error.filename}: {error.strerror}"
        return None if done.stdout.split() == [_HIDDEN] and not done.status else done.failure

    def _wrapper(self) -> Wrapper:
        return _first_working(self, tuple(_wrappers()), os.environ.get("PATH"), cache_root())


@lru_cache(maxsize=32)
def _first_working(hiding: Hiding, wrappers: tuple[Wrapper, ...], *environment: object) -> Wrapper:
    """The canary runs once for each set of places, on each machine that makes calls."""
    faults = []
    for wrapper in wrappers:

        def run(command: list[str], wrapper: Wrapper = wrapper) -> Finished:
            return run_briefly([*wrapper(list(map(str, hiding.present()))), *command], Path("/"))

        if (fault := hiding.canary_fault(run)) is None:
            return wrapper
        faults.append(fault.removeprefix("exit status 1: "))
    raise _unavailable(faults or [f"{platform.system()} has no sandbox that this tool knows"])


def _wrappers() -> list[Wrapper]:
    """The quickest first, and the least exact last."""
    if platform.system() == "Darwin":
        return [_seatbelt]
    return [_bubblewrap, _namespace, _landlock] if platform.system() == "Linux" else []


def _bubblewrap(places: list[str]) -> list[str]:
    words = [shutil.which("bwrap") or "bwrap", "--dev-bind", "/", "/"]
    for name in launcher.DROPPED_CAPABILITIES if os.geteuid() == 0 else ():
        words += ["--cap-drop", f"CAP_{name}"]
    for folder in launcher.folders_to_pin(places):  # a mount point cannot be renamed
        words += ["--dev-bind-try", folder, folder]
    for place in places:
        if os.path.isdir(place):
            words += ["--tmpfs", place, "--remount-ro", place]
        else:
            words += ["--ro-bind", os.devnull, place]
    return [*words, "--"]


def _namespace(places: list[str]) -> list[str]:
    return [sys.executable, "-IS", launcher.__file__, "namespace", *places, "--"]


def _landlock(places: list[str]) -> list[str]:
    return [sys.executable, "-IS", launcher.__file__, "landlock", *places, "--"]


def _seatbelt(places: list[str]) -> list[str]:
    """Paths go in as parameters, so that none can be read as a part of the profile."""
    rules = [
        *((place, "file-read-data file-write* file-link", "subpath") for place in places),
        *((folder, "file-write-unlink", "literal") for folder in launcher.folders_above(places)),
    ]
    words, profile = [_SEATBELT], "(version 1)(allow default)"
    for number, (path, operations, extent) in enumerate(rules):
        words += ["-D", f"P{number}={path}"]
        profile += f'(deny {operations} ({extent} (param "P{number}")))'
    return [*words, "-p", profile, "--"]


def _unavailable(causes: Sequence[str]) -> Refusal:
    fix = "Install the package `bubblewrap` and allow user namespaces, or use Linux 5.13 or newer"
    if platform.system() != "Linux":
        fix = "Run on Linux or macOS, and not inside another sandbox"
    return Refusal(
        "sandbox_unavailable",
        f"The answers cannot be hidden on {platform.node()} "
        f"({'; '.join(clip(cause, 200) for cause in causes)}). {fix}. Or, to go on with the "
        "answers in sight, give --no-sandbox to `check` or `start`, or put `sandbox: none` in "
        "the objective's `evaluation`. Every claim will then say so.",
        causes=list(causes),
    )
