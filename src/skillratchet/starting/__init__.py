"""`start`: from a skill's folder to a workspace that is ready for a night."""
