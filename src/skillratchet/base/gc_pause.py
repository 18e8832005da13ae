"""A pause of the cyclic garbage collector, for calls that read a whole workspace."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def gc_paused() -> Iterator[None]:
    """Also a decorator. Where pauses overlap, the one that began first ends them all.

    Stored results become millions of small objects with no cycles among them, and the collector
    would spend half of such a call scanning them over and over.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
