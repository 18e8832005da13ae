"""Putting a case together from another runner's keys. The readers of such formats share this."""

import os
import re
import shlex
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from skillratchet.base.errors import Refusal
from skillratchet.base.json_text import text_of
from skillratchet.base.model import parse
from skillratchet.base.phrases import clip
from skillratchet.cases.readers.reader import (
    SUITE_NAME,
    Check,
    Record,
    Unsupported,
    as_list,
    noting,
    path_inside,
)
from skillratchet.contracts.cases import Case
from skillratchet.contracts.evaluation import CaseCheck
from skillratchet.trials.attachments import sent_to

_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?(ms|s|m|h|)")
_SECONDS = {"ms": 0.001, "s": 1, "": 1, "m": 60, "h": 3600}

_BACKUP = re.compile(r"(?i)(?:~|\.(?:bak|orig|old|rej|save))$")


@dataclass
class CaseParts:
    """Each method adds to the case, or raises `Unsupported` for what cannot be run."""

    id: str
    input: str
    folder: Path
    """Where the paths of its files start."""
    fields: dict[str, Any] = field(default_factory=dict)
    """Any other fields of the `Case`."""
    checks: list[Check] = field(default_factory=list)
    rubric: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    contents: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)

    def case(self) -> Case:
        return Case(
            id=self.id.strip(),
            input=self.input,
            rubric=tuple(self.rubric),
            checks=tuple(self.checks),
            files=tuple(self.files),
            contents=tuple(self.contents.items()),
            unsupported=tuple(dict.fromkeys(self.problems)),
            unread=tuple(dict.fromkeys(self.unread)),
            **self.fields,
        )

    @contextmanager
    def trying(self) -> Iterator[None]:
        """A part that cannot be run, or a file that cannot be read, is named in the case."""
        try:
            with noting(self.problems):
                yield
        except Refusal as refusal:
            self.problems.append(f"a file that cannot be read ({refusal.cause.rstrip('.')})")

    def note_unread(self, record: Record, read: Collection[str]) -> None:
        self.unread += (key for key, value in record.items() if key not in read and value)

    def add(self, kind: str, label: str, *, negate: bool = False, **settings: Any) -> None:
        check = {"kind": kind, **{k: v for k, v in settings.items() if v is not None}}
        grader = {key: value for key, value in check.items() if key not in CaseCheck.OWN_KEYS}
        try:
            if kind != "rubric":
                parse(CaseCheck, {"check": grader}, "", "invalid_cases")
        except Refusal as refusal:
            raise Unsupported(f"the check {clip(label)!r} ({refusal.cause.strip(': .')})") from None
        shown = {"label": clip(f"{'not ' * negate}{label}", 200)} if label else {}
        self.checks.append(check | shown | ({"negate": True} if negate else {}))

    def says(self, text: str, *, negate: bool = False, ignore_case: bool = True) -> None:
        """As a pattern, since our `contains` is laxer about Markdown and spelling."""
        pattern = ("(?i)" if ignore_case else "") + re.escape(text)
        self.matches(pattern, f"contains: {text}", negate=negate)

    def matches(self, pattern: str, label: str, *, negate: bool = False) -> None:
        self.add("regex", label, expected=pattern, negate=negate)

    def answers(self) -> None:
        self.matches(r"\S", "gives a reply")

    def leaves(self, path: str, *, negate: bool = False, new: bool | None = None) -> None:
        self.add("file_exists", f"leaves {path}", path=path, new=new, negate=negate)

    def file_matches(self, path: str, pattern: str, shown: str, *, negate: bool = False) -> None:
        label = f"{path} has: {shown}"
        self.add("file_contains", label, path=path, expected=pattern, regex=True, negate=negate)

    def calls(self, *kinds: Record, negate: bool = False, **settings: Any) -> None:
        """Several kinds of call must come in that order."""
        label = "calls " + ", then ".join(map(_shown_call, kinds))
        self.add("tool_calls", label, calls=list(kinds), negate=negate, **settings)

    def limits(self, **most: float | None) -> None:
        if given := {name: amount for name, amount in most.items() if amount is not None}:
            label = ", ".join(f"{name} at most {amount:g}" for name, amount in given.items())
            self.add("usage", label, **given)  # type: ignore[arg-type]

    def runs(self, line: str, *, status: int = 0, prints: Iterable[str] = ()) -> None:
        """A shell command must end with that status, having printed each of `prints`."""
        tests = [f"[ $status = {status} ]"]
        tests += (f"[[ $said == *{shlex.quote(text)}* ]]" for text in prints)
        script = f'said=$({line}\n); status=$?; echo "$said"; {" && ".join(tests)}'
        command = ["bash", "-c", script if len(tests) > 1 or status else line]
        self.add("command", f"runs {line}", command=command, verdict="exit_status")

    def uses_skills(self, required: list[str], forbidden: list[str]) -> None:
        """The first that is required is the one that the case is meant for."""
        for name in required:
            if self.fields.setdefault("expected_skill", name) != name:
                self.add("skill_used", f"uses {name}", name=name, with_skill_only=True)
        if "*" in forbidden:
            self.fields["should_trigger"] = False
        names = [*self.fields.get("forbidden_skills", ()), *forbidden]
        self.fields["forbidden_skills"] = tuple(n for n in dict.fromkeys(names) if n != "*")

    def brings(self, source: Path, place: str) -> None:
        """A folder that holds the suite or the case comes without those, or their backups."""
        place = path_inside(place)
        own = {Path(path).resolve() for path in self.fields.get("sources", ())}
        if source.resolve() in (self.folder.resolve(), *(path.parent for path in own)):
            for entry in sorted(source.iterdir()):
                is_a_suite = SUITE_NAME.fullmatch(_BACKUP.sub("", entry.name))
                if (
                    not is_a_suite
                    and entry.resolve().with_name(_BACKUP.sub("", entry.name)) not in own
                ):
                    self.brings(entry, f"{place}/{entry.name}")
        else:
            self.contents.pop(place, None)
            self.files.append(sent_to(os.path.relpath(source, self.folder), place))

    def writes(self, place: str, content: object) -> None:
        if isinstance(content, dict | list):
            raise Unsupported(f"the file {clip(place)}, whose content is not text")
        self.contents[path_inside(place)] = text_of(content)


def _shown_call(kind: Record) -> str:
    name = re.sub(r"\(\?i\)|[\\^$]", "", kind.get("name", "any tool"))
    details = [kind.get("input"), *kind.get("args", {}).values()]
    return " with ".join([name, *filter(None, details)])


def tool_named(name: str) -> Record:
    return {"name": f"^{re.escape(name)}$"}


def mapping(value: object, what: str, keys: Collection[str] | None = None) -> Record:
    """An object, whose other keys could change a verdict if they were passed over."""
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise Unsupported(f"{what} written as {clip(repr(value), 60)}")
    given = {key: item for key, item in value.items() if item not in (None, [], {})}
    if unknown := [key for key in given if keys is not None and key not in keys]:
        raise Unsupported(f"`{clip(unknown[0])}` in {what}")
    return given


def text(record: Record, key: str) -> str:
    if isinstance(value := record.get(key), dict | list) or not text_of(value):
        raise Unsupported(f"no text in `{key}`")
    return text_of(value)


def texts(record: Record, key: str) -> list[str]:
    return [text({key: item}, key) for item in as_list(record.get(key)) if item not in (None, "")]


def sentences(record: Record, key: str) -> list[str]:
    """YAML reads an unquoted sentence with a colon in it as an object."""
    items = (item for item in as_list(record.get(key)) if text_of(item).strip())
    return [
        "; ".join(f"{start}: {text_of(rest)}" for start, rest in item.items())
        if isinstance(item, dict)
        else text_of(item).strip()
        for item in items
    ]


def number(record: Record, key: str) -> float | None:
    if (value := record.get(key)) is None:
        return None
    if not re.fullmatch(r"\d+(?:\.\d*)?|\.\d+", written := text_of(value).strip()):
        raise Unsupported(f"`{key}: {clip(written)}`, which is not a number")
    return int(amount) if (amount := float(written)).is_integer() else amount


def seconds(record: Record, key: str) -> float | None:
    """From a number of seconds, or text such as `5m`."""
    if not (written := text_of(record.get(key)).strip()):
        return None
    if not (parts := _DURATION.findall(written)) or _DURATION.sub("", written).strip():
        raise Unsupported(f"`{key}: {clip(written)}`, which is not a length of time")
    return sum(float(amount) * _SECONDS[unit] for amount, unit in parts)


def is_on(record: Record, key: str, *, default: bool = False) -> bool:
    written = text_of(record.get(key, default)).strip().lower()
    if written not in ("true", "yes", "on", "false", "no", "off", ""):
        raise Unsupported(f"`{key}: {clip(written)}`, which is neither true nor false")
    return written in ("true", "yes", "on") if written else default
