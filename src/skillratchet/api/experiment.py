"""`Experiment`: one method for each command that works on a workspace."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from skillratchet.base.arguments import (
    PathLike,
    ids,
    listed,
    optional_path,
    path_of,
    refusing,
    words,
)
from skillratchet.base.errors import Refusal
from skillratchet.contracts import outputs
from skillratchet.contracts.calls import Options, check_caps
from skillratchet.contracts.events import Ruled
from skillratchet.contracts.objective import Unit
from skillratchet.contracts.runs import Selection
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.layout import unpacked

if TYPE_CHECKING:
    import pandas

    from skillratchet.api.release_api import FieldGate, LensReview
    from skillratchet.contracts import audits, calls, nights
    from skillratchet.contracts.pool import PartKind
    from skillratchet.report.exports import TableName


class Experiment:
    """A workspace. Each method is the command of the same name, and raises `Refusal` to refuse.

    Each call sees all that is on the disk, so several objects, threads or processes can share a
    workspace. `skill_root` is the live skill: `init` takes it as the baseline, and later calls warn
    if it was edited by hand. `options` says how to make calls, where the objective has an
    `evaluation`.
    """

    def __init__(
        self,
        workspace: PathLike,
        skill_root: PathLike | None = None,
        options: Options | None = None,
    ) -> None:
        self.workspace = path_of(workspace)
        self.skill_root = optional_path(skill_root)
        self.options = options or Options()
        self._idle: dict[Path, Workspace] = {}
        check_caps(self.options)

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
        from skillratchet.experiment import init
        from skillratchet.report.results import with_words
        from skillratchet.starting.init_request import read_request

        given = read_request(
            self.workspace,
            skill_root=self.skill_root,
            objective_file=optional_path(objective),
            baseline_report=optional_path(baseline_report),
            baseline_results=optional_path(baseline_results),
            cases=optional_path(cases),
            predecessor=optional_path(predecessor),
            custody=optional_path(custody),
            reuse_test=words(reuse_test),
            selection=selection or Selection(),
            unit=unit,
        )
        self._idle.clear()
        with self._open() as workspace:
            return with_words(workspace, init.init(workspace, given))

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
        from skillratchet.experiment import stage
        from skillratchet.report.results import with_words

        proposal = stage.Proposal(
            hypothesis=words(hypothesis) or "",
            repairs=ids(repairs),
            protects=ids(protects),
            rollback_if=words(rollback_if),
            new_evidence=words(new_evidence),
            base=base,
        )
        with self._open() as workspace:
            return with_words(
                workspace,
                stage.stage(workspace, path_of(candidate_root), proposal, self.skill_root),
            )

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
        from skillratchet.experiment import decide
        from skillratchet.experiment.submissions import loader
        from skillratchet.experiment.validation import require_frozen_unit
        from skillratchet.report.results import with_words

        with self._open() as workspace:
            require_frozen_unit(workspace, unit)
            if _measures(workspace, report, parent_results, candidate_results):
                from skillratchet.api import measure_api

                return measure_api.measure_and_decide(
                    workspace, candidate_id, self.options, self.skill_root
                )
            results = optional_path(parent_results), optional_path(candidate_results)
            load = loader(optional_path(report), results, selection, words(same_results))
            return with_words(
                workspace, decide.decide(workspace, candidate_id, load, live=self.skill_root)
            )

    @refusing
    def withdraw(self, candidate_id: str, reason: str | None = None) -> outputs.WithdrawResult:
        """Drop an undecided candidate. It counts as tried, but not as rejected."""
        from skillratchet.experiment import stage

        with self._open() as workspace:
            return stage.withdraw(workspace, candidate_id, words(reason), self.skill_root)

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
        also_agent: PathLike | Iterable[PathLike] = (),
    ) -> outputs.FinalizeResult:
        """Spend the final test on the best against the baseline, and export it if it passes.

        `unit="case"` declares that the test's cases are unrelated, though validation had families.
        Each `also_agent` takes the same test, and `transfer` says how each did.
        """
        from skillratchet.experiment import finalize
        from skillratchet.experiment.final_test import declares_independence
        from skillratchet.experiment.submissions import loader
        from skillratchet.experiment.validation import require_frozen_unit
        from skillratchet.report.results import with_words

        with self._open() as workspace:
            if not (independent := declares_independence(workspace, unit)):
                require_frozen_unit(workspace, unit)
            options = finalize.FinalizeOptions(
                optional_path(custody), words(reuse_test), self.skill_root, independent
            )
            names = listed(also_agent)
            if _measures(workspace, report, parent_results, candidate_results):
                from skillratchet.agents.named import agent_named
                from skillratchet.api import measure_api

                also = [agent_named(name, "--also-agent") for name in names]
                return measure_api.measure_and_finalize(
                    workspace, path_of(output), self.options, options, also
                )
            if names and not workspace.state.verdict:
                raise Refusal(
                    "usage_error",
                    "--also-agent needs the tool to run the test, from the objective's "
                    "`evaluation`. The test is unspent.",
                )
            results = optional_path(parent_results), optional_path(candidate_results)
            load = loader(optional_path(report), results, selection)
            return with_words(
                workspace, finalize.finalize(workspace, path_of(output), load, options)
            )

    @refusing
    def preview_finalize(
        self,
        output: PathLike | None = None,
        *,
        custody: PathLike | None = None,
        reuse_test: str | None = None,
        also_agent: PathLike | Iterable[PathLike] = (),
    ) -> outputs.FinalizePreview:
        """`finalize --dry-run`: whether the test could be taken now, and its chance."""
        from skillratchet.agents.named import agent_named
        from skillratchet.experiment import finalize
        from skillratchet.report.results import with_words
        from skillratchet.search.pool.prospects import shipping_chance

        options = finalize.FinalizeOptions(
            optional_path(custody), words(reuse_test), self.skill_root
        )
        with self._open() as workspace:
            result = finalize.preview(workspace, optional_path(output), options)
            shipping = shipping_chance(workspace, self.options.max_calls or math.inf)
            also = [agent_named(name, "--also-agent").name for name in listed(also_agent)]
            return with_words(workspace, result.model_copy(update={"shipping": shipping}), also)

    @refusing
    def status(self) -> outputs.StatusResult:
        from skillratchet.report import status

        if self.workspace.is_file():
            with unpacked(self.workspace) as root:
                return status.status(Workspace(root), self.skill_root, self.workspace)
        with self._open() as workspace:
            return status.status(workspace, self.skill_root)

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
        from skillratchet.experiment.checkout import diff

        with self._open() as workspace:
            return diff(workspace, against, version, prefix, optional_path(output))

    @refusing
    def checkout(self, version: str, output: PathLike) -> outputs.CheckoutResult:
        """Write an editable copy of `baseline`, `best`, `draft`, a candidate or a fingerprint."""
        from skillratchet.experiment.checkout import checkout

        with self._open() as workspace:
            return checkout(workspace, version, path_of(output))

    @refusing
    def ledger(
        self,
        search: str | None = None,
        *,
        event: str | None = None,
        candidate_id: str | None = None,
        last: int | None = None,
    ) -> outputs.LedgerResult:
        from skillratchet.report.ledger_search import history

        with self._open() as workspace:
            return history(workspace, search, event, candidate_id, last)

    @refusing
    def audit(
        self, *, repair: bool = False, expect_head: str | None = None, skill: PathLike | None = None
    ) -> audits.AuditResult:
        """Recompute everything. Damage is a result (`intact` is false), not a refusal.

        The workspace may be a zip. `skill` is a folder that should be the version that passed.
        """
        from skillratchet.api.report_api import audit

        return audit(self.workspace, repair=repair, expect_head=expect_head, skill=skill)

    @refusing
    def report(self, output: PathLike, *, include_text: bool = False) -> audits.ReportResult:
        """Write a `.html` or `.md` report. `include_text` adds the outputs on validation cases."""
        from skillratchet.api.report_api import report

        return report(self.workspace, path_of(output), with_text=include_text)

    def view(
        self, *, port: int = 0, include_text: bool = False, wait: bool = False
    ) -> AbstractContextManager[calls.ViewResult]:
        """Serve the live report at the result's `url`, on loopback, until the `with` block ends."""
        from skillratchet.api.report_api import view

        return view(self.workspace, port=port, include_text=include_text, wait=wait)

    def table(self, name: TableName) -> pandas.DataFrame:
        """The `candidates`, `decisions` or `observations`."""
        from skillratchet.api.report_api import table

        return table(name, self.workspace)

    @property
    def field(self) -> FieldGate:
        from skillratchet.api.release_api import FieldGate

        return FieldGate(self.workspace)

    @property
    def review(self) -> LensReview:
        from skillratchet.api.release_api import LensReview

        return LensReview(self.workspace, self.options.listener)

    @refusing
    def evaluate(
        self,
        version: str = "best",
        *,
        split: Literal["train", "validation"] = "validation",
        candidate_id: str | None = None,
        aa: bool = False,
        no_record: bool = False,
        transfer: PathLike | None = None,
        final_test: bool = False,
        output: PathLike | None = None,
    ) -> nights.EvaluateResult:
        """Run one version, or else one of: a candidate and its parent, the best twice (`aa`), the
        baseline and the best under another agent (`transfer`), or the final test's calls."""
        from skillratchet.api import measure_api

        kinds = [candidate_id, aa, transfer, final_test, version != "best" or split != "validation"]
        if (
            sum(map(bool, kinds)) > 1
            or (final_test and output)
            or split not in ("train", "validation")
        ):
            raise Refusal(
                "usage_error",
                "Give only one of a version or --split, --candidate-id, --aa, --transfer and "
                "--final-test. The last shows no results, so it takes no --output.",
            )
        if no_record and not aa:
            raise Refusal("usage_error", "--no-record goes with --aa.")
        with self._open() as workspace:
            if final_test:
                return measure_api.evaluate_final_test(workspace, self.options)
            return measure_api.evaluate(
                workspace,
                self.options,
                version=version,
                split=split,
                candidate_id=candidate_id,
                aa=aa,
                record=not no_record,
                agent_file=optional_path(transfer),
                output=optional_path(output),
            )

    @refusing
    def diagnose(self, version: str = "best") -> nights.DiagnoseResult:
        """What a version gets right and wrong on the train cases."""
        from skillratchet.api import measure_api

        with self._open() as workspace:
            return measure_api.diagnose(workspace, self.options, version)

    @refusing
    def ablate(
        self, version: str = "best", *, by: PartKind = "heading", stage: bool = False
    ) -> nights.AblateResult:
        """What each part of a version is worth on the train cases. `stage` offers the best, without
        its harmful and idle parts, to the gate."""
        from skillratchet.api.night_api import ablate

        with self._open() as workspace:
            return ablate(workspace, self.options, version, by, stage=stage)

    @refusing
    def show(
        self,
        version: str = "best",
        *,
        failures: bool = False,
        case: str | Iterable[str] | None = None,
        split: Literal["train", "validation"] | None = None,
    ) -> nights.ShowResult:
        """A version's stored trials, with no call. A look at validation cases is recorded first."""
        from skillratchet.report import show

        request = show.ShowRequest(
            version=version,
            failures=failures,
            case_ids=[case] if isinstance(case, str) else list(dict.fromkeys(case or ())),
            split=split,
            path=self.workspace,
            objective_file=self.options.objective_file,
        )
        with unpacked(self.workspace) as root:
            return show.show(Workspace(root), request)

    @refusing
    def disputes(
        self,
        dispute: str | None = None,
        winner: Literal["a", "b", "tie"] | None = None,
        reason: str | None = None,
    ) -> nights.DisputesResult:
        """List the pairs that judges disagreed on, after recording a ruling if one is given."""
        from skillratchet.search.measurements import disputes

        if (dispute is None) != (winner is None):
            raise Refusal("usage_error", "A ruling needs both a dispute's id and --winner.")
        ruling = None
        if dispute and winner:
            ruling = Ruled(dispute=dispute, winner=winner, reason=words(reason))
        with self._open() as workspace:
            return disputes(workspace, ruling)

    @refusing
    def run(
        self,
        objective: PathLike | None = None,
        *,
        proposer: PathLike | None = None,
        candidates: PathLike | None = None,
        proposer_command: str | Sequence[str] | None = None,
        proposer_model: str | None = None,
        proposer_base_url: str | None = None,
    ) -> nights.RunResult:
        """Propose, test, validate and decide until a stop. Creates the workspace if needed."""
        from skillratchet.api.night_api import choose_proposer, run

        source, flags = choose_proposer(
            proposer, optional_path(candidates), proposer_command, proposer_model, proposer_base_url
        )
        path = optional_path(objective) or self.options.objective_file
        notices = self.init(path).warnings if path and self._needs_init(path) else []
        options = replace(self.options, objective_file=path)
        if options.listener:
            for notice in notices:
                options.listener.log(notice.message)
        with self._open() as workspace:
            return run(workspace, source, options, self.skill_root, list(notices), flags)

    def _needs_init(self, objective: Path) -> bool:
        """Whether `run` must create the workspace. If so, the objective needs a suite to run."""
        from skillratchet.cases.suite_builder import load_suite
        from skillratchet.importers.documents import read_objective

        try:
            with self._open() as workspace:
                workspace.refresh()
        except Refusal as refusal:
            if refusal.code != "invalid_workspace":
                raise
            load_suite(read_objective(objective), objective)
            return True
        return False

    @contextmanager
    def _open(self) -> Iterator[Workspace]:
        """A handle for one call. The last call's is used again, as it has fewer lines to read."""
        if workspace := self._idle.pop(self.workspace, None):
            workspace.refresh()
        workspace = workspace or Workspace(self.workspace)
        try:
            yield workspace
        except Refusal as refusal:
            if refusal.code == "already_rejected":
                from skillratchet.report.results import explain_rejection

                explain_rejection(workspace, refusal)
            raise
        self._idle = {workspace.root: workspace}


def _measures(workspace: Workspace, *evidence: PathLike | None) -> bool:
    """With no evidence given, an objective that has an `evaluation` gets its own."""
    if any(path is not None for path in evidence):
        return False
    return workspace.objective.evaluation is not None and workspace.state.verdict is None
