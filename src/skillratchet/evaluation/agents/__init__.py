"""Agents, one module for each kind. `interface` says what they all do."""
