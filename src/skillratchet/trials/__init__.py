"""Running and grading trials, with no experiment. Start at `measure`."""
