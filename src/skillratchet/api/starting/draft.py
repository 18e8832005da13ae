"""All that `start` would set up, worked out and checked before anything is spent or written."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from skillratchet.analysis.shared_answers import with_shared_answers_joined
from skillratchet.api.setups import Setup
from skillratchet.api.starting import objective_text, places, splits
from skillratchet.api.starting.probe import probe_case
from skillratchet.contracts.canonical import well_formed
from skillratchet.contracts.cases import Case, CaseSet
from skillratchet.contracts.errors import Refusal, clip, count
from skillratchet.contracts.model import Notice
from skillratchet.controller.init import succession
from skillratchet.evaluation.answers import Answers
from skillratchet.evaluation.attachments import installed_name, runnable
from skillratchet.evaluation.graders.routing import is_routing, stopping_early
from skillratchet.evaluation.loading import suite_of
from skillratchet.evaluation.own_scripts import with_scripts_found
from skillratchet.evaluation.suite import EvalSuite
from skillratchet.importers.case_files import read_case_file
from skillratchet.importers.own_cases import own_cases
from skillratchet.skill.credentials import with_credentials_of
from skillratchet.skill.folder import read_skill
from skillratchet.skill.literal_secrets import require_no_secret
from skillratchet.skill.tree import Package
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.naming import successor_of


@dataclass(frozen=True, kw_only=True)
class Draft:
    places: places.Places
    case_file: Path
    suite: EvalSuite
    """As seen from the current folder, because the objective's may not exist yet."""
    answers: Answers
    trial: Case
    files: dict[Path, str]
    skill_root: Path | None
    """For `init`. None if the skill is unchanged, so that a predecessor's best goes on."""
    notices: list[Notice]


def draft_of(
    skill: Path,
    setup: Setup,
    *,
    case_file: Path | None,
    triggers: bool,
    workspace: Path | None,
    predecessor: Path | None,
) -> Draft:
    for agent in filter(None, (setup.agent, setup.judge)):
        require_no_secret(agent.settings.model_dump(mode="json"), agent.name)
    package = read_skill(skill)
    name = installed_name(package, well_formed(skill.resolve().name))
    old = Workspace(predecessor) if predecessor else None
    earlier = _earlier_splits(old) if old else None
    if old and not workspace:
        workspace = successor_of(old.root, is_first=not old.state.start.predecessor)
    workspace = workspace or places.default_workspace(skill, name + "-triggers" * triggers)
    where = places.checked_places(workspace, skill, predecessor)

    case_file = case_file or own_cases(skill)
    read = read_case_file(case_file)
    earlier_answers = Answers().and_patterns(old.state.withheld if old else ())
    answers = earlier_answers.and_cases(skill, case_file, read, package.files(), package.files())
    written, withheld = read.cases, answers.in_use(package.files())
    notices = list(_check_triggers(written, case_file)) if triggers else []
    cases = splits.split_cases(with_shared_answers_joined(written), earlier)
    notices += splits.joining(written, cases)
    splits.require_validation(cases, case_file)
    unsealed = earlier.unsealed(cases) if earlier else []
    notices += [_unsealing(len(unsealed))] if unsealed else []
    here = Path.cwd() / where.objective.name
    found = [with_scripts_found(case, case_file, here.parent) for case in cases]
    tried = setup.evaluation(found, case_file, here.parent).model_copy(
        update={"withheld": withheld}
    )
    suite = suite_of(tried, found, [case_file], here, name)

    files = {} if _reads_as(written, cases) else {where.manifest: splits.manifest_text(cases)}
    evaluation = setup.evaluation(cases, case_file, where.folder).model_copy(
        update={
            "manifest": where.manifest.name if files else None,
            "withheld": withheld,
            "case_scripts": any(with_scripts_found(c, case_file, where.folder) != c for c in cases),
        }
    )
    keys = objective_text.objective_keys(
        stopping_early(evaluation, cases),
        old.objective if old else None,
        triggers=triggers,
    )
    files[where.objective] = objective_text.objective_text(keys)
    places.unwritten(files)
    return Draft(
        places=where,
        case_file=case_file,
        suite=suite,
        answers=answers,
        trial=probe_case(suite, unsealed),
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


def _earlier_splits(old: Workspace) -> splits.EarlierSplits:
    train = CaseSet(cases=[entry.sealed() for entry in old.registry.train])
    return splits.EarlierSplits(succession.inheritance(old), train)


def _unsealing(cases: int) -> Notice:
    message = (
        f"The earlier workspace has sealed {count(cases, 'case')} that a `split` or a `family` now "
        "takes out of the test. Take the final test in the new workspace, and never in that one."
    )
    return Notice(code="cases_unsealed", message=message)


def _is_unchanged(live: Package, old: Workspace) -> bool:
    """New cases under evals/ are no change to the skill."""
    versions = old.state.baseline, succession.starting_point(old.state)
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
