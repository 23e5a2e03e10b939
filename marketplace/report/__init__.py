"""The report: one HTML file, built from the store alone."""
