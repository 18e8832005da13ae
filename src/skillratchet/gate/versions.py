"""Every version of the rules, as a value.

A ledger event names the version that made it, and an audit replays it under that version. So a
released version is never edited. To change a rule:

1. If it is not a field of `Rules` yet, add one, and give version 1 the value that it always had.
2. Add `replace(RULES_3, version=4, ...)` to `VERSIONS`, stating only what differs.
3. Raise `RULES_VERSION`, so that new events are made under it.
"""

from dataclasses import dataclass, replace
from fractions import Fraction

from skillratchet.base import version
from skillratchet.base.errors import Refusal
from skillratchet.stats.mcnemar import ResamplingLimits


@dataclass(frozen=True, kw_only=True)
class PoolRules:
    """The pool's constants. Effects are given for a rate, so 0.01 is one point."""

    # Which cases an edit is tested on.
    fewest_other_cases: int
    """An edit sits out the cases it was written from only if this many others remain."""
    results_remembered: int
    """How many of a case's latest results show whether it varies."""
    rarest_draw: float
    """A case that never varies is drawn this often, against 1 for one that does."""
    recheck_share: float
    """The share of pairs in which a settled edit is tested. In the rest, both calls have it."""
    swamped_rate: float
    """If the fullest mixes pass less often than this, harmful edits may hide all the others."""
    thinned_shares: tuple[float, ...]
    """The next round's pairs then take turns at testing only these shares of the edits."""

    # The fit.
    effect_sizes: tuple[float, ...]
    size_weights: tuple[float, ...]
    """How common each size is thought to be, among edits that do anything, before any is run."""
    size_width: float
    useless_share: float
    harmful_share: float
    prior_strength: float
    """Those beliefs count as this many edits."""
    patchiness: float
    """The variance among cases of an edit's effect, for each unit of its mean."""

    # What becomes of an edit.
    settled_chance: float
    """With this chance of helping, an edit becomes part of what the others are tested on."""
    kept_chances: tuple[float, float]
    """The chance that it needs to join the draft rises from the first of these to the second,"""
    gate_chances: tuple[float, float]
    """as the draft's chance at the gate rises from the first of these to the second."""
    least_effect: float
    """With less than this effect, it never joins."""
    least_share: float
    """Nor, while in doubt, with less than this share of the median effect in the draft."""
    lost_chance: float
    """With less than this chance, and no room for a gain above `min_delta`, it is rejected."""
    misfit: float
    """How far a draft's gain strays from the sum of its edits' effects, as a share of that sum."""


@dataclass(frozen=True, kw_only=True)
class RaceRules:
    """The constants of a race between rewrites. As in the pool, 0.01 is one point."""

    steps: tuple[float, ...]
    """How far a rewrite may stray from its parent. The results choose among these spreads."""
    expected_gain: float
    """Of a rewrite that has not been run."""
    repeat_correlation: float
    """The share of noise that one version's repeats of one case have in common."""
    winning_chance: float
    """With this chance of being better than its parent, a race's best rewrite takes the lead."""


@dataclass(frozen=True, kw_only=True)
class Estimation:
    """The constants of `gate.estimating`."""

    draws: int
    """Resamples behind a median's test and interval, and the interval for uneven families."""
    min_units: int
    """With fewer units, a median or a value with no known range gets no interval."""


@dataclass(frozen=True, kw_only=True)
class Rules:
    """The constants and choices behind a decision, other than those that the objective sets."""

    version: int

    # The harness. An experiment keeps the choices of the rules that it began under.
    reads_cases_as_released: bool
    """Whether case files are read as the first release read them."""
    grades_as_released: bool
    """Whether grading is as under rules 1 and 2, which have no control for a reply's length."""
    hides_answers_by_default: bool
    """Whether an objective that names no sandbox has its answers hidden from the agent."""
    default_strategy: str
    """How a night searches where the objective does not say."""
    notes_near_duplicates: bool
    """Whether `init` records that cases in different splits are nearly the same."""

    # Staging.
    bytes_per_line: int
    """The bytes that an edit may change for each line in its budget, where that names none."""
    forbidden_at_any_depth: bool
    """Whether a `forbidden_paths` pattern also matches below the skill's root."""
    same_bytes_share_results: bool
    """Whether bytes that are staged again on one parent keep their earlier results."""

    # The gate.
    confidence: float
    """The level of an interval."""
    clips_intervals: bool
    """Whether an interval's limit moves to zero where it disagrees with the one-sided test."""
    states_bounds: bool
    """Whether the test's one-sided bounds are given beside the interval."""
    permute_unequal_trials: bool
    """Whether sides with unequal trials are tested within each case, and not by sign flips."""
    estimation: Estimation | None
    """Without it, every metric is tested on its column's mean, and harm by the interval alone."""
    same_input_is_one_case: bool
    resampling: ResamplingLimits
    unknown_is_not_zero: bool
    """Whether a limit needs a value for every trial, and reads those of trials with an error."""
    blank_cost_share: Fraction
    """Then, up to this share of a cost's values may be blank. They count against the candidate."""
    harm_needs_a_loss: bool
    """Whether a missed limit is harm only where the candidate is further off than its parent."""
    test_keeps_families: bool
    """Whether the final test must have families if validation had them."""
    skill_loss_alpha: float | None
    """Where cases are tagged for several skills: the chance that noise shows a loss on one."""
    test_has_own_pairing: bool
    """Whether a final test's report may state its own pairing and rubric."""
    unlisted_gaps_per_case: int
    """The most failures that are charged, for each case, from a report that only counts them."""
    parent_drift_sigmas: float
    """How many standard errors from its earlier pass rate earn a parent's run a warning."""

    # The screen.
    screen_rounds: int
    screen_pairs_per_repair: int
    """At most one net repair is asked for in this many pairs."""
    screen_clear_repairs: int
    """The fewest net repairs that can pass the screen before its last round."""

    # Futility stopping.
    futility_min_chance: float
    """A validation stops when its predicted chance of passing falls below this."""
    futility_prior_units: float
    pairs_between_looks: int
    first_look_share: Fraction
    """The share of the cases that run before the first look."""
    informed_share: Fraction
    """When this share of the cases has earlier results, the first look comes sooner:"""
    informed_first_look_cases: int
    """after this many cases, if that is sooner,"""
    informed_first_look_share: Fraction
    """but never before this share of them."""

    # The parent's history.
    failing_cases_first: bool
    unknown_failure_chance: float
    """Assumed of a case that has not run. Units that fail less often than this run last."""
    history_validations: int
    """How many of the latest validations show where the parent fails."""
    history_verdicts: int
    """How many of a case's latest verdicts count."""
    history_prior: float
    """Passes and failures to add. It is under a half, because most cases nearly always do one."""
    pool_runs: int
    """With `pool_parent`, how often the parent runs a case before its last run is reused."""
    pool_validations: int
    """How many validations after a promotion can add to the pool."""

    pool: PoolRules
    race: RaceRules

    # Ablation.
    small_effects_count: bool
    """Whether a part whose interval clears zero helps or harms, even by less than `min_delta`."""

    # Stopping the search.
    counts_all_imported_calls: bool
    """Whether `status` counts the calls behind an imported baseline and final test."""
    stop_rules: tuple[str, ...]
    """The first of these that applies ends the search."""
    default_effect: float
    """The gain that noise is held against, where the objective's `min_delta` is 0."""
    drift_alpha: float
    """Two runs of one skill have drifted if their gap has a two-sided p-value up to this."""

    # Release evidence.
    release_needs_known_results: bool
    """Whether a check that crashed, or showed nothing, leaves a requirement unmet."""
    review_repeat_similarity: float
    """From 0 to 100: how alike a reviewer's point is to an earlier one when it only repeats it."""
    review_min_words: int
    """A review counts only if a new point in it has this many words."""


POOL_1 = PoolRules(
    fewest_other_cases=15,
    results_remembered=12,
    rarest_draw=0.1,
    recheck_share=0.125,
    swamped_rate=0.15,
    thinned_shares=(1, 0.5, 0.25, 0.125),
    effect_sizes=(0.006, 0.012, 0.022, 0.038, 0.062, 0.1, 0.16, 0.26, 0.42, 0.7),
    size_weights=(0.18, 0.24, 0.23, 0.18, 0.1, 0.045, 0.015, 0.006, 0.003, 0.001),
    size_width=0.25,
    useless_share=0.4,
    harmful_share=0.31,
    prior_strength=10,
    patchiness=0.4,
    settled_chance=0.97,
    kept_chances=(0.25, 0.8),
    gate_chances=(0.8, 0.92),
    least_effect=0.002,
    least_share=0.3,
    lost_chance=0.02,
    misfit=0.3,
)

RACE_1 = RaceRules(
    steps=(0.02, 0.04, 0.07, 0.12, 0.25),
    expected_gain=-0.005,
    repeat_correlation=0.5,
    winning_chance=0.7,
)

RULES_1 = Rules(
    version=1,
    reads_cases_as_released=True,
    grades_as_released=True,
    hides_answers_by_default=False,
    default_strategy="one_at_a_time",
    notes_near_duplicates=False,
    bytes_per_line=200,
    forbidden_at_any_depth=False,
    same_bytes_share_results=False,
    confidence=0.95,
    clips_intervals=False,
    states_bounds=False,
    permute_unequal_trials=True,
    estimation=None,
    same_input_is_one_case=False,
    resampling=ResamplingLimits(
        convolved_span=2 * 10**6,
        convolved_work=10**9,
        enumerated_units=36,
        sampled_work=2 * 10**8,
        min_draws=1_999,
        max_draws=99_999,
        block_cells=2 * 10**6,
    ),
    unknown_is_not_zero=False,
    blank_cost_share=Fraction(1),
    harm_needs_a_loss=False,
    test_keeps_families=False,
    skill_loss_alpha=None,
    test_has_own_pairing=False,
    unlisted_gaps_per_case=10,
    parent_drift_sigmas=3,
    screen_rounds=3,
    screen_pairs_per_repair=3,
    screen_clear_repairs=2,
    futility_min_chance=0.05,
    futility_prior_units=1.5,
    pairs_between_looks=10,
    first_look_share=Fraction(1, 5),
    informed_share=Fraction(1, 2),
    informed_first_look_cases=30,
    informed_first_look_share=Fraction(1, 10),
    failing_cases_first=True,
    unknown_failure_chance=0.5,
    history_validations=12,
    history_verdicts=6,
    history_prior=0.3,
    pool_runs=3,
    pool_validations=100,
    pool=POOL_1,
    race=RACE_1,
    small_effects_count=False,
    counts_all_imported_calls=False,
    stop_rules=("noise", "plateau", "budget", "family_share", "growth"),
    default_effect=0.10,
    drift_alpha=0.01,
    release_needs_known_results=False,
    review_repeat_similarity=90,
    review_min_words=5,
)

RULES_2 = replace(
    RULES_1,
    version=2,
    reads_cases_as_released=False,
    forbidden_at_any_depth=True,
    same_bytes_share_results=True,
    clips_intervals=True,
    permute_unequal_trials=False,
    estimation=Estimation(draws=1_999, min_units=6),
    same_input_is_one_case=True,
    unknown_is_not_zero=True,
    blank_cost_share=Fraction(1, 10),
    harm_needs_a_loss=True,
    test_keeps_families=True,
    test_has_own_pairing=True,
    counts_all_imported_calls=True,
    release_needs_known_results=True,
)

RULES_3 = replace(
    RULES_2,
    version=3,
    skill_loss_alpha=0.1,
    grades_as_released=False,
    hides_answers_by_default=True,
    default_strategy="auto",
    notes_near_duplicates=True,
    clips_intervals=False,
    states_bounds=True,
    small_effects_count=True,
    stop_rules=("plateau", "budget", "family_share", "growth"),
)

VERSIONS = {rules.version: rules for rules in [RULES_1, RULES_2, RULES_3]}


def rules_for(version: int) -> Rules:
    if version > max(VERSIONS):
        raise Refusal(
            "upgrade_required",
            f"A newer version wrote this workspace, under rules {version}: upgrade.",
        )
    if version not in VERSIONS:
        raise Refusal("ledger_damaged", f"There were never any rules {version}.")
    return VERSIONS[version]


def nearest_rules(version: int) -> Rules:
    """Those rules, or the latest that are known, so that a newer workspace can still be read."""
    return rules_for(min(version, max(VERSIONS)))


def current_rules() -> Rules:
    """The rules for new events, and for commands that have no workspace."""
    return VERSIONS[version.RULES_VERSION]
