from types import SimpleNamespace

import numpy as np
import pytest
from pydantic import ValidationError

from marketplace.config.settings import DataSettings
from marketplace.errors import InputError
from marketplace.federation.messages import Header
from marketplace.study.layout.profiles import ExactProfiles, NoisyProfiles
from marketplace.study.layout.windows import window_notes


def headers(*depths):
    """The first is the buyer's."""
    rest = {"version": "", "kind": "images", "shape": (1, 8, 8), "labels": "text", "stock": 9}
    return [
        Header(name=f"p{n}", role="seller" if n else "buyer", min_rows=1, depths=own, **rest)
        for n, own in enumerate(depths)
    ]


def windows(*depths, profiles=ExactProfiles, bounds=None):
    return profiles().windows(DataSettings(bounds=bounds), headers(*depths))


@pytest.mark.parametrize(
    ("depths", "integers", "floats"),
    [
        ([{"integers": (0, 1024)}], (0, 1023), (0, 1023)),
        ([{"integers": (0, 1024)}, {"floats": (512, 3072)}], (0, 4095), (0, 4095)),
        ([{"integers": (0, 65_536)}, {"floats": (0, 1)}, {}], (0, 65_535), (0, 1)),
        ([{"integers": (24_576, 28_672)}, {}], (0, 65_535), (0, 1)),
        ([{"integers": (0, 2**20)}], (0, 2**20 - 1), (0, 2**20 - 1)),
        ([{"floats": (0, 1)}], (0, 65_535), (0, 1)),
        ([{"floats": (276, 304)}, {"floats": (272, 300)}], (272, 304), (272, 304)),
        ([{"integers": (-1024, 3072)}], (-1024, 3072), (-1024, 3072)),
        ([{"integers": None}], (0, 65_535), (0, 1)),
    ],
)
def test_the_window_is_the_usual_depth_or_else_what_the_images_use(depths, integers, floats):
    found = windows(*depths)
    assert [*found["integers"], *found["floats"]] == pytest.approx([*integers, *floats])


def test_8_bit_images_need_no_windows_and_are_never_stretched():
    assert windows({}, {}, bounds={"features": (0, 9)}) is None
    assert windows({"floats": (276, 304)}, {})["bytes"] == (0, 255)


def test_any_range_lies_in_its_window_and_fills_a_fair_part_of_it():
    rng = np.random.default_rng(0)
    for _ in range(300):
        low = rng.choice([0, 1, -1]) * 10 ** rng.uniform(-3, 6)
        high = low + 10 ** rng.uniform(-3, 9)
        black, white = windows({"floats": (low, high)})["floats"]
        start, end = (low - black) / (white - black), (high - black) / (white - black)
        assert start > -1e-6 and end < 1.02 and end - start > 0.24


def test_a_seller_with_other_units_is_named_and_does_not_flatten_the_others():
    depths = {"integers": (0, 1024)}, {"integers": (0, 65_536)}, {"integers": (0, 896)}
    layout = SimpleNamespace(windows=windows(*depths))
    assert layout.windows["integers"] == (0, 1023)
    general, odd = window_notes({h.name: h for h in headers(*depths)}, layout)
    assert (general.code, general.values["white"]) == ("window", 1023)
    assert (odd.code, odd.parties, odd.values["high"]) == ("other_window", ["p1"], 65_536)


def test_under_dp_the_range_must_be_public():
    depths = {}, {"integers": None}
    with pytest.raises(InputError, match=r"'p1' have over 8 bits.*data.bounds"):
        windows(*depths, profiles=NoisyProfiles)
    stated = windows(*depths, profiles=NoisyProfiles, bounds={"features": (0, 4095)})
    assert stated["integers"] == (0, 4095)


def test_a_header_with_an_empty_range_is_refused():
    with pytest.raises(ValidationError, match="low below high"):
        headers({"floats": (0, 0)})
