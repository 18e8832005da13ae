"""The pool at night: its calls, its pace, and what it shows a proposer."""
