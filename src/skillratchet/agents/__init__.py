"""Agents, and the processes and sandboxes that they run in. `kinds` lists them."""
