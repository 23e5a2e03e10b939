"""Halves the bytes of a round, by sending the trainable numbers as bfloat16.

A bfloat16 is the upper half of a float32. It has the same range, so nothing overflows or vanishes,
and is good to 0.4%. The platform keeps the model in float32 and sellers return only their change
to it, so rounding does not add up over the rounds. Buffers hold counts, and stay float32.
"""

import numpy as np


def narrow(rows: np.ndarray, trainable: int) -> np.ndarray:
    """Pack finite `rows` (n, size) into 16-bit words (n, 2 * size - trainable)."""
    rows = rows.astype(np.float32, copy=False)
    rounded = (rows[:, :trainable].view(np.uint32) + 0x8000) >> 16
    return np.hstack([rounded.astype(np.uint16), rows[:, trainable:].view(np.uint16)])


def widen(words: np.ndarray, trainable: int) -> np.ndarray:
    """Undo `narrow`. Any other array comes back as it is, for the caller's checks to judge."""
    if words.dtype != np.uint16 or words.ndim != 2 or words[:, trainable:].shape[1] % 2:
        return words
    upper = np.left_shift(words[:, :trainable], 16, dtype=np.uint32)
    return np.hstack([upper.view(np.float32), words[:, trainable:].view(np.float32)])
