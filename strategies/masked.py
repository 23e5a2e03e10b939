"""The built-in strategies under a secure sum, where the platform sees no single update."""

import secrets
from collections.abc import Callable, Iterable

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid

from marketplace.federation.messages import Arrays, Masking, Payload, Term, Trained
from marketplace.federation.replies import read_body, read_words, refuse
from marketplace.privacy.secure_sum import total, word_type
from strategies.base import MarketStrategy, Round
from strategies.fednova import FedNova
from strategies.scaffold import Scaffold
from strategies.scaffold_m import ScaffoldM


class Masked(MarketStrategy):
    """Follows `rule`, whose step is a weighted sum of the sellers' steps.

    The sellers apply the weights. A model's sum holds its loss, its step, and under SCAFFOLD the
    new control c. `masking` makes a request's part of it from the terms, a nonce and the round.
    """

    arrays_sent = 2

    def __init__(
        self, rule: MarketStrategy, masking: Callable[[list[Term], str, int], Masking]
    ) -> None:
        super().__init__(rule.agreement, rule.courses, rule.nodes, rule.buyer, rule.trainable)
        self.mu, self.half, self.state = rule.mu, rule.half, rule.state
        self._rule, self._masked, self._nonce = rule, masking, ""
        self._controlled = isinstance(rule, Scaffold)

    def combine(self, update: Round) -> np.ndarray:
        """The sum comes as the update of one seller."""
        if isinstance(self._rule, ScaffoldM):
            return self._rule.accelerated(update.model, update.start, update.local[0])
        return update.local[0]

    def corrections(self, seller: str, models: list[int]) -> Arrays:
        zero = np.zeros(self.trainable, dtype=np.float32)
        common = [self.state.get(f"control/{model}", zero) for model in models]
        return {"corrections": np.stack(common)} if self._controlled else {}

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        self._nonce = secrets.token_hex(16)
        messages = list(super().configure_train(server_round, arrays, config, grid))
        for message in messages:
            most = 8 * self._words * len(self.courses)
            message.content["limits"] = ConfigRecord({"reply_bytes": most})
        return messages

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord, MetricRecord]:
        weights, losses, cut = self._weights.copy(), self.state["losses"], self.trainable
        size, terms, diverged = weights.shape[1], dict[int, list[np.ndarray]](), list[int]()
        for seller, payload in self._open(replies):
            for model, words, sound in self._read_terms(seller, payload):
                terms.setdefault(model, []).append(words)
                diverged += [] if sound else [model]
        losses[diverged] = np.nan
        for model in terms.keys() - set(diverged):
            loss, step, control = np.split(total(terms[model], size > cut), [1, 1 + size])
            summed, one = weights[model] + step, np.ones(1)
            update = Round(model, [""], weights[model, :cut], summed[None, :cut], one, one)
            summed[:cut] = self.combine(update)
            weights[model], losses[model] = summed, max(loss[0], 0)
            if self._controlled:
                self.state[f"control/{model}"] = control.astype(np.float32)
        return ArrayRecord({"weights": Array(weights)}), MetricRecord({"loss": losses.tolist()})

    @property
    def _words(self) -> int:
        return 1 + self._weights.shape[1] + self.trainable * self._controlled

    def _read_terms(self, seller: str, payload: Payload) -> Iterable[tuple[int, np.ndarray, bool]]:
        models, body = self._models_at(seller), read_body(seller, payload, Trained)
        kind = word_type(self._weights.shape[1] > self.trainable)
        words = read_words(seller, payload, kind, (len(models), self._words))
        asked = [self.courses[model].rows[seller] for model in models]
        if body.rows != asked or len(body.losses) != len(models):
            raise refuse(seller, "it trained other models or rows than it was asked to")
        return zip(models, words, (loss is not None for loss in body.losses), strict=True)

    def _masking(self, seller: str, models: list[int], server_round: int) -> Masking:
        terms = [self._term(seller, model) for model in models]
        return self._masked(terms, self._nonce, server_round)

    def _term(self, seller: str, model: int) -> Term:
        sellers = sorted(self.courses[model].rows)
        shares, horizons = self._weighting(model, sellers)
        share, horizon = shares[sellers.index(seller)], horizons[sellers.index(seller)]
        return Term(
            slot=model,
            partners=[name for name in sellers if name != seller],
            share=share,
            factor=share * (shares @ horizons / horizon if isinstance(self._rule, FedNova) else 1),
            span=self.agreement.sgd.lr * horizon if self._controlled else None,
        )
