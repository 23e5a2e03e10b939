"""What a runtime hands to the platform."""

from pathlib import Path

from marketplace.protocol.base import Frozen, Role
from marketplace.protocol.settings import Command, Settings


class Member(Frozen):
    name: str
    role: Role
    key: str  # the public key, as the SuperLink reports it


class Commission(Frozen):
    command: Command
    settings: Settings
    out: Path
    members: list[Member]
