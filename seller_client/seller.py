from pathlib import Path

import numpy as np

from marketplace.errors import InputError, RefusalError
from marketplace.federation.messages import (
    Appraise,
    Arrays,
    Done,
    Payload,
    Request,
    Settle,
    Sum,
    Terms,
    Train,
    Trained,
)
from marketplace.federation.precision import narrow, widen
from marketplace.files import write_whole
from marketplace.learning.learners import LocalRound, draw_batches
from marketplace.learning.summing import SummingLearner
from marketplace.party.policy import Policy
from marketplace.party.worker import Worker, stacked
from seller_client.sampler import RowSampler
from seller_client.scores import appraise
from seller_client.tallies import Tallies


class Seller(Worker):
    role = "seller"

    def __init__(self, name: str, path: Path, policy: Policy, state: Path) -> None:
        super().__init__(name, path, policy, state)
        self.sampler = RowSampler(self.data, self.offered, self.ledger)
        self.tallies = Tallies(self.sampler, policy)

    def offer(self, order: np.ndarray) -> np.ndarray:
        """Every study draws from the same `max_rows` rows, so the limit holds across studies."""
        if self.data.labels is None:
            where = f"a column '{self.reading.label or 'label'}' (data.label= names another)"
            forms = {"table": where}.get(self.data.kind, "an array y, or a folder for each class")
            raise InputError(f"{self.data.path} has no labels; a seller needs {forms}")
        return order[: self.policy.max_rows]

    def pilot(self, terms: Terms) -> int:
        return min(terms.pilot, len(self.offered))

    def serve(self, request: Request, arrays: Arrays) -> Payload:
        match request:
            case Train():
                return self._train(request, arrays)
            case Sum(agreement=agreement):
                if not isinstance(learner := self.learner(agreement), SummingLearner):
                    raise RefusalError(f"model={agreement.model.name} is not trained from sums")
                return self.tallies.answer(learner, request, arrays, self.pilot(agreement.terms))
            case Appraise(release=release):
                self.check(release)
                appraise(self, release, arrays)
            case Settle(terms=terms, statement=statement):
                content = statement.model_dump_json(indent=2)
                write_whole(self.folder(terms) / "statement.json", content)
            case _:
                raise RefusalError(f"a seller does not answer '{request.kind}'")
        return Payload.of(Done())

    def _train(self, request: Train, arrays: Arrays) -> Payload:
        agreement, jobs = request.agreement, request.jobs
        for job in jobs:
            self.policy.check_rows(job.rows)
        learner = self.learner(agreement)
        half = any(array.dtype == np.uint16 for array in arrays.values())
        arrays = {name: widen(array, learner.trainable) for name, array in arrays.items()}
        start = stacked(arrays, "weights", learner.size, len(jobs))
        corrections = None
        if "corrections" in arrays:
            corrections = stacked(arrays, "corrections", learner.trainable, len(jobs))
        x, y, samples = self.sampler.take(agreement, jobs, self.pilot(agreement.terms))
        for job, sample in zip(jobs, samples, strict=True):  # the rows that are really touched
            self.policy.check_rows(min(len(sample), job.steps * agreement.sgd.batch_size))
        sgd = agreement.sgd
        rounds = [
            LocalRound(
                weights=start[number],
                rows=samples[number],
                batches=draw_batches(samples[number], job.steps, sgd.batch_size, job.order_seed),
                sgd=sgd,
                mu=request.mu,
                correction=None if corrections is None else corrections[number],
                seed=job.order_seed,
                fixed=request.fixed,
            )
            for number, job in enumerate(jobs)
        ]
        weights, losses = learner.local_steps(x, y, rounds)
        sound = np.isfinite(weights).all(axis=1) & np.isfinite(losses)
        weights[~sound] = start[~sound]
        reply = Trained(
            rows=[job.rows for job in jobs],
            losses=[max(loss, 0) if ok else None for loss, ok in zip(losses, sound, strict=True)],
        )
        if half:
            return Payload.of(reply, changes=narrow(weights - start, learner.trainable))
        return Payload.of(reply, weights=weights)
