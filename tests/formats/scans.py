"""A market of tiny 12-bit images. The samples know it by its bytes, so it must never change."""

from pathlib import Path

import numpy as np

SIDE = 8


def write_scans(market="scans"):
    for number, party in enumerate(("buyer", "sellers/a", "sellers/b")):
        for image in range(40):
            row, column = np.indices((SIDE, SIDE))
            label, across = ("rows", row) if image % 2 else ("columns", column)
            grain = (row * 131 + column * 71 + image * 37 + number * 17) ** 2 % 1500
            values = (across // 2 % 2 * 2000 + grain).astype(">u2")
            path = Path(market, party, label, f"{image:02}.pgm")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(f"P5 {SIDE} {SIDE} 65535\n".encode() + values.tobytes())
