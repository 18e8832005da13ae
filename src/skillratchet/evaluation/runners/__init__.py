"""Test runners as graders: what an agent could silence one with, and what its exit status means."""
