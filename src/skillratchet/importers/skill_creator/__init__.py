"""skill-creator: its iteration folders and `benchmark.json`, as models really write them."""
