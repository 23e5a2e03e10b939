"""Signatures by the P-384 keys of the kits, which the roster lists."""

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PrivateKey = ec.EllipticCurvePrivateKey
_SCHEME = ec.ECDSA(hashes.SHA384())


def sign(key: PrivateKey, message: bytes) -> str:
    return key.sign(message, _SCHEME).hex()


def is_signed(public_pem: str, signature: str, message: bytes) -> bool:
    try:
        key = serialization.load_pem_public_key(public_pem.encode())
        if not isinstance(key, ec.EllipticCurvePublicKey):
            return False
        key.verify(bytes.fromhex(signature), message, _SCHEME)
    except (ValueError, InvalidSignature):
        return False
    return True
