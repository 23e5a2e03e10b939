"""Certificates for TLS, and the P-384 keys by which nodes are known."""

import datetime
import ipaddress
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from marketplace.errors import InputError
from marketplace.files import write_whole

NODE_KEY, NODE_PUBLIC = "node.key", "node.pub"
_LIFETIME = datetime.timedelta(days=3650)


def make_node_key(folder: Path) -> Path:
    """Write a key pair, and return the public half. The folder's own mode guards the key."""
    if (folder / NODE_KEY).exists():
        raise InputError(f"{folder / NODE_KEY} exists already; choose another folder")
    key = ec.generate_private_key(ec.SECP384R1())
    public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
    write_whole(folder / NODE_PUBLIC, public + b"\n")
    write_whole(
        folder / NODE_KEY, key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())
    )
    return folder / NODE_PUBLIC


def read_public_key(path: Path) -> str:
    """An OpenSSH public key, in the form in which the SuperLink reports it."""
    try:
        key = serialization.load_ssh_public_key(path.read_bytes().strip())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, ec.EllipticCurvePublicKey) or key.curve.name != "secp384r1":
        raise InputError(f"{path} is not a P-384 public key; make one with `fedmarket keygen`")
    return public_pem(key)


def read_private_key(path: Path) -> ec.EllipticCurvePrivateKey:
    try:
        key = serialization.load_ssh_private_key(path.read_bytes(), None)
    except OSError as error:
        raise InputError(f"cannot read your private key {path}: {error.strerror}") from None
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise InputError(f"{path} is not a P-384 private key; make one with `fedmarket keygen`")
    return key


def public_pem(key: ec.EllipticCurvePublicKey) -> str:
    return key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def make_certificates(folder: Path, hosts: list[str]) -> None:
    """A private authority signs one server certificate. Its key is then thrown away."""
    authority, server = (ec.generate_private_key(ec.SECP384R1()) for _ in range(2))
    now = datetime.datetime.now(datetime.UTC)

    def sign(
        name: str, key: ec.EllipticCurvePrivateKey, *extensions: tuple[x509.ExtensionType, bool]
    ) -> bytes:
        subject, issuer = (
            x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"fedmarket {part}")])
            for part in (name, "authority")
        )
        builder = x509.CertificateBuilder(
            issuer,
            subject,
            key.public_key(),
            x509.random_serial_number(),
            (now - datetime.timedelta(days=1)).replace(tzinfo=None),
            (now + _LIFETIME).replace(tzinfo=None),
        )
        for extension, critical in (
            (x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False),
            (x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.public_key()), False),
            *extensions,
        ):
            builder = builder.add_extension(extension, critical)
        return builder.sign(authority, hashes.SHA384()).public_bytes(Encoding.PEM)

    signing = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    names = x509.SubjectAlternativeName(list(map(_alternative_name, dict.fromkeys(hosts))))
    serving = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
    limit = x509.BasicConstraints(ca=True, path_length=0)
    write_whole(folder / "ca.crt", sign("authority", authority, (limit, True), (signing, True)))
    write_whole(folder / "server.crt", sign("platform", server, (names, False), (serving, False)))
    write_whole(
        folder / "server.key",
        server.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()),
    )
