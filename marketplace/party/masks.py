"""A seller's masks for a secure sum: X25519 for each pair, then HKDF and ChaCha20.

The private key follows from the ledger's secret, which neither the node nor the operator holds.
"""

import hmac
from collections.abc import Mapping

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from marketplace.errors import RefusalError, broken
from marketplace.federation.messages import Masking
from marketplace.party.ledger import Ledger
from marketplace.party.policy import Policy
from marketplace.privacy.keys import masked_message
from marketplace.schema import fold

PEER = "peer/"  # in the ledger, before a name


class Masks:
    def __init__(self, ledger: Ledger, policy: Policy) -> None:
        self._ledger, self._policy = ledger, policy
        seed = hmac.digest(ledger.secret, b"secure sum", "sha256")
        self._key = X25519PrivateKey.from_private_bytes(seed)
        self.public_key = self._key.public_key().public_bytes_raw().hex()

    def hide(self, words: np.ndarray, masking: Masking) -> np.ndarray:
        """Mask `words` (terms, size) in place."""
        slots = {term.slot for term in masking.terms}
        named = {name for term in masking.terms for name in term.partners}
        if not len(words) == len(slots) == len(masking.terms) or not named <= masking.keys.keys():
            raise RefusalError("the request's terms do not fit its jobs")
        with self._ledger.transaction():
            secrets = {name: self._agree(name, key) for name, key in masking.keys.items()}
            self._use_once(masking, words)
        zeros = bytes(words[0].nbytes)
        for row, term in zip(words, masking.terms, strict=True):
            for name in term.partners:
                purpose = f"{masking.nonce} {term.slot}".encode()
                key = HKDF(SHA256(), 32, None, purpose).derive(secrets[name])
                stream = Cipher(algorithms.ChaCha20(key, bytes(16)), None).encryptor().update(zeros)
                combine = np.add if self.public_key < masking.keys[name] else np.subtract
                combine(row, np.frombuffer(stream, words.dtype), out=row)
        return words

    def check_keys(self, keys: Mapping[str, str]) -> None:
        for name, key in keys.items():
            self._agree(name, key)

    def _agree(self, name: str, key: str) -> bytes:
        if self._policy.peers is None:
            known = self._ledger.once(PEER + fold(name), key.encode).decode()
        else:
            known = {fold(n): own for n, own in self._policy.peers.items()}.get(fold(name), "")
        if known != key or key == self.public_key:
            raise broken("peers", f"the platform's key for '{name}' is not the one that it knows")
        try:
            return self._key.exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(key)))
        except ValueError:
            raise RefusalError(f"the key of '{name}' for a secure sum is not valid") from None

    def _use_once(self, masking: Masking, words: np.ndarray) -> None:
        """Two messages under one mask would give away their difference. A retry is the same one."""
        content = masked_message(masking, words)
        if self._ledger.once(f"mask/{masking.nonce}", lambda: content) != content:
            raise RefusalError("it has used this mask before; the same command resumes the study")
