"""Skill folders: reading, fingerprints, diffs, path rules and package checks."""
