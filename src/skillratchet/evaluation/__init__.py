"""Getting results: agents, graders, and the scheduling of their calls."""
