"""A launcher that hides some paths by the Linux kernel's own means, and then becomes the program.

It is run as a script, and imports nothing of ours.
Usage: launcher.py namespace|landlock PATH... -- PROGRAM...
"""

import ctypes
import os
import signal
import stat
import struct
import sys

DROPPED_CAPABILITIES = {
    "DAC_READ_SEARCH": 2,
    "SYS_MODULE": 16,
    "SYS_RAWIO": 17,
    "SYS_PTRACE": 19,
    "SYS_ADMIN": 21,
}
"""The capabilities with which root could reach a path that is mounted over."""

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_READ_ONLY, _BIND, _RECURSIVE, _FOLLOWER = 1, 1 << 12, 1 << 14, 1 << 19
_DROP_CAPABILITY, _NO_NEW_PRIVILEGES = 24, 38
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_READ_FILE, _REMOVE_FOLDER, _REMOVE_FILE, _MOVE = 1 << 2, 1 << 4, 1 << 5, 1 << 13
_LIBC = ctypes.CDLL(None, use_errno=True)


def _call(function: str, *arguments: int | bytes) -> int:
    words = (ctypes.c_long(word) if isinstance(word, int) else word for word in arguments)
    if (result := int(getattr(_LIBC, function)(*words))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def folders_above(paths: list[str]) -> list[str]:
    """Each before those that it holds."""
    folders = {"/"}
    for path in paths:
        while path != "/":
            folders.add(path := os.path.dirname(path))
    return sorted(folders)


def folders_to_pin(paths: list[str]) -> list[str]:
    """Those that a trial could rename, so that the next one finds the paths unhidden."""
    movable = (f for f in folders_above(paths) if os.access(os.path.dirname(f), os.W_OK))
    return [folder for folder in movable if not os.path.ismount(folder)]


def _mount_over(hidden: list[str]) -> None:
    """In a mount namespace of its own, each folder is empty, and so is each file."""
    user, group, here, pinned = os.geteuid(), os.getegid(), os.getcwd(), folders_to_pin(hidden)
    _call("unshare", _NEW_MOUNTS | (_NEW_USERS if user else 0))
    if user:
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, text in maps.items():
            with open(f"/proc/self/{name}", "w") as setting:
                setting.write(text)
    _call("mount", 0, b"/", 0, _RECURSIVE | _FOLLOWER, 0)  # so that no other process sees these
    for folder in map(os.fsencode, pinned):  # a mount point cannot be renamed
        _call("mount", folder, folder, 0, _BIND | _RECURSIVE, 0)
    for path in map(os.fsencode, hidden):
        if os.path.isdir(path):
            _call("mount", b"tmpfs", path, b"tmpfs", _READ_ONLY, 0)
        else:
            _call("mount", b"/dev/null", path, 0, _BIND, 0)
    os.chdir(here)  # the old working folder lies under the mounts
    for capability in DROPPED_CAPABILITIES.values():
        _call("prctl", _DROP_CAPABILITY, capability, 0, 0, 0)


def _landlock(hidden: list[str]) -> None:
    """Landlock can only allow, so it allows all else in each folder above a hidden path.

    A file that appears in one of those folders later cannot be read.
    """
    # With no right to remove, a hidden path cannot be renamed for the next trial to read.
    rights = _READ_FILE | _REMOVE_FOLDER | _REMOVE_FILE
    if _call("syscall", _CREATE_RULESET, 0, 0, _ASK_VERSION) >= 2:
        rights |= _MOVE
    ruleset = _call("syscall", _CREATE_RULESET, struct.pack("=Q", rights), 8, 0)
    above = folders_above(hidden)
    # A rule is about a file and not its name, so a hard link is known by its inode.
    closed = {(found.st_dev, found.st_ino) for found in map(os.stat, [*hidden, *above])}
    listed = (folder for folder in above if os.access(folder, os.R_OK))
    for path in (os.path.join(folder, name) for folder in listed for name in os.listdir(folder)):
        try:
            handle = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except OSError:
            continue
        found = os.fstat(handle)
        if (found.st_dev, found.st_ino) not in closed and not stat.S_ISLNK(found.st_mode):
            rule = struct.pack("=Qi", rights if stat.S_ISDIR(found.st_mode) else _READ_FILE, handle)
            _call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, rule, 0)
        os.close(handle)
    _call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def main() -> None:
    split = sys.argv.index("--")
    (means, *hidden), command = sys.argv[1:split], sys.argv[split + 1 :]
    try:
        _call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
        (_landlock if means == "landlock" else _mount_over)(list(filter(os.path.exists, hidden)))
    except OSError as error:
        sys.exit(f"{means}: {error.strerror}")
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and that is inherited
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        sys.exit(f"{means}: execvp {command[0]}: {error.strerror}")


if __name__ == "__main__":
    main()
