"""Which of a skill's cases a check runs, so that it is fair to both sides and spends no test."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from skillratchet.agents.kinds import AGENTS
from skillratchet.agents.named import NamedAgent
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import clip, count, join_truncated
from skillratchet.cases.flag_setup import has_an_answer
from skillratchet.contracts.cases import Case
from skillratchet.contracts.clients import clients
from skillratchet.contracts.evaluation import Settings
from skillratchet.gate.case_identity import CaseIndex
from skillratchet.trials.attachments import source_of
from skillratchet.trials.case_checks import wants_a_judge
from skillratchet.trials.graders.actions import is_routing
from skillratchet.trials.graders.kinds_of_grader import GRADERS
from skillratchet.workspace.handle import Workspace

Chosen = tuple[list[Case], list[Notice]]
_AGREES = "The response agrees with the reference answer."


def unsealed(cases: Sequence[Case], experiments: Sequence[Workspace], source: Path) -> Chosen:
    """Without those that are marked `split: test`, or that an experiment has sealed."""
    kept, holders = [case for case in cases if case.split != "test"], []
    for experiment in experiments:
        index = CaseIndex(experiment.registry.test.cases, sealed=True)
        rest = [case for case in kept if not index.find(case.entry())]
        if len(rest) < len(kept):
            holders.append(experiment.root)
        kept = rest
    test = f"the final test of {join_truncated(holders)}" if holders else "a final test"
    if not kept:
        raise Refusal(
            "invalid_cases", f"Every case in {source} is kept for {test}. Name others with --cases."
        )
    if len(kept) == len(cases):
        return kept, []
    message = f"Left out {count(len(cases) - len(kept), 'case')} that {test} needs unseen."
    return kept, [Notice(code="test_cases_left_out", message=message)]


def runnable(
    cases: Sequence[Case], agents: Sequence[NamedAgent], source: Path
) -> tuple[list[Case], dict[str, str]]:
    """Those that can be run whole, and the obstacle of each other one, by its id."""
    lost = {case.id: cause for case in cases if (cause := obstacle(case, agents, source))}
    if len(lost) == len(cases):
        raise Refusal("invalid_cases", f"No case in {source} can be run. {first_obstacle(lost)}")
    return [case for case in cases if case.id not in lost], lost


def left_out_notices(lost: Mapping[str, str]) -> list[Notice]:
    if not lost:
        return []
    message = (
        f"Left out {count(len(lost), 'case')} ({join_truncated(lost)}). {first_obstacle(lost)}"
    )
    return [Notice(code="cases_left_out", message=message)]


def first_obstacle(lost: Mapping[str, str]) -> str:
    name = next(iter(lost))
    return f"Case {clip(name)} {lost[name]}."


def obstacle(
    case: Case,
    agents: Sequence[NamedAgent],
    source: Path,
    exists: Callable[[Path], bool] = os.path.exists,
) -> str | None:
    """Why the case cannot be run, in words that follow its name."""
    names = (*case.files, *case.hidden_files)
    if absent := [name for name in names if not exists(source_of(name, source))]:
        return f"names {clip(absent[0])}, which does not exist. Add that, or correct its path"
    if case.unsupported:
        return f"has {', '.join(case.unsupported)}, which we cannot run. Take that out"
    if _is_empty(case) and not is_routing(case):
        return "has nothing to grade it by. Give it `expectations`, `expected` or `checks`"
    kinds = [str(check.get("kind")) for check in case.checks]
    asked = [kind for kind in kinds if kind in GRADERS.built_in and GRADERS.load(kind).needs_tools]
    if case.should_trigger is not None:
        asked.append("should_trigger")
    without_tools = next((a for a in agents if not AGENTS.load(a.settings.kind).has_tools), None)
    if asked and without_tools:
        return (
            f"has `{asked[0]}`, which needs tools, and {without_tools.name} has none. Use an agent "
            f"such as {' or '.join(clients())}"
        )
    return None


def graded_apart(cases: Sequence[Case], grader: Settings | None) -> list[Case]:
    """In a mixed file, what one case's answer calls for is asked of that case and no other."""
    kind = grader and grader.kind
    has_text = any(has_an_answer(case) and not isinstance(case.wanted, dict) for case in cases)

    def apart(case: Case) -> Case:
        if kind == "judge" and has_an_answer(case):
            return replace(case, rubric=(_AGREES,))
        if kind == "exact" and has_text and has_an_answer(case) and isinstance(case.wanted, dict):
            checks = (*case.checks, {"kind": "exact", "expected": case.wanted})
            return replace(case, expected="", written=(case.written[0], None), checks=checks)
        return case

    return list(map(apart, cases))


def under_either_name(case: Case, names: Collection[str]) -> Case:
    """For a renamed skill: a demand to use it, or not to, is about whichever name a side has."""
    about_it = [c for c in case.checks if c.get("kind") == "skill_used" and c.get("name") in names]
    demands = [not check.get("negate") for check in about_it]
    if case.expected_skill in names:
        demands.append(True)
    demands += [False for name in case.forbidden_skills if name in names]
    return replace(
        case,
        should_trigger=demands[0] if demands else case.should_trigger,
        expected_skill=None if case.expected_skill in names else case.expected_skill,
        forbidden_skills=tuple(name for name in case.forbidden_skills if name not in names),
        checks=tuple(check for check in case.checks if check not in about_it),
    )


def fair_without_the_skill(cases: Sequence[Case], skill: str) -> Chosen:
    """A side with no skill cannot load it, so neither side is asked to."""
    eased = [_eased(case, skill) for case in cases]
    lost = [
        case.id for case, now in zip(cases, eased, strict=True) if now != case and _is_empty(now)
    ]
    if not lost:
        return eased, []
    message = (
        f"Left out {count(len(lost), 'case')} ({join_truncated(lost)}): loading the skill is all "
        "that is asked there, and a side with no skill could never do that."
    )
    kept = [case for case in eased if case.id not in lost]
    if all(map(_is_empty, kept)):
        kept = []  # only near misses are left, and having no skill is sure to win those
    return kept, [Notice(code="trigger_cases_left_out", message=message)]


def only_triggers(skill: Path) -> Refusal:
    return Refusal(
        "invalid_cases",
        f"The cases of {skill} ask only whether it is loaded, and a side with no skill has none to "
        "load. Add some that check the work, or compare with another version.",
    )


def _eased(case: Case, skill: str) -> Case:
    def demands_it(check: dict[str, object]) -> bool:
        is_about_it = check.get("kind") == "skill_used" and check.get("name") == skill
        return is_about_it and not check.get("negate")

    return replace(
        case,
        should_trigger=None if case.should_trigger else case.should_trigger,
        expected_skill=None if case.expected_skill == skill else case.expected_skill,
        checks=tuple(check for check in case.checks if not demands_it(check)),
    )


def _is_empty(case: Case) -> bool:
    return not (case.checks or case.expected.strip() or wants_a_judge(case))
