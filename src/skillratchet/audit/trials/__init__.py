"""A version's trials, read back from a workspace for `show`. None is of a sealed test case."""
