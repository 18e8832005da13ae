"""The next step for each kind of release evidence that the best version lacks."""

from collections.abc import Iterator

from skillratchet.contracts.events import Assured, TransferRecorded
from skillratchet.contracts.outputs import NextStep
from skillratchet.controller.requirements import shortfall, standings
from skillratchet.controller.steps.places import Places
from skillratchet.formats.shell import command

_BEFORE = "Before the final test, the objective requires"


def missing_evidence(places: Places) -> Iterator[NextStep]:
    state = places.workspace.state
    steps = {"field": _field, "verify": _verify, "review": _review, "transfer": _transfer}
    for kind in dict.fromkeys(state.objective.requires):
        if shortfall(state, kind):
            yield steps[kind](places)


def _field(places: Places) -> NextStep:
    state = places.workspace.state
    latest = {
        e.standing.subject: e.standing for e in state.noted(Assured) if e.requirement == "field"
    }
    unmet = [each for each in latest.values() if each.exposed]
    unmet += [each for each in standings(state, "field", state.best) if not each.met]
    if unmet:
        return NextStep(
            purpose=f"{_BEFORE} a field trial that passed. Its record says what is still due.",
            commands=[command("field", "record", *places.flag, "--trial", unmet[0].subject)],
        )
    return NextStep(
        purpose=f"{_BEFORE} a field trial. Write its contract in `contract.yaml`, and freeze it.",
        commands=[command("field", "freeze", "contract.yaml", *places.flag)],
    )


def _verify(places: Places) -> NextStep:
    copy = places.new("best")
    return NextStep(
        purpose=f"{_BEFORE} that the best version meets your acceptance criteria. List them in "
        "`task.md`, and describe the agent that checks them in `verifier.yaml`.",
        commands=[
            command("checkout", "best", *places.flag, "--output", copy),
            command("verify", "task.md", "--root", copy, "--agent", "verifier.yaml", *places.flag),
        ],
    )


def _review(places: Places) -> NextStep:
    state = places.workspace.state
    if standings(state, "review", state.best):
        return NextStep(
            purpose=f"{_BEFORE} a review with nothing left open. See what is still due.",
            commands=[command("review", "status", *places.flag)],
        )
    return NextStep(
        purpose=f"{_BEFORE} a review of the best version. Write its brief in `brief.yaml`, and "
        "freeze it.",
        commands=[command("review", "freeze", "brief.yaml", *places.flag)],
    )


def _transfer(places: Places) -> NextStep:
    state = places.workspace.state
    runs = [run for run in state.noted(TransferRecorded) if run.version == state.best]
    if any(run.outcome == "harm" for run in runs):
        return NextStep(
            purpose=f"{_BEFORE} that the best version works under another agent. It did harm "
            "there, so it must be replaced: look for the cause among its changes.",
            commands=[command("diff", *places.flag)],
        )
    if not state.objective.evaluation:
        return NextStep(
            purpose=f"{_BEFORE} a run under another agent, which takes an `evaluation`. Add one "
            "to a copy of the objective, `new-objective.yaml`, and carry on with that.",
            commands=[
                command(
                    *("init", "--from", places.path, "--workspace", places.successor),
                    *("--objective", "new-objective.yaml"),
                )
            ],
        )
    return NextStep(
        purpose=f"{_BEFORE} that the best version works under another agent. Describe one in "
        "`other-agent.yaml`, and run it.",
        commands=[command("evaluate", *places.flag, "--transfer", "other-agent.yaml")],
    )
