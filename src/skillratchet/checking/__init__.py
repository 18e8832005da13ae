"""`check`: whether a change made a skill's own cases better or worse, with no experiment.

`design`, `sampling`, `estimates`, `claims` and `sentences` are pure. Nothing here promotes an edit.
"""
