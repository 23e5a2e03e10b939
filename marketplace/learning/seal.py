"""The seal in the header of each of a model's files, which lists the digests of them all.

A safetensors file is the length of its header in 8 bytes, the header as JSON, and the arrays. A
digest is of a whole file but for its seal. It shows damage and mix-ups, and is no signature.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

_METADATA, _SEAL = "__metadata__", "seal"
Seal = dict[str, str]  # each file's digest, by its name


@dataclass(frozen=True)
class Unsealed:
    card: dict[str, Any]  # what the metadata `fedmarket` holds
    arrays: memoryview
    seal: Seal | None = None
    digest: str | None = None


def model_id(seal: Seal) -> str:
    return hashlib.sha256(json.dumps(seal, sort_keys=True).encode()).hexdigest()[:16]


def sealed(files: Mapping[str, bytes]) -> dict[str, bytes]:
    split = {name: _split(content) for name, content in files.items()}
    seal = {name: _digest(*own) for name, own in split.items()}
    return {name: _head(header, seal) + arrays for name, (header, arrays) in split.items()}


def unsealed(content: bytes) -> Unsealed | None:
    """None if the file is damaged, as far as it shows that by itself."""
    try:
        header, arrays = _split(content)
        card = dict(json.loads(header[_METADATA]["fedmarket"]))
        ends = [own["data_offsets"][1] for name, own in header.items() if name != _METADATA]
        if _SEAL not in header[_METADATA]:
            return Unsealed(card, arrays) if max(ends, default=0) == len(arrays) else None
        seal, digest = json.loads(header[_METADATA][_SEAL])["files"], _digest(header, arrays)
        whole = content.startswith(_head(header, seal)) and digest in seal.values()
        return Unsealed(card, arrays, seal, digest) if whole else None
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        return None


def _split(content: bytes) -> tuple[dict[str, Any], memoryview]:
    end = 8 + int.from_bytes(content[:8], "little")
    return json.loads(content[8:end]), memoryview(content)[end:]


def _head(header: dict[str, Any], seal: Seal | None) -> bytes:
    """There is one way to spell it, so that no byte of it can change unnoticed."""
    metadata = {key: value for key, value in header[_METADATA].items() if key != _SEAL}
    if seal is not None:
        metadata[_SEAL] = json.dumps({"model": model_id(seal), "files": seal}, sort_keys=True)
    text = json.dumps(header | {_METADATA: metadata}, sort_keys=True, separators=(",", ":"))
    text += " " * (-len(text) % 8)  # The arrays stay aligned.
    return len(text).to_bytes(8, "little") + text.encode()


def _digest(header: dict[str, Any], arrays: memoryview) -> str:
    digest = hashlib.sha256(_head(header, None))
    digest.update(arrays)
    return digest.hexdigest()
