"""What a runtime hands to the platform."""

from collections.abc import Sequence
from pathlib import Path

from marketplace.config.settings import Command, Settings
from marketplace.records import Frozen, Member


class StudyRequest(Frozen):
    command: Command
    settings: Settings
    out: Path
    members: tuple[Member, ...] = ()

    def among(self, members: Sequence[Member]) -> "StudyRequest":
        return self.model_copy(update={"members": tuple(members)})
