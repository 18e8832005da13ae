"""Acceptance criteria. `task`, `refusals`, `replies`, `outcome` and `trivial` are pure."""
