"""The data check under a guarantee. A seller compares its file with the buyer's summaries at home.

Only its owner is told. Whatever is found, and whatever goes wrong, no reply differs for it.
"""

import logging
from pathlib import Path

from marketplace.check.columns import Comparison
from marketplace.check.vocabulary import vocabulary_notes
from marketplace.federation.profile import Profile, Question
from marketplace.files import write_whole
from marketplace.party import CHECK_FILE
from marketplace.party.owner import Owner
from marketplace.privacy.releases import exact_profile
from marketplace.schema import CALENDAR
from marketplace.wording.notes import worded

log = logging.getLogger("fedmarket")


def check_at_home(name: str, owner: Owner, asked: Question, buyer: Profile, folder: Path) -> None:
    try:
        own = exact_profile(owner, asked, owner.offered, owner.policy.min_group)
        profiles = {f"not {name}": buyer, name: own}
        found = [*Comparison(asked, profiles).findings(), *vocabulary_notes(profiles)]
        lines = worded(
            own
            for own in found
            if own.parties == [name] and not any(map(CALENDAR.fullmatch, own.columns))
        )
        if lines:
            write_whole(folder / CHECK_FILE, "".join(f"{line}\n" for line in lines))
        for line in lines:
            log.warning("%s, for its owner alone: %s", name, line)
    except Exception as error:
        log.warning("%s could not compare its file with the buyer's: %r", name, error)
