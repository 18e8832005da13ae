"""A run stops when the model changes, and a skill's own choice of model is no such change."""

import os

import pytest

from tests.clients.mock_api import Say
from tests.clients.test_failures import fail
from tests.clients.trials import load, skill
from tests.support import lone_skill

CHEAP = lone_skill("helper", skill("helper", "model: haiku\n"))
DONE = Say("Done.")


@pytest.mark.parametrize("model", [None, "sonnet[1m]", "claude-sonnet-4-5[1m]", "opusplan"])
def test_a_skills_model_is_listed_and_is_not_the_sessions(trials, model):
    chosen = trials.run("claude", load("claude", "helper"), DONE, target=CHEAP, model=model)
    named = trials.run("claude", DONE, prompt="/helper", target=CHEAP, model=model)
    assert named.model == chosen.model
    assert "haiku" not in named.model
    assert "haiku" in named.models[0]


def test_a_fallback_from_a_skills_model_is_a_change(trials):
    def model(request):
        return fail(529, "overloaded_error") if "haiku" in request.body["model"] else DONE

    os.environ["CLAUDE_CODE_MAX_RETRIES"] = "3"
    job = {"prompt": "/helper", "target": CHEAP, "model": "sonnet"}
    usual = trials.run("claude", DONE, **job)
    output = trials.run("claude", model, args=["--fallback-model", "opus"], **job)
    assert (output.error, "opus" in output.model) == (None, True)
    assert output.model != usual.model


def test_the_sessions_model_is_known_with_a_login_too(trials):
    del os.environ["ANTHROPIC_API_KEY"]
    trials.log_in_to_claude()
    named = trials.run("claude", DONE, prompt="/helper", target=CHEAP)
    assert named.model == trials.run("claude", DONE).model
