"""A field trial: a fold over its steps that refuses any step out of turn.

For each phase, in the contract's order: approve once, report once, close out. A phase that does
not pass may be followed by remediations, which go the same way. No step changes an earlier one.
"""

from dataclasses import dataclass, field

from skillratchet.assurance.field import effects, terms
from skillratchet.assurance.field.attempt import BREACHES, Attempt
from skillratchet.assurance.field.judging import Business, judge
from skillratchet.contracts.canonical import canonical, sha256
from skillratchet.contracts.errors import Refusal, some
from skillratchet.contracts.events import Version
from skillratchet.contracts.field import Cleanup, Contract, Phase, Probe, Remediation
from skillratchet.contracts.field_steps import (
    PASSING,
    Approving,
    ClosingOut,
    Exposure,
    Freezing,
    Keeping,
    Readings,
    Remedying,
    Reporting,
    Verdict,
)


def out_of_turn(message: str) -> Refusal:
    return Refusal("field_out_of_turn", message)


@dataclass
class Trial:
    id: str
    version: Version
    freezing: Freezing
    contract_version: int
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
            self._require_falsifiable(attempt, before, read=not position)
            self.attempts[phase.id] = attempt

    @property
    def contract(self) -> Contract:
        return self.freezing.contract

    @property
    def fingerprint(self) -> str:
        return sha256(self.contract.to_bytes())

    def attempts_at(self, phase: str) -> list[Attempt]:
        if not (found := [a for a in self.attempts.values() if a.phase.id == phase]):
            known = some(phase.id for phase in self.contract.phases)
            raise Refusal("usage_error", f"{self.id} has no phase {phase!r}. It has: {known}.")
        return found

    def latest(self, name: str) -> Attempt:
        """The attempt of that name, or for a phase's name its latest."""
        is_remediation = name in self.attempts and self.attempts[name].remediation
        return self.attempts[name] if is_remediation else self.attempts_at(name)[-1]

    @property
    def exposed(self) -> list[str]:
        return list(dict.fromkeys(e.credential for e in self.exposures if not e.rotated_by))

    def as_mended(self, name: str) -> Phase:
        first, *later = self.attempts_at(name)
        phase = first.phase
        for remediation in filter(None, (attempt.remediation for attempt in later)):
            phase = terms.with_reads(phase, remediation)
        return phase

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
                found += effects.tree_problems(attempt.executions, attempt.phase, resources)
        return list(dict.fromkeys(problem.message for problem in found))

    def verdict_of(self, phase: str) -> Verdict:
        """From this phase's own attempts alone."""
        attempts = self.attempts_at(phase)
        verdict = next((a.verdict for a in reversed(attempts) if a.business), attempts[0].verdict)
        exposed = any(
            not e.rotated_by and e.attempt in (a.id for a in attempts) for e in self.exposures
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
        """For a remediation, this includes what passed earlier, since it may have drifted."""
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

    def _require_falsifiable(self, attempt: Attempt, before: Readings, *, read: bool) -> None:
        probes = terms.business_probes(attempt.phase)
        if read:
            terms.require_read(probes, attempt.boundaries, before)
        if attempt.remediation:
            frozen = terms.business_probes(self.attempts[attempt.phase.id].phase)
            probes = {
                n: p for n, p in probes.items() if n in frozen and not self._looks_again(attempt, n)
            }
        met = terms.already_met(probes, attempt.boundaries, before)
        terms.refuse_vacuous(met, remediating=attempt.remediation is not None)

    def _looks_again(self, attempt: Attempt, name: str) -> bool:
        """Whether this only observes what an earlier attempt may have done.

        Then the earlier before-state is the one that counts. It does not hold where the effect was
        seen to be missing, by means that still stand: someone else has made it since.
        """
        last = [a for a in self.attempts_at(attempt.phase.id) if a.business][-1]
        assert last.reporting and last.business and attempt.remediation
        probe, seen = terms.business_probes(attempt.phase)[name], last.reporting.readings.get(name)
        if seen:
            was_missing = not seen.error and not terms.same(seen.value, probe.expect)
        else:
            was_missing = any(c.id == name and c.result == "failed" for c in last.business.checks)
        mended = (
            name in attempt.remediation.reads or not last.scripts.items() <= attempt.scripts.items()
        )
        return attempt.observes_only and (mended or not was_missing)

    def require_approvable(self, attempt: Attempt, action: str | None) -> None:
        if action:
            if action not in (duties := [duty.id for duty in attempt.obligations if duty.run]):
                message = (
                    f"{attempt.id} has no action {action!r}. It has: {some(duties) or 'none'}."
                )
                raise Refusal("usage_error", message)
            return
        if attempt.approval:
            then = "`field remediate`" if attempt.business else "`field verdict`"
            raise Refusal("approval_used", f"{attempt.id} has had its one approval. See {then}.")
        if self.superseded and not (attempt.remediation and attempt.remediation.rotations):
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
        self._require_falsifiable(attempt, step.before, read=True)
        bound = [self.fingerprint, self.version.manifest, attempt.phase.to_json(), step.to_json()]
        attempt.approving, attempt.before = step, step.before
        attempt.approval = sha256(canonical(bound))[:20]
        for duty in attempt.obligations:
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

    def report(self, step: Reporting) -> None:
        attempt = self.attempts[step.attempt]
        self.require_reportable(attempt)
        business = judge(step, attempt.phase, attempt.boundaries)
        if business.report:
            self._attribute(attempt, business)
        for name, probe in self.to_read(attempt).items():
            if name in terms.business_probes(attempt.phase):
                continue
            if (reading := step.readings[name]).error or not terms.same(
                reading.value, probe.expect
            ):
                attempt.drifted.append(name)
                business.fault("stale_evidence", f"{name} passed earlier, but no longer reads so.")
        passed = {check.id for check in business.checks if check.result == "passed"}
        proofs = terms.rotation_checks(attempt.remediation) if attempt.remediation else {}
        rotated = {name for name, checks in proofs.items() if {c.id for c in checks} <= passed}
        self.exposures = [
            e.model_copy(update={"rotated_by": attempt.id})
            if e.credential in rotated and not e.rotated_by
            else e
            for e in self.exposures
        ]
        for name in business.exposures:
            self.exposures.append(Exposure(credential=name, attempt=attempt.id, rotated_by=None))
            business.fault("credential_exposed", f"Exposed until its rotation is proven: {name}.")
        attempt.reporting, attempt.business = step, business

    def _attribute(self, attempt: Attempt, business: Business) -> None:
        report, contract = business.report, self.contract
        assert report
        if (report.approval, report.skill_fingerprint) != (
            attempt.approval,
            self.version.fingerprint,
        ):
            raise Refusal(
                "stale_evidence",
                f"This report is not of {attempt.id}, whose `approval` is {attempt.approval} and "
                f"whose `skill_fingerprint` is {self.version.fingerprint}.",
            )
        business.problems += effects.tree_problems(
            report.executions, attempt.phase, contract.resources
        )
        if report.settings is not None and not terms.same(report.settings, contract.settings):
            business.fault("settings", "The agent ran with other settings than the frozen ones.")
        old = {node.id for a in self.attempts.values() for node in effects.walk(a.executions)}
        if reused := [node.id for node in effects.walk(report.executions) if node.id in old]:
            business.fault("stale_evidence", f"{some(reused)} belongs to an earlier attempt.")
        elif report.executions == [] and not attempt.observes_only:
            business.fault("unattributed", "No execution is listed, so nothing shows who acted.")
        else:
            return
        business.checks = [c.model_copy(update={"result": "unproven"}) for c in business.checks]

    def keep(self, step: Keeping) -> None:
        attempt = self.attempts[step.attempt]
        duty = {duty.id: duty for duty in attempt.phase.cleanup}[step.obligation]
        if step.files.keys() != set(duty.keep) or not attempt.business:
            raise out_of_turn(f"{duty.id} must keep {some(duty.keep)}, after the report.")
        attempt.kept = step.files | attempt.kept
        attempt.preserved.add(duty.id)

    def close_out(self, step: ClosingOut) -> None:
        attempt = self.attempts[step.attempt]
        for duty, action in zip(attempt.obligations, step.actions, strict=True):
            unkept = isinstance(duty, Cleanup) and duty.id not in attempt.preserved
            if action.id != duty.id or (action.ran and (unkept or not attempt.grants[duty.id])):
                raise out_of_turn(f"{action.id} ran with no approval, or with no evidence kept.")
            # Containment can be undone, so its approval lasts. Cleanup cannot.
            attempt.grants[duty.id] -= action.ran and isinstance(duty, Cleanup)
        attempt.closeouts.append(step)
        attempt.closed_out = attempt.business is not None

    def remediation_of(self, remediation: Remediation, scripts: dict[str, str]) -> Attempt:
        """The attempt that this would open, if the rules allow it."""
        attempts = [
            a for a in self.attempts_at(remediation.phase) if a.approval or not a.remediation
        ]
        last, phase = attempts[-1], self.as_mended(remediation.phase)
        self._require_remediable(last, remediation)
        faults = list(terms.remediation_faults(phase, remediation, self.missing(phase.id)))
        if strays := [
            r.credential for r in remediation.rotations if r.credential not in self.exposed
        ]:
            faults.append(
                f"{some(strays)} is not exposed. These are: {some(self.exposed) or 'none'}."
            )
        boundaries = {**remediation.boundaries, **last.boundaries}
        if changed := [n for n, words in remediation.boundaries.items() if boundaries[n] != words]:
            faults.append(f"The boundary {some(changed)} is frozen.")
        mended = [name for name, digest in last.scripts.items() if scripts.get(name) != digest]
        if mended and remediation.cause not in terms.OBSERVATION_FAULTS:
            faults.append(f"{some(mended)} changed, but the cause is not one of observation.")
        narrow = terms.narrowed(terms.with_reads(phase, remediation), remediation)
        terms.refuse_faults([*faults, *terms.phase_faults(narrow, boundaries)])
        return Attempt(f"{phase.id}.r{len(attempts)}", narrow, boundaries, scripts, {}, remediation)

    def _require_remediable(self, last: Attempt, remediation: Remediation) -> None:
        phase, given = remediation.phase, remediation.reconciliation
        if (verdict := self.verdict_of(phase)) not in ("failed", "blocked") or not last.business:
            raise out_of_turn(
                f"Phase {phase} is {verdict if last.business else last.verdict}, so there is "
                "nothing to remediate."
            )
        if (breaches := self.breaches(phase)) and not remediation.rotations:
            raise out_of_turn(f"{breaches[0]} No remediation undoes that: freeze a new contract.")
        if given and not last.is_unsettled and given != last.reconciliation:
            raise Refusal("invalid_contract", f"{last.id} left nothing unknown to reconcile.")
        tree = given.executions if given else last.executions
        problems = effects.tree_problems(tree, last.phase, self.contract.resources)
        if unknown := [p.message for p in problems if p.code in effects.UNKNOWNS]:
            raise Refusal(
                "invalid_contract",
                f"{unknown[0]} Find out what {last.id} did before acting again, and give its whole "
                "execution tree as `reconciliation`.",
            )

    def remediate(self, step: Remedying) -> Attempt:
        """A remediation that was never approved is replaced."""
        attempt = self.remediation_of(step.remediation, step.scripts)
        self._require_falsifiable(attempt, step.before, read=True)
        self.attempts.pop(attempt.id, None)
        last = self.attempts_at(attempt.phase.id)[-1]
        last.reconciliation = step.remediation.reconciliation or last.reconciliation
        attempt.before, self.attempts[attempt.id] = step.before, attempt
        return attempt
