"""The model proposer, which is shown the skill and a diagnosis, and answers with edits."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from skillratchet.agents.interface import AgentOutput
from skillratchet.agents.kinds import AGENTS
from skillratchet.agents.named import NamedAgent
from skillratchet.agents.sandbox.hiding import Hiding
from skillratchet.base.errors import Refusal
from skillratchet.base.model import parse
from skillratchet.base.model_output import object_in
from skillratchet.base.phrases import clip
from skillratchet.contracts.evaluation import Agent, EndpointAgent
from skillratchet.contracts.objective import Objective
from skillratchet.search.evaluator import Evaluator
from skillratchet.search.proposers import edit_operations, proposer
from skillratchet.search.proposers.context import proposer_context
from skillratchet.search.proposers.edit_operations import VisibleSkill
from skillratchet.search.proposers.model_prompt import LONGEST, SHORTEST, prompt_for
from skillratchet.search.proposers.proposer import InvalidProposal, Offer, Proposer
from skillratchet.skill.tree import ENTRY_POINT, Package, is_allowed
from skillratchet.trials.call import Call, fingerprint_of
from skillratchet.trials.jobs import Job

_SOURCE = "model"
_TIMEOUT_S = 900
_TOO_LONG = "context_length_exceeded"
_PRICES = {name for name in EndpointAgent.model_fields if name.endswith("_price")}


@dataclass
class ModelProposer(Proposer):
    agent: Agent
    folder: Path | None = None
    """Where its own files are, if it was named by a file. By default, beside the objective."""
    _limit: int = field(default=LONGEST, init=False)
    """Falls whenever the provider says that a prompt is too long."""

    @staticmethod
    def at_an_endpoint(
        model: str | None, base_url: str | None, objective: Objective
    ) -> "ModelProposer":
        """By default, the agent's endpoint and key. The agent's own model has its prices too."""
        agent = objective.evaluation.agent if objective.evaluation else None
        settings: dict[str, Any] = {"kind": "openai", "model": model, "base_url": base_url}
        if isinstance(agent, EndpointAgent):
            if base_url is None:
                settings |= agent.model_dump(include={"base_url", "api_key_env"})
            if model == agent.model and _address(settings["base_url"]) == _address(agent.base_url):
                settings |= agent.model_dump(include=_PRICES)
        return ModelProposer(parse(EndpointAgent, settings, "The proposer", "usage_error"))

    @staticmethod
    def named(agent: NamedAgent, base_url: str | None, objective: Objective) -> Proposer:
        """`openai:MODEL` goes where `at_an_endpoint` sends it. Any other runs as it is written."""
        settings = agent.settings
        if isinstance(settings, EndpointAgent) and settings.model_fields_set == {"kind", "model"}:
            settings = ModelProposer.at_an_endpoint(settings.model, base_url, objective).agent
        elif base_url:
            raise Refusal("usage_error", "--proposer-base-url goes with openai:MODEL.")
        replace(agent, settings=settings).require_installed()
        return ModelProposer(settings, agent.folder)

    def reports_cost(self) -> bool:
        return AGENTS.create(self.agent).reports_cost()

    def check_hiding(self, hiding: Hiding) -> None:
        AGENTS.create(self.agent).check_hiding(hiding, self.folder or Path())

    def propose(self, evaluator: Evaluator) -> Offer:
        skill = VisibleSkill.of_the_best(evaluator.workspace)
        shown = Package.of(skill.shown)
        reply = self._ask(evaluator, shown)
        if reply.error or reply.timed_out or _was_too_long(reply):
            cause = reply.error or reply.refused or "it ran out of time"
            return proposer.no_answer(evaluator, _SOURCE, cause)
        answer: dict[str, Any] = {}
        try:
            answer = _answer_in(reply)
            if edit_operations.has_several(answer):
                return edit_operations.several_in(answer, skill, evaluator, _SOURCE)
            done = proposer.done_in(answer)
            return done or edit_operations.edit_in(answer, skill, evaluator, _SOURCE)
        except Refusal as refusal:
            return InvalidProposal.of(answer, _SOURCE, refusal)

    def _ask(self, evaluator: Evaluator, skill: Package) -> AgentOutput:
        """Asks, shortening a prompt that is too long. All go under one key, for a resumed run."""
        context, turn = proposer_context(evaluator), len(evaluator.workspace.state.sources)
        files = {
            path: text
            for path in skill.entries
            if path == ENTRY_POINT or is_allowed(path, context["allowed_paths"])
            if (text := skill.text(path)) is not None
        }
        # Prices change no reply, and release 0.1.0 keyed its proposers' calls without them.
        unpriced = self.agent.model_copy(update=dict.fromkeys(_PRICES))
        key = proposer.call_key(evaluator, fingerprint_of(unpriced))
        while True:
            text = prompt_for(context, files, turn, self._limit)
            reply = evaluator.runner.ask(Call(key, self._job(evaluator, text)))
            if not _was_too_long(reply) or self._limit == SHORTEST:
                return reply
            evaluator.runner.cache.take_back(key, "the prompt was too long")
            self._limit = max(SHORTEST, len(text) * 2 // 3)
            evaluator.log(
                f"The proposer's prompt was too long, so it is cut to {self._limit:,} characters."
            )

    def _job(self, evaluator: Evaluator, text: str) -> Job:
        """The call's job. Writing edits can take far longer than one trial may."""
        suite = evaluator.suite
        job = replace(suite.job(self.agent, {"input": text}), hiding=suite.hiding)
        if self.folder is None:
            return job
        timeout_s = max(job.timeout_s, _TIMEOUT_S)
        return replace(job, base=self.folder, scripts=None, timeout_s=timeout_s)


def _address(base_url: str | None) -> str:
    return (base_url or os.environ.get("OPENAI_BASE_URL", "")).rstrip("/")


def _was_too_long(reply: AgentOutput) -> bool:
    return _TOO_LONG in f"{reply.refused} {reply.error}"


def _answer_in(reply: AgentOutput) -> dict[str, Any]:
    if reply.refused is not None:
        raise proposer.malformed(f"The provider turned the request down ({clip(reply.refused)})")
    if reply.truncated:
        raise proposer.malformed("A limit on tokens cut the reply off. Answer more briefly")
    if len(reply.text) > proposer.LONGEST_ANSWER:
        raise proposer.malformed(f"The reply is over {proposer.LONGEST_ANSWER:,} characters")
    return object_in(reply.text)
