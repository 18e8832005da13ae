"""The controller as a class."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from skillratchet.api.arguments import (
    PathLike,
    ids,
    optional_path,
    path_of,
    refusing,
    within,
    words,
)
from skillratchet.contracts import outputs
from skillratchet.contracts.calls import Options
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.objective import Unit
from skillratchet.contracts.runs import Selection
from skillratchet.store.archives import unpacked

if TYPE_CHECKING:
    import pandas

    from skillratchet.audit.tables import TableName
    from skillratchet.contracts import audits


class Controller:
    """The commands that need no agent. `Experiment` adds the rest."""

    def __init__(
        self,
        workspace: PathLike,
        skill_root: PathLike | None = None,
        options: Options | None = None,
    ) -> None:
        self.workspace = path_of(workspace)
        self.skill_root = optional_path(skill_root)
        self.options = options or Options()
        within("--jobs", self.options.jobs, 1, 1024)
        for cap in ("max_calls", "max_cost", "max_minutes"):
            within(f"--{cap.replace('_', '-')}", getattr(self.options, cap), 0, 1e12)

    @refusing
    def init(
        self,
        objective: PathLike | None = None,
        *,
        baseline_report: PathLike | None = None,
        baseline_results: PathLike | None = None,
        cases: PathLike | None = None,
        predecessor: PathLike | None = None,
        custody: PathLike | None = None,
        reuse_test: str | None = None,
        selection: Selection | None = None,
        unit: Unit | None = None,
    ) -> outputs.InitResult:
        """Freeze the baseline, the objective and the cases."""
        from skillratchet.api import beginning
        from skillratchet.experiment import session, starting

        earlier, path = optional_path(predecessor), optional_path(objective)
        starting.check_place(self.workspace, [p for p in (self.skill_root, earlier) if p])
        old = session.reading(earlier) if earlier else None
        skill, folder = beginning.skill_of(self.skill_root, old)
        frozen = beginning.with_unit(beginning.objective_of(path, old), unit)
        setup = beginning.setup_of(frozen, path, old)
        known, test_cases = beginning.cases_of(frozen, path, optional_path(cases), setup)
        evidence = beginning.evidence_of(
            optional_path(baseline_report),
            optional_path(baseline_results),
            selection or Selection(),
            optional=bool(frozen.evaluation and known.entries),
        )
        given = starting.Beginning(
            skill,
            folder,
            frozen,
            evidence,
            known,
            test_cases,
            optional_path(custody),
            words(reuse_test),
            old,
            setup.frozen(self.workspace) if setup else None,
        )
        return starting.init(self.workspace, given)

    @refusing
    def stage(
        self,
        candidate_root: PathLike,
        hypothesis: str,
        *,
        repairs: str | Iterable[str] = (),
        protects: str | Iterable[str] = (),
        rollback_if: str | None = None,
        new_evidence: str | None = None,
        base: str | None = None,
    ) -> outputs.StageResult:
        """Check an edited copy of the best version, and freeze it as a candidate."""
        from skillratchet.experiment import staging

        proposal = staging.Proposal(
            words(hypothesis) or "",
            ids(repairs),
            ids(protects),
            words(rollback_if),
            words(new_evidence),
            base,
        )
        return staging.stage(self.workspace, path_of(candidate_root), proposal, self.skill_root)

    @refusing
    def decide(
        self,
        candidate_id: str,
        *,
        report: PathLike | None = None,
        parent_results: PathLike | None = None,
        candidate_results: PathLike | None = None,
        same_results: str | None = None,
        selection: Selection | None = None,
        unit: Unit | None = None,
    ) -> outputs.DecideResult:
        """Accept or reject a candidate on validation evidence. A rejection is a normal result."""
        from skillratchet.api.evidence import loader
        from skillratchet.experiment import deciding

        self._require_unit(unit)
        if self._measures(report, parent_results, candidate_results):
            from skillratchet.api import measuring

            return measuring.decide(self.workspace, candidate_id, self.options, self.skill_root)
        load = loader(report, (parent_results, candidate_results), selection, same_results)
        return deciding.decide(self.workspace, candidate_id, load, self.skill_root)

    @refusing
    def withdraw(self, candidate_id: str, reason: str | None = None) -> outputs.WithdrawResult:
        """Drop an undecided candidate. It counts as tried, but not as rejected."""
        from skillratchet.experiment import staging

        return staging.withdraw(self.workspace, candidate_id, words(reason), self.skill_root)

    @refusing
    def finalize(
        self,
        output: PathLike,
        *,
        report: PathLike | None = None,
        parent_results: PathLike | None = None,
        candidate_results: PathLike | None = None,
        custody: PathLike | None = None,
        reuse_test: str | None = None,
        selection: Selection | None = None,
        unit: Unit | None = None,
    ) -> outputs.FinalizeResult:
        """Spend the final test on the best against the baseline, and export it if it passes."""
        from skillratchet.api.evidence import loader
        from skillratchet.experiment import finalizing

        options = finalizing.Options(optional_path(custody), words(reuse_test), self.skill_root)
        self._require_unit(unit)
        if self._measures(report, parent_results, candidate_results):
            from skillratchet.api import measuring

            finalizing.preview(self.workspace, path_of(output), options)
            runs, _ = measuring.final_test(self.workspace, self.options, options)
            return finalizing.finalize(self.workspace, path_of(output), lambda: runs, options)
        load = loader(report, (parent_results, candidate_results), selection)
        return finalizing.finalize(self.workspace, path_of(output), load, options)

    @refusing
    def preview_finalize(
        self,
        output: PathLike | None = None,
        *,
        custody: PathLike | None = None,
        reuse_test: str | None = None,
    ) -> outputs.FinalizePreview:
        """`finalize --dry-run`: whether the test could be taken now, and its power."""
        from skillratchet.experiment import finalizing

        options = finalizing.Options(optional_path(custody), words(reuse_test), self.skill_root)
        return finalizing.preview(self.workspace, optional_path(output), options)

    @refusing
    def status(self) -> outputs.StatusResult:
        from skillratchet.experiment import queries

        with unpacked(self.workspace) as root:
            return queries.status(root, self.skill_root)

    @refusing
    def diff(
        self,
        version: str = "best",
        *,
        against: str | None = None,
        prefix: str = "",
        output: PathLike | None = None,
    ) -> outputs.DiffResult:
        """A patch to `version`: from a candidate's parent, or else the baseline, by default."""
        from skillratchet.experiment import queries

        return queries.diff(self.workspace, against, version, prefix, optional_path(output))

    @refusing
    def checkout(self, version: str, output: PathLike) -> outputs.CheckoutResult:
        """Write an editable copy of `baseline`, `best`, a candidate or a fingerprint."""
        from skillratchet.experiment import queries

        return queries.checkout(self.workspace, version, path_of(output))

    @refusing
    def ledger(
        self,
        search: str | None = None,
        *,
        event: str | None = None,
        candidate_id: str | None = None,
        last: int | None = None,
    ) -> outputs.LedgerResult:
        from skillratchet.experiment.history import history

        return history(self.workspace, search, event, candidate_id, last)

    @refusing
    def audit(
        self, *, repair: bool = False, expect_head: str | None = None, skill: PathLike | None = None
    ) -> audits.AuditResult:
        """Recompute everything. Damage is a result (`intact` is false), not a refusal.

        The workspace may be a zip. `skill` is a folder that should be the version that passed.
        """
        from skillratchet.audit.audit import audit

        if repair and self.workspace.is_file():
            raise Refusal("usage_error", "A zip cannot be repaired. Unpack it first.")
        with unpacked(self.workspace) as root:
            return audit(root, repair=repair, expect_head=expect_head, skill=optional_path(skill))

    @refusing
    def report(self, output: PathLike, *, include_text: bool = False) -> audits.ReportResult:
        """Write a `.html` or `.md` report. `include_text` adds the outputs on validation cases."""
        from skillratchet.api.reporting import report

        return report(self.workspace, path_of(output), with_text=include_text)

    def table(self, name: TableName) -> pandas.DataFrame:
        """The `candidates`, `decisions` or `observations`."""
        from skillratchet.api.store import table

        return table(name, self.workspace)

    def _measures(self, *evidence: PathLike | None) -> bool:
        """With no evidence given, an objective that has an `evaluation` gets its own."""
        from skillratchet.experiment.session import reading

        if any(path is not None for path in evidence):
            return False
        session = reading(self.workspace)
        return session.objective.evaluation is not None and session.state.verdict is None

    def _require_unit(self, unit: Unit | None) -> None:
        """Choosing the unit after seeing the results would be choosing the test."""
        from skillratchet.experiment.session import reading

        if unit is None:
            return
        session = reading(self.workspace)
        frozen, cases = session.objective.statistics.unit or "family", session.registry.validation
        if unit != frozen and (not cases or any(case.family for case in cases)):
            raise Refusal(
                "objective_drift",
                f"The unit was frozen as `{frozen}` at `init`. Leave out --unit, or start a "
                "successor with `init --from` and that unit.",
            )
