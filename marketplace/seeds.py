"""Seeds and keys derived from names, so that no result depends on the order of events."""

import hashlib
import json
from typing import Any

import numpy as np


def derive(*parts: int | str) -> int:
    """A 63-bit seed that depends on `parts` alone."""
    digest = hashlib.blake2b(json.dumps(parts).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "big") >> 1


def generator(*parts: int | str) -> np.random.Generator:
    return np.random.default_rng(derive(*parts))


def key_of(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
