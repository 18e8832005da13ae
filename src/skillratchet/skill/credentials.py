"""A skill's credential files, such as `.env`. A trial gets them, and no version holds them."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

from skillratchet.skill.git import git, names_in
from skillratchet.skill.links import linked
from skillratchet.skill.secret_values import (
    is_named_secret,
    looks_generated,
    remember,
    secrets_in_setting,
    settings_in,
)
from skillratchet.skill.secrets import redacted, secrets_in
from skillratchet.skill.target import entry_points
from skillratchet.skill.tree import File, Package

_ALWAYS = re.compile(
    r"\.env(?:[._-].*)?|.*\.env|\.envrc|\.dev\.vars|[._]netrc|\.pgpass|\.git-credentials|\.htpasswd"
    r"|id_(?:rsa|dsa|ecdsa|ed25519)|.*\.(?:p12|pfx|jks|keystore)"
)
_IF_SECRET = re.compile(
    r"\.npmrc|\.pypirc|.*\.(?:pem|key|tfvars)|(?:.*[._-])?"
    r"(?:credentials?|secrets?|token|auth|api[_-]?keys?|service[_-]?account)"
    r"(?:(?:[._-].*)?\.(?:json|ya?ml|toml|ini|cfg|conf|txt|properties))?"
)
"""A certificate or a schema may have such a name too, so the content decides."""
_SAMPLE = re.compile(r"(?<![a-z])(?:example|sample|template|tmpl|dist|defaults?|schema)(?![a-z])")
_LARGEST = 50_000
_LINE = re.compile(
    r"""(?m)^[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*=[ \t]*(["']?)(.+?)\2(?:[ \t]+#.*)?[ \t\r]*$"""
)
_NETRC = re.compile(r"\bpassword[ \t]+(\S+)")
_PGPASS = re.compile(r"(?m)^(?:[^:\s]+:){4}(\S+)")


def credentials_in(package: Package, root: Path | None = None) -> set[str]:
    """The paths of a package's credential files and of links to them.

    Their secrets are remembered. `root` is the folder that the package was read from, where git may
    ignore some of its files.
    """
    ignored = _ignored_in(root, entry_points(package.entries)) if root else set()
    remember_secrets_near([root] if root else [])
    found = {
        package.origin(path)
        for path in package.entries
        if _is_credential(path, package.content, is_ignored=path in ignored)
    }
    remember_secrets_in(map(package.content, found))
    return {path for path in package.entries if package.origin(path) in found} if found else found


def without_credentials(files: Mapping[str, File], top: Path) -> dict[str, File]:
    """Those of the files, from all over a project, that are no credential files."""
    listed = b"\0".join(map(os.fsencode, files))
    asking = ("-c", "core.fsmonitor=false", "check-ignore", "-z", "--stdin")
    is_tracked = bool(files) and os.path.exists(top / ".git")
    ignored = set(names_in(git(top, *asking, given=listed))) if is_tracked else set()
    found = {
        path: file.content
        for path, file in files.items()
        if _is_credential(path, lambda path: files[path].content, is_ignored=path in ignored)
    }
    remember_secrets_in(found.values())
    return {path: file for path, file in files.items() if path not in found}


def without(package: Package, paths: Collection[str]) -> Package:
    if not paths:
        return package
    return linked({path: item for path, item in package.stored().items() if path not in paths})


def with_secrets_blanked(package: Package) -> Package:
    """The package with its credential files redacted, so that renewing a key changes nothing."""
    files = package.files()
    for path in credentials_in(package):
        files[path] = File(redacted(files[path].content.decode(errors="replace")).encode())
    return Package.of(files)


def with_credentials_of(parent: Package, edited: Package, also: Iterable[str] = ()) -> Package:
    """The edit with the parent's credential files, so that no patch adds, changes or deletes one.

    Only a version that release 0.1.0 stored has any. `also` names more paths to treat so.
    """
    paths = credentials_in(parent) | credentials_in(edited) | {*also}
    if all(parent.entries.get(path) == edited.entries.get(path) for path in paths):
        return edited
    held = {path: item for path, item in parent.stored().items() if path in paths}
    return linked(without(edited, paths).stored() | held)


def remember_secrets_in(contents: Iterable[bytes]) -> None:
    """Count the secrets in these credential files among the known ones."""
    remember(secret for content in contents for secret in _secrets_of(content))


def remember_secrets_near(folders: Iterable[Path]) -> None:
    remember_secrets_in(content for folder in folders for content in _credentials_near(folder))


def settings_near(folder: Path) -> Iterator[tuple[str, str]]:
    """The names and values in the `.env` files from the folder up, secret or not."""
    for content in _credentials_near(folder):
        for name, _, value in _LINE.findall(content.decode("utf-8-sig", errors="replace")):
            yield name, value


def _credentials_near(folder: Path) -> Iterator[bytes]:
    """The credential files from the folder up to its repository's top. An agent may load one."""
    for place in (folder.resolve(), *folder.resolve().parents):
        names: list[str] = []
        with suppress(OSError):
            names = sorted(filter(may_be_credential, os.listdir(place)))
        for name in names:
            with suppress(OSError):
                if (place / name).is_file():
                    content = (place / name).read_bytes()
                    if _ALWAYS.fullmatch(name.lower()) or _holds_a_secret(content):
                        yield content
        if os.path.exists(place / ".git"):
            break


def _ignored_in(root: Path, entries: Iterable[str]) -> set[str]:
    """The paths that git ignores, or none if it ignores the whole skill."""
    place = root.resolve()
    if not any(os.path.exists(folder / ".git") for folder in (place, *place.parents)):
        return set()
    listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard")
    ignored = set(names_in(git(root, "-c", "core.fsmonitor=false", *listing)))
    return set() if ignored.issuperset(entries) else ignored


def _is_credential(path: str, content_of: Callable[[str], bytes], *, is_ignored: bool) -> bool:
    name = PurePosixPath(path).name.lower()
    is_named = may_be_credential(name)
    if is_named and _ALWAYS.fullmatch(name):
        return True
    return (is_named or is_ignored) and _holds_a_secret(content_of(path))


def may_be_credential(name: str) -> bool:
    name = name.lower()
    is_named = _ALWAYS.fullmatch(name) or _IF_SECRET.fullmatch(name)
    return bool(is_named) and not (_SAMPLE.search(name) or name.endswith(".md"))


def _holds_a_secret(content: bytes) -> bool:
    if len(content) > _LARGEST:
        return False
    text = content.decode(errors="replace").strip()
    is_a_bare_key = len(text.split()) == 1 and text.isascii() and looks_generated(text)
    if is_a_bare_key or secrets_in(text):
        return True
    return any(
        is_named_secret(key, value) and (looks_generated(value) or _is_plainly_secret(key, value))
        for key, value in settings_in(text)
    )


def _is_plainly_secret(key: str, value: str) -> bool:
    """False for settings such as `"key": "first_column"` and `api_key = load(path)`."""
    return key.lower() not in ("key", "keys", "token", "tokens") and "(" not in value


def _secrets_of(content: bytes) -> Iterator[str]:
    text = content[:_LARGEST].decode("utf-8-sig", errors="replace")
    yield from secrets_in(text)
    for name, _, value in _LINE.findall(text):
        yield from secrets_in_setting(name, value, is_private=True)
    passwords = [("password", word) for word in (*_NETRC.findall(text), *_PGPASS.findall(text))]
    for name, value in (*settings_in(text), *passwords):
        yield from secrets_in_setting(name, value)
    for line in text.splitlines():
        if not any(settings_in(line)):
            yield from filter(looks_generated, line.split())
