"""All that `start` would set up, worked out and checked before anything is spent or written."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skillratchet.base.canonical import well_formed
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import clip, count, join_truncated
from skillratchet.base.yaml_text import dump_yaml, parse_yaml
from skillratchet.cases import planner
from skillratchet.cases.answer_files import Answers
from skillratchet.cases.finding import read_cases_for
from skillratchet.cases.flag_setup import FlagSetup
from skillratchet.cases.obstacles import left_out_notices
from skillratchet.cases.obstacles import runnable as runnable_cases
from skillratchet.cases.readers.case_files import with_scripts_found
from skillratchet.cases.similarity import with_shared_answers_joined
from skillratchet.cases.split_writer import manifest_of, manifest_text
from skillratchet.cases.splits import assign, groups_of, pinned_split
from skillratchet.cases.suite_builder import build_suite
from skillratchet.contracts.cases import Case, CaseSet
from skillratchet.contracts.evaluation import Evaluation
from skillratchet.contracts.objective import ALLOWED_PATHS, MIN_DELTA, PASS_RATE, SCORE, Objective
from skillratchet.contracts.runs import SPLITS, Split
from skillratchet.experiment import init
from skillratchet.gate.case_identity import CaseIndex
from skillratchet.skill.credentials import with_credentials_of
from skillratchet.skill.redaction import require_no_secret
from skillratchet.skill.target import skills_of
from skillratchet.skill.tree import ENTRY_POINT, Package
from skillratchet.starting import destinations
from skillratchet.starting.first_trial import first_case
from skillratchet.trials.attachments import installed_name, runnable
from skillratchet.trials.graders.actions import is_routing, stopping_early
from skillratchet.trials.suite import EvalSuite
from skillratchet.workspace import disk
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.layout import successor_of

_FEWEST_TO_PASS = planner.FEWEST_HELD_OUT // 2

PLATEAU_LIMIT = 20
_NO_MORE_COLLISIONS = {"metric": "collision_rate", "op": "<=", "value": 0, "relative_to": "parent"}
FOR_CRITERIA = {
    "primary_metric": SCORE,
    "hard_constraints": [{"metric": PASS_RATE, "op": ">=", "value": 0, "relative_to": "parent"}],
}
_FOR_TRIGGERS = {
    "allowed_paths": [ENTRY_POINT],
    "only_frontmatter": ["description"],
    "hard_constraints": [_NO_MORE_COLLISIONS],
}
_OPENING = (
    "The workspace beside this file has frozen it. Every key that is left out has its default: "
    "`optimize-skill schema objective` lists them. To change one, edit a copy in this folder and "
    "run `optimize-skill init --from WORKSPACE --workspace NEW --objective COPY`."
)
_COMMENTS = {
    "evaluation": "What is run, and how it is graded. Paths start from this file's folder.",
    "primary_metric": "The share of cases that pass is what an edit must raise.",
    "min_delta": "The gain must be above this (0.03 is 3 points), and pass a paired test.",
    "plateau_limit": "The search ends after this many rejections in a row.",
    "holdout": "With `single`, a night's draft goes straight to the final test. With `double`, an "
    "edit must first pass on validation cases.",
    "search": "`auto` races whole rewrites, and tests many small edits in each call. "
    "`one_at_a_time` takes each edit to the gate alone.",
    "allowed_paths": "The files that an edit may touch. Nothing under evals/ ever is one.",
    "forbidden_paths": "No edit may touch these.",
    "only_frontmatter": "Only these fields of SKILL.md may change.",
    "hard_constraints": "An edit that breaks one of these is rejected, whatever it gains.",
}
_ON_COLLISIONS = (
    " A collision is a skill firing where it must not, or in the place of the right one. An edit "
    "may have no more of them than its parent; `value: 0.05` would allow 5 points more."
)


class EarlierSplits:
    """Where a predecessor's cases must stay, so that none that was tuned on becomes a test."""

    def __init__(self, old: Workspace) -> None:
        train = CaseSet(cases=[entry.sealed() for entry in old.registry.train])
        earlier = init.inheritance(old)
        self.has_two_holdouts = bool(old.registry.validation and old.registry.test.known)
        """Then its successor has too. One that sealed nothing was only too small to choose."""
        sets: list[tuple[Split, list[CaseSet]]] = [
            ("train", [train, *earlier.spent]),
            ("validation", earlier.exposed),
            ("test", [earlier.test]),
        ]
        self._known = [
            (split, CaseIndex(entries, sealed=True), {e.input for e in entries if e.input})
            for split, each in sets
            for entries in [[entry for found in each for entry in found.cases]]
        ]

    def of(self, group: Sequence[Case]) -> Split | None:
        entries = [case.entry() for case in group]
        for split, index, inputs in self._known:
            if any(index.find(entry) or entry.input in inputs for entry in entries):
                return split
        return None

    def unsealed(self, cases: Sequence[Case]) -> list[str]:
        """The ids of the predecessor's unspent test cases that are test cases no longer."""
        return [case.id for case in cases if case.split != "test" and self.of([case]) == "test"]


def split_cases(cases: list[Case], earlier: EarlierSplits | None) -> list[Case]:
    """Families are shared out, not cases, because the gate counts each family once."""
    if all(case.split for case in cases):
        return cases
    groups = groups_of(cases)
    holdout = "double" if earlier and earlier.has_two_holdouts else planner.holdout_for(cases)
    units = [_as_one(group, earlier) for group in groups]
    ratios = planner.ratios_for(len(units), holdout)
    free = [u.in_split("train") if u.split and u.split not in ratios else u for u in units]
    assigned = assign(free, ratios, seed=0)
    if ratios["test"] and list(assigned.values()).count("test") < _FEWEST_TO_PASS:
        # Too few were free to move. A test that nothing could pass would waste them.
        assigned = assign(units, planner.ratios_for(planner.FEWEST_FOR_TRAIN), seed=0)
    pairs = zip(units, groups, strict=True)
    splits = {case.id: assigned[unit.id] for unit, group in pairs for case in group}
    return [case.in_split(splits[case.id]) for case in cases]


def joining(written: Sequence[Case], joined: Sequence[Case]) -> Iterator[Notice]:
    """Says which cases were given a family for sharing an answer."""
    given = [new for old, new in zip(written, joined, strict=True) if old.family != new.family]
    if given:
        families = count(len({case.family for case in given}), "family", "families")
        message = (
            f"{len(given):,} cases count as {families}, because cases with the same answer are "
            f"taken for one task ({join_truncated(case.id for case in given)}). If they are "
            "different tasks, give each a `family` of its own."
        )
        yield Notice(code="same_answer", message=message)


def _as_one(group: list[Case], earlier: EarlierSplits | None) -> Case:
    first = min(group, key=lambda case: case.id)
    return Case(
        id=first.id,
        tags=tuple(sorted({tag for case in group for tag in case.tags})),
        should_trigger=first.should_trigger,
        split=pinned_split(group) or (earlier.of(group) if earlier else None),
    )


def manifest_for(cases: Sequence[Case]) -> str:
    """The splits go into a manifest, so the author's file stays as it is."""
    ratios = {split: sum(c.split == split for c in cases) / len(cases) for split in SPLITS}
    return manifest_text(manifest_of(cases, ratios, seed=0, files={}))


@dataclass(frozen=True, kw_only=True)
class StartRequest:
    skill: Path
    setup: FlagSetup
    case_file: Path | None
    """None for the skill's own cases."""
    triggers: bool
    workspace: Path | None
    predecessor: Path | None
    yes: bool


@dataclass(frozen=True, kw_only=True)
class StartProposal:
    places: destinations.Destinations
    case_file: Path
    suite: EvalSuite
    """As seen from the current folder, because the objective's may not exist yet."""
    answers: Answers
    trial: Case
    files: dict[Path, str]
    skill_root: Path | None
    """For `init`. None if the skill is unchanged, so that a predecessor's best goes on."""
    notices: list[Notice]


def places_for(request: StartRequest, package: Package) -> destinations.Destinations:
    skill, workspace = request.skill, request.workspace
    if request.predecessor and not workspace:
        old = Workspace(request.predecessor)
        workspace = successor_of(old.root, is_first=not old.state.start.predecessor)
    name = installed_name(
        package, well_formed(skill.stem if skill.is_file() else skill.resolve().name)
    )
    workspace = workspace or destinations.default_workspace(
        skill, f"{name}-triggers" if request.triggers else name
    )
    return destinations.checked_places(workspace, skill, request.predecessor)


def propose_start(
    request: StartRequest, package: Package, where: destinations.Destinations
) -> StartProposal:
    skill, setup, triggers = request.skill, request.setup, request.triggers
    for agent in filter(None, (setup.agent, setup.judge, setup.user)):
        require_no_secret(agent.settings.model_dump(mode="json"), agent.name)
    name = installed_name(
        package, well_formed(skill.name if skill.is_file() else skill.resolve().name)
    )
    old = Workspace(request.predecessor) if request.predecessor else None
    earlier = EarlierSplits(old) if old else None

    case_file = (read := read_cases_for(skill, request.case_file)).path
    earlier_answers = Answers().and_patterns(old.state.withheld if old else ())
    answers = earlier_answers.and_cases(skill, case_file, read, package.files(), package.files())
    written, lost = runnable_cases(read.cases, [], case_file)
    withheld, ours = answers.in_use(package.files()), {case.id for case in written}
    notices = [*left_out_notices(lost), *(_check_triggers(written, case_file) if triggers else ())]
    cases = split_cases(with_shared_answers_joined(written), earlier)
    notices += joining(written, cases)
    named = {case.split for case in cases}
    if "validation" not in named and len(named) < 2:
        mend = "mark some of each, or take the splits out"
        if earlier:
            mend = "add cases that no earlier experiment has used. `cases grow` drafts them"
        raise Refusal(
            "invalid_cases",
            f"{case_file} has only {named.pop()} cases. An edit is found on train cases and "
            f"proven on test cases, so {mend}.",
        )
    unsealed = earlier.unsealed(cases) if earlier else []
    if unsealed:
        message = (
            f"The earlier workspace has sealed {count(len(unsealed), 'case')} that a `split` or a "
            "`family` now takes out of the test. Take the final test in the new workspace, and "
            "never in that one."
        )
        notices.append(Notice(code="cases_unsealed", message=message))
    here = Path.cwd() / where.objective.name
    found = [with_scripts_found(case, case_file, here.parent) for case in cases]
    tried = setup.evaluation(found, case_file, here.parent)
    tried = tried.model_copy(update={"withheld": withheld})
    suite = build_suite(tried, found, [case_file], here, name)

    files = {} if _reads_as(written, cases) else {where.manifest: manifest_for(cases)}
    evaluation = setup.evaluation(cases, case_file, where.folder).model_copy(
        update={
            "manifest": where.manifest.name if files else None,
            "withheld": withheld,
            "not_ours": [case.id for case in read.all_cases if case.id not in ours],
            "case_scripts": any(with_scripts_found(c, case_file, where.folder) != c for c in cases),
        }
    )
    keys = objective_keys(
        stopping_early(evaluation, cases), old.objective if old else None, triggers=triggers
    )
    if triggers and skills_of(package):
        keys["allowed_paths"] = [f"**/{ENTRY_POINT}"]
    keys["holdout"] = planner.holdout_for(cases)
    if keys["holdout"] == "single" and not old and _has_several_criteria(suite):
        keys |= FOR_CRITERIA
    files[where.objective] = objective_text(keys)
    destinations.unwritten(files)
    return StartProposal(
        places=where,
        case_file=case_file,
        suite=suite,
        answers=answers,
        trial=first_case(suite, unsealed),
        files=files,
        skill_root=None if old and _is_unchanged(package, old) else skill,
        notices=[*notices, *setup.notices(evaluation)],
    )


def _has_several_criteria(suite: EvalSuite) -> bool:
    """Whether most cases do. The share that is met then says more than whether all are."""

    def criteria(case: Case) -> int:
        checks = suite.checks[case.id]
        return sum(max(1, len(c.case.rubric)) if c.grader.reads_rubric else 1 for c in checks)

    several = sum(criteria(case) > 1 and not is_routing(case) for case in suite.cases.values())
    return 2 * several > len(suite.cases)


def _reads_as(written: list[Case], placed: list[Case]) -> bool:
    """Whether the file gives these splits and families. With no split, all is validation."""
    if any(one.family != other.family for one, other in zip(written, placed, strict=True)):
        return False
    named = {case.split for case in written}
    return None not in named or (named == {None} and all(c.split == "validation" for c in placed))


def _is_unchanged(live: Package, old: Workspace) -> bool:
    """New cases under evals/ are no change to the skill."""
    versions = old.state.baseline, init.starting_point(old.state)
    packages = map(old.package, versions)
    return any(runnable(with_credentials_of(each, live)) == runnable(each) for each in packages)


def _check_triggers(cases: list[Case], source: Path) -> Iterator[Notice]:
    if other := next((case for case in cases if not is_routing(case)), None):
        raise Refusal(
            "invalid_cases",
            f"{source}, case {clip(other.id)}: it does not say whether the skill should be used. "
            "Give it `should_trigger: true` or `false`, or pass the file as --cases.",
        )
    if len(answers := {case.should_trigger for case in cases}) == 1 and None not in answers:
        way, lacking = ("always", "near misses") if True in answers else ("never", "queries")
        message = (
            f"Every query has the same `should_trigger`, so a description that {way} fires would "
            f"score best. Add {lacking} with the other answer."
        )
        yield Notice(code="one_sided_triggers", message=message)


# The short objective that `start` writes. No comment holds any of the user's text.


def objective_keys(
    evaluation: Evaluation, earlier: Objective | None, *, triggers: bool
) -> dict[str, Any]:
    """A predecessor's own settings go on."""
    kept = earlier.model_dump(mode="json", exclude_defaults=True) if earlier else {}
    for key, value in _FOR_TRIGGERS.items():
        if earlier and earlier.only_frontmatter and kept.get(key) == value:
            del kept[key]
    if final_test := kept.pop("final_test", None):
        own = {k: v for k, v in final_test.items() if k not in ("cases", "corpus_fingerprint")}
        kept |= {"final_test": own} if own else {}
    keys: dict[str, Any] = {
        "evaluation": None,
        "primary_metric": PASS_RATE,
        "min_delta": MIN_DELTA,
        "plateau_limit": PLATEAU_LIMIT,
        "holdout": None,
        "search": {"strategy": earlier.search.strategy if earlier else "auto"},
        "allowed_paths": list(ALLOWED_PATHS),
        **kept,
    }
    keys["evaluation"] = evaluation.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    if triggers:
        limits = kept.get("hard_constraints", [])
        is_limited = any(rule["metric"] == "collision_rate" for rule in limits)
        limits = limits if is_limited else [*limits, _NO_MORE_COLLISIONS]
        keys |= {**_FOR_TRIGGERS, "hard_constraints": limits}
    elif evaluation.withheld:
        keys["forbidden_paths"] = sorted({*kept.get("forbidden_paths", []), *evaluation.withheld})
    return keys


def objective_text(keys: dict[str, Any]) -> str:
    parts = [_comment(_OPENING)]
    for key, value in keys.items():
        comment = _COMMENTS.get(key, "")
        if key == "hard_constraints" and _NO_MORE_COLLISIONS in value:
            comment += _ON_COLLISIONS
        if (key, value) == ("primary_metric", SCORE):
            comment = "The share of criteria that are met is what an edit must raise."
        parts.append(_comment(comment) + dump_yaml({key: value}))
    return "\n".join(parts)


def _comment(text: str) -> str:
    return "".join(f"# {line}\n" for line in textwrap.wrap(text, 98, break_on_hyphens=False))


def leave_out(cases: Iterable[str], objective: Path) -> None:
    keys = parse_yaml(objective.read_text(encoding="utf-8"), str(objective), "invalid_objective")
    keys["evaluation"]["left_out"] = sorted(cases)
    disk.write_file(objective, objective_text(keys).encode())
