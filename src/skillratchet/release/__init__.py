"""Release evidence beyond scores. Agents supply evidence, and this code computes verdicts."""
