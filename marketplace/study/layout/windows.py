"""Which stored values count as black and as white, where images have over 8 bits."""

import math
from collections.abc import Iterator
from statistics import median_low

from marketplace.config.settings import DataSettings
from marketplace.federation.messages import Header
from marketplace.notes import Note, note
from marketplace.schema import Depth, Schema, Windows, fold

_BITS = (8, 10, 12, 16)  # the usual depths of a sensor
_FRACTIONS = 2  # Values up to this are meant to end at 1. Resampling overshoots a little.
_NARROW = 0.25  # Images that use less of their depth's range are stretched.
_APART = 8  # the factor between two parties' values that suggests other units
_DEEP: tuple[Depth, ...] = ("integers", "floats")

Span = tuple[float, float]


def deep_parties(headers: list[Header]) -> list[str]:
    """Those that have images of over 8 bits."""
    return [h.name for h in headers if any(depth in h.depths for depth in _DEEP)]


def stated_windows(data: DataSettings) -> Windows | None:
    given = {fold(name): bound for name, bound in (data.bounds or {}).items()}.get("features")
    return {"bytes": (0, 255), "integers": given, "floats": given} if given else None


def found_windows(headers: list[Header]) -> Windows:
    """From the parties' own ranges. The buyer's header comes first."""
    spans = {depth: span for depth in _DEEP if (span := _pooled(headers, depth))}
    whites = _whites(spans)
    # From here on, values are shares of their own depth's white, and so they can be compared.
    low = min((span[0] / whites[depth] for depth, span in spans.items()), default=0)
    high = max((span[1] / whites[depth] for depth, span in spans.items()), default=1)
    fits = low >= 0 and high < 1.01 and high - low >= _NARROW  # Rounding takes 255 to 256.
    if fits or any("bytes" in header.depths or not header.depths for header in headers):
        low, high = 0, 1
    return {depth: (low * white, high * white) for depth, white in whites.items()}


def window_notes(headers: dict[str, Header], layout: Schema) -> Iterator[Note]:
    """The buyer comes first in `headers`."""
    for depth in _DEEP:
        if layout.windows is None or not any(depth in h.depths for h in headers.values()):
            continue
        black, white = layout.windows[depth]
        yield note("window", depth=depth, black=black, white=white)
        for name, (low, high) in _spans(list(headers.values()), depth)[1].items():
            yield note("other_window", [name], low=low, high=high)


def _spans(headers: list[Header], depth: Depth) -> tuple[dict[str, Span], dict[str, Span]]:
    """By party, the ranges that resemble the buyer's, or else the median party's, and the rest."""
    spans = {header.name: span for header in headers if (span := header.depths.get(depth))}
    sizes = {name: max(-low, high) for name, (low, high) in spans.items()}
    usual = sizes.get(headers[0].name) or median_low(sizes.values() or [0])
    alike = {name: spans[name] for name in spans if 1 / _APART < sizes[name] / usual < _APART}
    return alike, {name: span for name, span in spans.items() if name not in alike}


def _pooled(headers: list[Header], depth: Depth) -> Span | None:
    """A party with other units has no say, since it would flatten all the others' images."""
    spans = _spans(headers, depth)[0].values()
    return (min(low for low, _ in spans), max(high for _, high in spans)) if spans else None


def _whites(spans: dict[Depth, Span]) -> dict[Depth, float]:
    """The value for white at each depth, also at one that only `predict` may meet.

    A number means the same as an integer and as a float, unless the floats are fractions of 1.
    """
    high = max((high for _, high in spans.values()), default=0)
    if high <= _FRACTIONS:
        return {"bytes": 255, "integers": 1 if "integers" in spans else 65_535, "floats": 1}
    white = 2 ** next((bits for bits in _BITS if high <= 2**bits), math.ceil(math.log2(high))) - 1
    fractions = spans["floats"][1] <= _FRACTIONS if "floats" in spans else white == 65_535
    return {"bytes": 255, "integers": white, "floats": 1 if fractions else white}
