"""What a `claude plugin eval` case runs in: the script that fills its folder, and its mocks."""

import glob
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from skillratchet.agents.mcp.servers import mcp_tool_name
from skillratchet.base.json_text import dig, text_of
from skillratchet.base.phrases import clip
from skillratchet.base.text import lines_of
from skillratchet.cases.readers import case_parts as given
from skillratchet.cases.readers.case_parts import CaseParts, tool_named
from skillratchet.cases.readers.patterns import python_pattern
from skillratchet.cases.readers.reader import CaseSource, Record, Unsupported, as_list
from skillratchet.skill.plugin_manifest import declared_servers, is_remote
from skillratchet.skill.target import PLUGIN_MANIFEST
from skillratchet.skill.tree import File

DEFINITIONS = ("case.yaml", "prompt.md", "graders", "mocks")
"""What holds a case's prompt and answers, in its folder."""
_STAGED = ".scaffold"
_HOME = re.compile(r"(?m)^[^#\n]*(?:\$\{?HOME\b|(?<![\w.])~/)")
_FILE = re.compile(r"\{\{\s*file:((?:[^{}]|\{input\.[\w.]+\})+?)\s*\}\}")
_FIELD = re.compile(r"\{input\.([\w.]+)\}")
_TYPES = ("string", "number", "boolean", "array", "object")


def page_at(path: Path) -> tuple[Record, str]:
    """A Markdown file's front matter, and the rest."""
    from skillratchet.skill.frontmatter import frontmatter_end  # it loads YAML

    lines = lines_of(CaseSource(path).plain_text.lstrip())
    end = frontmatter_end(lines)
    block = "\n".join(lines[1 : max(1, end - 1)])
    fields = CaseSource(path.with_suffix(".yaml"), f"\n{block}").as_typed() if block.strip() else {}
    return given.mapping(fields, f"the front matter of {path.name}"), "\n".join(lines[end:]).strip()


def add_scaffold(parts: CaseParts, folder: Path, name: str, plugin: Path) -> None:
    """The script runs as its runner would run it: in an empty folder, with a home of its own.

    It comes among the case's files, with whatever it names near it, and is first moved out.
    """
    script, staged = (folder / name).resolve(), list[Path]()
    text = CaseSource(script).plain_text
    if not script.is_relative_to(plugin):
        raise Unsupported(f"the scaffold {clip(name)}, which lies outside the plug-in")
    near = list(_near(folder.resolve(), plugin))
    while named := [p for p in near if p not in staged and (p == script or f"/{p.name}" in text)]:
        staged += named
        scripts = (each for path in named for each in (path, *path.glob("*")))
        text += "".join(CaseSource(s).plain_text for s in scripts if s.suffix == ".sh")
    if _HOME.search(text):
        raise Unsupported("a scaffold that sets up the agent's home folder")
    for path in dict.fromkeys([*staged, *_entries(folder.resolve()), script]):
        parts.brings(path, f"{_STAGED}/{path.relative_to(plugin)}")
    place = shlex.quote(f"{_STAGED}/{script.relative_to(plugin)}")
    parts.fields["setup"] = (
        f"""away=$(mktemp -d); trap 'rm -rf "$away"' EXIT; mv {_STAGED} "$away"; """
        f'HOME="$away" GIT_CONFIG_GLOBAL="$away/.gitconfig" bash "$away"/{place}',
    )


def _near(folder: Path, plugin: Path) -> Iterator[Path]:
    """What a script could reach by `..`. Another case's folder counts by its parts."""
    for above in (place for place in (folder, *folder.parents) if place.is_relative_to(plugin)):
        for entry in _entries(above):
            if any((entry / name).exists() for name in DEFINITIONS[:2]):
                yield from _entries(entry)
            elif not folder.is_relative_to(entry):
                yield entry


def _entries(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.iterdir()) if path.name not in (*DEFINITIONS, ".git")]


def add_mocks(parts: CaseParts, folders: Sequence[Path], plugin: Path) -> None:
    """A later folder's file takes the place of an earlier one's. No real server is started."""
    names = filter(lambda name: (plugin / name).is_file(), (".mcp.json", PLUGIN_MANIFEST))
    declared = declared_servers({name: File((plugin / name).read_bytes()) for name in names})
    mocks: dict[str, Record] = {name: {} for name, s in declared.items() if not is_remote(s)}
    files = {(f.parent.name, f.name): f for each in folders for f in sorted(each.glob("[!.]*/*"))}
    for (server, name), file in files.items():
        if file.suffix == ".md" and not name.startswith("."):
            listed = files.get((server, "_tools.json"))
            mocks.setdefault(server, {})[file.stem] = _replies(parts, file, listed)
    parts.fields["mocks"] = mocks or None


def _replies(parts: CaseParts, file: Path, listed: Path | None) -> list[Record]:
    fields, body = page_at(file)
    if fields.get("type", "fixed") != "fixed":
        raise Unsupported(f"the mock {file.name}, which a model plays")
    given.mapping(fields, f"the mock {file.name}", ("type", "expect", "error"))
    if expect := given.mapping(fields.get("expect"), "`expect`"):
        call = tool_named(mcp_tool_name(file.parent.name, file.stem))
        call["outside"] = {"allOf": [_schema(path.split("."), v) for path, v in expect.items()]}
        parts.add("tool_calls", f"calls {file.stem} wrongly", calls=[call], negate=True)
    saved = listed and CaseSource(listed).document
    tools = as_list(dig(saved, "tools") or dig(saved, "result", "tools") or saved)
    known: Record = next((tool for tool in tools if dig(tool, "name") == file.stem), {})
    error = {"error": True} if given.is_on(fields, "error") else {}
    replies = [reply | error for reply in _with_files(body, file.parent)]
    about = {"description": known.get("description"), "schema": known.get("inputSchema")}
    return [replies[0] | {key: value for key, value in about.items() if value}, *replies[1:]]


def _with_files(body: str, folder: Path) -> list[Record]:
    """Where a file's name comes from an argument, there is a reply for each such file."""
    names = _FILE.findall(body)
    if len(fields := {field for name in names for field in _FIELD.findall(name)}) > 1:
        raise Unsupported("a mock whose files are chosen by several arguments")

    def filled(value: str) -> str:
        def content(found: re.Match[str]) -> str:
            path = folder / _FIELD.sub(lambda _: value, found[1])
            if not Path(os.path.realpath(path)).is_relative_to(folder.resolve().parent):
                raise Unsupported(f"a mock that reads {clip(found[1])}, outside its folder")
            return CaseSource(path).plain_text

        return _FILE.sub(content, body)

    if not fields:
        return [{"reply": filled("")}]
    [field], name = fields, next(filter(_FIELD.search, names))
    before, _, after = _FIELD.split(name, maxsplit=1)
    found = sorted(glob.glob(f"{glob.escape(before)}*{glob.escape(after)}", root_dir=folder))
    values = [each.removeprefix(before).removesuffix(after) for each in found]
    if not values or "." in field:
        raise Unsupported(f"a mock that reads {clip(name)}")
    return [{"when": {field: value}, "reply": filled(value)} for value in values]


def _schema(path: list[str], wanted: Any) -> Record:
    if path and path[0].isdecimal():
        items = [*[True] * int(path[0]), _schema(path[1:], wanted)]
        return {"type": "array", "minItems": len(items), "prefixItems": items}
    if path:
        return {"required": path[:1], "properties": {path[0]: _schema(path[1:], wanted)}}
    if wanted in _TYPES:
        return {"type": wanted}
    if found := re.fullmatch(r"/(.+)/([a-z]*)", wanted if isinstance(wanted, str) else ""):
        return {"pattern": python_pattern(found[1], found[2])}
    values = as_list(wanted)
    numbers = [float(v) for v in values if re.fullmatch(r"-?\d+(\.\d+)?", text_of(v))]
    return {"enum": [*values, *map(text_of, values), *numbers]}
