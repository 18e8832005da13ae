"""`check`: whether a change made a skill's own cases better or worse, with no experiment."""
