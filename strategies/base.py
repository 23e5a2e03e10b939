"""What all strategies share: who is asked for what, and the checks on their replies."""

import logging
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy

from marketplace.errors import InputError, MarketError
from marketplace.federation.envelope import Envelope
from marketplace.federation.messages import (
    Agreement,
    Arrays,
    Evaluate,
    Job,
    Masking,
    Payload,
    Score,
    Scores,
    Source,
    Train,
    Trained,
)
from marketplace.federation.precision import narrow, widen
from marketplace.federation.replies import open_reply, read_array, read_body, refuse
from marketplace.learning.metrics import get_metric
from marketplace.seeds import derive


@dataclass(frozen=True)
class Course:
    """One model's training: by seller, the rows it uses, its steps a round and its weight."""

    rows: Mapping[str, int]
    steps: Mapping[str, int]
    shares: Mapping[str, float]
    seed: int
    source: Source = "pilot"
    judged: bool = True

    def __post_init__(self) -> None:
        if not self.rows or min(self.rows.values()) < 1:
            raise ValueError("a model needs rows from at least one seller; omit those with none")

    def job(self, seller: str, server_round: int) -> Job:
        return Job(
            rows=self.rows[seller],
            steps=self.steps[seller],
            sample_seed=derive(self.seed, seller),
            order_seed=derive(self.seed, server_round, seller),
            source=self.source,
            judged=self.judged,
        )


@dataclass(frozen=True)
class Round:
    """One model's round, over its trainable parameters, with sellers in the order of names."""

    model: int
    sellers: list[str]
    start: np.ndarray  # x: (size,)
    local: np.ndarray  # y_i: (sellers, size)
    shares: np.ndarray  # p_i
    horizons: np.ndarray  # a_i: how many plain steps each seller's round amounts to


@dataclass(frozen=True)
class Schedule:
    """Rounds are numbered from 1. By default all are alike."""

    rates: Sequence[float] = ()  # each round's learning rate; any further rounds keep the last
    fixed_after: int | None = None  # the last round that updates BatchNorm's statistics

    def rate(self, server_round: int) -> float:
        return self.rates[min(server_round, len(self.rates)) - 1]

    def fixes_statistics(self, server_round: int) -> bool:
        return self.fixed_after is not None and server_round > self.fixed_after


class MarketStrategy(Strategy):
    """Trains `courses` side by side. The arrays hold `weights`, with one row for each course.

    Unlike Flower's FedAvg it asks exactly the sellers that a course buys from, and never
    averages without one of them. `nodes` gives each party's node id. The first `trainable`
    entries of a row follow the strategy's rule; the rest are buffers, and are averaged.
    """

    mu = 0.0
    half = False  # whether the trainable numbers travel in 16 bits
    arrays_sent = 1  # of a model's size in each request, by which a wave is cut into parts
    schedule = Schedule()  # It sets `agreement.sgd.lr` anew for each round.

    def __init__(
        self,
        agreement: Agreement,
        courses: Sequence[Course],
        nodes: Mapping[str, int],
        buyer: str,
        trainable: int,
    ) -> None:
        self.agreement, self.courses, self.trainable = agreement, courses, trainable
        self.nodes, self.buyer = nodes, buyer
        # All that must be saved, beside the weights, to continue. A NaN loss means diverged.
        self.state: Arrays = {"losses": np.zeros(len(courses))}
        self.scores: list[Score | None] = []
        self._weights: np.ndarray = np.empty((0, 0))
        self._asked: dict[int, tuple[str, str]] = {}

    @abstractmethod
    def combine(self, update: Round) -> np.ndarray:
        """The new global parameters (size,)."""

    def checked(self, update: Round) -> np.ndarray:
        """As `combine`, which may be a user's own."""
        if np.shape(combined := self.combine(update)) != update.start.shape:
            raise InputError(
                f"{type(self).__name__}.combine must return an array of shape "
                f"{update.start.shape}, like update.start, and not {np.shape(combined)}"
            )
        return combined

    def corrections(self, seller: str, models: list[int]) -> Arrays:
        """Further arrays for a seller's request."""
        return {}

    def summary(self) -> None:
        logging.getLogger("flwr").info("\t%d models in lockstep", len(self.courses))

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        self._weights, self._asked = arrays["weights"].numpy(), {}
        if self.schedule.rates:
            sgd = self.agreement.sgd.model_copy(update={"lr": self.schedule.rate(server_round)})
            self.agreement = self.agreement.model_copy(update={"sgd": sgd})
        messages, fixed = [], self.schedule.fixes_statistics(server_round)
        for seller in sorted({seller for course in self.courses for seller in course.rows}):
            if models := self._models_at(seller):
                jobs = [self.courses[model].job(seller, server_round) for model in models]
                body = Train(
                    agreement=self.agreement,
                    jobs=jobs,
                    mu=self.mu,
                    fixed=fixed,
                    masking=self._masking(seller, models, server_round),
                )
                sent = {"weights": self._weights[models], **self.corrections(seller, models)}
                if self.half:
                    sent = {name: narrow(rows, self.trainable) for name, rows in sent.items()}
                messages.append(self._message(seller, Payload.of(body, **sent), "train"))
        return messages

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord, MetricRecord]:
        returned: dict[tuple[int, str], tuple[np.ndarray, float | None]] = {}
        for seller, payload in self._open(replies):
            models = self._models_at(seller)
            body = read_body(seller, payload, Trained)
            local = self._read_weights(seller, payload, models)
            if body.rows != [self.courses[model].rows[seller] for model in models]:
                raise refuse(seller, "it trained on other numbers of rows than it was asked to")
            if len(body.losses) != len(models):
                raise refuse(seller, "it does not give one loss for each model")
            for model, vector, loss in zip(models, local, body.losses, strict=True):
                returned[model, seller] = vector, loss
        weights, losses = self._weights.copy(), self.state["losses"]
        for model in np.flatnonzero(~np.isnan(losses)).tolist():
            sellers = sorted(self.courses[model].rows)
            vectors, own = zip(*(returned[model, seller] for seller in sellers), strict=True)
            merged, shares = self._merge(model, sellers, np.stack(vectors))
            if None in own or not np.isfinite(merged).all():
                losses[model] = np.nan
            else:
                weights[model], losses[model] = merged, shares @ own
        return ArrayRecord({"weights": Array(weights)}), MetricRecord({"loss": losses.tolist()})

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        self._asked = {}
        request = Payload.of(Evaluate(agreement=self.agreement), weights=arrays["weights"].numpy())
        return [self._message(self.buyer, request, "evaluate")]

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> MetricRecord:
        [(buyer, payload)] = self._open(replies)
        scores = read_scores(buyer, payload, len(self.courses), self.agreement)
        diverged = np.isnan(self.state["losses"])
        self.scores = [None if lost else s for s, lost in zip(scores, diverged, strict=True)]
        return MetricRecord({"score": [s.value if s else float("nan") for s in self.scores]})

    def _read_weights(self, seller: str, payload: Payload, models: list[int]) -> np.ndarray:
        """The seller's new weights (models, size). In 16 bits it sends their change instead."""
        shape = len(models), self._weights.shape[1]
        if not self.half:
            return read_array(seller, payload, "weights", shape)
        wide = {name: widen(words, self.trainable) for name, words in payload.arrays.items()}
        changes = read_array(seller, Payload(payload.body, wide), "changes", shape)
        with np.errstate(over="ignore"):
            return self._weights[models] + changes

    def _masking(self, seller: str, models: list[int], server_round: int) -> Masking | None:
        return None

    def _weighting(self, model: int, sellers: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """The shares and the horizons of a `Round`."""
        course, rate = self.courses[model], self.agreement.sgd.momentum
        shares = np.array([course.shares[seller] for seller in sellers], dtype=np.float64)
        steps = np.array([course.steps[seller] for seller in sellers])
        return shares / shares.sum(), (steps - rate * (1 - rate**steps) / (1 - rate)) / (1 - rate)

    def _merge(
        self, model: int, sellers: list[str], local: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        cut, (shares, horizons) = self.trainable, self._weighting(model, sellers)
        local = local.astype(np.float64)
        update = Round(model, sellers, self._weights[model, :cut], local[:, :cut], shares, horizons)
        with np.errstate(over="ignore", invalid="ignore"):
            merged = np.concatenate([self.checked(update), weighted(shares, local[:, cut:])])
            return merged.astype(np.float32), shares

    def _models_at(self, seller: str) -> list[int]:
        alive = ~np.isnan(self.state["losses"])
        return [n for n, course in enumerate(self.courses) if alive[n] and seller in course.rows]

    def _message(self, party: str, request: Payload, kind: str) -> Message:
        envelope = Envelope([request])
        self._asked[self.nodes[party]] = party, envelope.nonce
        return Message(envelope.to_record(), self.nodes[party], kind)

    def _open(self, replies: Iterable[Message]) -> Iterator[tuple[str, Payload]]:
        by_node = {reply.metadata.src_node_id: reply for reply in replies}
        if silent := [party for node, (party, _) in self._asked.items() if node not in by_node]:
            names = ", ".join(f"'{party}'" for party in silent)
            raise MarketError(f"no reply from {names}; a round is never averaged without a party")
        for node, (party, nonce) in self._asked.items():
            yield party, open_reply(party, by_node[node], nonce, 1)[0]


def weighted(shares: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The sum of shares_i * rows_i, added in order: BLAS would round by its number of threads."""
    return np.einsum("i,ij->j", shares, rows)


def read_scores(
    buyer: str, payload: Payload, count: int, agreement: Agreement
) -> list[Score | None]:
    scores = read_body(buyer, payload, Scores).scores
    if len(scores) != count:
        raise refuse(buyer, f"it has {len(scores)} scores for {count} models")
    low, high = get_metric(agreement.metric).bounds
    if any(score and not low <= score.value <= high for score in scores):
        raise refuse(buyer, f"it reports a score outside {low:g} to {high:g}")
    return scores
