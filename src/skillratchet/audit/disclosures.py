"""Disclosures: what weakens an experiment's claim, though nothing is damaged.

Decisions are read as the audit recomputed them, not as they were recorded.
"""

from collections.abc import Iterable, Iterator

from skillratchet.base.phrases import count
from skillratchet.contracts import events
from skillratchet.contracts.audits import Disclosure
from skillratchet.contracts.cases import Case
from skillratchet.contracts.events import Event
from skillratchet.experiment.case_registry import near_duplicate_notices
from skillratchet.experiment.exposure import CASES_SHOWN, edits_after_a_look, shown_cases
from skillratchet.experiment.metric_text import amount
from skillratchet.experiment.provenance import provenance_notices
from skillratchet.gate.thresholds import sign_of
from skillratchet.gate.versions import nearest_rules
from skillratchet.search.pool.draft import TRIED_AGAIN, tried_again
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.journal import IndexedCall
from skillratchet.workspace.state import State

_FROM_WARNINGS = {
    "untested_gain": "A gain was accepted with no test of whether it is chance.",
    "gain_in_one_family": "A gain rests on one family of cases.",
    "families_unknown": "Some evidence did not show its families.",
    "identity_unverified": "Some results did not show that they are of the same cases and agent.",
    "parent_drift": "A version scored far from its own earlier result.",
    "gaps_charged": "Some trials had no result, and were counted against the candidate.",
    "unequal_trials": "The sides ran unequal trials, so a p-value speaks of those cases only.",
    "repeats_unknown": "Some evidence did not show its repeats.",
    "dominant_family": "One family holds much of the cases, so a gain says little of the others.",
    "identical_inputs": "Some cases share an input, and were counted as one.",
    "incomplete_metric": "A metric was blank for some cases.",
    "new_collisions": "An edit brought new routing collisions: the agent picks a forbidden skill.",
    "protected_case_broke": "An edit broke a train case that its proposal said it would protect.",
    "protects_unchecked": "The train cases that a proposal said it would protect were not run.",
    "protected_group_absent": "The final test has no case of a protected group.",
    "declared_independent": "Validation had families. That the test has none is the user's word.",
    "answers_in_skill": "An edit spells out held-out cases with their answers.",
    "decided_on_train_cases": "An edit passed the gate on train cases, which it may be fitted to.",
    "tries_at_the_baseline": "Earlier final tests against this baseline failed.",
    "test_has_own_rubric": "The final test was graded by its own rubric.",
}
_FROM_NOTES = {
    "test_cases_were_run": "Test cases were run before the final test.",
    "splits_related": "The splits share families or inputs, so held-out results run high.",
}
_ORIGINS = {
    "declared": "Some evidence is totals that the user declared. No per-case result backs them.",
    "imported": "Some evidence was imported. Which skill it is of, and that it is the only run, "
    "is the user's word.",
}
_Verdict = events.Judged | events.TestJudged


def disclose(state: State, history: list[Event]) -> list[Disclosure]:
    """The disclosures that follow from the ledger alone. `history` holds the recomputed events."""
    verdicts = [event for event in history if isinstance(event, _Verdict)]
    # A weak rejection costs an idea. Only what was promoted or shipped can mislead.
    claims = [v for v in verdicts if v.decision.accepted or isinstance(v, events.TestJudged)]
    return [
        *_evidence(verdicts, claims),
        *_search(state),
        *_pool(state),
        *_ancestors(state),
        *_overrides(state, history),
        *_test(state, history),
    ]


def disclose_cases(workspace: Workspace) -> Iterator[Disclosure]:
    """Disclosures about the cases: looks at them, near-duplicates, and those a model wrote."""
    yield from _looks(workspace)
    start = workspace.state.start
    if nearest_rules(start.rules).notes_near_duplicates:
        duplicates = [note for note in start.notes if note.code == "near_duplicates"]
    else:
        duplicates = near_duplicate_notices(
            Case(kept.id, kept.input, split=kept.split)
            for kept in workspace.kept_cases().values()
            if isinstance(kept.input, str) and not kept.rendered
        )
    for notice in (*duplicates, *provenance_notices(workspace, "validation", "test")):
        yield Disclosure(code=notice.code, message=notice.message)


def disclose_looks_at_drafts(state: State, calls: Iterable[IndexedCall]) -> Iterator[Disclosure]:
    """`evaluate draft` shows a validation score, though no candidate was staged for it."""
    known = state.baseline, state.first_best, *(staged.candidate for staged in state.lineage)
    unproven = {version.fingerprint for version in state.pool.drafts if version not in known}
    evaluated = {call.skill_fingerprint for call in calls if call.purpose == "validation"}
    if seen := unproven & evaluated:
        message = (
            f"A person ran {count(len(seen), 'draft')} on the validation cases, outside the gate. "
            "What they saw may have steered the search."
        )
        yield Disclosure(code="draft_evaluated", message=message)


def _about(
    code: str, message: str, ids: Iterable[str], quotes: Iterable[str | None] = ()
) -> Iterator[Disclosure]:
    """A disclosure, unless it would name no candidate and quote nothing."""
    names, quoted = list(dict.fromkeys(ids)), list(dict.fromkeys(filter(None, quotes)))
    if names or quoted:
        yield Disclosure(code=code, message=message, candidates=names, quotes=quoted)


def _evidence(verdicts: list[_Verdict], claims: list[_Verdict]) -> Iterator[Disclosure]:
    for origin, message in _ORIGINS.items():
        ids = (v.candidate_id for v in verdicts if v.decision.evidence == origin)
        yield from _about(f"{origin}_evidence", message, ids)
    for code, message in _FROM_WARNINGS.items():
        yield from _about(code, message, (v.candidate_id for v in claims if _warns(v, code)))


def _warns(verdict: _Verdict, code: str) -> bool:
    return any(warning.code == code for warning in verdict.decision.warnings)


def _search(state: State) -> Iterator[Disclosure]:
    candidates, objective = state.candidates, state.objective
    staged = [candidate.staged for candidate in candidates.values()]
    if tried := state.candidates_tried:
        inherited = tried - len(staged)
        earlier = f", {inherited:,} of them in earlier experiments" if inherited > 0 else ""
        each = objective.statistics.alpha_scope == "candidate" and tried > 1
        each &= not state.has_one_holdout
        risk = " Each was a chance for noise to pass validation." if each else ""
        message = f"The search tried {count(tried, 'candidate')}{earlier}.{risk}"
        yield Disclosure(code="candidates_tried", message=message)
    message = (
        "The parent's runs were pooled across candidates and not interleaved, so validation is "
        "invalid if the provider drifted. The final test is not affected."
    )
    pooled = state.validations if objective.statistics.pool_parent else []
    accepted = (event.candidate_id for event in pooled if event.decision.accepted)
    yield from _about("parent_pooled", message, accepted)
    retests = {s.candidate_id: s.new_evidence for s in staged if s.retest_of}
    yield from _about("retest", "A rejected idea was tried again.", retests, retests.values())
    refused = {name: c.refused_attempts for name, c in candidates.items() if c.refused_attempts}
    attempts = count(sum(refused.values()), "attempt")
    message = f"{attempts} had too many infrastructure failures to be decided."
    yield from _about("refused_attempts", message, refused)
    message = "A candidate was measured and then withdrawn. That counted as its rejection."
    yield from _about("withdrawn_after_look", message, sorted(state.dropped))
    message = "A candidate was withdrawn with no verdict. Its results may have been seen."
    withdrawn = (name for name, c in candidates.items() if c.status == "withdrawn")
    yield from _about("withdrawn", message, withdrawn)
    message = "A proposal did not say which cases it should repair, so it was not screened on that."
    unscreened = (s.candidate_id for s in staged if not s.repairs and not s.edits)
    yield from _about("no_declared_repairs", message, unscreened)
    message = "A proposer command ran with the user's access, so it could have read held-out files."
    by_command = (s.candidate_id for s in staged if events.FROM_COMMAND in _sources(state, s))
    yield from _about("command_proposer", message, by_command)


def _sources(state: State, staged: events.Staged) -> list[str | None]:
    return [staged.source, *(state.pool.edits[name].pooled.source for name in staged.edits or [])]


def _ancestors(state: State) -> Iterator[Disclosure]:
    outcomes = (state.start.predecessor and state.start.predecessor.outcomes) or []
    if failed := [outcome for outcome in outcomes if outcome != "passed"]:
        harm = f", {failed.count('harm')} of them by doing harm" if "harm" in failed else ""
        message = (
            f"Earlier experiments in this line failed {count(len(failed), 'final test')}{harm}."
        )
        yield Disclosure(code="earlier_tests_failed", message=message)
    if state.carried:
        message = (
            f"The best version includes {count(state.carried.edits, 'edit')} from earlier "
            "experiments. The final test covers those too."
        )
        yield from _about("best_carried_over", message, [state.carried.candidate_id])


def _overrides(state: State, history: list[Event]) -> Iterator[Disclosure]:
    repeated = [e for e in history if isinstance(e, events.Judged) and _warns(e, "same_results")]
    message = "Results that were given for another version were let in by an override."
    excuses = (event.evidence.same_results for event in repeated)
    yield from _about("same_results", message, (e.candidate_id for e in repeated), excuses)
    uses = (event for event in history if isinstance(event, events.Initialized | events.TestEvent))
    message = "A spent test set was used again, by an override."
    yield from _about("test_reused", message, (), (event.reuse_test for event in uses))
    if rulings := len(state.noted(events.Ruled)):
        message = f"A person ruled on {count(rulings, 'pair')} that the judges disagreed on."
        yield Disclosure(code="rulings", message=message)


def _test(state: State, history: list[Event]) -> Iterator[Disclosure]:
    submissions = (getattr(event, "evidence", None) for event in history)
    noted = {note.code for part in (state.start, *submissions) if part for note in part.notes}
    for code, message in _FROM_NOTES.items():
        if code in noted:
            yield Disclosure(code=code, message=message)
    if gapped := sum(opened.gaps > 0 for opened in state.opened):
        message = f"The final test was submitted with gaps {count(gapped, 'time')}."
        yield Disclosure(code="final_test_resubmitted", message=message)
    metric, sign = state.objective.primary_metric, sign_of(state.objective.direction)
    edits = "Its edits" if state.has_one_holdout else "Accepted edits"
    edits = "This experiment's own edits" if state.carried else edits
    total = f"{edits} add up to {amount(sign * state.progress.gain, metric)}"
    if state.verdict:
        tested = amount(sign * state.verdict.decision.gain, metric)
        whole = ", for the earlier edits too" if state.carried else ""
        message = f"{total}. The final test measured {tested}{whole}."
        if state.lineage:
            yield Disclosure(code="validation_vs_test", message=message)
    else:
        gain = f" {total}, which flatters them." if state.lineage else ""
        message = f"The final test has no verdict yet.{gain}"
        yield Disclosure(code="final_test_unspent", message=message)


def _looks(workspace: Workspace) -> Iterator[Disclosure]:
    """Looks at validation cases. Names the accepted candidates staged after one, and no case."""
    state = workspace.state
    shown, tuned = shown_cases(workspace), edits_after_a_look(workspace)
    if not shown:
        return
    predecessor = state.start.predecessor
    earlier = ", here or in an earlier experiment" if predecessor and predecessor.shown else ""
    effect = "No accepted edit was staged after that."
    if tuned:
        effect = (
            "Edits that were staged after that may be tuned to them, so their validation gains "
            "and p-values may flatter them. No sealed test case was shown."
        )
    message = f"A person was shown {count(len(shown), 'validation case')}{earlier}. {effect}"
    yield Disclosure(code=CASES_SHOWN, message=message, candidates=tuned)


def _pool(state: State) -> Iterator[Disclosure]:
    if not (pool := state.pool).edits:
        return
    bundles = [staged.candidate_id for staged in state.lineage if len(staged.edits or []) > 1]
    message = f"The pool tested {count(len(pool.edits), 'edit')} on train cases."
    if bundles and state.has_one_holdout:
        message += " The final test judges them as a whole, so no single edit is proven."
    elif bundles:
        message += " The gate judged each bundle as a whole, so no single edit in one is proven."
    yield Disclosure(code="edits_pooled", message=message, candidates=bundles)
    if again := state.draft_retries:
        yield Disclosure(code=TRIED_AGAIN, message=tried_again(len(again)), candidates=again)
