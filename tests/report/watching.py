"""A night that makes only the calls that a test allows, and a client for `view`."""

import http.client
import subprocess
import time
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import urlsplit

from skillratchet.report.live.publisher import read_pulse
from tests.pools import command_line, offer_topics, pool_world
from tests.support import write

PATIENCE_S = 120
"""Only a test that fails waits this long."""
MARKUP = '<img src=x onerror="document.title=1"></script><!-- live -->'
_GATE = """
ungated, made = answer, []

def answer(request):
    gate = Path(os.environ["WORLD"], "gate")
    while gate.exists() and len(made) >= int(gate.read_text()):
        time.sleep(0.02)
    made.append(1)
    return ungated(request)
"""


def until(find):
    """What `find` gives, once that is true."""
    deadline = time.monotonic() + PATIENCE_S
    while not (found := find()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return found


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str


def ask(url, path="/", method="GET", host=None):
    """`path` follows the URL's own. It and `host` go as they are. An empty `host` sends none."""
    address, path = urlsplit(url).netloc, urlsplit(url).path.removesuffix("/") + path
    connection = http.client.HTTPConnection(address, timeout=PATIENCE_S)
    connection.putrequest(method, path, skip_host=True)
    if host != "":
        connection.putheader("Host", host or address)
    connection.endheaders()
    with connection.getresponse() as response:
        answer = Answer(response.status, response.headers, response.read().decode())
    connection.close()
    return answer


def page_with(url, words, path="/"):
    return until(lambda: words in (text := ask(url, path).text) and text)


def gated_world(make_world, **settings):
    """A pool of six edits that help, and one that harms and has markup for a hypothesis."""
    world = pool_world(make_world, **settings)
    write(world.root / "agent.py", (world.root / "agent.py").read_text() + _GATE)
    world.set(reply={"cost": 0.01})
    offer_topics(world, *range(2, 8))
    world.offer("harm", "Now forget topic0 and forget topic1.")
    write(world.root / "ideas/harm.txt", MARKUP)
    return world


class Night:
    def __init__(self, world, process):
        self.world, self.process = world, process

    def run_to(self, calls):
        allow(self.world, calls)
        until(lambda: self._calls() == calls or self.process.poll() is not None)
        assert self.process.poll() is None, self.process.communicate()

    def _calls(self):
        return (pulse := read_pulse(self.world.workspace)) and pulse.reading.calls

    def finish(self):
        allow(self.world, 10**9)
        out, err = self.process.communicate(timeout=PATIENCE_S)
        assert self.process.returncode == 0, out + err


def allow(world, calls):
    write(world.root / "gate.next", str(calls)).replace(world.root / "gate")


@contextmanager
def night_in(world, *flags):
    """A real `run`, in a process of its own, held before its first call."""
    allow(world, 0)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(list(map(str, command_line(world, *flags))), text=True, **pipes) as child:
        try:
            yield Night(world, child)
        finally:
            allow(world, 10**9)
            child.kill()
