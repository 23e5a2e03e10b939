"""A party's names and scales under noise, for `release=dp` and for a study under a guarantee."""

from typing import TYPE_CHECKING

from marketplace.federation.profile import Profile, Question
from marketplace.privacy.mechanisms import Lot, Noise, common_names, rough_moments

if TYPE_CHECKING:
    from marketplace.data.dataset import Dataset


def noisy_profile(data: "Dataset", asked: Question, lot: Lot, noise: Noise) -> Profile:
    rows, each = lot.firsts, noise.part(1 / asked.parts)
    found: dict[str, object] = {}
    if asked.labels and data.labels is not None:
        found["labels"] = common_names([data.labels.spelled[rows]], each)[0]
    if asked.categories:
        names = common_names([data.texts(name)[rows] for name in asked.categories], each)
        found["categories"] = dict(zip(asked.categories, names, strict=True))
    if asked.moments != "none":
        x = data.numbers(rows, asked.columns)
        found["moments"] = rough_moments(x, asked.moments == "shared", each)
    if asked.target and data.labels is not None and data.labels.numbers is not None:
        found["target"] = rough_moments(data.labels.numbers[rows, None], False, each)[0]
    return Profile.model_validate(found)
