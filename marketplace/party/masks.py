"""A seller's masks for a secure sum: X25519 for each pair, then HKDF and ChaCha20.

A seller has two keys. The lasting one follows from the ledger's secret, and its peers know it. The
other is drawn for one study, and deleted after its sale. Every mask needs both.
"""

import hmac
import json
import secrets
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
from marketplace.privacy.guarantee import noise_share
from marketplace.privacy.keys import masked_message
from marketplace.schema import fold

PEER = "peer/"  # in the ledger, before a name


class Masks:
    def __init__(self, ledger: Ledger, policy: Policy) -> None:
        self._ledger, self._policy = ledger, policy
        seed = hmac.digest(ledger.secret, b"secure sum", "sha256")
        self._key = X25519PrivateKey.from_private_bytes(seed)
        self.public_key = _public(self._key)

    def study_key(self, study: str) -> str:
        return _public(self._study_key(study))

    def forget(self, study: str) -> None:
        self._ledger.forget(f"study key/{study}/")

    def check(self, masking: Masking, count: int) -> None:
        """Refuse what is no sum of `count` answers with known partners."""
        slots = {term.slot for term in masking.terms}
        named = {name for term in masking.terms for name in term.partners}
        keyed = masking.keys.keys() & masking.study_keys.keys()
        if not count == len(slots) == len(masking.terms) or not named <= keyed:
            raise RefusalError("the request's terms do not fit its jobs")
        for term in masking.terms:
            if not 0 < len(term.partners) == len({masking.keys[name] for name in term.partners}):
                raise RefusalError("a secure sum needs other sellers, and each of them once")
        if masking.shared and not self._policy.share_noise:
            raise broken("share_noise", "it adds all of its own noise")
        self.check_keys(masking.keys)

    def noise_share(self, masking: Masking | None) -> float:
        """The part of a sum's variance that this seller must add."""
        if masking is None:
            return 1.0
        self.check(masking, 1)
        return noise_share(1 + len(masking.terms[0].partners)) if masking.shared else 1.0

    def hide(
        self, words: list[np.ndarray], masking: Masking, study: str, sigma: float = 0.0
    ) -> list[np.ndarray]:
        """Mask each term's `words` in place.

        Masks cancel only among partners who agree on the group, on the length, and on the `sigma`
        of the noise that they add. So no partner can be told to add less.
        """
        own = self._study_key(study)
        with self._ledger.transaction():
            self.check(masking, len(words))
            self._use_once(masking, np.concatenate(words))
        shared = {
            name: _agreed(self._key, name, key) + _agreed(own, name, masking.study_keys[name])
            for name, key in masking.keys.items()
            if name in masking.study_keys
        }
        for row, term in zip(words, masking.terms, strict=True):
            group = sorted([self.public_key, *(masking.keys[name] for name in term.partners)])
            noise, zeros = [f"{sigma:.5g}", masking.shared], bytes(row.nbytes)
            purpose = json.dumps([masking.nonce, term.slot, group, len(row), noise]).encode()
            for name in term.partners:
                key = HKDF(SHA256(), 32, None, purpose).derive(shared[name])
                stream = Cipher(algorithms.ChaCha20(key, bytes(16)), None).encryptor().update(zeros)
                combine = np.add if self.public_key < masking.keys[name] else np.subtract
                combine(row, np.frombuffer(stream, row.dtype), out=row)
        return words

    def check_keys(self, keys: Mapping[str, str]) -> None:
        listed = {fold(name): own for name, own in (self._policy.peers or {}).items()}
        for name, key in keys.items():
            known = listed.get(fold(name), "")
            if self._policy.peers is None:
                known = self._ledger.once(PEER + fold(name), key.encode).decode()
            if known != key or key == self.public_key:
                raise broken(
                    "peers", f"the platform's key for '{name}' is not the one that it knows"
                )

    def _study_key(self, study: str) -> X25519PrivateKey:
        seed = self._ledger.once(f"study key/{study}/", lambda: secrets.token_bytes(32))
        return X25519PrivateKey.from_private_bytes(seed)

    def _use_once(self, masking: Masking, words: np.ndarray) -> None:
        """Two messages under one mask would give away their difference. A retry is the same one."""
        content = masked_message(masking, words)
        if self._ledger.once(f"mask/{masking.nonce}", lambda: content) != content:
            raise RefusalError("it has used this mask before; the same command resumes the study")


def _public(key: X25519PrivateKey) -> str:
    return key.public_key().public_bytes_raw().hex()


def _agreed(own: X25519PrivateKey, name: str, key: str) -> bytes:
    try:
        return own.exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(key)))
    except ValueError:
        raise RefusalError(f"the key of '{name}' for a secure sum is not valid") from None
