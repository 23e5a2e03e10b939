"""An owner attacks its own worker. Nothing leaves the machine, and no privacy is spent."""
