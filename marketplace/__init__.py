"""fedmarket: value, select and buy training data in a federated marketplace.

The public API is `marketplace.api` and the `strategies` package. The rest is internal.
"""

import logging
import os

from marketplace.wording import escaped

# Flower and ONNX Runtime read these once, at import, so they are set before any module loads them.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"
os.environ["FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION"] = "1"

# The threads of torch and of NumPy spin between their many small operations. If a core is busy
# elsewhere, that makes a study many times slower.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")  # 2^18 cycles


def _as_text(record: logging.LogRecord) -> bool:
    """A warning may quote a user's cell, which a terminal must not obey."""
    record.msg, record.args = escaped(record.getMessage()), ()
    return True


logging.getLogger("fedmarket").addFilter(_as_text)
