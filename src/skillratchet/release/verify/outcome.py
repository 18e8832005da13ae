"""Each criterion's verdict from what was found about it, and where a task stands."""

from dataclasses import dataclass, field
from typing import ClassVar

from skillratchet.base.model import Model
from skillratchet.base.phrases import count, join_truncated
from skillratchet.contracts import events
from skillratchet.contracts.events import Standing, Version
from skillratchet.gate.versions import Rules
from skillratchet.release.verify.verify_contracts import (
    CriterionResult,
    Inquiry,
    Verdict,
    Verifying,
)


@dataclass
class Tasks:
    """The latest verdict on each criterion, for each version. A tick in the file proves nothing."""

    steps: ClassVar[dict[type[events.Assured], type[Model]]] = {events.CriteriaVerified: Verifying}
    results: dict[tuple[str, Version], dict[str, CriterionResult]] = field(default_factory=dict)
    runs: list[tuple[Version, Verifying]] = field(default_factory=list)
    met: bool = False
    """By the latest run's task."""

    def confirmed(self, task: str, version: Version) -> set[str]:
        return {key for key, r in self.results.get((task, version), {}).items() if r.confirmed}

    def apply(self, rules: Rules, step: Model, version: Version, subject: str) -> Standing:
        assert isinstance(step, Verifying)
        known = self.results.setdefault((step.task, version), {})
        known |= {key: outcome(inquiry) for key, inquiry in step.inquiries.items()}
        self.runs.append((version, step))
        verdicts = {known[key].verdict if key in known else "UNCLEAR" for key in step.criteria}
        confirmed = self.confirmed(step.task, version).intersection(step.criteria)
        self.met = bool(confirmed) and len(confirmed) == len(step.criteria)
        worst = "unclear" if "UNCLEAR" in verdicts else "unconfirmed"
        if "FAIL" in verdicts:
            worst = "failed"
        return Standing(
            version=version,
            subject=step.task,
            name=step.task,
            outcome="passed" if self.met else worst,
            met=self.met,
            message=(
                f"{step.task}: {len(confirmed)} of {len(step.criteria)} criteria are confirmed."
            ),
        )


def outcome(inquiry: Inquiry) -> CriterionResult:
    verdict, evidence, cause = _before_the_refuter(inquiry)
    refuter = inquiry.refuter
    if verdict == "PASS" and refuter is None:
        evidence += " No refuter looked, so this ticks nothing."
    elif verdict == "PASS" and refuter and refuter.error:
        verdict, cause = "UNCLEAR", "no_refutation"
        evidence = f"It seems to pass, but the refuter gave no answer: {refuter.error}."
    elif (
        verdict == "PASS" and refuter and (survivors := [c for c in refuter.citations if c.stands])
    ):
        places = (
            f"{c.path}{f':{c.line}' if c.line else ''} {c.why or c.quote}".strip()
            for c in survivors
        )
        verdict, evidence = "FAIL", f"Refuted at {join_truncated(places)}"
        cause = "enumeration_undercovers" if inquiry.enumeration else "refuted"
    elif verdict == "PASS" and refuter and refuter.citations:
        dismissed = join_truncated(f"{c.path} ({c.note})" for c in refuter.citations)
        evidence += f" The refuter's citations did not stand: {dismissed}."
    return CriterionResult(
        **dict(inquiry),
        verdict=verdict,
        evidence=evidence,
        root_cause=cause,
        confirmed=verdict == "PASS" and refuter is not None,
    )


def needs_refuter(inquiry: Inquiry) -> bool:
    """Every claimed pass needs a refuter. So do violations, where its view is only recorded."""
    verdict, _, cause = _before_the_refuter(inquiry)
    return verdict == "PASS" or cause == "violations"


def _before_the_refuter(inquiry: Inquiry) -> tuple[Verdict, str, str | None]:
    listed, opinion = inquiry.enumeration, inquiry.verifier
    if listed and listed.status == "error":
        return "UNCLEAR", f"The enumeration gave no answer: {listed.error}.", "enumeration_error"
    if listed and listed.status == "violations":
        found = "; ".join(listed.violations[:10]) + ("; ..." if listed.count > 10 else "")
        return "FAIL", f"{count(listed.count, 'violation')}: {found}", "violations"
    if listed:
        return "PASS", "The enumeration found no violation.", None
    if opinion is None:
        return "UNCLEAR", "It has no `enumerate:` command, and no agent was given.", "no_agent"
    return opinion.verdict, opinion.evidence, None if opinion.verdict == "PASS" else "verifier"
