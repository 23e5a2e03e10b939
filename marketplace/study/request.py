"""What a runtime hands to the platform."""

from pathlib import Path

from marketplace.config.settings import Command, Settings
from marketplace.records import Frozen, Role


class Member(Frozen):
    name: str
    role: Role
    key: str  # the public key, as the SuperLink reports it


class StudyRequest(Frozen):
    command: Command
    settings: Settings
    out: Path
    members: list[Member]
