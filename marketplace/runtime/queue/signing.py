"""A party signs each call to the queue with the key by which its node is known."""

import hashlib
import time
from collections.abc import Sequence
from pathlib import Path

from marketplace import signatures
from marketplace.errors import InputError
from marketplace.records import Member
from marketplace.runtime.keys import public_pem, read_private_key

HEADER = "fedmarket-signature"
_SKEW = 300  # seconds by which a call's time may differ from the platform's


class StrangerError(InputError):
    """The call is not from a member."""


def sign(key_file: Path, method: str, path: str, body: bytes) -> str:
    key, moment = read_private_key(key_file), str(int(time.time()))
    signature = signatures.sign(key, _message(method, path, moment, body))
    return " ".join([_fingerprint(public_pem(key.public_key())), moment, signature])


def signer(members: Sequence[Member], header: str, method: str, path: str, body: bytes) -> Member:
    stranger = StrangerError("this kit's key is not in the platform's roster; it may be revoked")
    try:
        fingerprint, moment, signature = header.split()
        [member] = [member for member in members if _fingerprint(member.key) == fingerprint]
        late = abs(time.time() - int(moment)) > _SKEW
    except (ValueError, OverflowError):
        raise stranger from None
    if not signatures.is_signed(member.key, signature, _message(method, path, moment, body)):
        raise stranger
    if late:
        raise StrangerError(f"this machine's clock is over {_SKEW} s from the platform's; set it")
    return member


def _fingerprint(pem: str) -> str:
    return hashlib.sha256(pem.encode()).hexdigest()


def _message(method: str, path: str, moment: str, body: bytes) -> bytes:
    """It begins unlike anything that Flower signs with the same key."""
    return f"fedmarket queue\n{method} {path}\n{moment}\n".encode() + body
