"""How the platform talks to the parties: messages, the roster, dispatch and batched rounds."""
