"""A report's first screen: the claim, the score before and after, how sure, and what to do next.

Sentences hold no user's text, and `backticks` in them mark code. Users' text is in `Fact.quoted`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from skillratchet.base.phrases import clip, count, dollars
from skillratchet.base.shell_quoting import command
from skillratchet.contracts.audits import AuditFinding
from skillratchet.contracts.events import TestJudged
from skillratchet.contracts.outputs import NextStep
from skillratchet.contracts.pool import DraftSummary
from skillratchet.experiment.metric_text import RATES, level, name_of
from skillratchet.experiment.required_evidence import shortfall
from skillratchet.report.report_model import ReportModel, Spent
from skillratchet.report.sentences.decisions import (
    final_opening,
    final_verdict,
    limit_of_claim,
    transfer_sentence,
)
from skillratchet.report.sentences.sections import draft_sentences
from skillratchet.workspace.layout import OBJECTIVE

_DAMAGED = "The audit found damage, so nothing here can be relied on until it is mended."
_NOT_HELD_OUT = ("test_reused", "test_cases_were_run", "splits_related", "near_duplicates")
"""The audit's disclosures that undercut a final test. The rest are in its own section."""
_NARROW = ("gain_in_one_family", "dominant_family", "tries_at_the_baseline")
"""The final test's warnings that qualify its gain. They may name a family, so they are quoted."""
_FINAL_TESTS = {"passed": "passed", "harm": "showed harm", "inconclusive": "was inconclusive"}


class Fact(NamedTuple):
    label: str
    text: str = ""
    quoted: str = ""


@dataclass(frozen=True, kw_only=True)
class Headline:
    claim: str
    """The kind of claim, in a word or three."""
    tone: Literal["good", "bad", "open"]
    title: str
    before: str = ""
    after: str = ""
    """Empty if no other version has a score."""
    measure: str
    """What the scores are, and of which cases."""
    sure: str
    """What the claim rests on."""
    warnings: tuple[Fact, ...] = ()
    facts: tuple[Fact, ...] = ()
    steps: tuple[NextStep, ...] = ()
    spent: str = ""

    @property
    def score(self) -> str:
        return " to ".join(filter(None, [self.before, self.after]))

    def sentence(self) -> str:
        """All of the claim in one paragraph, for a terminal or a program."""
        if self.title == _DAMAGED:
            return self.title
        score = f"{self.measure}: {self.score}." if self.score else f"{self.measure}."
        return " ".join([self.title, score, self.sure, *(each.text for each in self.warnings)])


def headline(story: ReportModel) -> Headline:
    state = story.state
    spent = spent_in_words(story.spending.total) if story.spending else "unknown"
    if state.verdict:
        claim = _tested(story, state.verdict)
    elif state.best_id and not state.nominee:
        claim = _promoted(story)
    else:
        claim = _drafted(story, story.draft) if story.draft else _unchanged(story)
    found = replace(
        claim,
        warnings=tuple(_warnings(story)),
        facts=tuple(_facts(story, spent)),
        steps=tuple(story.next_steps),
        spent=spent,
    )
    return _damaged(story, found) if story.is_damaged else found


def spent_in_words(spent: Spent) -> str:
    if not spent.calls:
        return "nothing yet"
    calls = count(spent.calls, "call")
    if not spent.cost:
        return calls + (", with no cost reported" if spent.unpriced else f", for {dollars(0)}")
    unpriced = f"; {spent.unpriced:,} of them reported no cost" if spent.unpriced else ""
    return f"{dollars(spent.cost)} for {calls}{unpriced}"


def _measure(story: ReportModel, where: str) -> str:
    name = name_of(story.objective.primary_metric)
    name = name.removeprefix("the ").capitalize() if name.startswith("the ") else name
    hint = " (lower is better)" if story.objective.direction == "minimize" else ""
    return f"{name} {where}{hint}"


def _tested(story: ReportModel, test: TestJudged) -> Headline:
    verdict, decision = final_verdict(story.objective, test), test.decision
    change, statistics = verdict.change, decision.statistics
    # Rules 1 tested unequal trials within each case, which says nothing of other cases.
    is_weak = statistics.method == "within_case_permutation" or any(
        notice.code == "untested_gain" for notice in decision.warnings
    )
    claim = "Proven within the margin" if decision.route == "tie_breaker" else "Proven"
    if is_weak or limit_of_claim(decision):
        claim = "Passed, but not proven"
    return Headline(
        claim=claim if decision.accepted else "Not proven",
        tone="good" if decision.accepted else "bad",
        title=final_opening(test),
        before=level(change.parent, change.metric),
        after=level(change.candidate, change.metric),
        measure=_measure(story, f"on {count(statistics.cases, 'held-out test case')}"),
        sure=f"{verdict.plain} {change.sentences()} {transfer_sentence(story.state)}".strip(),
    )


def _promoted(story: ReportModel) -> Headline:
    state, metric = story.state, story.objective.primary_metric
    tried = count(state.candidates_tried, "candidate")
    claim = Headline(
        claim="Not yet proven",
        tone="open",
        title=f"{state.edits_in_best} of {tried} passed the gate, and no final test has "
        "confirmed the gain yet.",
        measure=_measure(
            story, f"on the {'train' if state.has_one_holdout else 'validation'} cases"
        ),
        sure="These scores chose the best version, so they run high.",
    )
    steps = [e.verdict for e in story.entries if e.verdict and e.candidate.status == "accepted"]
    earlier = state.start.predecessor
    if len(steps) + ((earlier and earlier.accepted) or 0) < state.edits_in_best:
        title = f"No final test has confirmed the gain of the best version, {state.best_id}."
        sure = "A night readied some or all of it with no gate, so it has no score to quote yet."
        before, measure = _first_score(story)
        return replace(claim, title=title, sure=sure, before=before, measure=measure)
    if not steps:
        sure = "An earlier experiment accepted the best version, and has its gain."
        before, measure = _first_score(story)
        return replace(claim, sure=sure, before=before, measure=measure)
    if len(steps) == 1:
        sure = f"{steps[0].plain} {steps[0].change.sentences()}"
    else:
        sure = f"Each of its {len(steps)} steps here passed the gate by itself."
    if state.carried:
        sure += " The first score is of the earlier experiment's best."
    return replace(
        claim,
        before=level(steps[0].change.parent, metric),
        after=level(steps[-1].change.candidate, metric),
        sure=f"{sure} {claim.sure}",
    )


def _drafted(story: ReportModel, draft: DraftSummary) -> Headline:
    before, measure = _first_score(story)
    ready = story.state.nominee
    sure, is_likely = draft_sentences(draft, story.objective.primary_metric), draft.likely
    if ready and not draft.candidate_id:
        sure, is_likely = "A later draft builds on it, and is no part of that test yet.", False
    if ready:
        title = f"Nothing is proven yet, but {ready.candidate_id} is ready for the final test."
    elif draft.likely:
        edits = count(len(draft.edits), "edit")
        title = f"Nothing is proven, but a draft with {edits} is likely to be better."
    else:
        title = "Nothing is proven, and there is no evidence yet that the draft is better."
    return Headline(
        claim="Likely, not proven"
        if is_likely
        else "Ready to prove"
        if ready
        else "Nothing proven",
        tone="open",
        title=title,
        before=before,
        measure=measure,
        sure=sure,
    )


def _about(estimate: float, metric: str) -> str:
    rate = min(1, max(0, estimate))
    return f"about {f'{rate:.0%}' if metric in RATES else level(estimate, metric)}"


def _first_score(story: ReportModel) -> tuple[str, str]:
    """The score of the version that the search began from, and what it measures."""
    if (score := story.conditions.score) is None:
        return "", _measure(story, "has not been measured on all cases yet")
    written = _about if score.is_estimated else level
    where = f"on the {score.split} cases" + (", estimated" if score.is_estimated else "")
    return written(score.value, story.objective.primary_metric), _measure(story, where)


def _unchanged(story: ReportModel) -> Headline:
    state, edits = story.state, len(story.state.pool.edits)
    waiting = len(state.waiting)
    numbers = {"candidate": len(state.candidates) - waiting, "edit": edits}
    tried = " and ".join(count(number, name) for name, number in numbers.items() if number)
    said = [f"It tried {tried}, and none passed the gate."] if tried else []
    if waiting:
        said.append(f"{count(waiting, 'candidate waits', 'candidates wait')} for a decision.")
    before, measure = _first_score(story)
    nothing = "Nothing new" if state.start.predecessor else "Nothing"
    return Headline(
        claim="Nothing proven",
        tone="open",
        title=f"{nothing} is proven, so the skill is unchanged.",
        sure=" ".join(said) or "No edit has been tried yet.",
        before=before,
        measure=measure,
    )


def _damaged(story: ReportModel, found: Headline) -> Headline:
    assert story.audit
    findings = story.audit.findings
    where = "--workspace", story.path
    step = NextStep(
        purpose="Restore the workspace from version control or a backup, and check it again.",
        commands=[command("audit", *where)],
    )
    if all(map(_is_of_a_copy, findings)) and story.path.is_dir():
        step = NextStep(
            purpose="Only copies were changed, and the history is whole. Restore the copies.",
            commands=[command("audit", *where, "--repair")],
        )
    more = f" The audit section has {len(findings) - 1:,} more." if len(findings) > 1 else ""
    return replace(
        found,
        claim="No claim",
        tone="bad",
        title=_DAMAGED,
        sure=f"The scores are as the damaged record has them.{more}",
        warnings=(Fact("Damage", quoted=clip(findings[0].message, 400)),),
        steps=(step,),
    )


def _is_of_a_copy(finding: AuditFinding) -> bool:
    """The stored objective's damage has the same code as its copy's, but another place."""
    if finding.code == "objective_drift":
        return finding.place == OBJECTIVE
    return finding.code in ("snapshot_drift", "candidate_drift")


def _warnings(story: ReportModel) -> Iterator[Fact]:
    state, before = story.state, story.state.start.predecessor
    for kind in dict.fromkeys(story.objective.requires):
        if state.best_id and not state.verdict and (why := shortfall(state, kind)):
            lack = f"The objective requires `{kind}` evidence, which it lacks."
            yield Fact("Cannot ship", lack, why)
    if story.draft and state.best_id and not story.draft.candidate_id:
        yield Fact("Draft", draft_sentences(story.draft, story.objective.primary_metric))
    if before:
        accepted = "" if before.accepted is None else f" and accepted {before.accepted:,}"
        text = f"Earlier ones tried {count(before.candidates, 'candidate')}{accepted}."
        if before.outcomes:
            text += f" The last final test {_FINAL_TESTS[before.outcomes[-1]]}."
        yield Fact("Successor", f"This experiment follows another. {text}", before.name)
    yield from (Fact("Caveat", caveat) for caveat in story.caveats)
    notices = state.verdict.decision.warnings if state.verdict else []
    yield from (Fact("Caveat", quoted=each.message) for each in notices if each.code in _NARROW)
    disclosures = story.audit.disclosures if story.audit and state.verdict else []
    yield from (Fact("Caveat", each.message) for each in disclosures if each.code in _NOT_HELD_OUT)


def _facts(story: ReportModel, spent: str) -> Iterator[Fact]:
    first, last = (time.replace("T", " ")[:16] for time in story.dates)
    last = last.removeprefix(first[:11]) if last != first else ""
    yield Fact("Cost", spent)
    yield Fact("Date", f"{' to '.join(filter(None, [first, last]))} UTC")
    yield Fact("Agent", quoted=clip(story.conditions.agent, 100))
    yield Fact("Grader", quoted=clip(story.conditions.grader, 100))
