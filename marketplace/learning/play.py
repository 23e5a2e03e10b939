"""A play: other sellers' models are finished on as few rows as the buyer has, and then judged."""

import math

import numpy as np

from marketplace.federation.messages import Play, Played
from marketplace.learning.blend.blender import Blender
from marketplace.learning.blend.model import at
from marketplace.learning.delivered import Model, estimates_by_purchase
from marketplace.learning.examples import Examples
from marketplace.learning.kinship import kinship
from marketplace.learning.metrics import get_metric
from marketplace.seeds import generator
from marketplace.split import Split
from marketplace.tasks import task_of

# What a purchase adds depends on the luck of the own rows, so they are drawn several times: up to
# so often, and until so many rows have been drawn.
_DRAWS, DRAWN_ROWS = 6, 1_600


def played(request: Play, models: list[Model], examples: Examples, judges: int) -> Played:
    """So many of the `examples` come first and judge. The own rows are drawn from the rest."""
    agreement, task = request.agreement, task_of(examples.layout)
    purchases, (judging, teaching) = (
        estimates_by_purchase(models, examples.x),
        np.split(np.arange(examples.split.rows), [judges]),
    )
    if not all(purchases):
        return Played()
    metric = get_metric(agreement.metric).for_buyer(examples.y, examples.layout)
    judged, scores = examples[judging], list[list[float]]()
    for own in _draws(request, examples.split, teaching):
        blender = Blender(examples[own], metric, agreement.terms.seed, agreement.noise_ratio)
        values, found = blender.features(judged.x), []
        for purchase in ({}, *purchases):
            blend = blender.blend(at(purchase, own))[0]
            outputs = blend.outputs_from(values, at(purchase, judging), task) + blend.offsets
            found.append(metric.measure(judged.predictions(outputs)))
        scores += [found] * bool(np.isfinite(found).all())
    least, most = (kinship(judged, at(purchases[n], judging)) for n in (0, -1))
    return Played(scores=scores, kinship=least, full_size=most)


def by_group(split: Split, rows: np.ndarray) -> np.ndarray:
    """Each group's rows follow its first one."""
    _, first, group = np.unique(split[rows].together, return_index=True, return_inverse=True)
    return rows[np.argsort(first[group], kind="stable")]


def _draws(request: Play, split: Split, teaching: np.ndarray) -> list[np.ndarray]:
    """Rows like the buyer's: as many, and of about as many groups."""
    rng, found = generator(request.agreement.terms.seed, "play"), []
    for _ in range(min(math.ceil(DRAWN_ROWS / request.rows), _DRAWS)):
        rows = rng.permutation(teaching)
        if request.groups is not None:
            together = split.together[rows := by_group(split, rows)]
            of_as_many = np.isin(together, list(dict.fromkeys(together.tolist()))[: request.groups])
            rows = rng.permutation(rows[: max(of_as_many.sum(), request.rows)])
        found.append(rows[: request.rows])
    return found
