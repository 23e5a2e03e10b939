"""Training from sums over the sellers' rows, such as the histograms that grow trees."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from flwr.app import Message
from safetensors.numpy import save

from marketplace.federation.dispatcher import Dispatcher, Questions
from marketplace.federation.messages import (
    Agreement,
    Arrays,
    Payload,
    Sample,
    Sum,
    SumJob,
    Summed,
    chained,
)
from marketplace.federation.replies import read_array, read_body, refuse
from marketplace.learning.learners import start_seed
from marketplace.learning.summing import Fit, SummingLearner
from marketplace.seeds import derive
from marketplace.selection.trial import Trial
from marketplace.study.plan import Plan
from marketplace.study.training.loop import Algorithm, named_under, within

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
        self, plan: Plan, dispatcher: Dispatcher, agreement: Agreement, learner: SummingLearner
    ) -> None:
        """`agreement` and `learner` are for one of the study's models."""
        self._sellers, self._nodes = plan.order.sellers, dispatcher.nodes
        self._agreement, self._learner, self.rounds = agreement, learner, learner.rounds
        self.model_bytes, self.message_bytes = 4 * learner.size, learner.answer_bytes

    def init(self, trials: Sequence[Trial], saved: Arrays) -> None:
        self._models = models = list(map(self._model, trials))
        for place, model in enumerate(models if saved else []):
            model.restore(named_under(place, saved))
        held = {seller: [m for m in models if seller in m.samples] for seller in self._sellers}
        self._held = {seller: own for seller, own in held.items() if own}

    def ask(self, done: int) -> list[Message]:
        """A seller is sent the newest questions, and then all of them if it has lost track."""
        for model in self._models:
            model.ask()
        self._answers: dict[str, Payload] = {}
        return self._questions(list(self._held), first=done)

    def combine(self, done: int, replies: list[Message]) -> list[Message]:
        repeated, answers = bool(self._answers), self._asked.answers(replies)
        self._answers |= answers
        lost = [seller for seller, own in answers.items() if read_body(seller, own, Summed).lost]
        if lost and not repeated:
            return self._questions(lost, first=0)
        totals = {id(model): np.zeros(model.shape) for model in self._models}
        for seller, own in self._held.items():
            ends = np.cumsum([math.prod(model.shape) for model in own]).tolist()
            flat = read_array(seller, self._answers[seller], "sums", (ends[-1],))
            for model, start, end in zip(own, [0, *ends], ends, strict=False):
                sums = flat[start:end].reshape(model.shape)
                if fault := model.fit.fault(sums, model.samples[seller].rows):
                    raise refuse(seller, fault)
                weight = model.weights[seller]
                totals[id(model)] += sums if weight == 1 else np.float64(weight) * sums
        for model in self._models:
            model.fit.tell(totals[id(model)])
        return []

    def state(self) -> Arrays:
        parts = (within(place, model.snapshot()) for place, model in enumerate(self._models))
        return {name: array for part in parts for name, array in part.items()}

    def result(self) -> list[tuple[np.ndarray, float]]:
        return [model.fit.result() for model in self._models]

    def _model(self, trial: Trial) -> _Model:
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
        return _Model(self._learner.new_fit(start_seed(self._agreement)), samples, weights)

    def _questions(self, sellers: list[str], first: int) -> list[Message]:
        """Each seller's questions, from the one numbered `first` on."""
        requests, reply_bytes = {}, {}
        for seller in sellers:
            own = self._held[seller]
            body = Sum(agreement=self._agreement, jobs=[m.job(seller, first) for m in own])
            joined = b"".join(question for model in own for question in model.questions[first:])
            requests[seller] = Payload.of(body, questions=np.frombuffer(joined, np.uint8))
            reply_bytes[seller] = np.float32().nbytes * sum(math.prod(m.shape) for m in own)
        self._asked = Questions(self._nodes, requests, "train", reply_bytes)
        return self._asked.messages
