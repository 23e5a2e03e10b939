"""Optimal transport between released measures: plain functions over arrays."""

import os

# POT would otherwise import every deep-learning framework that it finds.
for _backend in ("PYTORCH", "JAX", "TENSORFLOW", "CUPY"):
    os.environ.setdefault(f"POT_BACKEND_DISABLE_{_backend}", "1")
