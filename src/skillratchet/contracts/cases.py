"""Cases as people write them, and the text-free forms that manifests and workspaces keep."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field

from skillratchet.base.canonical import canonical, label_key, one_spelling, sha256, text_digest
from skillratchet.base.model import Model, SchemaVersion, optional
from skillratchet.contracts.runs import CaseResult, Split

C = TypeVar("C", "Case", CaseResult)
MODEL_LABELLED = "model-labelled"
"""The tag of a case that a model wrote. A claim that rests on such cases gives their share."""
LEANS_HARD = "leans-hard"
"""The tag of a case that was written to find failures. A claim on such cases says so."""
_SKILL_TAG = "skill:"


def _key(description: str) -> Any:
    return Field(description=description)


@dataclass(frozen=True, slots=True)
class Case:
    """A case with its text. The fields with a description are the keys of a case file."""

    id: Annotated[str, _key("The case's name. If it is left out, one is made from the input.")]
    input: Annotated[str, _key("What the agent is asked. `prompt` and `query` work too.")] = ""
    expected: Annotated[str, _key("The right answer, as text or any JSON value.")] = ""
    rubric: Annotated[tuple[str, ...], _key("Criteria for a judge, one sentence each.")] = ()
    files: Annotated[tuple[str, ...], _key("Files and folders that the agent gets.")] = ()
    family: Annotated[str | None, _key("A name shared by the variants of one task.")] = None
    tags: Annotated[tuple[str, ...], _key("Topics, or any other labels.")] = ()
    split: Annotated[Split | None, _key("Which set the case belongs to.")] = None
    expected_skill: Annotated[str | None, _key("A skill that the agent must use.")] = None
    forbidden_skills: Annotated[tuple[str, ...], _key("Skills that it must not use.")] = ()
    written: tuple[Any, Any] = field(default=(None, None), compare=False)
    """`input` and `expected` as the file has them, where they are JSON values."""
    hidden_files: Annotated[
        tuple[str, ...], _key("Files and folders that are added only for grading.")
    ] = ()
    checks: Annotated[
        tuple[dict[str, Any], ...], _key("The case's own graders, each with its settings.")
    ] = field(default=(), hash=False)
    should_trigger: Annotated[
        bool | None, _key("Whether the skill must be used. Yes, no, 1, 0 and a blank work too.")
    ] = None
    context: Annotated[str, _key("Text that goes before the input, in the first message.")] = ""
    setup: Annotated[
        tuple[str, ...], _key("Shell commands that prepare the trial's folder, in order.")
    ] = ()
    mocks: Annotated[
        dict[str, dict[str, Any]] | None,
        _key("Stand-in MCP servers, as `{server: {tool: reply}}`."),
    ] = field(default=None, hash=False)
    turns: Annotated[
        tuple[str, ...], _key("The user's later messages, in order. `follow_ups` works too.")
    ] = ()
    user: Annotated[
        dict[str, Any] | None,
        _key("`goal`, `facts` and `max_turns`, for a model that plays the user."),
    ] = field(default=None, hash=False)
    pass_at: Annotated[
        float | None, _key("The share of its checks, by `weight`, that passes it. If unset, all.")
    ] = None
    timeout_s: Annotated[
        float | None, _key("The seconds that it needs. `check` and `start` allow the longest.")
    ] = field(default=None, compare=False)
    contents: tuple[tuple[str, str], ...] = ()
    """The path and the text of each file that `files` writes out."""
    prompt: str | None = None
    """What the agent is asked, where the file's format builds that from `input`."""
    unsupported: Annotated[
        tuple[str, ...], _key("What only another runner can run. Such a case is left out.")
    ] = ()
    format: Literal["skill-creator", "promptfoo"] | None = field(default=None, compare=False)
    unread: tuple[str, ...] = field(default=(), compare=False)
    """The keys of its record that mean nothing to us."""
    is_judged_apart: bool = field(default=False, compare=False)
    """Whether each criterion among its `checks` takes a call of its own, as under rules 2."""
    owners: tuple[str, ...] = field(default=(), compare=False)
    """The skills that its file says it is for."""
    sources: tuple[str, ...] = field(default=(), compare=False)
    """The files that hold it, besides the one that was read."""

    @property
    def given(self) -> Any:
        if self.context:
            return f"{self.context}\n\n{self.input if self.prompt is None else self.prompt}"
        if self.prompt is not None:
            return self.prompt
        return self.input if self.written[0] is None else self.written[0]

    @property
    def is_conversation(self) -> bool:
        return bool(self.turns or self.user)

    @property
    def circumstances(self) -> tuple[str, ...]:
        """What makes one input another task: its files, and a digest of its world and turns."""
        rest = [self.context, self.setup, self.mocks, self.turns, self.user, *self.contents]
        return (*self.files, sha256(canonical(rest))) if any(rest) else self.files

    @property
    def wanted(self) -> Any:
        return self.expected if self.written[1] is None else self.written[1]

    def in_split(self, split: Split) -> "Case":
        return replace(self, split=split)

    def entry(self) -> "CaseEntry":
        return CaseEntry(
            id=self.id,
            input=text_digest(self.input) if self.input.strip() else None,
            family=self.family,
            tags=self.tags,
            split=self.split,
            files=files_digest(self.circumstances),
        )


@dataclass(frozen=True, slots=True)
class CaseEntry:
    """What identifies and groups a case. `input`, `expected` and `files` are digests."""

    id: str
    input: str | None = None
    expected: str | None = None
    family: str | None = None
    tags: tuple[str, ...] = ()
    split: Split | None = None
    files: Annotated[str | None, Field(exclude_if=lambda files: files is None)] = None

    def sealed(self) -> "CaseEntry":
        """The same entry with its names hashed too."""
        return CaseEntry(
            id=text_digest(self.id),
            input=self.input,
            family=self.family and label_digest(self.family),
            tags=tuple(map(label_digest, self.tags)),
            files=self.files,
        )


def files_digest(names: Iterable[str]) -> str | None:
    """Stands for a case's attached files. One input over other files is another task."""
    listing = "|".join(sorted({name.replace("\\", "/") for name in names}))
    return text_digest(listing) if listing else None


def is_model_labelled(tags: Iterable[str]) -> bool:
    return has_tag(tags, MODEL_LABELLED)


def has_tag(tags: Iterable[str], wanted: str) -> bool:
    """The tags may be those of a sealed case."""
    return any(label_key(tag) == wanted or tag == label_digest(wanted) for tag in tags)


def skill_tag(name: str) -> str:
    """The tag of the cases that are meant for one of several skills under test."""
    return _SKILL_TAG + name


def skills_in_tags(tags: Iterable[str]) -> list[str]:
    return [tag.removeprefix(_SKILL_TAG) for tag in tags if tag.startswith(_SKILL_TAG)]


def label_digest(label: str) -> str:
    return text_digest(label_key(label))


def with_one_spelling(cases: list[C]) -> list[C]:
    """The cases with each family and tag spelled one way."""
    families = one_spelling(case.family for case in cases)
    tags = one_spelling(tag for case in cases for tag in case.tags)
    if all(label == spelling for names in (families, tags) for label, spelling in names.items()):
        return cases
    return [
        replace(
            case,
            family=case.family and families[case.family],
            tags=tuple(dict.fromkeys(tags[tag] for tag in case.tags)),
        )
        for case in cases
    ]


class Manifest(Model):
    """The split that each case belongs to. `fingerprint` covers `cases`."""

    schema_version: SchemaVersion
    kind: Literal["split_manifest"]
    fingerprint: str
    seed: int
    ratios: dict[Split, float]
    files: dict[Split, str]
    cases: list[CaseEntry]


class CaseSet(Model):
    """A set of cases known by sealed entries, by a report's corpus fingerprint, or by both."""

    corpus: str | None = None
    cases: list[CaseEntry] = []

    @property
    def known(self) -> bool:
        return bool(self.corpus or self.cases)


class Registry(Model):
    """The cases of one experiment."""

    validation: list[CaseEntry] = []
    train: list[CaseEntry] = []
    unseen: list[str] = optional([])
    """With a single holdout: the train cases that no search uses, on which a draft is measured."""
    test: CaseSet
    splits_declared: bool = False
    exposed: list[CaseSet] = []
    """Cases that earlier experiments in this line tuned on."""
    spent: list[CaseSet] = []
    """Test sets that earlier experiments in this line used."""

    @property
    def for_the_search(self) -> list[CaseEntry]:
        unseen = set(self.unseen)
        return [entry for entry in self.train if entry.id not in unseen]


class LeakIndex(Model):
    """Hashes of runs of words from held-out cases, each with the kind of text it is from."""

    lengths: list[int] = []
    phrases: dict[str, str] = {}
    ids: list[str] = []
    short_inputs: list[str] = optional([])
    """Inputs that are too short to be a leak by themselves."""
    answered: dict[str, str] = optional({})
    """Each of those together with its expected answer, and its case's split."""
