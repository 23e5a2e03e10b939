"""A seller's local steps of SGD in one round, and its answer: in the open, or under masks."""

import numpy as np

from marketplace.errors import RefusalError
from marketplace.federation.messages import Arrays, Payload, Train, Trained
from marketplace.federation.precision import narrow, widen
from marketplace.learning.learners import Learner, LocalRound
from marketplace.party.masks import Masks
from marketplace.party.worker import stacked
from marketplace.privacy.secure_sum import encode, largest, word_type
from marketplace.split import picked
from seller_client.controls import Controls
from seller_client.guard import NoGuard
from seller_client.sampler import Drawn


def local_steps(
    request: Train,
    arrays: Arrays,
    learner: Learner,
    drawn: Drawn,
    controls: Controls,
    masks: Masks,
    guard: NoGuard,
) -> Payload:
    jobs, sgd, masking = request.jobs, request.agreement.sgd, request.masking
    half = any(array.dtype == np.uint16 for array in arrays.values())
    arrays = {name: widen(array, learner.trainable) for name, array in arrays.items()}
    start, corrections = stacked(arrays, "weights", learner.size, len(jobs)), None
    if "corrections" in arrays:
        corrections = stacked(arrays, "corrections", learner.trainable, len(jobs))
        if masking is not None:
            corrections = controls.corrections(masking.round, jobs, corrections)
    rounds = [
        LocalRound(
            weights=start[number],
            rows=own,
            batches=guard.batches(own, job, sgd.batch_size, picked(drawn.weights, own)),
            sgd=sgd,
            mu=request.mu,
            correction=None if corrections is None else corrections[number],
            seed=job.order_seed,
            fixed=request.fixed,
        )
        for number, (job, own) in enumerate(zip(jobs, drawn.samples, strict=True))
    ]
    weights, losses = learner.local_steps(drawn.x, drawn.y, rounds)
    sound = np.isfinite(weights).all(axis=1) & np.isfinite(losses)
    weights[~sound], rows = start[~sound], [job.rows for job in jobs]
    if masking is not None:
        update = weights - start, losses, corrections
        words, fits = _masked_terms(request, *update, learner.trainable, controls)
        reply = Trained(rows=rows, losses=[0 if ok else None for ok in sound & fits])
        masks.hide(list(words), masking, request.agreement.terms.study)
        return Payload.of(reply, masked=words)
    told = [max(loss, 0) if ok else None for loss, ok in zip(losses, sound, strict=True)]
    reply = Trained(rows=rows, losses=told)
    if half:
        return Payload.of(reply, changes=narrow(weights - start, learner.trainable))
    return Payload.of(reply, weights=weights)


def _masked_terms(
    request: Train,
    steps: np.ndarray,
    losses: np.ndarray,
    corrections: np.ndarray | None,
    trainable: int,
    controls: Controls,
) -> tuple[np.ndarray, np.ndarray]:
    """Each job's weighted loss, step and control as words, and whether they fit.

    A job whose numbers do not has diverged.
    """
    masking, wide = request.masking, steps.shape[1] > trainable  # Buffers may hold large counts.
    if masking is None or len(masking.terms) != len(steps):
        raise RefusalError("the request's terms do not fit its jobs")
    own = np.empty((len(steps), 0), np.float32)
    if corrections is not None:
        spans = np.array([[term.span or 1] for term in masking.terms], np.float32)
        own = -steps[:, :trainable] / spans - corrections
        controls.keep(masking.round, request.jobs, own)
    words = np.zeros((len(steps), 1 + steps.shape[1] + own.shape[1]), word_type(wide))
    fits = np.zeros(len(steps), bool)
    for number, term in enumerate(masking.terms):
        loss = np.array([min(losses[number], largest(wide) / 2)], np.float32)
        values = np.concatenate([loss, steps[number], own[number]]) * term.share
        values[1 : 1 + trainable] = term.factor * steps[number, :trainable]
        fits[number] = max(values.max(), -values.min()) < term.share * largest(wide)
        if fits[number]:
            words[number] = encode(values, wide)
    return words, fits
