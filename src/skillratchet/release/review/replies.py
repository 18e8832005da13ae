"""Reading a reviewer's reply. One that is asked for again never loses a blocker by that."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from skillratchet.contracts.canonical import well_formed
from skillratchet.contracts.errors import Refusal, join_truncated
from skillratchet.contracts.model import parse
from skillratchet.contracts.review import Analysis, Finding, Upheld
from skillratchet.evaluation.redaction import scrubbed
from skillratchet.formats.model_output import object_in
from skillratchet.release.salvage import objects_in


def cleaned(value: Any) -> Any:
    """Without secrets, or keys and entries that were left blank."""
    if isinstance(value, dict):
        parts = {key: cleaned(part) for key, part in value.items()}
        return {key: part for key, part in parts.items() if part not in (None, "")}
    if isinstance(value, list):
        return [part for part in map(cleaned, value) if part != {}]
    return scrubbed(well_formed(value)).strip() if isinstance(value, str) else value


@dataclass
class Tries:
    """One reviewer's replies to one request. `labels` are the packet's designs."""

    labels: list[str]
    blockers: list[Finding] = field(default_factory=list)
    """The whole ones, wherever in any reply they stood."""
    has_named_a_blocker: bool = False

    def read(self, text: str) -> Analysis:
        """Raises ValueError for a reply that cannot be used."""
        for point in objects_in(text):
            if str(point.get("severity")).strip().lower() == "blocker":
                self.has_named_a_blocker = True
                self._keep({**_known_keys(cleaned(point), Finding), "severity": "blocker"})
        analysis = _analysis(object_in(text), self.labels)
        lost = [blocker for blocker in self.blockers if blocker not in analysis.findings]
        findings = [*analysis.findings, *lost]
        if self.has_named_a_blocker and all(f.severity != "blocker" for f in findings):
            raise ValueError("named a blocker, but never gave it as a whole finding")
        return Analysis(findings=findings, upheld=analysis.upheld)

    def _keep(self, point: dict[str, Any]) -> None:
        with suppress(Refusal):
            blocker = parse(Finding, point, "A blocker", "invalid_review")
            if blocker.design in (None, *self.labels) and blocker not in self.blockers:
                self.blockers.append(blocker)


def _known_keys(point: dict[str, Any], model: type[Upheld]) -> dict[str, Any]:
    return {key: value for key, value in point.items() if key in model.model_fields}


def _analysis(reply: dict[str, Any], labels: list[str]) -> Analysis:
    """A model's own extra keys are dropped. An incomplete finding spoils the whole reply."""
    parts = {}
    for key, model in (("findings", Finding), ("upheld", Upheld)):
        if isinstance(listed := cleaned(reply.get(key)), list):
            parts[key] = [_known_keys(p, model) if isinstance(p, dict) else p for p in listed]
        elif listed:
            raise ValueError(f"has `{key}` that is not a list")
    try:
        analysis = parse(Analysis, parts or None, "is not a review", "invalid_review")
    except Refusal as refusal:
        raise ValueError(refusal.message.rstrip(".")) from None
    if strays := {finding.design for finding in analysis.findings} - {None, *labels}:
        raise ValueError(f"names the design {join_truncated(strays)}, which is not in the packet")
    return analysis
