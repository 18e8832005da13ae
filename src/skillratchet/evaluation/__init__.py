"""Getting results: agents, graders, and the runner that makes and keeps their calls.

Only `evaluator`, `freezing`, `measuring` and `disputes` know of an experiment.
"""
