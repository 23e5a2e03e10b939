"""How a process uses its machine."""

import atexit
import gc
import os


def cores() -> int:
    """Those that this process may run on, or fewer if OMP_NUM_THREADS says so."""
    found = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(found, int(limit) or found) if limit.isdecimal() else found


def collect_seldom() -> None:
    """Loading libraries makes many objects and no garbage, and the exit frees them all anyway."""
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
