"""The commands that set up and start a federation."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from marketplace.cli.arguments import Folder, KitFolder, Link
from marketplace.errors import InputError

if TYPE_CHECKING:
    from marketplace.records import Role

_PART = Option(help="What to start, by default all.", show_default=False)
Data = Annotated[Path | None, Option(help="Your file, or folder of images.")]
State = Annotated[Path | None, Option(help="The folder for your ledger, by default KIT/state.")]
Part = Annotated[Literal["all", "worker", "node"], _PART]
Socket = Annotated[Path | None, Option(help="Where the worker and the node meet.")]
Port = Annotated[int | None, Option(help="The SuperNode's loopback port.")]


def _repeated(metavar: str, text: str) -> Any:
    return Option(default_factory=list, show_default=False, metavar=metavar, help=text)


def provision(
    seller: Annotated[list[str], _repeated("NAME[=KEY]", "Add a seller.")],
    buyer: Annotated[list[str], _repeated("NAME[=KEY]", "Add a buyer.")],
    revoke: Annotated[list[str], _repeated("NAME", "Remove a party.")],
    address: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Where parties reach the platform.")
    ] = None,
    out: Annotated[
        Path, Option(help="The kits' folder, by default kits.", show_default=False)
    ] = Path("kits"),
    one_machine: Annotated[
        bool, Option("--one-machine", help="You hold every party's file, so studies are exact.")
    ] = False,
) -> None:
    """Make each machine's kit, or change the roster.

    KEY is the file of a party's own public key. Without it, a key is made here.
    """
    from marketplace.files import file_name
    from marketplace.runtime import kits

    parties: dict[str, tuple[Role, Path | None]] = {}
    entries: dict[Role, list[str]] = {"seller": seller, "buyer": buyer}
    for role, own in entries.items():
        for entry in own:
            name, _, key = entry.partition("=")
            if name in parties:
                raise InputError(f"'{name}' is given twice")
            parties[name] = role, Path(key) if key else None
    roster = kits.provision(out, address, parties, revoke)
    for member in roster.members if one_machine else ():
        kits.Kit(out / file_name(member.name)).trust_everyone()
    print(f"platform: {out / kits.PLATFORM}")
    for member in roster.members:
        print(f"{member.role} {member.name}: {out / file_name(member.name)}")
    for name in revoke:
        print(f"revoked: {name}")


def keygen(folder: Folder) -> None:
    """Make a party's own key in DIR, to send only its public half."""
    from marketplace.runtime import keys

    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    public = keys.make_node_key(folder)
    public.with_name(keys.NODE_KEY).chmod(0o600)
    print(
        f"Send {public} to the platform. Copy {keys.NODE_KEY} into config/ of the kit you get back."
    )


def platform(
    kit: KitFolder,
    part: Annotated[Literal["all", "link", "gateway", "queue"], _PART] = "all",
    link: Link = None,
    bind: Annotated[
        str | None, Option(metavar="HOST", help="The interface of the public port.")
    ] = None,
) -> None:
    """Start the platform from its kit."""
    from marketplace.runtime import kits, standing

    standing.run_platform(kits.Kit(kit), part, link, bind)


def seller(
    kit: KitFolder,
    data: Data = None,
    state: State = None,
    part: Part = "all",
    socket: Socket = None,
    port: Port = None,
) -> None:
    """Start a seller from its kit."""
    from marketplace.runtime import kits, standing

    own = kits.Kit(kit)
    standing.run_party(own, "seller", data, state or own.state, part, socket, port)


def buyer(
    kit: KitFolder,
    data: Data = None,
    state: State = None,
    part: Part = "all",
    socket: Socket = None,
    port: Port = None,
) -> None:
    """Start a buyer from its kit."""
    from marketplace.runtime import kits, standing

    own = kits.Kit(kit)
    standing.run_party(own, "buyer", data, state or own.state, part, socket, port)
