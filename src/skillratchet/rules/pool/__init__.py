"""The pool: which mixes to run, what each edit is worth, and which edits make the draft."""
