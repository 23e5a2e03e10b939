"""How the platform talks to the parties: messages, the roster and dispatch."""
