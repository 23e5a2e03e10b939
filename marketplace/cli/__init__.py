"""The `fedmarket` command.

typer reads every command's signature at the start, so each command imports what it needs itself.
"""
