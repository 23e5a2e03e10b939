"""Gradient-boosted trees, from histograms that are summed over sellers. See docs/method.md."""

import math
from pathlib import Path

import numpy as np
import safetensors.numpy

from marketplace.config.settings import ModelSettings
from marketplace.errors import InputError
from marketplace.learning.learners.trees import edges
from marketplace.learning.learners.trees.boosting import Boosting, drawn_columns
from marketplace.learning.learners.trees.columns import BINS, Columns
from marketplace.learning.learners.trees.forest import Forest, array_shapes
from marketplace.learning.learners.trees.histograms import Histograms
from marketplace.learning.learners.trees.loss import Loss
from marketplace.learning.learners.trees.options import read_options
from marketplace.learning.summing import SummingLearner
from marketplace.schema import Schema

_FORMAT = {"trees": "1"}  # in the file's metadata; it changes when the arrays' meaning does
_MOST_PIXELS = 4_096  # values of an image; trees see each as a column, which suits only small ones
_MOST_WEIGHTS = 1 << 26  # 256 MiB, which must travel to the buyer in one message


class Trees(SummingLearner):
    reads_missing = True

    def __init__(self, spec: ModelSettings, layout: Schema) -> None:
        super().__init__(spec, layout)
        self.options, self.columns = read_options(spec), Columns(layout)
        self.loss = Loss(self.task, layout.weighted)
        self.shapes = array_shapes(self.options, len(self.columns), self.loss.margins)
        if not len(self.columns):
            raise InputError("trees do not read free text, and there is no other column")
        if len(layout.shape) > 1 and len(self.columns) > _MOST_PIXELS:
            raise InputError(
                f"model=trees takes each pixel as a column, and allows {_MOST_PIXELS:,}, not "
                f"{len(self.columns):,}; choose model=cnn, or a smaller data.image_size"
            )
        if self.size > _MOST_WEIGHTS:
            raise InputError(
                f"such trees would take {self.size >> 18:,} MiB; "
                "lower model.args.trees or model.args.depth"
            )

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes.values()))

    @property
    def rounds(self) -> int:
        return edges.PASSES + self.options.trees

    @property
    def answer_bytes(self) -> int:
        options, categories = self.options, self.columns.categories
        cells = np.where(categories, np.minimum(categories + 1, BINS), options.cuts + 2)
        widest = int(np.sort(cells)[-drawn_columns(options, len(cells)) :].sum())
        return 4 * max(options.forks * widest * self.loss.channels, len(cells) * BINS, self.size)

    def new_fit(self, seed: int) -> Boosting:
        return Boosting(self.options, self.columns, self.loss, seed)

    def new_tally(
        self, x: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None
    ) -> Histograms:
        return Histograms(self.columns.values(x), y, weights, self.loss, self.options.depth)

    def predict(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        forest = Forest.of(weights, self.shapes)
        return self.task.margin_outputs(forest.margins(self.columns.values(x)))

    def save(self, weights: np.ndarray, metadata: dict[str, str]) -> bytes:
        """The arrays of `Forest`, by name."""
        return safetensors.numpy.save(vars(Forest.of(weights, self.shapes)), metadata | _FORMAT)

    def load(self, path: Path) -> np.ndarray:
        with safetensors.safe_open(path, "np") as file:
            if not _FORMAT.items() <= file.metadata().items():
                raise InputError(f"{path} holds trees of a format that this fedmarket cannot read")
        arrays = safetensors.numpy.load_file(path)
        fits = {name: array.shape for name, array in arrays.items()} == self.shapes
        if not (fits and np.isin(arrays["column"], np.arange(len(self.columns))).all()):
            raise InputError(f"{path} is damaged: its trees do not fit its own description")
        return Forest(**arrays).vector()
