"""Confining programs: `Hiding` keeps the answers from them, and `Sandbox` nearly everything."""
