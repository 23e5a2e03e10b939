"""The data check: what a party notices in its own columns, and what comparing the parties adds.

Both sides load these files, so they import no reader. docs/data-check.md gives the rules.
"""
