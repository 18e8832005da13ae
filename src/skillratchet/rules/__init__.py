"""Objective and evidence in, decision out. Nothing here reads a file or a clock."""
