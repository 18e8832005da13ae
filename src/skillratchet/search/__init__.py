"""The nightly search: diagnosis, proposers and the loop. A client of the controller."""
