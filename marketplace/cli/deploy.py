"""The commands that set up and start a federation."""

from argparse import Namespace
from pathlib import Path

from marketplace.errors import InputError
from marketplace.files import file_name
from marketplace.records import Role
from marketplace.runtime import keys, kits, standing


def provision(options: Namespace) -> None:
    parties: dict[str, tuple[Role, Path | None]] = {}
    roles: tuple[Role, ...] = ("seller", "buyer")
    for role in roles:
        for entry in getattr(options, role):
            name, _, key = entry.partition("=")
            if name in parties:
                raise InputError(f"'{name}' is given twice")
            parties[name] = role, Path(key) if key else None
    roster = kits.provision(options.out, options.address, parties, options.revoke)
    print(f"platform: {options.out / kits.PLATFORM}")
    for member in roster.members:
        print(f"{member.role} {member.name}: {options.out / file_name(member.name)}")
    for name in options.revoke:
        print(f"revoked: {name}")


def keygen(options: Namespace) -> None:
    options.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    public = keys.make_node_key(options.folder)
    public.with_name(keys.NODE_KEY).chmod(0o600)
    print(
        f"Send {public} to the platform. Copy {keys.NODE_KEY} into config/ of the kit you get back."
    )


def platform(options: Namespace) -> None:
    standing.run_platform(kits.Kit(options.kit), options.part, options.link, options.bind)


def party(options: Namespace) -> None:
    kit = kits.Kit(options.kit)
    place = options.part, options.socket, options.port
    standing.run_party(kit, options.command, options.data, options.state or kit.state, *place)
