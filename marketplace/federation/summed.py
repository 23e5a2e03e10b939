"""Trains summing learners side by side: one message to each seller for each round of them all."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from flwr.app import ConfigRecord, Message
from safetensors.numpy import save

from marketplace.events import Event
from marketplace.federation.batched import Checkpoints, finished_trial, keep_trial, split_wave
from marketplace.federation.dispatcher import Dispatcher
from marketplace.federation.envelope import Envelope
from marketplace.federation.messages import (
    Agreement,
    Arrays,
    Evaluate,
    Payload,
    Sample,
    Score,
    Sum,
    SumJob,
    Summed,
    chained,
)
from marketplace.federation.replies import open_reply, read_array, read_body, refuse
from marketplace.learning.summing import Fit, SummingLearner
from marketplace.seeds import derive
from marketplace.selection.trial import Trial
from strategies.base import read_scores

# A checkpoint costs as much as several rounds, and a crash loses only the rounds since the last.
_CHECKPOINT_ROUNDS, _CHECKPOINT_SECONDS = 32, 5.0
# Weights are multiples of this, so that rows of equal weight have a weight of exactly 1.
_WEIGHT_STEP = 2.0**-12


@dataclass
class _Model:
    """One trial's training. `samples` and `weights` say, by seller, which rows count how much."""

    fit: Fit
    samples: dict[str, Sample]
    weights: dict[str, float]
    questions: list[bytes] = field(default_factory=list)
    digests: list[str] = field(default_factory=lambda: [""])  # of the first 0, 1, ... questions
    shape: tuple[int, ...] = ()  # of the answer to the last question

    def record(self, question: bytes) -> None:
        self.questions.append(question)
        self.digests.append(chained(self.digests[-1], question))

    def ask(self) -> None:
        question = self.fit.ask()
        self.record(save({k: np.ascontiguousarray(v) for k, v in question.arrays.items()}))
        self.shape = question.shape

    def job(self, seller: str, first: int) -> SumJob:
        lengths = list(map(len, self.questions[first:]))
        return SumJob(sample=self.samples[seller], after=self.digests[first], lengths=lengths)

    def snapshot(self) -> Arrays:
        return {
            **{f"state/{name}": array for name, array in self.fit.state.items()},
            "questions": np.frombuffer(b"".join(self.questions), dtype=np.uint8),
            "lengths": np.array(list(map(len, self.questions))),
        }

    def restore(self, saved: Arrays) -> None:
        self.fit.state = _under("state/", saved)
        for question in np.split(saved["questions"], saved["lengths"].cumsum()[:-1]):
            self.record(question.tobytes())


@dataclass(frozen=True)
class SummedTrainer:
    dispatcher: Dispatcher
    store: Checkpoints
    learner: SummingLearner
    agreement: Agreement
    sellers: Sequence[str]  # in the order of a trial's arrays
    seed: int  # all models make the same random draws, which takes noise out of comparing them
    message_bytes: float

    def train(
        self, key: str, title: str, trials: Sequence[Trial], scored: bool = True
    ) -> list[Trial]:
        """As `BatchedTrainer.train`."""
        pending = [n for n in range(len(trials)) if self.store.get(f"{key}/{n}") is None]
        sizes = self.learner.answer_bytes, self.message_bytes, len(self.dispatcher.nodes)
        for label, part in split_wave(title, pending, *sizes):
            self._train_part(key, label, {n: self._model(trials[n]) for n in part}, scored)
        return [finished_trial(self.store, f"{key}/{n}", trial) for n, trial in enumerate(trials)]

    def _model(self, trial: Trial) -> _Model:
        """A row's weight is its seller's share over its rows, scaled to the effective size."""
        samples, weights = {}, {}
        for seller, rows, share in zip(self.sellers, trial.rows, trial.mixture, strict=True):
            if rows:
                seed = derive(trial.seed, seller)
                samples[seller] = Sample(rows=int(rows), sample_seed=seed, source=trial.source)
                steps = round(trial.size * share / rows / _WEIGHT_STEP)
                weights[seller] = max(steps, 1) * _WEIGHT_STEP
        return _Model(self.learner.new_fit(self.seed), samples, weights)

    def _train_part(self, key: str, title: str, models: dict[int, _Model], scored: bool) -> None:
        checkpoint, rounds = f"{key}/rounds/{min(models)}-{max(models)}", self.learner.rounds
        if saved := self.store.arrays(checkpoint):
            for number, model in models.items():
                model.restore(_under(f"{number}/", saved))
        due = time.monotonic() + _CHECKPOINT_SECONDS
        for done in range(self.store.get(checkpoint) or 0, rounds):
            self.dispatcher.watch(Event(text=title, done=done, total=rounds))
            self._round(list(models.values()))
            if (done + 1) % _CHECKPOINT_ROUNDS == 0 or time.monotonic() > due:
                arrays = {f"{n}/{k}": v for n, m in models.items() for k, v in m.snapshot().items()}
                self.store.put(checkpoint, done + 1, arrays, exchanges=done + 1)
                due = time.monotonic() + _CHECKPOINT_SECONDS
        weights, losses = zip(*(model.fit.result() for model in models.values()), strict=True)
        scores = self._scores(np.stack(weights)) if scored else [None] * len(models)
        with self.store.transaction():
            self.store.put(checkpoint, rounds, exchanges=rounds + scored)
            for number, own, loss, score in zip(models, weights, losses, scores, strict=True):
                keep_trial(self.store, f"{key}/{number}", loss, score, None if scored else own)
        self.dispatcher.watch(Event(text=title, done=rounds, total=rounds))

    def _round(self, models: list[_Model]) -> None:
        """A seller is sent the newest questions, and then all of them if it has lost track."""
        for model in models:
            model.ask()
        held = {s: own for s in self.sellers if (own := [m for m in models if s in m.samples])}
        replies = self._exchange(held, first=len(models[0].questions) - 1)
        if lost := {s: own for s, own in held.items() if read_body(s, replies[s], Summed).lost}:
            replies |= self._exchange(lost, first=0)
        totals = {id(model): np.zeros(model.shape) for model in models}
        for seller, own in held.items():
            ends = np.cumsum([math.prod(model.shape) for model in own]).tolist()
            flat = read_array(seller, replies[seller], "sums", (ends[-1],))
            for model, start, end in zip(own, [0, *ends], ends, strict=False):
                sums = flat[start:end].reshape(model.shape)
                if fault := model.fit.fault(sums, model.samples[seller].rows):
                    raise refuse(seller, fault)
                weight = model.weights[seller]
                totals[id(model)] += sums if weight == 1 else np.float64(weight) * sums
        for model in models:
            model.fit.tell(totals[id(model)])

    def _exchange(self, held: dict[str, list[_Model]], first: int) -> dict[str, Payload]:
        """Send each seller the questions of its models, from the one numbered `first` on."""
        messages, nonces = [], []
        for seller, own in held.items():
            request = Sum(agreement=self.agreement, jobs=[m.job(seller, first) for m in own])
            joined = b"".join(question for model in own for question in model.questions[first:])
            envelope = Envelope([Payload.of(request, questions=np.frombuffer(joined, np.uint8))])
            content, cells = envelope.to_record(), sum(math.prod(model.shape) for model in own)
            content["limits"] = ConfigRecord({"reply_bytes": cells * np.float32().nbytes})
            messages.append(Message(content, self.dispatcher.nodes[seller], "train"))
            nonces.append(envelope.nonce)
        replies = zip(held, self.dispatcher.exchange(messages), nonces, strict=True)
        return {seller: open_reply(seller, reply, nonce, 1)[0] for seller, reply, nonce in replies}

    def _scores(self, weights: np.ndarray) -> list[Score | None]:
        buyer, request = self.dispatcher.roster.buyer, Evaluate(agreement=self.agreement)
        reply = self.dispatcher.ask({buyer: Payload.of(request, weights=weights)})[buyer]
        return read_scores(buyer, reply, len(weights), self.agreement)


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
