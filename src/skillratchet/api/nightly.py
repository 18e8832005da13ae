"""The commands that make calls, as methods."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from skillratchet.api.arguments import PathLike, optional_path, refusing, words
from skillratchet.api.experiment import Controller
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.events import Ruled

if TYPE_CHECKING:
    from skillratchet.api.release import FieldGate, LensReview
    from skillratchet.contracts import nights


class Experiment(Controller):
    """A workspace. Each method is the command of the same name, and raises `Refusal` to refuse.

    The object holds no state, so several can share a workspace. `skill_root` is the live skill:
    `init` takes it as the baseline, and later calls warn if it was edited by hand. `options` says
    how to make calls, where the objective has an `evaluation`.
    """

    @property
    def field(self) -> FieldGate:
        from skillratchet.api.release import FieldGate

        return FieldGate(self.workspace)

    @property
    def review(self) -> LensReview:
        from skillratchet.api.release import LensReview

        return LensReview(self.workspace)

    @refusing
    def evaluate(
        self,
        version: str = "best",
        *,
        split: Literal["train", "validation"] = "validation",
        candidate_id: str | None = None,
        aa: bool = False,
        transfer: PathLike | None = None,
        final_test: bool = False,
        output: PathLike | None = None,
    ) -> nights.EvaluateResult:
        """Run one version, or else one of: a candidate and its parent, the best twice (`aa`), the
        baseline and the best under another agent (`transfer`), or the final test's calls."""
        from skillratchet.api import measuring
        from skillratchet.experiment.finalizing import Options as Custody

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
        if final_test:
            return measuring.evaluate_final_test(self.workspace, self.options, Custody())
        return measuring.evaluate(
            self.workspace,
            self.options,
            version=version,
            split=split,
            candidate_id=candidate_id,
            aa=aa,
            agent_file=optional_path(transfer),
            output=optional_path(output),
        )

    @refusing
    def diagnose(self, version: str = "best") -> nights.DiagnoseResult:
        """What a version gets right and wrong on the train cases."""
        from skillratchet.api import measuring

        return measuring.diagnose(self.workspace, self.options, version)

    @refusing
    def disputes(
        self,
        dispute: str | None = None,
        winner: Literal["a", "b", "tie"] | None = None,
        reason: str | None = None,
    ) -> nights.DisputesResult:
        """List the pairs that judges disagreed on, after recording a ruling if one is given."""
        from skillratchet.harness.disputes import disputes

        if (dispute is None) != (winner is None):
            raise Refusal("usage_error", "A ruling needs both a dispute's id and --winner.")
        ruling = (
            Ruled(dispute=dispute, winner=winner, reason=words(reason))
            if dispute and winner
            else None
        )
        return disputes(self.workspace, ruling)

    @refusing
    def run(
        self,
        objective: PathLike | None = None,
        *,
        candidates: PathLike | None = None,
        proposer_command: str | Sequence[str] | None = None,
        proposer_model: str | None = None,
        proposer_base_url: str | None = None,
    ) -> nights.RunResult:
        """Propose, screen, validate and decide until a stop. Creates the workspace if needed."""
        from skillratchet.api import running

        proposer = running.proposer_for(
            optional_path(candidates), proposer_command, proposer_model, proposer_base_url
        )
        path = optional_path(objective) or self.options.objective_file
        notices = self.init(path).warnings if path and self._is_new(path) else []
        options = replace(self.options, objective_file=path)
        if notices and options.listener:
            for notice in notices:
                options.listener.log(notice.message)
        return running.run(self.workspace, proposer, options, self.skill_root, list(notices))

    def _is_new(self, objective: Path) -> bool:
        from skillratchet.harness.setup import load_setup
        from skillratchet.importers.documents import read_objective
        from skillratchet.store.workspace import Workspace

        try:
            Workspace(self.workspace).read_ledger()
        except Refusal as refusal:
            if refusal.code != "invalid_workspace":
                raise
            load_setup(read_objective(objective), objective)
            return True
        return False
