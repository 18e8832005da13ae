"""`verify` keeps each opinion until it has finished, and only for the tree that it was of."""

import pytest

from skillratchet import Refusal
from skillratchet.release.verify.inquiry import Inquirer
from tests.release.test_verify import Tree
from tests.support import write

TASK = "- [ ] No old client\n- [ ] A new client\n"


@pytest.mark.parametrize(("is_edited", "asked_again"), [(False, 0), (True, 2)])
def test_an_outage_loses_no_opinion(tmp_path, monkeypatch, is_edited, asked_again):
    def outage(*_):
        raise Refusal("agent_unavailable", "The provider is down.")

    work = Tree(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(Inquirer, "_seek_refutation", outage)
        work.verify(TASK, status=4)
    assert len(work.asked("verifier")) == 2
    if is_edited:
        write(work.root / "src/a.py", "new_client()\n")
    assert work.verify(TASK)["passed"]
    assert (len(work.asked("verifier")), len(work.asked("refuter"))) == (asked_again, 2)
    work.verify(TASK)
    assert len(work.asked("verifier")) == 2
