"""Coding clients, one folder for each. `contracts.clients` lists them."""
