"""An experiment's calls: the night, its strategies and proposers, the pool and `ablate`."""
