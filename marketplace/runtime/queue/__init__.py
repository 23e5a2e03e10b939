"""Studies that buyers ask for from their own machines.

A buyer's `client` signs its calls to the gateway's `routes`, which put `jobs` in a queue on the
platform's disk. The `runner` works them off one at a time, and `asking` brings the results home.
"""
