"""What travels between machines and into the store: settings, messages and results."""
