"""A seller that is left out takes no part in a study."""

from pathlib import Path

from marketplace import api
from tests.helpers import on


def test_an_excluded_sellers_file_is_not_even_read(market):
    (market / "sellers/c.npz").write_bytes(b"not an archive")
    (market / "prices.yaml").write_text("{a: 1, b: 1, c: 1}")
    result = api.value(*on(market), "exclude=[C]", out="out")
    assert list(result.sellers) == ["a", "b"]
    assert not Path("out/parties/c").exists()
