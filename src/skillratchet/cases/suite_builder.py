"""The suite builder: from an `evaluation` to an `EvalSuite`, with its answers hidden.

`check`, `start`, `init` and every experiment's calls get their suite from `build_suite`. It refuses
a case that could not be run in full.
"""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from skillratchet.agents.interface import Agent
from skillratchet.agents.kinds import AGENTS
from skillratchet.agents.registry import KindRegistry
from skillratchet.agents.sandbox.bubblewrap import Sandbox
from skillratchet.agents.sandbox.hiding import Hiding
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import join_truncated, one_of
from skillratchet.cases.answer_places import AnswerSources, with_answers_hidden
from skillratchet.cases.readers.case_files import (
    Formats,
    read_case_file,
    read_known_cases,
    with_scripts_found,
)
from skillratchet.contracts.cases import Case, skill_tag
from skillratchet.contracts.clients import clients
from skillratchet.contracts.evaluation import (
    ClientAgent,
    CommandAgent,
    CommandGrader,
    EndpointAgent,
    Evaluation,
    Settings,
    StatusCommand,
)
from skillratchet.contracts.objective import Holdout, Objective
from skillratchet.contracts.runs import Split
from skillratchet.skill.credentials import remember_secrets_near
from skillratchet.skill.redaction import literal_secrets
from skillratchet.skill.secret_values import remember
from skillratchet.trials.attachments import (
    Attachment,
    check_places,
    read_attachments,
    read_file,
    read_siblings,
)
from skillratchet.trials.case_checks import GradingCheck, against_hedging, checks_of
from skillratchet.trials.graders.grader import Grader
from skillratchet.trials.graders.kinds_of_grader import GRADERS
from skillratchet.trials.suite import EvalSuite

_READ_SINCE_THE_RELEASE = {
    "hidden_files": (),
    "checks": (),
    "should_trigger": None,
    "prompt": None,
    "unsupported": (),
}


def load_suite(
    objective: Objective,
    objective_file: Path,
    skill_name: str = "",
    *,
    released: bool = False,
    under_rules_2: bool = False,
    weak: Iterable[str] = (),
    skills: Collection[str] = (),
    hide: AnswerSources | None = None,
) -> EvalSuite:
    """Read the cases that an objective names, and build their suite.

    With `under_rules_2`, cases are read as they were when an experiment under those rules froze
    them, and with `released` too, as under rules 1. The `weak`
    cases are left out, as if `evaluation.left_out` named them. Where several `skills` are under
    test, a case that expects one of them is tagged for it.
    """
    evaluation, objective_file = objective.evaluation, objective_file.absolute()
    if evaluation is None:
        raise Refusal(
            "invalid_objective",
            "The objective has no `evaluation`, so there is no agent to run. Give evidence from "
            "your own evaluator, or start a successor whose objective has one.",
        )
    evaluation = evaluation.model_copy(update={"left_out": [*evaluation.left_out, *weak]})
    folder = objective_file.parent
    names = filter(None, (evaluation.cases, objective.final_test.cases))
    paths = [folder / name.replace("\\", "/") for name in names]
    manifest = folder / evaluation.manifest.replace("\\", "/") if evaluation.manifest else None
    formats, not_ours = _legacy_formats() if under_rules_2 else (), set(evaluation.not_ours)
    written, *tests = (read_case_file(path, formats=formats).cases for path in paths)
    written = [case for case in written if case.id not in not_ours]
    cases = _placed(written, paths[0], *tests, manifest=manifest, holdout=objective.holdout)
    cases = [_tagged(case) if case.expected_skill in skills else case for case in cases]
    ignored = tuple(dict.fromkeys(key for case in cases for key in case.unread if under_rules_2))
    if evaluation.case_scripts:
        cases = [with_scripts_found(case, paths[0], folder) for case in cases]
    if released:
        blank: dict[str, Any] = _READ_SINCE_THE_RELEASE
        ignored += tuple(key for key in blank if any(getattr(c, key) != blank[key] for c in cases))
        cases = [replace(case, **blank, format=None) for case in cases]
    if under_rules_2:
        cases = [replace(case, unread=(), is_judged_apart=True) for case in cases]
    suite = build_suite(
        evaluation, cases, paths, objective_file, skill_name, released=released, hide=hide
    )
    # Where every family is the manifest's, the author has labelled no split better than another.
    is_labelled = not manifest or any(case.family for case in written)
    is_placed = is_labelled and any(case.split == "test" for case in written)
    is_chosen = objective.final_test.cases or is_placed
    return replace(
        suite,
        counts_collisions="collision_rate" in objective.metrics,
        ignored=ignored,
        drawn_test=bool(suite.split("test")) and not is_chosen,
    )


def _legacy_formats() -> Formats:
    from skillratchet.cases.readers.legacy_readers import READERS  # it loads Jinja

    return READERS


def build_suite(
    evaluation: Evaluation,
    cases: Sequence[Case],
    paths: Sequence[Path],
    objective_file: Path,
    skill_name: str,
    *,
    released: bool = False,
    hide: AnswerSources | None = None,
) -> EvalSuite:
    """For cases that are read already, from `paths`. The objective's file need not exist.

    A suite that an agent will run needs `hide`, which says where else its answers may lie.
    """
    folder = objective_file.parent
    graders: dict[bytes, Grader] = {}

    def grader_for(settings: Settings) -> Grader:
        """One instance for each distinct grader, however many cases name it."""
        if (key := settings.to_bytes()) not in graders:
            graders[key] = GRADERS.create(settings)
        return graders[key]

    remember_secrets_near([folder])
    remember(secret for _, secret in literal_secrets(evaluation.model_dump(mode="json")))
    if evaluation.skip_near_misses:
        cases = [case for case in cases if case.should_trigger is not False] or cases
    left_out = set(evaluation.left_out)
    if not (cases := [case for case in cases if case.id not in left_out]):
        raise Refusal("invalid_cases", f"`evaluation.left_out` names every case in {paths[0]}.")
    main = grader_for(evaluation.grader) if evaluation.grader else None
    agent = AGENTS.create(evaluation.agent_or_suite)
    user = _user_of(evaluation) if any(case.user for case in cases) else None
    attachments = read_attachments(cases, paths)
    checks = {case.id: list[GradingCheck]() for case in cases}
    for case in () if evaluation.suite else cases:
        try:
            checks[case.id] = checks_of(case, main, grader_for)
            _check_that_it_can_be_run(case, checks[case.id], agent, user)
            if not released:
                check_places(case, attachments)
        except ValueError as problem:
            raise Refusal("invalid_cases", f"{paths[0]}, case {case.id}: {problem}.") from None
    called = {each.to_bytes(): each for grader in graders.values() for each in grader.agents()}
    called |= {user.to_bytes(): user} if user else {}
    agents = [agent, *map(AGENTS.create, called.values())]
    own_scripts = (*evaluation.watch, *agent.scripts(folder))
    for_grading = {name for each in agents[1:] for name in each.scripts(folder)}
    scripts = {*own_scripts, *for_grading - _in_the_trial(checks.values(), attachments, folder)}
    sandbox = None
    if evaluation.sandbox == "bubblewrap":
        sources = [*paths, *(attachment.source for attachment in attachments.values())]
        hidden = dict.fromkeys([folder, *(path.parent for path in paths)])
        hidden |= dict.fromkeys(_outside(sources, list(hidden)))
        sandbox = Sandbox(hidden=tuple(hidden), scripts=own_scripts)
    suite = EvalSuite(
        evaluation=evaluation,
        objective_file=objective_file,
        skill_name=skill_name,
        cases={case.id: case for case in cases},
        checks=against_hedging(checks),
        attachments=attachments,
        siblings=read_siblings(evaluation.skills, folder, skill_name),
        user=user,
        grader=main,
        agents=agents,
        scripts={name: read_file(folder / name) for name in sorted(scripts)},
        plugins=_plugin_code(GRADERS, graders.values()) | _plugin_code(AGENTS, agents),
        counts_collisions=False,
        case_files=tuple(paths),
        hiding=None if evaluation.sandbox == "none" else Hiding() | paths,
        sandbox=sandbox,
        notices=() if evaluation.suite else tuple(_unread_keys(cases, paths[0])),
    )
    return with_answers_hidden(suite, hide) if hide else suite


def _tagged(case: Case) -> Case:
    tags = (*case.tags, skill_tag(case.expected_skill or ""))
    return replace(case, tags=tuple(dict.fromkeys(tags)))


def _user_of(evaluation: Evaluation) -> Settings | None:
    """The one that is named, or else the judge's model, or else the agent's."""
    usual = (getattr(evaluation.grader, "judge", None), evaluation.agent)
    models = (each for each in usual if isinstance(each, ClientAgent | EndpointAgent))
    return evaluation.user or next(models, None)


_FORMS = {
    "user": "{goal: TEXT, facts: [TEXT]}",
    "mocks": "{SERVER: {TOOL: REPLY}}",
    "setup": "a list of shell commands",
    "turns": "a list of the user's messages",
}


def _unread_keys(cases: Sequence[Case], path: Path) -> Iterator[Notice]:
    if keys := dict.fromkeys(key for case in cases for key in case.unread):
        listed = join_truncated((f"`{key}`" for key in keys), 10)
        message = (
            f"Cases in {path.name} have {listed}, which no agent or grader is given. If that "
            "matters, move it to `context`, `turns`, `rubric` or `checks`."
        )
        meant = (found for key in keys for found in get_close_matches(key, _FORMS, 1, 0.8))
        message += "".join(f" `{key}` is written as {_FORMS[key]}." for key in dict.fromkeys(meant))
        yield Notice(code="case_keys_ignored", message=message)


def _plugin_code(registry: KindRegistry[Any], made: Iterable[Agent | Grader]) -> dict[str, bytes]:
    kinds = {each.settings.kind for each in made}
    return {name: code for kind in kinds for name, code in registry.plugin_code(kind).items()}


def _in_the_trial(
    checks: Iterable[list[GradingCheck]], attachments: dict[str, Attachment], folder: Path
) -> set[str]:
    """The scripts that graders name and that are not beside the objective, as a case brings them
    or the agent is to write them."""
    brought = {path for attachment in attachments.values() for path in attachment.files}
    distinct = {id(check.grader): check for each in checks for check in each}
    return {
        name
        for check in distinct.values()
        for settings in check.grader.agents()
        if isinstance(settings, CommandAgent | StatusCommand)
        for name in AGENTS.create(settings).scripts(folder)
        if not (folder / name).is_file()
        if name.removeprefix("./") in brought
        or (check.names_the_agents_files and isinstance(check.grader.settings, CommandGrader))
    }


def _outside(paths: Iterable[Path], folders: list[Path]) -> Iterator[Path]:
    real = [folder.resolve() for folder in folders]
    return (p for p in map(Path.resolve, paths) if not any(map(p.is_relative_to, real)))


def _as_in_manifest(cases: dict[str, Case], path: Path, manifest: Path) -> dict[str, Case]:
    entries = {entry.id: entry for entry in read_known_cases(manifest).entries}
    listed = {name: entry.split for name, entry in entries.items() if entry.split}
    if strangers := [
        n for n, c in cases.items() if n not in listed or c.split not in (None, listed[n])
    ]:
        raise Refusal(
            "invalid_cases",
            f"{os.path.normpath(path)} has cases that {manifest} lacks, or has in another split "
            f"({join_truncated(strangers)}). Put the file back as it was, or carry on with the new "
            "cases by `start --from`.",
        )
    return {
        name: replace(case, split=listed[name], family=case.family or entries[name].family)
        for name, case in cases.items()
    }


def _placed(
    written: list[Case],
    path: Path,
    sealed: Sequence[Case] = (),
    *,
    manifest: Path | None,
    holdout: Holdout,
) -> list[Case]:
    """The cases that `path` holds and the `sealed` ones of another file, each with its split."""
    cases = {case.id: case for case in written}
    if manifest:
        cases = _as_in_manifest(cases, path, manifest)
    if unplaced := [case.id for case in cases.values() if case.split is None]:
        if len(unplaced) < len(cases):
            raise Refusal(
                "invalid_cases",
                f"{path}: {join_truncated(unplaced)} have no `split`, and others do. Give each "
                "one, or let `start` or `split` place them.",
            )
        usual: Split = "train" if holdout == "single" else "validation"
        cases = {name: case.in_split(usual) for name, case in cases.items()}
    if sealed:
        tests = {case.id: case.in_split("test") for case in sealed if case.split in (None, "test")}
        if shared := [name for name in tests if name in cases and cases[name].split != "test"]:
            raise Refusal(
                "test_validation_leakage",
                f"{join_truncated(shared)} are in `final_test.cases`, but are not test cases in "
                f"{path}.",
            )
        cases = {**tests, **cases}
    _require_splits({case.split for case in cases.values()}, path, holdout)
    return list(cases.values())


def _require_splits(named: set[Split | None], path: Path, holdout: Holdout) -> None:
    if holdout == "double" and "validation" not in named:
        other = " With only train and test cases, set `holdout: single`." if len(named) > 1 else ""
        raise Refusal("invalid_cases", f"{path} has no case whose `split` is validation.{other}")
    if holdout == "single" and named != {"train", "test"}:
        raise Refusal(
            "invalid_cases",
            f"With `holdout: single`, some cases are train and the rest are test, but {path} has "
            f"{' and '.join(sorted(map(str, named)))} cases. Mark them so, or take the splits out "
            "and let `start` place them.",
        )


def keys_that_need_tools(case: Case) -> list[str]:
    is_set = {"should_trigger": case.should_trigger is not None, "mocks": bool(case.mocks)}
    return [key for key in is_set if is_set[key]]


def _check_that_it_can_be_run(
    case: Case, checks: list[GradingCheck], agent: Agent, user: Settings | None
) -> None:
    if not case.input.strip() and not case.prompt:
        raise ValueError("it has no `input`")
    if case.user and not user:
        raise ValueError("no model is there to play its `user`. Name one in `evaluation.user`")
    asked = [check.grader.settings.kind for check in checks if check.grader.needs_tools]
    asked += keys_that_need_tools(case)
    if asked and not agent.has_tools:
        how = " (`evaluation.skip_near_misses: true` does)" if case.should_trigger is False else ""
        raise ValueError(
            f"`{asked[0]}` needs an agent with tools, which the {agent.settings.kind} agent is "
            f"not. Use another agent, such as {one_of(clients())}, or take such cases "
            f"out{how}"
        )
