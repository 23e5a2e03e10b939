"""The `fedmarket` command. Heavy modules load only in the command that needs them."""
