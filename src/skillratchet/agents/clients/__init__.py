"""Coding clients, one folder for each."""
