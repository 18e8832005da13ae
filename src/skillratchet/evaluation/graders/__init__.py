"""Graders: checks computed here, a model judge, and pairwise preference."""
