"""The files of a model of format 1 to 4, which have no seal.

A blend of format 4 has the digests of the other files' arrays. Before that, all that ties the
files together is that a study's models have one schema.
"""

import hashlib
import re
from typing import Any

from marketplace.formats import only_adds_fields

Json = dict[str, Any]
MODEL = {
    # `blended`, and fixed features. In the schema: free text, squashed and clipped columns, limits,
    # windows and an encoder's digest. For reading: `missing`, `encoding` and `text`.
    1: only_adds_fields,
    # Counts and survival. In the schema: `rare_targets`, `baseline`, `exposure`, `weighted` and
    # `dates`. For reading, the same as in a policy.
    2: only_adds_fields,
    3: only_adds_fields,  # for reading, the same as in a policy, and `conventions`
    4: only_adds_fields,  # The seal stands beside the card.
}
BLEND = {
    1: lambda card: card | {"texts": []},
    2: lambda card: card | {"calibration": []},
    3: only_adds_fields,  # `parts`
    4: lambda card: {key: value for key, value in card.items() if key != "parts"},
}


def needs_no_seal(card: Json) -> bool:
    return card.get("format", 1) in (1, 2, 3, 4)


def named_files(first: Json, blend: Json) -> set[str]:
    """The further files that a blend reads."""
    names = {member.get("purchased") for member in blend["members"]}
    return {f"{name}.safetensors" for name in names - {None, first["model"]["name"]}}


def belongs(name: str, card: Json, arrays: memoryview, first: Json, blend: Json) -> bool:
    """Whether a model's file can be of one study with the `first` and the `blend`, if any."""
    if digest := blend.get("parts", {}).get(name):
        return digest == hashlib.sha256(arrays).hexdigest()
    owned_before = re.search(r"-\d+\.", name)
    return bool(owned_before) or card["layout"] == first["layout"]
