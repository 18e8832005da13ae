"""The whole of `cases add`: find conversations, ask, draft their cases, save them, and try them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from skillratchet.agents.clients.history import conversations_at
from skillratchet.agents.interface import AgentOutput
from skillratchet.agents.named import NamedAgent
from skillratchet.base.arguments import require_a_yes
from skillratchet.base.canonical import canonical, well_formed
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import clip, count, one_of
from skillratchet.cases.from_history.case_store import CaseStore
from skillratchet.cases.from_history.excerpt import Excerpt
from skillratchet.cases.from_history.leads import Lead, lead_in
from skillratchet.cases.grow.growing import POLICY, TIMEOUT_S, read_only
from skillratchet.cases.grow.grown_file import nearest_folder
from skillratchet.cases.grow.harder import Trier
from skillratchet.cases.grow.seeds import Dropped
from skillratchet.contracts.calls import Options
from skillratchet.contracts.cases import Case
from skillratchet.contracts.clients import clients
from skillratchet.contracts.suites import SkippedConversation
from skillratchet.skill.credentials import remember_secrets_near
from skillratchet.skill.folder import read_skill
from skillratchet.skill.redaction import scrubbed, secrets_typed_in
from skillratchet.skill.secret_values import remember
from skillratchet.skill.target import description_in, entry_points, skills_of
from skillratchet.trials.attachments import installed_name
from skillratchet.trials.budget import Budget, OutOfBudgetError, caps_of
from skillratchet.trials.call import Call, CallKey, fingerprint_of
from skillratchet.trials.call_cache import kept_calls
from skillratchet.trials.jobs import Job
from skillratchet.trials.runner import Runner, open_runner
from skillratchet.trials.scheduler import Routine, make

MOST_CONVERSATIONS = 10
_SKILL_CHARACTERS, _MOST_SKIPS = 12_000, 200


@dataclass(frozen=True, kw_only=True)
class AddRequest:
    skill: Path
    history: Path
    writer: NamedAgent
    note: str
    output: Path | None
    is_frozen: bool
    """Whether an unfinished experiment has frozen the skill's own cases."""
    trier: Trier | None
    confirm: Callable[[str], bool] | None
    timeout_s: float | None


@dataclass
class Added:
    store: CaseStore
    budget: Budget
    read: int = 0
    """How many conversations there were."""
    cases: list[tuple[Case, str]] = field(default_factory=list)
    """Each with the place of its conversation."""
    failures: dict[str, str] = field(default_factory=dict)
    """For each case that was run: why it failed, or "" for a pass."""
    skipped: list[SkippedConversation] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)

    def skip(self, place: str, why: str) -> None:
        if len(self.skipped) < _MOST_SKIPS:
            self.skipped.append(SkippedConversation(source=well_formed(place), reason=why))


def add_cases(request: AddRequest, options: Options) -> Added:
    """Nothing leaves the machine until the user has seen it and agreed."""
    package, writer = read_skill(request.skill), read_only(request.writer, "--writer")
    name, files = installed_name(package, request.skill.resolve().name), package.files()
    pages = [files[path].content for path in entry_points(files)]
    store = CaseStore.of(request.skill, name, request.output, is_frozen=request.is_frozen)
    added = Added(store, Budget(caps_of(options)))
    leads = _leads(
        request, {*skills_of(package)} or {name}, " ".join(map(description_in, pages)), added
    )
    remember(secrets_typed_in(request.note))
    remember_secrets_near(
        Path(lead.conversation.folder) for lead in leads if lead.conversation.folder
    )
    if not (excerpts := list(map(Excerpt.of, leads))):
        return added
    _ask(request, excerpts)

    text = scrubbed("\n\n".join(page.decode(errors="replace") for page in pages))
    skill = f"<skill>\n{clip(text, _SKILL_CHARACTERS)}\n</skill>"
    prompts = [excerpt.prompt(skill, request.note) for excerpt in excerpts]
    with (
        kept_calls("cases add", canonical(prompts), nearest_folder(store.path)) as calls,
        open_runner(options, POLICY, calls, added.budget) as runner,
    ):
        replies = _replies(prompts, writer, runner, request.timeout_s or TIMEOUT_S)
        for excerpt, reply in zip(excerpts, replies, strict=True):
            try:
                added.cases.append((excerpt.case_from(reply), excerpt.lead.conversation.place))
            except Dropped as dropped:
                added.skip(
                    excerpt.lead.conversation.place, f"No case came of it: {dropped.detail}."
                )
        if cases := [case for case, _ in added.cases]:
            store.add(cases)
            added.notices += _why_apart(request, store)
            added.notices += _try(cases, request.trier, runner, added)
    return added


def _leads(request: AddRequest, names: set[str], description: str, added: Added) -> list[Lead]:
    """The likeliest few. Only those are held, however large the history is."""
    history, known = request.history, added.store.known_ids()
    if not history.exists():
        raise Refusal("file_not_found", f"--from {history} does not exist.")
    best, only, more = dict[str, Lead](), None, 0
    for saved in conversations_at(history):
        if isinstance(saved, Refusal):
            added.skip(str(saved.details["path"]), saved.message)
            continue
        added.read, only = added.read + 1, saved
        if lead := lead_in(saved, names, description):
            rival = best.get(lead.case_id, lead)
            best[lead.case_id] = max(lead, rival, key=lambda each: len(each.conversation.steps))
            if lead.case_id in known:
                added.skip(saved.place, f"It is case {best.pop(lead.case_id).case_id} already.")
        if len(best) > MOST_CONVERSATIONS:
            more += bool(best.pop(min(best, key=lambda key: best[key].weight)))
    if only is None:
        cause = added.skipped[0].reason if added.skipped and history.is_file() else ""
        titles = one_of(spec.title for spec in clients().values() if spec.history)
        message = f"{history} holds no conversation that {titles} saved. {cause}"
        raise Refusal("invalid_cases", message.strip())
    if added.read == 1 and history.is_file() and not (best or added.skipped):
        lead = Lead(only, "named", only.requests[0][0])
        if lead.case_id not in known:
            return [lead]
        added.skip(only.place, f"It is case {lead.case_id} already.")
    if more:
        message = (
            f"Only the {MOST_CONVERSATIONS} likeliest conversations are taken, and {more:,} more "
            "may hold a case. Name a folder with fewer to reach those."
        )
        added.notices.append(Notice(code="more_conversations", message=message))
    return sorted(best.values(), key=lambda lead: -lead.weight)


def _why_apart(request: AddRequest, store: CaseStore) -> Iterator[Notice]:
    if not (request.output or store.is_its_own):
        why = "an unfinished experiment has frozen" if request.is_frozen else "we cannot add to"
        message = f"{store.path} has the new cases, because {why} the skill's own."
        yield Notice(code="cases_kept_apart", message=message)


def _ask(request: AddRequest, excerpts: Sequence[Excerpt]) -> None:
    shown = [f"From {each.lead.conversation.place}:\n{each.text}" for each in excerpts]
    trial = ", and then run each new case once" if request.trier else ""
    plan = (
        f"`cases add` will send {request.writer.name} the skill and that text of "
        f"{count(len(excerpts), 'conversation')}, with the secrets that it found removed{trial}."
    )
    require_a_yes("\n\n".join([*shown, plan]), len(excerpts), request.confirm)


def _replies(prompts: list[str], writer: NamedAgent, runner: Runner, timeout_s: float) -> list[str]:
    def reply(prompt: str) -> Routine[AgentOutput]:
        agent, request = writer.settings, {"input": prompt}
        key = CallKey(
            role="proposer", purpose="add", agent_fingerprint=fingerprint_of(agent), slot=(request,)
        )
        job = Job(agent=agent, request=request, timeout_s=timeout_s, base=writer.folder)
        return (runner.cache.get(key) or (yield from make(Call(key, job)))).output

    again = "Then run the same command again, which pays for no reply twice."
    try:
        outputs = runner.run(map(reply, prompts))
    except OutOfBudgetError as spent:
        raise spent.cap.refusal(
            "was reached before every case was drafted.", f"Raise it. {again}"
        ) from None
    if error := next((output.error for output in outputs if output.error), None):
        raise Refusal(
            "agent_unavailable", f"The writer failed ({clip(error, 300)}).", f"Mend that. {again}"
        )
    return [output.text for output in outputs]


def _try(cases: list[Case], trier: Trier | None, runner: Runner, added: Added) -> Iterator[Notice]:
    """The cases are saved by now, so a failure to run them is only a warning."""
    cause = "no --agent is named, and the writer is a program that may know only how to write"
    try:
        if trier:
            added.failures = trier(cases, added.store.path, runner)
            return
    except OutOfBudgetError as spent:
        cause = f"{spent.cap.flag} was reached"
    except Refusal as refusal:
        cause = f"of this: {refusal.cause.rstrip('.')}"
    yield Notice(code="cases_not_tried", message=f"The new cases were not run, because {cause}.")
