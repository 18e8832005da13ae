"""A library call leaves the caller's garbage collector as it found it."""

import gc

import pytest

from skillratchet import Refusal, table
from skillratchet.base.gc_pause import gc_paused


def test_the_collector_runs_again_after_a_refusal(tmp_path):
    with pytest.raises(Refusal):
        table("decisions", tmp_path / "absent")
    assert gc.isenabled()


def test_an_inner_pause_does_not_end_an_outer_one():
    with gc_paused():
        with gc_paused():
            pass
        assert not gc.isenabled()
    assert gc.isenabled()
