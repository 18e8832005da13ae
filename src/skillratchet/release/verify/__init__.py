"""Acceptance criteria: reading a task, gathering evidence on each, and ticking those met."""
