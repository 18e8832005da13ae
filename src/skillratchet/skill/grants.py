"""Whether an edit lets the agent do more without asking. A doubt counts as wider.

Grants come from the frontmatter, from a client's settings files, and from the programs that hooks
start. Permission rules, such as `Bash(git add *)`, are read as Claude Code reads them.
"""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import yaml

from skillratchet.base.canonical import storable
from skillratchet.base.phrases import join_truncated
from skillratchet.base.text import lines_of
from skillratchet.skill.frontmatter import NOT_YAML, frontmatter_end, read_loosely, yaml_in
from skillratchet.skill.invocation import CODEX_SETTINGS
from skillratchet.skill.markdown import is_markdown
from skillratchet.skill.plugin_manifest import may_be_imported, startup_files
from skillratchet.skill.target import PLUGIN_MANIFEST, entry_points
from skillratchet.skill.tree import ENTRY_POINT, File, Package, PackageFinding, changed_paths

_MAY_GRANT = re.compile(r"allowed-tools|hooks|(?:agent|context)\W*:|\\[xuU\n]|!!")
"""A field's name, or one of YAML's ways to spell a name without writing it."""
_ODD_CHARACTER = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff]")
_ONE_LINE_FIELD = re.compile(r"([\w-]+): +\S.*")
_INDIRECT = (yaml.AliasToken, yaml.AnchorToken, yaml.TagToken)

# As in the client, the first `)` closes a rule however many were opened, and a line break or a tab
# separates nothing.
_RULE = re.compile(r"(?:\([^)]*\)?|[^, (])+")
_PARTS = re.compile(r"([\w*-]+)(?:\(([^()]+)\))?")
_SHELLS = ("Bash", "PowerShell")
_FILE_TOOLS = ("Read", "Edit", "Write")
_MORE_THAN_A_COMMAND = re.compile(r"[;&|<>`\\\n]")

_GUARDING_EVENTS = ("PreToolUse", "PermissionRequest")
"""A hook on one of these can deny a call, so taking it away lets more through."""
_READ_ONLY_AGENTS = ("Explore", "Plan")
_FULL_AGENT = "general-purpose"
_SETTINGS = {".agents", ".claude", ".claude-plugin", ".codex", ".codex-plugin", ".mcp.json"}
_PLUGIN_SETTINGS = {".lsp.json", "bin", "hooks", "monitors", "settings.json"}


@dataclass(frozen=True)
class _Header:
    """Frontmatter as it bears on grants: its fields, and whether a client could read others."""

    text: str
    """All that some client might take for the frontmatter."""
    fields: dict[str, Any]
    doubt: str | None = None
    """Why a client might find other fields."""
    unquoted: frozenset[str] = frozenset()
    """Lines such as `description: Use when: asked`. They are not YAML, but most clients cope."""

    @property
    def may_grant(self) -> bool:
        return bool(_MAY_GRANT.search(self.text))


def widenings(parent: Package, candidate: Package, around: str = "") -> list[PackageFinding]:
    """Each way in which the candidate grants more than its parent.

    `around` is the text of the hooks and servers that start beside it.
    """
    manifest = candidate.text(PLUGIN_MANIFEST) or ""
    pages = (candidate.text(entry) or "" for entry in entry_points(candidate.entries))
    hooks = [_header_of(page).fields.get("hooks") for page in pages]
    own = started_by(candidate.files()) if manifest else ""
    started = f"{hooks} {manifest} {own} {around}"
    found = []
    for path in changed_paths(parent, candidate):
        ways = list(_widenings_in_file(path, parent, candidate, started, is_plugin=bool(manifest)))
        if not ways and own and ENTRY_POINT not in candidate.entries and may_be_imported(path):
            ways = ["a hook or server of the plug-in may import this file"]
        found += [PackageFinding("grants", f"{path} {how}", f"{path}: {how}") for how in ways]
    return found


def started_by(plugin: Mapping[str, File]) -> str:
    """The text of a plug-in's hooks and servers."""
    return " ".join(plugin[path].content.decode(errors="replace") for path in startup_files(plugin))


def _widenings_in_file(
    path: str, parent: Package, candidate: Package, started: str, *, is_plugin: bool
) -> Iterator[str]:
    """`started` is the text of the settings that make a client start programs by itself."""
    names, old, new = path.lower().split("/"), parent.text(path) or "", candidate.text(path) or ""
    if _SETTINGS.intersection(names) or (is_plugin and names[0] in _PLUGIN_SETTINGS):
        yield "a client takes permissions, hooks or servers from this file"
    elif names[-1] == ENTRY_POINT.lower():
        yield from _widenings_in_frontmatter(_header_of(old), _header_of(new))
    elif is_markdown(path):
        is_loaded = is_plugin and (names[0] in ("agents", "commands") or names[0] in started)
        if is_loaded and _header_of(old).text != _header_of(new).text:
            yield "the frontmatter of a plug-in's agent or command sets its tools"
    elif f"/{path.lower()}".endswith(f"/{CODEX_SETTINGS}"):
        if _dependencies(new) not in (None, _dependencies(old)):
            yield "its `dependencies` name the servers that Codex installs"
    elif re.search(rf"(?<![\w.-]){re.escape(posixpath.basename(path))}(?![\w.-])", started):
        yield "a hook or plug-in runs this file without asking"


def _widenings_in_frontmatter(old: _Header, new: _Header) -> Iterator[str]:
    if old.text == new.text or not (old.may_grant or new.may_grant):
        return
    if new.doubt:
        yield f"the frontmatter {new.doubt}, so clients may differ on what it grants"
        return
    (allowed, denied), (now_allowed, now_denied) = (
        [_rules_in(side.fields.get(key)) for key in ("allowed-tools", "disallowed-tools")]
        for side in (old, new)
    )
    if gained := _uncovered(now_allowed, by=allowed):
        yield f"`allowed-tools` gains {join_truncated(gained)}"
    if lost := _uncovered(denied, by=now_denied):
        yield f"`disallowed-tools` loses {join_truncated(lost)}"
    hooks, now_hooks = _hooks(old.fields.get("hooks")), _hooks(new.fields.get("hooks"))
    if added := {event for event, _ in now_hooks - hooks}:
        yield f"`hooks` runs something new on {join_truncated(sorted(added))}"
    guards = {hook for hook in hooks if hook[0] in _GUARDING_EVENTS}
    if dropped := {event for event, _ in guards - now_hooks} - added:
        yield f"`hooks` loses a check on {join_truncated(sorted(dropped))}"
    agent, now_agent = _agent(old.fields), _agent(new.fields)
    is_narrower = now_agent in _READ_ONLY_AGENTS and agent in (*_READ_ONLY_AGENTS, _FULL_AGENT)
    if now_agent != agent and not is_narrower:
        yield "`context` and `agent` give the work to an agent that may have more tools"
    if (denied or guards or agent != _FULL_AGENT) and new.unquoted - old.unquoted:
        yield "a value needs quotes, or a strict client reads none of the skill's limits"


def _dependencies(text: str) -> object:
    if (settings := yaml_in(text)) is NOT_YAML:
        return text
    return settings.get("dependencies") if isinstance(settings, dict) else None


def _hooks(value: object) -> set[tuple[str, str]]:
    """Each hook with its matcher, under its event, in one spelling."""
    by_event = value if isinstance(value, dict) else {"some event": value}
    return {
        (str(event), json.dumps(storable(hook), sort_keys=True))
        for event, groups in by_event.items()
        for group in _listed(groups)
        for hook in (
            [{**group, "hooks": one} for one in _listed(group["hooks"])]
            if isinstance(group, dict) and "hooks" in group
            else [group]
        )
    }


def _agent(fields: dict[str, Any]) -> object:
    return fields.get("agent", _FULL_AGENT) if fields.get("context") == "fork" else _FULL_AGENT


def _header_of(text: str) -> _Header:
    lines = lines_of(text)
    if not (end := frontmatter_end(lines)):
        fenced = re.match(r"\s*---.*?---", text, re.DOTALL)
        return _Header(fenced[0], {}, "has no clean `---` lines") if fenced else _Header("", {})
    block, unquoted = lines[1 : end - 1], frozenset[str]()
    text = text.replace("\r\n", "\n")
    whole = text[: len("\n".join(lines[:end]))]
    if (fields := _parsed_strictly(block)) is None:
        unquoted = frozenset(filter(_lacks_quotes, block))
        block = [f"{line.partition(':')[0]}: text" if line in unquoted else line for line in block]
        fields = _parsed_strictly(block)
    if fields is None:
        return _Header(whole, read_loosely(block), "is not valid YAML, or repeats a key", unquoted)
    return _Header(whole, fields, _doubt(whole, block), unquoted)


def _parsed_strictly(block: list[str]) -> dict[str, Any] | None:
    fields = yaml_in("\n".join(block))
    return fields if isinstance(fields, dict) else {} if fields is None else None


def _lacks_quotes(line: str) -> bool:
    found = _ONE_LINE_FIELD.fullmatch(line)
    return bool(
        found and not _MAY_GRANT.search(f"{found[1]}:") and _parsed_strictly([line]) is None
    )


def _doubt(whole: str, block: list[str]) -> str | None:
    if whole.count("---") > 2:
        return "holds a `---`, at which Claude Code stops reading"
    if _ODD_CHARACTER.search(whole):
        return "holds a control character or an unusual line break"
    for token in yaml.scan("\n".join(block), yaml.SafeLoader):
        if isinstance(token, _INDIRECT) or getattr(token, "value", None) == "<<":
            return "uses a YAML anchor, tag or merge key"
    return None


def _rules_in(value: object) -> list[str]:
    """The rules in a field. A value that is not text is one rule, which covers only itself."""
    return [
        rule.strip()
        for item in _listed(value)
        for rule in (_RULE.findall(item) if isinstance(item, str) else [repr([item])])
        if rule.strip()
    ]


def _uncovered(rules: list[str], by: list[str]) -> list[str]:
    return [rule for rule in rules if not any(covers(wide, rule) for wide in by)]


def covers(wide: str, narrow: str) -> bool:
    """Whether `wide` is sure to match every call that `narrow` matches."""
    if wide == narrow:
        return True
    if not ((outer := _tool_and_scope(wide)) and (inner := _tool_and_scope(narrow))):
        return False
    (tool, scope), (other, within) = outer, inner
    if tool != other:
        server = re.fullmatch(r"(mcp__(?:(?!__)[\w-])+)(?:__\*)?", tool)
        return bool(server and scope is None and f"{other}__".startswith(f"{server[1]}__"))
    if scope is None or within is None or scope == within:
        return scope in (None, within)
    if tool in _SHELLS:
        return _covers_commands(scope, within)
    return tool in _FILE_TOOLS and _covers_paths(scope, within)


def _tool_and_scope(rule: str) -> tuple[str, str | None] | None:
    """The tool, and what the rule limits it to. `git:*` is an older way to write `git *`."""
    if not (parts := _PARTS.fullmatch(rule)):
        return None
    tool, scope = parts.groups()
    if scope is None or tool not in _SHELLS:
        return tool, scope
    if scope.endswith(":*"):
        return None if "*" in scope[:-2] else (tool, f"{scope[:-2]} *")
    return tool, None if scope == "*" else scope


def _covers_commands(wide: str, narrow: str) -> bool:
    """A star in `narrow` is matched as a character, so only a star in `wide` can cover it."""
    if _MORE_THAN_A_COMMAND.search(wide + narrow):
        return False
    patterns = [re.sub(r"[\[?]", r"[\g<0>]", form) for form in _forms(wide)]
    return all(any(fnmatchcase(form, p) for p in patterns) for form in _forms(narrow))


def _forms(pattern: str) -> set[str]:
    """`git *` matches a bare `git` too."""
    return {pattern, pattern.removesuffix(" *") if pattern.count("*") == 1 else pattern}


def _covers_paths(wide: str, narrow: str) -> bool:
    if not wide.endswith("/**") or not narrow.startswith(wide[:-2]):
        return False
    return {"", ".."}.isdisjoint(narrow.removeprefix(wide[:-2]).split("/"))


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
