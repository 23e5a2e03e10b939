"""What a seller adds to the secure sums of a round: its weighted loss, step and control."""

import numpy as np

from marketplace.errors import RefusalError
from marketplace.federation.messages import Train
from marketplace.privacy.secure_sum import encode, largest, word_type
from seller_client.controls import Controls


def masked_terms(
    request: Train,
    steps: np.ndarray,
    losses: np.ndarray,
    corrections: np.ndarray | None,
    trainable: int,
    controls: Controls,
) -> tuple[np.ndarray, np.ndarray]:
    """The words of each job, and whether its numbers fit them. One that does not has diverged."""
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
