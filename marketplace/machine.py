"""How a process uses its machine."""

import atexit
import ctypes
import gc
import os
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # as in malloc.h


def cores() -> int:
    """Those that this process may run on, or fewer if OMP_NUM_THREADS says so."""
    found = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(found, int(limit) or found) if limit.isdecimal() else found


def spare_memory_work() -> None:
    """For a process of fedmarket's own.

    Loading libraries makes many objects and no garbage, and the exit frees them all anyway. glibc
    would also give each round's arrays back to the system, only to fetch them again page by page.
    """
    gc.set_threshold(20_000)
    atexit.register(_leave_garbage)
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 8 << 20)
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)


def _leave_garbage() -> None:
    if "torch" not in sys.modules:  # Its extensions would list what is left as leaks.
        gc.freeze()
