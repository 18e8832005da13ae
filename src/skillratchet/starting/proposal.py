"""All that `start` would set up, worked out and checked before anything is spent or written."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from skillratchet.base.canonical import well_formed
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import clip, count
from skillratchet.cases.answer_files import Answers
from skillratchet.cases.flag_setup import FlagSetup
from skillratchet.cases.readers.case_files import own_cases, read_case_file
from skillratchet.cases.similarity import with_shared_answers_joined
from skillratchet.cases.suite_builder import build_suite, with_scripts_found
from skillratchet.contracts.cases import Case, CaseSet
from skillratchet.experiment import init
from skillratchet.skill.credentials import with_credentials_of
from skillratchet.skill.folder import read_skill
from skillratchet.skill.redaction import require_no_secret
from skillratchet.skill.tree import Package
from skillratchet.starting import destinations
from skillratchet.starting.first_trial import first_case
from skillratchet.starting.objective_text import objective_keys, objective_text
from skillratchet.starting.split_manifest import (
    EarlierSplits,
    joining,
    manifest_for,
    require_validation,
    split_cases,
)
from skillratchet.trials.attachments import installed_name, runnable
from skillratchet.trials.graders.actions import is_routing, stopping_early
from skillratchet.trials.suite import EvalSuite
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.layout import successor_of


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


def propose_start(request: StartRequest) -> StartProposal:
    skill, setup, triggers = request.skill, request.setup, request.triggers
    workspace, predecessor = request.workspace, request.predecessor
    for agent in filter(None, (setup.agent, setup.judge)):
        require_no_secret(agent.settings.model_dump(mode="json"), agent.name)
    package = read_skill(skill)
    name = installed_name(package, well_formed(skill.resolve().name))
    old = Workspace(predecessor) if predecessor else None
    earlier = _earlier_splits(old) if old else None
    if old and not workspace:
        workspace = successor_of(old.root, is_first=not old.state.start.predecessor)
    workspace = workspace or destinations.default_workspace(
        skill, f"{name}-triggers" if triggers else name
    )
    where = destinations.checked_places(workspace, skill, predecessor)

    case_file = request.case_file or own_cases(skill)
    read = read_case_file(case_file)
    earlier_answers = Answers().and_patterns(old.state.withheld if old else ())
    answers = earlier_answers.and_cases(skill, case_file, read, package.files(), package.files())
    written, withheld = read.cases, answers.in_use(package.files())
    notices = list(_check_triggers(written, case_file)) if triggers else []
    cases = split_cases(with_shared_answers_joined(written), earlier)
    notices += joining(written, cases)
    require_validation(cases, case_file)
    unsealed = earlier.unsealed(cases) if earlier else []
    if unsealed:
        notices.append(_unsealing(len(unsealed)))
    here = Path.cwd() / where.objective.name
    found = [with_scripts_found(case, case_file, here.parent) for case in cases]
    tried = setup.evaluation(found, case_file, here.parent).model_copy(
        update={"withheld": withheld}
    )
    suite = build_suite(tried, found, [case_file], here, name)

    files = {} if _reads_as(written, cases) else {where.manifest: manifest_for(cases)}
    evaluation = setup.evaluation(cases, case_file, where.folder).model_copy(
        update={
            "manifest": where.manifest.name if files else None,
            "withheld": withheld,
            "case_scripts": any(with_scripts_found(c, case_file, where.folder) != c for c in cases),
        }
    )
    keys = objective_keys(
        stopping_early(evaluation, cases),
        old.objective if old else None,
        triggers=triggers,
    )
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


def _reads_as(written: list[Case], placed: list[Case]) -> bool:
    """Whether the file gives these splits and families. With no split, all is validation."""
    if any(one.family != other.family for one, other in zip(written, placed, strict=True)):
        return False
    named = {case.split for case in written}
    return None not in named or (named == {None} and all(c.split == "validation" for c in placed))


def _earlier_splits(old: Workspace) -> EarlierSplits:
    train = CaseSet(cases=[entry.sealed() for entry in old.registry.train])
    return EarlierSplits(init.inheritance(old), train)


def _unsealing(cases: int) -> Notice:
    message = (
        f"The earlier workspace has sealed {count(cases, 'case')} that a `split` or a `family` now "
        "takes out of the test. Take the final test in the new workspace, and never in that one."
    )
    return Notice(code="cases_unsealed", message=message)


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
