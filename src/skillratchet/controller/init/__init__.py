"""Starting an experiment: its cases, its baseline, and what it inherits from a predecessor."""
