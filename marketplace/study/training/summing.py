"""Training from sums over the sellers' rows, such as the histograms that grow trees."""

import math
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from flwr.app import Message
from safetensors.numpy import save

from marketplace.config.limits import MOST_EXTRA_ROWS
from marketplace.errors import MarketError, quoted
from marketplace.federation.dispatcher import Dispatcher, Questions
from marketplace.federation.messages import (
    Agreement,
    Arrays,
    Payload,
    Sample,
    Sum,
    SumJob,
    Summed,
    Term,
    chained,
)
from marketplace.federation.replies import read_array, read_body, read_words, refuse
from marketplace.learning.learners import start_seed
from marketplace.learning.summing import Fit, SummingLearner
from marketplace.privacy.secure_sum import total, word_type
from marketplace.seeds import derive
from marketplace.selection.trial import Trial
from marketplace.study.plan import Plan
from marketplace.study.training.loop import Algorithm, named_under, within
from marketplace.study.training.sums import OpenSum, SecureSum

# Weights are multiples of this, so that rows of equal weight have a weight of exactly 1.
_WEIGHT_STEP = 2.0**-12


@dataclass
class _Model:
    """One trial's training. `samples` and `weights` say, by seller, which rows count how much."""

    slot: int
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

    def term(self, seller: str) -> Term:
        partners = [name for name in self.samples if name != seller]
        return Term(slot=self.slot, partners=partners, factor=self.weights[seller])

    def added(self, parts: dict[str, np.ndarray]) -> np.ndarray:
        found = np.zeros(self.shape)
        for seller, sums in parts.items():
            if fault := self.fit.fault(sums, self.samples[seller].rows + MOST_EXTRA_ROWS):
                raise refuse(seller, fault)
            weight = self.weights[seller]
            found += sums if weight == 1 else np.float64(weight) * sums
        return found

    def unmasked(self, parts: dict[str, np.ndarray]) -> np.ndarray:
        """The sellers have applied their weights. Only their total can be checked."""
        found = total(parts.values(), wide=True)
        rows = sum(
            (own.rows + MOST_EXTRA_ROWS) * self.weights[n] for n, own in self.samples.items()
        )
        if fault := self.fit.fault(found, math.ceil(rows)):
            raise MarketError(f"the secure sum of {quoted(parts)} was refused: {fault}")
        return found

    def snapshot(self) -> Arrays:
        return {
            **within("state", self.fit.state),
            "questions": np.frombuffer(b"".join(self.questions), dtype=np.uint8),
            "lengths": np.array(list(map(len, self.questions))),
        }

    def restore(self, saved: Arrays) -> None:
        self.fit.state = named_under("state", saved)
        for question in np.split(saved["questions"], saved["lengths"].cumsum()[:-1]):
            self.record(question.tobytes())


class Summing(Algorithm):
    def __init__(
        self,
        plan: Plan,
        dispatcher: Dispatcher,
        agreement: Agreement,
        learner: SummingLearner,
        sums: OpenSum,
    ) -> None:
        """`agreement` and `learner` are for one of the study's models."""
        self._sellers, self._nodes, self._sums = plan.order.sellers, dispatcher.nodes, sums
        self._agreement, self._learner, self.rounds = agreement, learner, learner.rounds
        self.model_bytes, self.message_bytes = 4 * learner.size, learner.answer_bytes
        self._masked = isinstance(sums, SecureSum)
        self.message_bytes *= 1 + self._masked  # Masked words are twice as wide.

    def init(self, trials: Sequence[Trial], saved: Arrays) -> None:
        self._models = models = [self._model(*own) for own in enumerate(trials)]
        for place, model in enumerate(models if saved else []):
            model.restore(named_under(place, saved))
        held = {seller: [m for m in models if seller in m.samples] for seller in self._sellers}
        self._held = {seller: own for seller, own in held.items() if own}

    def ask(self, done: int) -> list[Message]:
        """A seller is sent the newest questions, and then all of them if it has lost track."""
        for model in self._models:
            model.ask()
        self._answers: dict[str, Payload] = {}
        self._round = secrets.token_hex(16), done
        return self._questions(list(self._held), first=done)

    def combine(self, done: int, replies: list[Message]) -> list[Message]:
        repeated, answers = bool(self._answers), self._asked.answers(replies)
        self._answers |= answers
        lost = [seller for seller, own in answers.items() if read_body(seller, own, Summed).lost]
        if lost and not repeated:
            return self._questions(lost, first=0)
        parts: list[dict[str, np.ndarray]] = [{} for _ in self._models]
        for seller, own in self._held.items():
            ends = np.cumsum([math.prod(model.shape) for model in own]).tolist()
            answer, size = self._answers[seller], (ends[-1],)
            flat = (
                read_words(seller, answer, word_type(wide=True), size)
                if self._masked
                else read_array(seller, answer, "sums", size)
            )
            for model, start, end in zip(own, [0, *ends], ends, strict=False):
                parts[model.slot][seller] = flat[start:end].reshape(model.shape)
        for model, found in zip(self._models, parts, strict=True):
            model.fit.tell(model.unmasked(found) if self._masked else model.added(found))
        return []

    def state(self) -> Arrays:
        parts = (within(place, model.snapshot()) for place, model in enumerate(self._models))
        return {name: array for part in parts for name, array in part.items()}

    def result(self) -> list[tuple[np.ndarray, float]]:
        return [model.fit.result() for model in self._models]

    def _model(self, slot: int, trial: Trial) -> _Model:
        """A row's weight is its seller's share over its rows, scaled to the effective size."""
        samples, weights = {}, {}
        for seller, rows, share in zip(self._sellers, trial.rows, trial.mixture, strict=True):
            if rows:
                seed = derive(trial.seed, seller)
                samples[seller] = Sample(
                    rows=int(rows), sample_seed=seed, source=trial.source, judged=trial.judged
                )
                steps = round(trial.size * share / rows / _WEIGHT_STEP)
                weights[seller] = max(steps, 1) * _WEIGHT_STEP
        # All models make the same random draws, which takes noise out of comparing them.
        return _Model(slot, self._learner.new_fit(start_seed(self._agreement)), samples, weights)

    def _questions(self, sellers: list[str], first: int) -> list[Message]:
        """Each seller's questions, from the one numbered `first` on."""
        requests, reply_bytes = {}, {}
        for seller in sellers:
            own = self._held[seller]
            body = Sum(
                agreement=self._agreement,
                jobs=[model.job(seller, first) for model in own],
                masking=self._sums.masking([model.term(seller) for model in own], *self._round),
            )
            joined = b"".join(question for model in own for question in model.questions[first:])
            requests[seller] = Payload.of(body, questions=np.frombuffer(joined, np.uint8))
            reply_bytes[seller] = (8 if self._masked else 4) * sum(math.prod(m.shape) for m in own)
        self._asked = Questions(self._nodes, requests, "train", reply_bytes)
        return self._asked.messages
