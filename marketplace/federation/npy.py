"""Arrays to and from Flower's `Array`, whose content is a .npy file.

NumPy takes longer to write and parse that file's header than a small round takes to compute. Here
a plain array gets a header from a template, which is recognised again without being parsed.
"""

import math

import numpy as np
from flwr.app import Array

_STYPE = "numpy.ndarray"
_MAGIC = b"\x93NUMPY\x01\x00"  # of format 1.0, which two bytes with the header's length follow
_ALIGNMENT = 64  # of the data, as the format asks
_PLAIN = {
    name: np.dtype(name)
    for name in ("float32", "float64", "float16", "uint8", "int8", "uint16", "uint32")
}
_NAMES = {dtype: name for name, dtype in _PLAIN.items()}


def _header(dtype: np.dtype, shape: tuple[int, ...]) -> bytes:
    text = f"{{'descr': '{dtype.str}', 'fortran_order': False, 'shape': {shape}, }}"
    text += " " * (-(len(_MAGIC) + 2 + len(text) + 1) % _ALIGNMENT) + "\n"
    return _MAGIC + len(text).to_bytes(2, "little") + text.encode()


def to_flower(array: np.ndarray) -> Array:
    if array.dtype not in _NAMES or not array.flags.c_contiguous or not array.size:
        return Array(array)
    content = b"".join([_header(array.dtype, array.shape), array.data])
    return Array(_NAMES[array.dtype], array.shape, _STYPE, content)


def from_flower(array: Array) -> np.ndarray:
    """Whatever is not exactly as `to_flower` writes it is left to NumPy."""
    dtype, shape = _PLAIN.get(array.dtype), tuple(array.shape)
    if dtype is not None and array.stype == _STYPE and 0 < len(shape) < 32 and min(shape) > 0:
        header = _header(dtype, shape)
        size = len(header) + math.prod(shape) * dtype.itemsize
        if len(array.data) == size and array.data[: len(header)] == header:
            return np.frombuffer(array.data, dtype, offset=len(header)).reshape(shape).copy()
    return array.numpy()
