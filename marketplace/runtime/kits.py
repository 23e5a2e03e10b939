"""A kit is one machine's folder: its identity in config/, its records in state/."""

import ipaddress
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from pydantic import Field

from marketplace.errors import InputError
from marketplace.files import file_name, read_model, write_model, write_whole
from marketplace.party.policy import ONE_MACHINE, Policy, kit_policy
from marketplace.records import Frozen, Member, Role
from marketplace.runtime import keys
from marketplace.sales import Sale
from marketplace.schema import fold
from marketplace.seeds import derive
from marketplace.signatures import is_signed

PLATFORM = "platform"
_ADDRESS = re.compile(r"([A-Za-z0-9.-]+|\[[0-9a-fA-F:]+\]):(\d{1,5})")


class Identity(Frozen):
    format: Literal[1] = 1
    name: str
    role: Literal["seller", "buyer", "platform"]
    address: str


class Members(Frozen):
    format: Literal[1] = 1
    members: list[Member] = Field(default_factory=list)
    revoked: list[Member] = Field(default_factory=list)

    def unsigned(self, sale: Sale) -> list[str]:
        """The parties of a sale that have not signed it with a key that is or was theirs."""
        return [
            sale.party(role)
            for role in get_args(Role)
            if not any(
                (member.name, member.role) == (sale.party(role), role)
                and is_signed(member.key, sale.signature(role) or "", sale.message)
                for member in (*self.members, *self.revoked)
            )
        ]


@dataclass(frozen=True)
class Kit:
    folder: Path

    @property
    def config(self) -> Path:
        return self.folder.absolute() / "config"

    @property
    def state(self) -> Path:
        return self.folder.absolute() / "state"

    def exists(self) -> bool:
        return (self.config / "kit.yaml").exists()

    def role(self) -> str:
        return self.identity().role

    def identity(self, role: str | None = None) -> Identity:
        if not self.exists():
            raise InputError(f"{self.folder} is not a kit; make kits with `fedmarket provision`")
        identity = read_model(self.config / "kit.yaml", Identity)
        if role not in (None, identity.role):
            raise InputError(f"{self.folder} is a {identity.role}'s kit, not a {role}'s")
        return identity

    def roster(self) -> Members:
        return read_model(self.config / "roster.yaml", Members)

    def policy(self) -> Policy:
        return read_model(self.config / "policy.yaml", Policy)

    def trust_everyone(self) -> None:
        """Give its policy the rules of one machine, unless the owner has named whom it trusts."""
        if not (policy := self.policy()).trusted:
            write_model(self.config / "policy.yaml", policy.model_copy(update=ONE_MACHINE))


def split_address(address: str) -> tuple[str, int]:
    found = _ADDRESS.fullmatch(address)
    host = found[1].strip("[]") if found else ""
    if not found or not 0 < int(found[2]) < 65536 or (host != found[1] and not is_ipv6(host)):
        raise InputError(f"'{address}' is not an address of the form HOST:PORT or [IPV6]:PORT")
    return host, int(found[2])


def is_ipv6(host: str) -> bool:
    return isinstance(_ip(host), ipaddress.IPv6Address)


def loopback_hosts(address: str) -> list[str]:
    """The address's host if that is this machine's loopback, and otherwise nothing."""
    host, _ = split_address(address)
    return [host] if host == "localhost" or getattr(_ip(host), "is_loopback", False) else []


def _ip(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def provision(
    out: Path,
    address: str | None,
    parties: Mapping[str, tuple[Role, Path | None]],
    revoke: Sequence[str] = (),
) -> Members:
    """Make the kits that do not exist yet. A party given with a public key keeps its own secret."""
    platform = Kit(out / PLATFORM)
    known = platform.exists()
    fixed = platform.identity(PLATFORM).address if known else address
    if fixed is None:
        raise InputError("give the platform's address: --address HOST:PORT")
    if address not in (None, fixed):
        raise InputError(f"the kits in {out} are for {fixed}; another address needs another folder")
    host, _ = split_address(fixed)
    roster = platform.roster() if known else Members()
    members = {member.name: member for member in roster.members}
    if unknown := [name for name in revoke if name not in members]:
        raise InputError(f"'{unknown[0]}' cannot be revoked: the members are {list(members)}")
    revoked = [*roster.revoked, *(members.pop(name) for name in dict.fromkeys(revoke))]
    new = _newcomers(out, parties, members, revoked)
    if not known:
        _lay_out(platform, Identity(name=PLATFORM, role="platform", address=fixed), host)
    for name, (role, key) in new.items():
        kit = Kit(out / file_name(name))
        _lay_out(kit, Identity(name=name, role=role, address=fixed), host)
        write_whole(kit.config / "ca.crt", (platform.config / "ca.crt").read_bytes())
        write_model(kit.config / "policy.yaml", kit_policy())
        key = key or keys.read_public_key(keys.make_node_key(kit.config))
        members[name] = Member(name=name, role=role, key=key)
    roster = Members(members=list(members.values()), revoked=revoked)
    write_model(platform.config / "roster.yaml", roster)
    return roster


def _newcomers(
    out: Path,
    parties: Mapping[str, tuple[Role, Path | None]],
    members: Mapping[str, Member],
    revoked: Sequence[Member],
) -> dict[str, tuple[Role, str | None]]:
    """The parties to add, checked before anything is written."""
    new: dict[str, tuple[Role, str | None]] = {}
    taken = {member.key for member in (*members.values(), *revoked)}
    for name, (role, path) in parties.items():
        key = None if path is None else keys.read_public_key(path)
        if name in members:
            if members[name].role != role or key not in (None, members[name].key):
                raise InputError(f"'{name}' is a member with another role or key; revoke it first")
            continue
        if not name.strip() or not name.isprintable() or len(name.encode()) > 80:
            raise InputError(f"{name!r} cannot be a party's name; use 1 to 80 printable characters")
        if fold(name) in map(fold, (PLATFORM, *members, *new)):
            raise InputError(f"the name '{name}' is taken; choose another")
        if Kit(out / file_name(name)).exists():
            raise InputError(f"{out / file_name(name)} holds an old kit; move it away first")
        if key in taken:
            raise InputError(f"the key of '{name}' is in use or was revoked; make a new one")
        new[name] = role, key
        taken |= {key} if key else set()
    roles = [member.role for member in members.values()] + [role for role, _ in new.values()]
    if "buyer" not in roles or "seller" not in roles:
        raise InputError("a federation needs at least one --buyer and one --seller")
    return new


def _lay_out(kit: Kit, identity: Identity, host: str) -> None:
    """The kit's folder is closed to other users. Inside it, a container's user can work."""
    kit.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    is_platform = identity.role == PLATFORM
    for name, mode in (("config", 0o755), ("state", 0o777), ("results", 0o777))[: 2 + is_platform]:
        (kit.folder / name).mkdir(exist_ok=True)
        (kit.folder / name).chmod(mode)
    if is_platform:
        keys.make_certificates(kit.config, [host, "superlink", "localhost", "127.0.0.1"])
        write_whole(kit.config / "superexec.secret", secrets.token_hex(32))
        write_model(kit.config / "roster.yaml", Members())
    template = Path(__file__).with_name("compose") / (
        "platform.yml" if is_platform else "party.yml"
    )
    fields = {
        "@PROJECT@": f"fedmarket-{identity.role}-{derive(identity.name, identity.address) % 10**6}",
        "@ROLE@": identity.role,
        "@BIND@": "[::]" if is_ipv6(host) else "0.0.0.0",
        "@PORT@": str(split_address(identity.address)[1]),
    }
    text = re.sub("@[A-Z]+@", lambda found: fields[found[0]], template.read_text())
    write_whole(kit.folder / "docker-compose.yml", text)
    write_model(kit.config / "kit.yaml", identity)
