"""`portfolio`: what each of several skills is worth, and who takes whose prompts."""
