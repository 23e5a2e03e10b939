"""A party's side of the checks against cheating.

Each pair of parties agrees on a key by X25519, and both send their rows' digests encrypted under
it. The platform can count the tags that are equal, but lacks the key for testing a guess.
"""

import hmac

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from marketplace.check.copies import examined, rare_rows
from marketplace.check.stock import unlike_pilot
from marketplace.errors import RefusalError
from marketplace.federation.messages import Arrays, Checked, Checks, ReleaseRequest
from marketplace.party.owner import Owner
from marketplace.seeds import generator


def public_key(owner: Owner, study: str) -> str:
    return _private_key(owner, study).public_key().public_bytes_raw().hex()


def run_checks(
    owner: Owner, request: ReleaseRequest, checks: Checks, rows: np.ndarray, pilot: int
) -> tuple[Checked, Arrays]:
    """`rows` are all that the study may use, in the party's fixed order."""
    data, layout, key = owner.data, request.layout, _private_key(owner, request.terms.study)
    compared = examined(data, rows, layout, pilot)
    digests, counts = rare_rows(data, compared, layout)
    # The lowest digests are a sample that is the same at every party that holds those rows.
    tags = {f"tags{n}": _tags(key, p.key, digests[: p.most]) for n, p in enumerate(checks.peers)}
    unlike = False
    if checks.stock and data.labels is not None:
        # Any edit of the file changes this draw, so its rows cannot be prepared for.
        rest = generator(data.fingerprint, "stock").permutation(rows[pilot:])
        rest = rest[:pilot] if data.resizable else rest  # Image files are slow to open.
        labels = data.labels.positions(layout)
        unlike = unlike_pilot(rows[:pilot], rest, lambda own: owner.features(own, layout), labels)
    repeats = int(counts.sum()) - len(digests)
    found = Checked(rows=len(compared), distinct=len(digests), repeats=repeats, unlike_pilot=unlike)
    return found, tags


def _private_key(owner: Owner, study: str) -> X25519PrivateKey:
    """It follows from the ledger's secret, so a worker that restarts has the same one."""
    seed = hmac.digest(owner.ledger.secret, f"matching {study}".encode(), "sha256")
    return X25519PrivateKey.from_private_bytes(seed)


def _tags(own: X25519PrivateKey, peer: str, digests: np.ndarray) -> np.ndarray:
    """Sorted, so that their order tells nothing. AES on one block serves as a keyed hash."""
    try:
        shared = own.exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(peer)))
    except ValueError:
        raise RefusalError("another party's key for comparing rows is not valid") from None
    cipher = Cipher(algorithms.AES(hmac.digest(shared, b"tags", "sha256")), modes.ECB())
    blocks = np.column_stack([digests, np.zeros_like(digests)]).astype("<i8")
    return np.sort(np.frombuffer(cipher.encryptor().update(blocks.tobytes()), "<i8")[::2])
