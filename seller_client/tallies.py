"""Answers a summing learner's questions, and remembers how far each model has come."""

import numpy as np
from safetensors.numpy import load

from marketplace.errors import RefusalError
from marketplace.federation.messages import Arrays, Payload, Sample, Sum, Summed, chained
from marketplace.learning.summing import SummingLearner, Tally
from marketplace.party.masks import Masks
from marketplace.party.policy import Policy
from marketplace.privacy.secure_sum import encode, largest
from marketplace.split import picked
from seller_client.sampler import RowSampler


class Tallies:
    """A cache of the last request's tallies. Without it, the platform sends all questions again."""

    def __init__(self, sampler: RowSampler, policy: Policy, masks: Masks) -> None:
        self._sampler, self._policy, self._masks = sampler, policy, masks
        self._owner: tuple[SummingLearner, str] | None = None
        self._kept: dict[tuple[Sample, str], Tally] = {}

    def answer(self, learner: SummingLearner, request: Sum, arrays: Arrays, pilot: int) -> Payload:
        jobs, owner = request.jobs, (learner, request.agreement.terms.study)
        for job in jobs:
            self._policy.check_update(job.sample.rows)
        joined = arrays.get("questions", np.empty(0)).tobytes()
        if len(joined) != sum(sum(job.lengths) for job in jobs):
            raise RefusalError("the request's 'questions' do not fit its jobs")
        kept = self._kept if owner == self._owner else {}
        self._owner, self._kept = owner, {}  # A failure leaves no tally that is half moved on.
        fresh = iter(self._new(learner, request, pilot))
        moved, sums, start = {}, [], 0
        for job in jobs:
            tally = kept.pop((job.sample, job.after), None) if job.after else next(fresh)
            if tally is None:
                return Payload.of(Summed(lost=True))
            digest = job.after
            for length in job.lengths:
                question, start = joined[start : start + length], start + length
                tally.follow(load(question))
                digest = chained(digest, question)
            moved[job.sample, digest] = tally
            sums.append(tally.sums(self._policy.min_bin).ravel())
        self._kept = moved
        if (masking := request.masking) is None:
            return Payload.of(Summed(), sums=np.concatenate(sums, dtype=np.float32))
        self._masks.check(masking, len(sums))
        weighted = (
            np.float64(term.factor) * own for term, own in zip(masking.terms, sums, strict=True)
        )
        limit = largest(wide=True) / (1 + len(masking.keys))
        words = [encode(own.clip(-limit, limit), wide=True) for own in weighted]
        self._masks.hide(words, masking, request.agreement.terms.study)
        return Payload.of(Summed(), masked=np.concatenate(words))

    def _new(self, learner: SummingLearner, request: Sum, pilot: int) -> list[Tally]:
        """A tally for each job that starts from its first question."""
        if not (samples := [job.sample for job in request.jobs if not job.after]):
            return []
        x, y, weights, drawn = self._sampler.take(request.agreement, samples, pilot)
        for rows in drawn:
            self._policy.check_update(len(rows))
        return [learner.new_tally(x[rows], y[rows], picked(weights, rows)) for rows in drawn]
