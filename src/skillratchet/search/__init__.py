"""The nightly search: the loop, its strategies and their proposers. A client of the controller."""
