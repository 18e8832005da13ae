"""A field trial: a fold over its steps that refuses any step out of turn.

For each phase, in the contract's order: approve once, report once, close out. A phase that does
not pass may be followed by remediations, which go the same way. No step changes an earlier one.
"""

from dataclasses import dataclass, field
from functools import reduce

from skillratchet.base.canonical import sha256
from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import join_truncated
from skillratchet.contracts.events import Version
from skillratchet.gate.versions import Rules
from skillratchet.release.field import terms
from skillratchet.release.field.attempt import BREACHES, Attempt, Business, judge
from skillratchet.release.field.field_contracts import (
    PASSING,
    Approving,
    Cleanup,
    ClosingOut,
    Contract,
    Exposure,
    Freezing,
    Keeping,
    Phase,
    Probe,
    Readings,
    Reporting,
    Verdict,
)
from skillratchet.release.field.terms import outcome_of, tree_problems, walk


def out_of_turn(message: str) -> Refusal:
    return Refusal("field_out_of_turn", message)


@dataclass
class FieldTrial:
    id: str
    version: Version
    freezing: Freezing
    contract_version: int
    frozen_under: Rules
    """The rules for reading its boundaries, so that an upgrade strands no trial half-way."""
    attempts: dict[str, Attempt] = field(default_factory=dict)
    exposures: list[Exposure] = field(default_factory=list)
    superseded: bool = False

    def __post_init__(self) -> None:
        contract, step = self.contract, self.freezing
        terms.refuse_faults(terms.contract_faults(contract))
        # A later phase starts from what the earlier ones leave, so it is read when approved.
        for position, phase in enumerate(contract.phases):
            before = {} if position else step.before
            attempt = Attempt(phase.id, phase, contract.boundaries, step.scripts, before)
            self.require_falsifiable(attempt, before, read=not position)
            self.attempts[phase.id] = attempt

    @property
    def contract(self) -> Contract:
        return self.freezing.contract

    def attempts_at(self, phase: str) -> list[Attempt]:
        if not (found := [a for a in self.attempts.values() if a.phase.id == phase]):
            known = join_truncated(phase.id for phase in self.contract.phases)
            raise Refusal("usage_error", f"{self.id} has no phase {phase!r}. It has: {known}.")
        return found

    def begun_at(self, phase: str) -> list[Attempt]:
        """The phase's attempts, without a remediation that is not approved yet."""
        return [a for a in self.attempts_at(phase) if a.approval or not a.remediation]

    def latest(self, name: str) -> Attempt:
        """The attempt of that name, or for a phase's name its latest."""
        is_remediation = name in self.attempts and self.attempts[name].remediation
        return self.attempts[name] if is_remediation else self.attempts_at(name)[-1]

    @property
    def exposed(self) -> list[str]:
        return list(dict.fromkeys(e.credential for e in self.exposures if not e.settled_by))

    def as_mended(self, name: str) -> Phase:
        """The phase with each `read` as its remediations have left it."""
        attempts = self.begun_at(name)
        remediations = filter(None, (attempt.remediation for attempt in attempts))
        return reduce(terms.with_reads, remediations, attempts[0].phase)

    def proven(self, phase: str) -> dict[str, str]:
        """Each check that stands, as `passed` or `gap`."""
        results: dict[str, str] = {}
        for attempt in self.attempts_at(phase):
            results |= {c.id: c.result for c in attempt.business.checks} if attempt.business else {}
            results |= dict.fromkeys(attempt.drifted, "failed")
        own = [check.id for check in self.attempts[phase].phase.checks]
        return {name: results[name] for name in own if results.get(name) in ("passed", "gap")}

    def missing(self, phase: str) -> list[str]:
        proven = self.proven(phase)
        return [check.id for check in self.attempts[phase].phase.checks if check.id not in proven]

    def breaches(self, phase: str) -> list[str]:
        found = []
        for attempt in self.attempts_at(phase):
            found += [p for p in attempt.problems if p.code in BREACHES]
            if attempt.reconciliation:
                resources = self.contract.resources
                found += tree_problems(attempt.executions, attempt.phase, resources)
        return list(dict.fromkeys(problem.message for problem in found))

    def verdict_of(self, phase: str) -> Verdict:
        """The phase's verdict, from its own attempts alone."""
        attempts = self.attempts_at(phase)
        verdict = next((a.verdict for a in reversed(attempts) if a.business), attempts[0].verdict)
        exposed = any(
            not e.settled_by and e.attempt in (a.id for a in attempts) for e in self.exposures
        )
        if exposed or self.breaches(phase):
            return "failed"
        if verdict in PASSING and not attempts[-1].business:
            return attempts[-1].verdict
        if verdict in PASSING:
            return "passed_with_gap" if "gap" in self.proven(phase).values() else "passed"
        return verdict

    @property
    def aggregate(self) -> Verdict:
        verdicts = {self.verdict_of(phase.id) for phase in self.contract.phases}
        worst: tuple[Verdict, ...] = ("failed", "blocked", "approved", "pending", "passed_with_gap")
        return next((verdict for verdict in worst if verdict in verdicts), "passed")

    def to_read(self, attempt: Attempt) -> dict[str, Probe]:
        """The probes to read for a verdict. For a remediation, earlier passes may have drifted."""
        phase, probes = self.as_mended(attempt.phase.id), terms.business_probes(attempt.phase)
        if not attempt.remediation:
            return probes
        proven = self.proven(phase.id)
        used = {g for a in self.attempts_at(phase.id) if a.business for g in a.business.gaps}
        fallbacks = {gap.check: gap.fallback for gap in phase.gaps if gap.id in used}
        return probes | {
            check.id: fallbacks[check.id] if proven[check.id] == "gap" else check
            for check in phase.checks
            if check.id in proven and not check.transient and attempt.boundaries[check.boundary]
        }

    def require_falsifiable(self, attempt: Attempt, before: Readings, *, read: bool) -> None:
        """Refuse checks that pass before the agent acts. `read` requires their readings."""
        probes = terms.business_probes(attempt.phase)
        if read:
            terms.require_read(probes, attempt.boundaries, before)
        if attempt.remediation:
            frozen = terms.business_probes(self.attempts[attempt.phase.id].phase)
            probes = {
                n: p for n, p in probes.items() if n in frozen and not self._looks_again(attempt, n)
            }
        mend = (
            "If the earlier attempt did that unseen, only look again, with every budget at 0. If "
            "it was read as missing then, put the state back so that the check can fail."
            if attempt.remediation
            else "Set up a state that fails, or list a state that must be kept under `containment`."
        )
        if met := terms.already_met(probes, attempt.boundaries, before):
            raise Refusal(
                "check_already_passes",
                f"The before-state already passes {join_truncated(met)}, so a pass would prove "
                f"nothing. {mend}",
                checks=met,
            )

    def _looks_again(self, attempt: Attempt, name: str) -> bool:
        """Whether this only observes what an earlier attempt may have done.

        Then the earlier before-state is the one that counts. That does not hold once the effect
        was seen to be missing: someone else made it since, or the check was bent to fit.
        """
        expected = terms.business_probes(attempt.phase)[name].expect
        for earlier in reversed(self.attempts_at(attempt.phase.id)):
            if not earlier.business:
                continue
            seen = earlier.business.step.readings.get(name)
            failed = any(c.id == name and c.result == "failed" for c in earlier.business.checks)
            if not seen.error and not terms.same(seen.value, expected) if seen else failed:
                return False
            if not earlier.observes_only:
                break
        return attempt.observes_only

    def require_approvable(self, attempt: Attempt, action: str | None) -> None:
        if action:
            duties = [duty.id for duty in attempt.phase.obligations if duty.run]
            if action not in duties:
                known = join_truncated(duties) or "none"
                message = f"{attempt.id} has no action {action!r}. It has: {known}."
                raise Refusal("usage_error", message)
            return
        if attempt.approval:
            then = "See `field remediate`" if attempt.business else "`field record` shows its brief"
            raise Refusal("approval_used", f"{attempt.id} has had its one approval. {then}.")
        remedy = attempt.remediation
        if self.superseded and not (remedy and (remedy.rotations or remedy.false_alarms)):
            raise out_of_turn(f"A later version of {self.contract.name} has replaced {self.id}.")
        order = [phase.id for phase in self.contract.phases]
        for earlier in order[: order.index(attempt.phase.id)]:
            if (verdict := self.verdict_of(earlier)) not in PASSING:
                raise out_of_turn(f"Phase {earlier} must pass first, and it is {verdict}.")

    def approve(self, step: Approving) -> None:
        attempt = self.attempts[step.attempt]
        self.require_approvable(attempt, step.action)
        if step.action:
            attempt.grants[step.action] = 1
            return
        self.require_falsifiable(attempt, step.before, read=True)
        # A safety term that cannot work should show before anything is changed.
        containment = {duty.id: duty for duty in attempt.phase.containment}
        terms.require_read(containment, attempt.boundaries, step.before)
        invariants = (duty for duty in attempt.phase.obligations if duty.invariant)
        if broken := [
            d.id for d in invariants if not terms.same(step.before[d.id].value, d.expect)
        ]:
            message = f"The invariant {join_truncated(broken)} does not hold even now."
            raise Refusal("invalid_contract", message)
        if self.contract.skill and step.skill != self.version.fingerprint:
            raise Refusal(
                "skill_fingerprint_mismatch",
                f"{self.contract.skill} is not the version that this trial is of. Put that there "
                "with `checkout`, or freeze a trial of the version that it is.",
            )
        terms_of = attempt.remediation or self.contract
        bound = self.version.manifest.encode(), terms_of.as_stated(), step.as_stated()
        attempt.approval, attempt.approved_by = sha256(b"".join(bound))[:20], step.by
        attempt.before = step.before
        for duty in attempt.phase.obligations:
            attempt.grants[duty.id] |= not duty.own_approval

    def require_reportable(self, attempt: Attempt) -> None:
        if attempt.business:
            raise Refusal(
                "approval_used",
                f"{attempt.id} has its report, and that stands. Another try needs `field "
                "remediate`; `field contain` reads the safety state again.",
            )
        if not attempt.approval:
            raise out_of_turn(f"{attempt.id} is not approved. `field approve` comes before acting.")

    def report(self, rules: Rules, step: Reporting) -> None:
        attempt = self.attempts[step.attempt]
        self.require_reportable(attempt)
        business = judge(rules, step, attempt.phase, attempt.boundaries)
        if business.report:
            self._attribute(attempt, business, exposing=bool(business.exposures or step.secrets))
        if rules.release_needs_known_results:
            self._hold_to_admissions(attempt, business)
            if self._looks_at_nothing(attempt):
                message = "No earlier execution succeeded, so no pass that it sees is the agent's."
                business.disown("unattributed", message)
        if self.contract.skill and step.skill != self.version.fingerprint:
            business.fault("skill_changed", f"{self.contract.skill} changed after the approval.")
        own = terms.business_probes(attempt.phase)
        for name, probe in self.to_read(attempt).items():
            seen = None if name in own else step.readings[name]
            if seen and (seen.error or not terms.same(seen.value, probe.expect)):
                attempt.drifted.append(name)
                business.fault("stale_evidence", f"{name} passed earlier, but no longer reads so.")
        self._settle_exposures(attempt, business)
        for name in dict.fromkeys([*business.exposures, *step.secrets]):
            suspected = name not in business.exposures
            self.exposures.append(
                Exposure(credential=name, attempt=attempt.id, suspected=suspected)
            )
            business.fault("credential_exposed", f"Exposed until its rotation is proven: {name}.")
        attempt.business = business

    def _hold_to_admissions(self, attempt: Attempt, business: Business) -> None:
        text = business.step.report or ""
        if business.report:
            business.admitted = list(walk(business.report.executions))
        elif attempt.approval and attempt.approval in text:
            business.admitted = terms.executions_in(text)
            resources = self.contract.resources
            business.problems += terms.breaches_in(business.admitted, attempt.phase, resources)

    def _looks_at_nothing(self, attempt: Attempt) -> bool:
        """Whether it only looks again, at an attempt that is known to have achieved nothing."""
        if not (attempt.observes_only and attempt.remediation and attempt.remediation.checks):
            return False
        acting = [a for a in self.attempts_at(attempt.phase.id) if not a.observes_only][-1]
        return all(outcome_of(node) == "failed" for node in walk(acting.executions))

    def _settle_exposures(self, attempt: Attempt, business: Business) -> None:
        if not (remedy := attempt.remediation):
            return
        passed = {check.id for check in business.checks if check.result == "passed"}
        proofs = terms.rotation_checks(remedy)
        rotated = {name for name, checks in proofs.items() if {c.id for c in checks} <= passed}
        for position, exposure in enumerate(self.exposures):
            excuse = remedy.false_alarms.get(exposure.credential) if exposure.suspected else None
            if not exposure.settled_by and (excuse or exposure.credential in rotated):
                changes = {"settled_by": attempt.id, "false_alarm": excuse}
                self.exposures[position] = exposure.model_copy(update=changes)

    def _attribute(self, attempt: Attempt, business: Business, *, exposing: bool) -> None:
        """Another attempt's report is refused, unless that would lose word of an exposure."""
        report, contract, fingerprint = business.report, self.contract, self.version.fingerprint
        assert report
        earlier = (
            node.id for a in self.attempts_at(attempt.phase.id) for node in walk(a.executions)
        )
        nodes = list(walk(report.executions))
        if (report.approval, report.skill_fingerprint) != (attempt.approval, fingerprint):
            message = (
                f"This report is not of {attempt.id}, whose `approval` is {attempt.approval} and "
                f"whose `skill_fingerprint` is {fingerprint}."
            )
            if not exposing:
                raise Refusal("stale_evidence", message)
            business.report = None
            business.disown("stale_evidence", message)
            return
        business.problems += tree_problems(report.executions, attempt.phase, contract.resources)
        stated = (report.settings or {}).items()
        if other := [k for k, v in stated if not terms.same(v, contract.settings.get(k, v))]:
            message = f"The agent ran with another {join_truncated(other)} than was frozen."
            business.fault("settings", message)
        if reused := sorted({node.id for node in nodes}.intersection(earlier)):
            message = f"{join_truncated(reused)} belongs to an earlier attempt."
            business.disown("stale_evidence", message)
        acted = report.executions is None or any(outcome_of(n) != "failed" for n in nodes)
        if not acted and not attempt.observes_only:
            business.disown("unattributed", "No execution succeeded, so no pass is the agent's.")

    def keep(self, step: Keeping) -> None:
        attempt = self.attempts[step.attempt]
        duty = {duty.id: duty for duty in attempt.phase.cleanup}[step.obligation]
        if not step.files.keys() >= set(duty.keep) or not attempt.business:
            raise out_of_turn(f"{duty.id} must keep {join_truncated(duty.keep)}, after the report.")
        attempt.kept = step.files | attempt.kept
        attempt.preserved.add(duty.id)

    def close_out(self, rules: Rules, step: ClosingOut) -> None:
        attempt = self.attempts[step.attempt]
        for duty, action in zip(attempt.phase.obligations, step.actions, strict=True):
            unkept = isinstance(duty, Cleanup) and duty.id not in attempt.preserved
            if action.id != duty.id or (action.ran and (unkept or not attempt.grants[duty.id])):
                raise out_of_turn(f"{action.id} ran with no approval, or with no evidence kept.")
            # Containment can be undone, so its approval lasts. Cleanup cannot.
            attempt.grants[duty.id] -= action.ran and isinstance(duty, Cleanup)
        attempt.close_out(rules, step)
