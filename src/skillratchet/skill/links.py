"""Symbolic links that stay inside a skill. They are followed in memory, and never on the disk."""

from collections.abc import Mapping

from skillratchet.base import limits
from skillratchet.base.errors import Refusal
from skillratchet.base.text import check_size
from skillratchet.skill.tree import Entry, File, Link, Package, is_evaluation_data


def linked(items: Mapping[str, File | Link]) -> Package:
    """The package in which each link reads as its target. A link to no files is dropped."""
    plain = Package.of({path: item for path, item in items.items() if isinstance(item, File)})
    links = {path: item.target for path, item in items.items() if isinstance(item, Link)}
    if not links:
        return plain
    follower = _LinkResolver(plain.entries, links)
    kept = {path: links[path] for path in sorted(links) if follower.follow(path)}
    package = Package(dict(sorted(follower.entries.items())), plain.load, kept)
    check_size(package.size, limits.PACKAGE_BYTES, "The skill, with its links followed,")
    for path in package.entries:
        if is_evaluation_data(origin := package.origin(path)) and not is_evaluation_data(path):
            raise Refusal(
                "symlink_not_allowed",
                f"{path} is {origin} through a symbolic link, which would show evaluation data to "
                "the agent.",
                "Remove the link, or move its target out of evals/.",
                path=path,
            )
    return package


def with_links_of(parent: Package, copy: Package) -> Package:
    """Put the links of `parent` back into an edited copy that has plain files in their place.

    An edit to a link's target then shows through the link, as it does in the original folder. A
    link stays a plain file where that file was given content of its own.
    """
    if copy.links or not parent.links:
        return copy
    items = copy.stored()
    for link, target in parent.links.items():
        standing_in, wanted = _contents(copy, link), _contents(copy, target)
        if wanted and standing_in in (_contents(parent, link), wanted):
            items = {path: item for path, item in items.items() if not _is_within(path, link)}
            items[link] = Link(target)
    return linked(items)


class _LinkResolver:
    """Adds to `entries` the files that each link leads to, under the link's own name."""

    def __init__(self, files: Mapping[str, Entry], links: Mapping[str, str]) -> None:
        self.entries = dict(files)
        self._files, self._links = files, links
        self._reached: dict[str, dict[str, Entry]] = {}

    def follow(self, link: str, trail: tuple[str, ...] = ()) -> dict[str, Entry]:
        """The files behind `link`. `trail` holds the links that led to this one."""
        if link in trail:
            raise Refusal(
                "symlink_not_allowed",
                f"{link} is a symbolic link that leads back to a folder that holds it, so the "
                "skill has no end.",
                "Remove it.",
                path=link,
            )
        if len(trail) > limits.PACKAGE_DEPTH:
            raise Refusal("limit_exceeded", f"{link} is over {limits.PACKAGE_DEPTH} links deep.")
        if link not in self._reached:
            self._reached[link] = self._behind(link, trail)
            self.entries |= self._reached[link]
            if len(self.entries) > limits.PACKAGE_FILES:
                raise Refusal(
                    "limit_exceeded",
                    f"With the link {link} followed, the skill holds more than "
                    f"{limits.PACKAGE_FILES:,} files.",
                )
        return self._reached[link]

    def _behind(self, link: str, trail: tuple[str, ...]) -> dict[str, Entry]:
        target = self._links[link]
        if target in self._files:
            return {link: self._files[target]}
        found = {path: entry for path, entry in self._files.items() if _is_within(path, target)}
        for inner in self._links:
            if _is_within(inner, target):
                found |= self.follow(inner, (*trail, link))
        return {link + path.removeprefix(target): entry for path, entry in found.items()}


def _contents(package: Package, place: str) -> dict[str, Entry]:
    entries = package.entries.items()
    return {path.removeprefix(place): entry for path, entry in entries if _is_within(path, place)}


def _is_within(path: str, place: str) -> bool:
    return place in (".", path) or path.startswith(f"{place}/")
