"""The frozen rule for which of a skill's or a trial's files are text.

Audits replay edit sizes and package checks through it, and call keys hold text that it gave. So it
must not change, and it uses no library's guess. Input files go through `base.text.decode` instead.
"""
