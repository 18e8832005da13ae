import gc
import os
import signal

import pytest
from hypothesis import settings

from tests.cafe import Cafe
from tests.clients.offline import CLIENTS
from tests.clock import DeadlineClock
from tests.confinement import stand_in_if_needed
from tests.nights import World
from tests.plugins import install_example
from tests.support import Lab

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
# The workers already fill the cores, and NumPy's threads would spin while they wait for one.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
# As the program does. Thousands of collected tests make each full collection slow.
gc.set_threshold(100_000)
# A shell's background job ignores Ctrl-C, and so would each program that a test sends it to.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than the cores, since a worker that tests time-outs mostly waits."""
    return (yield) + 1


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that runs a real client or a browser is slow, without having to say so."""
    for item in items:
        kind = item.callspec.params.get("kind") if hasattr(item, "callspec") else None
        is_a_clients = item.path.parent.name == "clients" or kind in CLIENTS
        if is_a_clients or "launch" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True, scope="session")
def _no_waiting_for_the_disk():
    """No test cuts the power, so a real fsync would only cost time. Fault tests still count it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)
        yield


@pytest.fixture(autouse=True, scope="session")
def _a_sandbox_on_any_machine(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        stand_in_if_needed(tmp_path_factory.mktemp("stand-in"), patch)
        yield


@pytest.fixture(autouse=True)
def _no_state_in_the_home_folder(tmp_path_factory, monkeypatch, request):
    folder = tmp_path_factory.getbasetemp() / "state" / str(id(request.node))
    monkeypatch.setenv("XDG_STATE_HOME", str(folder))
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))


@pytest.fixture
def clock(monkeypatch):
    return DeadlineClock(monkeypatch)


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


@pytest.fixture
def started(lab):
    lab.init()
    return lab


@pytest.fixture
def improved(started):
    assert started.attempt()["accepted"]
    return started


@pytest.fixture
def make_world(tmp_path, monkeypatch):
    def make(name="world", **settings):
        monkeypatch.setenv("WORLD", str(tmp_path / name))
        return World(tmp_path / name, **settings)

    return make


@pytest.fixture
def world(make_world):
    return make_world()


@pytest.fixture
def example_plugin(tmp_path, monkeypatch):
    return install_example(monkeypatch, tmp_path / "site")


@pytest.fixture
def cafe(tmp_path, monkeypatch):
    return Cafe(tmp_path, monkeypatch)
