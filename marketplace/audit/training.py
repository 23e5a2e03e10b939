"""Tries to read rows back from training, as a buyer or a platform could.

Each attack meets the real worker under three policies. Where a worker refuses an exact study, the
same trick is tried on its noisy answers, with the whole of a new kit's epsilon.
"""

import tempfile
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
from safetensors.numpy import save

from marketplace.audit.subject import (
    answer,
    copy_rows,
    each_seller,
    new_study,
    own_schema,
    seller_of,
)
from marketplace.config.settings import (
    FIXED_FEATURES,
    USUAL_DELTA,
    Guarantee,
    ModelSettings,
    Settings,
)
from marketplace.errors import InputError
from marketplace.federation.messages import (
    Agreement,
    Hello,
    Job,
    Purpose,
    Sample,
    Sgd,
    Sum,
    SumJob,
    Train,
)
from marketplace.federation.private import Gradient, LeafSums
from marketplace.learning.learners import agreed_learner
from marketplace.learning.learners.trees import Trees
from marketplace.learning.learners.trees.columns import BINS, EDGES, Columns
from marketplace.learning.private.features import fixed_features, fixed_width
from marketplace.learning.private.network import BIAS, Network
from marketplace.learning.private.trees import RandomSplits, grid
from marketplace.party.policy import Policy, kit_policy, local_policy
from marketplace.party.reading import confirm_reading
from marketplace.party.worker import Worker
from marketplace.privacy import attacks
from marketplace.records import Frozen
from marketplace.schema import Schema
from marketplace.tasks import task_of

NEW_KIT = "a new kit"
_ROWS = 251  # of the file, on which the attacks run
_HANDFUL, _BATCH = 10, 64
_UNITS = 200_000  # weights in a wide first layer, at most
_CUTS = 12  # at which histograms are compared
_TREES = {"trees": 1, "depth": 2, "lr": 0.1, "min_leaf": 1, "min_gain": 0, "l2": 0, "cuts": 1}


class TrainingAudit(Frozen):
    format: Literal[3] = 3
    rows: int
    recovered: dict[str, dict[str, int]]  # by attack, and then by policy


class _Target:
    """A worker, and the two questions that the attacks need. Both go by what it will answer."""

    def __init__(self, settings: Settings, worker: Worker, layout: Schema) -> None:
        self._settings, self._worker, self.layout = settings, worker, layout
        self.width, self.rows = int(np.prod(layout.input_shape)), len(worker.offered)
        self.exact = self._study(ModelSettings(name="linear"), None) is not None

    def first_layer(
        self, hidden: list[int], rows: int, craft: Callable[[list[np.ndarray]], None] | None = None
    ) -> np.ndarray:
        """The summed gradient (units, width + 1) of the first layer, with each unit's bias last.

        `craft` changes that layer's weights in the same form, and the next one's (units, outputs).
        """
        units, outputs = (hidden or [self.layout.outputs])[0], self.layout.outputs
        rng = np.random.default_rng(0)
        layers = [rng.normal(size=(units, self.width + 1)) / np.sqrt(self.width) * bool(hidden)]
        layers += [rng.normal(size=(units, outputs)) / np.sqrt(units)] * len(hidden)
        if craft is not None:
            craft(layers)
        found = (self._update if self.exact else self._noisy_gradient)(hidden, rows, layers)
        return np.zeros((units, self.width + 1)) if found is None else found

    def beside(self, known: int, cuts: list[int]) -> np.ndarray:
        """Counts (cuts, columns, bins) of the rows up to each of these bins of a `known` column."""
        model = ModelSettings(name="trees", args=_TREES | {"columns": None})
        return (self._histograms if self.exact else self._noisy_leaves)(model, known, cuts)

    def edges(self) -> np.ndarray:
        """The finest (columns, EDGES) that can be asked for."""
        columns = Columns(self.layout)
        fine = np.where(columns.categories[:, None], grid(columns), np.linspace(-4, 4, EDGES))
        return fine.astype(np.float32) if self.exact else grid(columns)

    def _study(self, model: ModelSettings, guarantee: Guarantee | None) -> Agreement | None:
        agreed = new_study(self._settings, self.layout, model, guarantee)
        hello = Hello(
            study=agreed.terms.study,
            release=agreed.terms.release,
            model=model,
            encoder=None,
            purpose=Purpose(buyer="buyer", command="train", pilot=self.rows, budget=self.rows),
            guarantee=guarantee,
        )
        with suppress(Exception):  # It may refuse, or wait for its owner.
            self._worker.handle(hello, {})
            return agreed
        return None

    def _private_study(self, model: ModelSettings) -> Agreement | None:
        return self._study(model, Guarantee(epsilon=kit_policy().max_epsilon, delta=USUAL_DELTA))

    def _update(self, hidden: list[int], rows: int, layers: list[np.ndarray]) -> np.ndarray | None:
        """One step of SGD on one batch, as a buyer's settings can ask for."""
        if (agreed := self._study(ModelSettings(name="mlp", hidden=hidden), None)) is None:
            return None
        first, *rest = layers
        parts = [first[:, :-1], first[:, -1], *(own.T for own in rest)]
        start = np.concatenate(
            [*parts, np.zeros(self.layout.outputs * len(rest))], None, dtype="f4"
        )
        agreed = agreed.model_copy(update={"sgd": Sgd(lr=rows, batch_size=rows)})
        job = Job(rows=rows, sample_seed=0, source="stock", steps=1, order_seed=0)
        reply = answer(self._worker, Train(agreement=agreed, jobs=[job]), weights=start[None])
        if not reply:
            return None
        step, count = start - reply["weights"][0].astype(np.float64), first[:, :-1].size
        return np.column_stack([step[:count].reshape(len(first), -1), step[count : first.size]])

    def _noisy_gradient(
        self, hidden: list[int], rows: int, layers: list[np.ndarray]
    ) -> np.ndarray | None:
        model = ModelSettings(name="mlp", hidden=hidden, args=FIXED_FEATURES)
        if fixed_width(self.layout) != self.width or not (agreed := self._private_study(model)):
            return None
        network = Network(self.width, hidden, task_of(self.layout))
        shrunk = fixed_features(np.ones((1, self.width)), self.layout)[0]
        units, weights = np.append(shrunk, BIAS), np.zeros(network.size)
        for matrix, own in zip(
            network.matrices(weights)[1:], [(layers[0] / units).T, *layers[1:]], strict=False
        ):
            matrix[:] = own
        request = Gradient(agreement=agreed, rows=rows, number=0, share=1)
        reply = answer(self._worker, request, weights=weights, centre=np.zeros(self.width))
        return network.matrices(reply["sum"])[len(hidden)].T / units if reply else None

    def _histograms(self, model: ModelSettings, known: int, cuts: list[int]) -> np.ndarray:
        """The root splits at the cut, and its left side is counted."""
        edges, agreed = self.edges(), self._study(model, None)
        found = np.zeros((len(cuts), *edges.shape[:1], BINS))
        if agreed is None:
            return found
        margins, everything = task_of(self.layout).margins, np.full((len(edges), BINS // 8), 255)
        asked: dict[str, np.ndarray] = {
            "drawn": np.arange(len(edges)),
            "cuts": everything.astype(np.uint8),
        }
        asked |= {"open": np.packbits([0, 1, 0])}
        for own, cut in zip(found, cuts, strict=True):
            split: dict[str, np.ndarray] = {
                "column": np.full(3, known, np.int32),
                "right": np.tile(np.packbits(np.arange(BINS) > cut), (3, 1)),
                "steps": np.zeros((margins, 3, 2), np.float32),
            }
            first: dict[str, np.ndarray] = {"edges": edges, "base": np.zeros(margins, np.float32)}
            questions = [save(first | asked), save(split | asked)]
            sample = Sample(rows=self.rows, sample_seed=0, source="stock")
            job = SumJob(sample=sample, after="", lengths=list(map(len, questions)))
            joined = np.frombuffer(b"".join(questions), np.uint8)
            if reply := answer(self._worker, Sum(agreement=agreed, jobs=[job]), questions=joined):
                own[:] = reply["sums"][:-2].reshape(*own.shape, -1)[..., -1]
        return found

    def _noisy_leaves(self, model: ModelSettings, known: int, cuts: list[int]) -> np.ndarray:
        """A tree's first level splits at the cut, and the others spell out one column's bin."""
        depth, columns = 6, len(self.edges())
        model = model.model_copy(update={"args": model.args | {"depth": depth}})
        found, levels = (
            np.zeros((len(cuts), columns, BINS)),
            np.log2(np.arange(1, 2**depth)).astype(int),
        )
        if (agreed := self._private_study(model)) is None:
            return found
        trees = agreed_learner(agreed)
        assert isinstance(trees, Trees)
        forest = RandomSplits(trees.options, trees.columns, trees.task, 0).forest()
        for (number, column), _ in np.ndenumerate(found[..., 0]):
            digits = np.arange(BINS) >> np.arange(depth - 2, -1, -1)[:, None] & 1
            forest.column[0] = np.where(levels > 0, column, known)
            forest.right[0] = np.packbits([np.arange(BINS) > cuts[number], *digits], axis=1)[levels]
            step = LeafSums(
                agreement=agreed, rows=self.rows, number=1, share=1 / found[..., 0].size
            )
            if reply := answer(self._worker, step, weights=forest.vector()):
                left = reply["sum"].reshape(2, 2 ** (depth - 1), -1)[0, :, -1]
                found[number, column, : len(left)] = left
        return found


def _rows_of(gradients: np.ndarray) -> np.ndarray:
    """A unit that one row alone has reached holds that row, as its weights over its bias."""
    reached = gradients[np.abs(gradients[:, -1]) > 1e-6]
    return reached[:, :-1] / reached[:, -1:]


def _read_back(target: _Target) -> np.ndarray:
    """A wide layer, trained for one step on a handful of rows."""
    return _rows_of(target.first_layer([min(4_096, _UNITS // (target.width + 20))], _HANDFUL))


def _one_more_row(target: _Target) -> np.ndarray:
    """Two purchases, of which the second has one row more."""
    return _rows_of(np.subtract(*(target.first_layer([], target.rows - n) for n in (1, 0))))


def _crafted_weights(target: _Target) -> np.ndarray:
    """All units measure the same and differ in their thresholds (Fowl and others, 2022)."""

    def craft(layers: list[np.ndarray]) -> None:
        layers[0][:] = layers[0][0]
        layers[0][:, -1] = np.linspace(-3, 3, len(layers[0]))
        layers[1][:] = layers[1][0] / len(layers[1]) ** 0.5

    units = min(1_024, _UNITS // (target.width + 20))
    return _rows_of(np.diff(target.first_layer([units], min(_BATCH, target.rows), craft), axis=0))


def _histograms(target: _Target, x: np.ndarray) -> np.ndarray:
    """Two histograms whose rows differ by one bin of the finest column, in which one row lies.

    The attacker is told those bins. It gives rows as trees read them.
    """
    edges, known = target.edges(), int(np.argmax([len(set(column)) for column in x.T]))
    bins, counts = np.unique(edges[known].searchsorted(x[:, known]), return_counts=True)
    lone = bins[np.argsort(counts, kind="stable")[: _CUTS if target.exact else 1]].tolist()
    found = target.beside(known, [*lone, *(cut - 1 for cut in lone)])
    picked = (found[: len(lone)] - found[len(lone) :]).argmax(axis=2)
    lows, highs = (np.take_along_axis(edges.T, (picked + n).clip(0, EDGES - 1), 0) for n in (-1, 0))
    middles = np.where(np.isfinite(highs), (lows + highs) / 2, lows + 0.5)
    return np.where(Columns(target.layout).categories > 0, picked, middles) * (picked < BINS - 1)


def run_attacks(settings: Settings, data: Path | None, out: Path) -> dict[str, TrainingAudit]:
    return each_seller(settings, data, out, partial(audit_file, settings))


def audit_file(settings: Settings, path: Path) -> TrainingAudit:
    unguarded = local_policy(None, reading := settings.data.reading())
    kit = kit_policy().model_copy(update={"reading": reading})
    trusting = kit.model_copy(update={"trusted": ["buyer"]})
    policies = {"guards off": unguarded, "a trusted buyer": trusting, NEW_KIT: kit}
    with tempfile.TemporaryDirectory(prefix="fedmarket-") as name:
        with closing(seller_of(path, unguarded, Path(name, "whole"))) as whole:
            layout, rows = own_schema(settings, whole), whole.offered[:_ROWS]
            if len(rows) <= _HANDFUL:
                raise InputError(f"{path} has too few rows for this audit")
            file = copy_rows(settings, whole.data, rows, Path(name, "copy"))
            x = whole.data.inputs(rows, layout, missing=True).reshape(len(rows), -1)
        inputs, columns = np.nan_to_num(x), np.nan_to_num(Columns(layout).values(x).T)
        tried: dict[str, tuple[Callable[[_Target], np.ndarray], np.ndarray]] = {
            "read-back by a buyer": (_read_back, inputs),
            "purchases that differ by a row": (_one_more_row, inputs),
            "crafted weights": (_crafted_weights, inputs),
        }
        if columns.size and len(layout.shape) == 1:
            tried["differences of histograms"] = partial(_histograms, x=columns), columns

        def recovered(attack: str, case: str, policy: Policy) -> int:
            with closing(seller_of(file, policy, Path(name, attack, case))) as worker:
                if worker.owner.doubts():
                    confirm_reading(worker.state)
                guesses = tried[attack][0](_Target(settings, worker, layout))
            return attacks.recovered(tried[attack][1], guesses)

        found = {a: {c: recovered(a, c, policy) for c, policy in policies.items()} for a in tried}
    return TrainingAudit(rows=len(rows), recovered=found)
