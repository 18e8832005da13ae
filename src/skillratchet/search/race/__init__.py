"""Races between whole rewrites, and the strategy that runs them beside the pool."""
