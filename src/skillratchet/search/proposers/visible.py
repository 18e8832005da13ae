"""The part of a skill that a proposer may see, and putting its edit back into the whole."""

from dataclasses import dataclass

from skillratchet.controller.pool.reading import Foundation, Pool
from skillratchet.evaluation.answers import Answers
from skillratchet.skill.credentials import credentials_in
from skillratchet.skill.leaks import leak_findings, without_leaks
from skillratchet.skill.merge import merge
from skillratchet.skill.tree import File, Package
from skillratchet.workspace.handle import Workspace


@dataclass(frozen=True)
class VisibleSkill:
    foundation: Foundation
    whole: dict[str, File]
    shown: dict[str, File]
    """Without the files that hold answers, and with a mark for each line of held-out text."""

    @staticmethod
    def of_the_best(workspace: Workspace) -> "VisibleSkill":
        """With the pool's clear winners, if there are any."""
        foundation, leaks = Pool.of(workspace).foundation(), workspace.leak_index
        best = foundation.package
        whole = best.files()
        shown, _ = Answers(workspace.state.withheld).split(whole)
        private = credentials_in(best)
        shown = {path: file for path, file in shown.items() if path not in private}
        for path, file in shown.items():
            if (text := best.text(path)) and any(leak_findings(path, text, leaks)):
                shown[path] = File(without_leaks(text, leaks).encode(), file.executable)
        return VisibleSkill(foundation, whole, shown)

    def restored(self, edited: Package) -> Package:
        """An edit to a marked line is refused, as a conflict."""
        files = edited.files()
        hidden = {path: file for path, file in self.whole.items() if path not in self.shown}
        marked = [path for path, file in self.shown.items() if file != self.whole[path]]
        sides = (
            Package.of({path: side[path] for path in marked if path in side})
            for side in (self.shown, self.whole, files)
        )
        return Package.of({**hidden, **files, **merge(*sides).files()})
