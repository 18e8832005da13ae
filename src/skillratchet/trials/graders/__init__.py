"""Graders, one class for each kind. `kinds_of_grader` lists them."""
