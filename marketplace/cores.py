"""How many cores fedmarket may use."""

import os


def cores() -> int:
    """Those that this process may run on, or fewer if OMP_NUM_THREADS says so."""
    found = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(found, int(limit) or found) if limit.isdecimal() else found
