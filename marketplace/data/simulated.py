"""Deals a public data set out to sellers and a buyer, and writes an ordinary market folder."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import yaml

from marketplace.config.settings import MarketSettings, Settings, SimulatedSeller
from marketplace.data.folder import BUYER, PublicFacts
from marketplace.data.public import Source, load
from marketplace.errors import InputError
from marketplace.files import file_name, write_model, write_whole, writing
from marketplace.seeds import generator

_ROWS, _BUYER_ROWS = 6_000, 2_000
_FEWEST = 20  # rows of a seller under Dirichlet


@contextmanager
def market_folder(settings: Settings) -> Iterator[Path | None]:
    """The user's folder, or a simulated one that lasts as long as the block."""
    if settings.market.name == "folder" or settings.runtime.name == "remote":
        yield settings.market.path
        return
    with tempfile.TemporaryDirectory(prefix="fedmarket-") as folder:
        with writing(Path(folder)):
            write_folder(settings, Path(folder))
        yield Path(folder)


def write_folder(settings: Settings, folder: Path) -> None:
    """Write the market that is dealt from the user's table, or from a public data set."""
    market = settings.market
    if market.name == "table" and market.path is not None:
        from marketplace.data.dealt import read_sourced  # It loads pandas.

        table = read_sourced(market.path, market.by, settings.data.reading())
        table.deal(market, settings.seed, folder)
    else:
        simulate(market, settings.seed, folder)


def simulate(market: MarketSettings, seed: int, folder: Path) -> None:
    """No row is dealt twice. In a regression, the deciles of the target stand in for classes."""
    source = load(market.dataset, market.root)
    rng = generator(seed if market.seed is None else market.seed, "market")
    regression = source.y.dtype.kind == "f"
    deciles = np.quantile(source.y, np.arange(1, 10) / 10)
    classes = np.searchsorted(deciles, source.y) if regression else source.y
    sellers = market.sellers
    if isinstance(sellers, int):
        names = [f"s{number + 1:0{len(str(sellers))}d}" for number in range(sellers)]
        sellers = dict.fromkeys(names, SimulatedSeller())
    bought = _buyer_rows(market, source, classes, rng)
    free = np.setdiff1d(np.arange(len(classes) - source.test), bought)
    pools = [rng.permutation(free[classes[free] == c]) for c in range(classes.max() + 1)]
    counts = _counts(market, list(sellers.values()), np.array(list(map(len, pools))), rng)
    (folder / "sellers").mkdir(parents=True, exist_ok=True)
    for (name, seller), ends, own in zip(
        sellers.items(), counts.cumsum(axis=0), counts, strict=True
    ):
        dealt = [pool[end - n : end] for pool, end, n in zip(pools, ends, own, strict=True)]
        rows = rng.permutation(np.concatenate(dealt))
        y = _spoiled(source.y[rows], seller.wrong, rng)
        np.savez(folder / "sellers" / f"{file_name(name)}.npz", x=source.x[rows], y=y)
    labels = {"y": source.y[bought]} if market.buyer_labelled else {}
    np.savez(folder / f"{BUYER}.npz", allow_pickle=False, x=source.x[bought], **labels)
    write_model(folder / "market.yaml", _facts(source, regression))
    if prices := {name: s.price for name, s in sellers.items() if s.price is not None}:
        write_whole(folder / "prices.yaml", yaml.safe_dump(prices, allow_unicode=True))


def _facts(source: Source, regression: bool) -> PublicFacts:
    if regression:
        bounds = {"features": (source.x.min(), source.x.max())}
        return PublicFacts(task="regression", bounds=bounds | {"label": (0, source.y.max())})
    return PublicFacts(task="classification", labels=np.unique(source.y).astype(str).tolist())


def _known(chosen: list[int], count: int) -> list[int]:
    if not chosen or max(chosen) >= count:
        raise InputError(f"market names the classes {chosen}, but the data has 0 to {count - 1}")
    return chosen


def _buyer_rows(
    market: MarketSettings, source: Source, classes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    rows = np.arange(len(classes))[-source.test :]
    if market.buyer_classes is not None:
        rows = rows[np.isin(classes[rows], _known(market.buyer_classes, classes.max() + 1))]
    count = market.buyer_rows or min(_BUYER_ROWS, len(rows) if source.test else len(rows) // 3)
    if count > len(rows):
        raise InputError(f"market.buyer_rows={count} is more than the {len(rows)} there are")
    return rng.permutation(rows)[:count]


def _counts(
    market: MarketSettings,
    sellers: list[SimulatedSeller],
    left: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """How many rows of each class each seller gets."""
    if market.alpha is not None:
        total = min((market.rows or _ROWS) * len(sellers), left.sum())
        for _ in range(1_000 if total >= _FEWEST * len(sellers) else 0):
            shares = rng.dirichlet(np.full(len(sellers), market.alpha), len(left)).T
            counts = np.floor(shares * left * total / left.sum()).astype(int)
            if counts.sum(axis=1).min() >= _FEWEST:
                return counts
        raise InputError(
            "too few rows for so many sellers; lower market.sellers or raise market.alpha"
        )
    shares = np.array([_shares(seller, left) for seller in sellers])
    most = (left / np.maximum(shares.sum(axis=0), 1e-9)).min()
    for spare in range(2 * len(left)):  # rounding can ask a class for a row too many
        rows = [s.rows or market.rows or min(_ROWS, int(most) - spare) for s in sellers]
        counts, owed = np.zeros(shares.shape, dtype=int), np.zeros(len(left))
        for own, wanted, total in zip(counts, shares, rows, strict=True):
            owed += wanted * total  # what one seller's rounding left over goes to the next
            own += np.maximum(np.floor(owed) - 1, 0).astype(int) * (wanted > 0)
            for _ in range(total - own.sum()):
                own[np.where(wanted > 0, owed - own, -np.inf).argmax()] += 1
            owed -= own
        if min(rows) > 0 and (counts.sum(axis=0) <= left).all():
            return counts
    raise InputError(
        f"{market.dataset} has about {int(most)} rows for each seller; lower market.rows"
    )


def _shares(seller: SimulatedSeller, left: np.ndarray) -> np.ndarray:
    everything = np.arange(len(left))
    if seller.major:
        major = np.isin(everything, _known(seller.major, len(left)))
        shares = np.where(major, seller.major_share / major.sum(), 0)
        shares[~major] = (1 - seller.major_share) / max((~major).sum(), 1)
    elif seller.classes is not None:
        shares = np.isin(everything, _known(seller.classes, len(left))).astype(float)
    else:
        shares = left.astype(float)
    return shares / shares.sum()


def _spoiled(y: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """A wrong label is one of this seller's other labels."""
    names, codes = np.unique(y, return_inverse=True)
    if wrong := round(share * len(y)) * (len(names) > 1):
        rows = rng.permutation(len(y))[:wrong]
        codes[rows] = (codes[rows] + rng.integers(1, len(names), wrong)) % len(names)
    return names[codes]
