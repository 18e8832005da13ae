"""Readers of case files, one for each format.

To add a format, subclass `reader.CaseReader` in a new module, and add it to `READERS` in
`case_files`.
"""
