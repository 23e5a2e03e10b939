"""The one schema of all parties' rows: its outline from their headers, then its statistics."""
