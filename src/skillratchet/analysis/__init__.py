"""compare, plan and split: answers that need no workspace."""
