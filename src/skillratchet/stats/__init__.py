"""Paired tests, intervals and power. Pure functions of numbers."""
