"""Recomputes everything that a workspace claims, from the workspace alone."""
