"""The platform's side of `privacy.epsilon`: statistics once, then one noisy training."""

import secrets
from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from marketplace.config.privacy import private_rounds
from marketplace.errors import some
from marketplace.federation.messages import Arrays, Masking, Payload, Simulation, Term
from marketplace.federation.private import Gradient, Summarise, Summarised
from marketplace.federation.replies import read_array, read_body, read_words, refuse
from marketplace.learning.private.descent import Descent, round_noise
from marketplace.learning.private.statistics import KNOTS, Statistics, shapes, visible
from marketplace.ot.distance import Landscape
from marketplace.ot.measure import Measure
from marketplace.ot.names import spread
from marketplace.privacy.mechanisms import clip
from marketplace.privacy.releases import release_class
from marketplace.privacy.secure_sum import total, word_type
from marketplace.selection.trial import Trial
from marketplace.study.handshake import Handshake
from marketplace.study.stage import Federation
from marketplace.study.store import INTAKE, NOISY_ROUNDS

_TITLE = "Formal training"
_SURE = 3  # standard deviations of the noise


def ask_statistics(federation: Federation, market: Handshake) -> Arrays:
    """The sellers' arrays, stacked as `Statistics.of` reads them, and the `buyer`'s totals."""
    wanted = shapes(market.agreement.layout)
    keys = market.sum_keys if market.settings.privacy.secure_sum else {}

    def request(party: str) -> Payload:
        others = {name: key for name, key in keys.items() if name != party}
        return Payload.of(Summarise(agreement=market.agreement, keys=others))

    replies = federation.dispatcher.ask({name: request(name) for name in market.headers})
    buyer, sellers = federation.dispatcher.roster.buyer, market.order.sellers
    read = [read_body(name, replies[name], Summarised).rows for name in sellers]
    for name, rows, stock in zip(sellers, read, market.order.stock, strict=True):
        if rows > stock:
            raise refuse(name, "its statistics cover more rows than it has")
    arrays = {
        part: np.stack([read_array(name, replies[name], part, shape) for name in sellers])
        for part, shape in wanted.items()
    }
    own = read_array(buyer, replies[buyer], "totals", wanted["totals"])
    return arrays | {"read": np.array(read), "buyer": own}


def landscape_of(arrays: Arrays, market: Handshake) -> Landscape:
    """Each cell that stands out from the noise is one point, with its class or its knot."""
    layout, release = market.agreement.layout, market.settings.release
    sigma = Statistics.of(arrays, market.agreement).sigma

    def measure(totals: np.ndarray, sigma: float) -> Measure:
        cells = np.flatnonzero(visible(totals, sigma))
        mass = np.maximum(totals[cells, -1], 1)
        means = clip(totals[cells, :-1] / mass[:, None])
        if layout.labels:
            return Measure(np.hstack([means, means]), mass, cells)
        return Measure(np.column_stack([means, KNOTS[cells]]), mass)

    buyer = measure(arrays["buyer"], sigma * release_class(release.name).private)
    naming = spread(buyer) + release_class("dp").hidden_spread
    named = release.by_name and bool(layout.labels)
    sellers = [measure(own, sigma) for own in arrays["totals"]]
    return Landscape(sellers, buyer, power=release.power, naming=naming * named)


def class_notes(arrays: Arrays, market: Handshake) -> Iterator[str]:
    """Sellers name no labels, but their noisy counts show how many rows have one of the buyer's."""
    if not (classes := len(market.agreement.layout.labels)):
        return
    found = Statistics.of(arrays, market.agreement)
    most = found.totals[..., -1].sum(axis=1) + _SURE * found.sigma * np.sqrt(classes)
    if apart := list(compress(market.order.sellers, most < found.read / 2)):
        yield (
            f"Most rows of {some(apart)} have none of the buyer's labels, and teach nothing. If "
            "they mean the same classes, spell them alike; otherwise see exclude=."
        )


def simulation(
    federation: Federation, market: Handshake, trials: Sequence[Trial]
) -> tuple[Simulation, Arrays]:
    """What the buyer needs in order to stand in for these trainings."""
    arrays = {k: v for k, v in federation.store.arrays(INTAKE).items() if k != "buyer"}
    rows, seeds = [trial.rows.tolist() for trial in trials], [trial.seed for trial in trials]
    return Simulation(rows=rows, seeds=seeds, rounds=private_rounds(market.settings)), arrays


def train_privately(federation: Federation, market: Handshake, rows: np.ndarray) -> np.ndarray:
    """The model's weights. A resumed round asks what it asked before, and so costs nothing."""
    store, agreement, rounds = federation.store, market.agreement, private_rounds(market.settings)
    centre = Statistics.of(store.arrays(INTAKE), agreement).centre(rows)
    descent = Descent(agreement.layout, centre, rounds, round_noise(agreement, rows, rounds))
    if store.get(NOISY_ROUNDS) is None:
        store.put(NOISY_ROUNDS, 0, {"state": descent.start(), "centre": centre})
    state, centre = (store.arrays(NOISY_ROUNDS)[name] for name in ("state", "centre"))
    bought = {name: count for name, count in market.order.by_name(rows).items() if count}
    for done in range(store.get(NOISY_ROUNDS), rounds):
        federation.progress(_TITLE, done, rounds)
        arrays = {"weights": state[0].astype(np.float32), "centre": centre.astype(np.float32)}
        summed = _sum_gradients(federation, market, bought, done, arrays)
        state = descent.step(state, summed / rows.sum(), done)
        store.put(NOISY_ROUNDS, done + 1, {"state": state, "centre": centre}, exchanges=done + 1)
    federation.progress(_TITLE, rounds, rounds)
    return descent.model(state)


def _sum_gradients(
    federation: Federation, market: Handshake, bought: dict[str, int], done: int, arrays: Arrays
) -> np.ndarray:
    secure, nonce = market.settings.privacy.secure_sum, secrets.token_hex(16)
    same = {"agreement": market.agreement, "round": done, "rounds": private_rounds(market.settings)}

    def request(seller: str) -> Payload:
        masking = None
        if secure:
            keys = {n: key for n, key in market.sum_keys.items() if n in bought and n != seller}
            term = Term(slot=0, partners=list(keys))
            masking = Masking(nonce=nonce, round=done, keys=keys, terms=[term])
        own = {"rows": bought[seller], "masking": masking}
        return Payload.of(Gradient.model_validate(same | own), **arrays)

    replies, weights = federation.dispatcher.ask({n: request(n) for n in bought}), arrays["weights"]
    if not secure:
        return np.sum([read_array(*own, "gradient", weights.shape) for own in replies.items()], 0)
    words = [read_words(*own, word_type(True), (1, weights.size)) for own in replies.items()]
    return total(words, wide=True).reshape(weights.shape)
